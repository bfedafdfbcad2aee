"""Repeats "Signal fingerprint feature extraction and recognition method for communication satellite"."""

from argparse import Namespace
from collections.abc import Iterator
from functools import cache

import numpy as np
from xgboost import XGBClassifier

import gpufp
from benchmarks.measuring import print_markdown
from benchmarks.studies import pictures
from benchmarks.studies.baselines import ceemd_denoise, lms_denoise
from benchmarks.studies.reporting import accuracy, mean, run
from gpufp.simulate import LabelledBursts, study_qpsk

SNRS = (-1, -2, -3)
ALPHAS = tuple(tenths / 10 for tenths in range(11, 21))
SWEEP_SNR = -1
TRAINING_SEED, TEST_SEED = 1, 2

PUBLISHED_ENTROPIES = {
    "Clean signal": (4.9926, 5.1281, 4.8643),
    "Noisy": (5.4416, 5.4050, 5.3781),
    "CEEMD denoising": (5.4316, 5.3897, 5.3546),
    "LMS filtering": (5.3424, 5.2935, 5.3264),
    "k-means denoising": (5.0744, 5.1505, 5.0902),
}
# Each feature's column of `gpufp.entropies`, and the options that make it.
FEATURES = {
    "plain map": (0, {"clusters": 1}),
    "k-means map": (0, {}),
    "plain direct": (1, {"order": 1}),
    "FLOC direct": (1, {}),
    "plain power": (1, {"order": 1, "estimator": "power"}),
    "FLOC power": (1, {"estimator": "power"}),
}
# Each row's features, and its published accuracies. The last two part FLOC's effect from the estimator's.
TRIALS = {
    "Plain bispectrum": (("plain direct",), (66.7, 33.3, 66.7)),
    "Plain SPWVD": (("plain map",), (100, 100, 66.7)),
    "Both, plain": (("plain map", "plain direct"), (33.3, 33.3, 66.7)),
    "FLOC bispectrum": (("FLOC power",), (79.62, 92.59, 94.44)),
    "k-means SPWVD with FLOC bispectrum": (("k-means map", "FLOC power"), (92.59, 96.29, 98.14)),
    "`power` estimator without FLOC": (("plain power",), None),
    "`direct` estimator with FLOC": (("FLOC direct",), None),
}
SWEEP = {
    "Bispectrum, no FLOC": ("plain power",),
    "Bispectrum, FLOC": ("FLOC power",),
    "With k-means SPWVD, no FLOC": ("k-means map", "plain power"),
    "With k-means SPWVD, FLOC": ("k-means map", "FLOC power"),
}
SNR_COLUMNS = [column for snr in SNRS for column in (f"{snr} dB, published", "ours")]


def singular_value_entropies(options: Namespace, snr_db: float) -> dict[str, np.ndarray]:
    """Of the device with 32 samples a symbol. Every method denoises the same segments."""
    clean, noisy = (
        study_qpsk(options.count, snr_db=snr, seed=TEST_SEED).x[options.count :] for snr in (np.inf, snr_db)
    )
    signals_and_clusters = (clean, 1), (noisy, 1), (ceemd_denoise(noisy), 1), (lms_denoise(noisy), 1), (noisy, 2)
    return {
        name: gpufp.entropies(x, clusters=clusters, device=options.device)[:, 0]
        for name, (x, clusters) in zip(PUBLISHED_ENTROPIES, signals_and_clusters, strict=True)
    }


def entropy_table(options: Namespace) -> None:
    found = [singular_value_entropies(options, snr) for snr in SNRS]
    rows = [
        [name, *(cell for theirs, ours in zip(published, found, strict=True) for cell in (theirs, mean(ours[name])))]
        for name, published in PUBLISHED_ENTROPIES.items()
    ]
    published = [
        dict(zip(PUBLISHED_ENTROPIES, column, strict=True)) for column in np.array([*PUBLISHED_ENTROPIES.values()]).T
    ]
    gaps = [f"{_gap_closed(column):.0%}" for pair in zip(published, found, strict=True) for column in pair]
    print_markdown("Singular value entropy, bits", ["", *SNR_COLUMNS], [*rows, ["Gap closed by k-means", *gaps]])


