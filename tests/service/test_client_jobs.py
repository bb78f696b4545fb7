"""Jobs through the client return the library's own objects."""

import numpy as np
import pandas as pd
import psutil
import pytest

import densio
from densio_service import Client, DensioError
from tests.service.clients import BOTH_BACK_ENDS, client, server

__all__ = ["client", "server"]

RNG = np.random.default_rng(0)
SAMPLE = RNG.gamma(3, size=500)
MIXED = RNG.laplace(size=(1000, 2)) @ [[1, 0.5], [0.3, 1]]


def test_a_fit_is_the_librarys(client):
    shares = []
    values = pd.Series([*SAMPLE, None], dtype="Float64")
    fit = client.fit(values, "kernel", bounds=(0, np.inf), progress=shares.append)
    own = densio.fit([*SAMPLE, None], "kernel", bounds=(0, None))
    assert isinstance(fit, densio.Fit)
    assert (fit.missing, fit.summary()["bounds"], shares[-1]) == (1, [0, None], 1)
    np.testing.assert_allclose(fit.pdf(SAMPLE), own.pdf(SAMPLE), rtol=1e-6)


@BOTH_BACK_ENDS
def test_a_fit_of_weights_a_stream_or_a_file(client, name, tmp_path):
    weighted = client.fit([0, 1, None], weights=np.array([10, 30, 5]), discrete=True)
    assert weighted.atoms[1] == pytest.approx(0.75, abs=0.02)
    client.write(name, SAMPLE[:300])
    assert client.fit(stream=name).count == 300
    np.save(tmp_path / "sample.npy", SAMPLE)
    assert client.fit(tmp_path / "sample.npy", kernels=2).summary()["kernels"] == 2
    (tmp_path / "table.csv").write_text("a,b\n" + "".join(f"0,{x}\n" for x in SAMPLE))
    assert client.fit(tmp_path / "table.csv", table={"value": "b"}).mean() > 2


def test_a_transition_fit(client):
    walk = np.sin(np.arange(500) / 5) + np.random.default_rng(1).normal(0, 0.05, 500)
    fit = client.fit_transition(walk)
    assert isinstance(fit, densio.TransitionFit)
    assert fit.given(0.5).mean() == pytest.approx(0.5, abs=0.1)


@BOTH_BACK_ENDS
def test_a_separation_has_its_sources(client, name):
    found = client.separate(pd.DataFrame(MIXED, columns=["left", "right, rear"]))
    assert isinstance(found, densio.Separation)
    assert found.channels == ["left", "right, rear"]
    np.testing.assert_allclose(found.sources, found.transform(MIXED), atol=1e-9)
    client.write_many({"l": MIXED[:, 0], "r": MIXED[:, 1]}, np.arange(1000), prefix=name)
    started = client.start_separation(streams=[f"{name}l", f"{name}r"])
    of_streams = client.result(started.id)
    np.testing.assert_allclose(of_streams.sources, found.sources, atol=1e-4)
    assert of_streams.channels == [f"{name}l", f"{name}r"]


def test_bad_input_is_told(client):
    with pytest.raises(DensioError, match="outside the bounds") as raised:
        client.fit(SAMPLE, bounds=(None, 1))
    assert client.job(raised.value.problem["id"]).status == "failed"
    with pytest.raises(DensioError, match="kernals"):
        client.fit(SAMPLE, kernals=2)
    with pytest.raises(ValueError, match="'ERR'"):
        client.fit([1, "ERR"])
    with pytest.raises(DensioError, match="finite"):
        client.fit([1, np.inf], weights=[1, 1])


@BOTH_BACK_ENDS
def test_cancelling_a_job_that_has_finished_keeps_its_result(server):
    with Client(server.url) as client:
        done = client.wait(client.start_fit(SAMPLE).id)
        assert client.cancel_job(done.id) == client.cancel_job(done.id) == done
        assert client.result(done.id).count == 500
        with pytest.raises(DensioError, match="no job"):
            client.cancel_job("0123")


def test_waiting_cancelling_and_removing(start):
    server = start(workers=1)
    (worker,) = psutil.Process(server.process.pid).children()
    worker.suspend()
    with Client(server.url) as client:
        first, second = client.start_fit(SAMPLE), client.start_fit(SAMPLE)
        with pytest.raises(TimeoutError, match="still queued"):
            client.wait(second.id, timeout=0)
        assert client.cancel_job(second.id).status == "cancelled"
        with pytest.raises(DensioError, match="cancelled"):
            client.wait(second.id)
        worker.resume()
        assert client.result(first.id).count == 500
        assert [job.status for job in client.jobs()] == ["cancelled", "done"]
        client.delete_job(first.id)
        assert client.jobs("done") == []
