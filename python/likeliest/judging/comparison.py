"""Models ranked on the same data."""

import copy
import math
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np

from ..distributions.model import Model
from ..engines.binding import table_of
from ..engines.options import Options
from ..errors import DataError, Error, NoEstimateError
from ..fitting import checked_model, fit_rows
from ..inputs import frames
from ..inputs.arrays import Array, one_of, show, whole_number
from ..inputs.chunks import Stream
from ..inputs.grouping import objects
from ..inputs.table import Observations
from ..results.fit import Fit
from ..results.text import Report, Reported, shortened
from .candidates import candidates
from .folds import Fold, held_out, row_weights
from .measures import likelihood_measures, mismatch
from .sample import inputs_of, masses_of


class Entry(NamedTuple):
    """One model. It has either a score or an error."""

    name: str
    fit: Fit | None = None
    score: float = math.nan
    error: Error | None = None

    @property
    def status(self) -> str:
        if self.fit is not None:
            return "unranked" if self.error else self.fit.status
        if isinstance(self.error, DataError):
            return "invalid_data"
        return "no_estimate" if isinstance(self.error, NoEstimateError) else "not_converged"


class Comparison(Reported):
    """What ``lk.compare`` returns: the models from best to worst, and then those that have no score.

    >>> table = lk.compare({"thin": lk.Normal(), "skewed": lk.LogNormal()}, [0.5, 1.1, 1.4, 2.3, 4.0, 19.2])
    >>> list(table.fits), round(table.weights["skewed"], 3)
    (['skewed', 'thin'], 0.996)
    """

    def __init__(self, entries: list[Entry], criterion: str, notes: list[str], library: str | None) -> None:
        self._entries = sorted(entries, key=lambda entry: math.inf if entry.error else entry.score)
        self._library = library
        #: ``"aic"``, ``"bic"`` or ``"cv"``.
        self.criterion = criterion
        #: How the models were chosen and scored.
        self.notes = notes

    @property
    def best(self) -> Fit:
        """The fit, to all the rows, of the model with the lowest score."""
        return next(iter(self.fits.values()))

    @property
    def fits(self) -> dict[str, Fit]:
        """Each fit by its model's name, best first."""
        return {entry.name: entry.fit for entry in self._entries if entry.fit is not None}

    @property
    def scores(self) -> dict[str, float]:
        """The criterion of each ranked model. For ``"cv"`` it is −2 times the held-out log-likelihood."""
        return {entry.name: entry.score for entry in self._entries if not entry.error}

    @property
    def weights(self) -> dict[str, float]:
        """exp(−difference / 2), scaled to sum to one. For BIC it approximates each model's probability."""
        return dict(zip(self.scores, self._columns()["weight"].tolist()))

    def _columns(self) -> dict[str, Array]:
        entries = self._entries
        scores = np.array([entry.score for entry in entries])
        odds = np.exp((scores[0] - scores) / 2)
        return {
            "model": objects([entry.name for entry in entries]),
            self.criterion: scores,
            "difference": scores - scores[0],
            "weight": odds / np.nansum(odds),
            "loglik": np.array([entry.fit.loglik if entry.fit else math.nan for entry in entries]),
            "n_params": np.array([entry.fit._freedom if entry.fit else math.nan for entry in entries]),
            "status": objects([entry.status for entry in entries]),
            "reason": objects([str(entry.error or "") for entry in entries]),
        }

    def to_frame(self) -> Any:
        """One row for each model, in the kind of frame that came in; pandas if none did.

        The columns are ``model``, the criterion, ``difference``, ``weight``, ``loglik``, ``n_params``,
        ``status``, and the ``reason`` why a model has no score.
        """
        return frames.build(self._columns(), self._library)

    def _report(self) -> Report:
        columns, forms = self._columns(), (".2f", ".2f", ".3f", ".2f", "g")
        rows = [
            [
                shortened(name, 60),
                *("" if math.isnan(v) else f"{v:{form}}" for v, form in zip(values, forms)),
                status,
            ]
            for name, *values, status, _ in zip(*columns.values())
        ]
        reasons = [f"{shortened(entry.name, 60)}: {entry.error}" for entry in self._entries if entry.error]
        heading = f"Ranked by {self.criterion.upper()} on n = {self.best.n:g}; lower is better"
        return Report([heading], ["", *list(columns)[1:-1]], rows, [*self.notes, *reasons], (0, 6))


def _named(models: Any) -> dict[str, Model]:
    if isinstance(models, Mapping):
        pairs = [(str(name), model) for name, model in models.items()]
    elif isinstance(models, Iterable) and not isinstance(models, str | Model):
        pairs = [(shortened(model), model) for model in models]
    else:
        pairs = []
    if not pairs:
        raise DataError(
            f"models is {show(models)}, but it must be a list or dict of one or more models, or None"
        )
    named: dict[str, Model] = {}
    for place, (name, model) in enumerate(pairs):
        named[f"{name} [{place}]" if name in named else name] = checked_model(model)
    return named


