"""With a GPU, each stage's time and its variants'. Without one, each kernel's registers, spills and shared memory."""

import re
import sys
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

import gpufp
from benchmarks.measuring import announced_backend, print_markdown
from gpufp.device import Backend, Kernel
from gpufp.jobs.bench import differences, stage_seconds
from gpufp.jobs.bench_job import CrowdedBand
from gpufp.simulate import reference_segments
from gpufp.transforms.steady_state import Settings
from tests.support.nvrtc import FILES, compiler_report

# The stage, its kernel, and defines that leave the launch's shape as it is.
VARIANTS = [
    ("SPWVD", "spwvd", {"STAGED": 0}),
    ("SPWVD", "spwvd", {"RESIDENT": 2}),
    ("SPWVD", "spwvd", {"RESIDENT": 4}),
    ("k-means", "denoise", {"HELD": 0}),
    ("k-means", "denoise", {"RESIDENT": 3}),
    ("singular values", "bidiagonalise", {"RESIDENT": 8}),
    ("bispectrum", "triple_products", {"FRAMES_UNROLLED": 1}),
    ("bispectrum", "triple_products", {"FRAMES_UNROLLED": 5}),
]


def resource_rows() -> Iterator[tuple[str, ...]]:
    for file in FILES:
        for entry in compiler_report(Kernel(file, "").source(), "sm_90").split("Compiling entry function '")[1:]:
            figures = (
                re.search(pattern, entry) for pattern in (r"Used (\d+)", r"(\d+) bytes spill", r"(\d+) bytes smem")
            )
            yield file, entry.partition("'")[0], *(figure[1] if figure else "0" for figure in figures)


def variant_rows(backend: Backend) -> Iterator[tuple[object, ...]]:
    x, launch = reference_segments(4096), backend.launch
    usual = stage_seconds(x, Settings(), backend)
    yield from ((stage, "as shipped", f"{1e9 * seconds:.1f}", "1.00", "") for stage, seconds in usual.items())
    for stage, name, defines in VARIANTS:

        def varied(
            kernel: Kernel, *args: object, name: str = name, defines: dict[str, int] = defines, shared: int = 0
        ) -> None:
            changed = tuple((dict(kernel.defines) | defines).items())
            launch(replace(kernel, defines=changed) if kernel.name == name else kernel, *args, shared=shared)

        with patch.object(backend, "launch", varied):
            seconds, agrees = stage_seconds(x, Settings(), backend)[stage], differences(x[:16], Settings(), backend)[2]
        yield stage, defines, f"{1e9 * seconds:.1f}", f"{seconds / usual[stage]:.2f}", agrees


def launch_each_once() -> None:
    """For a profiler to watch."""
    gpufp.entropies(reference_segments(4096))
    with TemporaryDirectory() as folder:
        CrowdedBand(Path(folder)).identify(16, "cuda")


def main() -> None:
    backend = announced_backend()
    if "--once" in sys.argv:
        launch_each_once()
    elif backend.has_kernels:
        header = ("Stage", "Defines", "ns a segment", "Time, relative", "Right")
        print_markdown("Variants", header, variant_rows(backend))
    else:
        print_markdown("On sm_90", ("File", "Kernel", "Registers", "Bytes spilled", "Shared bytes"), resource_rows())


if __name__ == "__main__":
    main()
