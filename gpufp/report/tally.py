"""One pass over a stored table, which keeps only counts and a sample: memory does not grow with the rows."""

from collections.abc import Mapping, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gpufp.report.clock import Clock, numbers_in

TIME_BINS = 300
SNR_EDGES = np.arange(-30.0, 121.0)
NOVELTY_EDGES = 2 ** (np.arange(-40, 81) / 10)
"""In thresholds, so that the border is an edge."""
_SAMPLED = 2500
_MOST_LABELS = 500
"""Past this many, labels that are not also names are pooled."""
OTHER_LABELS = "other labels"


def bins_of(values: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """Values beyond the edges go to the outermost bins."""
    return (edges.searchsorted(values, "right") - 1).clip(0, len(edges) - 2)


def novelty_counts(novelty: np.ndarray, threshold: float) -> np.ndarray:
    return np.bincount(bins_of(novelty / threshold, NOVELTY_EDGES), minlength=len(NOVELTY_EDGES) - 1)


class Tally:
    """Who was heard, when, and in which files. `expected` has each name's rows, which set its odds in the sample."""

    def __init__(self, expected: Mapping[str, int], clock: Clock) -> None:
        self.names, self.clock, count = list(expected), clock, len(expected)
        self.activity = np.zeros((count, TIME_BINS), np.int64)
        self.first, self.last = np.full(count, np.inf), np.full(count, -np.inf)
        self.by_file = np.zeros(len(clock.names), np.int64)
        self.labels: dict[str, int] = {}
        self.confusion = np.zeros((_MOST_LABELS + 1 + count, count), np.int64)
        """[label, name]"""
        rows = np.array(list(expected.values()))
        self._odds = max(_SAMPLED / max(int(np.count_nonzero(rows)), 1), 3) / np.maximum(rows, 1)
        self._sampled: list[dict[str, np.ndarray]] = []
        self._expected = expected
        self._rng = np.random.default_rng(0)

    @property
    def counts(self) -> np.ndarray:
        return self.activity.sum(axis=1)

    def add(self, batch: pa.Table, who: np.ndarray, kept: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
        """Count rows whose names have the numbers `who`, and sample the `kept` columns. Gives files and labels."""
        files = numbers_in(batch["file"], self.clock.files)
        places = self.clock.places(batch, files)
        np.add.at(
            self.activity, (who, (places * (TIME_BINS / self.clock.length)).astype(int).clip(0, TIME_BINS - 1)), 1
        )
        np.minimum.at(self.first, who, places)
        np.maximum.at(self.last, who, places)
        np.add.at(self.by_file, files, 1)
        labels = self._label_numbers(batch["label"])
        np.add.at(self.confusion, (labels[labels >= 0], who[labels >= 0]), 1)
        if len(chosen := np.flatnonzero(self._rng.random(len(who)) < self._odds[who])):
            sample = {name: batch[name].take(chosen).to_numpy() for name in kept}
            self._sampled.append(sample | {"who": who[chosen], "place": places[chosen]})
        return files, labels

    def _label_numbers(self, column: pa.ChunkedArray) -> np.ndarray:
        present = column.unique().drop_null()
        numbers = []
        for label in present.to_pylist():
            has_room = label in self.labels or len(self.labels) < _MOST_LABELS or label in self._expected
            numbers.append(self.labels.setdefault(label if has_room else OTHER_LABELS, len(self.labels)))
        return np.array([*numbers, -1])[numbers_in(column, present)]

    def carrier(self, number: int) -> float:
        """The median of a name's sampled rows, or NaN."""
        own = self.sample("carrier")[self.sample("who") == number]
        return float(np.median(known)) if len(known := own[np.isfinite(own)]) else np.nan

    def sample(self, column: str) -> np.ndarray:
        """A column of the sampled rows: one that was kept, or "place", or "name"."""
        if column == "name":
            return np.array(self.names, object)[self.sample("who").astype(int)]
        return np.concatenate([np.empty(0), *(part[column] for part in self._sampled)])


class VerdictTally(Tally):
    """Also how sure the verdicts were, and how many were right. The last name is the verdict on strangers."""

    def __init__(
        self, expected: Mapping[str, int], newcomers: Mapping[str, int], clock: Clock, threshold: float
    ) -> None:
        super().__init__(expected, clock)
        self.threshold, self.newcomers = threshold, Tally(newcomers, clock)
        self._newcomers = pa.array(list(newcomers), pa.string())
        self.stranger, self._names = len(expected) - 1, pa.array(self.names, pa.string())
        self.confidence = np.zeros(len(expected))
        """Summed."""
        self.nearest_to_strangers = np.zeros(len(expected), np.int64)
        self.strangers_by_file = np.zeros_like(self.by_file)
        self.novelty = np.zeros(len(NOVELTY_EDGES) - 1, np.int64)
        self.by_snr = {name: np.zeros(len(SNR_EDGES) - 1) for name in ("bursts", "named", "labelled", "right")}

    def truths(self) -> np.ndarray:
        """The right verdict for each label. One that the model does not know is a stranger's."""
        numbers = {name: number for number, name in enumerate(self.names)}
        return np.array([numbers.get(label, self.stranger) for label in self.labels], np.intp)

    def add_verdicts(self, batch: pa.Table) -> None:
        batch = batch.filter(pc.is_valid(batch["emitter"]))
        if not len(batch):
            return
        who = numbers_in(batch["emitter"], self._names)
        files, labels = self.add(batch, who, ("novelty", "frequency", "carrier"))
        is_stranger = who == self.stranger
        if len(new := batch.filter(pc.is_valid(batch["stranger"]))):
            self.newcomers.add(new, numbers_in(new["stranger"], self._newcomers), ("carrier",))
        np.add.at(self.confidence, who, batch["confidence"].to_numpy().astype(float))
        np.add.at(self.nearest_to_strangers, numbers_in(batch["nearest"].filter(is_stranger), self._names), 1)
        np.add.at(self.strangers_by_file, files[is_stranger], 1)
        self.novelty += novelty_counts(batch["novelty"].to_numpy(), self.threshold)

        snr, is_right = batch["snr_db"].to_numpy(), np.append(self.truths(), -1)[labels] == who
        bins, has_snr = bins_of(snr, SNR_EDGES), np.isfinite(snr)
        for name, counted in {
            "bursts": True,
            "named": ~is_stranger,
            "labelled": labels >= 0,
            "right": is_right,
        }.items():
            self.by_snr[name] += np.bincount(bins, has_snr & counted, len(SNR_EDGES) - 1)
