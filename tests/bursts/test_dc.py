import numpy as np
import pytest

from gpufp.bursts import DC_BLOCK, receiver_dc
from gpufp.device import CPU
from tests.bursts.scenes import Planted, alpha_stable, gaussian, plant

DC, LEAKAGE = 0.7 - 0.4j, 2 + 1j


def measure(samples, backend=CPU):
    samples = samples.astype(np.complex64 if samples.dtype.kind == "c" else np.float32)
    return receiver_dc(lambda a, b: backend.asarray(samples[a:b]), len(samples), [0], backend)[0]


def leaky(size, start, length, kind="msk", snr_db=30):
    rng = np.random.default_rng(1)
    samples = plant(gaussian(rng, size), [Planted(start, length, 0.05, 0.1, snr_db, kind)], rng)
    samples[start : start + length] += LEAKAGE
    return samples + DC


@pytest.mark.parametrize("gain", [1e-25, 1, 1e20])
def test_is_measured_between_bursts_at_any_gain(gain, backend):
    assert measure(leaky(200_000, 30_000, 140_000) * gain, backend) / gain == pytest.approx(DC, abs=0.03)


def test_a_little_quiet_time_is_enough():
    assert measure(leaky(10_000, 500, 9500)) == pytest.approx(DC, abs=0.15)


@pytest.mark.parametrize("kind", ["msk", "qpsk", "noise", "square", "tone"])
@pytest.mark.parametrize("snr_db", [12, 40])
def test_a_continuous_signal_keeps_its_leakage(kind, snr_db):
    assert measure(leaky(100_000, 0, 100_000, kind, snr_db)) == 0


def test_a_file_of_one_burst_keeps_its_leakage():
    assert measure(leaky(2048, 600, 1000)) == 0


def test_plain_impulsive_and_real_noise_are_quiet_time():
    rng = np.random.default_rng(2)
    assert measure(gaussian(rng, 100_000) + DC) == pytest.approx(DC, abs=0.02)
    assert measure(alpha_stable(rng, 100_000, 1.3) + DC) == pytest.approx(DC, abs=0.05)
    assert measure(gaussian(rng, 100_000).real + 3) == pytest.approx(3, abs=0.02)


def test_zeros_and_nans_are_not_quiet_time():
    samples = leaky(30_000, 10_000, 5000)
    samples[:4000], samples[20_000] = 0, np.nan
    assert measure(samples) == pytest.approx(DC, abs=0.03)
    assert measure(np.zeros(9000)) == measure(np.full(9000, np.nan)) == 0


def test_each_block_has_one_value_and_is_barely_read():
    noise, sizes = gaussian(np.random.default_rng(3), 1 << 16), []

    def read(start, stop):
        sizes.append(stop - start)
        return noise[start % 50_000 :][: stop - start] + np.float32(start // DC_BLOCK)

    starts = np.array([300 * DC_BLOCK + 5, 7, 301 * DC_BLOCK - 1, DC_BLOCK])
    together = receiver_dc(read, 400 * DC_BLOCK, starts, CPU)
    assert together == pytest.approx([300, 0, 300, 1], abs=0.03)
    assert sum(sizes) <= 3 * DC_BLOCK / 60
    assert together.tolist() == [receiver_dc(read, 400 * DC_BLOCK, [start], CPU)[0] for start in starts]
    assert receiver_dc(read, DC_BLOCK, [], CPU).shape == (0,)
