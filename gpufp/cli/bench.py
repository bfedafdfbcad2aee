"""gpufp bench: this machine's GPU against its CPU."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from gpufp.cli import options as shared
from gpufp.cli.progress import progress_bar, say
from gpufp.cli.results import print_json, print_table
from gpufp.errors import DeviceError, FileError

if TYPE_CHECKING:
    import numpy as np

    from gpufp.jobs.bench import SpeedReport

_DISTINCT_SAMPLES = 1 << 21
_FILES = ("bench.json", "bench.md", "bench.png")


@shared.with_options(
    {name: kind for name, kind in (shared.READING | shared.FEATURES).items() if name not in ("labels", "ppm", "ignore")}
)
def bench(
    capture: Annotated[Path | None, Argument(metavar="[CAPTURE]", help="Time on this, not on simulated QPSK.")] = None,
    output: Annotated[
        Path, Option("--output", "-o", metavar="FOLDER", help="For the table, the JSON and the chart.")
    ] = Path("gpufp-bench"),
    segment: Annotated[int, Option(metavar="N", min=16, max=1 << 22, help="Samples in a segment.")] = 1024,
    segments: Annotated[
        int | None, Option(metavar="N", min=1, max=1 << 24, help="Segments in a timed call.  [default: to suit]")
    ] = None,
    device: shared.Device = "auto",
    as_json: shared.Json = False,
    **options: Any,
) -> None:
    """Time the whole job and each stage on the GPU and the CPU, and check that they agree.

    \b
    Example:
      gpufp bench
      gpufp bench capture.sigmf-meta --segment 4096
    """
    from gpufp.device import select_backend
    from gpufp.jobs.bench import measure
    from gpufp.transforms.steady_state import Settings

    given = {name: value for name in vars(Settings()) if (value := options.pop(name, None)) is not None}
    settings, backend = Settings(**given), select_backend(device)
    _check_replaceable(output)
    x = _segments(capture, segment, options)
    kind = "complex" if x.dtype.kind == "c" else "real"
    workload = (
        f"{segment:,}-sample {kind} segments of {capture or 'noisy QPSK'}, {settings.times} x {settings.bins} maps"
    )
    with progress_bar("timing", unit="devices") as progress:
        report = measure(x, workload, settings, backend, segments=segments, progress=progress)

    header, *rows = _table(report)
    _write(report, [header, ["---"] * len(header), *rows], output)
    say(f"{workload}, on {report.machine}")
    print_json(asdict(report)) if as_json else print_table(header, rows)
    say(f"{_agreement(report)}\nwrote {', '.join(_FILES)} under {output}")
    if report.agree is False:
        raise DeviceError("the GPU and the CPU disagree. Run gpufp doctor, and use --device cpu until they agree")


def _segments(path: Path | None, length: int, options: dict[str, Any]) -> "np.ndarray":
    import numpy as np

    from gpufp.captures import open_capture
    from gpufp.simulate import reference_segments

    count = max(2, min(_DISTINCT_SAMPLES // length, 2048))
    if path is None:
        return reference_segments(count, samples=length)
    capture = open_capture(path, **options)
    if len(capture) < length:
        raise FileError(path, f"has {len(capture):,} samples, less than a segment of {length:,}. Lower --segment")
    starts = np.unique(np.linspace(0, len(capture) // length - 1, count).astype(np.int64)) * length
    return np.array([capture[start : start + length] for start in starts.tolist()])


def _table(report: "SpeedReport") -> list[list[str]]:
    devices = report.devices
    rates = {
        "crowded capture to verdicts, samples/s": [each.job.samples / each.job.seconds for each in devices],
        "entropies, segments/s": [each.entropies for each in devices],
        "default features, segments/s": [each.default_features for each in devices],
        "entropies from host memory, segments/s": [each.from_host for each in devices],
    }
    times = {"one segment alone, us": [each.one_segment_seconds for each in devices]}
    times |= {
        f"{name}, us a segment": [each.stage_seconds[name] for each in devices] for name in devices[0].stage_seconds
    }
    rows = [["measure", *(each.device for each in devices), "GPU's gain"]]
    rows += [[name, *(f"{rate:.0f}" for rate in row), f"{row[-1] / row[0]:.1f}"] for name, row in rates.items()]
    rows += [[name, *(f"{1e6 * time:.4g}" for time in row), f"{row[0] / row[-1]:.1f}"] for name, row in times.items()]
    return [row if len(devices) > 1 else row[:-1] for row in rows]


def _agreement(report: "SpeedReport") -> str:
    if report.agree is None:
        return "no GPU was used, so there is nothing to compare. gpufp doctor says what is installed"
    sizes = f"median difference {report.median_difference:.1e}, worst {report.worst_difference:.1e}"
    return f"the GPU's and the CPU's entropies {'agree' if report.agree else 'DISAGREE'}: {sizes}"


def _check_replaceable(folder: Path) -> None:
    """An earlier run's files are replaced, and nobody else's."""
    present, record = [folder / name for name in _FILES if (folder / name).exists()], folder / _FILES[0]
    if present and not (record.is_file() and b'"stage_seconds"' in record.read_bytes()):
        raise FileError(present[0], "is not from gpufp bench, so it is not replaced. Name another folder with -o")


def _write(report: "SpeedReport", table: list[list[str]], folder: Path) -> None:
    from gpufp.plot.speed import speed_chart
    from gpufp.storage import atomic_write

    lines = [f"`{report.workload}`, on {report.machine}", "", *(f"| {' | '.join(row)} |" for row in table)]
    notes = ["", "A CPU's stage times are those of one core.", _agreement(report).capitalize() + "."]
    texts = json.dumps(asdict(report), indent=2), "\n".join(lines + notes)
    for name, text in zip(_FILES, texts, strict=False):
        with atomic_write(folder / name) as temporary:
            temporary.write_text(text + "\n")
    with atomic_write(folder / _FILES[-1]) as temporary:
        speed_chart(report).savefig(temporary, format="png", dpi=130)
