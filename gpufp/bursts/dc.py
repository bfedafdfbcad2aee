"""The receiver's DC, measured in quiet time so that an emitter's own carrier leakage is not taken for it."""

import numpy as np
from numpy.typing import ArrayLike

from gpufp.bursts.types import Reader
from gpufp.device import CPU, Backend

DC_BLOCK = 1 << 21
"""Each block has one value. What is left over at the end of a recording belongs to the last block."""

_LOOKS, _LOOK = 8, 4096  # All that is read of a block.
_GROUP = 128  # Samples that are judged quiet or not together.
_LEAST_QUIET = 2  # Groups.
_ONE_BURST = 2048  # A recording no longer than this is taken to be a burst already cut out.


def receiver_dc(read: Reader, length: int, starts: ArrayLike, backend: Backend) -> np.ndarray:
    """The DC to subtract from segments at `starts`, as complex128. Zero where there is no quiet time to measure it in.

    >>> noise = np.random.default_rng(0).normal(0.5, 0.1, 50_000).astype("f4")
    >>> receiver_dc(lambda a, b: noise[a:b], len(noise), [0], CPU).round(2)
    array([0.5+0.j])
    """
    return DcMeter(read, length, backend).at(starts)


class DcMeter:
    """`receiver_dc`, remembering the blocks that it has measured."""

    def __init__(self, read: Reader, length: int, backend: Backend) -> None:
        self._read, self._length, self._backend = read, int(length), backend
        self._last = max(self._length // DC_BLOCK - 1, 0)
        self._values: dict[int, complex] = {0: 0} if length <= _ONE_BURST else {}

    def at(self, starts: ArrayLike) -> np.ndarray:
        blocks = np.clip(np.asarray(starts, np.int64) // DC_BLOCK, 0, self._last)
        wanted = np.unique(blocks)
        for block in set(wanted.tolist()) - self._values.keys():
            stop = self._length if block == self._last else (block + 1) * DC_BLOCK
            self._values[block] = _quiet_mean(_sparse_sample(self._read, block * DC_BLOCK, stop, self._backend))
        return np.array([self._values[block] for block in wanted.tolist()], complex)[np.searchsorted(wanted, blocks)]


def _sparse_sample(read: Reader, start: int, stop: int, backend: Backend) -> np.ndarray:
    """[groups, _GROUP] on the host."""
    if stop - start <= _LOOKS * _LOOK:
        samples = read(start, stop - (stop - start) % _GROUP)
    else:
        # Uneven steps, so that the looks do not all fall on the bursts of a periodic emitter.
        stride = (stop - start) // _LOOKS
        places = [start + look * stride + int(look * 0.618034 % 1 * (stride - _LOOK)) for look in range(_LOOKS)]
        samples = backend.xp.concatenate([read(place, place + _LOOK) for place in places])
    return backend.to_host(samples).reshape(-1, _GROUP)


def _quiet_mean(groups: np.ndarray) -> complex:
    peaks = np.abs(groups.view(np.float32)).max(axis=1)
    usable = np.isfinite(peaks) & (peaks > 0)  # Exact zeros are padding or lost samples.
    if usable.sum() < _LEAST_QUIET:
        return 0
    scale = np.float32(max(_middle(peaks[usable]), 1e-37))
    with np.errstate(over="ignore", invalid="ignore"):
        groups = groups[usable] * (1 / scale)
        means = groups.mean(axis=1)
        groups -= means[:, None]
        spread = np.abs(groups).mean(axis=1)

    ordered = np.sort(spread)
    level = ordered[max(_LEAST_QUIET - 1, len(ordered) // 50)]
    quiet = spread <= 1.5 * level
    has_loud_time = ordered[-_LEAST_QUIET] > 4 * level
    if not has_loud_time and not _is_noise(groups[quiet][:64]):
        return 0
    # A carrier at the centre frequency adds no spread, but moves its groups' means.
    means = means[quiet]
    distance = np.abs(means - complex(_middle(means.real), _middle(means.imag)))
    return complex(means[distance <= 4 * _middle(distance)].mean(dtype=complex)) * float(scale)


def _middle(values: np.ndarray) -> float:
    return float(np.sort(values)[len(values) // 2])


def _is_noise(groups: np.ndarray) -> bool:
    """A steady signal gives itself away by an envelope more even than noise's, or by filling only part of the band."""
    is_real = groups.dtype.kind == "f"
    power = np.abs(groups) ** 2
    if np.mean(power**2) < (2.5 if is_real else 1.7) * np.mean(power) ** 2:
        return False
    spectrum = (np.abs(CPU.fft.fft(groups.reshape(-1, 32))) ** 2).mean(axis=0)
    return bool(spectrum.mean() <= 1.4 * _middle(spectrum))
