"""Regression and classification."""

from collections.abc import Hashable, Iterable
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import _check_sample_weight, check_is_fitted, column_or_1d, validate_data

from ..classifying import fit_classifier
from ..distributions.categorical import Categorical
from ..distributions.discrete import Bernoulli
from ..distributions.independent import Independent
from ..distributions.linear import Linear
from ..distributions.model import EMPTY, Model, is_linear
from ..distributions.real import Normal
from ..distributions.walk import has_labels, slots_by_row
from ..errors import DataError
from ..fitting import fit
from ..inputs.arrays import Array
from ..inputs.labels import Labelled
from ..logspace import log_softmax, softmax
from .shared import FLOATS, is_clean, linear_scores, new_rows, takes_as_is, weakly_if_needed

_NAIVE = Independent(Normal())


def _weights(sample_weight: Any, X: Any) -> Array | None:
    return None if sample_weight is None else _check_sample_weight(sample_weight, X, ensure_non_negative=True)


def _check_classes(y: Array) -> None:
    """scikit-learn's check sorts the labels, and cannot object to these kinds."""
    if y.dtype.kind not in "biuU":
        check_classification_targets(y)


def _with_columns(model: Model, keys: Iterable[Hashable], prior: Model | None) -> Any:
    """Every column is asked for, so one that equals the target is no mistake."""
    linears = {name: slot for name, slot in getattr(model, "_slots", {}).items() if is_linear(slot)}
    if not linears:
        raise DataError(
            f"model is {model!r}, but it must have a Linear slot, as lk.Poisson(rate=lk.Linear()) has"
        )
    known = [*slots_by_row(model).values(), *(slot.offset for slot in linears.values())]
    others = tuple(key for key in keys if key not in [each for each in known if isinstance(each, str)])
    linears = {
        name: slot._twin(columns=others if slot.columns is None else slot.columns)
        for name, slot in linears.items()
    }
    return model._with({**linears, **({} if prior is None else {f"{name}.coef": prior for name in linears})})


class MAPRegressor(RegressorMixin, BaseEstimator):
    """Regression under any family. It predicts each row's mean, or its median if it has no mean.

    Args:
        model: A family with ``Linear`` slots; by default ``lk.Normal(mu=lk.Linear())``.
        prior: A prior for their coefficients.

    Attributes:
        coef_, intercept_: Those of the first ``Linear`` slot, on the scale of its link.
        fit_: The ``lk.Fit``.

    >>> from likeliest.sklearn import MAPRegressor
    >>> MAPRegressor().fit([[0], [1], [2], [3]], [1, 3, 4, 8]).coef_
    array([2.2])
    """

    def __init__(self, model: Model | None = None, *, prior: Model | None = None) -> None:
        self.model, self.prior = model, prior

    def _named(self, X: Array) -> Any:
        """The columns under a frame's names, which the model's slots may use."""
        return dict(zip(self.feature_names_in_, X.T)) if hasattr(self, "feature_names_in_") else X

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        if not takes_as_is(self, X, y, "fi"):
            X, y = validate_data(self, X, y, dtype=FLOATS, y_numeric=True)
        keys = getattr(self, "feature_names_in_", range(X.shape[1]))
        model = _with_columns(Normal(Linear()) if self.model is None else self.model, keys, self.prior)
        self.fit_ = weakly_if_needed(fit, model, y, data=self._named(X), weights=_weights(sample_weight, X))
        name, params = next(name for name, slot in model._slots.items() if is_linear(slot)), self.fit_.params
        self.coef_, self.intercept_ = params[f"{name}.coef"], params[f"{name}.intercept"]
        return self

    def predict(self, X: Any) -> Array:
        if self.model is None:
            return linear_scores(self, X)
        rows = new_rows(self, X)
        dist = self.fit_.predict(self._named(rows))
        means = dist.mean()
        return np.asarray(
            means if (has_mean := np.isfinite(means)).all() else np.where(has_mean, means, dist.ppf(0.5))
        )


