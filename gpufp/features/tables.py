"""Finds which families made a saved table of features."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from gpufp.device import to_host
from gpufp.errors import UsageError
from gpufp.features.feature_set import FeatureSet
from gpufp.features.pipeline import FAMILIES
from gpufp.transforms.segments import as_numbers


def table_features(
    values: Any, names: Sequence[str], wanted: str | Sequence[str] | None, make: Callable[[Any], FeatureSet]
) -> tuple[FeatureSet, np.ndarray]:
    """The families that give the columns `names`, or else the `wanted` ones, and the values in their order."""
    values, names = to_host(as_numbers(values, "values")), [str(name) for name in names]
    if values.ndim != 2 or values.shape[1] != len(names) or values.dtype.kind == "c" or not names:
        raise UsageError(f"values has shape {values.shape}; give real numbers as [bursts, {len(names)} named columns]")
    plain = [family.name for family in make(list(FAMILIES)).families if not family.learns]
    features = make(plain).giving(names) if wanted is None else make(wanted)
    strange = [name for name in names if name not in features.names()] if wanted is None else []
    learners = [family.name for family in features.families if family.learns]
    if features.ignores_carrier and (carriers := [name for name in names if name.startswith("carrier_")]):
        raise UsageError(f"the table has {carriers[0]}, so it was not made with the carrier ignored; extract it again")
    if strange or learners:
        culprit = f"the column {strange[0]} is from no such family" if strange else f"{learners[0]} learns from bursts"
        raise UsageError(
            f"only a table of {', '.join(plain)} can train a model, and {culprit}. Train on the captures instead"
        )
    if missing := [name for name in features.names() if name not in names]:
        raise UsageError(f"the table lacks {len(missing):,} columns, such as {missing[0]}; extract it again")
    return features, values[:, [names.index(name) for name in features.names()]].astype(np.float32)
