"""Rules that guard against one fault each, on a scene that shows that fault without them."""

from functools import partial

import numpy as np
import pytest

from gpufp.bursts import find_bursts
from gpufp.bursts.bands import Bands
from gpufp.bursts.floor import estimate_floor
from gpufp.bursts.pieces import find_pieces
from gpufp.bursts.spectrogram import spectrogram
from tests.bursts.scenes import Planted, alpha_stable, gaussian, plant, score, traffic, train

find = partial(find_bursts, device="cpu")


@pytest.fixture
def rng():
    return np.random.default_rng(3)


def test_splatter_that_raises_the_whole_band_under_a_strong_burst_is_no_burst(rng):
    samples, bursts = train(rng, 15, 20_000, 1 / 64, 35, background=partial(alpha_stable, alpha=1.3))
    assert score(find(samples), bursts)[:2] == (15, 0)


def test_impulses_neither_join_bursts_nor_add_rows(rng):
    samples, bursts = traffic(rng, 800_000, 1e6, (15, 27), 0.2, partial(alpha_stable, alpha=1.2))
    result = score(find(samples), bursts)
    assert result.found - result.extra >= 0.945 * len(bursts)


def test_impulses_within_one_frame_are_no_burst(rng):
    assert not len(find(alpha_stable(np.random.default_rng(4), 1_000_000, 1.2)))


@pytest.mark.parametrize(("power", "has_pieces"), [(32_000, True), (100, False)], ids=["its-own", "a-neighbour"])
def test_a_filter_that_passes_far_more_than_its_band_held_gives_no_piece(power, has_pieces, backend, rng):
    samples = backend.asarray(plant(gaussian(rng, 60_000), [Planted(24_000, 8000, 0.125, 1 / 32, 30)], rng))
    spectra = spectrogram(samples, 1024, backend)
    band = Bands(*(np.array([each]) for each in (4, 128.0, 32.0, float(power), 1.0)))
    pieces = find_pieces(spectra, estimate_floor(samples, spectra, 1 << 19, backend), band, backend)
    assert bool(len(pieces.start)) == has_pieces


def test_a_step_of_gain_just_before_the_floor_forgets_an_earlier_one_is_no_burst(rng):
    # The floor is of blocks of 98,304 samples, and remembers six.
    samples = gaussian(rng, 1_000_000)
    samples[196_000:] *= 3
    samples[770_000:] *= 2.5
    assert not len(find(samples))


def test_a_burst_that_ends_after_the_last_frame_has_its_own_length(rng):
    samples = plant(gaussian(rng, 49_152), [Planted(48_300, 400, 0.1, 0.1, 35, "msk")], rng)
    assert find(samples).length.tolist() == [400]
