"""Fits by EM: mixtures, and vector families and labels as their case of one component."""

import functools
from typing import Any

import numpy as np

from ..distributions.mixture import Mixture
from ..distributions.model import Values
from ..distributions.rows import RowModel
from ..distributions.scalar import Scalar
from ..errors import ConvergenceError
from ..inputs.arrays import Array
from ..inputs.table import Observations
from ..results.fit import Fit, Outcome
from ..results.text import distinct_texts
from ..results.uncertainty import Element, Uncertainty
from .binding import Bound
from .grouped import refits
from .options import Options, Progress


class MixtureFit(Fit):
    model: RowModel

    def __init__(self, model: RowModel, rows: Observations, options: Options) -> None:
        self._bound = bound = Bound.of(model, rows, options.regularize)
        self.model, self._rows, self._options = bound.model, rows, options
        start = None if options.start is None else bound.theta_of(options.start, "start", rows).tolist()
        progress = Progress(options.progress)
        try:
            self._theta, self._trace, self._result = bound.compiled.fit(
                bound.data, start, options.settings(), progress
            )
        except ConvergenceError as error:
            error.last = bound.layout.unpack(np.array(error.last))
            raise
        finally:
            progress.close()

    @property
    def _outcome(self) -> Outcome:
        return Outcome(*self._result)

    @functools.cached_property
    def _estimates(self) -> dict[str, Any]:
        values = self._bound.layout.unpack(self._theta)
        model = self._bound.model
        return model._permuted(values, model._order(values)) if isinstance(model, Mixture) else values

    @property
    def _freedom(self) -> int:
        return sum(entry.freedom for entry in self._bound.layout.free().values())

    @property
    def trace(self) -> Array:
        return self._trace

    def _distribution(self, values: Values) -> Any:
        return self.model._with(values)._named(self._bound.table)

    def _elements(self) -> dict[int, Element]:
        """Each estimated number, by its place in the core's vector."""
        layout, elements = self._bound.layout, {}
        for name, entry in layout.free().items():
            ends = (0.0, 1.0) if entry.pattern == "simplex" else (-np.inf, np.inf)
            if isinstance(entry.leaf, Scalar):
                ends = entry.leaf._form.domains[entry.own_name][:2]
            copies, labels = layout.copies(name), getattr(entry.leaf, "labels", None)
            # A column that is called by a number would be taken for a position.
            columns = entry.keys if all(type(key) is str for key in entry.keys) else ()
            marks = distinct_texts(labels or columns or range(entry.length))
            for place, indices in entry.elements():
                label = f"{name}[{', '.join(marks[at] for at in indices[0])}]" if indices[0] else name
                elements[place] = Element(
                    label, tuple((copy, index) for copy in copies for index in indices), ends
                )
        return elements

    @property
    def names(self) -> list[str]:
        return [element.label for element in self._elements().values()]

    def _has_cheap_errors(self) -> bool:
        """Each free parameter costs two passes, unless one component's statistics serve for all."""
        passes = 1 if self._bound.layout.k == 1 else 2 * self._freedom
        is_read_again = self._rows.chunks and self._rows.chunks[1]
        return (
            not is_read_again
            and self._freedom * (self._freedom**2 + passes * self._bound.table.count()) < 2e8
        )

    @functools.cached_property
    def _uncertainty(self) -> Uncertainty:
        self._check_unchanged()
        bound = self._bound
        directions, covariance = bound.compiled.covariance(bound.data, bound.layout.pack(self._estimates))
        elements = self._elements()
        rows = {place: row for row, place in enumerate(elements)}
        moves = np.zeros((len(elements), len(directions)))
        for column, direction in enumerate(directions):
            for place, amount in direction:
                if place in rows:
                    moves[rows[place], column] = amount
        inner = np.reshape(
            np.full(len(directions) ** 2, np.nan) if covariance is None else covariance,
            (len(directions),) * 2,
        )
        # Each row is scaled to one first, so that no square of a parameter's units can overflow.
        units = np.abs(moves).max(axis=1, initial=0)
        with np.errstate(invalid="ignore"):
            scaled = (moves / units[:, None]) @ inner @ (moves / units[:, None]).T
            spread = np.sqrt(np.diag(scaled)) + 0 * units / units
            return Uncertainty(list(elements.values()), units * spread, scaled / np.outer(spread, spread))

    def _arrays(self) -> tuple[list[Array], Array | None]:
        self._rows.check_in_memory("a conjugate posterior")
        return self._bound.data[0], self._bound.data[1]

    def _evaluate(self, values: Values) -> tuple[float, float]:
        return self._bound.compiled.evaluate(self._bound.data, self._bound.layout.pack(values))

    def _refits(self, count: int, seed: int) -> dict[str, Array]:
        found = refits(self, self._options, count, seed)
        if found and isinstance(self.model, Mixture):
            self._match(self.model, found)
        return found

    def _match(self, model: Mixture, found: dict[str, Array]) -> None:
        """Reorder each refit's components so that its responsibilities are closest to the fit's, in squared
        distance. Sorting by location would swap components that differ only in spread."""
        from scipy.optimize import linear_sum_assignment

        table, sets, weights = self._bound.table, model._interchangeable(), self._rows.weights
        if not sets:
            return

        def shares(values: Values) -> Array:
            compiled, data = model._with(values)._layout(table.keys).bind(table, weights)
            return np.asarray(np.nan_to_num(compiled.predict(data, "responsibilities")))

        own = shares(self._estimates).T * (1 if weights is None else weights)
        for row in range(len(next(iter(found.values())))):
            values = {name: refit[row].copy() for name, refit in found.items()}
            if any(np.isnan(value).any() for value in values.values()):
                continue
            overlap, order = own @ shares(values), np.arange(len(own))
            for places in sets:
                order[places] = np.take(places, linear_sum_assignment(-overlap[np.ix_(places, places)])[1])
            for name, value in model._permuted(values, order).items():
                found[name][row] = value
