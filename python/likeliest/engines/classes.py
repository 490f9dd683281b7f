"""One model for each class of rows."""

from collections.abc import Callable, Hashable, Mapping
from typing import Any

import numpy as np

from ..distributions.categorical import Categorical
from ..distributions.compositions import Dirichlet
from ..distributions.independent import filled
from ..distributions.leaf import Leaf
from ..distributions.mixture import Mixture
from ..distributions.model import EMPTY, Model
from ..distributions.positive import Beta, Gamma
from ..distributions.rows import RowModel
from ..distributions.scalar import Scalar
from ..errors import DataError, NoEstimateError
from ..inputs.arrays import Array, require, show
from ..inputs.labels import Labelled
from ..inputs.table import Keys, Observations, Table
from ..results.fit import Fit
from .binding import Bound
from .grouped import mapped, slots_by_row
from .options import Options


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
    labels = cells.seen(weights) if labels is None else labels
    codes = cells.codes(labels, np.nan)
    if np.isnan(codes.sum()):
        is_idle = rows.omit_missing or (False if weights is None else weights == 0)
        require(~np.isnan(codes) | is_idle, codes, "y", 'missing values need nan_policy="omit"')
        rows = rows.reweighted(np.where(np.isnan(codes), 0.0, 1.0 if weights is None else weights))
    return rows, codes, labels


def class_counts(rows: Observations, codes: Array, classes: int) -> Array:
    places = codes if rows.weights is None else np.nan_to_num(codes)
    return np.bincount(places.astype(np.intp), rows.weights, classes).astype(float)


def class_probabilities(class_prior: Any, labels: Keys, counts: Array) -> Array:
    if isinstance(class_prior, Mapping):
        if set(class_prior) != set(labels):
            raise DataError(
                f"class_prior names {show(list(class_prior))}, but the classes are {show(labels)}"
            )
        class_prior = [class_prior[label] for label in labels]
    try:
        slot = Categorical(EMPTY if class_prior is None else class_prior, labels=labels)._slots["probs"]
    except DataError as error:
        raise DataError(f"class_prior does not suit the classes {show(labels)}: {error}") from None
    if isinstance(slot, np.ndarray):
        return slot
    mass = np.maximum(counts + (0 if slot is EMPTY else slot.params["alpha"] - 1), 0)
    return np.asarray(mass / mass.sum())


def smoothed(model: Model, keys: Keys) -> Any:
    """The model with one more count in each cell of its empty discrete slots."""

    def smooth(family: Any) -> Any:
        slots, name = family._slots, type(family).__name__
        if slots.get("probs") is EMPTY:
            width = len(family._labels) if isinstance(family, Categorical) else widths[id(family)]
            return family._with({"probs": Dirichlet(np.full(width, 2.0))})
        if isinstance(family, Scalar) and family._is_discrete and slots.get("p") is EMPTY:
            return family._with({"p": Beta(2, 2)})
        if slots.get(mean := {"Poisson": "rate", "NegativeBinomial": "mean"}.get(name)) is EMPTY:
            # The mode is (count + 1) / exposure.
            return family._with({mean: Gamma(2, rate=1e-12 * np.mean(slots.get("exposure", 1)))})
        return family

    components = model.components if isinstance(model, Mixture) else [model]
    widths = {id(part): len(own) for component in components for part, own, _ in component._factors(keys)}
    return mapped(model, smooth)


def with_open_total(family: Model) -> Model:
    """A Multinomial whose rows bring their own totals keeps none of them."""
    return family._with({"n": 1.0}) if getattr(family, "_has_open_total", False) else family


def check_reusable(model: Model) -> Model:
    for name, slot in slots_by_row(model).items():
        if isinstance(slot, str | np.ndarray):
            raise DataError(
                f"{name} is given row by row, but a classifier's model must also serve for new rows"
            )
    return model


def is_joint(model: Any, keys: Keys, tied: tuple[str, ...]) -> bool:
    """Whether all classes are fitted in one pass, as the components of a mixture whose labels are known."""
    parts = [] if isinstance(model, Mixture) else [factor.model for factor in model._factors(keys)]
    is_flat = bool(parts) and all(isinstance(part, Leaf) for part in parts)
    if tied and not is_flat:
        raise DataError(
            "tied= shares parameters among the classes, which a model that holds a Mixture cannot do"
        )
    return is_flat and (
        bool(tied)
        or all(not isinstance(part, Scalar) or part._compiled_model.is_summarised for part in parts)
    )


def joint_model(model: Model, classes: int, tied: tuple[str, ...]) -> Mixture:
    return Mixture([model] * classes, weights=np.full(classes, 1 / classes), tied=tied)


def bound_jointly(model: Mixture, rows: Observations, codes: Array, regularize: bool = False) -> Bound:
    bound = Bound.of(model, rows, regularize)
    return bound._replace(data=(*bound.data[:4], codes, bound.data[5]))


def _without_rows(dist: Any) -> Any:
    own = mapped(dist, with_open_total)
    names = getattr(dist, "_column_names", None)
    return own._remembering(names) if names else own


def fit_jointly(model: Mixture, rows: Observations, codes: Array, options: Options) -> list[Model]:
    bound = bound_jointly(model, rows, codes, options.regularize)
    values = bound.layout.unpack(bound.compiled.fit_classes(bound.data, options.settings()))
    dists = [filled(part, f"{index}.", values) for index, part in enumerate(bound.model.components)]  # type: ignore[attr-defined]
    return [_without_rows(dist._named(bound.table) if isinstance(dist, RowModel) else dist) for dist in dists]


def fit_apart(labels: Keys, fit_class: Callable[[int], Fit]) -> list[Model]:
    dists = []
    for index, label in enumerate(labels):
        try:
            fit = fit_class(index)
            if fit.loglik == np.inf:
                raise NoEstimateError(
                    "a column is constant. Tie its width, give it a prior, or pass regularize=True"
                )
        except NoEstimateError as error:
            raise NoEstimateError(f"in the class {label!r}, {error}") from None
        dists.append(_without_rows(fit.dist))
    return dists
