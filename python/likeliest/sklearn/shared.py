"""What the estimators share."""

from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted, validate_data

from ..errors import ConvergenceError, NoEstimateError
from ..inputs.arrays import Array

#: The core reads either without a copy.
FLOATS = [np.float64, np.float32]


def weakly_if_needed(fit: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
    try:
        return fit(*arguments, **options)
    except (NoEstimateError, ConvergenceError):
        return fit(*arguments, **options, regularize=True)


def new_rows(estimator: Any, X: Any, **options: Any) -> Array:
    check_is_fitted(estimator)
    rows: Array = validate_data(estimator, X, reset=False, dtype=FLOATS, **options)
    return rows
