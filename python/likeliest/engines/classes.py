"""One model for each class of rows."""

import functools
from collections.abc import Callable, Hashable
from typing import Any

import numpy as np

from ..distributions.categorical import Categorical
from ..distributions.compositions import Dirichlet
from ..distributions.independent import Independent
from ..distributions.leaf import Leaf
from ..distributions.linear import has_linear
from ..distributions.mixture import Mixture
from ..distributions.model import EMPTY, Factor, Model, Values
from ..distributions.multivariate_normal import MultivariateNormal
from ..distributions.positive import Beta, Gamma, LogNormal
from ..distributions.rows import RowModel
from ..distributions.scalar import Scalar
from ..distributions.walk import families, mapped, slots_by_row, with_open_total
from ..errors import DataError, NoEstimateError
from ..inputs.arrays import Array, require, show
from ..inputs.labels import Labelled
from ..inputs.table import Keys, Observations, Table
from ..results.fit import Fit
from .binding import Bound
from .options import Options

#: A penalty of (ln θ / 3)² / 2. It lifts the mean of n zeros to about 1 / n.
_NEAR_ONE = LogNormal(9, 3)
#: Each class's distribution, and whether ``max_iter`` stopped the search for any.
Found = tuple[list[Model], bool]


def class_cells(rows: Observations) -> Labelled:
    table = Table(rows.classes, "y", as_column=isinstance(rows.classes, list | tuple))
    if len(table.keys) != 1:
        raise DataError(f"y has {len(table.keys)} columns, but it must hold one label for each row")
    return table.labels(table.keys[0])


def encoded(
    rows: Observations, labels: tuple[Hashable, ...] | None, count: int
) -> tuple[Observations, Array, Keys]:
    """The rows without those that lack a class, the code of each one's class, and the classes."""
    cells, weights = class_cells(rows), rows.weights
    if len(cells.indices) != count:
        raise DataError(f"y has {len(cells.indices)} labels, but {rows.name} has {count} rows")
    rows.check_length(count)
    if weights is not None:
        require((weights >= 0) & (weights < np.inf), weights, "weights", "it must be finite and not negative")
    labels = cells.seen(weights) if labels is None else labels
    codes = cells.codes(labels, np.nan)
    if codes.dtype.kind == "f" and np.isnan(codes.sum()):
        is_idle = rows.omit_missing or (False if weights is None else weights == 0)
        require(~np.isnan(codes) | is_idle, codes, "y", 'missing values need nan_policy="omit"')
        rows = rows.reweighted(np.where(np.isnan(codes), 0.0, 1.0 if weights is None else weights))
    return rows, codes, labels


def class_counts(rows: Observations, codes: Array, classes: int) -> Array:
    places = codes if rows.weights is None else np.nan_to_num(codes)
    return np.bincount(places.astype(np.intp, copy=False), rows.weights, classes).astype(float)


def class_probabilities(class_prior: Any, labels: Keys, counts: Array) -> Array:
    if class_prior is None:
        return np.asarray(counts / counts.sum())
    if hasattr(class_prior, "keys"):
        class_prior = dict(class_prior)
        if set(class_prior) != set(labels):
            raise DataError(
                f"class_prior names {show(list(class_prior))}, but the classes are {show(labels)}"
            )
        class_prior = [class_prior[label] for label in labels]
    try:
        slot = Categorical(class_prior, labels=labels)._slots["probs"]
    except DataError as error:
        raise DataError(f"class_prior does not suit the classes {show(labels)}: {error}") from None
    if isinstance(slot, np.ndarray):
        return slot
    mass = np.maximum(counts + (0 if slot is EMPTY else slot.params["alpha"] - 1), 0)
    return np.asarray(mass / mass.sum())


def smoothed(model: Model, keys: Keys) -> Any:
    """The model with one more count in each cell of its empty discrete slots."""

    def smooth(family: Any) -> Any:
        slots, name = family._slots, type(getattr(family, "model", family)).__name__
        if slots.get("probs") is EMPTY:
            width = len(family._labels) if isinstance(family, Categorical) else widths[id(family)]
            return family._with({"probs": Dirichlet(np.full(width, 2.0))})
        if not (isinstance(family, Scalar) and family._is_discrete):
            return family
        if slots.get("p") is EMPTY and family._form.domains["p"][:2] == (0, 1):
            return family._with({"p": Beta(2, 2)})
        if name == "Poisson" and slots["rate"] is EMPTY:
            # The mode is (count + 1) / exposure.
            return family._with({"rate": Gamma(2, rate=1e-12 * slots.get("exposure", 1))})
        if name == "NegativeBinomial" and slots["mean"] is EMPTY:
            # Its likelihood falls so slowly with the mean that one more count would let the mean run away.
            return family._with({key: _NEAR_ONE for key in ("mean", "size") if slots[key] is EMPTY})
        return family

    components = model.components if isinstance(model, Mixture) else [model]
    widths = {id(part): len(own) for component in components for part, own, _ in component._factors(keys)}
    return mapped(model, smooth)


