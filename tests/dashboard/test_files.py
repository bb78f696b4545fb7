"""How the page and the chart library are served."""

import pytest


def test_the_page_has_a_strict_policy(http):
    response = http.get("/")
    policy = response.headers["content-security-policy"].split("; ")
    assert response.headers["content-type"] == "text/html; charset=utf-8"
    assert {"default-src 'none'", "script-src 'self'", "frame-ancestors 'none'"} <= {*policy}
    assert "unsafe-inline" not in str(policy)


def test_the_chart_library_is_compressed_and_cacheable(http):
    path = "/dashboard/plotly.js"
    packed, plain = http.get(path), http.get(path, headers={"accept-encoding": "identity"})
    assert "plotly.js v" in plain.text[:100]
    assert packed.content == plain.content
    assert packed.num_bytes_downloaded < plain.num_bytes_downloaded / 2
    assert http.get(path, headers={"if-none-match": packed.headers["etag"]}).status_code == 304
    assert http.get("/", headers={"if-none-match": packed.headers["etag"]}).status_code == 200


@pytest.mark.parametrize("path", ["", "nothing.js", "pages", "..%2F__init__.py", "%00"])
def test_no_other_file_is_served(http, path):
    assert http.get(f"/dashboard/{path}").status_code == 404
