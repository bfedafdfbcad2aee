"""What is found in simulated recordings whose bursts are known."""

import numpy as np
import pytest

from gpufp.bursts import find_bursts
from tests.bursts.scenes import Planted, alpha_stable, gaussian, plant, score, traffic, train


@pytest.fixture
def rng():
    return np.random.default_rng(7)


def silence(rng, count):
    return np.zeros(count, np.complex64)


def assert_finds(samples, bursts, *, within, device="cpu", **options):
    found = find_bursts(samples, device=device, **options)
    result = score(found, bursts)
    assert (result.found, result.extra) == (len(bursts), 0), str(found)
    assert np.abs(result.start_errors).max(initial=0) <= within, str(found)
    return found


def test_measures_a_burst(device, rng):
    burst = Planted(31_234, 9000, -0.21, 1 / 16, 24, "noise")
    (found,) = assert_finds(plant(gaussian(rng, 70_000), [burst], rng), [burst], within=12, device=device)
    assert found.length == pytest.approx(9000, abs=24)
    assert found.frequency == pytest.approx(-0.21, abs=0.003)
    assert found.bandwidth == pytest.approx(1 / 16, rel=0.08)
    assert found.snr_db == pytest.approx(24, abs=1)


@pytest.mark.parametrize(
    ("kind", "length", "width"),
    [
        ("qpsk", 4096, 1 / 64),
        ("qpsk", 1024, 1 / 8),
        ("qpsk", 20_000, 1 / 128),
        ("noise", 3000, 1),
        ("msk", 4000, 1 / 16),
    ],
)
def test_finds_bursts_at_6_db_in_their_own_bandwidth(kind, length, width, rng):
    samples, bursts = train(rng, 30, length, width, 6, kind)
    result = score(find_bursts(samples, device="cpu"), bursts)
    assert result.found >= 29
    assert result.extra <= 1
    assert np.median(np.abs(result.start_errors)) <= 1 + 1 / width


@pytest.mark.parametrize("snr_db", [30, 70])
@pytest.mark.parametrize(
    ("kind", "length", "width"),
    [
        ("tone", 3000, 1 / 100),
        ("square", 5000, 1 / 16),
        ("square", 200, 1 / 2),
        ("fsk", 5000, 0.3),
        ("ook", 20_000, 1 / 400),
        ("ook", 5000, 1 / 20),
    ],
)
def test_a_strong_burst_is_one_row_that_starts_on_its_sample(kind, length, width, snr_db, rng):
    assert_finds(*train(rng, 5, length, width, snr_db, kind), within=1)


@pytest.mark.parametrize("kind", ["tone", "qpsk", "square", "ook", "fsk"])
def test_needs_no_noise(kind, rng):
    assert_finds(*train(rng, 4, 5000, 1 / 20, 20, kind, background=silence), within=4)


@pytest.mark.parametrize(("size", "pause"), [(3000, 2500), (20_000, 3000), (100_000, 10_000)])
def test_needs_no_noise_with_little_silence(size, pause, rng):
    bursts = [Planted(pause + n * (size + pause), size, 0.1, 1 / 16, 20, "msk") for n in range(3)]
    assert_finds(plant(silence(rng, 3 * size + 4 * pause), bursts, rng), bursts, within=0)


@pytest.mark.parametrize(("kind", "width"), [("chirps", 1 / 8), ("chirps", 1 / 32), ("fsk", 0.03)])
def test_follows_slow_sweeps_and_hops(kind, width, rng):
    samples, bursts = train(rng, 12, 30_000, width, 30, kind)
    result = score(find_bursts(samples, device="cpu"), bursts)
    assert result.found == 12
    assert result.extra <= (5 if width == 1 / 32 else 2)  # A chirp longer than a slab may be lost as it wraps.
    assert np.median(np.abs(result.length_errors)) <= 4


def test_pulses_join_up_to_the_gap(rng):
    pulses = [Planted(20_000 + 3300 * n, 300, 0.1, 0.01, 35, "tone") for n in range(6)]
    samples = plant(gaussian(rng, 100_000), pulses, rng)
    assert_finds(samples, pulses, within=2)
    (joined,) = find_bursts(samples, device="cpu", gap=3000)
    assert (joined.start, joined.length) == pytest.approx((20_000, 16_800), abs=2)


@pytest.mark.parametrize(
    "second",
    [
        Planted(33_000, 9000, -0.2, 1 / 32, 25),
        Planted(30_000, 10_000, -0.2, 1 / 32, 25),
        Planted(33_000, 5000, 0.3, 1 / 32, 10),
        Planted(33_000, 9000, 0.1 + 1.67 / 32, 1 / 32, 20),
    ],
    ids=["staggered", "simultaneous", "weak-within", "next-channel"],
)
def test_separates_bursts_that_overlap_in_time(second, rng):
    bursts = [Planted(30_000, 10_000, 0.1, 1 / 32, 25), second]
    assert_finds(plant(gaussian(rng, 100_000), bursts, rng), bursts, within=48)