@functools.lru_cache(maxsize=16)
def _first_equal(model: Model) -> Model:
    """A model that stays the same object keeps its compiled forms, which cost more than a small fit."""
    return model


def reusable(model: Model) -> Any:
    """The model, if it can serve for new rows."""
    if has_linear(model):
        raise DataError(
            "the model has a Linear slot, but a classifier models the predictors themselves; for logistic "
            "regression, use lk.fit(lk.Categorical(lk.Linear()), y, data=x)"
        )
    parts = families(model)
    for name, slot in (item for part in parts for item in slots_by_row(part).items()):
        if isinstance(slot, str | np.ndarray):
            raise DataError(
                f"{name} is given row by row, but a classifier's model must also serve for new rows"
            )
    is_plain = all(type(part) is MultivariateNormal or getattr(part, "_is_built_in", False) for part in parts)
    return _first_equal(model) if is_plain else model


def _is_joint(model: Any, keys: Keys, tied: tuple[str, ...], regularize: bool) -> bool:
    """Whether all classes are fitted in one pass, as the components of a mixture whose labels are known."""
    parts = [] if isinstance(model, Mixture) else [factor.model for factor in model._factors(keys)]
    is_flat = bool(parts) and all(isinstance(part, Leaf) for part in parts)
    if tied and not is_flat:
        raise DataError(
            "tied= shares parameters among the classes, which a model that holds a Mixture cannot do"
        )
    # Weak priors take their scales from all the classes.
    return is_flat and (
        bool(tied)
        or regularize
        or all(not isinstance(part, Scalar) or part._compiled_model.is_summarised for part in parts)
    )


def planned(
    model: Model, keys: Keys, classes: int, tied: tuple[str, ...], regularize: bool
) -> tuple[Any, Mixture | None]:
    """One class's smoothed model, and the model of all classes if they are fitted together."""
    plans: dict[Hashable, tuple[Any, Mixture | None]] = vars(model).setdefault("_compiled_plans", {})
    if (key := (keys, classes, tied, regularize)) not in plans:
        own, joint = smoothed(mapped(model, with_open_total), keys), None
        if _is_joint(own, keys, tied, regularize):
            joint = Mixture([own] * classes, weights=np.full(classes, 1 / classes), tied=tied)
        plans[key] = own, joint
    return plans[key]


def bound_jointly(model: Mixture, rows: Observations, codes: Array, regularize: bool = False) -> Bound:
    bound = Bound.of(model, rows, regularize)
    return bound._replace(data=(*bound.data[:4], codes, bound.data[5]))


def _without_rows(dist: Any) -> Any:
    own = mapped(dist, with_open_total)
    names = getattr(dist, "_column_names", None)
    return own._remembering(names) if names else own


def _estimated(model: Model, factors: list[Factor], prefix: str, values: Values) -> Any:
    """One class's distribution. Numbers from the core need no checks."""
    parts, slots = [], {}
    for part, _, own in factors:
        if isinstance(part, Scalar):
            found = {name: values.get(prefix + own + name, slot) for name, slot in part._slots.items()}
            parts.append(part._with_unchecked(found))
        else:
            parts.append(with_open_total(part._filled(prefix + own, values)))
        for name, slot in parts[-1]._slots.items():
            slots[own + name] = slot
    if isinstance(model, Independent):
        return model._twin(parts=dict(zip(model._by_column(), parts)), _slots=slots)
    return parts[0]


def fit_jointly(model: Mixture, rows: Observations, codes: Array, options: Options) -> Found:
    bound = bound_jointly(model, rows, codes, bool(options.regularize))
    theta, is_stopped = bound.compiled.fit_classes(bound.data, options.settings())
    values = bound.layout.unpack(theta)
    dists = [
        _estimated(model.components[0], factors, f"{index}.", values)
        for index, factors in enumerate(bound.layout.factors)
    ]
    return [dist._named(bound.table) if isinstance(dist, RowModel) else dist for dist in dists], is_stopped


def fit_apart(labels: Keys, fit_class: Callable[[int], Fit]) -> Found:
    dists, is_stopped = [], False
    for index, label in enumerate(labels):
        try:
            fit = fit_class(index)
            if fit.loglik == np.inf:
                raise NoEstimateError(
                    "a column is constant. Tie its width, give it a prior, or pass regularize=True"
                )
        except (DataError, NoEstimateError) as error:
            raise type(error)(f"in the class {label!r}, {error}") from None
        dists.append(_without_rows(fit.dist))
        is_stopped |= fit.status == "stopped"
    return dists, is_stopped
