"""Accuracy of the default `Fingerprinter`, and its training time beside a neural network's.

python -m benchmarks.recognition [TRIAL ...]. GPUFP_DATA names the folder of real captures. `speed` and `network` need
PyTorch; `network` takes minutes, and runs only when it is named.
"""

import argparse
import os
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from importlib.util import find_spec
from itertools import combinations, product
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.metrics import adjusted_rand_score, roc_auc_score

from benchmarks.measuring import print_markdown
from benchmarks.recognition_data import LAST_EARLY_FILE, NOISES, SETTINGS, lora, moved, tyres
from gpufp import Fingerprinter, cluster, evaluate
from gpufp.device import CPU, cpu_count
from gpufp.simulate import Channel, labelled_bursts, make_emitters

DIRECTIONS = (SETTINGS, SETTINGS[::-1])
SHIFTS_PPM = (0.05, 0.1, 0.2, 0.5, 1, 2, 5)
Rows = Iterator[list[Any]]


def _lora_row(data: Path, name: str, make: Callable[[], Any]) -> list[Any]:
    row = [name]
    for noise in NOISES:
        parts = [[lora(data, setting, noise) for setting in direction] for direction in DIRECTIONS]
        wrong = [100 * np.mean(make().fit(*train).predict(test[0]) != test[1]) for train, test in parts]
        row.append(f"{np.mean(wrong):.2f} ({wrong[0]:.2f}, {wrong[1]:.2f})")
    return row


def boards(data: Path) -> Rows:
    """LoRa boards in the other setting: % wrong, as the mean (wired to room, room to wired)"""
    yield ["Model", *NOISES]
    yield _lora_row(data, "Default", Fingerprinter)
    yield _lora_row(data, "Entropies and profiles", lambda: Fingerprinter("entropies,profiles"))
    yield _lora_row(data, "Carrier ignored", lambda: Fingerprinter(ignore="carrier"))


def network(data: Path) -> Rows:
    """The network on the same trial: % wrong"""
    from benchmarks.network import Network

    yield ["Model", *NOISES]
    yield _lora_row(data, "Convolutional network", lambda: Network(cpu_count()))


def speed(data: Path) -> Rows:
    """Training on 900 LoRa bursts, on the same cores"""
    from benchmarks.network import Network

    x, labels = lora(data, "wired")
    yield ["Model", "Seconds", "CPU seconds", "Times ours"]
    ours = None
    for name, model in (("Default", Fingerprinter(device="cpu")), ("Convolutional network", Network(cpu_count()))):
        # A first small fit pays for each side's imports.
        model.fit(x[::75], labels[::75])
        start, cpu_start = time.perf_counter(), time.process_time()
        model.fit(x, labels)
        seconds, cpu_seconds = time.perf_counter() - start, time.process_time() - cpu_start
        ours = ours or seconds
        yield [f"{name}, {CPU.description}", f"{seconds:.1f}", f"{cpu_seconds:.1f}", f"{seconds / ours:.1f}"]


def strangers(data: Path) -> Rows:
    """Each LoRa board left out in turn, tested in the other setting: mean (worst board)"""
    yield ["Trained on", "ROC area", "Stranger called unknown, %", "Others called unknown, %"]
    results = {}
    for trained, tested in DIRECTIONS:
        (x, labels), (new, truth) = lora(data, trained), lora(data, tested)
        results[trained] = []
        for board in np.unique(labels):
            novelty = Fingerprinter().fit(x[labels != board], labels[labels != board]).novelty(new)
            unknown = [100 * np.mean(novelty[chosen] > 1) for chosen in (truth == board, truth != board)]
            results[trained].append([roc_auc_score(truth == board, novelty), *unknown])
    for name, rows in (results | {"Both": np.concatenate(list(results.values()))}).items():
        area, caught, wronged = np.transpose(rows)
        cells = [f"{area.mean():.3f} ({area.min():.3f})", f"{caught.mean():.1f} ({caught.min():.1f})"]
        yield [name, *cells, f"{wronged.mean():.1f} ({wronged.max():.1f})"]


def _shares(verdicts: Any, truth: np.ndarray) -> np.ndarray:
    """Per cent right, misnamed and unknown."""
    right, unknown = np.mean(verdicts == truth), np.mean(verdicts == "unknown")
    return 100 * np.array([right, 1 - right - unknown, unknown])


def _cells(shares: Any) -> list[str]:
    return [f"{abs(share):.1f}" for share in shares]


