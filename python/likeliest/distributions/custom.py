"""Families that users bring: a NumPy log-density, or a SciPy distribution."""

import functools
import inspect
import math
import warnings
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from .. import _likeliest as core
from ..errors import DataError
from ..inputs.arrays import Array, show
from .family import Family
from .form import Form
from .model import EMPTY, Slot, code
from .numerics import highest

Function = Callable[..., Any]
Bounds = Mapping[str, tuple[float | None, float | None]]


class Callbacks(Family):
    """A family whose log-probabilities are Python functions of ``(x, **params)``."""

    _title: str
    #: By event: "equal", and where they are known "at_most" and "above".
    _functions: dict[str, Function]
    _bounds: dict[str, tuple[float, float]]
    _has_whole_values = False
    _is_built_in = False

    def _starts(self, points: list[float], known: list[float | None]) -> list[list[float]]:
        """Starting values, given the data's extremes and quantiles."""
        raise NotImplementedError

    @functools.cached_property
    def _compiled_form(self) -> Form:
        # The kernel calls a bare twin, so that it does not keep this model and its compiled forms alive.
        twin = self._twin(_slots={})
        params = [(name, *bounds) for name, bounds in self._bounds.items()]
        return Form(core.Kernel.custom(self._title, params, self._has_whole_values, twin._call, twin._starts))

    @property
    def _form(self) -> Form:
        return self._compiled_form

    def _kind(self) -> Any:
        return self._title, *self._functions.values(), *self._bounds.items()

    def _check_censorable(self) -> None:
        if len(self._functions) == 1:
            raise DataError("to be censored or truncated, Custom needs logcdf= or logsf=")

    def _tail(self, event: str, x: Any, params: dict[str, Any]) -> Any:
        if event in self._functions:
            tail = self._functions[event](x, **params)
        else:
            tail = _log_complement(self._functions["above" if event == "at_most" else "at_most"](x, **params))
        return np.where(np.isinf(x), np.where((x > 0) == (event == "above"), -np.inf, 0.0), tail)

    def _evaluate(self, event: str, x: Any, end: Any, params: dict[str, Any]) -> Any:
        with np.errstate(all="ignore"):
            if event == "equal":
                return self._functions["equal"](x, **params)
            if event != "between":
                return self._tail(event, x, params)
            below, above = self._tail("at_most", x, params), self._tail("above", end, params)
            is_upper = below > above
            whole = np.where(is_upper, self._tail("above", x, params), self._tail("at_most", end, params))
            removed = np.where(is_upper, above, below)
            return np.where(removed == -np.inf, whole, whole + _log_complement(removed - whole))

    def _call(self, event: str, x: Any, end: Any, theta: list[Any], count: int) -> Array:
        """What the core calls. A NaN from the user's function means that the point is impossible."""
        params = {
            name: np.float64(value) if type(value) is float else value
            for name, value in zip(self._bounds, theta)
        }
        x = np.full(count, x) if type(x) is float else x
        x.flags.writeable = False
        values = np.asarray(self._evaluate(event, x, end, params), dtype=float)
        if values.shape != (count,):
            raise DataError(
                f"{self._title}'s function returned shape {values.shape} for {count} rows, "
                "but it must return one value for each row"
            )
        if core.lies_within(values, -np.inf, np.inf) and values.flags.c_contiguous:
            return values
        return np.where(np.isnan(values) & ~np.isnan(x), -np.inf, values)


def _log_complement(log: Any) -> Any:
    log = np.minimum(log, 0)
    return np.where(log > -math.log(2), np.log(-np.expm1(log)), np.log1p(-np.exp(log)))


