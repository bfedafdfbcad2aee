"""scikit-learn's checks of a feature matrix, for one on either device."""

from typing import Any

import numpy as np
from sklearn.utils.validation import validate_data

from gpufp.device import Array, on_gpu, select_backend
from gpufp.errors import UsageError


def checked_matrix(estimator: Any, x: Any, *, fitting: bool, least_rows: int = 1) -> Array:
    """`x` as finite [row, column] floats, on the device that it came from. Fitting records its width."""

    def checked(matrix: Any) -> np.ndarray:
        try:
            return validate_data(
                estimator, matrix, reset=fitting, dtype=[np.float64, np.float32], ensure_min_samples=least_rows
            )
        except ValueError as problem:
            raise UsageError(str(problem)) from None

    if not on_gpu(x):
        return checked(x)
    backend = select_backend("cuda")
    x = backend.asarray(x)
    # The first rows show the type and the width, and only they need come to the host.
    dtype = checked(backend.to_host(x[:least_rows])).dtype
    if not backend.xp.isfinite(x).all():
        raise UsageError("x contains NaN or infinity. Leave those rows out")
    return backend.asarray(x, dtype)
