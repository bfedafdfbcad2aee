import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import gpufp
from gpufp.errors import UsageError
from gpufp.transforms.spwvd import Windows, distribution
from tests.support import definitions
from tests.support.compare import REFERENCE_VALUES, keyed_signals, relative_error


@pytest.mark.parametrize("name", ["complex_reference", "real_analytic"])
def test_matches_the_toolbox(device, name):
    case = np.load(REFERENCE_VALUES / f"tfrspwv_{name}.npz")
    expected = case["tfrspwv_bin_by_instant"].T
    if np.iscomplexobj(case["x"]):
        expected = np.fft.fftshift(expected, axes=1)
    assert relative_error(gpufp.spwvd(case["x"], device=device), expected) < 1e-5


def test_matches_the_toolbox_at_the_edges_with_other_windows(backend):
    case = np.load(REFERENCE_VALUES / "tfrspwv_edges_every_instant.npz")
    instants = case["instants_zero_based"].astype(int)
    windows = Windows(96, instants, int(case["bins"]), case["time_window_g"], case["lag_window_h"])
    found = distribution(backend.asarray(case["z"][None], np.complex64), windows, backend)
    assert relative_error(backend.to_host(found)[0], case["tfrspwv_bin_by_instant"].T) < 1e-5


@pytest.mark.parametrize("is_complex", [True, False])
@pytest.mark.parametrize(
    ("length", "times", "bins"),
    [(16, 128, 128), (17, 5, 7), (333, 40, 33), (1023, 150, 16), (2049, 9, 128), (50_001, 12, 16), (700, 3, 512)],
)
def test_matches_the_definition_at_awkward_sizes(device, length, times, bins, is_complex):
    x = keyed_signals(2, length, is_complex)
    expected = np.array([definitions.default_spwvd(row.astype(np.result_type(row, float)), times, bins) for row in x])
    assert relative_error(gpufp.spwvd(x, times, bins, device=device), expected) < 1e-5


@given(st.integers(16, 600), st.integers(1, 40), st.sampled_from([7, 16]), st.booleans())
def test_any_length_matches_the_definition(device, length, times, bins, is_complex):
    (x,) = keyed_signals(1, length, is_complex, seed=length)
    assert relative_error(gpufp.spwvd(x, times, bins, device=device), definitions.default_spwvd(x, times, bins)) < 1e-5


@pytest.mark.parametrize("gain", [1e-25, 1e-3, 1e20])
def test_grows_with_the_square_of_any_gain(device, gain):
    (x,) = keyed_signals(1, 256)
    expected = definitions.default_spwvd(x.astype(complex) * gain, 16, 16)
    assert relative_error(gpufp.spwvd(x * np.float32(gain), 16, 16, device=device), expected) < 1e-5


def test_a_large_batch_matches_the_definition():
    x = keyed_signals(9, 333)
    expected = np.array([definitions.default_spwvd(row, 40, 33) for row in x])
    assert relative_error(gpufp.spwvd(x, 40, 33, device="cpu"), expected) < 1e-5


def test_bad_rows_spoil_no_other(device):
    x = keyed_signals(3, 256)
    x[0], x[1, 9] = 0, np.inf
    maps = gpufp.spwvd(x, 16, 16, device=device)
    assert (maps[0] == 0).all() and np.isnan(maps[1]).all()
    assert relative_error(maps[2], definitions.default_spwvd(x[2], 16, 16)) < 1e-5


@pytest.mark.parametrize("leading", [(), (0,), (2, 3)])
def test_keeps_leading_axes(device, leading):
    assert gpufp.spwvd(np.ones((*leading, 64)), 4, 16, device=device).shape == (*leading, 4, 16)


def test_memory_follows_the_signal_and_the_map_not_their_product():
    (x,) = keyed_signals(1, 400_001)
    tracemalloc.start()
    gpufp.spwvd(x, device="cpu")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 20 * x.nbytes


@pytest.mark.parametrize(
    ("x", "options", "words"),
    [
        (np.ones(64), {"times": 0}, "times is 0"),
        (np.ones(64), {"bins": 10**6}, "2,048"),
        (np.ones(64), {"bins": 12.5}, "whole number"),
        (np.ones(64), {"device": "gpu"}, "auto, cuda, cpu"),
        (np.ones((3, 0)), {}, "no samples"),
        (np.ones((5, 64, 2)), {}, "I and Q"),
        (np.ones((64, 1)), {}, "last axis"),
        (3.0, {}, "single value"),
        (["a", "b"], {}, "numbers"),
        ([[1, 2], [3]], {}, "differ in length"),
    ],
)
def test_wrong_input_names_the_remedy(x, options, words):
    with pytest.raises(UsageError, match=words):
        gpufp.spwvd(x, **options)