class Custom(Callbacks):
    """A family given by a vectorised, normalised log-density ``logpdf(x, **params)``. It runs at NumPy's
    speed.

    Each estimated parameter needs a ``start``; ``bounds`` are unlimited by default. ``logcdf`` or ``logsf``,
    with the same arguments, allows censoring and truncation. Without them the cdf and quantiles are
    numerical.

    >>> def rayleigh(x, sigma):
    ...     return np.log(x / sigma**2) - x**2 / (2 * sigma**2)
    >>> model = lk.Custom(rayleigh, bounds={"sigma": (0, None)}, start={"sigma": 1})
    >>> round(lk.fit(model, [2, 2, 4]).params["sigma"], 6)
    2.0
    """

    _start: dict[str, float]

    def __init__(
        self,
        logpdf: Function,
        bounds: Bounds | None = None,
        start: Mapping[str, float] | None = None,
        *,
        logcdf: Function | None = None,
        logsf: Function | None = None,
        **slots: Slot,
    ) -> None:
        if not callable(logpdf):
            raise DataError(f"logpdf is {show(logpdf)}, but it must be a function of x and the parameters")
        bounds, start = dict(bounds or {}), {name: float(value) for name, value in (start or {}).items()}
        declared = list(inspect.signature(logpdf).parameters.values())[1:]
        named = [each for each in declared if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)]
        given = {**bounds, **start, **slots}
        names = [each.name for each in named if each.default is each.empty or each.name in given]
        if strangers := [name for name in given if name not in names]:
            if all(each.kind != each.VAR_KEYWORD for each in declared):
                raise DataError(f"{strangers[0]} is not a parameter of logpdf, whose parameters are {names}")
            names += strangers
        ends = {}
        for name in names:
            low, high = bounds.get(name, (None, None))
            ends[name] = (-math.inf if low is None else float(low), math.inf if high is None else float(high))
            if name not in start and not isinstance(
                slots.get(name, EMPTY), float | int | str | list | np.ndarray | np.number
            ):
                raise DataError(f"{name} is to be estimated, so it needs a value in start")
            if name in start and not ends[name][0] < start[name] < ends[name][1]:
                raise DataError(
                    f"start[{name!r}] is {start[name]}, but it must lie strictly between its bounds "
                    f"{ends[name]}"
                )
        functions = {event: f for event, f in (("equal", logpdf), ("at_most", logcdf), ("above", logsf)) if f}
        self.__dict__.update(_title="Custom", _functions=functions, _bounds=ends, _start=start)
        self._fill({name: slots.get(name, EMPTY) for name in names})

    def _arguments(self) -> tuple[tuple[Any, ...], dict[str, Any]]:
        tails = {
            name: self._functions[event]
            for name, event in (("logcdf", "at_most"), ("logsf", "above"))
            if event in self._functions
        }
        return (self._functions["equal"],), {
            "bounds": self._bounds,
            "start": self._start,
            **tails,
            **super()._arguments()[1],
        }

    def _starts(self, points: list[float], known: list[float | None]) -> list[list[float]]:
        return [[self._start.get(name, 0.0) for name in self._bounds]]

    @functools.cached_property
    def _compiled_inverse(self) -> Any:
        """The cdf and its inverse, interpolated from the density by UNU.RAN."""
        from scipy.stats.sampling import NumericalInversePolynomial, UNURANError

        if self._shape:
            raise DataError("with arrays for parameters, Custom's cdf and quantiles need logcdf= or logsf=")
        steps = np.logspace(-30, 30, 601)
        centre = highest(
            self.logpdf, np.add.outer([0, *self._values], np.r_[-steps, 0, steps]).ravel(), finite=True
        )
        # It needs a density of about unit width and height.
        peak, steps = self.logpdf(centre), np.logspace(-300, 300, 1201)
        width = steps[np.maximum(self.logpdf(centre + steps), self.logpdf(centre - steps)) > peak - 2].max(
            initial=1e-300
        )
        function, params = self._functions["equal"], dict(zip(self._slots, self._values))

        class Standard:
            @staticmethod
            def pdf(z: float) -> float:
                with np.errstate(all="ignore"):
                    density = float(np.exp(function(np.array([centre + width * z]), **params)[0] - peak))
                return density if math.isfinite(density) else 0.0

        try:
            return centre, width, NumericalInversePolynomial(Standard, center=0.0, u_resolution=1e-12)  # type: ignore[arg-type, unused-ignore]
        except UNURANError as error:
            raise DataError(
                f"Custom's density could not be integrated ({error}); give logcdf= or logsf="
            ) from None

    def _log_probability(self, event: str, *x: Any) -> Array:
        if event == "equal" or len(self._functions) > 1:
            return super()._log_probability(event, *x)
        centre, width, inverse = self._compiled_inverse
        below = [inverse.cdf((np.asarray(point, float) - centre) / width) for point in x]
        with np.errstate(divide="ignore"):
            return np.asarray(np.log(below[0] if event == "at_most" else [*below, 1.0][1] - below[0]))

    def _quantile(self, q: Array, upper: bool) -> Any:
        if len(self._functions) > 1:
            return super()._quantile(q, upper)
        centre, width, inverse = self._compiled_inverse
        return centre + width * inverse.ppf(np.clip(1 - q if upper else q, 1e-15, 1 - 1e-15))


