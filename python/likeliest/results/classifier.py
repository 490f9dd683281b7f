"""Bayes' rule over one distribution for each class."""

import functools
import itertools
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from ..distributions.categorical import Categorical
from ..distributions.class_table import ClassTable, is_matrix
from ..distributions.independent import Independent
from ..distributions.leaf import Leaf
from ..distributions.mixture import Mixture
from ..distributions.model import Model, frozen
from ..errors import DataError
from ..inputs.arrays import Array, as_numbers, require
from ..logspace import log_softmax, logsumexp, softmax
from ..storage import Saveable
from .text import Report, Reported, entries, number, shortened

_MOST_SHOWN_CLASSES, _MOST_SHOWN_NUMBERS = 8, 40


def _log_density(dist: Any, x: Any) -> Array:
    """Of the cells that are there. An unseen label counts as missing."""
    if not isinstance(dist, Independent) or _is_flat(dist):
        mixture = dist if isinstance(dist, Mixture) else _joined([dist], np.ones(1))
        return np.asarray(logsumexp(mixture._evaluate(x, "joint"), axis=-1))
    table, shape = dist._table(x)
    total = sum(
        _log_density(part, {key: table.raw(key) for key in keys} if part._event_ndim else table.raw(keys[0]))
        for part, keys, _ in dist._factors(table.keys)
    )
    return np.asarray(total if shape is None else np.reshape(total, shape))


def _is_flat(dist: Model) -> bool:
    return isinstance(dist, Leaf) or (
        isinstance(dist, Independent) and all(map(_is_flat, dist._by_column().values()))
    )


def _joined(dists: Sequence[Any], weights: Array) -> Any:
    names = getattr(dists[0], "_column_names", None)
    mixture = Mixture(list(dists), weights=weights)
    return mixture._remembering(names) if names else mixture