def receiver(data: Path) -> Rows:
    """LoRa boards in the other setting, with the receiver moved either way: %, mean (worst)"""
    yield ["Shift, ppm", "Six boards: right", "misnamed", "One board alone: right", "misnamed"]
    pairs = [(Fingerprinter().fit(*lora(data, trained)), *lora(data, tested)) for trained, tested in DIRECTIONS]
    rows = []
    for ppm in SHIFTS_PPM:
        together, alone = [], []
        for (model, x, boards), sign in product(pairs, (1, -1)):
            heard = moved(x, sign * ppm)
            together.append(_shares(model.identify(heard).emitter, boards))
            alone += [_shares(model.identify(heard[boards == board]).emitter, board) for board in np.unique(boards)]
        (right, wrong, _), mean = np.transpose(together), np.mean(alone, axis=0)
        rows.append([right.mean(), wrong.mean(), *mean[:2]])
        yield [
            ppm,
            f"{right.mean():.1f} ({right.min():.1f})",
            f"{wrong.mean():.1f} ({wrong.max():.1f})",
            *_cells(mean[:2]),
        ]
    yield ["Mean", *_cells(np.mean(rows, axis=0))]


def drifting(data: Path) -> Rows:
    """LoRa boards in the other setting, taking turns, while the receiver changes: %"""
    yield ["Receiver", "Right", "Misnamed", "Unknown"]
    order, time = np.arange(900).reshape(6, -1).T.ravel(), np.linspace(0, 1, 900)
    pairs = [(Fingerprinter().fit(*lora(data, trained)), *lora(data, tested)) for trained, tested in DIRECTIONS]
    for name, ppm in (("Drifts by 1 ppm", time), ("Jumps by 2 ppm halfway", 2.0 * (time > 0.5))):
        shares = [_shares(model.identify(moved(x[order], ppm)).emitter, boards[order]) for model, x, boards in pairs]
        yield [name, *_cells(np.mean(shares, axis=0))]
    shares, second = [], np.arange(900) % 2
    for trained, tested in DIRECTIONS:
        (x, boards), (new, truth) = lora(data, trained), lora(data, tested)
        model = Fingerprinter().fit(moved(x, 0.5 * second), boards, 2 * boards + second)
        shares.append(_shares(model.identify(moved(new, -0.3)).emitter, truth))
    yield ["Trained on two, 0.5 ppm apart, and heard on a third", *_cells(np.mean(shares, axis=0))]


