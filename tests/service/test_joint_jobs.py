"""Joint fits as jobs: over HTTP, through the client, and from the command line."""

import json

import numpy as np
import pandas as pd
import pytest

import densio
from densio_service import Client
from densio_service.cli import main

RNG = np.random.default_rng(0)
FLOW = RNG.uniform(0, 3, 400)
TABLE = pd.DataFrame(
    {"flow": FLOW, "p, bar": 10 - FLOW**2 + RNG.normal(0, 0.2, 400), "heat": RNG.normal(size=400)}
).round(6)


@pytest.fixture(scope="module")
def own():
    return densio.fit_joint(TABLE)


def fit(http, **request):
    return http.post("/v1/fits?wait=170", **request)


def test_a_table_is_fitted_and_questioned(http, own):
    job = fit(http, content=TABLE.to_csv(index=False)).json()
    path, result = f"/v1/jobs/{job['id']}", job["result"]
    assert (job["kind"], result["columns"], result["fit"]) == ("joint", own.columns, own.summary())
    assert result["marginals"][1]["mean"] == pytest.approx(own.marginal(1).mean())
    assert result["correlations"][0] == pytest.approx([1, -1, 0], abs=0.15)

    for query, expected in [
        ("columns=heat", own.marginal("heat")),
        ("columns=1&given=flow:2", own.given({0: 2}).marginal(0)),
        ("given=p, bar:6,heat:-1", own.given({1: 6, 2: -1})),
    ]:
        answer = http.get(f"{path}/pdf?{query}").json()
        assert answer["pdf"] == pytest.approx(expected.pdf(answer["x"]))
    draws = http.get(f"{path}/samples?n=3&seed=1&given=heat:0").json()
    assert draws["columns"] == own.columns[:2]
    np.testing.assert_allclose(draws["values"], own.given({"heat": 0}).rvs(3, 1))
    rows = [[1, 9, 0], [1, None, 0]]
    answer = http.post(f"{path}/density", json={"values": rows}).json()
    assert answer["logpdf"] == pytest.approx(own.logpdf(rows))
    reordered = TABLE.iloc[:5, ::-1].to_csv(index=False)
    answer = http.post(f"{path}/density?given=heat:1", content=reordered).json()
    assert answer["pdf"] == pytest.approx(own.given({"heat": 1}).pdf(TABLE[:5]))

    for query, cause in [
        ("pdf", "Name the one"),
        ("pdf?columns=level", "no column 'level'"),
        ("pdf?given=2", "column:value"),
        ("pdf?given=flow:nan", "finite"),
        ("pdf?columns=flow&given=0:1", "also asked for"),
        ("samples?n=1000000", "At most 333,333"),
    ]:
        refusal = http.get(f"{path}/{query}")
        assert (refusal.status_code, cause in refusal.json()["detail"]) == (422, True), query


def test_what_was_a_fit_of_one_column_still_is(embedded):
    table = TABLE.rename(columns={"heat": "value"}).to_csv(index=False)
    job = fit(embedded.http, content=table).json()
    assert (job["kind"], job["table"]["columns"]) == ("fit", ["value"])
    assert embedded.http.get(f"/v1/jobs/{job['id']}/pdf?columns=a").status_code == 422


def test_bad_rows_are_refused_by_name(embedded):
    rows = [[x, None] for x in FLOW]
    for body, cause in [
        ({"values": rows, "column_names": ["a", "b"]}, "Column 'b' has no values"),
        ({"values": rows, "kernels": 2}, "kernels: A joint job"),
        ({"values": rows, "method": "transition"}, "one column"),
        ({"values": [[0] * 17] * 10}, "2 to 16 columns"),
    ]:
        assert cause in fit(embedded.http, json=body).json()["detail"]


def test_the_client_fits_a_dataframe_and_a_span_of_streams(server, name, own):
    with Client(server.url) as client:
        np.testing.assert_allclose(client.fit_joint(TABLE).logpdf(TABLE), own.logpdf(TABLE))
        client.write_many({"a": FLOW, "b": TABLE["p, bar"]}, np.arange(400), prefix=name)
        joint = client.fit_joint(streams=[f"{name}a", f"{name}b"], start=100, end=349)
        with pytest.raises(ValueError, match="several columns"):
            client.fit_joint(FLOW)
    assert joint.count == 250
    assert joint.given({f"{name}a": 2}).mean() == pytest.approx(6, abs=0.2)


def test_the_command_line(embedded, name, own, tmp_path, monkeypatch, capsys):
    def run(*arguments):
        assert main(["fit", *arguments]) == 0
        return capsys.readouterr().out

    monkeypatch.chdir(tmp_path)
    TABLE.to_csv("pump.csv", index=False)
    assert "400 rows" in run("pump.csv", "-o", "model.json", "--plot", "pairs.svg")
    assert "p, bar" in (tmp_path / "pairs.svg").read_text()
    assert (tmp_path / "model.json").read_text() == own.to_json()
    answer = json.loads(run("pump.csv", "--given", "flow=2", "--given", "heat=-1", "--json"))
    assert answer["mean"] == own.given({"flow": 2, "heat": -1}).mean()
    with Client(embedded.url) as client:
        client.write_many({"a": FLOW, "b": TABLE["heat"]}, np.arange(400), prefix=name)
    streams = "--stream", f"{name}a", "--stream", f"{name}b", "--url", embedded.url
    assert json.loads(run(*streams, "--from", "300", "--json"))["fit"]["count"] == 100
