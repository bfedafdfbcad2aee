"""When each piece starts, and the gaps that times reveal."""

import struct
from datetime import UTC, datetime

import numpy as np
import pytest

from gpufp.captures import open_capture
from gpufp.errors import GpufpWarning
from tests.captures.files import chunk, core, fmt_chunk, riff, signal, write, write_sigmf

NOON = datetime(2024, 3, 2, 12, 0, 5, tzinfo=UTC)


def texts(datetimes):
    return np.datetime_as_string(datetimes, "ms").tolist()


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("gqrx_20240302_120005_145000000_1800000_fc", NOON),
        ("sigdigger_20240302_120005Z_500000_433920000_float32_iq", NOON),
        ("SDRuno_20240302_120005Z_1125kHz", NOON),
        ("20240302T120005Z_77500_HB9ODP_iq", NOON),
        ("2024-03-02_12-00-05_6000000SPS_1701300000Hz", NOON),
        ("2024-03-02_12-00-05-250_6000000SPS_1701300000Hz", NOON.replace(microsecond=250_000)),
        ("site_2024-03-02T12:00:05.5Z", NOON.replace(microsecond=500_000)),
        ("1709380805-gfile_433.92M_250k", NOON),
        ("baseband_100000000Hz_12-00-05_02-03-2024", None),
        ("HackRF-20240302_120005-433_92MHz-2MSps-1MHz", None),
        ("a-f4.339200e+08-s5.000000e+05-t20240302120005", None),
        ("site_20240302_120005UTC+2", None),
        ("SDRuno_20241302_120005Z_1125kHz", None),
        ("1575420001_gps", None),
    ],
)
def test_only_a_name_in_utc_gives_a_time(name, expected):
    assert open_capture(write(f"{name}.cf32", signal())).datetime == expected


@pytest.mark.parametrize("text", ["2024-03-02T12:00:05Z", "2024-03-02T14:00:05.000+02:00", "2024-03-02 12:00:05"])
def test_sigmf_times(text):
    capture = open_capture(write_sigmf("a", signal(), captures=[core(sample_start=0, datetime=text)], sample_rate=1e3))
    assert capture.datetime == NOON and texts(capture.datetimes_at([250])) == ["2024-03-02T12:00:05.250"]


def test_a_time_that_cannot_be_read_is_left_out():
    with pytest.warns(GpufpWarning, match="core:datetime"):
        capture = open_capture(write_sigmf("a", signal(), captures=[core(sample_start=0, datetime="02/03/2024")]))
    assert capture.datetime is None and np.isnat(capture.datetimes_at([0, 1])).all()


def test_sigmf_captures_part_where_their_times_do():
    captures = [
        core(sample_start=0, datetime="2024-03-02T12:00:00.000Z"),
        core(sample_start=100, datetime="2024-03-02T12:00:00.100Z"),
        core(sample_start=200, datetime="2024-03-02T12:00:00.205Z"),
        core(sample_start=300, datetime="2024-03-02T12:01:00.000Z"),
        core(sample_start=400, global_index=1400),
        core(sample_start=500, global_index=1500, datetime="2024-03-02T12:01:01.203Z"),
    ]
    capture = open_capture(write_sigmf("a", signal(), captures=captures, sample_rate=1e3))
    assert capture.pieces.starts.tolist() == [0, 200, 300, 400]
    expected = ["00:00.199", "00:00.205", "01:00.001", "01:01.100"]
    assert texts(capture.datetimes_at([199, 200, 301, 400])) == [f"2024-03-02T12:{each}" for each in expected]
    assert len(open_capture(write_sigmf("a", signal(), captures=captures[:4])).pieces) == 4


def wav(name, auxi):
    return open_capture(write(name, riff(fmt_chunk(), chunk(b"auxi", auxi), chunk(b"data", bytes(40)))))


def spectravue(hour=12, frequency=10**8, stop=2024):
    return struct.pack("<9H14xII124x", 2024, 3, 6, 2, hour, 0, 5, 0, stop, frequency % 2**32, 48000)


def test_wav_times():
    assert wav("a.wav", spectravue()).datetime == NOON
    assert wav("a.wav", '<?xml ?><D CurrentTimeUTC="02-03-2024 12:00:05"/>'.encode("utf-16")).datetime == NOON
    assert wav("HDSDR_20240302_120005Z_100000kHz_RF.wav", spectravue(hour=14)).datetime == NOON
    assert wav("rec_2024-03-02T12_00_05_000.wav", spectravue(hour=14, stop=0)).datetime == NOON
    assert wav("renamed.wav", spectravue(hour=14, stop=0)).datetime is None


def test_a_frequency_that_wrapped_in_a_wav():
    assert wav("HDSDR_5800000kHz_RF.wav", spectravue(frequency=5_800_000_400)).center_frequency == 5_800_000_400
    assert wav("a_10489MHz.wav", spectravue(frequency=2**32 - 1)).center_frequency == 10_489e6
