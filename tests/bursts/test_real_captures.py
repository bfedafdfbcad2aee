"""Other people's recordings, against their own labels."""

import csv
from itertools import groupby

import numpy as np
import pytest
import scipy.signal

from gpufp.bursts import ChannelPlan, choose_plan, find_bursts, receiver_dc
from gpufp.captures import open_capture
from gpufp.device import CPU
from tests.bursts.scenes import rows_of_messages


def test_every_labelled_tyre_sensor_burst_is_one_row(data):
    with (data / "tpms" / "labels.csv").open() as file:
        labels = list(csv.DictReader(file))
    frequencies, bandwidths = [], []
    for name, rows in groupby(labels, key=lambda row: row["file"]):
        found = find_bursts(open_capture(data / "tpms" / name), device="cpu")
        for row in rows:
            (burst,) = found[np.abs(found.start - int(row["start"])) <= 1000]
            assert burst.start == pytest.approx(int(row["start"]), abs=4)
        frequencies += list((found.frequency - 433.92e6) / 250e3)
        bandwidths += list(found.bandwidth / 250e3)
    assert len(labels) == 63
    assert choose_plan(frequencies, bandwidths) == ChannelPlan()


def test_bluetooth_on_two_channels(data, device):
    capture = open_capture(data / "formats" / "radio.data", dtype="cf32", sample_rate=100e6, center_frequency=2441.5e6)
    found = find_bursts(capture, device=device)
    # The advertising channels are at 2426 and 2480 MHz.
    assert found.frequency == pytest.approx(np.array([2426, 2480, 2480, 2480, 2426, 2480]) * 1e6, abs=100e3)


def test_on_off_keyed_thermometers(data):
    found = find_bursts(open_capture(data / "formats" / "f007th.data"), device="cpu")
    assert len(found) == 5
    assert np.ptp(found.length) < 10


def test_gps_has_no_burst(data):
    capture = open_capture(data / "formats" / "GPS_L1_recording_10ms_4MHz_cf32.iq", dtype="cf32")
    assert len(find_bursts(capture, device="cpu")) == 0


def test_every_nb_iot_annotation_is_covered(data):
    capture = open_capture(data / "formats" / "V16-beacon-NB-IoT-uplink.sigmf-meta")
    found = find_bursts(capture, device="cpu")
    assert len(capture.annotations) == 19
    for span in capture.annotations:
        overlap = np.minimum(found.start + found.length, span.start + span.length) - np.maximum(found.start, span.start)
        assert overlap.max() >= span.length - 20


def test_cut_out_lora_bursts_keep_their_leakage(data):
    samples = np.concatenate([np.fromfile(path, np.complex64) for path in sorted(data.glob("lora/wired/*A/*"))[:8]])
    assert receiver_dc(lambda a, b: samples[a:b], len(samples), [0], CPU) == 0


def test_real_messages_are_found_and_are_one_row(data):
    kinds = rows_of_messages(data / "ism").values()
    assert np.mean([np.mean(rows > 0) for rows in kinds]) >= 0.99
    assert np.mean([np.mean(rows == 1) for rows in kinds]) >= 0.9


@pytest.mark.parametrize("folder", ["thermometers", "fleet"])
def test_the_main_row_is_on_the_strongest_carrier(folder, data):
    for path in sorted((data / "ism" / folder).rglob("*.cu8")):
        samples = open_capture(path)[:]
        found = find_bursts(samples, device="cpu")
        main = found[int(np.argmax(found.snr_db + 10 * np.log10(found.length * found.bandwidth)))]
        frequencies, powers = scipy.signal.welch(samples[main.start :][: main.length], return_onesided=False)
        assert abs((main.frequency - frequencies[powers.argmax()] + 0.5) % 1 - 0.5) < 0.01, path
