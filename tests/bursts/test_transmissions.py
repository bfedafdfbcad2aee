"""What counts as one transmission, at the defaults."""

from functools import partial

import numpy as np
import pytest

from gpufp.bursts import find_bursts
from gpufp.simulate import Channel
from tests.bursts import scenes
from tests.bursts.scenes import Planted, clipped, gaussian, plant, score, telegram

find = partial(find_bursts, device="cpu")


@pytest.fixture
def rng():
    return np.random.default_rng(3)


def assert_own_rows(samples, bursts, share=0.95, **options):
    result = score(find(samples, **options), bursts)
    assert result.found - result.extra >= share * len(bursts), result[:2]


@pytest.mark.parametrize(("pulse", "pauses"), [(125, (500, 1000, 2300)), (50, (300, 700)), (60, (60, 130, 600))])
@pytest.mark.parametrize("amplitude", [3, 100])
def test_a_telegram_is_one_row_from_its_first_pulse(pulse, pauses, amplitude, rng):
    samples, spans = gaussian(rng, 500_000), []
    for start in 20_000 + 80_000 * np.arange(6) + rng.integers(6000, size=6):
        spans.append((start, telegram(rng, samples, start, 0.13, amplitude, pulse, pauses)))
    found = find(samples)
    assert np.c_[found.start, found.start + found.length] == pytest.approx(np.array(spans), abs=8)
    assert found.frequency == pytest.approx(0.13, abs=1e-3)


def test_the_longest_pause_follows_the_sample_rate(rng):
    samples = gaussian(rng, 400_000)
    telegram(rng, samples, 30_000, 0.02, 5, 1000, (4000, 8000, 18_000), 20)
    assert find(samples, sample_rate=2e6).start.tolist() == [30_000]


@pytest.mark.parametrize(("frequency", "amplitude"), [(0.16, 30), (0.13, 3)], ids=["other-carrier", "other-level"])
def test_pulses_of_another_transmitter_are_another_row(frequency, amplitude, rng):
    samples = gaussian(rng, 150_000)
    second = telegram(rng, samples, 20_000, 0.13, 30) + 1500
    telegram(rng, samples, second, frequency, amplitude)
    assert find(samples).start == pytest.approx([20_000, second], abs=4)


@pytest.mark.parametrize("frequency", [0.07, -0.21, 0.45])
def test_a_clipped_telegram_has_the_carrier_and_none_of_its_harmonics(frequency, rng):
    samples = gaussian(rng, 120_000)
    telegram(rng, samples, 30_000, frequency, 60, 400, (300, 600))
    (found,) = find(clipped(samples, 20))
    assert found.start == pytest.approx(30_000, abs=2)
    assert found.frequency == pytest.approx(frequency, abs=5e-4)
    assert found.bandwidth < 0.01


@pytest.mark.parametrize("frequency", [0, 0.002, -0.006])
def test_keying_on_top_of_the_receivers_dc_is_one_row(frequency, rng):
    samples = gaussian(rng, 120_000) + np.complex64(3 - 2j)
    stop = telegram(rng, samples, 30_000, frequency, 200)
    (found,) = find(samples)
    assert (found.start, found.start + found.length) == pytest.approx((30_000, stop), abs=2)


@pytest.mark.parametrize(
    ("kind", "width", "pause"), [("fsk", 0.2, 400), ("msk", 0.1, 150), ("noise", 0.5, 100), ("qpsk", 1 / 64, 1000)]
)
def test_packets_are_separate_however_close(kind, width, pause, rng):
    assert_own_rows(*scenes.back_to_back(rng, 40, 3000, pause, width, kind), share=1)


def test_a_gap_that_is_given_joins_packets_too(rng):
    samples, _ = scenes.back_to_back(rng, 5, 3000, 700, 0.1, "msk")
    assert [(burst.start, burst.length) for burst in find(samples, gap=1024)] == [(9000, 17_800)]


@pytest.mark.parametrize(
    "options",
    [
        {"duty": 0.1},
        {"duty": 0.75},
        {"duty": 0.75, "waveform": "qpsk", "bursts": 100},
        {"duty": 0.75, "channel": Channel(snr_db=5)},
        {"duty": 0.5, "sample_rate": 500e3, "carriers": 8, "channel": Channel(snr_db=15, alpha=1.8, sea=0.3)},
        {"duty": 0.75, "sample_rate": 2e6, "carriers": 8, "overlap": True, "dtype": "cs16"},
        {"duty": 0.5, "sample_rate": 2e6, "carriers": 40, "overlap": True, "bursts": 100},
    ],
    ids=["sparse", "dense", "unshaped", "weak", "demo", "8-at-once", "40-at-once"],
)
def test_simulated_traffic(options, tmp_path):
    assert_own_rows(*scenes.simulated(tmp_path / "scene", **{"bursts": 30} | options))


@pytest.mark.parametrize(("kind", "frequency"), [("qpsk", -0.3), ("qpsk", 0.17), ("msk", -0.3), ("tone", -0.3)])
def test_bursts_beside_a_neighbour_30_db_stronger(kind, frequency, rng):
    assert_own_rows(*scenes.beside_a_neighbour(rng, 20, kind, frequency))