@pytest.mark.parametrize("kind", ["square", "tone", "ook"])
@pytest.mark.parametrize("second_db", [25, 35])
def test_sidelobes_neither_hide_nor_join_overlapping_bursts(kind, second_db, rng):
    first = [Planted(20_000 + 41_000 * n, 12_000, -0.2, 1 / 64, 35, kind) for n in range(10)]
    second = [Planted(a.start + int(rng.integers(1500, 7000)), 9000, 0.1, 1 / 64, second_db, kind) for a in first]
    result = score(find_bursts(plant(gaussian(rng, 450_000), first + second, rng), device="cpu"), first + second)
    assert result.found == 20
    assert result.extra <= (
        4 if kind == "square" else 1
    )  # Only the stronger one's sidelobes are known by their mirror.
    assert np.abs(result.start_errors).max() <= 2 * 64  # Two symbols.


def test_a_long_strong_burst_leaves_the_floor_as_it_was(rng):
    assert_finds(*train(rng, 3, 300_000, 1 / 16, 50, "square", pause=100_000), within=1)


def test_a_burst_across_the_edge_of_the_band_is_one(rng):
    bursts = [Planted(30_000, 10_000, 0.49, 1 / 10, 20)]
    (found,) = assert_finds(plant(gaussian(rng, 100_000), bursts, rng), bursts, within=8)
    assert found.bandwidth == pytest.approx(0.1, rel=0.15)


@pytest.mark.parametrize("rate", [1e6, 2e6])
def test_channel_traffic_in_impulsive_noise(rate, rng):
    samples, bursts = traffic(rng, 1_000_000, rate, (15, 30), 0.05, lambda rng, count: alpha_stable(rng, count, 1.5))
    result = score(find_bursts(samples, device="cpu"), bursts)
    assert result.found >= 0.96 * len(bursts) > 100
    assert result.extra <= 0.02 * len(bursts)
    assert np.quantile(np.abs(result.start_errors), 0.9) < rate / 25e3 / 2


@pytest.mark.parametrize(("length", "pause", "width"), [(3000, 2200, 1 / 16), (15_000, 2500, 1 / 16), (2000, 2500, 1)])
def test_a_busy_channel_does_not_become_the_floor(length, pause, width, rng):
    bursts = [Planted(3000 + n * (length + pause), length, 0, width, 20, "square") for n in range(60)]
    result = score(find_bursts(plant(gaussian(rng, 60 * (length + pause) + 3000), bursts, rng), device="cpu"), bursts)
    assert result.found == 60
    assert result.extra <= 1


