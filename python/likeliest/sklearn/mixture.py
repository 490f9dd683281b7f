"""Gaussian mixtures with scikit-learn's arguments and attributes."""

import contextlib
import math
import warnings
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, DensityMixin
from sklearn.cluster import KMeans
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from ..distributions.mixture import Mixture
from ..distributions.multivariate_normal import MultivariateNormal
from ..engines.options import Options
from ..errors import ConvergenceError, DataError, NoEstimateError
from ..fitting import em_step, fit
from ..inputs.arrays import Array, as_numbers, one_of, require, show, whole_number
from .shared import FLOATS, new_rows, weakly_if_needed

_MOST_RIDGE_STEPS = 10_000


class GaussianMixture(DensityMixin, BaseEstimator):
    """In place of ``sklearn.mixture.GaussianMixture``, with the defaults of ``lk.fit``.

    Left out, ``tol``, ``max_iter`` and ``n_init`` run to a verified optimum from as many starts as it takes,
    and nothing is added to the variances. ``init_params`` has no effect, since the search uses every kind of
    start. ``dist_`` is the fitted ``lk.Mixture``.

    >>> from likeliest.sklearn import GaussianMixture
    >>> GaussianMixture(2).fit([[26], [28], [30], [66], [68], [70]]).means_.round(9)
    array([[28.],
           [68.]])
    """

    dist_: Mixture

    def __init__(
        self,
        n_components: int = 1,
        *,
        covariance_type: str = "full",
        tol: float | None = None,
        reg_covar: float | None = None,
        max_iter: int | None = None,
        n_init: int | None = None,
        init_params: str = "kmeans",
        weights_init: Any = None,
        means_init: Any = None,
        precisions_init: Any = None,
        random_state: Any = None,
        warm_start: bool = False,
        verbose: int = 0,
        verbose_interval: int = 10,
    ) -> None:
        self.n_components, self.covariance_type = n_components, covariance_type
        self.tol, self.reg_covar = tol, reg_covar
        self.max_iter, self.n_init, self.init_params = max_iter, n_init, init_params
        self.weights_init, self.means_init, self.precisions_init = weights_init, means_init, precisions_init
        self.random_state, self.warm_start = random_state, warm_start
        self.verbose, self.verbose_interval = verbose, verbose_interval

    def _model(self, ridge: float = 0.0) -> Mixture:
        form = one_of(self.covariance_type, "covariance_type", ("full", "tied", "diag", "spherical"))
        component = MultivariateNormal(structure="full" if form == "tied" else form)._twin(_ridge=ridge)
        return Mixture(
            component, k=whole_number(self.n_components, "n_components", 1), tied=["cov"] * (form == "tied")
        )

    def _check_arguments(self, count: int) -> None:
        one_of(self.init_params, "init_params", ("kmeans", "k-means++", "random", "random_from_data"))
        Options(max_iter=self.max_iter, tol=self.tol).checked()
        if self.n_init is not None:
            whole_number(self.n_init, "n_init", 1)
        ridge = self.reg_covar
        if not (ridge is None or (isinstance(ridge, int | float | np.number) and 0 <= ridge < math.inf)):
            raise DataError(f"reg_covar is {show(ridge)}, but it must be a finite number of at least 0")
        if count < self.n_components:
            raise DataError(f"n_components is {self.n_components}, but X has only {count} rows")

    def _given(self, name: str, shape: tuple[int, ...]) -> Array:
        values = as_numbers(getattr(self, name), name).astype(float)
        if values.shape != shape:
            raise DataError(f"{name} has shape {values.shape}, but it must have shape {shape}")
        require(np.isfinite(values), values, name, "it must be finite")
        return values

    def _given_covariances(self, k: int, d: int) -> Array:
        shapes = {"full": (k, d, d), "tied": (d, d), "diag": (k, d), "spherical": (k,)}
        given = self._given("precisions_init", shapes[self.covariance_type])
        if self.covariance_type in ("diag", "spherical"):
            given = given.reshape(k, -1, 1) * np.eye(d)
        if not (np.allclose(given, given.swapaxes(-1, -2)) and np.all(np.linalg.eigvalsh(given) > 0)):
            raise DataError("precisions_init must be symmetric and positive definite")
        covs = np.linalg.inv(given)
        return np.broadcast_to((covs + covs.swapaxes(-1, -2)) / 2, (k, d, d))

    def _start(self, X: Array, seed: int) -> Mixture:
        """What is not given comes from k-means, and from the rows nearest each mean."""
        k, d = self.n_components, X.shape[1]
        if self.means_init is None:
            means = KMeans(k, n_init=self.n_init or 3, random_state=seed).fit(X).cluster_centers_
            means = means[np.argsort(means[:, 0])]
        else:
            means = self._given("means_init", (k, d))
        if self.precisions_init is None:
            nearest = np.argmin([((X - mean) ** 2).sum(axis=1) for mean in means], axis=0)
            spread = np.mean((X - means[nearest]) ** 2, axis=0) + (self.reg_covar or 0)
            spread = np.where(spread > 0, spread, spread.max() or 1.0)
            cov = np.eye(d) * (spread.mean() if self.covariance_type == "spherical" else spread)
            covs = np.broadcast_to(cov, (k, d, d))
        else:
            covs = self._given_covariances(k, d)
        weights = np.full(k, 1 / k) if self.weights_init is None else self._given("weights_init", (k,))
        if weights.min() < 0 or abs(weights.sum() - 1) > 1e-6:
            raise DataError(f"weights_init is {show(weights)}, but it must hold shares that sum to one")
        structure = "full" if self.covariance_type == "tied" else self.covariance_type
        parts = [MultivariateNormal(mean, cov, structure=structure) for mean, cov in zip(means, covs)]
        return Mixture(parts, weights=weights / weights.sum())

    def fit(self, X: Any, y: Any = None) -> Self:
        is_warm = self.warm_start and hasattr(self, "dist_")
        X, model = validate_data(self, X, dtype=FLOATS, ensure_min_samples=2), self._model()
        self._check_arguments(len(X))
        seed = 0 if self.random_state is None else int(check_random_state(self.random_state).randint(2**31))
        is_given = any(
            each is not None for each in (self.weights_init, self.means_init, self.precisions_init)
        )
        start = self.dist_ if is_warm else self._start(X, seed) if is_given else None
        options: dict[str, Any] = {
            "n_starts": self.n_init,
            "max_iter": self.max_iter,
            "tol": None if self.tol is None else self.tol * len(X),
            "rng": seed,
            "progress": bool(self.verbose),
        }
        if self.reg_covar:
            if start is None:
                with contextlib.suppress(NoEstimateError, ConvergenceError):
                    start = fit(model, X, **options).dist
            trace = self._climb_with_ridge(X, self._start(X, seed) if start is None else start)
        else:
            # Whoever counts steps from a start expects those of plain EM.
            is_counted = start is not None and self.max_iter is not None
            result = weakly_if_needed(fit, model, X, start=start, accelerate=not is_counted, **options)
            self.converged_, self.dist_ = result.status != "stopped", result.dist
            if start is not None:
                # The components keep the order of the start.
                self.dist_ = result._distribution(result._bound.layout.unpack(result._theta))
            trace = list(result.trace[:-1]) or [result.loglik]
            trace[-1] = result.loglik if self.converged_ else trace[-1]
        if not self.converged_:
            warnings.warn("EM stopped at max_iter before it converged", ConvergenceWarning, stacklevel=2)
        self.lower_bounds_ = [float(value) / len(X) for value in trace]
        self.lower_bound_, self.n_iter_ = self.lower_bounds_[-1], len(self.lower_bounds_)
        self._set_parameters()
        return self

    def _climb_with_ridge(self, X: Array, start: Mixture) -> list[float]:
        """Plain EM steps that each add ``reg_covar`` to the variances, as scikit-learn's do."""
        model, logliks = self._model(float(self.reg_covar or 0)), [-math.inf]
        self.dist_, self.converged_ = start, False
        steps = _MOST_RIDGE_STEPS if self.max_iter is None else self.max_iter
        while not self.converged_ and len(logliks) <= steps:
            self.dist_, loglik = em_step(model, X, self.dist_)
            self.converged_ = abs(loglik - logliks[-1]) < (1e-10 if self.tol is None else self.tol) * len(X)
            logliks.append(loglik)
        return logliks[1:] or [start.loglik(X)]

    def _set_parameters(self) -> None:
        self.weights_ = np.array(self.dist_.weights)
        self.means_, covs = (
            np.array([part.params[name] for part in self.dist_.components]) for name in ("mean", "cov")
        )
        if self.covariance_type in ("full", "tied"):
            self.covariances_ = covs[0] if self.covariance_type == "tied" else covs
            self.precisions_cholesky_ = np.linalg.inv(np.linalg.cholesky(self.covariances_)).swapaxes(-1, -2)
            self.precisions_ = self.precisions_cholesky_ @ self.precisions_cholesky_.swapaxes(-1, -2)
        else:
            variances = np.diagonal(covs, axis1=1, axis2=2).copy()
            self.covariances_ = variances if self.covariance_type == "diag" else variances.mean(axis=1)
            self.precisions_, self.precisions_cholesky_ = 1 / self.covariances_, self.covariances_**-0.5

    def fit_predict(self, X: Any, y: Any = None) -> Array:
        return self.fit(X).predict(X)

    def predict(self, X: Any) -> Array:
        rows = new_rows(self, X)
        return np.asarray(self.dist_.predict(rows))

    def predict_proba(self, X: Any) -> Array:
        rows = new_rows(self, X)
        return self.dist_.responsibilities(rows)

    def score_samples(self, X: Any) -> Array:
        rows = new_rows(self, X)
        return np.asarray(self.dist_.logpdf(rows))

    def score(self, X: Any, y: Any = None) -> float:
        return float(self.score_samples(X).mean())

    def sample(self, n_samples: int = 1) -> tuple[Array, Array]:
        """Rows in the order of their components, and those components."""
        check_is_fitted(self)
        rng = np.random.default_rng(check_random_state(self.random_state).randint(2**31))
        counts = rng.multinomial(whole_number(n_samples, "n_samples", 1), self.weights_)
        rows = [part.sample(count, rng) for part, count in zip(self.dist_.components, counts)]
        return np.concatenate(rows), np.repeat(np.arange(len(counts)), counts)

    def _n_parameters(self) -> int:
        entries = self._model()._cached_layout(tuple(range(self.n_features_in_))).free()
        return sum(entry.freedom for entry in entries.values())

    def aic(self, X: Any) -> float:
        return float(2 * self._n_parameters() - 2 * self.score_samples(X).sum())

    def bic(self, X: Any) -> float:
        logs = self.score_samples(X)
        return float(self._n_parameters() * math.log(len(logs)) - 2 * logs.sum())
