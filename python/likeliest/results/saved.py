"""A fit without its data."""

import functools
from typing import Any, NoReturn

from ..distributions.model import Model, Values
from ..distributions.rows import RowModel
from ..errors import DataError
from ..inputs.arrays import Array
from ..inputs.table import Keys
from .fit import Fit, Outcome, packed
from .uncertainty import Uncertainty


class SavedFit(Fit):
    """What loading or unpickling a fit gives."""

    def __init__(
        self,
        model: Model,
        estimates: dict[str, Any],
        outcome: Outcome,
        freedom: int,
        trace: Array,
        uncertainty: Uncertainty | tuple[Any, ...] | None,
        posterior: Model | None = None,
        column_names: Keys | None = None,
    ) -> None:
        self.model, self._values, self._result, self._count, self._trace = (
            model,
            estimates,
            outcome,
            freedom,
            trace,
        )
        self._errors, self._posterior, self._column_names = uncertainty, posterior, column_names

    @property
    def _outcome(self) -> Outcome:
        return self._result

    @property
    def _estimates(self) -> dict[str, Any]:
        return self._values

    @property
    def _freedom(self) -> int:
        return self._count

    @property
    def trace(self) -> Array:
        return self._trace

    @functools.cached_property
    def _uncertainty(self) -> Uncertainty:
        if self._errors is None:
            raise DataError(
                "standard errors need the data, which a saved fit does not hold; read stderr before saving "
                "to keep them"
            )
        return self._errors if isinstance(self._errors, Uncertainty) else Uncertainty.among(*self._errors)

    def _kept(self) -> tuple[Any, ...]:
        errors = packed(self._errors) if isinstance(self._errors, Uncertainty) else self._errors
        head = self.model, self._values, self._result, self._count, self._trace
        return *head, errors, self._posterior, self._column_names

    @property
    def posterior(self) -> Any:
        return self._check_unchanged() if self._posterior is None else self._posterior

    def _has_rows(self) -> bool:
        return False

    def _library(self) -> None:
        return None

    def _distribution(self, values: Values) -> Any:
        dist = self.model._with(values)
        return (
            dist._remembering(self._column_names)
            if isinstance(dist, RowModel) and self._column_names
            else dist
        )

    def _check_unchanged(self) -> NoReturn:
        raise DataError(
            "this needs the data, which a saved fit does not hold; fit the model again, with start=fit.dist"
        )
