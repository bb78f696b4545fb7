"""/metrics and the shipped rules, with the real promtool and Prometheus."""

import re
import shutil
import subprocess
from contextlib import suppress
from pathlib import Path

import httpx
import numpy as np
from prometheus_client.parser import text_string_to_metric_families

from tests.nats import free_ports, until
from tests.programs import program

ROOT = Path(__file__).parents[2]
SHIPPED = ROOT / "docker" / "prometheus"
AWKWARD = 'tank "A" \\ {x="1"} 1'


def promtool(*arguments, text=None):
    done = subprocess.run(
        [program("promtool"), *arguments], input=text, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr


def samples(text):
    families = text_string_to_metric_families(text)
    return {(s.name, *s.labels.values()): s.value for f in families for s in f.samples}


def upset(http, names):
    steady = np.random.default_rng(0).normal(size=500).tolist()
    for values in steady, [99]:
        rows = [{"stream": name, "value": value} for name in names for value in values]
        http.post("/v1/observations", json=rows).raise_for_status()
    http.get("/v1/events")


def test_only_streams_in_trouble_or_asked_for_have_series(start):
    http = start().http
    upset(http, [AWKWARD])
    http.post("/v1/streams/calm/observations", json={"values": [1, None, "ERR", 2, 3]})
    http.get("/v1/streams/nobody/pdf")
    http.get("/v1/streams/nobody")
    found = samples(text := http.get("/metrics").text)
    assert "calm" not in text
    assert ("densio_stream_event_timestamp_seconds", "outlier", AWKWARD) in found
    assert {
        ("densio_readings_total", "accepted"): 504,
        ("densio_readings_total", "missing"): 1,
        ("densio_readings_total", "rejected"): 1,
        ("densio_request_seconds_count", "write"): 3,
        ("densio_refusals_total", "404"): 2,
        ("densio_events_total", "outlier"): 1,
        ("densio_events_total", "clock"): 0,
        ("densio_streams",): 2,
        ("densio_history_limit_bytes",): 2**33,
    }.items() <= found.items()
    assert found["densio_log_bytes",] > 4000
    chosen = http.get("/metrics?prefix=ca&prefix=tank").text
    assert samples(chosen)["densio_stream_value", "calm"] == 3
    promtool("check", "metrics", text=chosen)
    manual = (ROOT / "docs" / "metrics.md").read_text("utf-8")
    for series in re.findall(r"# TYPE densio_(\w+)", chosen):
        assert f"`{series}" in manual
    for series in re.findall(r"densio_\w+", (SHIPPED / "alerts.yml").read_text()):
        assert f"\n{series}" in chosen or f"# TYPE {series} " in chosen


def test_stored_history_is_counted(start):
    http = start().http
    noise = np.random.default_rng(0).normal(size=5000).tolist()
    http.post("/v1/streams/s/observations", json={"values": noise})
    stored = until(lambda: http.get("/v1/streams/s").json()["history"]["bytes"])
    until(lambda: samples(http.get("/metrics").text)["densio_history_bytes",] == stored)


def test_the_rules_pass_promtool():
    promtool("check", "config", SHIPPED / "prometheus.yml")
    promtool("test", "rules", Path(__file__).with_name("alerts_test.yml"))


def test_a_real_scrape_raises_one_alert_for_a_group(start, tmp_path):
    server, (port,) = start(token="writes", read_token="reads"), free_ports(1)
    server.http.headers["authorization"] = "Bearer writes"
    upset(server.http, [f"hall/{n}" for n in range(20)])
    config = shutil.copytree(SHIPPED, tmp_path / "config") / "prometheus.yml"
    text = config.read_text().replace("localhost:8000", f"127.0.0.1:{server.port}")
    text = text.replace("15s", "1s").replace("# authorization", "authorization")
    config.write_text("global: {evaluation_interval: 1s}\n" + text)
    config.with_name("densio-read-token").write_text("reads")

    def alerts():
        with suppress(httpx.HTTPError):
            reply = httpx.get(f"http://127.0.0.1:{port}/api/v1/alerts", trust_env=False)
            return reply.raise_for_status().json()["data"]["alerts"]

    options = [f"--config.file={config}", f"--web.listen-address=127.0.0.1:{port}"]
    command = [program("prometheus"), *options, f"--storage.tsdb.path={tmp_path / 'series'}"]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as prometheus:
        try:
            (alert,) = until(alerts)
        finally:
            prometheus.kill()
    assert alert["labels"]["alertname"] == "DensioStreamsChangedTogether"
    assert alert["annotations"]["summary"] == "20 events in streams named hall/*"
