"""The Bayes classifier."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from .distributions.mixture import MOST_COMPONENTS
from .distributions.model import Model
from .engines import class_columns, classes, naive, streams
from .engines.binding import Bound
from .engines.options import Options
from .errors import DataError, NoRowsError
from .fitting import aligned, checked_model, columns_of, fit_rows, fit_stream
from .inputs.chunks import Stream
from .inputs.table import Observations
from .results.classifier import Classifier
from .results.fit import Fit


def _as_table(
    model: Model, whole: Observations, class_prior: Any, tied: tuple[str, ...], options: Options
) -> Classifier | None:
    if (family := naive.family_of(model, whole, tied, options)) is None:
        return None
    rows, codes, labels = classes.encoded(whole, None, len(whole.x))
    if not 1 < len(labels) <= MOST_COMPONENTS:
        return None
    probs = classes.class_probabilities(class_prior, labels, classes.class_counts(rows, codes, len(labels)))
    table = naive.fitted(family, rows, codes, probs, tied, options)
    return None if table is None else Classifier._unchecked(labels, probs, table, False)


def fit_classifier(
    model: Model,
    x: Any,
    y: Any,
    *,
    class_prior: Any = None,
    tied: Sequence[str] = (),
    data: Any = None,
    weights: Any = None,
    nan_policy: str = "raise",
    regularize: bool = False,
    start: Model | None = None,
    n_starts: int | None = None,
    max_iter: int | None = None,
    tol: float | None = None,
    accelerate: bool = True,
    rng: Any = 0,
    progress: bool | None = None,
) -> Classifier:
    """Estimate P(y), and P(x | y) with ``model`` for each class, to predict by Bayes' rule.

    ``Independent`` gives naive Bayes, ``MultivariateNormal`` QDA or with ``tied=["cov"]`` LDA, and
    ``Mixture`` a mixture for each class. Empty discrete slots get add-one smoothing, which a flat prior turns
    off.

    Args:
        y: Each row's label, or the name of a column of ``data`` or of ``x``.
        class_prior: The classes' probabilities, in sorted order or by label, or a ``Dirichlet`` over them. By
            default they are the classes' shares of the rows.
        tied: The parameters that all classes share.

    The other arguments are those of ``fit``.

    >>> clf = lk.fit_classifier(lk.Categorical(), [0, 1, 1], [0, 1, 1])
    >>> clf.predict_proba([2]).round(3)
    array([[0.333, 0.667]])
    """
    options = Options(regularize, start, n_starts, max_iter, tol, accelerate, rng, progress).checked()
    ties = (tied,) if isinstance(tied, str) else tuple(tied)
    if ties and start is not None:
        raise DataError("start= is for one class's model, so it cannot go with tied=")
    if y is None:
        raise DataError("y is None, but it must hold each row's label")
    model = classes.reusable(checked_model(model))
    stream = Stream.of(x, data, weights, nan_policy, y)
    if stream is None:
        whole = Observations(x, data, weights, nan_policy, y)
        if start is not None:
            model, whole = aligned(model, whole, start)
        elif classifier := _as_table(model, whole, class_prior, ties, options):
            return classifier
    else:
        if start is not None:
            model, stream.reader.columns = model._labelled_like(start), columns_of(start)
        streams.check_streamable(model, has_extremes=not (ties or regularize))
        whole, _, names, _ = streams.survey(stream, model)
    adapted, table = Bound.adapted(model, whole)
    rows, codes, labels = classes.encoded(whole, None, table.count())
    if not labels:
        raise NoRowsError("y has no label with a weight above 0, but a classifier needs one")
    model, joint = classes.planned(adapted, table.keys, len(labels), ties, bool(regularize))

    if joint is not None and start is None:
        if rows.omit_missing and not regularize:
            class_columns.check_present(model, table, ties, labels, rows, stream)
        if stream is not None:
            rows = streams.attached(stream, streams.ClassesJob(joint, labels, names), rows)
        dists, is_stopped = classes.fit_jointly(joint, rows, codes, options)
    else:

        def fit_class(index: int) -> Fit:
            if stream is not None:
                return fit_stream(model, stream.of_class(labels[index]), options)
            return fit_rows(
                model,
                rows.reweighted((codes == index) * (1.0 if rows.weights is None else rows.weights)),
                options,
            )

        dists, is_stopped = classes.fit_apart(labels, fit_class)
        if regularize:
            dists = class_columns.levelled(dists, table.keys, labels, rows, stream)
    counts = (
        classes.class_counts(rows, codes, len(labels))
        if stream is None
        else np.array([stream.class_weights[label] for label in labels])
    )
    return Classifier._unchecked(
        labels, classes.class_probabilities(class_prior, labels, counts), dists, is_stopped
    )
