"""XGBoost, on rows that are shaken first: trees cut at the very edge of their data, which the least drift crosses."""

import json
import threading
from collections.abc import Callable
from importlib import import_module
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from gpufp.device import Array, Backend, cuda_major, openmp_threads
from gpufp.errors import DeviceError
from gpufp.models.table import Table, balance

_MOST_ROUNDS, _PATIENCE = 200, 4
_WORTHWHILE = 2e-3
"""The held-out log loss that further rounds must save."""
_JITTER, _COPIES = 0.3, 2
_SETTINGS: dict[str, Any] = {
    "objective": "multi:softprob",
    "tree_method": "hist",
    "max_depth": 4,
    "max_bin": 64,
    "learning_rate": 0.15,
    "min_child_weight": 4.0,
    "reg_lambda": 10.0,
    "colsample_bytree": 0.8,
}
_loading = threading.Lock()


def _xgboost() -> Any:
    try:
        return import_module("xgboost")
    except ImportError:
        raise DeviceError("this classifier needs XGBoost, which is missing. Run pip install xgboost") from None


def check_xgboost(backend: Backend) -> None:
    """Call before the features are computed, so that a build which cannot use this GPU wastes no work."""
    xgboost = _xgboost()
    if not backend.has_kernels:
        return
    major, built_for = cuda_major(), xgboost.build_info().get("CUDA_VERSION", [None])[0]
    if built_for is None:
        problem = "has no GPU support"
    elif built_for > major:
        problem = f"is built for CUDA {built_for}, and this GPU needs CUDA {major}"
    else:
        try:
            rows = xgboost.DMatrix(backend.asarray(np.eye(2), np.float32), np.arange(2), nthread=1)
            xgboost.train(_place(backend), rows, 1)
            return
        except xgboost.core.XGBoostError as failure:
            problem = f"cannot use this GPU ({' '.join(str(failure).split())[:200]})"
    build = "xgboost-cu13" if major == 13 else '"xgboost<3.4"'
    raise DeviceError(
        f"XGBoost {problem}. Run pip uninstall -y xgboost xgboost-cu13 xgboost-cpu, then pip install {build}; "
        "or use --device cpu"
    )


def _place(backend: Backend) -> dict[str, Any]:
    device = f"cuda:{backend.xp.cuda.runtime.getDevice()}" if backend.has_kernels else "cpu"
    return {"device": device, "nthread": openmp_threads()}


class Trees:
    """`raw` is the model in XGBoost's own UBJSON format."""

    def __init__(self, raw: bytes, trained_on: str, rounds: int) -> None:
        self.raw, self.trained_on, self.rounds = raw, trained_on, rounds
        self._boosters: dict[str, Any] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return Trees, (self.raw, self.trained_on, self.rounds)

    def booster(self, backend: Backend) -> Any:
        place = _place(backend)
        with _loading:
            if place["device"] not in self._boosters:
                xgboost = _xgboost()
                with threadpool_limits(1, "openmp"):
                    booster = xgboost.Booster(model_file=bytearray(self.raw))
                # Batches already run on threads of their own.
                booster.set_param(place | {"nthread": 1})
                self._boosters[place["device"]] = booster
            return self._boosters[place["device"]]

    def probabilities(self, rows: Array, backend: Backend) -> Array:
        return backend.asarray(self.booster(backend).inplace_predict(backend.asarray(rows, np.float32)))


def fit_trees(
    table: Table, scatter: np.ndarray, held_out: np.ndarray, backend: Backend, rng: np.random.Generator
) -> tuple[Callable[[], Trees], np.ndarray]:
    """A function that trains the trees on all the rows, and what trees that never saw the `held_out` rows say of them.

    Those rows decide when to stop. `scatter` is each column's, within an emitter.
    """
    xgboost, (values, emitters, *_) = _xgboost(), table
    settings = _SETTINGS | _place(backend) | {"num_class": int(emitters.max()) + 1, "seed": int(rng.integers(2**31))}
    # The trees must make cuts however few the rows are.
    settings |= {name: min(1, len(values) / 400) * _SETTINGS[name] for name in ("min_child_weight", "reg_lambda")}
    weights = balance(emitters) * len(emitters)

    def matrix(rows: np.ndarray, copies: int, jitter: float) -> Any:
        rows = np.tile(rows, copies)
        shaken = values[rows] + jitter * scatter * rng.standard_normal((len(rows), values.shape[1]))
        return xgboost.DMatrix(
            backend.asarray(shaken, np.float32), emitters[rows], weight=weights[rows] / copies, nthread=openmp_threads()
        )

    everyone, stop = np.arange(len(values)), xgboost.callback.EarlyStopping(rounds=_PATIENCE, min_delta=_WORTHWHILE)
    training, testing = matrix(np.setdiff1d(everyone, held_out), _COPIES, _JITTER), matrix(held_out, 1, 0)
    trial = xgboost.train(
        settings, training, _MOST_ROUNDS, evals=[(testing, "held_out")], callbacks=[stop], verbose_eval=False
    )
    rounds = trial.best_iteration + 1

    def trained() -> Trees:
        booster = xgboost.train(settings, matrix(everyone, _COPIES, _JITTER), rounds)
        # Asked for a GPU that it cannot use, XGBoost only warns. Its configuration tells the truth.
        device = json.loads(booster.save_config())["learner"]["generic_param"]["device"]
        return Trees(bytes(booster.save_raw("ubj")), device, rounds)

    return trained, trial.predict(testing, iteration_range=(0, rounds))
