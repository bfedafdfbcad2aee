"""What `extract` and `identify` make of their options: the settings that tell one job from another, and its work."""

import base64
import tempfile
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from copy import deepcopy
from dataclasses import asdict, dataclass, fields
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np

from gpufp.dataset import Cutting, Dataset, Input, Options, cutting_of, sort_options
from gpufp.device import Backend
from gpufp.errors import GpufpNotice, GpufpWarning, UsageError
from gpufp.features.feature_set import FeatureSet, parse_ignore
from gpufp.features.pipeline import DEFAULT_FEATURES, by_length
from gpufp.jobs.computations import Computation, Features, Measuring, Model
from gpufp.jobs.pacing import Sizes
from gpufp.jobs.runners import Placement
from gpufp.models.archive import read_archive, write_archive
from gpufp.tables.manifest import Manifest
from gpufp.transforms.steady_state import Settings

_BURSTS_TO_LEARN_FROM = 512


@dataclass(frozen=True)
class Recipe:
    request: dict[str, Any]
    options: Options
    cutting: Cutting
    """As far as it is known before any input is seen."""
    placement: Placement
    sizes: Sizes
    computation: Callable[[Manifest], Computation]
    model: Model | None = None
    features: FeatureSet | None = None
    """Without a model, these are cut and taught to suit a job's first inputs."""

    def first_manifest(self, inputs: Sequence[Input]) -> Manifest:
        """Holds what is chosen once for a job, so that a later run chooses nothing anew."""
        if self.features is None:
            is_extract = self.model is not None and self.request["command"] == "extract"
            columns = self.model.recogniser.feature_names() if self.model and is_extract else []
            return Manifest(request=self.request, cutting=self.cutting.to_dict(), columns=columns)
        backend = self.placement.local_backend()
        dataset = Dataset([], inputs, [], self.cutting).for_features(backend, self.options.decimate)
        columns, notes = self.features.names(), {}
        if any(family.learns for family in self.features.families):
            taught = _taught(self.features, dataset, backend)
            columns = [*dict.fromkeys(name for features in taught.values() for name in features.names())]
            notes["learned"] = _packed({"kinds": [[kind, features.state()] for kind, features in taught.items()]})
        return Manifest(request=self.request, cutting=dataset.cutting.to_dict(), columns=columns, notes=notes)


def request_of(command: str, options: Options, cutting: Cutting, **settings: Any) -> dict[str, Any]:
    """An option that is given as its default makes the same job as one that is left out."""
    detection = asdict(cutting.detection)
    chosen = {"cut": cutting.cut, "segment": cutting.segment, "detection_bins": detection.pop("bins")} | detection
    has_labels = None if options.labels is None else options.labels is not False
    return {"command": command, "labels": has_labels} | settings | options.given() | chosen


def _taught(wanted: FeatureSet, dataset: Dataset, backend: Backend) -> dict[int, FeatureSet]:
    spans, taught = dataset.sample(backend, _BURSTS_TO_LEARN_FROM), {}
    for kind in np.unique(spans.kind).tolist():
        own = np.random.default_rng(0).permutation(np.flatnonzero(spans.kind == kind))[:_BURSTS_TO_LEARN_FROM]
        taught[kind] = features = deepcopy(wanted)
        features.fit(by_length(dataset.read(spans.take(np.sort(own)), backend).x), None, backend)
        for family in features.families:
            if family.stepped_aside:
                problem = f"the {family.name} family steps aside: {family.stepped_aside}"
                warnings.warn(problem, GpufpWarning, stacklevel=2)
    if not taught:
        raise UsageError("these features are learned from bursts, and none was found. Use --cut fixed")
    names = ", ".join(family.name for family in wanted.families if family.learns)
    warnings.warn(
        f"{names}: measured from what this table's first bursts have in common, so these features cannot be compared "
        "with another table's. With --model they can",
        GpufpNotice,
        stacklevel=2,
    )
    return taught


def _packed(state: dict[str, Any]) -> str:
    with tempfile.TemporaryDirectory() as folder:
        write_archive(path := Path(folder, "learned"), state, {})
        return base64.b64encode(path.read_bytes()).decode()


def _unpacked(learned: str) -> FeatureSet | dict[int, FeatureSet]:
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "learned")).write_bytes(base64.b64decode(learned))
        state = read_archive(path)[0]
    if "kinds" not in state:
        return FeatureSet.from_state(state)
    return {kind: FeatureSet.from_state(own) for kind, own in state["kinds"]}


def _cutting_of(model: Model, options: Options) -> Cutting:
    recogniser = model.recogniser
    return options.cutting(cutting_of(recogniser.acquisition, recogniser.longest, recogniser.is_complex))


def for_features(
    features: str | Iterable[str] | None, ignore: str | Iterable[str], model: Any, keywords: Mapping[str, Any]
) -> Recipe:
    options, settings, placement, sizes = sort_options("extract", keywords, Options, Settings, Placement, Sizes)
    ignored = parse_ignore(ignore if isinstance(ignore, str) else list(ignore))
    if model is not None:
        own = {"features": features, "ignore": ignored or None}
        own |= {field.name: keywords.get(field.name) for field in fields(Settings)}
        if name := next((name for name, value in own.items() if value is not None), None):
            raise UsageError(f"{name} is settled by the model; leave it out")
        model = Model(model)
        request = request_of("extract", options, cutting := _cutting_of(model, options), model=model.digest)
        return Recipe(request, options, cutting, placement, sizes, lambda made: Features(made.columns, model), model)

    features = DEFAULT_FEATURES if features is None else features
    wanted = FeatureSet.make(features if isinstance(features, str) else list(features), settings, ignore=ignored)

    def computation(made: Manifest) -> Features:
        if not any(family.learns for family in wanted.families):
            return Features(made.columns, wanted)
        return Features(made.columns, _unpacked(made.notes["learned"]) if "learned" in made.notes else None)

    families, cutting = ",".join(family.name for family in wanted.families), options.cutting()
    request = request_of("extract", options, cutting, features=families, ignore=ignored, **asdict(settings))
    return Recipe(request, options, cutting, placement, sizes, computation, features=wanted)


def for_verdicts(given: Any, threshold: float | None, keywords: Mapping[str, Any], function: str) -> Recipe:
    options, placement, sizes = sort_options(function, keywords, Options, Placement, Sizes)
    if threshold is not None and not (isinstance(threshold, Real) and threshold > 0):
        raise UsageError(f"threshold is {threshold!r}; give a number above 0, where 1 is the calibrated one")
    model, threshold = Model(given), None if threshold is None else float(threshold)
    cutting = _cutting_of(model, options)
    request = request_of("identify", options, cutting, model=model.digest, threshold=threshold)
    return Recipe(request, options, cutting, placement, sizes, lambda _: Measuring(model), model)
