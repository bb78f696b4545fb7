"""/metrics and the shipped rules, with the real promtool, Prometheus and Alertmanager."""

import re
import shutil
import subprocess
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from prometheus_client.parser import text_string_to_metric_families

from tests.nats import free_ports, until
from tests.programs import program
from tests.receiver import Webhook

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
        ("densio_incidents_open", "info"): 0,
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


@contextmanager
def running(name, port, *options):
    command = [program(name), f"--web.listen-address=127.0.0.1:{port}", *options]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as process:
        try:
            yield
        finally:
            process.kill()


def test_alertmanager_tells_of_an_incident_with_its_message_until_it_closes(start, tmp_path):
    server, (port, manager) = start(token="writes", read_token="reads"), free_ports(2)
    server.http.headers["authorization"] = "Bearer writes"
    upset(server.http, [AWKWARD])
    (incident,) = server.http.get("/v1/incidents").json()["incidents"]
    config = shutil.copytree(SHIPPED, tmp_path / "config") / "prometheus.yml"
    text = config.read_text().replace("localhost:8000", f"127.0.0.1:{server.port}")
    text = text.replace("15s", "1s").replace("# authorization", "authorization")
    text = text.replace("# alerting", "alerting").replace("localhost:9093", f"127.0.0.1:{manager}")
    config.write_text("global: {evaluation_interval: 1s}\n" + text)
    config.with_name("densio-read-token").write_text("reads")
    with Webhook() as webhook:
        (routes := tmp_path / "alertmanager.yml").write_text(
            "route: {receiver: hook, group_wait: 0s, group_interval: 1s}\n"
            f"receivers: [{{name: hook, webhook_configs: [{{url: 'http://{webhook.address}'}}]}}]"
        )
        routing = (
            f"--config.file={routes}",
            f"--storage.path={tmp_path}",
            "--cluster.listen-address=",
        )
        scraping = f"--config.file={config}", f"--storage.tsdb.path={tmp_path / 'series'}"
        with (
            running("prometheus-alertmanager", manager, *routing),
            running("prometheus", port, *scraping, "--rules.alert.resend-delay=1s"),
        ):
            (alert,) = until(lambda: webhook.taken)[0]["alerts"]
            calm = np.random.default_rng(1).normal(size=200).tolist()
            server.http.post(
                "/v1/observations", json=[{"stream": AWKWARD, "value": x} for x in calm]
            )
            until(lambda: webhook.taken[-1]["status"] == "resolved")
    assert (alert["status"], alert["labels"]["severity"]) == ("firing", incident["severity"])
    assert alert["annotations"]["summary"] == f"{AWKWARD}: {incident['message']}"
