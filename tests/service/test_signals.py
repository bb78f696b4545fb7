"""WAV files: the values that are read, and the rate that is written."""

import io
import struct

import numpy as np
import pytest
from scipy.io import wavfile

from densio_service.formats import signals

PCM, FLOAT, EXTENSIBLE = 1, 3, 0xFFFE
START = 1_700_000_000


def wav(data, width, bits, tag=PCM, extensible=False, order="<"):
    """Two channels with `width` bytes to a sample, after a chunk of odd length."""

    def chunk(name, body):
        return name + struct.pack(f"{order}I", len(body)) + body + bytes(len(body) % 2)

    stated = (EXTENSIBLE, 8 * width) if extensible else (tag, bits)
    header = struct.pack(f"{order}HHIIHH", stated[0], 2, 8000, 16000 * width, 2 * width, stated[1])
    if extensible:
        header += struct.pack(f"{order}HHIIHH", 22, bits, 3, tag, 0, 16)
        header += bytes.fromhex("800000aa00389b71")
    chunks = chunk(b"JUNK", b"fmt 1") + chunk(b"fmt ", header) + chunk(b"data", data)
    return chunk(b"RIFF" if order == "<" else b"RIFX", b"WAVE" + chunks)


@pytest.fixture
def read(tmp_path):
    def read(content):
        (path := tmp_path / "sound").write_bytes(content)
        return signals.read_file(path).values.ravel().tolist()

    return read


@pytest.mark.parametrize("order", "<>")
@pytest.mark.parametrize("extensible", [False, True])
@pytest.mark.parametrize(
    ("width", "bits"),
    [(1, 4), (1, 8), (2, 12), (2, 16), (3, 20), (3, 24), (4, 24), (4, 32), (6, 48), (8, 64)],
)
def test_integers_are_read_in_their_own_bit_depth(read, width, bits, extensible, order):
    values = [0, 1, -1, 5, 2 ** (bits - 1) - 1, -(2 ** (bits - 1))]
    stored = [(value << 8 * width - bits) + (128 if width == 1 else 0) for value in values]
    endian = "little" if order == "<" else "big"
    data = b"".join(sample.to_bytes(width, endian, signed=width > 1) for sample in stored)
    assert read(wav(data, width, bits, PCM, extensible, order)) == values


def test_right_justified_samples_keep_their_low_bits(read):
    assert read(wav(np.array([1, -70_001], "<i4").tobytes(), 4, 24)) == [1, -70_001]


@pytest.mark.parametrize("extensible", [False, True])
@pytest.mark.parametrize("width", [4, 8])
def test_floats_are_read_as_they_are(read, width, extensible):
    data = np.array([0.25, -1.5], f"<f{width}").tobytes()
    assert read(wav(data, width, 8 * width, FLOAT, extensible)) == [0.25, -1.5]


ROWS = np.arange(3000)


@pytest.mark.parametrize(
    ("times", "rate"),
    [
        pytest.param(ROWS / 250, 250, id="even"),
        pytest.param(START + ROWS / 48_000, 48_000, id="at the precision of Unix times"),
        pytest.param(np.round(ROWS / 360, 3), 360, id="in milliseconds"),
        pytest.param(np.round(ROWS / 700, 3), 700, id="in steps of 1 and 2 ms"),
        pytest.param(START + ROWS // 100, 100, id="in whole seconds"),
        pytest.param(ROWS / 500 + 60 * (ROWS > 1000), 500, id="with a gap"),
        pytest.param(ROWS * 1.001, 1, id="a slow clock"),
        pytest.param(ROWS * 60, 44_100, id="too slow for the header"),
        pytest.param(ROWS * 1e-320, 44_100, id="too fast for the header"),
        pytest.param(ROWS * 0, 44_100, id="all at once"),
    ],
)
def test_a_wav_has_the_rate_of_the_times(times, rate):
    written = signals.write(signals.Signals(np.ones((len(times), 2)), times=times), "wav", "source")
    assert wavfile.read(io.BytesIO(b"".join(written)))[0] == rate


def test_sources_have_the_rate_of_their_table_or_streams(embedded, name):
    http = embedded.http
    mixed = np.random.default_rng(0).laplace(size=(500, 2)) @ [[1, 0.5], [0.3, 1]]

    def table(rate):
        rows = (f"{START + n / rate},{a},{b}\n" for n, (a, b) in enumerate(mixed))
        return "time,a,b\n" + "".join(rows)

    def separate(**body):
        return "/v1/jobs/" + http.post("/v1/separations?wait=170", **body).json()["id"]

    def rate_of(response):
        return wavfile.read(io.BytesIO(response.content))[0]

    http.post(f"/v1/observations?prefix={name}", content=table(50))
    of_table = separate(content=table(250))
    of_streams = separate(json={"streams": [f"{name}a", f"{name}b"]})
    of_sound = separate(content=wav(mixed.tobytes(), 8, 64, FLOAT))
    assert rate_of(http.get(f"{of_table}/sources?format=wav")) == 250
    assert rate_of(http.get(f"{of_table}/sources?format=wav&rate=8000")) == 8000
    assert rate_of(http.get(f"{of_streams}/sources?format=wav")) == 50
    assert rate_of(http.post(f"{of_sound}/transform?format=wav", content=table(125))) == 125
