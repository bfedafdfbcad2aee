"""The formats of particular recorders and instruments, and those that are known only to be refused."""

import bz2
import gzip
import lzma
import pickle
from datetime import UTC, datetime

import numpy as np
import pytest

from gpufp.captures import decode, gnu_radio, open_capture
from gpufp.dataset.sources import find_sources
from gpufp.device import CPU
from gpufp.errors import FileError, GpufpWarning
from tests.captures.files import gnu_radio_header, iq_tar, pairs, quantised, sdriq, signal, tar, waveform, write

SHORTS = quantised(signal(), "ci16_le")
SAMPLES = (SHORTS @ (1, 1j) / 32768).tolist()
START = datetime(2023, 11, 14, 22, 13, 20, tzinfo=UTC)


@pytest.mark.parametrize("name", ["a.bin", "a.cs16", "a.csv"])
@pytest.mark.parametrize(
    "data",
    [
        *(module.compress(SHORTS.tobytes()) for module in (gzip, bz2, lzma)),
        *(pickle.dumps({"x": signal()}, protocol) for protocol in (0, 2, 3, 4, 5)),
        tar({"a.cs16": SHORTS.tobytes()}),
        *(
            start + SHORTS.tobytes()
            for start in (b"fLaC\0\0\0\x22", b"ZIQ_", b"#9000001000WAVEDESC", b"\x0f\x0f:WFM#003")
        ),
    ],
    ids=lambda data: data[:4].hex(),
)
def test_a_known_signature_is_never_samples(name, data):
    for dtype in (None, "cs16"):
        with pytest.raises(FileError) as refusal:
            open_capture(write(name, data), dtype=dtype)
        assert "--dtype" not in str(refusal.value)


@pytest.mark.parametrize("name", ["a.wv", "a.sdriq", "a.coco"])
def test_a_damaged_signature_is_not_overruled(name):
    with pytest.raises(FileError, match="not a readable"):
        open_capture(write(name, SHORTS), dtype="cs16")


@pytest.mark.parametrize(("stamp", "microsecond"), [(1_700_000_000_250, 250_000), (1_700_000_000, 0)])
def test_sdrangel(stamp, microsecond):
    capture = open_capture(write("a.iq", sdriq(SHORTS, 16, stamp)))
    assert (capture[:].tolist(), capture.sample_rate, capture.center_frequency) == (SAMPLES, 1e6, 5.8e9)
    assert capture.datetime == START.replace(microsecond=microsecond)


def test_sdrangel_clips_at_24_bits():
    capture = open_capture(write("a.sdriq", sdriq(np.array([2**22, -(2**22), 2**23 + 5, 0], "<i4"), 24)))
    capture.read_raw(0, 2, raw := np.empty((1, 16), np.uint8))
    samples, clipped = decode(raw, capture.sample_type, CPU)
    assert (samples.tolist(), clipped.tolist()) == ([[0.5 - 0.5j, 1 - 2**-23]], [0.5])


def test_a_waveform_of_several_segments():
    tags = b"{MWV_SEGMENT_LENGTH:100,500}{MWV_SEGMENT_CLOCK:2e6,2000000}{COMMENT:" + b"x" * 5000 + b"}"
    capture = open_capture(write("a.wv", waveform(SHORTS, tags)))
    assert (capture[:].tolist(), capture.sample_rate, capture.pieces.starts.tolist()) == (SAMPLES, 2e6, [0, 100])
    with pytest.raises(FileError, match="different sample rates"):
        open_capture(write("a.wv", waveform(SHORTS, tags.replace(b"2e6", b"1e6"))))
    with pytest.raises(FileError, match="encrypted"):
        open_capture(write("a.wv", waveform(SHORTS, name=b"WWAVEFORM")))


def test_a_waveform_in_two_files():
    write("a.wvh", "{TYPE:RAW16LE}{COMPONENTS:IQ}{CLOCK:32000000.0}{FREQUENCY:1e9}{SAMPLES:600}")
    capture = open_capture(write("a.wvd", SHORTS))
    assert (capture[:].tolist(), capture.sample_rate, capture.center_frequency) == (SAMPLES, 32e6, 1e9)
    assert len(find_sources(".")) == 1


