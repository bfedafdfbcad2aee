"""Finds bursts by their power."""

import numpy as np

from gpufp.bursts.dc import receiver_dc
from gpufp.bursts.types import Bursts, DetectionSettings, Reader
from gpufp.device import Backend

DETECTION_BLOCK = 1 << 24
"""A good size for `stop - start`, or a multiple of it: the margins that `detect` also reads are then a small share."""


def detect(read: Reader, length: int, start: int, stop: int, backend: Backend, settings: DetectionSettings) -> Bursts:
    """The bursts that start in [start, stop) of a recording of `length` samples."""
    parts, block = [Bursts.none()], 1 << 20
    for first in range(start - start % block, min(stop, length), block):
        x = backend.to_host(read(first, min(first + block, length))).astype(complex)
        frames = np.nan_to_num(x[: len(x) // 64 * 64]).reshape(-1, 64)
        if not len(frames):
            continue
        power = frames.var(axis=1)
        floor = np.quantile(power, 0.1) + 1e-9 * power.max()
        on = np.flatnonzero(power > 4 * floor)
        for run in np.split(on, np.flatnonzero(np.diff(on) * 64 > settings.gap) + 1) if len(on) else []:
            begin, burst = first + run[0] * 64, frames[run[0] : run[-1] + 1].ravel()
            turn = np.vdot(burst[:-1], burst[1:]) / np.vdot(burst, burst)
            width = min(1, np.sqrt(6 * (1 - abs(turn))) / np.pi)
            row = begin, len(burst), np.angle(turn) / 2 / np.pi, width, 10 * np.log10(burst.var() / floor / width)
            if start <= begin < stop:
                parts.append(Bursts(*(np.array([value]) for value in row), receiver_dc(read, length, [begin], backend)))
    return Bursts.join(parts)
