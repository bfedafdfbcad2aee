"""From inputs to rows: finding recordings and labels, choosing spans, telling kinds of burst apart, and reading."""

from gpufp.dataset.accounting import remarks, why_empty
from gpufp.dataset.cutting import Cutting, Kind, cutting_of
from gpufp.dataset.dataset import Dataset, Excerpts
from gpufp.dataset.inputs import Failure, Input, Progress, check_not_an_input, refusal, survey, warn_of
from gpufp.dataset.options import Options, sort_options
from gpufp.dataset.reading import Cutter, RowBatch
from gpufp.dataset.sources import Inputs, PathName, Source, find_sources, source_of
from gpufp.dataset.spans import Spans, Stretch, stretches

__all__ = [
    "Cutter",
    "Cutting",
    "Dataset",
    "Excerpts",
    "Failure",
    "Input",
    "Inputs",
    "Kind",
    "Options",
    "PathName",
    "Progress",
    "RowBatch",
    "Source",
    "Spans",
    "Stretch",
    "check_not_an_input",
    "cutting_of",
    "find_sources",
    "refusal",
    "remarks",
    "sort_options",
    "source_of",
    "stretches",
    "survey",
    "warn_of",
    "why_empty",
]
