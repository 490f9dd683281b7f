"""Maximum-likelihood and MAP fits, and single steps of EM."""

import contextlib
from collections.abc import Hashable
from typing import Any

import numpy as np

from .distributions.independent import Independent
from .distributions.linear import has_linear
from .distributions.mixture import Mixture
from .distributions.model import Model
from .distributions.rows import RowModel
from .distributions.scalar import Scalar
from .distributions.vector import check_simplex
from .engines import streams
from .engines.binding import Bound, table_of
from .engines.columns import AlikeColumnsFit, BlocksFit, ColumnsFit
from .engines.jobs import Job
from .engines.linear import LinearFit
from .engines.mixture import MixtureFit
from .engines.options import DEFAULTS, Options
from .engines.scalar import ScalarFit
from .engines.summary import UnsummarisedError, has_histogram, has_statistics, summarised
from .errors import DataError, NoEstimateError
from .inputs.arrays import as_numbers, show
from .inputs.chunks import ONE_SHOT, Stream
from .inputs.table import Keys, Observations
from .results.fit import Fit


def fit(
    model: Model,
    x: Any,
    *,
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
) -> Fit:
    """Estimate the model's empty slots by maximum likelihood, and those that hold a prior by MAP.

    Args:
        model: A family, or a model built from families.
        x: The rows: an array, a list, a tensor, a column, a frame, ``Censored``, ``Chunks`` or a Dask
            collection.
        data: A frame or matrix whose columns ``x``, ``weights`` and the slots may name, and which holds the
            predictors of ``Linear`` slots.
        weights: Frequencies: a whole number stands for that many copies of its row.
        nan_policy: ``"omit"`` leaves missing cells out of the likelihood.
        regularize: Put a weak prior, scaled to the data, on each empty slot that could run away.
        start: A distribution of the model's form, in place of the built-in starts.
        n_starts: How many starts a mixture tries; by default, as many as the problem turns out to need.
        max_iter: Stop after this many iterations, with the status ``"stopped"``.
        tol: The gain in the objective that may be left. Zero never stops early.
        accelerate: If false, each iteration on a mixture is one plain EM step.
        rng: A seed or generator for a mixture's starts.
        progress: Show a long fit's progress; by default only in a terminal or notebook.

    Raises:
        DataError: The data or an option breaks a requirement.
        NoEstimateError: There is no maximum, not even on an edge.
        ConvergenceError: The solver gave up.

    >>> round(lk.fit(lk.Normal(mu=lk.Normal(0, 1), sigma=0.7), [2.0]).params["mu"], 3)
    1.342
    """
    given = (regularize, start, n_starts, max_iter, tol, accelerate, rng, progress)
    try:
        is_default = given == DEFAULTS
    except ValueError:  # An array among the options has no single truth value.
        is_default = False
    options = DEFAULTS if is_default else Options(*given).checked()
    if (
        type(x) is not np.ndarray or weights is not None or not (data is None or type(data) is np.ndarray)
    ) and (stream := Stream.of(x, data, weights, nan_policy)):
        return fit_stream(checked_model(model), stream, options)
    rows = Observations(x, data, weights, nan_policy)
    if options.start is not None and isinstance(model, Model):
        model, rows = aligned(model, rows, options.start)
    return fit_rows(model, rows, options)


def columns_of(given: Model) -> Keys | None:
    return given._column_names if isinstance(given, RowModel) and not given._own_keys() else None


def aligned(model: Model, rows: Observations, given: Model) -> tuple[Any, Observations]:
    """The model and its rows with the labels and the order of columns that a distribution was fitted with."""
    return model._labelled_like(given), rows.matched(columns_of(given))


def fit_rows(model: Model, rows: Observations, options: Options) -> Fit:
    if isinstance(model, Scalar) and (model._compiled_is_plain or not has_linear(model)):
        return ScalarFit(model, rows, options)
    if has_linear(model):
        return LinearFit(model, rows, options)
    if isinstance(model, Independent):
        return AlikeColumnsFit.of(model, rows, options) or ColumnsFit(model, rows, options, fit_rows)
    return MixtureFit(fittable(model), rows, options)


def fit_stream(model: Model, stream: Stream, options: Options) -> Fit:
    """One pass if the rows have sufficient statistics. Otherwise a survey, and one pass for each
    iteration."""
    streams.check_by_name(model)
    if options.start is not None:
        model, stream.reader.columns = model._labelled_like(options.start), columns_of(options.start)
    # Weak priors on a covariance are scaled by the rows themselves.
    is_summarised = has_statistics(model) and not (options.regularize and model._event_ndim)
    if is_summarised or has_histogram(model):
        with contextlib.suppress(UnsummarisedError):
            return summarised(model, stream).fitted(options)
    streams.check_streamable(model)
    rows, surveyed, names, digests = streams.survey(stream, model)
    if is_summarised and isinstance(model, Scalar) and rows.vector()[1] is None:
        # The censored chunk that ended the first pass did not come again.
        raise DataError(ONE_SHOT)
    constant = streams.constant_parts(model, rows) if isinstance(model, Independent) else {}
    if isinstance(model, Independent) and (apart := _fit_apart(model, constant, stream, rows, options)):
        return apart
    surveyed = streams.with_labels(surveyed, rows)
    model = streams.with_open_columns(surveyed, model, rows)
    whole = streams.attached(stream, Job(surveyed, names), rows, digests)
    if isinstance(model, Independent):
        result = _fit_together(model, rows, whole, options, bool(constant))
    else:
        result = fit_rows(model, whole, options)
    result.model = streams.without_sample(result.model, model)
    return result


