"""Where a job's tasks run: on this process's threads, or on a Dask cluster. Results come back in order."""

import logging
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import astuple, dataclass
from importlib import import_module
from itertools import chain, islice
from typing import Any, Protocol

from gpufp.batching import in_order, in_threads
from gpufp.device import DEVICES, Backend, cpu_count, cuda_major, install_command, select_backend
from gpufp.errors import DeviceError, UsageError, check_choice, check_whole

# On a GPU each thread has a stream of its own, so that one reads while another copies, computes or writes.
_MOST_GPU_THREADS = 8
_THREADS_PER_GPU_WORKER = 4
_MOST_WORKERS = 1024
_CONNECT_SECONDS = 10
_WORKER_SECONDS = 60


def _same(result: Any) -> Any:
    return result


class Runner(Protocol):
    @property
    def threads(self) -> int: ...

    def map(self, task: Callable[[Any], Any], items: Iterable[Any]) -> Generator[Any, None, None]: ...


class Threads:
    def __init__(self, threads: int) -> None:
        self.threads = threads

    @classmethod
    def on(cls, device: str) -> "Threads":
        return cls(min(max(cpu_count(), 2), _MOST_GPU_THREADS) if select_backend(device).has_kernels else cpu_count())

    def map(self, task: Callable[[Any], Any], items: Iterable[Any]) -> Generator[Any, None, None]:
        # A lone task stays here, where it can spread its own rows over the cores.
        items = iter(items)
        first = [*islice(items, 2)]
        yield from in_threads(task, chain(first, items), self.threads if len(first) > 1 else 1)


class Cluster:
    def __init__(self, client: Any) -> None:
        self.client = client

    @property
    def threads(self) -> int:
        return max(1, sum(self.client.nthreads().values()))

    def map(self, task: Callable[[Any], Any], items: Iterable[Any]) -> Generator[Any, None, None]:
        from distributed import KilledWorker
        from distributed.client import FutureCancelledError

        try:
            # The scheduler keeps each task until its result is here, and runs it again if its worker dies.
            futures = (self.client.submit(task, _Opaque(item), pure=False) for item in items)
            yield from in_order(futures, 2 * self.threads)
        except (KilledWorker, FutureCancelledError, ConnectionError) as failure:
            cause = " ".join(str(failure).split())[:200]
            raise DeviceError(f"the cluster failed ({cause}). Run the same command again to continue") from None


class _Opaque:
    """Keeps Dask from walking through an argument, which it would rebuild as plain tuples and lists."""

    def __init__(self, item: Any) -> None:
        self.item = item

    def __reduce__(self) -> tuple[Any, ...]:
        return _same, (self.item,)


def _imported(module: str, extra: str) -> Any:
    try:
        return import_module(module)
    except ImportError:
        raise DeviceError(f"running on workers needs {module}. Run {install_command(extra)}") from None


def _local_cluster(workers: int, device: str) -> Any:
    # Everything listens on loopback alone, the status pages too: Dask runs whatever it is sent.
    private = {
        "n_workers": workers,
        "host": "127.0.0.1",
        "dashboard_address": "127.0.0.1:0",
        "scheduler_kwargs": {"dashboard": False},
        "silence_logs": logging.CRITICAL,
    }
    backend = select_backend(device)
    if not backend.has_kernels:
        return _imported("distributed", "dask").LocalCluster(threads_per_worker=1, memory_limit=0, **private)
    gpus = backend.xp.cuda.runtime.getDeviceCount()
    if workers > gpus:
        raise UsageError(f"workers is {workers}, but each takes a GPU and there are {gpus}; give at most {gpus}")
    dask_cuda = _imported("dask_cuda", f"dask-cuda{cuda_major()}")
    return dask_cuda.LocalCUDACluster(threads_per_worker=_THREADS_PER_GPU_WORKER, **private)


@dataclass(frozen=True)
class Placement:
    device: str = "auto"
    workers: int | None = None
    scheduler: str | None = None

    def __post_init__(self) -> None:
        check_choice("device", self.device, DEVICES)
        if self.workers is not None and self.scheduler is not None:
            raise UsageError("--workers starts a cluster and --scheduler joins one; give only one of them")
        if self.workers is not None:
            check_whole("workers", self.workers, 1, _MOST_WORKERS)

    def local_backend(self) -> Backend:
        """A machine that only directs another's workers needs no GPU of its own."""
        return select_backend("cpu" if self.scheduler else self.device)


@contextmanager
def open_runner(placement: Placement) -> Iterator[Runner]:
    device, workers, scheduler = astuple(placement)
    if workers is None and scheduler is None:
        yield Threads.on(device)
        return
    distributed = _imported("distributed", "dask")
    with ExitStack() as stack:
        address = scheduler if workers is None else stack.enter_context(_local_cluster(workers, device))
        try:
            client = stack.enter_context(distributed.Client(address, timeout=_CONNECT_SECONDS, set_as_default=False))
            client.wait_for_workers(1, timeout=_WORKER_SECONDS)
        except (OSError, ValueError) as failure:
            raise DeviceError(
                f"no Dask scheduler with a worker answers at {scheduler or 'loopback'} ({failure}). "
                "Start one with dask scheduler and dask worker, and check the address"
            ) from None
        yield Cluster(client)
