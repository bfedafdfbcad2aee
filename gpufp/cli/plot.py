"""gpufp plot: pictures of a capture, a burst or the fingerprints."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from gpufp.cli import options as shared
from gpufp.cli.progress import progress_bar, say
from gpufp.cli.results import fail_if_any

_TRANSFORMS = {name: kind for name, kind in shared.FEATURES.items() if name not in ("ignore", "engine")}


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
    from gpufp.device import select_backend
    from gpufp.plot import picture

    options |= {
        "kind": kind.lower(),
        "model": model,
        "table": table,
        "start": start,
        "duration": duration,
        "burst": burst,
    }
    with progress_bar("drawing") as progress:
        drawn = picture(inputs, output, device=device, overwrite=overwrite, progress=progress, **options)
    say(f"wrote {output} on {select_backend(device).description}")
    fail_if_any(drawn.failures)