class MAPClassifier(ClassifierMixin, BaseEstimator):
    """Logistic regression, which is multinomial for more than two classes.

    Args:
        prior: A prior for the coefficients. ``lk.Normal(0, alpha ** -0.5)`` is scikit-learn's L2 penalty.

    >>> from likeliest.sklearn import MAPClassifier
    >>> MAPClassifier().fit([[0], [1], [2], [3]], ["a", "a", "b", "b"]).predict([[0.5]]).tolist()
    ['a']
    """

    def __init__(self, prior: Model | None = None) -> None:
        self.prior = prior

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        if not takes_as_is(self, X, y, "biu"):
            X, y = validate_data(self, X, y, dtype=FLOATS)
            _check_classes(y)
        cells = Labelled.of(y, "y")
        labels = cells.seen(None)
        self.classes_, codes = np.array(labels, y.dtype), cells.codes(labels)
        if len(self.classes_) < 2:
            raise DataError(f"y holds one class, {self.classes_[0]!r}, but a classifier needs two")
        linear = Linear(range(X.shape[1]), coef=EMPTY if self.prior is None else self.prior)
        model = (
            Bernoulli(linear)
            if len(self.classes_) == 2
            else Categorical(linear, labels=range(len(self.classes_)))
        )
        self.fit_ = weakly_if_needed(fit, model, codes, data=X, weights=_weights(sample_weight, X))
        coef, intercept = self.fit_.params.values()
        self.coef_, self.intercept_ = np.atleast_2d(coef.T), np.atleast_1d(intercept)
        return self

    def decision_function(self, X: Any) -> Array:
        scores = linear_scores(self, X)
        return np.asarray(scores[:, 0] if len(self.classes_) == 2 else scores)

    def _scores(self, X: Any) -> Array:
        scores = self.decision_function(X)
        return np.column_stack([np.zeros(len(scores)), scores]) if scores.ndim == 1 else scores

    def predict(self, X: Any) -> Array:
        scores = self.decision_function(X)
        return np.asarray(self.classes_.take(scores > 0 if scores.ndim == 1 else scores.argmax(axis=1)))

    def predict_proba(self, X: Any) -> Array:
        return np.asarray(softmax(self._scores(X), axis=1))

    def predict_log_proba(self, X: Any) -> Array:
        return np.asarray(log_softmax(self._scores(X), axis=1))


class BayesClassifier(ClassifierMixin, BaseEstimator):
    """``lk.fit_classifier`` as an estimator. Missing cells are left out.

    Args:
        model: The model of each class; by default Gaussian naive Bayes. Any other gets ``X`` as it is, so it
            may name a frame's columns and take labels.
        class_prior, tied: As in ``lk.fit_classifier``.

    >>> from likeliest.sklearn import BayesClassifier
    >>> lda = BayesClassifier(lk.MultivariateNormal(), tied=["cov"])
    >>> lda.fit([[0], [1], [4], [5]], ["a", "a", "b", "b"]).predict([[2]]).tolist()
    ['a']
    """

    def __init__(self, model: Model | None = None, *, class_prior: Any = None, tied: Any = ()) -> None:
        self.model, self.class_prior, self.tied = model, class_prior, tied

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def _rows(self, X: Any, reset: bool) -> Any:
        takes_labels = self.model is not None and has_labels(self.model)
        is_named = isinstance(getattr(self.model, "_own_keys", lambda: None)(), tuple)
        options = (
            {"skip_check_array": True}
            if takes_labels or is_named
            else {"dtype": FLOATS, "ensure_all_finite": "allow-nan"}
        )
        return validate_data(self, X, reset=reset, **options)

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        if not takes_as_is(self, X, y, "biu"):
            y = column_or_1d(validate_data(self, y=y), warn=True)
            X = self._rows(X, reset=True)
            _check_classes(y)
        model = _NAIVE if self.model is None else self.model
        options = {
            "class_prior": self.class_prior,
            "tied": self.tied,
            "weights": _weights(sample_weight, X),
            "nan_policy": "omit",
        }
        self.classifier_ = weakly_if_needed(fit_classifier, model, X, y, **options)
        self.classes_, self.class_prior_ = (
            self.classifier_.classes.astype(y.dtype),
            self.classifier_.class_prior,
        )
        return self

    def _ask(self, method: str, X: Any) -> Array:
        check_is_fitted(self)
        is_checked = is_clean(self, X) and X.size < 10_000 and not np.isinf(X).any()
        return np.asarray(getattr(self.classifier_, method)(X if is_checked else self._rows(X, reset=False)))

    def predict(self, X: Any) -> Array:
        return self._ask("predict", X).astype(self.classes_.dtype, copy=False)

    def predict_proba(self, X: Any) -> Array:
        return self._ask("predict_proba", X)

    def predict_log_proba(self, X: Any) -> Array:
        return self._ask("predict_log_proba", X)
