"""Mixtures of any components."""

import functools
import math
import operator
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from ..errors import DataError
from ..inputs import frames
from ..inputs.arrays import Array, Floats, as_numbers, show, whole_number
from ..inputs.censored import Censored
from ..inputs.table import Keys, Observations, Table
from .blend import Blend
from .categorical import Categorical
from .compositions import probability_slot
from .family import Family
from .form import Domain
from .imputation import impute
from .independent import Independent, dotted, dotted_domains, side_by_side
from .layout import Layout, is_tied
from .linear import has_linear
from .model import EMPTY, Model, Slot, Values
from .multivariate_normal import MultivariateNormal
from .numerics import chosen, uniform_shares
from .real import Normal
from .rows import RowModel
from .scalar import Scalar
from .univariate import PriorTerm, Univariate, formula
from .vector import length_of

MOST_COMPONENTS = 4096


def _has_parameter(component: Model, tie: str) -> bool:
    """An Independent that awaits its columns may have any; the check is repeated once they are known."""
    if isinstance(component, Independent) and isinstance(component.parts, Model):
        return str(tie).rpartition(".")[2] in component._slots
    return any(
        is_tied(prefix, name, (tie,)) for part, _, prefix in component._factors(()) for name in part._slots
    )


class Mixture(RowModel, Univariate):
    """``k`` copies of a component, or a list of components, with ``weights`` that sum to one.

    ``tied`` names the parameters that the components share. Results have names such as ``"0.mu"``, and
    interchangeable components are sorted by the location of their first coordinate.

    >>> fit = lk.fit(lk.Mixture(lk.Normal(), k=2), [26, 28, 30, 66, 68, 70])
    >>> fit.dist.predict([25, 80])
    array([0, 1])
    """

    components: tuple[Model, ...]
    tied: tuple[str, ...]

    def __init__(
        self,
        components: Model | Sequence[Model],
        k: int | None = None,
        *,
        weights: Slot = EMPTY,
        tied: Sequence[str] = (),
    ) -> None:
        if isinstance(components, Model):
            if k is None and weights is EMPTY:
                raise DataError("Mixture needs k, the number of components; lk.compare can rank several")
            k = whole_number(
                length_of(probability_slot(weights, "weights")) or None if k is None else k,
                "k",
                1,
                MOST_COMPONENTS,
            )
            slots = components._knowns() if isinstance(components, Scalar) else {}
            for name in (
                name for name, slot in slots.items() if isinstance(slot, np.ndarray) and slot.shape == (k,)
            ):
                raise DataError(
                    f"{name} holds {k} values, which would be read as one for each row; "
                    "to give each component its own, list the components"
                )
            components = [components] * k
        if not (
            isinstance(components, Sequence)
            and components
            and all(isinstance(part, Model) for part in components)
        ):
            raise DataError(f"Mixture takes a model or a list of models, but got {show(components)}")
        if k not in (None, whole_number(len(components), "the number of components", 1, MOST_COMPONENTS)):
            raise DataError(f"k is {k}, but there are {len(components)} components")
        if any(map(has_linear, components)):
            raise DataError("a Mixture cannot hold a Linear slot")
        if any(isinstance(part, Mixture) for part in components):
            raise DataError("a Mixture cannot hold another; list all the components in one")
        if len({part._event_ndim for part in components}) > 1:
            raise DataError("a mixture's components must be all one-dimensional or all vectors")
        weights = probability_slot(weights, "weights")
        if length_of(weights) not in (0, len(components)):
            raise DataError(
                f"weights has {length_of(weights)} entries, but there are {len(components)} components"
            )
        ties = (tied,) if isinstance(tied, str) else tuple(tied)
        for tie in ties:
            holders = sum(_has_parameter(part, tie) for part in components)
            if not holders:
                names = list({name: None for part in components for name in part._slots})
                raise DataError(f"tied names {tie!r}, but the components' parameters are {show(names)}")
            if holders == 1 < len(components):
                raise DataError(f"tied names {tie!r}, but only one component has it")
        slots = {"weights": weights, **dotted({f"{j}.": part for j, part in enumerate(components)})}
        self.__dict__.update(components=tuple(components), tied=ties, _slots=slots)

    @property
    def weights(self) -> Array:
        """The share of each component."""
        self._check_known()
        weights: Array = self._slots["weights"]
        return weights

    @property
    def _event_ndim(self) -> int:
        return self.components[0]._event_ndim

    def _width(self) -> int:
        return max(part._width() for part in self.components)

    def _own_keys(self) -> Keys | None:
        first = self.components[0]
        return first._own_keys() if isinstance(first, RowModel) else None

    def _arguments(self) -> tuple[tuple[Any, ...], dict[str, Any]]:
        first, weights = self.components[0], self._slots["weights"]
        options = {
            **({} if weights is EMPTY else {"weights": weights}),
            **({"tied": list(self.tied)} if self.tied else {}),
        }
        if all(part == first for part in self.components):
            return (first,), {"k": len(self.components), **options}
        return (list(self.components),), options

    def _with(self, values: Values) -> Mixture:
        components = [part._filled(f"{j}.", values) for j, part in enumerate(self.components)]
        return Mixture(components, weights=values.get("weights", self._slots["weights"]), tied=self.tied)

    def _domains(self) -> dict[str, Domain]:
        return dotted_domains({f"{j}.": part for j, part in enumerate(self.components)})

    def _adapted(self, table: Table, keys: Keys, rows: Observations) -> Mixture:
        adapted = {
            key: part._adapted(table, keys, rows)
            for key, part in {id(part): part for part in self.components}.items()
        }
        if all(adapted[id(part)] is part for part in self.components):
            return self
        parts = [adapted[id(part)] for part in self.components]
        return self._rebuilt(
            keys, parts, lambda: Mixture(parts, weights=self._slots["weights"], tied=self.tied)
        )

    def _labelled_like(self, other: Model) -> Mixture:
        if not (isinstance(other, Mixture) and len(other.components) == len(self.components)):
            return self
        parts = [part._labelled_like(twin) for part, twin in zip(self.components, other.components)]
        if all(map(operator.is_, parts, self.components)):
            return self
        return Mixture(parts, weights=self._slots["weights"], tied=self.tied)

    def _remembering(self, names: Keys) -> Any:
        named = super()._remembering(names)
        has_keys = bool(self._own_keys())
        parts = (
            part._remembering(names)
            if isinstance(part, RowModel) and (not has_keys or part._own_keys())
            else part
            for part in self.components
        )
        return named._twin(components=tuple(parts))

    def _layout(self, keys: Keys) -> Layout:
        return Layout(self.components, keys, self._slots["weights"], self.tied)

    def _is_reusable(self) -> bool:
        return all(part._is_reusable() for part in self.components)

    def _interchangeable(self) -> list[list[int]]:
        """The places of each set of components that the model does not tell apart."""
        weights = self._slots["weights"]
        marks = (
            weights.params["alpha"]
            if isinstance(weights, Model)
            else np.zeros(len(self.components))
            if weights is EMPTY
            else weights
        )
        kinds: dict[tuple[Model, float], list[int]] = {}
        for j, part in enumerate(self.components):
            kinds.setdefault((part, marks[j]), []).append(j)
        return [places for places in kinds.values() if len(places) > 1]

    def _order(self, values: Values) -> list[int]:
        """The order that sorts interchangeable components by location."""
        order = list(range(len(self.components)))
        for places in self._interchangeable():
            ranked = sorted(places, key=lambda j: self.components[j]._filled(f"{j}.", values)._location())
            for place, j in zip(places, ranked):
                order[place] = j
        return order

    def _permuted(self, values: Values, order: Any) -> dict[str, Any]:
        moved = {
            f"{place}.{name}": values[f"{j}.{name}"]
            for place, j in enumerate(order)
            for name in self.components[j]._slots
            if f"{j}.{name}" in values
        }
        return {"weights": values["weights"][..., order], **moved} if "weights" in values else moved

    def _evaluate(self, x: Any, output: str) -> Array:
        if self._event_ndim:
            return self._predict(x, output)
        if isinstance(x, Censored) or isinstance(self.components[0], Categorical):
            return self._predict(x, output)
        values = as_numbers(x, "x")
        if self._compiled_shape:
            # The core takes parameters row by row, so those that broadcast are spread over the rows.
            shape = np.broadcast_shapes(values.shape, self._compiled_shape)
            parts = [
                part._with(
                    {
                        name: np.broadcast_to(slot, shape).ravel()
                        for name, slot in part._knowns().items()
                        if np.ndim(slot)
                    }
                )
                for part in self.components
                if isinstance(part, Scalar)
            ]
            model, values = Mixture(parts, weights=self.weights), np.broadcast_to(values, shape)
            result = model._predict(values.reshape(-1), output)
        else:
            result = self._predict(values.reshape(-1), output)
        is_column = values.shape[1:] == (1,) and output != "density"
        return result if values.ndim == 1 or is_column else result.reshape(values.shape + result.shape[1:])

    def logpdf(self, x: Any) -> Floats:
        logs = self._evaluate(x, "density")
        if not (self._event_ndim or isinstance(x, Censored) or isinstance(self.components[0], Categorical)):
            # The core leaves a missing cell out, which for a lone cell would read as a density of one.
            is_missing = np.isnan(as_numbers(x, "x"))
            logs = np.where(is_missing, np.nan, logs) if is_missing.any() else logs
        return logs[()]

    def loglik(self, x: Any) -> float:
        return float(np.sum(self.logpdf(x)))

    def _explained(self, x: Any, output: str) -> Array:
        if not self._event_ndim and frames.is_foreign(x) and len(keys := Table(x, "x").keys) > 1:
            raise DataError(f"x has the columns {show(keys)}, but this mixture models one; pass that column")
        result = self._evaluate(x, output)
        first = result if output == "component" else result[..., 0]
        if np.isnan(first.sum()):
            row = ", ".join(map(str, np.argwhere(np.isnan(np.atleast_1d(first)))[0]))
            raise DataError(f"x[{row}] is impossible under every component, so none is responsible for it")
        return result

    def responsibilities(self, x: Any) -> Array:
        """For each row, the probability of each component, given the cells that are not missing."""
        return self._explained(x, "responsibilities")

    def predict(self, x: Any) -> Any:
        """The index of each row's likeliest component."""
        return self._explained(x, "component").astype(np.int64)[()]

    def impute(self, x: Any) -> Any:
        """A copy of ``x`` as an array, or as a frame of its kind, with each missing number replaced by its
        mean given the rest of its row, and each missing label by the likeliest one."""
        table, shape = self._table(x)
        order = Table(x, "x").keys if table.has_names and shape is None and self._column_names else table.keys
        filled_in = impute(
            self._adapted(table, table.keys, Observations(x, None, None, "omit")).components,
            table,
            order,
            self.responsibilities(x),
        )
        if table.has_names and shape is None and frames.is_foreign(x):
            return frames.build(filled_in, frames.library(x), like=x)
        joined = side_by_side(list(filled_in.values()), [0] * len(filled_in))
        return joined if shape is None else joined.reshape(shape if self._width() == 1 else (*shape, -1))

    def _sample(self, shape: tuple[int, ...], rng: np.random.Generator) -> Any:
        if not self._event_ndim and self._shape:
            choices = chosen(self.weights, self._draws(shape), rng)
            return np.take_along_axis(
                np.stack([part._sample(self._draws(shape), rng) for part in self.components]),
                np.asarray(choices)[None],
                0,
            )[0]
        if self._compiled_columns:
            choices = chosen(self.weights, shape, rng)
            own = [column[choices, ...] for column in self._compiled_columns]
            first: Any = self.components[0]
            return first._form.kernel.quantiles(False, [*own, uniform_shares(shape, rng)])
        choices = chosen(self.weights, (math.prod(shape),), rng)
        counts, places = np.bincount(choices, minlength=len(self.components)).tolist(), np.empty_like(choices)
        places[choices.astype(np.uint16).argsort(kind="stable")] = np.arange(len(choices))
        draws = np.concatenate([part._sample((count,), rng) for part, count in zip(self.components, counts)])
        return draws.take(places, axis=0).reshape(shape + draws.shape[1:])

    @functools.cached_property
    def _compiled_columns(self) -> list[Array]:
        """Each parameter's values, if the components are of one family that has its quantiles in closed
        form."""
        parts = [part for part in self.components if isinstance(part, Family) and part._form.has_quantile]
        is_alike = len(parts) == len(self.components) and all(part._form is parts[0]._form for part in parts)
        return list(np.transpose([part._compiled_theta for part in parts])) if is_alike else []

    def _weighted(self, values: list[Any]) -> Any:
        return sum(weight * value for weight, value in zip(self.weights, values) if weight > 0)

    def mean(self) -> Floats:
        return self._weighted([part.mean() for part in self.components])

    def var(self) -> Floats:
        mean = self.mean()
        with np.errstate(invalid="ignore"):
            return np.where(
                np.isinf(mean),
                np.inf,
                self._weighted([part.var() + (part.mean() - mean) ** 2 for part in self.components]),
            )[()]

    def mode(self) -> Any:
        if self._width() == 1:
            atoms = [
                (weight, part._atom())
                for weight, part in zip(self.weights, self._lines)
                if isinstance(part, Scalar) and part._atom() is not None
            ]
            return max(atoms)[1] if atoms and not self._is_discrete else super().mode()
        if not all(isinstance(part, MultivariateNormal) for part in self.components):
            raise DataError("a mixture of vectors has a mode only if its components are MultivariateNormal")
        # The fixed-point iteration of Carreira-Perpiñán (2000), from each component's mean.
        means, precisions = (
            np.array([part.mean() for part in self.components]),
            np.linalg.inv([part.params["cov"] for part in self.components]),
        )
        points = means
        for _ in range(1000):
            shares = self.responsibilities(points)
            pulls = np.einsum("pk,kij,pkj->pi", shares, precisions, means - points[:, None])
            steps = np.linalg.solve(np.einsum("pk,kij->pij", shares, precisions), pulls[..., None])[..., 0]
            points = points + steps
            if np.max(np.sum(steps * pulls, axis=1)) < 1e-20:
                break
        return points[np.argmax(self.logpdf(points))]

    def entropy(self) -> Floats:
        return -self._weighted([part._expect(self.logpdf, self._corners()) for part in self._lines])

    @functools.cached_property
    def _lines(self) -> list[Univariate]:
        """The components as one-dimensional distributions."""
        self._check_known()
        if self._event_ndim and not (
            self._width() == 1 and all(isinstance(part, MultivariateNormal) for part in self.components)
        ):
            raise DataError("this needs a mixture in one dimension")
        return [
            part if isinstance(part, Univariate) else Normal(part.mean()[0], var=part.var()[0])
            for part in self.components
        ]

    @functools.cached_property
    def _compiled_shape(self) -> tuple[int, ...]:
        return np.broadcast_shapes(*(part._shape for part in self._lines))

    @property
    def _shape(self) -> tuple[int, ...]:
        return self._compiled_shape

    @property
    def _is_discrete(self) -> bool:
        atoms = [part._atom() if isinstance(part, Scalar) else None for part in self._lines]
        return all(
            part._is_discrete if atom is None else atom % 1 == 0 for part, atom in zip(self._lines, atoms)
        )

    def _log_probability(self, event: str, *x: Any) -> Array:
        if event == "equal":
            return np.asarray(self.logpdf(*x))
        if self._compiled_blend:
            return self._compiled_blend.kernel.log_probability(event, x)
        terms = (
            math.log(weight) + part._log_probability(event, *x)
            for weight, part in zip(self.weights, self._lines)
            if weight > 0
        )
        with np.errstate(invalid="ignore"):
            # The weights' sum is rounded in the same way, so a certain event gets exactly zero.
            total = functools.reduce(
                np.logaddexp, (math.log(weight) for weight in self.weights if weight > 0)
            )
            return np.asarray(np.minimum(functools.reduce(np.logaddexp, terms) - total, 0.0))

    @functools.cached_property
    def _compiled_blend(self) -> Blend | None:
        return Blend.of(self.weights, self._lines)

    def _quantile(self, q: Array, upper: bool) -> Any:
        if self._compiled_blend is None:
            return super()._quantile(q, upper)
        found, is_doubtful = self._compiled_blend.quantiles(q, upper)
        if is_doubtful.any():
            found[is_doubtful] = super()._quantile(np.asarray(q)[is_doubtful], upper)
        return found

    def _ends(self) -> tuple[Any, Any]:
        lows, highs = zip(*(part._ends() for part, weight in zip(self._lines, self.weights) if weight > 0))
        return functools.reduce(np.minimum, lows), functools.reduce(np.maximum, highs)

    def _corners(self) -> list[Any]:
        return [corner for part in self._lines for corner in part._corners()]

    def _landmarks(self) -> Array:
        return np.concatenate([part._landmarks() for part in self._lines])

    @formula
    def _overshoot(self, edge: Any, upper: bool) -> Any:
        return self._weighted([part._overshoot(edge, upper) for part in self._lines])

    def _prior_terms(self) -> Iterator[PriorTerm]:
        for weight, part in zip(self.weights, self._lines):
            yield from (
                term._replace(log_weight=term.log_weight + math.log(weight))
                for term in part._prior_terms()
                if weight > 0
            )
