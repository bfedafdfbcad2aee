"""The studies' pictures."""

from io import BytesIO
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from PIL import Image

import gpufp
from gpufp.models.pca import PCA
from gpufp.simulate import study_qpsk

_TRANSIENT_RATE = 40e6


def _figure(height: float) -> Figure:
    return Figure(figsize=(10, height), dpi=90, layout="constrained")


def _save(figure: Figure, path: Path) -> None:
    """With a palette, which takes a third of the bytes."""
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(full := BytesIO(), format="png")
    Image.open(full).convert("RGB").quantize(128, Image.Quantize.FASTOCTREE).save(path, optimize=True)
    print(f"drew {path}")


def qpsk_waveforms(path: Path, device: str) -> None:
    clean, noisy, impulsive = (
        study_qpsk(1, snr_db=snr, alpha=alpha).x[1] for snr, alpha in ((np.inf, 2), (-1, 2), (-1, 1.5))
    )
    figure = _figure(4.6)
    above, below = figure.subplots(2, 3)
    waveforms = {"Clean": clean, "Gaussian noise, -1 dB": noisy, "Alpha 1.5 noise, -1 dB": impulsive}
    for axes, (title, x) in zip(above, waveforms.items(), strict=True):
        axes.plot(x[:256], linewidth=0.8)
        axes.set(title=title, xlabel="Sample")
    clean_map, noisy_map = gpufp.spwvd(np.stack([clean, noisy]), device=device)
    maps = {
        "Clean SPWVD": clean_map,
        "In Gaussian noise": noisy_map,
        "After k-means": gpufp.denoise(noisy_map, device=device),
    }
    for axes, (title, cells) in zip(below, maps.items(), strict=True):
        axes.imshow(np.abs(cells.T), origin="lower", aspect="auto", extent=(0, len(clean), 0, 0.5), cmap="Blues")
        axes.set(title=title, xlabel="Sample")
    above[0].set_ylabel("Amplitude")
    below[0].set_ylabel("Cycles a sample")
    _save(figure, path)


def bispectra(path: Path, device: str) -> None:
    """The `power` estimator in impulsive noise. Each surface and slice is scaled to its own peak."""
    clean, impulsive = (study_qpsk(1, snr_db=snr, alpha=1.5).x[1] for snr in (np.inf, -1))
    cases = {"Clean": (clean, 1), "Alpha 1.5, no FLOC": (impulsive, 1), "Alpha 1.5, FLOC": (impulsive, 0.5)}
    figure = _figure(5.2)
    grid = figure.add_gridspec(2, 3, height_ratios=(2, 1))
    for column, (title, (x, order)) in enumerate(cases.items()):
        size = np.fft.fftshift(np.abs(gpufp.bispectrum(x, order=order, estimator="power", device=device)))
        frequency = np.fft.fftshift(np.fft.fftfreq(len(size)))
        surface = figure.add_subplot(grid[0, column], projection="3d")
        surface.plot_surface(
            *np.meshgrid(frequency, frequency),
            size / size.max(),
            cmap="viridis",
            rcount=128,
            ccount=128,
            antialiased=False,
        )
        ticks = (-0.5, 0, 0.5)
        surface.set(title=title, xlabel="f1", ylabel="f2", xticks=ticks, yticks=ticks, zticks=(0, 1))
        diagonal = figure.add_subplot(grid[1, column])
        diagonal.plot(frequency, size.diagonal() / size.diagonal().max(), linewidth=1)
        diagonal.set(xlabel="f1 = f2, cycles a sample", ylabel="Diagonal slice" if column == 0 else "")
    _save(figure, path)


def transient_waveforms(path: Path, x: np.ndarray, envelopes: np.ndarray, labels: np.ndarray) -> None:
    figure, pooled = _figure(2.8), 500
    raw, shapes = figure.subplots(1, 2)
    milliseconds = np.arange(len(x)) / _TRANSIENT_RATE * 1e3
    raw.plot(milliseconds, x, linewidth=0.3)
    raw.set(title="One simulated transient at 20 dB", xlabel="ms at 40 MS/s", ylabel="Amplitude")
    whole = envelopes.shape[1] // pooled * pooled
    for radio in np.unique(labels):
        typical = envelopes[labels == radio, :whole].mean(axis=0).reshape(-1, pooled).mean(axis=1)
        shapes.plot(milliseconds[:whole:pooled], typical, linewidth=1)
    shapes.set(title="Each radio's mean aligned envelope", xlabel="ms from the start of the rise")
    _save(figure, path)


def components(
    path: Path, fitted: dict[str, PCA], envelopes: np.ndarray, labels: np.ndarray, training: np.ndarray
) -> None:
    """Training transients are crosses and test transients are dots."""
    figure, shown = _figure(3.2), np.arange(1, 9)
    *scatters, rates = figure.subplots(1, len(fitted) + 1)
    radios = np.unique(labels, return_inverse=True)[1]
    for axes, (scaling, pca), shift, shade in zip(scatters, fitted.items(), (-0.2, 0.2), ("0.25", "0.7"), strict=True):
        scores = pca.transform(envelopes)
        axes.scatter(*scores[training].T, c=radios[training], cmap="tab10", s=14, marker="x", linewidths=0.5)
        axes.scatter(*scores[~training].T, c=radios[~training], cmap="tab10", s=4)
        axes.set(title=f"{scaling.capitalize()} PCA at 20 dB", xlabel="Component 1", ylabel="Component 2")
        rates.bar(shown + shift, 100 * pca.contribution_rates_[: len(shown)], 0.4, color=shade, label=scaling)
    rates.set(title="Contribution rates", xlabel="Component", ylabel="% of the variance", xticks=shown)
    rates.legend()
    _save(figure, path)