@pytest.mark.parametrize("size", [2100, 5000, 20_000, 100_000])
@pytest.mark.parametrize(("kind", "width"), [("qpsk", 1 / 8), ("tone", 1 / 100), ("square", 1 / 2)])
def test_a_burst_may_fill_most_of_a_short_file(size, kind, width, rng):
    bursts = [Planted(size // 10, size * 8 // 10, 0.05, width, 25, kind)]
    assert_finds(plant(gaussian(rng, size), bursts, rng), bursts, within=8)


def test_bursts_may_touch_the_ends_of_a_recording(rng):
    bursts = [Planted(0, 5000, 0.1, 0.1, 20), Planted(95_123, 5000, -0.1, 0.1, 20)]
    found = assert_finds(plant(gaussian(rng, 100_123), bursts, rng), bursts, within=8)
    assert (found.start[0], found.start[1] + found.length[1]) == (0, 100_123)


def test_a_signal_that_stays_on_is_reported_once(rng):
    bursts = [Planted(300_000, 500_000, -0.2, 1 / 16, 15), Planted(400_000, 1_500_000, 0.1, 1 / 16, 15)]
    found = assert_finds(plant(gaussian(rng, 2_200_000), bursts, rng), bursts, within=16)
    assert found.length == pytest.approx([500_000, 1 << 19], abs=32)


BACKGROUNDS = {
    "white": gaussian,
    "real": lambda rng, count: gaussian(rng, count).real * 2**0.5,
    "coloured": lambda rng, count: np.convolve(gaussian(rng, count), [0.2, 0.6, 0.6, 0.25], "same"),
    "alpha-1.5": lambda rng, count: alpha_stable(rng, count, 1.5),
    "spurs": lambda rng, count: gaussian(rng, count) + 30 + 9 * np.exp(0.77j * np.arange(count)),
    "steady-signals": lambda rng, count: plant(
        gaussian(rng, count), [Planted(0, count, 0.3, 1 / 200, 25), Planted(0, count, -0.3, 1 / 20, 10)], rng
    ),
    "dropouts": lambda rng, count: gaussian(rng, count) * (np.arange(count) % 400_000 < 390_000),
    "drifting": lambda rng, count: gaussian(rng, count) * 10 ** (np.sin(np.arange(count) / 100_000) / 2),
}


@pytest.mark.parametrize("background", BACKGROUNDS)
def test_finds_nothing_in(background, rng):
    assert len(found := find_bursts(BACKGROUNDS[background](rng, 2_000_000), device="cpu")) == 0, str(found)


def test_finds_little_in_very_impulsive_noise(rng):
    assert len(find_bursts(alpha_stable(rng, 4_000_000, 1.2), device="cpu")) <= 3


@pytest.mark.parametrize("size", [0, 1, 100, 511, 512, 700, 3000, 9000, 40_000])
def test_finds_nothing_in_short_noise_or_silence(size, rng):
    assert sum(len(find_bursts(gaussian(rng, size), device="cpu")) for _ in range(20)) == 0
    assert len(find_bursts(np.zeros(size), device="cpu")) == len(find_bursts(np.full(size, np.nan), device="cpu")) == 0


@pytest.mark.parametrize("step_db", [-30, -10, -3, 3, 10, 30])
@pytest.mark.parametrize("background", ["white", "coloured", "spurs"])
def test_follows_a_step_of_gain(background, step_db, rng):
    bursts = [Planted(start, 5000, -0.1, 1 / 16, 12) for start in (100_000, 385_000, 410_000, 700_000)]
    samples = plant(BACKGROUNDS[background](rng, 900_000), bursts, rng)
    samples[400_123:] *= 10 ** (step_db / 20)
    result = score(find_bursts(samples, device="cpu"), bursts)
    assert result.found == 4
    # A strong spur that jumps makes a real click.
    assert result.extra <= (background != "white")


@pytest.mark.parametrize("step_db", [-10, 10])
def test_a_floor_that_changes_shape_gives_at_most_one_row(step_db, rng):
    samples = gaussian(rng, 1_500_000)
    noisy = slice(400_000, None) if step_db > 0 else slice(400_000)
    samples[noisy] += 3 * BACKGROUNDS["coloured"](rng, len(samples[noisy]))
    bursts = [Planted(1_300_000, 5000, 0.1, 1 / 16, 25)]
    result = score(find_bursts(plant(samples, bursts, rng), device="cpu"), bursts)
    assert result.found == 1
    assert result.extra <= 1


@pytest.mark.parametrize("gain", [1e-25, 1e-7, 1e20])
def test_gain_changes_nothing(gain, device, rng):
    samples, bursts = train(rng, 2, 3000, 1 / 8, 20, pause=12_000)
    plain = assert_finds(samples, bursts, within=8, device=device)
    scaled = find_bursts(samples * np.float32(gain), device=device)
    assert np.array_equal(scaled.start, plain.start)
    assert scaled.snr_db == pytest.approx(plain.snr_db, abs=1e-3)


def test_non_finite_samples_harm_no_burst(device, rng):
    samples, bursts = train(rng, 3, 3000, 1 / 8, 20)
    samples[[5, bursts[0].start + 3, bursts[1].start - 20]] = np.nan, np.inf, 1e9
    samples[30_000:33_000] = np.nan
    assert_finds(samples, bursts, within=8, device=device)


@pytest.mark.parametrize("noise_steps", [0.15, 0.2, 0.3, 0.5, 2])
def test_coarse_quantisation(noise_steps, rng):
    samples, bursts = train(rng, 10, 3000, 1 / 8, 35, "msk", pause=60_000)
    assert_finds(np.round(samples * noise_steps), bursts, within=8)


@pytest.mark.parametrize("kind", [np.float32, np.int16, np.uint8])
def test_real_recordings(kind, device, rng):
    bursts = [Planted(20_000, 5000, 0.125, 1 / 32, 22)]
    samples = (10 * plant(gaussian(rng, 50_000), bursts, rng).real + 128).astype(kind)
    (found,) = assert_finds(samples, bursts, within=16, device=device)
    assert found.snr_db == pytest.approx(22 - 3, abs=1)


def test_weak_bursts_can_be_left_out(rng):
    bursts = [Planted(20_000, 5000, 0.1, 0.1, 10), Planted(40_000, 5000, 0.1, 0.1, 20)]
    assert_finds(plant(gaussian(rng, 70_000), bursts, rng), bursts[1:], within=8, min_snr_db=15)


@pytest.mark.parametrize("bins", [64, 4096])
def test_fewest_and_most_bins(bins, cuda, rng):
    bursts = [Planted(100_000, 30_000, 0.1, 1 / 16, 20)]
    assert_finds(plant(gaussian(rng, 270_000), bursts, rng), bursts, within=16, device=cuda, bins=bins)
