"""Launches the kernels that give each row a block and a workspace. See kernels/row.cuh."""

from typing import Any

import numpy as np

from gpufp.device import Array, Backend, Kernel
from gpufp.features.baseband import without_impulses

_STATIC_BYTES = 4096
"""Room for what a kernel declares itself."""


def launch_rows(
    kernel: Kernel, rows: Array, length: int, cells: int, backend: Backend, *args: Any, limit: bool = True
) -> None:
    """Each block has `cells` complex numbers to work in, and loads `length` samples of its row.

    Impulses are cut down on the way, unless the rows are complex and `limit` is off.
    """
    is_raw = rows.dtype.kind == "c"
    rows = backend.asarray(rows if is_raw else without_impulses(rows[:, :length], backend), np.complex64)
    fits = 8 * cells + _STATIC_BYTES <= backend.most_shared
    scratch = None if fits else backend.xp.empty((len(rows), cells), np.complex64)
    # As few as keep 16 warps on a Hopper multiprocessor, whose shared memory holds four, two or one such blocks.
    threads = 128 if cells <= 6912 else 256 if cells <= 14080 else 512
    leading = rows, rows.shape[1], length, int(is_raw and limit), cells, scratch
    kernel = kernel if fits else kernel.specialised(SCRATCH=1)
    backend.launch(kernel, len(rows), threads, *leading, *args, shared=8 * cells * fits)
