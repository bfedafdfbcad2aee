"""Some families together with what is done to each burst before they see it."""

from collections.abc import Collection, Sequence
from dataclasses import asdict, dataclass, fields, replace
from typing import Any

import numpy as np

from gpufp.batching import map_batches
from gpufp.device import CPU, Array, Backend
from gpufp.errors import UsageError, check_choice
from gpufp.features.baseband import take_columns
from gpufp.features.blind_carrier import without_carrier
from gpufp.features.family import Block, Family
from gpufp.features.pipeline import Preparation, Prepare, Rows, compute_features, make_families, usable_unit_rows
from gpufp.features.reference import Reference
from gpufp.transforms.segments import normalise
from gpufp.transforms.steady_state import Settings

IGNORABLE = ("carrier",)
_PREPARATION_BYTES = 128
_SHORTEST_CLEAR = 32


def parse_ignore(ignore: str | Collection[str] | None) -> list[str]:
    """The names in `ignore`, given as a collection or with commas between them."""
    if not isinstance(ignore, str | Collection | None):
        raise UsageError(f'ignore is {ignore!r}; give names, such as ignore=("carrier",)')
    names = ignore.lower().replace(",", " ").split() if isinstance(ignore, str) else list(ignore or ())
    for name in names:
        check_choice("a name in ignore", name, IGNORABLE)
    return names