@pytest.mark.parametrize("amplitude", [1, 10])
@pytest.mark.parametrize(
    "carrier",
    [scenes.fm_station, partial(scenes.fm_station, audio=5e-5), scenes.drifting_carrier],
    ids=["fm", "slow-fm", "drifting"],
)
def test_what_stays_on_is_floor(carrier, amplitude, rng):
    assert_own_rows(*scenes.beside_a_carrier(rng, 40, carrier, amplitude))


def test_a_carrier_that_sweeps_hides_no_burst_that_it_does_not_cross(rng):
    samples, bursts = scenes.beside_a_carrier(rng, 16, partial(scenes.drifting_carrier, drift=0.18))
    assert_own_rows(samples, bursts, share=1)


def test_fsk_keeps_both_tones_while_another_signal_comes_and_goes(rng):
    fsk = [Planted(20_000 + 50_000 * n, 20_000, -0.2, 0.2, 30, "fsk") for n in range(8)]
    others = [Planted(burst.start + 6000, 8000, 0.2, 0.1, 35) for burst in fsk]
    found = find(plant(gaussian(rng, 450_000), fsk + others, rng))
    assert len(found) <= 17
    found = found[np.isin(found.start, [burst.start for burst in fsk])]
    assert found.bandwidth == pytest.approx([0.2] * 8, rel=0.25)
    assert found.frequency == pytest.approx(-0.2, abs=0.015)


def test_short_pulses_and_narrow_channels_in_one_capture(rng):
    narrow = [Planted(20_000 + 7000 * n, 60_000, -0.2 + n / 128, 1 / 256, 20) for n in range(3)]
    samples = plant(gaussian(rng, 200_000), narrow, rng)
    telegram(rng, samples, 50_000, 0.2, 4, 50, (300, 700))
    found = find(samples)
    assert found.start == pytest.approx([20_000, 27_000, 34_000, 50_000], abs=128)
    assert found.frequency == pytest.approx([*(burst.frequency for burst in narrow), 0.2], abs=1e-3)


@pytest.mark.parametrize(("length", "quiet"), [(5000, 60), (8000, 300), (20_000, 300), (112_000, 300)])
def test_a_file_cut_to_one_packet_gives_it_whole_or_not_at_all(length, quiet, rng):
    samples = 0.007 * gaussian(rng, length + 2 * quiet)
    samples[quiet:-quiet] += 0.5 * np.exp(
        2j * np.pi * np.cumsum(np.repeat(rng.choice([-0.01, 0.01], length // 100), 100))
    )
    assert (find(samples).length > 0.9 * length).all()


def test_two_clipped_telegrams_far_apart_are_not_the_tones_of_one(rng):
    samples = gaussian(rng, 120_000)
    telegram(rng, samples, 20_000, 0.45, 30)
    telegram(rng, samples, 26_300, -0.03, 30)
    assert find(clipped(samples, 25)).frequency == pytest.approx([0.45, -0.03], abs=2e-3)


def test_a_wide_burst_across_a_strong_dc_is_seldom_parted(rng):
    samples, bursts = scenes.back_to_back(rng, 4, 3000, 12_000, 1 / 8, "square", snr_db=45)
    found = find(samples * np.exp(-0.2j * np.pi * np.arange(len(samples))) + (40 - 30j))
    assert set(found.start) == {burst.start for burst in bursts}
    assert len(found) <= len(bursts) + 1  # The notch at DC can still part one.


def test_noise_that_rises_under_a_telegram_does_not_widen_it(rng):
    samples = gaussian(rng, 120_000)
    samples[25_000:62_000] *= 2
    telegram(rng, samples, 30_000, 0.13, 12)
    found = find(samples)
    assert found[found.bandwidth < 0.02].length > 25_000


@pytest.mark.parametrize(("kind", "width", "length"), [("msk", 0.1, 100), ("qpsk", 1 / 16, 256)])
def test_packets_of_a_few_symbols_are_not_the_pulses_of_one(kind, width, length, rng):
    samples, bursts = scenes.back_to_back(rng, 60, length, 2 * length, width, kind)
    found = find(samples, sample_rate=2e6)
    late = found.start[:, None] - [burst.start for burst in bursts]
    assert len(found) <= 60
    assert (np.abs(late).min(axis=0) < 16).mean() >= 0.9


@pytest.mark.parametrize(("kind", "width"), [("qpsk", 1 / 8), ("fsk", 0.3), ("noise", 1)])
@pytest.mark.parametrize("count", [40, 150])
def test_packets_that_leave_no_frame_quiet_are_not_floor(kind, width, count, device, rng):
    bursts = [Planted(300 + 768 * n, 256, 0.1, width, 25, kind) for n in range(count)]
    result = score(find_bursts(plant(gaussian(rng, 768 * count + 600), bursts, rng), device=device), bursts)
    assert result.found - result.extra >= 0.95 * count