class Classifier(Reported, Saveable):
    """What ``lk.fit_classifier`` returns. Predictions use the cells of a row that are there, and count a
    label that was never seen as missing.

    >>> clf = lk.fit_classifier(lk.Normal(), [1, 2, 3, 7, 8, 9], ["low"] * 3 + ["high"] * 3)
    >>> clf.classes.tolist(), clf.dists[0].mean().item()
    (['high', 'low'], 8.0)
    """

    def __init__(
        self, labels: Sequence[Hashable], class_prior: Any, dists: Sequence[Model], is_stopped: bool = False
    ) -> None:
        #: Whether ``max_iter`` ran out before some class's fit had converged.
        self.is_stopped = bool(is_stopped)
        self._prior = Categorical(class_prior, labels=labels)
        self.dists = tuple(dists)
        if len(self.dists) != len(labels):
            raise DataError(f"there are {len(labels)} classes, but {len(self.dists)} distributions")
        forms = [{name: np.shape(value) for name, value in dist.params.items()} for dist in self.dists]
        if any(form != forms[0] for form in forms):
            raise DataError("the classes' distributions must have parameters of the same names and shapes")

    @classmethod
    def _unchecked(
        cls,
        labels: tuple[Hashable, ...],
        probs: Array,
        dists: Sequence[Model] | ClassTable,
        is_stopped: bool,
    ) -> Classifier:
        """For what a fit found. The checks would take a fifth of a small fit's time."""
        classifier, probs.flags.writeable = object.__new__(cls), False
        classifier._prior = Categorical()._twin(labels=labels, _slots={"probs": probs})
        classifier.is_stopped = is_stopped
        if isinstance(dists, ClassTable):
            classifier._class_table = dists
        else:
            classifier.dists = tuple(dists)
        return classifier

    @functools.cached_property
    def dists(self) -> tuple[Model, ...]:
        """The distribution of the rows in each class, in the order of ``classes``."""
        assert self._class_table is not None
        return self._class_table.dists()

    @functools.cached_property
    def _class_table(self) -> ClassTable | None:
        return ClassTable.of(self.dists, self.class_prior)

    def _saved(self) -> tuple[str, tuple[Any, ...]]:
        return "Classifier", (
            list(self._prior._labels),
            self.class_prior,
            list(self.dists),
            *[True] * self.is_stopped,
        )

    @functools.cached_property
    def classes(self) -> Array:
        """The sorted labels."""
        classes = self._prior._as_array()
        classes.flags.writeable = False
        return classes

    @property
    def class_prior(self) -> Array:
        """P(y) for each class."""
        probs: Array = self._prior.params["probs"]
        return probs

    @functools.cached_property
    def _mixture(self) -> Mixture | None:
        """The classes as components, which the core evaluates in one pass."""
        return _joined(self.dists, self.class_prior) if all(map(_is_flat, self.dists)) else None

    def _in_one_pass(self, x: Any, output: str) -> Array | None:
        if (
            is_matrix(x)
            and self._class_table
            and (found := self._class_table.evaluate(x, output)) is not None
        ):
            return found
        return None if self._mixture is None else self._mixture._evaluate(x, output)

    def _joint(self, x: Any) -> Array:
        if (joint := self._in_one_pass(x, "joint")) is not None:
            return np.asarray(joint)
        with np.errstate(divide="ignore"):
            log_prior: Array = np.log(self.class_prior)
        return np.asarray(np.stack([_log_density(dist, x) for dist in self.dists], axis=-1) + log_prior)

    def _checked(self, result: Array, first: Array) -> Array:
        if np.isnan(first.sum()):
            row = ", ".join(map(str, np.argwhere(np.isnan(np.atleast_1d(first)))[0]))
            raise DataError(f"x[{row}] is impossible under every class, so it has no probabilities")
        return result

    def predict_proba(self, x: Any) -> Array:
        """P(y | x): one column for each class."""
        if (probs := self._in_one_pass(x, "responsibilities")) is None:
            probs = softmax(self._joint(x), axis=-1)
        return self._checked(probs, probs[..., 0])

    def predict_log_proba(self, x: Any) -> Array:
        """ln P(y | x), which keeps the probabilities that would underflow."""
        logs = log_softmax(self._joint(x), axis=-1)
        return self._checked(logs, logs[..., 0])

    def predict(self, x: Any, costs: Any = None) -> Any:
        """The likeliest class of each row, or with ``costs[true, predicted]``, that of least expected
        cost."""
        if costs is not None:
            matrix = np.asarray(frozen(as_numbers(costs, "costs"), "costs"))
            if matrix.shape != (len(self.classes),) * 2:
                raise DataError(
                    f"costs has shape {matrix.shape}, but it must be classes by classes, "
                    f"{(len(self.classes),) * 2}"
                )
            require(np.isfinite(matrix), matrix, "costs", "it must be finite")
            return self.classes[(self.predict_proba(x) @ matrix).argmin(axis=-1)]
        if (best := self._in_one_pass(x, "component")) is None:
            return self.classes[self.predict_log_proba(x).argmax(axis=-1)]
        return self.classes[self._checked(best, best).astype(np.intp)]

    def logpdf(self, x: Any) -> Any:
        """The log of the evidence P(x), which is low for a row unlike any class."""
        return logsumexp(self._joint(x), axis=-1)

    def _report(self) -> Report:
        """One column for each of the first classes, and one row for each of the first parameters."""
        params = [dist.params for dist in self.dists[:_MOST_SHOWN_CLASSES]]
        numbers = list(itertools.islice(entries(params[0], self.dists[0]), _MOST_SHOWN_NUMBERS + 1))
        rows = [["P(y)", *map(number, self.class_prior[: len(params)])]] + [
            [shortened(label, 40), *(number(np.asarray(own[name])[index]) for own in params)]
            for name, index, label in numbers[:_MOST_SHOWN_NUMBERS]
        ]
        left_out = [f"{len(self.dists) - len(params):,} more classes"] * (len(self.dists) > len(params))
        left_out += ["more parameters"] * (len(numbers) > _MOST_SHOWN_NUMBERS)
        return Report(
            [
                f"Classifier of {len(self.dists):,} classes, each {type(self.dists[0]).__name__}"
                + ": stopped" * self.is_stopped
            ],
            ["", *(shortened(label, 20) for label in self._prior._labels[: len(params)])],
            rows,
            [f"dists has {' and '.join(left_out)}"] if left_out else [],
        )
