"""What the user says about reading and cutting. Every keyword of a job is applied or refused."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from functools import cached_property
from numbers import Real
from typing import Any

from gpufp.captures import ReadOptions
from gpufp.dataset.cutting import Cutting
from gpufp.errors import UsageError

_MOST_PPM = 1000
# The detector and the SPWVD both have `bins`.
_DETECTION = {"detection_bins": "bins", "gap": "gap", "longest": "longest", "min_snr_db": "min_snr_db"}


def sort_options(function: str, keywords: Mapping[str, Any], *groups: type) -> list[Any]:
    """One of each dataclass, from the keywords that are its fields. None stands for the default."""
    names = [[field.name for field in fields(group)] for group in groups]
    if unknown := [name for name in keywords if not any(name in own for own in names)]:
        raise UsageError(f"{function} has no option {unknown[0]!r}; see help(gpufp.{function})")
    given = {name: value for name, value in keywords.items() if value is not None}
    return [group(**{n: given[n] for n in own if n in given}) for group, own in zip(groups, names, strict=True)]


@dataclass(frozen=True, kw_only=True)
class Options(ReadOptions):
    """The keywords of every job that reads captures. What is None is settled by the inputs or by a model."""

    labels: Any = None
    """A labels file; False to pass over a folder's own; or a label for each input, or each row of one matrix."""
    ppm: float | None = None
    cut: str | None = None
    segment: int | None = None
    decimate: int | None = None
    gap: int | None = None
    longest: int | None = None
    min_snr_db: float | None = None
    detection_bins: int | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.ppm is not None and not (isinstance(self.ppm, Real) and abs(self.ppm) <= _MOST_PPM):
            raise UsageError(f"ppm is {self.ppm!r}; give the receiver's error, from -{_MOST_PPM} to {_MOST_PPM}")
        self.cutting()

    @cached_property
    def reading(self) -> ReadOptions:
        return ReadOptions(**{field.name: getattr(self, field.name) for field in fields(ReadOptions)})

    def given(self) -> dict[str, Any]:
        """As JSON values. The labels are left to the inputs that they name."""
        values = {field.name: getattr(self, field.name) for field in fields(self) if field.name != "labels"}
        plain = {name: getattr(value, "item", lambda value=value: value)() for name, value in values.items()}
        return {name: value for name, value in plain.items() if value is not None and value is not False}

    @property
    def labels_file(self) -> str | None:
        return os.fspath(self.labels) if isinstance(self.labels, str | os.PathLike) else None

    def cutting(self, trained: Cutting | None = None) -> Cutting:
        """A cutting whose kinds are still to be learned, or a model's with these options' choice of spans."""
        shape = {name: value for name in ("segment", "decimate") if (value := getattr(self, name)) is not None}
        if trained and shape:
            raise UsageError(f"--{next(iter(shape))} is settled by the model; leave it out")
        cutting = trained or Cutting(**shape)
        detection = {field: value for name, field in _DETECTION.items() if (value := getattr(self, name)) is not None}
        cut = cutting.cut if self.cut is None else self.cut
        if detection and cut in ("fixed", "annotations"):
            name = next(name for name, field in _DETECTION.items() if field in detection)
            raise UsageError(f"{name} is for finding bursts, which --cut {cut} does not do; leave one of them out")
        return replace(cutting, cut=cut, detection=replace(cutting.detection, **detection))
