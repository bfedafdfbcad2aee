from pathlib import Path

import numpy as np
import pytest

import gpufp
from gpufp import plot
from gpufp.errors import FileError, UsageError
from gpufp.plot.maps import draw_map
from tests.bulk.making import noise
from tests.plot.scenes import OFFSETS, burst_of, legend, note

TIME = np.arange(1024)


@pytest.mark.parametrize(("kind", "bins"), [(np.asarray, 128), (np.asarray, 65), (np.real, 128)])
def test_the_spwvd_shows_a_tone_at_its_frequency_and_denoising_removes_the_rest(kind, bins, device):
    burst = kind(np.exp(2j * np.pi * 0.2 * TIME) + noise(1024, level=0.1))
    before, after = (ax.images[0] for ax in plot.spwvd(burst, sample_rate=1e6, bins=bins, device=device).axes[:2])
    left, right, bottom, top = before.get_extent()
    ridge = bottom + (top - bottom) * (after.get_array().mean(axis=1).argmax() + 0.5) / bins
    assert (left, right) == pytest.approx((0, 1024)) and ridge == pytest.approx(200, abs=(top - bottom) / bins / 2)
    assert (before.get_array() > -100).mean() > 0.99 and (after.get_array() > -100).mean() < 0.1


def test_the_bispectrums_slice_peaks_where_a_tone_couples_with_its_harmonic(device):
    burst = np.exp(-2j * np.pi * TIME / 8) + np.exp(-2j * np.pi * TIME / 4) + noise(1024, level=0.05)
    diagonal = plot.bispectrum(burst, sample_rate=1e6, order=1, device=device).axes[1]
    frequency, level = diagonal.lines[0].get_data()
    assert frequency[level.argmax()] == -125 and level.max() == 0 and diagonal.get_xlabel() == "f1 = f2 (kHz)"


@pytest.mark.parametrize("draw", [plot.spwvd, plot.bispectrum])
def test_a_burst_that_cannot_be_drawn_is_explained_and_a_short_one_is_drawn(draw):
    for burst, message in ((np.zeros(99), "silent"), (np.full(99, np.nan), "finite"), (np.ones((2, 99)), "one vector")):
        with pytest.raises(UsageError, match=message):
            draw(burst, device="cpu")
    assert np.isfinite(draw(1e30 * noise(16), device="cpu").axes[0].images[0].get_array()).all()


def test_a_models_map_has_its_coordinates_and_its_verdicts():
    pytest.importorskip("xgboost")
    senders = np.repeat(list(OFFSETS), 15)
    x = np.array([burst_of(OFFSETS[sender], seed) for seed, sender in enumerate(senders)])
    model = gpufp.Fingerprinter("moments", device="cpu").fit(x[:45], senders[:45])
    figure = plot.fingerprints(x, model=model)
    assert legend(figure) == ["alpha (15)", "beta (15)", "gamma (15)", "unknown (15)"]
    alpha = next(dots.get_offsets() for dots in figure.axes[0].collections if len(dots.get_offsets()))
    np.testing.assert_allclose(alpha[:, 0], model.coordinates(x[:15])[:, 0], rtol=1e-4)
    assert legend(plot.fingerprints(x, senders, model=model))[-1] == "stranger (15)"
    assert legend(plot.fingerprints(x[:45], device="cpu")) == [f"cluster {number} (15)" for number in range(3)]
    with pytest.raises(UsageError, match="60 bursts"):
        plot.fingerprints(x, senders[:3], model=model)


def test_one_wild_burst_does_not_squeeze_the_map_and_is_owned_up_to():
    points = np.r_[np.random.default_rng(0).uniform(-1, 1, (100, 2)), [[1e6, 0], [np.nan, np.nan]]]
    figure = draw_map(points, np.full(102, "a", object))
    assert figure.axes[0].get_xlim()[1] < 3
    assert note(figure) == "101 bursts; 1 far off, drawn at the edge; 1 unusable"


@pytest.mark.parametrize(("name", "head"), [("a.png", b"\x89PNG"), ("a.SVG", b"<?xml"), ("new/a.pdf", b"%PDF")])
def test_saving_replaces_only_our_own_pictures_unasked(name, head):
    figure = draw_map(np.eye(2), np.array(["a", "b"], object))
    plot.save(figure, name)
    plot.save(figure, name)
    assert Path(name).read_bytes().startswith(head)
    figure.savefig(name)
    theirs = Path(name).read_bytes()
    with pytest.raises(FileError, match="gpufp did not draw it"):
        plot.save(figure, name)
    assert Path(name).read_bytes() == theirs
    plot.save(figure, name, overwrite=True)
    assert Path(name).read_bytes() != theirs
