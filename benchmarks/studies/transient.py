"""Repeats "An Improved Algorithm for Extracting Subtle Features of Radiation Source Individual Signals".

Its radios are simulated, since the study's recordings are not public. The `tyres` part needs GPUFP_DATA.
"""

import csv
import os
from argparse import Namespace
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path

import numpy as np
from sklearn.model_selection import LeaveOneGroupOut, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import gpufp
from benchmarks.measuring import print_markdown
from benchmarks.studies import pictures
from benchmarks.studies.baselines import box_dimensions, holder_coefficients
from benchmarks.studies.reporting import accuracy, run
from gpufp.features.transient_method import TransientClassifier, TransientEnvelopes
from gpufp.models.grey import GreyRelationalClassifier
from gpufp.models.pca import PCA
from gpufp.simulate import study_transients

TRAINING_SHARE = 0.4
# By SNR: each row's scaling and number of components, and its published accuracy.
PCA_ROWS = {
    np.inf: {("standard", 2): 100},
    20: {("standard", 2): 94, ("standard", 4): 99.67, ("meanised", 2): 99.67, ("meanised", 4): ""},
    18: {("standard", 2): "", ("meanised", 2): 85.32, ("meanised", 4): ""},
    16: {("standard", 2): "", ("meanised", 2): 70.24, ("meanised", 4): ""},
    14: {("standard", 2): "", ("meanised", 2): 56.82, ("meanised", 4): ""},
}
BASELINE_SNR = 20
BASELINES = {
    "Box-counting dimensions, 7": (box_dimensions, 84.26),
    "Hölder coefficients, 2": (holder_coefficients, 74.25),
}
PUBLISHED_SHARES = {(np.inf, "standard", 2): 98.59, (20, "standard", 4): 70.735, (20, "meanised", 4): 74.515}
TYRE_LEAD, TYRE_SAMPLES = 64, 512
"""The sensor's id begins about 570 samples into a burst, and must stay out of the trial."""


class Trial:
    """The radios at one SNR. The first two fifths of each one's transients are for training."""

    def __init__(self, options: Namespace, snr_db: float) -> None:
        self.device = options.device
        self.x, self.labels, _ = study_transients(options.count, snr_db=snr_db)
        self.training = np.arange(len(self.x)) % options.count < TRAINING_SHARE * options.count

    @cached_property
    def envelopes(self) -> np.ndarray:
        return TransientEnvelopes(device=self.device).fit(self.x[self.training]).transform(self.x)

    def pca(self, scaling: str, components: int) -> PCA:
        return PCA(components, scaling=scaling, device=self.device).fit(self.envelopes[self.training])

    def scores(self, scaling: str, components: int) -> np.ndarray:
        return self.pca(scaling, components).transform(self.envelopes)

    def right(self, model: object, features: np.ndarray) -> np.ndarray:
        """Whether `model` names each test transient rightly."""
        model.fit(features[self.training], self.labels[self.training])
        return model.predict(features[~self.training]) == self.labels[~self.training]

    def by_grey(self, features: np.ndarray, *, divide_by_first: bool = False) -> np.ndarray:
        return self.right(GreyRelationalClassifier(divide_by_first=divide_by_first, device=self.device), features)


def _noise(snr_db: float) -> str:
    return "None" if snr_db == np.inf else f"{snr_db} dB"


def method_tables(options: Namespace) -> None:
    shares = []

    def rows() -> Iterator[list[object]]:
        for snr, cases in PCA_ROWS.items():
            trial = Trial(options, snr)
            for (scaling, components), published in cases.items():
                pca, name = trial.pca(scaling, components), f"{scaling.capitalize()} PCA, {components}"
                scores = pca.transform(trial.envelopes)
                both_ways = (trial.by_grey(scores, divide_by_first=divide) for divide in (False, True))
                yield [_noise(snr), name, published, *map(accuracy, both_ways)]
                if theirs := PUBLISHED_SHARES.get((snr, scaling, components)):
                    shares.append([_noise(snr), name, theirs, f"{100 * pca.explained_variance_ratio_.sum():.1f}"])
            for name, (features, published) in BASELINES.items() if snr == BASELINE_SNR else ():
                values = features(trial.envelopes)
                # Their features have no common unit, which the grey degrees need.
                scaled = trial.right(make_pipeline(StandardScaler(), GreyRelationalClassifier(device="cpu")), values)
                yield [
                    _noise(snr),
                    name,
                    published,
                    *map(accuracy, (scaled, trial.by_grey(values, divide_by_first=True))),
                ]

    print_markdown("Accuracy, %", ["Noise", "Features", "Published", "Ours", "Ours, divided by the first"], rows())
    print_markdown("Variance in the components, %", ["Noise", "Features", "Published", "Ours"], shares)


def default_table(options: Namespace) -> None:
    def row(snr: float) -> list[object]:
        trial = Trial(options, snr)
        meanised = trial.by_grey(trial.scores("meanised", 2))
        default = trial.right(gpufp.Fingerprinter(device=options.device), trial.x)
        return [_noise(snr), np.sum(~meanised), np.sum(~default), accuracy(default)]

    header = ["Noise", "Errors of meanised PCA, 2", "Errors of the default", "Its accuracy, %"]
    print_markdown("The default Fingerprinter", header, map(row, (20, 18, 16, 14)))


def tyre_table(options: Namespace) -> None:
    if not os.environ.get("GPUFP_DATA"):
        print("\nThe tyre sensors are skipped: set GPUFP_DATA to the folder of real captures.")
        return
    folder = Path(os.environ["GPUFP_DATA"]) / "tpms"
    bursts = list(csv.DictReader((folder / "labels.csv").read_text().splitlines()))
    files, labels = (np.array([burst[column] for burst in bursts]) for column in ("file", "label"))
    starts = [int(burst["start"]) for burst in bursts]
    x = np.array(
        [
            gpufp.open_capture(folder / file)[start - TYRE_LEAD : start + TYRE_SAMPLES]
            for file, start in zip(files, starts, strict=True)
        ]
    )
    models = {
        f"{scaling.capitalize()} PCA, {components}": TransientClassifier(
            components, scaling=scaling, device=options.device
        )
        for scaling in ("standard", "meanised")
        for components in (2, 4)
    }
    models["Default `Fingerprinter`"] = gpufp.Fingerprinter(device=options.device)

    def rows() -> Iterator[list[object]]:
        yield ["Always the commonest sensor", f"{100 * np.unique(labels, return_counts=True)[1].max() / len(x):.1f}"]
        for name, model in models.items():
            named = cross_val_predict(model, x, labels, groups=files, cv=LeaveOneGroupOut())
            yield [name, accuracy(named == labels, files)]

    print_markdown(f"Real tyre sensors: {len(x)} bursts, each file held out in turn", ["Method", "Accuracy, %"], rows())


def draw(options: Namespace) -> None:
    trial = Trial(options, BASELINE_SNR)
    pictures.transient_waveforms(options.images / "transient-waveforms.png", trial.x[0], trial.envelopes, trial.labels)
    fitted = {scaling: trial.pca(scaling, 2) for scaling in ("standard", "meanised")}
    pictures.components(
        options.images / "transient-components.png", fitted, trial.envelopes, trial.labels, trial.training
    )


def main() -> None:
    parts = {"method": method_tables, "default": default_table, "tyres": tyre_table, "pictures": draw}
    run(__doc__, parts, count=50, count_help="transients from each radio")


if __name__ == "__main__":
    main()
