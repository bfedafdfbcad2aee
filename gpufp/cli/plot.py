"""gpufp plot: pictures of a capture, a burst or the fingerprints."""

import math
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from gpufp.cli import options as shared
from gpufp.cli.progress import progress_bar, say
from gpufp.cli.results import fail_if_any
from gpufp.errors import UsageError, check_choice

_TRANSFORMS = {name: kind for name, kind in shared.FEATURES.items() if name not in ("ignore", "engine")}
# The options that only some kinds of picture can honour.
_TAKEN_BY = {
    "spectrogram": ("table", "start", "duration"),
    "spwvd": ("burst", "start", "duration", "times", "bins", "clusters"),
    "bispectrum": ("burst", "start", "duration", "order", "nfft", "estimator", "smoothing"),
    "map": (),
    "overview": ("start", "duration"),
}


@shared.with_options(shared.CUTTING, shared.READING, _TRANSFORMS)
def plot(
    inputs: Annotated[
        list[str], Argument(metavar="FILE", help="A capture. A map takes folders and patterns too.", show_default=False)
    ],
    output: Annotated[
        Path, Option("--output", "-o", metavar="OUT", help="Ends in .png, .svg or .pdf.", show_default=False)
    ],
    kind: Annotated[
        str, Option(metavar="NAME", help="spectrogram, spwvd, bispectrum, map, or overview for the first and the map.")
    ] = "spectrogram",
    model: Annotated[Path | None, Option("--model", metavar="MODEL", help="Cut and name bursts by this model.")] = None,
    table: Annotated[
        Path | None, Option("--table", metavar="TABLE", help="Take the bursts from identify, cluster or extract.")
    ] = None,
    start: Annotated[
        float | None, Option(metavar="SECONDS", min=0, help="Where to begin. In samples if the rate is unknown.")
    ] = None,
    duration: Annotated[float | None, Option(metavar="SECONDS", min=0, help="How much to show, likewise.")] = None,
    burst: Annotated[
        int | None, Option(metavar="N", min=0, help="Which burst after --start, from 0.  [default: 0]")
    ] = None,
    device: shared.Device = "auto",
    overwrite: shared.Overwrite = False,
    **options: Any,
) -> None:
    """Draw a capture with its bursts, one burst's transforms, or a map of fingerprints.

    \b
    Example:
      gpufp plot later.sigmf-meta --model site.gpufp -o later.png
      gpufp plot day.cs16 --table verdicts.csv --start 3600 --duration 2 -o hour.png
      gpufp plot later.sigmf-meta --kind spwvd --burst 3 -o burst.png
      gpufp plot known/ --kind map -o map.png
    """
    from gpufp.dataset.inputs import check_not_an_input
    from gpufp.device import select_backend
    from gpufp.plot import capture, files, saving, sources
    from gpufp.tables.saved import open_table

    kind = kind.lower()
    check_choice("--kind", kind, _TAKEN_BY)
    transforms = {name: value for name in _TRANSFORMS if (value := options.pop(name)) is not None}
    for name, value in (transforms | {"table": table, "start": start, "duration": duration, "burst": burst}).items():
        if value is not None and name not in _TAKEN_BY[kind]:
            kinds = " or ".join(other for other, names in _TAKEN_BY.items() if name in names)
            raise UsageError(f"--{name} does not apply to this picture; it goes with --kind {kinds}")
    if model and table:
        raise UsageError("--model and --table both name the bursts; give one of them")
    saving.check_destination(output, saving.PICTURES, overwrite)

    backend, saved = select_backend(device), open_table(table) if table else None
    subject = sources.Subject.open(inputs, _loaded(model, device), backend, capture.with_reading_of(saved, options))
    check_not_an_input(output, [item.source for item in subject.inputs], *map(Path, inputs), *filter(None, [model]))
    window = (0, 0)
    if kind != "map":
        rate = subject.only.sample_rate or 1
        first = _samples("--start", start or 0, rate)
        end = None if duration is None else first + _samples("--duration", duration, rate)
        window = capture.checked_window(subject.only.samples, first, end)
    with progress_bar("drawing") as progress:
        figure = getattr(files.Sitting(subject, saved, window, burst or 0, transforms, progress), kind)()
        saving.save(figure, output, overwrite=overwrite)
    say(f"wrote {output} on {backend.description}")
    fail_if_any(subject.failures)


def _loaded(model: Path | None, device: str) -> Any:
    if model is None:
        return None
    from gpufp.recognition.fingerprinter import load

    return load(model, device=device)


def _samples(name: str, seconds: float, rate: float) -> int:
    if not math.isfinite(seconds):
        raise UsageError(f"{name} is {seconds}; give a number of seconds")
    return round(min(seconds * rate, 1 << 60))
