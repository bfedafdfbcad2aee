"""One burst through the steady-state transforms."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure

from gpufp.captures import ReadOptions
from gpufp.device import to_host
from gpufp.errors import UsageError
from gpufp.plot import style
from gpufp.transforms.bispectrum import bispectrum as bispectrum_of
from gpufp.transforms.denoise import denoise
from gpufp.transforms.segments import MIN_SAMPLES, as_numbers
from gpufp.transforms.spwvd import spwvd as spwvd_of
from gpufp.transforms.steady_state import Settings

_MAP_RANGE_DB, _BISPECTRUM_RANGE_DB = 30, 40


def _unit_burst(x: Any) -> np.ndarray:
    burst = to_host(as_numbers(x, "x"))
    if burst.ndim != 1 or len(burst) < MIN_SAMPLES:
        raise UsageError(f"the burst has shape {burst.shape}; give one vector of at least {MIN_SAMPLES} samples")
    burst = burst.astype(np.result_type(burst, float))
    if not np.isfinite(burst).all() or not burst.any():
        raise UsageError("the burst is silent or not finite, so there is nothing to draw; choose another")
    return burst / np.abs(burst).max()


def _decibels(values: np.ndarray, peak: float) -> np.ndarray:
    return 10 * np.log10(np.maximum(np.abs(values) / max(peak, 1e-30), 1e-12))


def _pair(title: str) -> tuple[Figure, Any]:
    figure = style.new_figure(11, 4.6)
    if title:
        figure.suptitle(style.shortened(title, 120), x=0.005, ha="left", color=style.FAINT, size=10, **style.PLAIN)
    return figure, figure.subplots(1, 2)


def spwvd(
    x: Any,
    *,
    sample_rate: float | None = None,
    center_frequency: float | None = None,
    times: int = 128,
    bins: int = 128,
    clusters: int = 2,
    title: str = "",
    device: str = "auto",
) -> Figure:
    """A burst's smoothed pseudo Wigner-Ville distribution, before and after denoising.

    >>> chirp = np.exp(1j * np.pi * np.arange(-512, 512) ** 2 / 2048)
    >>> spwvd(chirp, sample_rate=250e3, device="cpu").axes[0].get_ylabel()
    'Frequency (kHz)'
    """
    ReadOptions(sample_rate=sample_rate, center_frequency=center_frequency)
    burst = _unit_burst(x)
    before = spwvd_of(burst, times, bins, device=device)
    after = denoise(before, clusters, device=device)
    time, frequency = style.time_unit(len(burst), sample_rate), style.frequency_unit(sample_rate)
    band = (
        (np.array([0, bins]) - 0.5 - bins // 2) / bins if np.iscomplexobj(burst) else (np.r_[0, bins] - 0.5) / bins / 2
    )
    look = {"extent": (0, len(burst) * time.factor, *band * frequency.factor), "origin": "lower", "aspect": "auto"}
    labels = f"Time ({time.name})", style.frequency_label(frequency, sample_rate and center_frequency)
    kept = f"k-means with {clusters} clusters keeps {np.mean(after != 0):.1%} of the cells"
    panels = (before, "SPWVD", f"{len(burst):,} samples, as {times} instants by {bins} bins"), (after, "Denoised", kept)

    figure, axes = _pair(title)
    for ax, (cells, name, note) in zip(axes, panels, strict=True):
        image = ax.imshow(_decibels(cells, np.abs(before).max()).T, "magma", vmin=-_MAP_RANGE_DB, vmax=0, **look)
        style.dress(ax, *labels, name, note)
    style.add_scale(axes[1], image, "Magnitude (dB from the peak)")
    return figure


def bispectrum(
    x: Any,
    *,
    sample_rate: float | None = None,
    order: float = 0.5,
    nfft: int = 128,
    estimator: str = "direct",
    smoothing: int = 0,
    title: str = "",
    device: str = "auto",
) -> Figure:
    """The magnitude of a burst's FLOC bispectrum, beside its diagonal slice. Frequencies are from the burst's centre.

    >>> coupled = sum(np.exp(2j * np.pi * k / 128 * np.arange(1024)) for k in (10, 20))
    >>> frequency, level = bispectrum(coupled, order=1, device="cpu").axes[1].lines[0].get_data()
    >>> float(frequency[level.argmax()] * 128)
    10.0
    """
    ReadOptions(sample_rate=sample_rate)
    burst = _unit_burst(x)
    nfft = Settings(order=order, nfft=nfft, estimator=estimator, smoothing=smoothing).nfft_for(len(burst))
    matrix = np.fft.fftshift(bispectrum_of(burst, order, nfft, estimator, min(smoothing, nfft), device=device))
    levels, unit = _decibels(matrix, np.abs(matrix).max()), style.frequency_unit(sample_rate)
    frequencies = np.fft.fftshift(np.fft.fftfreq(nfft)) * unit.factor
    band = (np.array([-0.5, 0.5]) - 0.5 / nfft) * unit.factor

    figure, (square, diagonal) = _pair(title)
    look = {"extent": (*band, *band), "origin": "lower", "aspect": "auto"}
    image = square.imshow(levels.T, "magma", vmin=-_BISPECTRUM_RANGE_DB, vmax=0, **look)
    square.plot(band, band, color=style.COLOURS[0], linewidth=1, linestyle="--")
    note = f"FLOC order {order:g}, frames of {nfft} samples, {estimator} estimator"
    style.dress(square, f"f1 ({unit.name})", f"f2 ({unit.name})", "Bispectrum", note)
    style.add_scale(square, image, "Magnitude (dB from the peak)")
    # Each frame's mean is taken away, which leaves nothing where f1, f2 or their sum is zero.
    along = np.where(matrix.diagonal() != 0, levels.diagonal(), np.nan)
    diagonal.plot(frequencies, np.ma.masked_invalid(along), color=style.COLOURS[0], linewidth=1.4)
    diagonal.set_xlim(*band)
    labels = f"f1 = f2 ({unit.name})", "Magnitude (dB from the peak)"
    style.dress(diagonal, *labels, "Diagonal slice", "along the dashed line", grid=True)
    return figure
