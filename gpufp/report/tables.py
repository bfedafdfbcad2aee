"""The pages of `identify` and `cluster`, made from their stored tables."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow.compute as pc
from scipy.special import betaincinv

from gpufp.models.labels import UNKNOWN
from gpufp.plot import style
from gpufp.plot.marks import cluster_name
from gpufp.recognition.recogniser import load_recogniser
from gpufp.recognition.results import Rate
from gpufp.report import charts, sections
from gpufp.report.clock import Clock
from gpufp.report.page import MOST_ROWS, write_page
from gpufp.report.tally import SNR_EDGES, Tally, VerdictTally
from gpufp.tables.parts import counts_in
from gpufp.tables.saved import SavedTable, open_table

_SNR_STEPS, _LEAST_A_STEP = 10, 12


def _job(table: SavedTable, tally: Tally, colours: dict[str, str], last: str) -> dict[str, Any]:
    manifest, heard = table.manifest, int(tally.counts.sum())
    facts = {
        "table": str(table.path),
        "files": tally.clock.names,
        "duration": tally.clock.duration,
        "heard": heard,
        "flagged": {status: count for status, count in manifest.statuses.items() if status != "ok"},
        "failures": [*manifest.failures.values()],
        "empty": manifest.empty,
        "colours": {name: colour for name, colour in colours.items() if name in tally.names},
    }
    if not heard:
        return facts
    return facts | {
        "timeline": sections.timeline(tally, colours, last),
        "excerpt": sections.excerpt(table, tally, colours),
        "frequencies": sections.frequencies(tally, colours),
        "carriers": sections.carriers(tally, colours, last),
    }


def _rate(hits: int, count: int) -> Rate:
    """With Jeffreys' 95 % interval, which needs only the counts."""
    low, high = betaincinv(hits + 0.5, count - hits + 0.5, (0.025, 0.975))
    return Rate(hits / count, min(low, hits / count), max(high, hits / count), count)


def _against_snr(hits: np.ndarray, totals: np.ndarray, label: str) -> str | None:
    """Whole decibels are pooled until a point stands for enough bursts."""
    steps = min(int(totals.sum()) // _LEAST_A_STEP, _SNR_STEPS)
    if steps < 2:
        return None
    pool = ((np.cumsum(totals) - totals / 2) * steps / totals.sum()).astype(int).clip(0, steps - 1)
    right, count, weighted = (np.bincount(pool, each) for each in (hits, totals, totals * (SNR_EDGES[:-1] + 0.5)))
    found = [_rate(int(k), int(n)) for k, n in zip(right, count, strict=True) if n]
    return charts.rates(weighted[count > 0] / count[count > 0], found, ("SNR in the burst's band (dB)", label), None)


def _score(tally: VerdictTally) -> dict[str, Any] | None:
    """Folders need not be named for emitters, so labels count only if the model knows one of them."""
    truths, counts = tally.truths(), tally.confusion[: len(tally.labels)]
    is_stranger, right = truths == tally.stranger, counts[np.arange(len(truths)), truths]
    if is_stranger.all():
        return None
    return {
        "right": int(right.sum()),
        "labelled": int(counts.sum()),
        "strangers": int(counts[is_stranger].sum()),
        "strangers_right": int(right[is_stranger].sum()),
        "confusion": sections.labels_against_names(tally, truths),
    }


def tally_verdicts(table: SavedTable, emitters: Sequence[str], threshold: float) -> VerdictTally:
    counts, newcomers = {name: table.manifest.emitters.get(name, 0) for name in (*emitters, UNKNOWN)}, Counter[str]()
    for batch in table.batches(["stranger"]):
        newcomers.update(counts_in(batch, "stranger"))
    tally = VerdictTally(counts, newcomers, Clock(table), threshold)
    for batch in table.batches():
        tally.add_verdicts(batch)
    return tally


def write_identify_report(path: Path, table_path: Path, model_path: Path, overwrite: bool) -> None:
    table, model = open_table(table_path), load_recogniser(model_path)
    summary, threshold = model.summary(), table.manifest.request["threshold"] or model.threshold
    tally = tally_verdicts(table, [str(name) for name in model.classes.tolist()], threshold)
    counts = dict(zip(tally.names, tally.counts.tolist(), strict=True))
    colours = style.colours_for(counts)
    facts = _job(table, tally, colours, UNKNOWN)
    facts.update(model=summary, model_name=str(model_path), threshold=threshold)
    facts["remarks"] = model.tracker(threshold=threshold, state=table.manifest.receiver).remarks()
    if facts["heard"]:
        for lane in facts["timeline"]["lanes"]:
            lane["confidence"] = (
                None if lane["name"] == UNKNOWN else tally.confidence[lane["numbers"]].sum() / lane["bursts"]
            )
        score, snr, new = _score(tally), tally.by_snr, tally.newcomers
        nearest = np.argsort(-tally.nearest_to_strangers, kind="stable")[:3]
        busiest = np.lexsort((-tally.by_file, -tally.strangers_by_file))[:MOST_ROWS]
        facts |= {
            "known_heard": int(np.count_nonzero(tally.counts[:-1])),
            "strangers": counts[UNKNOWN],
            "confidence": tally.confidence[:-1].sum() / (tally.counts[:-1].sum() or np.nan),
            "nearest": [(tally.names[n], int(count)) for n in nearest if (count := tally.nearest_to_strangers[n])],
            "score": score,
            "against_snr": _against_snr(snr["right"], snr["labelled"], "Right verdicts")
            if score
            else _against_snr(snr["named"], snr["bursts"], "Named as a known emitter"),
            "novelty": charts.novelty(tally.novelty, threshold),
            "drift": sections.over_time(tally, tally.sample("novelty"), colours, "Novelty", threshold=threshold),
            "newcomers": new.names and sections.timeline(new, dict.fromkeys(new.names, style.STRANGER), None),
            "by_file": [(facts["files"][n], int(tally.by_file[n]), int(tally.strangers_by_file[n])) for n in busiest],
        }
    write_page(path, "identify.html", overwrite, **facts)


def write_cluster_report(path: Path, table: SavedTable, overwrite: bool) -> None:
    found = table.manifest.notes["clustering"]
    expected = {cluster_name(number): size for number, size in enumerate(found["sizes"])}
    colours = style.colours_for(expected)
    tally = Tally(expected | {cluster_name(-1): found["strays"]}, Clock(table))
    for batch in table.batches():
        if len(batch := batch.filter(pc.is_valid(batch["x"]))):
            tally.add(batch, batch["cluster"].to_numpy() % len(tally.names), ("x", "y", "frequency", "carrier"))
    points = np.stack([tally.sample("x"), tally.sample("y")], axis=1)
    write_page(
        path,
        "cluster.html",
        overwrite,
        **_job(table, tally, colours, cluster_name(-1)),
        found=found,
        map=charts.fingerprint_map(points, tally.sample("name"), colours),
        drift=sections.over_time(tally, points[:, 0], colours, "First axis"),
        confusion=sections.labels_against_names(tally, None) if len(tally.labels) > 1 else None,
    )
