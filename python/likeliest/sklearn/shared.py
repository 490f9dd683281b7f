"""What the estimators share."""

from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted, validate_data

from .. import _likeliest as core
from ..distributions.coefficients import affine
from ..errors import ConvergenceError, NoEstimateError
from ..inputs.arrays import Array, as_numbers

#: The core reads either without a copy.
FLOATS = [np.float64, np.float32]


def weakly_if_needed(fit: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
    try:
        return fit(*arguments, **options)
    except NoEstimateError, ConvergenceError:
        return fit(*arguments, **options, regularize=True)


def is_clean(estimator: Any, X: Any) -> bool:
    """Whether scikit-learn's checks, which outlast a small prediction, could only object to a cell's
    value."""
    known = vars(estimator)
    return (
        type(X) is np.ndarray
        and X.dtype in FLOATS
        and X.size > 0
        and X.shape[1:] == (known.get("n_features_in_"),)
        and "feature_names_in_" not in known
    )


def takes_as_is(estimator: Any, X: Any, y: Any, kinds: str) -> bool:
    """Whether scikit-learn's checks, which outlast a small fit, would pass these training rows unchanged. If
    so this records their width, as those do. ``kinds`` are the dtypes that y may have."""
    is_plain = (
        type(X) is type(y) is np.ndarray
        and X.dtype in FLOATS
        and y.dtype.kind in kinds
        and X.ndim == 2
        and y.shape == X.shape[:1]
        and 0 < X.size < 10**6
        and not hasattr(estimator, "feature_names_in_")
        and np.isfinite(X).all()
        and np.isfinite(y).all()
    )
    if is_plain:
        estimator.n_features_in_ = X.shape[1]
    return bool(is_plain)


def new_rows(estimator: Any, X: Any) -> Array:
    check_is_fitted(estimator)
    if is_clean(estimator, X) and X.size < 10_000 and np.isfinite(X).all():
        return np.asarray(X)
    return np.asarray(validate_data(estimator, X, reset=False, dtype=FLOATS))


def linear_scores(estimator: Any, X: Any) -> Array:
    """A cell that is not finite shows in its row's score, so clean rows are read only once."""
    rows = X if is_clean(estimator, X) and hasattr(estimator, "coef_") else new_rows(estimator, X)
    scores = affine(as_numbers(rows, "X"), np.atleast_2d(estimator.coef_), estimator.intercept_)
    if not core.lies_within(scores, -np.inf, np.inf):
        new_rows(estimator, X)
    return scores if estimator.coef_.ndim == 2 else scores[:, 0]