def _gap_closed(entropies: dict[str, np.ndarray]) -> float:
    clean, noisy, denoised = (entropies[name].mean() for name in ("Clean signal", "Noisy", "k-means denoising"))
    return (noisy - denoised) / (noisy - clean)


class Trial:
    """One kind of noise: `count` test segments from each device, and half as many to train on."""

    def __init__(self, options: Namespace, snr_db: float, alpha: float = 2.0) -> None:
        self.device = options.device
        self.training = study_qpsk(options.count // 2, snr_db=snr_db, alpha=alpha, seed=TRAINING_SEED)
        self.test = study_qpsk(options.count, snr_db=snr_db, alpha=alpha, seed=TEST_SEED)
        self.feature = cache(self._feature)

    def _feature(self, name: str) -> np.ndarray:
        column, settings = FEATURES[name]
        return gpufp.entropies(np.r_[self.training.x, self.test.x], device=self.device, **settings)[:, column]

    def by_xgboost(self, features: tuple[str, ...]) -> np.ndarray:
        """Whether each test segment is named rightly."""
        training, test = np.split(np.column_stack([self.feature(name) for name in features]), [len(self.training.x)])
        trees = XGBClassifier(n_estimators=100, max_depth=3, learning_rate=0.1).fit(training, _numbers(self.training))
        return trees.predict(test) == _numbers(self.test)

    def by_default(self) -> np.ndarray:
        model = gpufp.Fingerprinter(device=self.device).fit(*self.training)
        return model.predict(self.test.x) == self.test.labels


def _numbers(bursts: LabelledBursts) -> np.ndarray:
    return np.unique(bursts.labels, return_inverse=True)[1]


def accuracy_table(options: Namespace) -> None:
    trials = [Trial(options, snr) for snr in SNRS]

    def rows() -> Iterator[list[object]]:
        for name, (features, published) in TRIALS.items():
            pairs = zip(published or [""] * len(SNRS), trials, strict=True)
            yield [name, *(cell for theirs, trial in pairs for cell in (theirs, accuracy(trial.by_xgboost(features))))]

    print_markdown("Accuracy, %", ["Features", *SNR_COLUMNS], rows())


def alpha_sweep(options: Namespace) -> None:
    trials = (Trial(options, SWEEP_SNR, alpha) for alpha in ALPHAS)
    right = [[trial.by_xgboost(features) for features in SWEEP.values()] for trial in trials]
    rows = ([alpha, *map(accuracy, row)] for alpha, row in zip(ALPHAS, right, strict=True))
    print_markdown(f"Accuracy, %, in alpha-stable noise at {SWEEP_SNR} dB", ["Alpha", *SWEEP], rows)


def default_table(options: Namespace) -> None:
    published = dict(zip(SNRS, TRIALS["k-means SPWVD with FLOC bispectrum"][1], strict=True))

    def rows() -> Iterator[list[object]]:
        for snr, theirs in published.items():
            yield [
                f"Gaussian, {snr} dB",
                theirs,
                np.ceil((100 + theirs) * 5) / 10,
                accuracy(Trial(options, snr).by_default()),
            ]
        for alpha in (1.8, 1.5, 1.1):
            yield [f"Alpha {alpha}, {SWEEP_SNR} dB", "", "", accuracy(Trial(options, SWEEP_SNR, alpha).by_default())]

    print_markdown(
        "Accuracy, %, of the default Fingerprinter", ["Noise", "Published", "Half its errors", "Default"], rows()
    )


def draw(options: Namespace) -> None:
    pictures.qpsk_waveforms(options.images / "satellite-waveforms.png", options.device)
    pictures.bispectra(options.images / "satellite-bispectrum.png", options.device)


def main() -> None:
    parts = {
        "entropy": entropy_table,
        "accuracy": accuracy_table,
        "alpha": alpha_sweep,
        "default": default_table,
        "pictures": draw,
    }
    run(__doc__, parts, count=1000, count_help="test segments from each device")


if __name__ == "__main__":
    main()