def _fit_together(
    model: Independent, sample: Observations, whole: Observations, options: Options, has_constant: bool
) -> Fit:
    """All columns climb in the same passes, from their own fits to the sample."""

    def climb(regularize: bool) -> Fit:
        start = options.start
        with contextlib.suppress(NoEstimateError):
            start = start or fit_rows(model, sample, options._replace(regularize=regularize)).dist
        return MixtureFit(model, whole, options._replace(start=start))

    try:
        return climb(options.regularize)
    except NoEstimateError:
        if not has_constant or options.regularize or options.start is not None:
            raise
    # The sample put a column on an edge at which other rows may be impossible. Weak priors keep it off.
    return climb(True)


def _fit_apart(
    model: Independent, constant: dict[Hashable, Model], stream: Stream, rows: Observations, options: Options
) -> Fit | None:
    """Constant columns from their statistics, and then the others: no joint climb reaches ``sigma = 0``."""
    parts = streams.parts_of(model, rows)
    summed = {key: part for key, part in constant.items() if has_statistics(part)}
    if len(summed) in (0, len(parts)):
        return None
    blocks = Independent(summed), Independent({key: parts[key] for key in parts if key not in summed})
    fits = [
        fit_stream(block, stream, options._replace(start=streams.start_within(options.start, block)))
        for block in blocks
    ]
    weight = streams.total_weight(model, stream) if rows.omit_missing else fits[0].n
    return BlocksFit(parts, fits, table_of(model, rows), weight, options)


def fittable(model: Any) -> RowModel:
    if isinstance(model, RowModel):
        return model
    if isinstance(model, type) and issubclass(model, Model):
        raise DataError(f"model is the class {model.__name__}; call it, as in lk.{model.__name__}()")
    parts = model.values() if isinstance(model, dict) else model if isinstance(model, list | tuple) else ()
    if any(isinstance(part, Model) for part in parts):
        raise DataError("model holds several models; give them to lk.compare, lk.Mixture or lk.Independent")
    if hasattr(model, "__len__") and not isinstance(model, str | Model):
        raise DataError(
            f"model is a {type(model).__name__}, but the model comes first: lk.fit(lk.Normal(), x)"
        )
    raise DataError(f"model is {show(model)}, but it must be a model of rows such as lk.Normal()")


def checked_model(model: Any) -> Model:
    return model if isinstance(model, Scalar) else fittable(model)


def _mixture(model: Any, name: str) -> Mixture:
    if not isinstance(model, Mixture):
        raise DataError(f"{name} is {show(model)}, but it must be a Mixture")
    return model


def em_step(
    model: Mixture,
    x: Any,
    current: Mixture,
    *,
    data: Any = None,
    weights: Any = None,
    nan_policy: str = "raise",
) -> tuple[Mixture, float]:
    """One plain EM step for ``model`` from ``current``: the next distribution, and ``current``'s
    log-likelihood.

    The components keep their order.

    >>> current = lk.Mixture([lk.Normal(0, 1), lk.Normal(50, 1)], weights=[0.5, 0.5])
    >>> lk.em_step(lk.Mixture(lk.Normal(), k=2), [1, 3, 51, 55], current)[0].components
    (Normal(mu=2.0, sigma=1.0), Normal(mu=53.0, sigma=2.0))
    """
    model, rows = aligned(
        _mixture(model, "model"), Observations(x, data, weights, nan_policy), _mixture(current, "current")
    )
    bound = Bound.of(model, rows)
    theta, loglik = bound.compiled.em_step(bound.data, bound.theta_of(current, "current", rows))
    return bound.distribution(bound.layout.unpack(theta)), loglik


def elbo(dist: Mixture, x: Any, responsibilities: Any) -> float:
    """The bound that EM climbs: Σ r (ln weight + ln density − ln r).

    It is at most ``dist.loglik(x)``, and equals it at ``dist.responsibilities(x)``.

    >>> dist = lk.Mixture([lk.Normal(0, 1), lk.Normal(3, 1)], weights=[0.5, 0.5])
    >>> lk.elbo(dist, [0, 3], [[0.5, 0.5], [0.5, 0.5]]) < dist.loglik([0, 3])
    True
    """
    joint = _mixture(dist, "dist")._evaluate(x, "joint")
    shares = as_numbers(responsibilities, "responsibilities").astype(float, copy=False)
    if shares.shape != joint.shape:
        raise DataError(
            f"responsibilities has shape {shares.shape}, but it must be rows by components, {joint.shape}"
        )
    check_simplex(shares, "responsibilities")
    with np.errstate(divide="ignore", invalid="ignore"):
        return float(np.sum(shares * (joint - np.log(shares)), where=shares > 0))
