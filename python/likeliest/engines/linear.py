"""Fits of models with ``Linear`` slots."""

import functools
import itertools
import math
from typing import Any

import numpy as np

from .. import _likeliest as core
from ..distributions.categorical import Categorical
from ..distributions.coefficients import check_centred, packed
from ..distributions.design import Design
from ..distributions.form import Domain
from ..distributions.linear import Linear
from ..distributions.model import EMPTY, Model, Values, is_free
from ..distributions.real import Laplace
from ..distributions.walk import angles
from ..errors import ConvergenceError, DataError, NoEstimateError
from ..inputs.arrays import Array, require, show
from ..inputs.table import Observations
from ..results.bootstrap import resampled_weights
from ..results.fit import Fit, Outcome
from ..results.text import distinct_texts
from ..results.uncertainty import Element, Uncertainty
from .binding import bind, table_of, theta_of
from .options import Options, values_of

#: The coefficients of all classes and slots together.
_MOST_COEFFICIENTS = 10**7


class BoundLinear:
    """A regression and its rows, ready for the core. ``family`` is the model with its ``Linear`` slots
    empty."""

    def __init__(self, model: Any, rows: Observations) -> None:
        self.model, self.classes, self.family, labels, upper = model, 1, None, None, None
        if isinstance(model, Categorical):
            table = table_of(model, rows)
            if len(table.keys) != 1:
                model._adapted(table, table.keys, rows)
            labels = table.labels(table.keys[0])
            y = labels.codes(tuple(labels.values))
            rows.check_length(len(y))
        else:
            linears = {name: EMPTY for name, slot in model._slots.items() if type(slot) is Linear}
            self.family, (y, upper, *_) = bind(model._with(linears), rows)
        self.design = design = Design(model, rows.table, rows.named, len(y))
        if labels is None or all(isinstance(value, int | float) for value in labels.values):
            design.check_not_response(
                y if labels is None else np.array(labels.values, float)[labels.indices], labels
            )
        else:
            design.check_not_response(np.full(len(y), np.inf), labels)
        weights = rows.weights
        if rows.omit_missing and (gaps := design.gaps() | np.isnan(y)).any():
            weights = np.where(gaps, 0.0, 1.0 if weights is None else weights)
        design.complete(weights)
        if labels is not None:
            self.model = model._adapted(table, table.keys, rows.reweighted(weights))
            y, self.classes = (
                labels.known_codes(self.model.labels, rows.name, weights),
                len(self.model.labels),
            )
            require(
                ~np.isnan(y) | (False if weights is None else weights == 0),
                y,
                rows.name,
                'missing values need nan_policy="omit"',
            )
            if self.classes < 2:
                raise NoEstimateError(
                    f"{rows.name} holds one class, {self.model.labels[0]!r}, but a regression needs two"
                )
        order = ["probs"] if self.family is None else list(self.family._form.domains)
        #: The slots in the core's order.
        self.names = sorted(design.linears, key=order.index)
        predictors = [design.predictor(name, order.index(name)) for name in self.names]
        if self.family is None:
            for name, slot in model._flat_slots().items():
                check_centred(slot, name)
        if (count := self.classes * sum(len(predictor[1]) for predictor in predictors)) > _MOST_COEFFICIENTS:
            raise DataError(f"the model has {count:,} coefficients, but the limit is {_MOST_COEFFICIENTS:,}")
        self.compiled = core.Regression(
            None if self.family is None else self.family._compiled_model, self.classes, predictors
        )
        self.weights, self.data = weights, (y, upper, rows.name, weights, design.arrays, rows.chunks)

    def name_of(self, predictor: int, term: int) -> str:
        name = self.names[predictor]
        labels, where = self.design.labels(name), f" in {name}" * (len(self.names) > 1)
        if term == len(labels):
            return f"the intercept{where}"
        return (repr(labels[term]) if self.design.table.has_names else f"column {labels[term]}") + where

    def unpack(self, raw: Array, theta: list[float]) -> dict[str, Any]:
        """The estimated parameters, in the order of the model's slots."""
        values: dict[str, Any] = {} if self.family is None else dict(zip(self.family._form.domains, theta))
        start = 0
        for name in self.names:
            end = start + (self.design.width(name) + 1) * self.classes
            own = raw[start:end] if self.family is not None else raw[start:end].reshape(self.classes, -1).T
            values[f"{name}.coef"], values[f"{name}.intercept"] = (
                own[:-1],
                own[-1] if self.family is None else float(own[-1]),
            )
            start = end
        return {name: values[name] for name, slot in self.model._flat_slots().items() if is_free(slot)}

    def pack(self, values: Values) -> tuple[list[float], list[float]]:
        slots = {**self.model._flat_slots(), **values}
        parts = [packed(slots, name, self.design.width(name), self.classes) for name in self.names]
        raw = np.concatenate(parts).tolist()
        if self.family is None:
            return raw, []
        return raw, theta_of(self.family, {**dict.fromkeys(self.names, 1.0), **values})