def hardships(data: Path) -> Rows:
    """LoRa boards in the other setting: %, as the mean of both directions"""
    yield ["Training", "Right", "Misnamed", "Unknown", "Nearest is right", "Strangers called unknown"]
    results = defaultdict(list)
    for trained, tested in DIRECTIONS:
        (x, boards), (new, truth) = lora(data, trained), lora(data, tested)
        rng, wrong = np.random.default_rng(0), boards.copy()
        wrong[rng.choice(len(x), len(x) // 50, replace=False)] += rng.integers(1, 6, len(x) // 50)
        first = np.arange(len(x)) % 150 < 10
        models = [
            ("Default", Fingerprinter().fit(x, boards)),
            ("Carrier ignored", Fingerprinter(ignore="carrier").fit(x, boards)),
            ("2 % wrong labels", Fingerprinter().fit(x, wrong % 6)),
            ("Each board's first ten bursts", Fingerprinter().fit(x[first], boards[first])),
        ]
        for pair in combinations(range(6), 2):
            some = np.isin(boards, pair)
            models.append(("Each pair of boards", Fingerprinter().fit(x[some], boards[some])))
        for name, model in models:
            verdicts, known = model.identify(new), np.isin(truth, model.classes_)
            caught = [] if known.all() else [100 * np.mean(verdicts.emitter[~known] == "unknown")]
            nearest = 100 * np.mean(verdicts.nearest[known] == truth[known])
            results[name].append([*_shares(verdicts.emitter[known], truth[known]), nearest, *caught])
    for name, rows in results.items():
        yield [name, *_cells(np.mean(rows, axis=0)), ""][:6]


def arrays(data: Path) -> Rows:
    """Cut bursts of other kinds, trained on the known half: %"""
    yield ["Set", "Nearest is right", "Right", "Misnamed", "Unknown"]
    for name in ("can", "wifi-30", "wifi-places", "ft8"):
        known, later = (np.load(data / "arrays" / f"{name}-{part}.npz") for part in ("known", "later"))
        model = Fingerprinter().fit(known["x"], known["labels"], known["groups"])
        shares = _shares(model.identify(later["x"]).emitter, later["labels"])
        yield [name, *_cells([100 * model.score(later["x"], later["labels"]), *shares])]


def weak() -> Rows:
    """Four simulated emitters trained at 20 dB, for five draws of the emitters: %"""
    yield ["Heard at, dB", "Right", "Misnamed", "Unknown"]
    fleets = [make_emitters(4, seed=seed) for seed in range(5)]
    models = [Fingerprinter().fit(*labelled_bursts(fleet, bursts=50)) for fleet in fleets]
    for snr_db in (30, 20, 10, 5):
        heard = [labelled_bursts(fleet, bursts=50, seed=1, channel=Channel(snr_db=snr_db)) for fleet in fleets]
        shares = [
            _shares(model.identify(x).emitter, labels) for model, (x, labels, _) in zip(models, heard, strict=True)
        ]
        yield [snr_db, *_cells(np.mean(shares, axis=0))]


def sensors(data: Path) -> Rows:
    """Tyre sensors from 512 samples, trained on earlier files and tested on later ones: right"""
    yield ["Starts", f"Files up to {LAST_EARLY_FILE}", "Each sensor's earlier half"]
    for name, jitter, seeds in (("As labelled", 0, 1), ("Up to 8 samples off", 8, 5), ("Up to 32 samples off", 32, 5)):
        right: list[list[bool]] = [[], []]
        for seed in range(seeds):
            x, labels, files = tyres(data, jitter, seed)
            middles = np.array([np.median(np.unique(files[labels == label])) for label in labels])
            for hits, early in zip(right, (files <= LAST_EARLY_FILE, files <= middles), strict=True):
                hits.extend(
                    Fingerprinter().fit(x[early], labels[early], files[early]).predict(x[~early]) == labels[~early]
                )
        yield [name, *(f"{sum(hits)} of {len(hits)}" for hits in right)]


def clusters(data: Path) -> Rows:
    """One LoRa setting without labels: adjusted Rand index (clusters)"""
    yield ["Setting", "HDBSCAN", "k-means, told 6"]
    for setting in SETTINGS:
        x, labels = lora(data, setting)
        results = cluster(x), cluster(x, emitters=6)
        yield [setting, *(f"{adjusted_rand_score(labels, each.labels):.2f} ({each.emitters})" for each in results)]


def moving() -> Rows:
    """20 simulated emitters, with Doppler and echoes for each recording: % right on new recordings; chance is 5"""
    yield ["Waveform", "SNR, dB", "Default", "Carrier ignored", "Its mean confidence", "Strangers, others unknown"]
    emitters = make_emitters(40)
    for waveform, snr_db in (("iridium", 20), ("iridium", 10), ("qpsk", 20), ("qpsk", 10)):
        options: dict[str, Any] = {"waveform": waveform, "channel": Channel(snr_db=snr_db, multipath=0.2, doppler=1)}
        training = labelled_bursts(emitters[:20], bursts=10, recordings=4, **options)
        x, labels, _ = labelled_bursts(emitters, bursts=5, recordings=10, seed=1, **options)
        known = np.isin(labels, training.labels)
        plain, blind = (Fingerprinter(ignore=ignore).fit(*training).identify(x) for ignore in ((), "carrier"))
        shares = [each[known].mean() for each in (plain.nearest == labels, blind.nearest == labels, blind.confidence)]
        unknown = ", ".join(f"{100 * np.mean(blind.emitter[chosen] == 'unknown'):.1f}" for chosen in (~known, known))
        yield [waveform, snr_db, *(f"{100 * share:.1f}" for share in shares), unknown]


def identical() -> Rows:
    """6 identical simulated emitters, each recording with its own echoes: what evaluate reports"""
    yield ["Recordings of each", "Split", "Accuracy, %", "Chance, %"]
    for recordings in (1, 6):
        bursts = labelled_bursts(
            make_emitters(6, spread=0), bursts=90 // recordings, recordings=recordings, channel=Channel(multipath=0.3)
        )
        result = evaluate(*bursts, snrs_db=())
        accuracy = "{:.1f} ({:.1f} to {:.1f})".format(*(100 * share for share in (result.accuracy, *result.interval)))
        yield [recordings, result.split, accuracy, f"{100 * result.chance:.1f}"]


REAL = {
    trial.__name__: trial
    for trial in (boards, strangers, receiver, drifting, hardships, arrays, sensors, clusters, speed, network)
}
SIMULATED = {trial.__name__: trial for trial in (weak, moving, identical)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("trials", nargs="*", metavar="TRIAL", help=", ".join(REAL | SIMULATED))
    names = parser.parse_args().trials or [name for name in REAL | SIMULATED if name != "network"]
    if strange := set(names) - set(REAL | SIMULATED):
        parser.error(f"no trial is named {strange.pop()}")
    for name in names:
        if name in SIMULATED:
            rows = SIMULATED[name]()
        elif not os.environ.get("GPUFP_DATA"):
            print(f"\nSkipped {name}: set GPUFP_DATA to the folder of real captures")
            continue
        elif name in ("speed", "network") and not find_spec("torch"):
            print(f"\nSkipped {name}: it needs PyTorch (pip install torch)")
            continue
        else:
            rows = REAL[name](Path(os.environ["GPUFP_DATA"]))
        print_markdown(str((REAL | SIMULATED)[name].__doc__), next(rows), rows)


if __name__ == "__main__":
    main()
