"""What `evaluate` and `cluster` give: frozen plain data, with a readable `str`."""

from collections import Counter
from dataclasses import asdict, dataclass, field
from typing import Any

_MOST_PRINTED = 24


def _table(rows: list[list[Any]]) -> str:
    cells = [[str(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join("  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]) for row in cells)


@dataclass(frozen=True)
class Rate:
    """A share of some bursts, with its 95 % interval."""

    value: float
    low: float
    high: float
    bursts: int

    def __str__(self) -> str:
        return f"{self.value:.1%} ({self.low:.1%} to {self.high:.1%})"


@dataclass(frozen=True)
class Contribution:
    family: str
    share: float
    """Of the distances between emitters in the model, from 0 to 1."""
    accuracy_alone: float | None
    """Of a model that has this family only. None if it stepped aside."""
    note: str | None
    """Why it was not used."""


@dataclass(frozen=True)
class Shifted:
    """The verdicts when the receiver moves every carrier alike."""

    shift: str
    right: Rate
    misnamed: Rate
    unknown: Rate


@dataclass(frozen=True)
class Evaluation:
    right: Rate
    """Of known emitters' bursts, those that `identify` names rightly. With the next two it sums to 1."""
    misnamed: Rate
    unknown: Rate
    shifted: Shifted | None
    accuracy: float
    """The share whose nearest emitter is right, named or not."""
    interval: tuple[float, float]
    """95 %, allowing that the bursts of one recording are alike."""
    balanced_accuracy: float
    """The mean of the emitters' accuracies."""
    chance: float
    """The accuracy of always naming the commonest emitter."""
    above_chance: bool
    """Whether the whole interval is."""
    split: str
    """One of "recording", "leaky", "partly leaky", or "given" when a trained model was tested."""
    leaky: bool
    statement: str
    """The split in plain words."""
    classes: tuple[Any, ...]
    confusion: tuple[tuple[int, ...], ...]
    """[true emitter][nearest emitter] counts, in the order of `classes`."""
    by_emitter: tuple[Rate | None, ...]
    by_snr: dict[float, Rate]
    """Accuracy after adding white noise to held-out bursts, by dB of a burst's own power over that noise."""
    right_by_snr: dict[float, Rate]
    """The share of those that `identify` names rightly."""
    families: tuple[Contribution, ...]
    mean_confidence: float
    """Near `accuracy` if confidence is calibrated."""
    called_unknown: float
    """The share of known emitters' bursts that `identify` calls unknown."""
    strangers_called_unknown: Rate | None
    """Of bursts whose label a trained model does not know."""
    bursts: int
    """Of known emitters, and usable."""
    unusable: int
    recordings: int
    predictions: dict[str, list[Any]] = field(repr=False)
    """Columns with a row for each burst: label, status, fold, nearest, emitter, confidence, novelty and reason."""

    def to_dict(self) -> dict[str, Any]:
        """As JSON values."""
        listed = {
            name: [{"snr_db": snr} | asdict(rate) for snr, rate in getattr(self, name).items()]
            for name in ("by_snr", "right_by_snr")
        }
        return asdict(self) | listed

    def __str__(self) -> str:
        verdict = "" if self.above_chance else " This is no better than chance."
        lines = [
            f"Right {self.right}, misnamed {self.misnamed} and unknown {self.unknown}, on {self.bursts:,} bursts of "
            f"{len(self.classes):,} emitters.",
            f"Accuracy of the nearest emitter {Rate(self.accuracy, *self.interval, self.bursts)}, at a mean confidence "
            f"of {self.mean_confidence:.1%}; chance is {self.chance:.1%}.{verdict}",
            self.statement,
        ]
        if shifted := self.shifted:
            lines.append(
                f"With the receiver moved by {shifted.shift}: right {shifted.right.value:.1%}, "
                f"misnamed {shifted.misnamed.value:.1%} and unknown {shifted.unknown.value:.1%}."
            )
        if strangers := self.strangers_called_unknown:
            lines.append(f"Of {strangers.bursts:,} bursts of strangers, {strangers} were called unknown.")
        if self.unusable:
            lines.append(f"{self.unusable:,} bursts were silent, not finite or too short, and are left out.")
        tables = [self._emitters(), self._families()]
        if self.by_snr:
            rows = [[f"{db:g} dB SNR", self.right_by_snr[db], rate] for db, rate in self.by_snr.items()]
            tables.append([["Added noise", "Right", "Accuracy"], *rows])
        return "\n\n".join(["\n".join(lines), *map(_table, tables)])

    def _emitters(self) -> list[list[Any]]:
        shown = len(self.classes) * (len(self.classes) <= _MOST_PRINTED)
        rows = enumerate(zip(self.classes, self.by_emitter, self.confusion, strict=True), 1)
        return [
            ["Emitter", "Accuracy", *(f"as {number}" for number in range(1, shown + 1))],
            *([f"{number} {name}", rate or "-", *counts[:shown]] for number, (name, rate, counts) in rows),
        ]

    def _families(self) -> list[list[Any]]:
        rows: list[list[Any]] = [["Family", "Share", "Accuracy alone"]]
        for each in self.families:
            alone = "stepped aside" if each.accuracy_alone is None else f"{each.accuracy_alone:.1%}"
            rows.append([each.family, f"{each.share:.0%}", alone])
        return rows


@dataclass(frozen=True)
class Clustering:
    labels: tuple[int, ...] = field(repr=False)
    """Each burst's likely emitter, from 0 for the largest. -1 for an unusable burst or one far from all."""
    coordinates: tuple[tuple[float, float], ...] = field(repr=False)
    """Each burst's place on a map. NaN for an unusable burst."""
    carriers: tuple[float, ...] = field(repr=False)
    """In hertz, or cycles a sample if no sample rate is known. NaN where there is none."""
    status: tuple[str, ...] = field(repr=False)
    emitters: int
    sizes: tuple[int, ...]
    kinds: int
    structure: bool
    """Whether the bursts of any kind fall into clear clusters."""
    silhouette: float | None
    """From 1 for clusters far apart down to 0 for ones that merge. None if each kind is one cluster."""
    method: str
    library: str
    features: tuple[str, ...]
    """Those that the bursts were grouped by."""

    def to_dict(self) -> dict[str, Any]:
        """As JSON values, but for NaN."""
        return asdict(self)

    def __str__(self) -> str:
        counts = Counter(self.status)
        features = ", ".join(self.features[:4]) + f" and {len(self.features) - 4} more" * (len(self.features) > 4)
        lines = [
            f"{self.emitters:,} likely emitter{'s' * (self.emitters != 1)} among {counts['ok']:,} bursts, "
            f"by {self.library}'s {self.method} on {features}."
        ]
        if not self.structure:
            among = "the bursts" if self.kinds == 1 else f"any of the {self.kinds:,} kinds of burst"
            lines.append(
                f"No structure was found in {among}: that is one emitter, or several that these features cannot part."
            )
        if self.silhouette is not None:
            lines.append(f"Silhouette {self.silhouette:.2f}: above 0.7 clusters are clear, and under 0.5 doubtful.")
        if strays := counts["ok"] - sum(self.sizes):
            lines.append(f"{strays:,} bursts are far from every cluster, or too faint.")
        if unusable := len(self.status) - counts["ok"]:
            lines.append(f"{unusable:,} bursts were silent, not finite or too short.")
        return "\n".join([*lines, "", _table([["Cluster", "Bursts"], *map(list, enumerate(self.sizes))])])
