"""The job system, with real workers and real kills."""

import inspect
import io
import json
import os
import signal
import subprocess
import sys
from typing import get_args

import numpy as np
import psutil
import pytest

import densio
from densio import options
from densio_service.jobs.kinds import KINDS
from densio_service.schema.jobs import MODELS, Kind
from tests.nats import until
from tests.server import Server

SAMPLE = np.random.default_rng(0).gamma(3, size=500)

RELEASED_RECORD = json.loads(
    '{"created":1799083372.9,"rate":null,"status":"queued","progress":0.0,"attempts":0,'
    '"finished":null,"error":null,"bad_input":false,"run":""}'
)
RELEASED_JOBS = {
    "a" * 32: (
        "fit",
        {"method": "kernel", "kernels": 2, "bounds": [0.0, None]},
        {"values.npy": SAMPLE, "weights.npy": np.full(500, 2.0)},
    ),
    "b" * 32: ("transition", {"kernels": 2}, {"values.npy": SAMPLE}),
    "c" * 32: ("separation", {"sources": 1}, {"values.npy": SAMPLE.reshape(250, 2)}),
}


@pytest.fixture(scope="module")
def one_worker(tmp_path_factory):
    """A server that starts on a folder with leftovers, and with jobs that version 0.1.0 queued."""
    data = tmp_path_factory.mktemp("one_worker") / "data"
    for folder in "my work", "densio-upload-x", "f" * 32:
        (data / "jobs" / folder).mkdir(parents=True)
    for job_id, (kind, given, inputs) in RELEASED_JOBS.items():
        (folder := data / "jobs" / job_id).mkdir()
        record = {"id": job_id, "kind": kind, "options": given} | RELEASED_RECORD
        (folder / "job.json").write_text(json.dumps(record))
        for name, array in inputs.items():
            np.save(folder / name, array)
    with Server(data, workers=1, max_queued_jobs=2) as server:
        for job_id in RELEASED_JOBS:
            server.http.get(f"/v1/jobs/{job_id}?wait=170")
        yield server


def npy(array):
    file = io.BytesIO()
    np.save(file, array)
    return file.getvalue()


def fit(http, **body):
    return http.post("/v1/fits?wait=170", json=body or {"values": SAMPLE.tolist()})


def submit(http):
    response = http.post("/v1/fits", json={"values": SAMPLE.tolist()})
    assert response.status_code == 202
    return response.headers["location"]


def status(http, job):
    return http.get(job).json()["status"]


def stalled_job(server):
    """A running job that cannot finish, because its worker is paused."""
    (worker,) = psutil.Process(server.process.pid).children()
    worker.suspend()
    job = submit(server.http)
    until(lambda: status(server.http, job) == "running")
    return job, worker


def is_gone(process):
    return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE


def test_every_kind_is_defined_and_has_a_model():
    assert list(KINDS) == list(MODELS) == list(get_args(Kind))
    assert all(callable(getattr(densio, model).from_json) for model in MODELS.values())


@pytest.mark.parametrize(
    ("estimator", "declaration"),
    [
        ("fit", options.FitOptions),
        ("fit_transition", options.TransitionOptions),
        ("separate", options.SeparationOptions),
    ],
)
def test_the_declared_options_are_the_estimators_keywords(estimator, declaration):
    parameters = inspect.signature(getattr(densio, estimator)).parameters.values()
    keywords = {each.name for each in parameters if each.kind is each.KEYWORD_ONLY}
    assert keywords - {"weights", "channels", "progress"} == declaration.__optional_keys__


def test_a_fit_returns_in_the_request_and_is_the_librarys(http):
    response, expected = fit(http), densio.fit(SAMPLE)
    job = response.json()
    assert (response.status_code, job["status"], job["progress"]) == (200, "done", 1)
    assert job["result"]["pdf"] == pytest.approx(expected.pdf(job["result"]["x"]))
    assert job["result"]["fit"]["count"] == 500
    path = f"/v1/jobs/{job['id']}"
    evaluated = http.get(f"{path}/pdf?x=4,1").json()
    assert evaluated["cdf"] + evaluated["score"] == pytest.approx(
        [*expected.cdf([4, 1]), *expected.score([4, 1])]
    )
    draws = http.get(f"{path}/samples?n=50&seed=1").json()["values"]
    assert draws == pytest.approx(expected.rvs(50, 1))
    assert densio.Fit.from_json(http.get(f"{path}/model").text).mean() == pytest.approx(
        expected.mean()
    )
    assert http.get(f"{path}/sources").status_code == 409
    assert [http.delete(path).status_code for _ in range(2)] == [204, 404]