class SciPyFamily(Callbacks):
    """What ``from_scipy`` returns."""

    _family: Any
    _has_stock_logpdf: bool

    def __init__(self, family: Any, **slots: Slot) -> None:
        import scipy.stats

        if not isinstance(family, scipy.stats.rv_continuous | scipy.stats.rv_discrete):
            raise DataError(
                f"family is {show(family)}, but it must be an unfrozen family such as scipy.stats.skewnorm"
            )
        source: Any = family
        is_discrete = isinstance(family, scipy.stats.rv_discrete)
        names = [name.strip() for name in source.shapes.split(",")] if source.shapes else []
        bounds = dict.fromkeys([*names, "loc"], (-math.inf, math.inf))
        whole: list[str] = []
        # SciPy publishes its parameters' ranges only through this method, which a user's subclass may lack.
        for shape in source._shape_info() if hasattr(source, "_shape_info") else []:
            low, high = (
                0.0 if abs(end) < 1e-300 else float(end) if abs(end) < 1e308 else end * math.inf
                for end in map(float, shape.domain)
            )
            bounds[shape.name] = (low, high)
            whole += [shape.name] * (shape.integrality and slots.get(shape.name, EMPTY) is EMPTY)
        # Some that SciPy calls whole, such as nbinom's n, may be any number.
        if whole and np.isnan(source.support(*(_inside(1.5, *bounds[name]) for name in names))).any():
            raise DataError(f"{source.name}'s {whole[0]} is a whole number, so it must be given")
        if is_discrete:
            slots = {"loc": 0, **slots}
        else:
            bounds["scale"] = (0.0, math.inf)
        if strangers := [name for name in slots if name not in bounds]:
            raise DataError(
                f"{strangers[0]} is not a parameter of {source.name}, whose parameters are {list(bounds)}"
            )
        functions = {
            "equal": source.logpmf if is_discrete else source.logpdf,
            "at_most": source.logcdf,
            "above": source.logsf,
        }
        self.__dict__.update(
            _title=source.name,
            _family=family,
            _functions=functions,
            _bounds=bounds,
            _has_whole_values=is_discrete,
            _has_stock_logpdf=getattr(type(family), "logpdf", None) is scipy.stats.rv_continuous.logpdf
            and type(family).__module__.startswith("scipy."),
        )
        self._fill({name: slots.get(name, EMPTY) for name in bounds})

    def _evaluate(self, event: str, x: Any, end: Any, params: dict[str, Any]) -> Any:
        """``logpdf`` spends most of a short call on broadcasting. So where all is plain, this calls the hooks
        that SciPy documents for subclasses, as its own ``fit`` does."""
        if (
            event == "equal"
            and self._has_stock_logpdf
            and all(type(at) is np.float64 for at in params.values())
        ):
            family, (*shapes, loc, scale) = self._family, params.values()
            with np.errstate(all="ignore"):
                z = (x - loc) / scale
                if (
                    scale > 0
                    and family._argcheck(*shapes)
                    and core.lies_within(z, *family._get_support(*shapes))
                ):
                    return family._logpdf(z, *shapes) - math.log(scale)
        return super()._evaluate(event, x, end, params)

    def _arguments(self) -> tuple[tuple[Any, ...], dict[str, Any]]:
        return (self._title,), super()._arguments()[1]

    def _saved(self) -> tuple[str, tuple[Any, ...]]:
        import scipy.stats

        stock: Any = vars(scipy.stats).get(self._title)
        if type(stock) is not type(self._family) or (stock.a, stock.b) != (self._family.a, self._family.b):
            raise DataError(
                f"{self._title} is not one of SciPy's own families, and JSON holds no code; pickle it instead"
            )
        return super()._saved()

    def __repr__(self) -> str:
        slots = "".join(f", {name}={code(slot)}" for name, slot in self._arguments()[1].items())
        return f"from_scipy(scipy.stats.{self._title}{slots})"

    def _starts(self, points: list[float], known: list[float | None]) -> list[list[float]]:
        """A few shapes, each placed over the data, and SciPy's own fit to the data in standard units."""
        x, fixed = (
            np.array(points),
            {name: value for name, value in zip(self._bounds, known) if value is not None},
        )
        starts = []
        with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
            for size in (1.5, 0.4, 5.0):
                shapes = {
                    name: fixed.get(name, _inside(size, *ends))
                    for name, ends in self._bounds.items()
                    if name not in ("loc", "scale")
                }
                starts.append({**shapes, **self._placed(x, shapes), **fixed})
            if "scale" in fixed and "loc" not in fixed:
                # With the scale known, a heavy-tailed family has a mode at each cluster.
                starts += [{**starts[0], "loc": loc} for loc in x[10::15]]
            centre, spread = float(np.median(x)), float(np.std(x)) or 1.0
            units = {"loc": (centre, spread), "scale": (0.0, spread)}
            held = {
                "f" + name: (value - units[name][0]) / spread if name in units else value
                for name, value in fixed.items()
            }
            try:
                fitted = zip(self._bounds, self._family.fit((x[1:-1] - centre) / spread, **held))
                starts.append(
                    {
                        name: units[name][0] + spread * value if name in units else value
                        for name, value in fitted
                    }
                )
            except AttributeError, RuntimeError, ValueError:
                pass  # A discrete family has no fit, and a continuous one may fail; the other starts remain.
        return [
            list(start)
            for start in dict.fromkeys(tuple(float(start[name]) for name in self._bounds) for start in starts)
        ]

    def _placed(self, x: Array, shapes: dict[str, float]) -> dict[str, float]:
        """The location and scale that match the quartiles, widened until the support covers the data."""
        if self._has_whole_values:
            return {"loc": 0.0}
        (low, middle, high), (first, last) = (
            self._family.ppf([0.25, 0.5, 0.75], **shapes),
            self._family.support(**shapes),
        )
        centre = np.median(x)
        quartiles = np.subtract(*np.quantile(x, [0.75, 0.25])) / (high - low)
        scale = max(
            quartiles, 1.05 * (centre - x[0]) / (middle - first), 1.05 * (x[-1] - centre) / (last - middle)
        )
        return {"loc": centre - scale * middle, "scale": scale}

    def _ends(self) -> tuple[Any, Any]:
        low, high = self._family.support(**self.params)
        return np.asarray(low, float), np.asarray(high, float)

    def _quantile(self, q: Array, upper: bool) -> Any:
        return (self._family.isf if upper else self._family.ppf)(q, **self.params)

    def _sample(self, shape: tuple[int, ...], rng: np.random.Generator) -> Any:
        params = {
            name: int(value) if self._has_whole_values and np.ndim(value) == 0 and value % 1 == 0 else value
            for name, value in self.params.items()
        }
        return self._family.rvs(**params, size=self._draws(shape), random_state=rng)

    def mean(self) -> Any:
        return self._family.mean(**self.params)

    def var(self) -> Any:
        return self._family.var(**self.params)


def _inside(size: float, low: float, high: float) -> float:
    if math.isfinite(low) and math.isfinite(high):
        return low + (high - low) * size / (1 + size)
    return low + size if math.isfinite(low) else high - size if math.isfinite(high) else math.log(size)


def from_scipy(family: Any, **slots: Slot) -> SciPyFamily:
    """A ``scipy.stats`` family as a model, with SciPy's parameter names. It runs at SciPy's speed.

    Every empty slot is estimated, ``loc`` included: pass ``loc=0`` for a family that starts at zero.

    >>> import scipy.stats
    >>> round(lk.fit(lk.from_scipy(scipy.stats.rayleigh, loc=0), [2, 2, 4]).params["scale"], 6)
    2.0
    """
    return SciPyFamily(family, **slots)
