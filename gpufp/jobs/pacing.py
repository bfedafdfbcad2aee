"""How much goes into a task. Sizes change no row, so they are free to follow the machine."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from gpufp.dataset import Cutting, Input, Stretch
from gpufp.dataset.finding import searches
from gpufp.dataset.reading import room_for_samples
from gpufp.device import Backend
from gpufp.errors import check_whole
from gpufp.jobs.ledger import Pending
from gpufp.jobs.rows import Outcome, Task

SECONDS_A_TASK = 0.75
_FIRST_ROWS, _MOST_ROWS = 32, 1 << 16
_LEAST_SEARCHED, _CPU_SEARCHED, _GPU_SEARCHED = 1 << 22, 1 << 24, 1 << 26
_MARGINS = 3 << 20
_MOST_CPU_INPUTS, _MOST_GPU_INPUTS = 512, 4096


@dataclass(frozen=True)
class Sizes:
    """Fixed sizes, in place of those that follow the machine."""

    chunk: int | None = None
    batch: int | None = None

    def __post_init__(self) -> None:
        for name, size in vars(self).items():
            if size is not None:
                check_whole(name, size, 1, 1 << 40)


class Pace:
    """A CPU begins with few rows, since one may take long. A GPU is slow only when it is given few."""

    def __init__(self, cutting: Cutting, sizes: Sizes, backend: Backend, threads: int) -> None:
        on_gpu = backend.has_kernels
        self.cutting, self.sizes, self.on_gpu, self.threads = cutting, sizes, on_gpu, threads
        with backend.own_stream():
            # A stretch that the device can hold whole, with its margins, crosses to it only once.
            most = 1 << (max(room_for_samples(backend) - _MARGINS, _LEAST_SEARCHED // 4)).bit_length() - 1
        self.most_searched = min(most, _GPU_SEARCHED) if on_gpu else _CPU_SEARCHED
        self.segment = max(kind.segment for kind in cutting.kinds or [cutting.plain])
        self.rows = sizes.batch or max(1, (_MOST_ROWS if on_gpu else _FIRST_ROWS) * 1024 // max(self.segment, 1024))

    def note(self, outcome: Outcome) -> None:
        rows = len(outcome.rows)
        # Only a full task tells the speed. Powers of two keep the number of FFT plans small.
        if not self.sizes.batch and (4 * rows >= self.rows or outcome.seconds > 2 * SECONDS_A_TASK):
            rows = int(min(rows * SECONDS_A_TASK / outcome.seconds, 16 * rows, _MOST_ROWS))
            self.rows = 1 << max(rows, 1).bit_length() - 1

    def _samples(self, item: Input, searched: int) -> int:
        is_sparse = searches(item, self.cutting) or self.cutting.cut == "annotations"
        return self.sizes.chunk or (searched if is_sparse else self.rows * self.cutting.stride(item))

    def tasks(self, pending: Sequence[Pending]) -> Iterator[Task]:
        """Each is one stretch of a long input, or many short inputs."""
        share = sum(each.input.samples - each.start for each in pending) // self.threads
        searched = 1 << share.bit_length()
        searched = self.most_searched if self.on_gpu else min(max(searched, _LEAST_SEARCHED), self.most_searched)
        task, filled = Task([], []), 0.0
        for item, start, entry, is_growing in pending:
            # The end of a growing input must have room to look ahead of every stretch before it.
            end = item.samples - self.cutting.reach(item)[1] if is_growing else item.samples
            while True:
                size = self._samples(item, searched)
                stop = min(end, start + size if is_growing else start - start % size + size)
                if is_growing and stop == end:
                    yield from [task] * bool(task.stretches)
                    yield Task([Stretch(item, start, item.samples)], [entry], is_open=True)
                    task, filled = Task([], []), 0.0
                    break
                task.stretches.append(Stretch(item, start, stop))
                task.entries.append(entry)
                most_inputs = min(self.rows, _MOST_GPU_INPUTS if self.on_gpu else _MOST_CPU_INPUTS)
                filled += max((stop - start) / size, 1 / most_inputs)
                if filled >= 1 or stop < end:
                    yield task
                    task, filled = Task([], []), 0.0
                if (start := stop) >= end:
                    break
        yield from [task] * bool(task.stretches)
