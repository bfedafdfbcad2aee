"""`gpufp info`: what was understood of a capture, and where each value came from."""

import json
from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument

from gpufp.cli.options import CenterFrequency, Channel, Dtype, Json, SampleRate, SwapIq, Variable
from gpufp.cli.progress import printable

if TYPE_CHECKING:
    from gpufp.captures import Capture

_UNITS = {"sample_rate": "S/s", "center_frequency": "Hz", "seconds": "s"}
_REMEDIES = {"sample_rate": "--sample-rate", "center_frequency": "--center-frequency"}
_MOST_LABELS_SHOWN = 12


def info(
    file: Annotated[Path, Argument(metavar="FILE", help="A capture of any format.", show_default=False)],
    as_json: Json = False,
    dtype: Dtype = None,
    sample_rate: SampleRate = None,
    center_frequency: CenterFrequency = None,
    channel: Channel = None,
    variable: Variable = None,
    swap_iq: SwapIq = False,
) -> None:
    """Show how a capture is read, and where each value came from.

    An option beats the file's metadata, which beats its name.

    \b
    Example:
      gpufp info g001_433.92M_250k.cu8
      gpufp info day.iq --dtype cs16 --json
    """
    from gpufp.captures import open_capture

    capture = open_capture(
        file,
        dtype=dtype,
        sample_rate=sample_rate,
        center_frequency=center_frequency,
        channel=channel,
        variable=variable,
        swap_iq=swap_iq,
    )
    facts = _facts(capture)
    print(json.dumps(facts, indent=2) if as_json else _table(facts))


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
    shown = {key: value for key, value in facts.items() if key != "origins" and (value is not None or key in _REMEDIES)}
    counts = [f"{label} ({count:,})" for label, count in shown.pop("labels").items()]
    if counts:
        shown["labels"] = ", ".join(counts[:_MOST_LABELS_SHOWN]) + (", ..." if len(counts) > _MOST_LABELS_SHOWN else "")
    lines = []
    for key, value in shown.items():
        origin = facts["origins"].get(key)
        note = f"give {_REMEDIES[key]}" if value is None else f"from {origin}" if origin else ""
        lines.append(f"{key:<17} {_written(value, _UNITS.get(key, '')):<22} {note}".rstrip())
    return printable("\n".join(lines))


def _written(value: object, unit: str) -> str:
    if value is None:
        return "unknown"
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, int):
        return f"{value:,}"
    return f"{value:,.12g} {unit}" if isinstance(value, float) else str(value)
