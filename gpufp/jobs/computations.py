"""What a job works out for each row: features, or the measures from which verdicts are made."""

import os
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from hashlib import sha256
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from gpufp.dataset import RowBatch
from gpufp.device import Array, Backend
from gpufp.errors import FileError, UsageError
from gpufp.features.feature_set import FeatureSet
from gpufp.features.pipeline import by_length
from gpufp.recognition.recogniser import Recogniser, load_recogniser
from gpufp.recognition.tracker import Measures
from gpufp.tables.columns import measured, numbers

Joined = tuple[np.ndarray, dict[str, pa.Array], Measures | None]
"""Each row's status, some columns of the table, and what is for the judge."""
_CARRIER = "carrier_frequency"


class Model:
    """A model from its file or from a `Fingerprinter`. It goes to workers as its file's bytes, never as a pickle."""

    def __init__(self, given: Any) -> None:
        self.path = Path(given) if isinstance(given, str | os.PathLike) else None
        if self.path is None and not hasattr(given, "recogniser_"):
            raise UsageError(f"model is a {type(given).__name__}; give a fitted Fingerprinter, or a model's path")
        with tempfile.TemporaryDirectory() as folder:
            path = self.path or Path(folder, "model.gpufp")
            if self.path is None:
                given.save(path)
            elif not path.exists():
                raise FileError(path, "does not exist. Check the path")
            self.recogniser: Recogniser = load_recogniser(path)
            self._contents = path.read_bytes()
        self.digest = sha256(self._contents).hexdigest()

    def __reduce__(self) -> tuple[Any, ...]:
        return _model_of, (self._contents,)


@lru_cache(maxsize=2)
def _model_of(contents: bytes) -> Model:
    with tempfile.NamedTemporaryFile() as file:
        Path(file.name).write_bytes(contents)
        return Model(file.name)


@dataclass(frozen=True)
class Features:
    names: Sequence[str]
    source: Model | FeatureSet | Mapping[int, FeatureSet] | None
    """Families that learn do so for each kind of burst."""

    def _values(self, batch: RowBatch, backend: Backend) -> tuple[Sequence[str], Array, Array]:
        source = self.source
        if source is None:
            raise UsageError("a CSV table of format 1 lacks what its features learned. Make it anew to add to it")
        if isinstance(source, Model):
            return self.names, *source.recogniser.transform(batch.samples, batch.reception, backend, host=False)
        features = source if isinstance(source, FeatureSet) else source.get(batch.kind)
        if features is None:
            return [], np.empty((len(batch.places), 0), np.float32), np.zeros(len(batch.places), np.uint8)
        return features.names(), *features.compute(by_length(batch.samples), backend, host=False)

    def compute(self, batch: RowBatch, backend: Backend) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        names, values, status = self._values(batch, backend)
        # Tables want columns, and the device transposes much faster than the host.
        columns = backend.to_host(backend.asarray(values.T))
        if list(names) != list(self.names):
            found = dict(zip(names, columns, strict=True))
            columns = np.stack([found.get(name, np.full(len(status), np.nan, np.float32)) for name in self.names])
        heard = batch.reception.columns(len(status))
        offsets = columns[self.names.index(_CARRIER)] if _CARRIER in self.names else np.nan
        return backend.to_host(status), columns, (heard.frequency + offsets * heard.sample_rate) * (1 + heard.ppm / 1e6)

    def joined(self, results: list[Any], order: np.ndarray) -> Joined:
        status, values, carrier = (np.concatenate(parts, -1).take(order, -1) for parts in zip(*results, strict=True))
        columns = {name: numbers(column) for name, column in zip(self.names, values, strict=True)}
        return status, columns | {"carrier": measured(carrier)}, None


@dataclass(frozen=True)
class Measuring:
    model: Model

    def compute(self, batch: RowBatch, backend: Backend) -> Measures:
        return self.model.recogniser.measure(batch.samples, batch.reception, backend)

    def joined(self, results: list[Any], order: np.ndarray) -> Joined:
        measures = Measures.joined(results).take(order)
        return measures.status, {}, measures


Computation = Features | Measuring
"""`compute` gives host arrays for a batch, and `joined` the rows of several batches in some order."""
