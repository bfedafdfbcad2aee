"""Accuracy of the default `Fingerprinter`, and its training time beside a neural network's.

python -m benchmarks.recognition [TRIAL ...]. GPUFP_DATA names the folder of real captures. `speed` and `network` need
PyTorch; `network` and `thousands` take minutes, and run only when they are named.
"""

import argparse
import os
import resource
import time
import warnings
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from importlib.util import find_spec
from itertools import combinations, product
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from sklearn.metrics import adjusted_rand_score, roc_auc_score

from benchmarks.measuring import print_markdown
from benchmarks.recognition_data import LAST_EARLY_FILE, MODULATIONS, NOISES, SETTINGS, addressed, lora, moved, tyres
from gpufp import Fingerprinter, cluster, evaluate, identify, train, vote
from gpufp.device import CPU, cpu_count
from gpufp.errors import GpufpNotice
from gpufp.jobs.clusters import cluster_files
from gpufp.simulate import Channel, labelled_bursts, make_emitters
from gpufp.tables.saved import open_table

DIRECTIONS = (SETTINGS, SETTINGS[::-1])
SHIFTS_PPM = (0.05, 0.1, 0.2, 0.5, 1, 2, 5)
Rows = Iterator[list[Any]]


def _lora_row(data: Path, name: str, make: Callable[[], Any]) -> list[Any]:
    row = [name]
    for noise in NOISES:
        parts = [[lora(data, setting, noise) for setting in direction] for direction in DIRECTIONS]
        wrong = [100 * np.mean(make().fit(*known).predict(test[0]) != test[1]) for known, test in parts]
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


def _by_file(table: Path, column: str) -> tuple[np.ndarray, np.ndarray, dict[str, np.ndarray]]:
    """Each file's folder, which names its emitter; the commonest value of `column` in it; and the table's columns."""
    columns = {name: np.array(values, object) for name, values in open_table(table).read().to_pydict().items()}
    files = np.unique(columns["file"])
    commonest = [Counter(columns[column][columns["file"] == file]).most_common(1)[0][0] for file in files]
    return np.array([Path(file).parent.name for file in files]), np.array(commonest, object), columns


def captures(data: Path) -> Rows:
    """Whole captures through train and identify, by each later file's vote (by its commonest verdict): % of files"""
    yield ["Set", "Files", "Right", "Misnamed", "Unknown", "Left-out emitter unknown"]
    for name in ("thermometers", "fleet"):
        known, later = sorted((data / "ism" / name / "known").glob("*/*")), data / "ism" / name / "later"
        labels = {file: file.parent.name for file in known}
        truth = np.array([file.parent.name for file in sorted(later.glob("*/*"))])

        def verdicts(left_out: str, tested: Path, labels: dict[Path, str] = labels) -> np.ndarray:
            """[file, way of counting]. A file that gave no row is unknown."""
            with TemporaryDirectory() as folder:
                for file, label in labels.items():
                    if label != left_out:
                        (Path(folder) / "known" / label).mkdir(parents=True, exist_ok=True)
                        (Path(folder) / "known" / label / file.name).symlink_to(file)
                identify(train(Path(folder) / "known").model, tested, Path(folder) / "verdicts")
                _, commonest, rows = _by_file(Path(folder) / "verdicts", "emitter")
            votes = vote(rows["nearest"], rows["emitter"], rows["confidence"].astype(float), rows["file"])
            found = {
                Path(file).resolve(): pair for file, *pair in zip(votes.group, votes.emitter, commonest, strict=True)
            }
            files = sorted(file.resolve() for file in tested.rglob("*.cu8"))
            return np.array([found.get(file, ["unknown"] * 2) for file in files], object)

        voted, commonest = (_shares(column, truth) for column in verdicts("", later).T)
        caught = 100 * np.mean(
            np.concatenate([verdicts(each, later / each) for each in np.unique(truth)]) == "unknown", axis=0
        )
        pairs = [*zip(voted, commonest, strict=True), caught]
        yield [name, len(truth), *(f"{abs(one):.1f} ({abs(other):.1f})" for one, other in pairs)]


def crowds(data: Path) -> Rows:
    """Clusters among many emitters: adjusted Rand index"""
    yield ["Bursts", "Emitters", "Clusters", "Index"]
    x, labels, _ = labelled_bursts(80, bursts=12)
    found = cluster(x)
    yield ["Simulated, 12 of each", 80, found.emitters, f"{adjusted_rand_score(labels, found.labels):.2f}"]
    with TemporaryDirectory() as folder:
        cluster_files(data / "ism" / "fleet", Path(folder) / "clusters")
        truth, commonest, rows = _by_file(Path(folder) / "clusters", "cluster")
    longest = [
        max(zip(rows["length"][own], rows["cluster"][own], strict=True))[1]
        for own in np.unique(rows["file"])[:, None] == rows["file"]
    ]
    for name, labels in (("longest burst", longest), ("commonest cluster", commonest)):
        index = adjusted_rand_score(truth, list(labels))
        yield [f"`ism/fleet`, by each file's {name}", len(set(truth)), rows["cluster"].max() + 1, f"{index:.2f}"]


def forgers() -> Rows:
    """Four simulated radios that each send their address: %"""
    yield ["Modulation", "Identical radios: nearest is right", "named", "Distinct radios: right", "Forger passes"]
    emitters = np.arange(200) % 4
    for name in MODULATIONS:
        addresses = np.random.default_rng(0).integers(2, size=(4, 32))
        model = Fingerprinter().fit(addressed(name, addresses[emitters], 0 * emitters, 0), emitters)
        identical = model.identify(addressed(name, addresses[emitters], 0 * emitters, 1))
        model = Fingerprinter().fit(addressed(name, addresses[emitters], emitters, 0), emitters)
        honest = model.identify(addressed(name, addresses[emitters], emitters, 1))
        victims = (emitters + 1 + np.arange(200) // 4 % 3) % 4
        passes = [
            model.identify(addressed(name, addresses[victims[own]], emitters[own], 2)).emitter == victims[own]
            for own in emitters == np.arange(4)[:, None]
        ]
        outcomes = identical.nearest == emitters, identical.emitter != "unknown", honest.emitter == emitters, passes
        yield [name, *_cells(100 * np.mean(each) for each in outcomes)]


def thousands() -> Rows:
    """2,000 simulated emitters of 10 bursts"""
    yield ["CPU seconds to train", "Peak memory of the process, MiB", "Nearest is right, %"]
    x, labels, _ = labelled_bursts(2000, bursts=10)
    start, model = time.process_time(), Fingerprinter(device="cpu").fit(x, labels)
    seconds, peak = time.process_time() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10
    yield [f"{seconds:.0f}", f"{peak:,}", *_cells([100 * model.score(*labelled_bursts(2000, bursts=1, seed=1)[:2])])]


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
    for trial in (
        boards,
        strangers,
        receiver,
        drifting,
        hardships,
        captures,
        arrays,
        sensors,
        clusters,
        crowds,
        speed,
        network,
    )
}
SIMULATED = {trial.__name__: trial for trial in (weak, forgers, moving, identical, thousands)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("trials", nargs="*", metavar="TRIAL", help=", ".join(REAL | SIMULATED))
    names = parser.parse_args().trials or [name for name in REAL | SIMULATED if name not in ("network", "thousands")]
    warnings.simplefilter("ignore", GpufpNotice)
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