def test_a_fit_takes_streams_files_and_options(http, name, stream):
    http.post(f"{stream}/observations", json={"values": SAMPLE.tolist()})
    expected = densio.fit(SAMPLE, method="kernel", kernels=2, bounds=(0, None)).mean()
    query = "/v1/fits?wait=170&method=kernel&kernels=2&bounds=0,"
    for response in (
        fit(http, stream=name, method="kernel", kernels=2, bounds=[0, None]),
        http.post(query, content=npy(SAMPLE)),
        http.post(
            query, content=SAMPLE.tobytes(), headers={"content-type": "application/octet-stream"}
        ),
    ):
        assert response.json()["result"]["mean"] == pytest.approx(expected)
    weighted = fit(http, values=[0, 1, None], weights=[300, 100, 5]).json()["result"]
    assert weighted["mean"] == pytest.approx(0.25, abs=0.01)


def test_a_fit_takes_all_of_a_history_or_a_span(http, name, stream):
    body = {"values": [0] * 2000 + [1] * 2000, "times": [*range(10**9, 10**9 + 4000)]}
    http.post(f"{stream}/observations", json=body)

    def share_of_zeros(query="", **span):
        job = http.post(f"/v1/fits?wait=170{query}", json={"stream": name} | span).json()
        return {a["value"]: a["probability"] for a in job["result"]["atoms"]}.get(0, 0)

    assert share_of_zeros() == pytest.approx(0.5, abs=0.01)
    assert share_of_zeros(f"&from={10**9 + 2000}") == 0
    assert share_of_zeros(f"&from={10**9 + 500}&to=0", to=10**9 + 2499) == pytest.approx(
        0.75, abs=0.01
    )
    assert "no numbers to work on in that span" in fit(http, stream=name, to=5).json()["detail"]


def test_a_transition_fit_answers_for_a_previous_value(http):
    series = np.sin(np.arange(1500) / 20) + np.random.default_rng(0).normal(0, 0.05, 1500)
    job = fit(http, values=series.tolist(), method="transition").json()
    evaluated = http.get(f"/v1/jobs/{job['id']}/pdf?given=0.5").json()
    assert evaluated["mean"] == pytest.approx(0.5, abs=0.05)
    assert evaluated["std"] < 0.2 < job["result"]["std"]


@pytest.mark.parametrize(
    ("body", "code", "cause"),
    [
        ({"values": []}, 422, "one column"),
        ({"values": [1, "ERR"]}, 422, "'ERR', at position 1"),
        ({"values": [1, "inf"]}, 422, "finite"),
        ({"values": [1, 2], "method": "mlp", "kernels": 2}, 422, "kernels"),
        ({"values": [1, 2], "method": "transition", "hidden": 2}, 422, "no option but"),
        ({"values": [1, 2], "method": "transition", "weights": [1, 1]}, 422, "weights: A"),
        ({"method": "auto"}, 422, "either"),
        ({"stream": "nowhere"}, 404, "nowhere"),
        ({"values": [1, 2], "from": "-1h"}, 422, "not from values"),
        ({"stream": "nowhere", "from": 2, "to": 1}, 422, "later than"),
        ({"stream": "nowhere", "to": True}, 422, "to"),
        ({"stream": "nowhere", "start": 2}, 422, "start: There is no such"),
    ],
)
def test_a_bad_fit_names_the_cause(http, body, code, cause):
    response = fit(http, **body)
    assert response.status_code == code
    assert cause in response.json()["detail"]


def test_progress_is_pushed_on_both_sockets(one_worker):
    server = one_worker
    job, worker = stalled_job(server)
    with server.socket(f"{job}/ws") as own, server.socket("/v1/ws") as shared:
        shared.send(json.dumps({"type": "subscribe", "job": job.split("/")[-1], "rate": 100}))
        assert json.loads(own.recv(timeout=30))["status"] == "running"
        worker.resume()
        for socket in own, shared:
            fractions = []
            while "result" not in (message := json.loads(socket.recv(timeout=170))):
                fractions.append(message.get("progress", 0))
            assert fractions == sorted(fractions)
            assert (message["type"], message["progress"]) == ("job", 1)


