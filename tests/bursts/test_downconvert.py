import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpufp.bursts import downconvert, downconvert_margin
from gpufp.device import CPU, select_backend
from gpufp.errors import UsageError
from tests.bursts.scenes import gaussian


def tone(frequency, times):
    return np.exp(2j * np.pi * frequency * times)


@pytest.mark.parametrize("step", [0.37, 1, 2.5, np.pi, 25, 256])
def test_passes_its_band_undelayed_and_rejects_the_rest(step, backend):
    count, margin, rate = 33, downconvert_margin(step), min(1, 1 / step)
    times, offsets = np.arange(2 * margin + int(count * step) + 9), margin + np.array([0, 3, 7])
    shifts, residuals = np.array([0.3, -0.45, 0]), np.array([0.37, -0.2, 0.01]) * rate
    samples = tone((shifts + residuals)[:, None], times - offsets[:, None])
    if step > 2:
        samples += tone(shifts[:, None] + 0.63 * rate, times)
    result = backend.to_host(downconvert(backend.asarray(samples, np.complex64), offsets, shifts, step, count, backend))
    assert result.dtype == np.complex64
    np.testing.assert_allclose(result, tone(residuals[:, None], np.arange(count) * step), atol=1e-3)


def test_a_real_carrier_gives_half_its_amplitude(backend):
    samples = backend.asarray(np.cos(2 * np.pi * 0.125 * np.arange(600))[None], np.float32)
    np.testing.assert_allclose(backend.to_host(downconvert(samples, 96, 0.125, 8, 40, backend)), 0.5, atol=1e-3)


@given(st.floats(0.1, 40), st.integers(-700, 900), st.floats(-0.5, 0.5))
def test_samples_beyond_a_row_are_zero_on_every_device(cuda, step, offset, shift):
    backend, samples = select_backend(cuda), gaussian(np.random.default_rng(0), 600).reshape(2, 300)
    expected = downconvert(np.pad(samples, ((0, 0), (2000, 2000))), offset + 2000, shift, step, 20, CPU)
    np.testing.assert_allclose(downconvert(samples, offset, shift, step, 20, CPU), expected, atol=1e-6)
    found = downconvert(backend.asarray(samples), offset, shift, step, 20, backend)
    np.testing.assert_allclose(backend.to_host(found), expected, atol=2e-5)


def test_no_rows_and_bad_steps(backend):
    none = backend.asarray(np.zeros((0, 50), np.complex64))
    assert downconvert(none, [], [], 2, 8, backend).shape == (0, 8)
    for step in (0, -1, np.nan, 1e9):
        with pytest.raises(UsageError, match="resample"):
            downconvert(none, [], [], step, 8, backend)


@pytest.mark.parametrize("step", [1, 7, 2.3])
@pytest.mark.parametrize("is_real", [False, True])
def test_rows_of_one_flat_array_see_only_their_own_samples_less_their_dc(step, is_real, backend):
    samples = gaussian(np.random.default_rng(0), 4000)
    samples, dc = (samples.real.copy(), np.array([2, 0, -1])) if is_real else (samples, np.array([2, 0, 1j]))
    offsets, shifts, floors, ceilings = [100, 500, 3900], [0.1, -0.3, 0], [90, 0, 3000], [300, 4000, 9000]
    found = downconvert(
        backend.asarray(samples), offsets, shifts, step, 150, backend, floors=floors, ceilings=ceilings, dc=dc
    )
    n = np.arange(4000)
    for row in range(3):
        mixed = (samples - dc[row]) * (n >= floors[row]) * (n < ceilings[row]) * tone(-shifts[row], n - offsets[row])
        lobes = np.clip((n - offsets[row] - step * np.arange(150)[:, None]) / step, -12, 12)
        taps = np.sinc(lobes) * (0.42 + 0.5 * np.cos(np.pi * lobes / 12) + 0.08 * np.cos(np.pi * lobes / 6)) / step
        np.testing.assert_allclose(backend.to_host(found)[row], taps @ mixed, atol=5e-4)
