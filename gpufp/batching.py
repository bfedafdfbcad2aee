"""Runs row-wise work in bounded memory: large batches on a GPU, small ones on every core of a CPU."""

import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from itertools import chain
from typing import Any, TypeVar

import numpy as np
from threadpoolctl import ThreadpoolController

from gpufp.device import Array, Backend, cpu_count, has_own_stream, on_gpu, to_host
from gpufp.errors import DeviceError

Item = TypeVar("Item")
Result = TypeVar("Result")
Work = Callable[[Array], tuple[Array, ...]]

_FEEDERS = 4
_FED_BYTES = 32 << 20
_worker = threading.local()
_blas_lock = threading.Lock()
_blas_limits: list[Any] = []


@cache
def _keep_freed_memory() -> None:
    """glibc keeps freed blocks up to the largest that it has seen, or 32 MiB. Without this one, every batch hands its
    arrays back to the system and faults them in again, which takes a fifth of the time."""
    np.empty(31 << 20, np.uint8)


@cache
def _thread_pools() -> ThreadpoolController:
    return ThreadpoolController()


@contextmanager
def _serial_blas() -> Iterator[None]:
    """Our matrices are small, so BLAS's own threads only spin. The limit is global: the last caller out lifts it."""
    with _blas_lock:
        _blas_limits.append(None if _blas_limits else _thread_pools().limit(limits=1, user_api="blas"))
    try:
        yield
    finally:
        with _blas_lock:
            if limit := _blas_limits.pop():
                limit.restore_original_limits()


def in_order(futures: Iterable[Any], ahead: int) -> Iterator[Any]:
    """The results of lazily started futures, in order, with at most `ahead` of them under way."""
    pending: deque[Any] = deque()
    for future in futures:
        pending.append(future)
        while pending and (len(pending) >= ahead or pending[0].done()):
            yield pending.popleft().result()
    while pending:
        yield pending.popleft().result()


def in_threads(work: Callable[[Item], Result], items: Iterable[Item], threads: int) -> Iterator[Result]:
    """Results in order, with only a few held at a time. Work that is already on such a thread stays on it."""
    _keep_freed_memory()
    with _serial_blas():
        if threads <= 1 or getattr(_worker, "pooled", False):
            yield from map(work, items)
            return
        pool = ThreadPoolExecutor(threads, initializer=setattr, initargs=(_worker, "pooled", True))
        try:
            yield from in_order((pool.submit(work, item) for item in items), 2 * threads)
        finally:
            pool.shutdown(cancel_futures=True)


def shrinking_batches(work: Callable[[slice], Result], count: int, size: int, backend: Backend) -> Iterator[Result]:
    """`work` on `size` of `count` rows at a time. A batch that runs out of memory is halved, and so are the rest."""
    done = 0
    while True:
        try:
            results = [work(slice(done, done + size))]
        except MemoryError:
            if size == 1:
                raise DeviceError(
                    f"the {backend.name} device has too little free memory for one segment. "
                    "Free some, or use shorter segments or a smaller map"
                ) from None
            results = []
        if not results:
            # Outside the handler, where the traceback no longer holds the failed batch's arrays.
            backend.release_memory()
            size = (size + 1) // 2
            continue
        yield results.pop()
        done += size
        if done >= count:
            return


@cache
def _feeders() -> ThreadPoolExecutor:
    """They last, since each thread keeps FFT plans and constants of its own."""
    return ThreadPoolExecutor(_FEEDERS, "gpufp-feeder")


def _power_of_two(size: int) -> int:
    """Keeps batch shapes, and so cuFFT's plans, the same from call to call."""
    return 1 << max(size, 1).bit_length() - 1


def _overlapped(work: Work, rows: np.ndarray, row_bytes: int, backend: Backend) -> Iterator[tuple[Array, ...]]:
    """Host rows to host results on several streams, so that one batch is copied while another is computed."""
    ordinal = backend.ordinal()
    backend.synchronize()

    def feed(some: np.ndarray) -> list[tuple[Array, ...]]:
        with backend.own_stream(ordinal):
            pinned = backend.staging_buffer(some.nbytes).view(some.dtype).reshape(some.shape)
            np.copyto(pinned, some)
            return [tuple(map(to_host, batch)) for batch in _on_device(work, pinned, row_bytes, backend)]

    size = _power_of_two(_FED_BYTES // rows[0].nbytes)
    futures = (_feeders().submit(feed, rows[start : start + size]) for start in range(0, len(rows), size))
    return chain.from_iterable(in_order(futures, 2 * _FEEDERS))


def _on_device(work: Work, rows: Array, row_bytes: int, backend: Backend) -> Iterator[tuple[Array, ...]]:
    size = 1 if len(rows) == 1 else backend.batch_bytes() // max(row_bytes, 1)
    size = len(rows) if size >= len(rows) else _power_of_two(size)
    return shrinking_batches(lambda some: work(backend.asarray(rows[some])), len(rows), size, backend)


def map_batches(work: Work, rows: Array, backend: Backend, *, row_bytes: int, host: bool = False) -> tuple[Array, ...]:
    """Join the arrays that `work` gives for batches of `rows`, each of which it receives on the device.

    `row_bytes` is the working memory for one row. Results stay on the device unless `host` is set. A batch that runs
    out of memory is halved. `work` never sees an empty batch, which some FFTs and solvers refuse.
    """
    count = len(rows)
    if not count:
        stand_in = np.ones((1, *rows.shape[1:]), rows.dtype)
        return tuple(part[:0] for part in map_batches(work, stand_in, backend, row_bytes=row_bytes, host=host))
    if backend.has_kernels:
        overlaps = host and not on_gpu(rows) and rows.nbytes > _FED_BYTES and not has_own_stream()
        batches = (_overlapped if overlaps else _on_device)(work, rows, row_bytes, backend)
    else:
        size = max(1, backend.batch_bytes() // max(row_bytes, 1))
        starts = range(0, count, size)
        threads = min(cpu_count(), len(starts))
        batches = in_threads(lambda start: work(backend.asarray(rows[start : start + size])), starts, threads)

    joined: list[Array] = []
    done = 0
    for batch in batches:
        parts = [to_host(part) for part in batch] if host else list(batch)
        if len(parts[0]) == count:
            joined = parts
            continue
        joined = joined or [(np if host else backend.xp).empty((count, *p.shape[1:]), p.dtype) for p in parts]
        for whole, part in zip(joined, parts, strict=True):
            whole[done : done + len(part)] = part
        done += len(parts[0])
    return tuple(joined)
