"""Sorts a job's keywords into the groups of settings that they belong to."""

from dataclasses import dataclass, fields
from typing import Any, Literal, TypeVar

from gpufp.bursts import ChannelPlan, DetectionSettings
from gpufp.captures import ReadOptions
from gpufp.dataset.cutting import DEFAULT_SEGMENT, Cutting
from gpufp.dataset.inputs import PathName
from gpufp.errors import UsageError, check_whole

Group = TypeVar("Group")
# The detector and the SPWVD both have `bins`.
_DETECTION = {"detection_bins": "bins", "gap": "gap", "longest": "longest", "min_snr_db": "min_snr_db"}


def take(group: type[Group], options: dict[str, Any]) -> Group:
    """A dataclass from those of `options` that are its fields, which are removed. None stands for the default."""
    given = {field.name: options.pop(field.name, None) for field in fields(group)}  # type: ignore[arg-type]
    return group(**{name: value for name, value in given.items() if value is not None})


def take_detection(options: dict[str, Any]) -> dict[str, Any]:
    """The fields of `DetectionSettings` that were given."""
    given = {field: options.pop(name, None) for name, field in _DETECTION.items()}
    return {name: value for name, value in given.items() if value is not None}


def check_all_taken(options: dict[str, Any], function: str) -> None:
    if options:
        raise UsageError(f"{function} has no option {next(iter(options))!r}; see help(gpufp.{function})")


@dataclass(frozen=True)
class Finding:
    """Which labels to use and how to read the files."""

    labels: PathName | Literal[False] | None
    reading: ReadOptions

    @classmethod
    def take(cls, options: dict[str, Any]) -> "Finding":
        return cls(options.pop("labels", None), take(ReadOptions, options))


@dataclass(frozen=True)
class CutOptions:
    """How the user asked for rows to be cut. What is None is settled from the inputs."""

    cutting: Cutting
    segment: int | None
    decimate: int | None

    @classmethod
    def take(cls, options: dict[str, Any]) -> "CutOptions":
        cut, segment, decimate = (options.pop(name, None) for name in ("cut", "segment", "decimate"))
        if decimate is not None:
            ChannelPlan(decimate)
        cutting = Cutting(
            cut="auto" if cut is None else cut,
            segment=DEFAULT_SEGMENT if segment is None else segment,
            detection=DetectionSettings(**take_detection(options)),
        )
        return cls(cutting, segment, decimate)


@dataclass(frozen=True)
class Sizes:
    """Fixed sizes for tasks, in place of those that follow the machine. They change no row."""

    chunk: int | None = None
    batch: int | None = None

    def __post_init__(self) -> None:
        for name, size in vars(self).items():
            if size is not None:
                check_whole(name, size, 1, 1 << 40)
