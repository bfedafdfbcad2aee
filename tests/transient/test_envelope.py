import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.fft import next_fast_len
from scipy.signal import hilbert

from gpufp.device import CPU, to_host
from gpufp.transforms.envelope import envelope
from gpufp.transforms.turn_on import Window, align, find_edges, survey, unit_envelopes


def ramps(edges, samples=600, rise=40):
    """Envelopes that rise evenly, and pass a half at `edges`."""
    return np.clip(0.5 + (np.arange(samples) - np.reshape(edges, (-1, 1))) / rise, 0, 1).astype(np.float32)


def noise(shape, seed=0):
    return np.random.default_rng(seed).standard_normal((*shape, 2)).view(complex)[..., 0] / np.sqrt(2)


@pytest.mark.parametrize("samples", [1, 2, 75, 128, 1009])
def test_real_envelope_agrees_with_scipy(device, samples):
    x = noise((2, 3, samples)).real + 0.5
    expected = np.abs(hilbert(x, next_fast_len(samples, real=True)))[..., :samples]
    np.testing.assert_allclose(envelope(x, device=device), expected, atol=3e-6)


def test_envelope_of_an_awkward_length_is_the_amplitude():
    n = np.arange(159_901)
    amplitude = 1 + 0.5 * np.sin(n / 3000)
    found = envelope(amplitude * np.cos(0.7 * n), device="cpu")
    np.testing.assert_allclose(found[1000:-1000], amplitude[1000:-1000], atol=2e-3)


@pytest.mark.parametrize("gain", [1e-25, 1, 1e20])
def test_complex_envelope_is_the_magnitude_and_bad_rows_stay_apart(device, gain):
    x = (gain * noise((3, 50))).astype(np.complex64)
    x[1], x[2, 5] = 0, np.nan
    found = envelope(x, device=device)
    np.testing.assert_allclose(found[:2], np.abs(x[:2].astype(complex)), rtol=1e-5)
    assert np.isnan(found[2]).all()


def test_alignment_is_exact_to_a_small_part_of_a_sample(backend):
    edges = np.array([30.0, 100.25, 233.7])
    aligned = align(backend.asarray(ramps(edges) * np.float32([[1], [5], [0.1]])), Window(16, 300), backend)
    np.testing.assert_allclose(to_host(aligned.edges), edges, atol=0.02)
    np.testing.assert_allclose(to_host(aligned.envelopes), ramps([16] * 3, 316), atol=7e-3)
    assert to_host(aligned.found & aligned.long_enough).all()


@given(st.floats(30, 300), st.integers(2, 50), st.integers(0, 99))
def test_the_edge_is_found_in_noise(edge, rise, seed):
    x = ramps([edge], rise=rise) + 0.05 * noise((1, 600), seed)
    aligned = align(unit_envelopes(x, CPU), Window(max(rise // 2, 4), 250), CPU)
    assert aligned.found[0]
    assert abs(aligned.edges[0] - edge) < 1.2


def test_quiet_after_the_signal_does_not_move_the_edge(backend):
    x = ramps([100, 100], 30_000)
    x[1, 400:] = 0
    aligned = align(backend.asarray(x), Window(16, 500), backend)
    np.testing.assert_allclose(to_host(aligned.edges), 100, atol=0.02)
    np.testing.assert_allclose(to_host(aligned.envelopes), ramps([16, 16], 516), atol=1e-3)
    assert to_host(find_edges(backend.asarray(x), backend).off).tolist() == [30_000, 400]


def test_impulses_do_not_move_the_edge():
    x = ramps([200] * 3)
    x[0, 50] = x[1, 400] = x[2, -1] = 60
    np.testing.assert_allclose(align(x, Window(16, 300), CPU).edges, 200, atol=1)


def test_rows_without_an_edge(backend):
    tone = np.exp(0.3j * np.arange(600))
    rows = np.array([tone, 0 * tone, np.nan * tone, tone * ramps([300])[0, ::-1], *noise((200, 600))])
    found = find_edges(unit_envelopes(backend.asarray(rows), backend), backend).found
    assert not to_host(found).any()


def test_noise_does_not_open_the_window_early():
    _, window = survey([ramps([200] * 100) + 0.5 * noise((100, 600))], CPU)
    assert window.before < 40


def test_the_window_opens_with_the_rise_and_closes_before_the_rows_end(backend):
    share, window = survey([1j * ramps([100, 200, 150]), 1j * ramps([120], 500), np.ones((1, 300))], backend)
    assert share == 0.8
    assert 14 <= window.before <= 18
    assert 320 <= window.after <= 380