@dataclass
class FeatureSet:
    families: Sequence[Family]
    settings: Settings
    ignores_carrier: bool = False
    equaliser: Reference | None = None
    wanted: frozenset[str] | None = None
    """The only columns to give, if not all."""
    payload: int | None = None
    """The sample at which the training bursts' content begins, such as an address. None if they showed none."""

    def __post_init__(self) -> None:
        if self.payload is not None and self.payload < _SHORTEST_CLEAR:
            for family in self.families:
                if family.reads_payload:
                    family.stepped_aside = "it would read content, such as an address, with which these bursts begin"

    @classmethod
    def make(
        cls, features: str | Sequence[str], settings: Settings, *, ignore: Any = (), equalise: bool = False
    ) -> "FeatureSet":
        if not isinstance(equalise, bool | np.bool_):
            raise UsageError(f"equalise is {equalise!r}; give True or False")
        equaliser = Reference(settings) if equalise else None
        return cls(make_families(features, settings), settings, "carrier" in parse_ignore(ignore), equaliser)

    @classmethod
    def of_estimator(cls, estimator: Any, features: str | Sequence[str]) -> "FeatureSet":
        """With the options that `estimator` holds under the same names."""
        settings = Settings(**{field.name: getattr(estimator, field.name) for field in fields(Settings)})
        return cls.make(features, settings, ignore=estimator.ignore, equalise=estimator.equalise)

    def fit(self, groups: list[Rows], emitters: np.ndarray | None, backend: Backend) -> None:
        """With `emitters` it also finds their content, and shuts that out of every family."""
        learners = [family for family in self.families if family.learns]
        if not learners and not self.equaliser and emitters is None:
            return
        # Only training needs this module's imports.
        from gpufp.features.training import Training

        usable = usable_unit_rows(groups, backend)
        if not usable:
            raise UsageError("no burst can be learned from: each is silent, not finite or under 16 samples long")
        emitters = None if emitters is None else emitters[np.concatenate([places for places, _ in usable])]
        whole = Training([samples for _, samples in usable], emitters, backend)
        if self.equaliser:
            self.equaliser.fit(whole)
            if self.equaliser.stepped_aside:
                raise UsageError(f"the channel cannot be equalised: {self.equaliser.stepped_aside}. Turn equalise off")
            whole = replace(whole, groups=_prepared(self._equalised, whole.groups, backend))
        self.payload = whole.payload
        self.__post_init__()
        learners = [family for family in learners if not family.stepped_aside or not family.reads_payload]
        clear, conceal = whole, self._preparation.for_readers
        if conceal and any(family.reads_payload for family in learners):
            clear = replace(whole, groups=_prepared(conceal, whole.groups, backend))
        for family in learners:
            family.fit(clear if family.reads_payload else whole)

    @property
    def _preparation(self) -> Preparation:
        conceals = self.ignores_carrier or self.payload is not None
        return Preparation(self._equalised if self.equaliser else None, self._concealed if conceals else None)

    def _equalised(self, rows: Array, backend: Backend) -> Array:
        assert self.equaliser
        return normalise(backend.asarray(self.equaliser.equalised(rows, backend), np.complex64), backend).unit

    def _concealed(self, rows: Array, backend: Backend) -> Array:
        rows = rows[:, : self.payload]
        rows = without_carrier(rows, backend) if self.ignores_carrier else rows
        return normalise(backend.asarray(rows), backend).unit

    @property
    def _active(self) -> list[Family]:
        return [family for family in self.families if not family.stepped_aside and family.names()]

    def _is_kept(self, name: str) -> bool:
        is_wanted = self.wanted is None or name in self.wanted
        return is_wanted and not (self.ignores_carrier and name.startswith("carrier_"))

    def names(self) -> list[str]:
        return [name for family in self._active for name in family.names() if self._is_kept(name)]

    def blocks(self) -> dict[str, Block]:
        """Every column, in its block, under "family/block"."""
        blocks = {
            f"{family.name}/{name}": block._replace(names=list(filter(self._is_kept, block.names)))
            for family in self._active
            for name, block in family.blocks().items()
        }
        return {name: block for name, block in blocks.items() if block.names}

    def _first(self, *names: str) -> str | None:
        return next(filter(set(self.names()).__contains__, names), None)

    @property
    def carrier(self) -> str | None:
        """The column that measures the carrier best. Any other of its role says the same again."""
        return self._first("carrier_frequency", "carrier_offset", "carrier_estimate")

    @property
    def carrier_variance(self) -> str | None:
        """The column with the variance that noise gives each row's `carrier`."""
        return self._first("carrier_variance")

    @property
    def snr_db(self) -> str | None:
        return self._first("row_snr_db")

    @property
    def gates(self) -> list[str]:
        """Columns that pass 1 for a burst unlike those of training, on which their family's others mean nothing."""
        return [family.gate for family in self.families if family.gate and family.gate in self.names()]

    def only(self, names: Collection[str]) -> "FeatureSet":
        """Gives just these columns, in this set's order, and does no work for the others. Save the whole set."""
        families = [family.only(names) for family in self.giving(names).families]
        return replace(self, families=families, wanted=frozenset(names))

    def giving(self, names: Collection[str]) -> "FeatureSet":
        """Without the families that give none of `names`."""
        return replace(self, families=[family for family in self._active if set(names) & set(family.names())])

    def compute(self, groups: list[Rows], backend: Backend, *, host: bool) -> tuple[Array, Array]:
        """float32 [bursts, names], and each burst's `Status`."""
        values, status = compute_features(self._active, groups, backend, host=host, prepare=self._preparation)
        given = [name for family in self._active for name in family.names()]
        kept = tuple(place for place, name in enumerate(given) if self._is_kept(name))
        return take_columns(values, kept, CPU if host else backend), status

    def state(self) -> dict[str, Any]:
        return {
            "settings": asdict(self.settings),
            "families": {family.name: family.state() for family in self.families},
            "ignores_carrier": self.ignores_carrier,
            "payload": self.payload,
            "equaliser": self.equaliser and self.equaliser.state(),
        }

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> "FeatureSet":
        ignore, equalise = IGNORABLE * state["ignores_carrier"], state["equaliser"] is not None
        made = cls.make(list(state["families"]), Settings(**state["settings"]), ignore=ignore, equalise=equalise)
        for family in made.families:
            family.restore(state["families"][family.name])
        if made.equaliser:
            made.equaliser.restore(state["equaliser"])
        return replace(made, payload=state.get("payload"))


def _prepared(prepare: Prepare, groups: list[np.ndarray], backend: Backend) -> list[np.ndarray]:
    def on_host(rows: np.ndarray) -> np.ndarray:
        row_bytes = _PREPARATION_BYTES * rows.shape[1]
        return map_batches(lambda some: (prepare(some, backend),), rows, backend, row_bytes=row_bytes, host=True)[0]

    return [on_host(rows) for rows in groups]