def _fitted(name: str, model: Model, rows: Observations, options: Options) -> Entry:
    try:
        # On a copy, so that the columns which one model names remain predictors for the next.
        fit = fit_rows(model, copy.copy(rows), options)
    except Error as error:
        return Entry(name, error=error)
    if not math.isfinite(fit.loglik):
        return Entry(name, fit, error=NoEstimateError(f"the fit is degenerate: its loglik is {fit.loglik}"))
    return Entry(name, fit)


def _check_comparable(fits: dict[str, Fit], rows: Observations) -> None:
    kinds = {}
    for name, fit in fits.items():
        table = table_of(fit.model, rows)
        kinds[name] = likelihood_measures(fit.model, table.keys, table)
        first = next(iter(kinds))
        for other in kinds:
            if reason := mismatch((other, name), kinds[other], kinds[name]):
                raise DataError(f"models cannot be ranked together: {reason}")
        # Only a regression omits rows for the sake of columns other than the response.
        if rows.omit_missing and not np.array_equal(masses_of(fits[first]), masses_of(fit)):
            raise DataError(
                f"models cannot be ranked together: {first} (n = {fits[first].n:g}) and {name} "
                f"(n = {fit.n:g}) omit different rows; first drop those that lack any model's predictors"
            )


def _cross_validated(entries: list[Entry], folds: int, seed: int) -> list[Entry]:
    """All fits count the same rows, and so share their folds."""
    fits = {at: entry.fit for at, entry in enumerate(entries) if entry.fit and not entry.error}
    if not fits:
        return entries
    weights, inputs = (
        row_weights(next(iter(fits.values())), folds),
        {at: inputs_of(fit) for at, fit in fits.items()},
    )
    totals = dict.fromkeys(fits, 0.0)
    reasons: dict[int, str] = {}
    for held in held_out(weights, folds, seed):
        fold = Fold(weights, held)
        for at in fits.keys() - reasons.keys():
            try:
                totals[at] += fold.loglik(fits[at].model, *inputs[at])
            except Error as error:
                reasons[at] = f"with a fold left out, {error}"

    def scored(at: int, entry: Entry) -> Entry:
        if at not in reasons and math.isfinite(totals[at]):
            return entry._replace(score=-2 * totals[at])
        reason = reasons.get(at, "a held-out row is impossible under the fit to the others")
        return entry._replace(error=NoEstimateError(reason))

    return [scored(at, entry) if at in fits else entry for at, entry in enumerate(entries)]


def _scored(entries: list[Entry], criterion: str, folds: int, seed: int) -> list[Entry]:
    if criterion == "cv":
        return _cross_validated(entries, folds, seed)
    return [
        entry if entry.error else entry._replace(score=getattr(entry.fit, criterion)) for entry in entries
    ]


def compare(
    models: Iterable[Model] | Mapping[Any, Model] | None,
    x: Any,
    criterion: str = "bic",
    *,
    data: Any = None,
    weights: Any = None,
    nan_policy: str = "raise",
    regularize: bool = False,
    folds: int = 5,
    rng: Any = 0,
) -> Comparison:
    """Fit each model and rank them. One that has no estimate stays in the table, with the reason.

    Args:
        models: A list, a dict by name, or ``None`` for every family whose support fits: the discrete ones if
            the data are whole numbers.
        criterion: ``"bic"``, ``"aic"``, or ``"cv"`` for the log-likelihood of held-out rows.
        folds: The parts into which ``"cv"`` divides the rows. All models get the same ones.
        rng: A seed or generator for the folds, and for a mixture's starts.

    The other arguments are those of ``fit``.

    Raises:
        DataError: Some models give densities and others probabilities, or no model takes the data.
        NoEstimateError: No model has a score.

    >>> lk.compare(None, [0, 0, 1, 0, 7, 2, 0, 12, 1, 0, 5, 0]).best.model
    NegativeBinomial()
    """
    one_of(criterion, "criterion", ("bic", "aic", "cv"))
    if Stream.of(x, data, weights, nan_policy):
        raise DataError(
            "compare needs the rows in memory, but they come in chunks; give each model to lk.fit, and "
            "compare the fits' bic or aic"
        )
    folds, options = whole_number(folds, "folds", 2), Options(regularize, rng=rng).checked()
    options, rows, notes = (
        options._replace(rng=options.seed()),
        Observations(x, data, weights, nan_policy),
        [],
    )
    is_automatic = models is None
    if is_automatic:
        models, note = candidates(rows)
        notes.append(note)
    entries = [_fitted(name, model, rows, options) for name, model in _named(models).items()]
    valid = [entry for entry in entries if entry.status != "invalid_data"]
    if not valid:
        raise entries[0].error or AssertionError
    _check_comparable({entry.name: entry.fit for entry in entries if entry.fit}, rows)
    entries = _scored(valid if is_automatic else entries, criterion, folds, options.rng)
    if all(entry.error for entry in entries):
        reasons = "; ".join(f"for {entry.name}, {entry.error}" for entry in entries[:3])
        raise NoEstimateError(f"no model can be ranked: {reasons}")
    if criterion == "cv":
        notes.append(f"cv is −2 × the log-likelihood of held-out rows, over {folds} folds")
    return Comparison(entries, criterion, notes, frames.library(data) or frames.library(x))
