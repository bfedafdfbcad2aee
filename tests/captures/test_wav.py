import struct

import numpy as np
import pytest

from gpufp.captures import open_capture, wav
from gpufp.errors import FileError, GpufpWarning
from tests.captures.files import chunk, fmt_chunk, kiwi_wav, pairs, quantised, riff, signal, write

SHORTS = quantised(signal(), "ci16_le")
DATA = SHORTS.tobytes()
SAMPLES = ((SHORTS[:, 0] + 1j * SHORTS[:, 1]) / 32768).tolist()


@pytest.mark.parametrize("channels", [1, 2])
@pytest.mark.parametrize("subtype", ["PCM_U8", "PCM_16", "PCM_24", "PCM_32", "FLOAT", "DOUBLE"])
@pytest.mark.parametrize(
    ("container", "endian"), [("WAV", "FILE"), ("WAV", "BIG"), ("WAVEX", "FILE"), ("RF64", "FILE")]
)
def test_agrees_with_soundfile(container, endian, subtype, channels):
    soundfile = pytest.importorskip("soundfile")
    soundfile.write("a.wav", pairs(signal(601))[:, :channels], 96000, subtype, endian, container)
    capture = open_capture("a.wav")
    assert (capture.sample_rate, capture.channels, capture.is_complex) == (96000, channels, channels == 2)
    np.testing.assert_array_equal(capture[:].view(np.float32), soundfile.read("a.wav", dtype="float32")[0].ravel())


@pytest.mark.parametrize(("channels", "bits"), [(2, 16), (3, 16), (3, 24)])
def test_one_real_channel_of_several(channels, bits):
    values = np.arange(60, dtype="<i4").reshape(-1, channels) << 16
    data = values.view(np.uint8).reshape(-1, 4)[:, 4 - bits // 8 :].tobytes()
    capture = open_capture(write("a.wav", riff(fmt_chunk(channels, bits), chunk(b"data", data))), channel=1)
    assert capture[:].tolist() == (values[:, 1] / 2**31).tolist()


@pytest.mark.parametrize(
    "auxi",
    [
        bytes(32) + struct.pack("<I", 2_400_000_000) + bytes(128),
        '<?xml ?><D RadioCenterFreq="2400000000"/>'.encode("utf-16"),
    ],
)
def test_other_chunks_and_the_center_frequency(auxi):
    chunks = chunk(b"JUNK", b"odd"), fmt_chunk(), chunk(b"auxi", auxi), chunk(b"data", DATA), chunk(b"xyz1", b"after")
    capture = open_capture(write("a_7kHz.bin", riff(*chunks)))
    assert capture[:].tolist() == SAMPLES and capture.center_frequency == 2.4e9


@pytest.mark.parametrize("stated", [0, 400, 2**31 - 1, 2**32 - 1])
def test_an_unfinished_file_gives_every_sample(stated):
    with pytest.warns(GpufpWarning, match="header counts"):
        assert (
            open_capture(write("a.wav", riff(fmt_chunk(), chunk(b"data", DATA, stated), size=0)))[:].tolist() == SAMPLES
        )


def test_an_unfinished_rf64():
    chunks = chunk(b"ds64", bytes(28)), fmt_chunk(), chunk(b"data", DATA, 2**32 - 1)
    with pytest.warns(GpufpWarning, match="not finished"):
        assert open_capture(write("a.wav", riff(*chunks, magic=b"RF64")))[:].tolist() == SAMPLES


def test_no_samples_before_another_chunk():
    assert len(open_capture(write("a.wav", riff(fmt_chunk(), chunk(b"data", b""), chunk(b"LIST", bytes(40)))))) == 0


@pytest.mark.parametrize("after", [b"", chunk(b"LIST", bytes(40))])
@pytest.mark.parametrize("wraps", [1, 3])
def test_sizes_that_wrapped_past_4_gib(wraps, after):
    with write("a.wav", riff(fmt_chunk(), chunk(b"data", DATA))).open("r+b") as file:
        file.seek(44 + wraps * 2**32)
        file.write(DATA + after)
    capture = open_capture("a.wav")
    assert len(capture) == wraps * 2**30 + 600 and capture[-600:].tolist() == SAMPLES


def test_many_data_chunks():
    capture = open_capture(write("a.wav", kiwi_wav(SHORTS, 7)))
    assert capture[:].tolist() == SAMPLES and capture[13:15].tolist() == SAMPLES[13:15] and len(capture.pieces) == 1


def test_many_data_chunks_cut_anywhere():
    whole = kiwi_wav(SHORTS[:12], 4)
    for size in range(62, len(whole)):
        with pytest.warns(GpufpWarning):
            capture = open_capture(write("a.wav", whole[:size]))
        blocks, rest = divmod(size - 36, 42)
        assert capture[:].tolist() == SAMPLES[: 4 * blocks + max(0, rest - 26) // 4], size


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (riff(fmt_chunk(tag=0x55), chunk(b"data", DATA)), "compressed"),
        (riff(fmt_chunk(channels=0), chunk(b"data", DATA)), "0 channels"),
        (riff(chunk(b"data", DATA)), "no fmt chunk"),
        (riff(fmt_chunk()), "no data chunk"),
        (DATA, "does not start as one"),
        (b"", "empty"),
    ],
    ids=range(6),
)
def test_an_unreadable_file(data, cause):
    with pytest.raises(FileError, match=f"a.wav: .*{cause}"):
        open_capture(write("a.wav", data))


def test_the_limit_on_chunks(monkeypatch):
    monkeypatch.setattr(wav, "MOST_CHUNKS", 10)
    with pytest.raises(FileError, match="limit of 10 chunks"):
        open_capture(write("a.wav", kiwi_wav(SHORTS, 7)))


def test_two_tuners():
    path = write("a.wav", riff(fmt_chunk(4), chunk(b"data", np.hstack([0 * SHORTS, SHORTS]).tobytes())))
    with pytest.raises(FileError, match="--layout"):
        open_capture(path)
    assert open_capture(path, layout="samples,channels*iq", channel=1)[:].tolist() == SAMPLES


def test_samples_that_a_kiwisdr_lost():
    stamps = [struct.pack("<xxII", 5000, 10**6 * ms) for ms in (0, 1, 2, 3, 5, 6)]
    chunks = [chunk(b"kiwi", stamp) + chunk(b"data", DATA[: 4 * 48]) for stamp in stamps]
    assert open_capture(write("a.wav", riff(fmt_chunk(), *chunks))).pieces.starts.tolist() == [0, 4 * 48]
