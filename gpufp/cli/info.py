"""`gpufp info`: what was understood of a capture and where each value came from, or what a model or a table holds."""

import zipfile
from collections import Counter
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument

from gpufp.cli.options import CenterFrequency, Channel, Dtype, Json, Layout, Ppm, SampleRate, SwapIq, Variable
from gpufp.cli.progress import printable
from gpufp.cli.results import print_json
from gpufp.errors import UsageError

if TYPE_CHECKING:
    from gpufp.captures import Capture

_UNITS = {"sample_rate": "S/s", "center_frequency": "Hz", "seconds": "s"}
_REMEDIES = {"sample_rate": "--sample-rate", "center_frequency": "--center-frequency"}
_SENTENCES = ("cutting", "findings")
_MOST_SHOWN = 12


def info(
    file: Annotated[Path, Argument(metavar="FILE", help="A capture, a model or a table.", show_default=False)],
    as_json: Json = False,
    dtype: Dtype = None,
    sample_rate: SampleRate = None,
    center_frequency: CenterFrequency = None,
    channel: Channel = None,
    variable: Variable = None,
    swap_iq: SwapIq = False,
    layout: Layout = None,
    ppm: Ppm = None,
) -> None:
    """Show how a capture is read, or what a model or a table holds.

    An option beats the file's metadata, which beats its name.

    \b
    Example:
      gpufp info g001_433.92M_250k.cu8
      gpufp info day.iq --dtype cs16 --json
      gpufp info site.gpufp
    """
    options: dict[str, Any] = {"dtype": dtype, "sample_rate": sample_rate, "center_frequency": center_frequency}
    options |= {"channel": channel, "variable": variable, "swap_iq": swap_iq, "layout": layout, "ppm": ppm}
    facts = _model_facts(file) or _table_facts(file)
    if facts and (given := [name for name, value in options.items() if value is not None and value is not False]):
        raise UsageError(f"--{given[0].replace('_', '-')} is for captures, and {file} is not one. Leave it out")
    facts = facts or _capture_facts(file, options)
    print_json(facts) if as_json else print(_table(facts))


def _capture_facts(file: Path, options: dict[str, Any]) -> dict[str, Any]:
    from gpufp.captures import open_capture

    ppm, facts = options.pop("ppm"), _facts(open_capture(file, **options))
    if ppm and facts["center_frequency"] is None:
        raise UsageError(f"{file} has no known centre frequency for --ppm to correct. Give --center-frequency")
    return facts | ({"center_frequency": facts["center_frequency"] * (1 + 1e-6 * ppm)} if ppm else {})


def _model_facts(file: Path) -> dict[str, Any] | None:
    if not _is_model(file):
        return None
    from gpufp.dataset import cutting_of
    from gpufp.recognition.recogniser import load_recogniser

    model = load_recogniser(file)
    summary, cutting = model.summary(), cutting_of(model.acquisition)
    return {
        "file": str(file),
        "format": "gpufp model",
        "complex": model.is_complex,
        "bursts": summary["bursts"],
        "emitters": {emitter["name"]: emitter["bursts"] for emitter in summary["emitters"]},
        "features": [family["name"] for family in summary["families"] if family["used"]],
        "threshold": model.threshold,
        "cutting": cutting.describe(),
        "findings": summary["findings"],
    }


def _is_model(file: Path) -> bool:
    """By its extension or, as a model may have any name, by the document in its zip archive."""
    if file.suffix.lower() == ".gpufp":
        return True
    with suppress(OSError, ValueError, NotImplementedError, zipfile.BadZipFile):
        if file.is_file():
            with zipfile.ZipFile(file) as archive:
                return "model.json" in archive.namelist()
    return False


def _table_facts(file: Path) -> dict[str, Any] | None:
    from gpufp.captures.problems import warn
    from gpufp.tables.saved import is_table, open_table

    if not is_table(file):
        return None
    table = open_table(file)
    if not table.is_intact():
        warn(file, "has been changed or damaged since it was written, so this may no longer describe its rows")
    return {"file": str(file)} | table.manifest.describe()


def _facts(capture: "Capture") -> dict[str, Any]:
    # Some formats unpack at the first read, and a file that cannot be read should not look sound here.
    capture[:1]
    labels = Counter(span.label for span in capture.annotations if span.label)
    rate, pieces = capture.sample_rate, capture.pieces
    return {
        "file": capture.name,
        "format": capture.format,
        "variable": capture.variable,
        "dtype": capture.dtype,
        "complex": capture.is_complex,
        "sample_rate": rate,
        "center_frequency": capture.center_frequency,
        "datetime": capture.datetime and capture.datetime.isoformat().replace("+00:00", "Z"),
        "samples": len(capture),
        "seconds": len(capture) / rate if rate else None,
        "channels": capture.channels,
        "channel": capture.channel,
        "pieces": len(pieces),
        "row_length": pieces.row_length,
        "annotations": len(capture.annotations),
        "labels": dict(sorted(labels.items())),
        "origins": capture.origins,
    }


def _table(facts: dict[str, Any]) -> str:
    origins, lines = facts.get("origins", {}), []
    for key, value in facts.items():
        if key == "origins" or value in ([], {}) or (value is None and key not in _REMEDIES):
            continue
        if key in _SENTENCES and isinstance(value, list):
            lines += [f"{'' if place else key:<17} {sentence}" for place, sentence in enumerate(value)]
            continue
        note = f"give {_REMEDIES[key]}" if value is None else f"from {origins[key]}" if key in origins else ""
        lines.append(f"{key:<17} {_written(value, _UNITS.get(key, '')):<22} {note}".rstrip())
    return printable("\n".join(lines))


def _written(value: object, unit: str) -> str:
    if value is None:
        return "unknown"
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, dict):
        value = [f"{name} ({_written(each, '')})" for name, each in value.items()]
    if isinstance(value, list | tuple):
        return ", ".join(map(str, value[:_MOST_SHOWN])) + f", ... ({len(value):,} in all)" * (len(value) > _MOST_SHOWN)
    if isinstance(value, int):
        return f"{value:,}"
    return f"{value:,.12g} {unit}".strip() if isinstance(value, float) else str(value)
