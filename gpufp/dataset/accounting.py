"""Says why an input gave no rows, and what else the user should know of how inputs were cut."""

import warnings
from collections.abc import Iterable, Sequence
from contextlib import suppress

from gpufp.bursts import DetectionSettings
from gpufp.captures.problems import listed
from gpufp.dataset.cutting import Cutting
from gpufp.dataset.finding import Search, searches
from gpufp.dataset.inputs import Input
from gpufp.dataset.spans import Spans
from gpufp.device import CPU
from gpufp.errors import FileError, GpufpWarning

NO_BURST = "no burst was found. For a signal under the noise, use --cut fixed"


def why_empty(item: Input, cutting: Cutting) -> str:
    if not item.samples:
        return "no rows, since there are no samples"
    if searches(item, cutting):
        return NO_BURST
    return f"no rows, since there is no whole segment of {cutting.stride(item):,} samples. Use a smaller --segment"


def about(names: Sequence[str], sentence: str) -> str:
    return f"{names[0] if len(names) == 1 else f'{len(names):,} files ({listed(names)})'}: {sentence}"


def warn_of_reasons(reasons: Iterable[tuple[str, str]]) -> None:
    """One warning for each reason, with the files that it is true of."""
    files: dict[str, list[str]] = {}
    for name, reason in reasons:
        files.setdefault(reason, []).append(name)
    for reason, names in files.items():
        warnings.warn(about(names, reason), GpufpWarning, stacklevel=3)


def _is_endless(item: Input, cutting: Cutting) -> bool:
    """From the search, unless that is still to come or was a worker's."""
    is_long = cutting.cut == "auto" and not item.is_live and item.longest_piece > cutting.detection.longest
    with suppress(FileError):
        if is_long and not item.never_stops and not (pieces := item.capture().pieces).are_rows:
            floor, ceiling, _ = pieces[int((pieces.stops - pieces.starts).argmax())]
            Search(item, cutting, CPU).never_stops(floor, min(ceiling, item.samples), Spans.of())
    return any(item.never_stops.values())


def remarks(inputs: Sequence[Input], cutting: Cutting) -> list[str]:
    said = []
    if endless := [item.source.name for item in inputs if _is_endless(item, cutting)]:
        said.append(about(endless, "the signal never stops, so it is cut into segments. --cut bursts leaves those out"))
    is_searched = any(searches(item, cutting) for item in inputs)
    if inputs and cutting.cut == "auto" and cutting.detection != DetectionSettings() and not is_searched:
        said.append(
            "each input is one burst already, so the detector's options do not apply. --cut bursts searches them"
        )
    rated = [item for item in inputs if item.sample_rate]
    if rated and cutting.is_complex is not None and not any(kind.sample_rate for kind in cutting.kinds):
        said.append(
            f"the model has no sample rate, so it cannot convert {rated[0].source.name} from "
            f"{rated[0].sample_rate:,.10g} S/s. Unless training was at that rate too, every burst is unknown. "
            "Train with --sample-rate"
        )
    return said