def test_the_queue_is_bounded_and_cancelling_or_crashing_hits_one_job(one_worker):
    server, http = one_worker, one_worker.http
    running, worker = stalled_job(server)
    dropped, kept = submit(http), submit(http)
    full = http.post("/v1/fits", json={"values": [1]})
    assert (full.status_code, full.headers["retry-after"]) == (429, "5")
    assert [http.delete(job).json()["status"] for job in (dropped, running)] == ["cancelled"] * 2
    assert is_gone(worker)
    assert http.get(f"{kept}?wait=170").json()["status"] == "done"

    crashing, worker = stalled_job(server)
    after = submit(http)
    worker.kill()
    assert http.get(f"{after}?wait=170").json()["status"] == "done"
    assert "died" in http.get(crashing).json()["error"]

    page = http.get("/v1/jobs?status=done&limit=1").json()
    listed = page["jobs"] + http.get(page["next"]).json()["jobs"]
    assert [f"/v1/jobs/{job['id']}" for job in listed] == [after, kept]
    assert http.get("/v1/jobs?before=0").json()["jobs"] == []


def test_jobs_survive_kills_reruns_are_capped_and_no_worker_outlives_the_server(start):
    server = start(workers=1)
    done = fit(server.http).json()
    doomed, worker = stalled_job(server)
    queued = submit(server.http)
    values = server.folder / "jobs" / doomed.split("/")[-1] / "values.npy"
    values.unlink()
    os.mkfifo(values)  # Opening it waits for ever, so no new worker can be too quick for the kill.
    for attempt in range(3):
        server.stop(signal.SIGKILL)
        worker.resume()
        until(lambda worker=worker: is_gone(worker))
        server.start()
        if attempt < 2:
            worker = until(psutil.Process(server.process.pid).children)[0]
            until(lambda: status(server.http, doomed) == "running")
    assert "3 attempts" in server.http.get(doomed).json()["error"]
    assert server.http.get(f"{queued}?wait=170").json()["result"] == done["result"]
    assert server.http.get(f"/v1/jobs/{done['id']}").json() == done


def test_a_job_has_a_time_limit_and_expires(start):
    server = start(job_seconds=0.001, job_expiry_seconds=1, max_upload_bytes=10**7)
    assert server.http.post("/v1/fits", content=bytes(10**7 + 1)).status_code == 413
    sample = np.random.default_rng(0).normal(size=10**6)
    job = server.http.post("/v1/fits?wait=170", content=npy(sample)).json()
    assert (job["status"], "time limit" in job["error"]) == ("failed", True)
    until(lambda: server.http.get(f"/v1/jobs/{job['id']}").status_code == 404)
    until(lambda: not any((server.folder / "jobs").iterdir()))


def test_a_start_clears_away_only_its_own_leftovers(one_worker):
    jobs = {job["id"] for job in one_worker.http.get("/v1/jobs").json()["jobs"]}
    assert {folder.name for folder in (one_worker.folder / "jobs").iterdir()} - jobs == {"my work"}


def test_jobs_that_the_released_version_queued_still_run(one_worker):
    fitted, transition, separation = (
        one_worker.http.get(f"/v1/jobs/{job_id}").json()["result"] for job_id in RELEASED_JOBS
    )
    own = densio.fit(SAMPLE, "kernel", kernels=2, bounds=(0, None), weights=np.full(500, 2.0))
    assert fitted["mean"] == pytest.approx(own.mean())
    assert fitted["fit"]["log_likelihood"] == pytest.approx(own.summary()["log_likelihood"])
    assert transition["fit"]["pairs"] == 499
    assert (separation["rows"], len(separation["densities"])) == (250, 1)


def test_a_worker_logs_no_fault_when_a_cancelled_jobs_files_are_gone(tmp_path):
    command, pipe = [sys.executable, "-m", "densio_service.jobs.worker"], subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=pipe, text=True) as worker:
        order = {"kind": "fit", "folder": str(tmp_path), "options": {}}
        print(json.dumps(order), file=worker.stdin, flush=True)
        *_, last = (json.loads(worker.stdout.readline()) for _ in range(2))
        assert worker.communicate()[1] == ""
    assert "files are gone" in last["error"]
