"""What training found, as JSON values and in words."""

from collections import Counter
from typing import TYPE_CHECKING, Any

import numpy as np

from gpufp.models.carriers import Carriers
from gpufp.models.trees import Trees
from gpufp.recognition.kind_model import KindModel
from gpufp.recognition.tracker import describe_shift

if TYPE_CHECKING:
    from gpufp.recognition.recogniser import Recogniser

_MOST_LISTED = 3
_WITNESS = 0.5
"""How far from guessing to perfect the other features must get, to be said to back the carrier up."""


def summarise(model: "Recogniser") -> dict[str, Any]:
    names, kinds = model.classes.tolist(), list(model.kinds.values())
    says = np.array([len(kind.emitters) for kind in kinds]) / len(model.known.numbers)
    shares: Counter[str] = Counter()
    for kind, say in zip(kinds, says.tolist(), strict=True):
        each = zip(kind.used_names, kind.scorer.report["importances"], strict=True)
        shares.update({name: say * share for name, share in each if share})
    leaky = sorted({number for kind in kinds for number in kind.emitters[np.array(kind.scorer.report["leaky"], bool)]})
    trees = [kind.scorer.decider for kind in kinds if isinstance(kind.scorer.decider, Trees)]
    mislabelled = [
        {"label": names[label], "looks_like": names[other] if other >= 0 else None, "bursts": bursts}
        for label, other, bursts in model.mislabelled
    ]
    facts = {
        "method": model.options["method"],
        "ignore": list(model.options["ignore"]),
        "equalise": bool(model.options["equalise"]),
        "emitters": [{"name": name, "bursts": int(count)} for name, count in zip(names, model.counts, strict=True)],
        "bursts": int(model.counts.sum()),
        "families": _families(kinds, shares),
        "kinds": [_kind(number, kind, names) for number, kind in model.kinds.items()],
        "validation": {
            "accuracy": float(says @ [kind.scorer.report["accuracy"] for kind in kinds]),
            "chance": 1 / len(names),
            "leaky": bool(leaky),
            "leaky_emitters": [names[number] for number in leaky],
        },
        "importances": dict(shares.most_common()),
        "xgboost": {"device": trees[0].trained_on, "rounds": trees[0].rounds} if trees else None,
        "mislabelled": mislabelled,
    }
    findings = [
        f"kind {number}: " * (len(kinds) > 1) + sentence
        for number, kind in model.kinds.items()
        for sentence in _findings(kind)
    ]
    return facts | {"findings": findings + _of_mislabelled(mislabelled)}


def _families(kinds: list[KindModel], shares: Counter[str]) -> list[dict[str, Any]]:
    """For each family that was on offer, whether it is in use, and why not. A kind that uses it speaks for it."""
    rows: dict[str, dict[str, Any]] = {}
    for kind in kinds:
        scored = _scored(kind)
        for family in kind.features.families:
            blocks = [
                {"name": name.partition("/")[2], "used": bool(scored & set(block.names))}
                | {"accuracy_alone": kind.scorer.report["alone"].get(name)}
                for name, block in kind.features.blocks().items()
                if name.startswith(f"{family.name}/") and block.role != "condition"
            ]
            used = any(block["used"] for block in blocks)
            reason = family.stepped_aside or (None if used else "it added too little on held-out bursts")
            row = {"name": family.name, "used": used, "stepped_aside": bool(family.stepped_aside), "reason": reason}
            names = {
                name
                for each in kinds
                for one in each.features.families
                if one.name == family.name
                for name in one.names()
            }
            row |= {"share": float(sum(shares[name] for name in sorted(names))), "blocks": blocks} | family.describe()
            rows[family.name] = max(
                rows.get(family.name, row), row, key=lambda it: (it["used"], not it["stepped_aside"])
            )
    return list(rows.values())


def _scored(kind: KindModel) -> set[str]:
    scorer = kind.scorer
    carrier = scorer.conditions[: int(scorer.carriers.span.any())]
    return {kind.used_names[column] for column in (*scorer.projection.columns, *scorer.decided, *carrier)}


def _kind(number: int, kind: KindModel, names: list[Any]) -> dict[str, Any]:
    carriers, report = kind.scorer.carriers, kind.scorer.report
    uses_carrier = bool(carriers.span.any())
    return {
        "kind": number,
        "emitters": [names[each] for each in kind.emitters],
        "classifier": report["classifier"],
        "accuracy": report["accuracy"],
        "accuracy_without_carrier": report["accuracy_without_carrier"],
        "carrier_unit": "Hz" if kind.tuning.rate else "cycles a sample",
        "carriers": carriers.centre.tolist() if uses_carrier else None,
        "drift_borne": _borne(carriers) if uses_carrier else None,
        "hopping": [names[each] for each in kind.emitters[carriers.spacing > 0]],
    }


def _borne(carriers: Carriers) -> float:
    """How far a typical emitter's carrier can move before the carrier speaks against it."""
    moves = np.geomspace(0.1, 100, 200)[:, None] * carriers.drift + carriers.reach
    return float(np.median(np.where(carriers.ratios(carriers.centre + moves) >= 0.2, moves, 0).max(axis=0)))


def _findings(kind: KindModel) -> list[str]:
    carriers, report, scored = kind.scorer.carriers, kind.scorer.report, _scored(kind)
    blocks = kind.features.blocks().items()
    families = {
        name.partition("/")[0]: 1 for name, each in blocks if each.role == "evidence" and scored & set(each.names)
    }
    count, others = len(kind.emitters), ", ".join(families)

    def amount(value: float) -> str:
        return describe_shift(value, bool(kind.tuning.rate), float(np.median(carriers.centre))).lstrip("+")

    if not carriers.span.any():
        found = [f"the model rests on {others or 'nothing: no feature tells these emitters apart'}"]
    else:
        found = [f"the model rests on the carrier{f' and on {others}' if others else ' alone'}"]
        if count > 1 and others:
            found[0] += f"; without the carrier, {report['accuracy_without_carrier']:.0%} of held-out bursts are right"
        if count > 1 and report["accuracy_without_carrier"] < _WITNESS + (1 - _WITNESS) / count:
            found[0] += ". A stranger on a known emitter's frequency may pass for it"
        found.append(
            f"an emitter's carrier may drift by about {amount(_borne(carriers))} before that counts against it"
        )
    if hopping := int(np.count_nonzero(carriers.spacing)):
        found.append(f"{hopping:,} of {count:,} emitters hop among channels {amount(carriers.spacing.max())} apart")
    if report["receivers"]:
        found.append(f"the recordings' receivers differ by up to {amount(report['receivers'])}, which is corrected")
    if isinstance(trees := kind.scorer.decider, Trees):
        found.append(f"XGBoost names the emitters, with {trees.rounds:,} rounds on {trees.trained_on}")
    return found


def _of_mislabelled(mislabelled: list[dict[str, Any]]) -> list[str]:
    if not mislabelled:
        return []
    total = sum(each["bursts"] for each in mislabelled)
    listed = [
        f"{each['bursts']:,} of {each['label']} like "
        + ("no one" if each["looks_like"] is None else str(each["looks_like"]))
        for each in mislabelled[:_MOST_LISTED]
    ]
    more = ", ..." * (len(mislabelled) > _MOST_LISTED)
    return [f"left out as mislabelled: {total:,} burst{'s' * (total > 1)} ({', '.join(listed)}{more})"]
