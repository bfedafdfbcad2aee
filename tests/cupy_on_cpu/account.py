"""Counts the work. Modelled seconds are a best case: for each launch, the longer of its warp instructions and its
distinct bytes at an H100's peak rates. They ignore occupancy, latency, bank conflicts and most divergence."""

import ctypes
import json
import sys
import time
from collections import defaultdict
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from tests.cupy_on_cpu import entry_points, installation, modules

INSTRUCTION_RATE = 132 * 4 * 1.7e9
MEMORY_RATE = 3e12
FLOPS_PER_INSTRUCTION = 64


class _Counts(ctypes.Structure):
    _fields_ = [
        (name, ctypes.c_long)
        for name in ("waits", "event_waits", "copies_in", "copies_out", "peak_bytes", "device_nanoseconds")
    ]


_library_calls = defaultdict(lambda: np.zeros(4))


def charge(library, size, flops=0):
    """A library call is one launch, and costs its bytes or its arithmetic, whichever takes longer."""
    instructions = flops / FLOPS_PER_INSTRUCTION
    _library_calls[library] += 1, instructions, size, max(size / MEMORY_RATE, instructions / INSTRUCTION_RATE)


def costs():
    """Totals since the start. `by_kernel` has [launches, warp instructions, bytes, modelled seconds].

    `waits` are for a stream, and `event_waits` for an event or the whole device. A module is a compilation on a cold
    cache. `host_seconds` is CPU time less what stood in for the device; it overstates a launch.
    """
    rows = defaultdict(lambda: np.zeros(4), {name: row.copy() for name, row in _library_calls.items()})
    for kernel in list(modules.kernels.values()):
        rows[kernel.name.decode()] += kernel.launches, kernel.instructions, kernel.bytes, kernel.seconds
    launches, _, size, seconds = sum(rows.values(), np.zeros(4)).tolist()
    counts = _Counts.in_dll(entry_points.runtime, "account")
    cufft = ctypes.CDLL(str(installation.libraries() / "libcufft.so.12"))
    return {
        "launches": int(launches),
        "waits": counts.waits,
        "event_waits": counts.event_waits,
        "copies_in": counts.copies_in,
        "copies_out": counts.copies_out,
        "modules": len(modules.loaded),
        "fft_plans": ctypes.c_int.in_dll(cufft, "plans_made").value,
        "peak_bytes": counts.peak_bytes,
        "bytes": size,
        "modelled_seconds": seconds,
        "host_seconds": time.process_time() - sum(entry_points.stand_in_seconds) - 1e-9 * counts.device_nanoseconds,
        "by_kernel": {name: row.tolist() for name, row in sorted(rows.items(), key=lambda item: -item[1][3])},
    }


@contextmanager
def measured():
    """Yields a dictionary, and at the end fills it with the work done inside, which starts with no FFT plan in hand.

    For `peak_bytes` that is how far the process's peak rose.
    """
    sys.modules["cupy"].fft.config.get_plan_cache().clear()
    spent, before = {}, costs()
    yield spent
    after = costs()
    rows = {name: np.subtract(row, before["by_kernel"].get(name, 0)) for name, row in after.pop("by_kernel").items()}
    spent.update({key: value - before[key] for key, value in after.items()})
    spent["by_kernel"] = {name: row.tolist() for name, row in rows.items() if row[0]}


def append_to(path):
    with Path(path).open("a") as file:
        file.write(json.dumps(costs()) + "\n")
