"""Looks at signals that the detector cannot see, because they are on from the first sample to the last."""

import numpy as np

from gpufp.captures import Capture

_LOOKS, _LOOK, _BINS = 16, 2048, 128
_SMOOTHED = 16
_STEADY = 0.875
_UNEVENNESS_OF_NOISE = {"c": 2, "f": 3}
"""Its mean squared power over its squared mean power, for IQ and for real samples."""


def _looks(capture: Capture, start: int, stop: int) -> np.ndarray:
    """[looks, samples] from all over a span, without DC."""
    size = min(_LOOK, (stop - start) // _LOOKS)
    if stop - start <= _LOOKS * _LOOK:
        looks = capture[start : start + _LOOKS * size].reshape(_LOOKS, size)
    else:
        looks = np.array([capture[at : at + size] for at in np.linspace(start, stop - size, _LOOKS).astype(int)])
    looks = np.nan_to_num(looks, posinf=0, neginf=0).astype(np.result_type(looks, float))
    return looks - looks.mean() if size else looks


def _spectrum(looks: np.ndarray) -> np.ndarray:
    bins = min(_BINS, looks.size)
    frames = looks.ravel()[: looks.size // bins * bins].reshape(-1, bins)
    return (np.abs(np.fft.fft(frames * np.hanning(bins + 1)[:-1])) ** 2).mean(axis=0)


def _band(spectrum: np.ndarray, is_complex: bool) -> tuple[float, float]:
    frequencies = np.fft.fftfreq(len(spectrum))
    frequencies = frequencies if is_complex else np.abs(frequencies)
    excess = np.maximum(spectrum - 2 * np.quantile(spectrum, 0.25), 0)
    if excess.sum() <= 0.25 * spectrum.sum():
        return (0.0, 1.0) if is_complex else (0.25, 0.5)
    centre = np.average(frequencies, weights=excess)
    return centre, max(np.sqrt(12 * np.average((frequencies - centre) ** 2, weights=excess)), 1 / len(spectrum))


def band_of(capture: Capture, start: int, stop: int) -> tuple[float, float]:
    """A span's centre and bandwidth in cycles a sample, as the detector defines them. NaN if it is too short."""
    looks = _looks(capture, start, stop)
    return _band(_spectrum(looks), capture.is_complex) if looks.size else (np.nan, np.nan)


def _is_even(looks: np.ndarray) -> bool:
    power = (np.abs(looks) ** 2).mean(axis=1)
    return bool(power.min() > 0.5 * np.median(power))


def _unevenness(looks: np.ndarray) -> float:
    """Of the envelope, where that of noise is 1."""
    power = np.abs(looks / np.abs(looks).max()) ** 2
    return np.mean(power**2) / np.mean(power) ** 2 / _UNEVENNESS_OF_NOISE[looks.dtype.kind]


def holds_its_level(capture: Capture, start: int, stop: int) -> bool:
    """Whether one signal is on all along, with an envelope steadier than noise has."""
    looks = _looks(capture, start, stop)
    return bool(looks.any() and _is_even(looks) and _unevenness(looks) < _STEADY)


def onset(capture: Capture, start: int, stop: int) -> int:
    """Where a burst that nearly fills a span first reaches half its usual power."""
    head = np.nan_to_num(np.abs(capture[start : start + (stop - start) // 8]).astype(float) ** 2)
    usual = np.median((np.abs(_looks(capture, start, stop)) ** 2).mean(axis=1))
    is_on = np.convolve(head, np.ones(_SMOOTHED) / _SMOOTHED, "valid") > usual / 2
    return start + (int(is_on.argmax()) + _SMOOTHED // 2) * bool(is_on.any() and not is_on[: _SMOOTHED // 2].any())


def has_no_quiet(capture: Capture, start: int, stop: int) -> bool:
    """Whether the power holds from end to end, or at least fades to noise at neither end."""
    quarter = (stop - start) // 4
    ends = (start, start + quarter), (stop - quarter, stop)
    return _is_even(_looks(capture, start, stop)) or all(is_signal(capture, *end) for end in ends)


def is_signal(capture: Capture, start: int, stop: int, *, unbroken: bool = False) -> bool:
    """Whether a span is unlike a receiver's noise: its envelope is steadier, or its spectrum stands over its floor.

    An `unbroken` signal is also the same all along, and is no plain tone, which in a long recording is a spur.
    """
    looks = _looks(capture, start, stop)
    if not looks.any():
        return False
    unevenness, spectrum = _unevenness(looks), np.sort(_spectrum(looks))
    without_spur = spectrum[: -3 if capture.is_complex else -6]
    stands_out = without_spur.mean() > 1.5 * np.median(spectrum) or spectrum.mean() > 10 * np.quantile(spectrum, 0.1)
    if not (unevenness < _STEADY or stands_out) or not unbroken:
        return bool(unevenness < _STEADY or stands_out)
    spectra = np.array([_spectrum(look) for look in looks])
    # Chirps and hops move about, but keep their envelope.
    is_same = unevenness < 0.6 or spectra.min(axis=0).sum() > 0.3 * spectra.mean(axis=0).sum()
    return bool(is_same and _is_even(looks) and without_spur.sum() > 0.2 * spectrum.sum())
