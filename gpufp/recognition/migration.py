"""Models of format 1. They remember their training bursts' features, so today's scorer is trained from those."""

from typing import Any

import numpy as np

from gpufp.device import CPU
from gpufp.models.table import Table
from gpufp.recognition.kind_model import KindModel, Tuning, start_training, stored_features

_CLASSIFIERS = {"auto": "plda", "trees": "xgboost", "grey": "grey"}


def migrated(state: dict[str, Any], longest: int | None) -> KindModel:
    features, report, memory = stored_features(state), state["classifier"]["report"], state["memory"]
    carriers = np.full(len(memory["values"]), np.nan)
    # It keeps what it rested on, so that it names the same emitters.
    if features.carrier and any(block.endswith("/carrier") for block in report["blocks"]):
        carriers = memory["values"][:, features.names().index(features.carrier)].astype(float)
    table = Table(**memory, carriers=carriers)
    training = start_training(features, table, Tuning(), 0, report["blocks"])
    return KindModel(features, training.scorer(_CLASSIFIERS[report["rule"]], CPU), table, Tuning(), longest)