class LinearFit(Fit):
    def __init__(self, model: Model, rows: Observations, options: Options) -> None:
        self._bound = bound = BoundLinear(model, rows)
        self._rows, self._options, start = rows, options, None
        if options.start is not None:
            free = [name for name, slot in bound.model._flat_slots().items() if is_free(slot)]
            start = bound.pack(values_of(options.start, free, "start"))
            for name, keys in bound.design.keys.items():
                own = getattr(options.start._slots.get(name), "columns", None) or keys
                if own != keys and set(own) == set(keys):
                    raise DataError(
                        f"start's {name} reads {show(own)}, but the model's reads {show(keys)}; "
                        "give Linear its columns in the start's order"
                    )
        try:
            self._solution = bound.compiled.fit(
                bound.data, start, (options.max_iter, options.tol, bool(options.regularize)), bound.name_of
            )
        except (NoEstimateError, ConvergenceError) as error:
            # The core does not look for bad cells, which make any fit fail.
            try:
                bound.design.check_cells(bound.weights)
            except DataError as cause:
                raise cause from None
            if isinstance(error, ConvergenceError):
                count = len(error.last) - (0 if bound.family is None else len(bound.family._form.domains))
                error.last = bound.unpack(np.array(error.last[:count]), error.last[count:])
            raise

    @functools.cached_property
    def model(self) -> Model:  # type: ignore[override]
        model: Model = self._bound.model._with(self._bound.design.filled())
        return model

    @property
    def _outcome(self) -> Outcome:
        return Outcome(*self._solution.outcome)

    @functools.cached_property
    def _estimates(self) -> dict[str, Any]:
        return self._bound.unpack(self._solution.raw, self._solution.theta)

    def _domains(self) -> dict[str, Domain]:
        domains: dict[str, Domain] = self._bound.model._domains()
        return domains

    def _slots(self) -> dict[str, Any]:
        slots: dict[str, Any] = self._bound.model._flat_slots()
        return slots

    @functools.cached_property
    def _held(self) -> dict[str, Array]:
        """The coefficients that a Laplace prior holds at its centre."""
        held = {}
        for name, value in self._estimates.items():
            if type(prior := self._slots()[name]) is Laplace and "." in name:
                centre = np.asarray(prior._slots["loc"])
                held[name] = value == (
                    centre[:, None] if np.ndim(value) == 2 and centre.ndim == 1 else centre
                )
        return held

    @property
    def _freedom(self) -> int:
        """A coefficient that is held at its centre costs nothing (Zou, Hastie and Tibshirani, 2007)."""
        total = 0
        for name, value in self._estimates.items():
            is_free = ~np.atleast_1d(self._held.get(name, np.zeros(np.shape(value), bool)))
            total += int(
                np.minimum(is_free.sum(axis=-1), self._bound.classes - 1).sum()
                if self._bound.classes > 1
                else is_free.sum()
            )
        return total

    @property
    def trace(self) -> Array:
        return np.array(self._solution.trace)

    @functools.cached_property
    def _elements(self) -> dict[int, Element]:
        """Each estimated number, by its place among the core's."""
        bound, elements = self._bound, {}
        count = len(self._solution.raw)
        places = bound.unpack(np.arange(count), list(range(count, count + 3)))
        classes = [distinct_texts(bound.model.labels)] if bound.classes > 1 else []
        for name, own in places.items():
            slot, _, part = name.partition(".")
            ends = (-math.inf, math.inf) if part else bound.model._form.domains[name][:2]
            if not (axes := [bound.design.labels(slot), *classes] if part == "coef" else classes):
                elements[int(own)] = Element(name, ((name, ()),), ends)
                continue
            indices = itertools.product(*map(range, own.shape))
            for place, index, labels in zip(own.ravel().tolist(), indices, itertools.product(*axes)):
                elements[place] = Element(f"{name}[{', '.join(labels)}]", ((name, index),), ends)
        return elements

    @property
    def names(self) -> list[str]:
        return [element.label for element in self._elements.values()]

    def _has_cheap_errors(self) -> bool:
        is_at_hand = self._solution.has_information or "_covariance" in vars(self)
        return is_at_hand or self.n * len(self._solution.raw) ** 2 < 1e10

    @functools.cached_property
    def _covariance(self) -> tuple[list[int], Array, Array]:
        """The places of the numbers that have standard errors, those errors, and their correlations."""
        if self._solution.has_information:
            return self._solution.covariance(None)
        self._check_unchanged()
        return self._solution.covariance(self._bound.data)

    @property
    def stderr(self) -> dict[str, Any]:
        (places, errors, _), count = self._covariance, len(self._solution.raw)
        stderr = np.full(count + 3, np.nan)
        stderr[places] = errors
        return self._bound.unpack(stderr[:count], stderr[count:].tolist())

    @functools.cached_property
    def _uncertainty(self) -> Uncertainty:
        places, errors, among = self._covariance
        rows = dict(zip(self._elements, range(len(self._elements))))
        free = [rows[place] for place in places]
        stderr = np.full(len(rows), np.nan)
        stderr[free] = errors
        return Uncertainty.among(
            list(self._elements.values()), stderr, free, among.reshape(len(free), len(free))
        )

    def _evaluate(self, values: Values) -> tuple[float, float]:
        loglik, logprior, _ = self._solution.evaluate(self._bound.data, *self._bound.pack(values))
        return loglik, logprior

    def _is_unchanged(self) -> bool:
        if self.loglik == math.inf:
            return True
        data, (raw, theta) = self._bound.data, self._bound.pack(self._estimates)
        loglik, _, noise = self._solution.evaluate(data, raw, theta)
        excess = abs(loglik - self.loglik) - 1e-9 * (abs(self.loglik) + self.n) - 1e3 * noise
        # Where columns lie far from zero, rounding the coefficients moves the log-likelihood by more.
        nudged = (raw + ulps * np.abs(np.spacing(raw)) for ulps in (-8, 8))
        return bool(excess <= 0) or any(
            excess <= abs(self._solution.evaluate(data, near.tolist(), theta)[0] - loglik) < math.inf
            for near in nudged
        )

    def _is_held(self, place: int) -> bool:
        name, index = self._uncertainty.elements[place].targets[0]
        return name in self._held and bool(np.asarray(self._held[name])[index])

    def _profile_at(self, place: int, drop: float) -> tuple[float, float] | None:
        if self._is_held(place):
            return math.nan, math.nan
        if self._bound.classes > 1:
            return None
        try:
            low, high = self._solution.profile(
                self._bound.data, list(self._elements)[place], self._uncertainty.stderr[place], drop
            )
        except NoEstimateError:
            # The search of the whole region needs no starts. But past xi = −1 that region has no end.
            if self.names[place].startswith("xi") or np.isnan(self._uncertainty.stderr[place]):
                raise
            return None
        return low, high

    def _bootstrap(self, target: Any, level: float, count: int, rng: Any) -> tuple[Any, Any]:
        is_held: Any = False
        if isinstance(target, str):
            is_one = target in self.names
            is_held = self._is_held(self.names.index(target)) if is_one else self._held.get(target, False)
        ends = (math.nan,) * 2 if np.all(is_held) else super()._bootstrap(target, level, count, rng)
        low, high = (np.where(is_held, np.nan, end) if np.ndim(is_held) else end for end in ends)
        return low, high

    def _refits(self, count: int, seed: int) -> dict[str, Array]:
        bound = self._bound
        refits = {name: np.full((count, *np.shape(value)), np.nan) for name, value in self._estimates.items()}
        weights = np.ones(bound.design.count) if bound.weights is None else bound.weights.astype(float)
        settings = (self._options.max_iter, self._options.tol, bool(self._options.regularize))
        # An angle's coefficients have twins a turn away, so each refit climbs from the estimate.
        start = bound.pack(self._estimates) if angles(bound.model) else None
        for row, drawn in enumerate(resampled_weights(weights, count, seed)):
            try:
                found = bound.compiled.fit(
                    (*bound.data[:3], drawn, *bound.data[4:]), start, settings, bound.name_of
                )
            except NoEstimateError, ConvergenceError:
                continue
            for name, value in bound.unpack(found.raw, found.theta).items():
                refits[name][row] = value
        return refits