def test_iq_tar():
    capture = open_capture(write("a.iq.tar", iq_tar(np.hstack([0 * SHORTS, SHORTS]), 600, channels=2)), channel=1)
    assert (capture[:].tolist(), capture.sample_rate, capture.center_frequency) == (SAMPLES, 1e6, 5.8e9)
    polar = np.stack([np.abs(signal()), np.angle(signal())], axis=1)
    np.testing.assert_allclose(open_capture(write("b.iq.tar", iq_tar(polar, 600, "polar")))[:], signal(), atol=1e-6)
    assert open_capture(write("c.iq.tar", iq_tar(signal().real, 600, "real")))[:].tolist() == signal().real.tolist()


def test_a_urh_signal_of_another_type():
    with pytest.raises(FileError, match="type is probably wrong"):
        open_capture(write("a.coco", tar({"x": SHORTS.tobytes()}, "bz2")))
    assert open_capture("a.coco", dtype="cs16")[:].tolist() == SAMPLES


@pytest.mark.parametrize("dict_tag", [b"\x07", b"\x09"])
@pytest.mark.parametrize("is_detached", [False, True])
def test_gnu_radio_gaps_and_retunes(is_detached, dict_tag):
    settings = [(0.0, 1e8), (1e-4, 1e8), (1e-4, 1e8), (0.5, 1e8), (0.5, 2e8), (0.5002, 2e8)]
    tags = {"note": "text", "key": b"\1\2\3"}
    headers = [gnu_radio_header(800, time, tags | {"rx_freq": hertz}, dict_tag) for time, hertz in settings]
    blocks = [block.tobytes() for block in np.split(signal(), 6)]
    write("a.bin", signal() if is_detached else b"".join(map(bytes.__add__, headers, blocks)))
    if is_detached:
        write("a.bin.hdr", b"".join(headers))
    (source,) = find_sources(".")
    capture = source.open()
    assert (capture[:].tolist(), capture.sample_rate, capture.datetime) == (signal().tolist(), 1e6, START)
    assert list(capture.pieces) == [(0, 300, 1e8), (300, 400, 1e8), (400, 600, 2e8)]
    assert (capture.pieces.datetimes - capture.pieces.datetimes[0]).astype(int).tolist() == [
        0,
        500_000_000,
        500_100_000,
    ]


def test_a_flow_graph_that_was_killed():
    data = gnu_radio_header(400, type=1, size=4) + SHORTS[:100].tobytes()
    with pytest.warns(GpufpWarning, match="not finished"):
        capture = open_capture(
            write("a.dat", data + gnu_radio_header(0, 1e-4, type=1, size=4) + SHORTS[100:].tobytes())
        )
    assert capture[:].tolist() == SAMPLES


def test_gnu_radio_files_that_cannot_be_one_capture(monkeypatch):
    data = b"".join(gnu_radio_header(80, rx_rate=rate) + pairs(signal(10)).tobytes() for rate in (1e6, 1e6, 2e6))
    with pytest.raises(FileError, match="changes its sample rate"):
        open_capture(write("a.dat", data))
    monkeypatch.setattr(gnu_radio, "MOST_SEGMENTS", 2)
    with pytest.raises(FileError, match="limit of 2 segments"):
        open_capture("a.dat")


@pytest.mark.parametrize(("name", "dtype"), [("BBD_0001.C16", "ci16_le"), ("BBD_0001.C8", "ci8")])
def test_portapack(name, dtype):
    note = write("BBD_0001.TXT", "center_frequency=433920000\r\nsample_rate=500000\r\nlatitude=1.5\r\n")
    (source,) = find_sources([write(name, SHORTS), note])
    capture = source.open()
    assert (capture.dtype, capture.sample_rate, capture.center_frequency) == (dtype, 5e5, 433.92e6)
