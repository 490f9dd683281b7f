"""Gaussian mixtures with scikit-learn's arguments and attributes."""

import math
import warnings
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, DensityMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from ..distributions.mixture import Mixture
from ..distributions.multivariate_normal import MultivariateNormal
from ..errors import DataError
from ..fitting import em_step, fit
from ..inputs.arrays import Array, one_of, require, whole_number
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
        self.n_components, self.covariance_type, self.tol, self.reg_covar = (
            n_components,
            covariance_type,
            tol,
            reg_covar,
        )
        self.max_iter, self.n_init, self.init_params = max_iter, n_init, init_params
        self.weights_init, self.means_init, self.precisions_init = weights_init, means_init, precisions_init
        self.random_state, self.warm_start, self.verbose, self.verbose_interval = (
            random_state,
            warm_start,
            verbose,
            verbose_interval,
        )

    def _model(self, ridge: float = 0.0) -> Mixture:
        form = one_of(self.covariance_type, "covariance_type", ("full", "tied", "diag", "spherical"))
        component = MultivariateNormal(structure="full" if form == "tied" else form)._twin(_ridge=ridge)
        return Mixture(
            component, k=whole_number(self.n_components, "n_components", 1), tied=["cov"] * (form == "tied")
        )

    def _start(self, X: Array) -> Mixture | None:
        """What is not given comes from the rows nearest each given mean, or from a fit without any start."""
        if self.warm_start and hasattr(self, "dist_"):
            return self.dist_
        if self.weights_init is None and self.means_init is None and self.precisions_init is None:
            return None
        model, (k, d) = self._model(), (self.n_components, X.shape[1])
        means: Any
        if self.means_init is None:
            rough = weakly_if_needed(fit, model, X, n_starts=1).dist
            means, covs = ([part.params[name] for part in rough.components] for name in ("mean", "cov"))
        else:
            means = np.asarray(self.means_init, float).reshape(k, d)
            nearest = np.argmin([((X - mean) ** 2).sum(axis=1) for mean in means], axis=0)
            spread = np.mean((X - means[nearest]) ** 2, axis=0)
            spread = np.where(spread > 0, spread, spread.max() or 1.0)
            covs = [
                np.diag(spread * 0 + spread.mean() if self.covariance_type == "spherical" else spread)
            ] * k
        if self.precisions_init is not None:
            given = np.asarray(self.precisions_init, float)
            is_matrix = self.covariance_type in ("full", "tied")
            covs = list(np.broadcast_to(np.linalg.inv(given), (k, d, d)) if is_matrix else 1 / given)
        structure = model.components[0].structure  # type: ignore[attr-defined]
        parts = [MultivariateNormal(mean, cov, structure=structure) for mean, cov in zip(means, covs)]
        return Mixture(parts, weights=np.full(k, 1 / k) if self.weights_init is None else self.weights_init)

    def fit(self, X: Any, y: Any = None) -> Self:
        X = validate_data(self, X, dtype=FLOATS, ensure_min_samples=2)
        model, start = self._model(), self._start(X)
        one_of(self.init_params, "init_params", ("kmeans", "k-means++", "random", "random_from_data"))
        if len(X) < self.n_components:
            raise DataError(
                f"Expected n_samples >= n_components, but X has {len(X)} rows for {self.n_components} "
                "components"
            )
        seed = 0 if self.random_state is None else int(check_random_state(self.random_state).randint(2**31))
        options = {
            "n_starts": self.n_init,
            "max_iter": self.max_iter,
            "tol": None if self.tol is None else self.tol * len(X),
        }
        if self.reg_covar and start is not None:
            self.dist_, trace = start, [start.loglik(X)]
        else:
            result = weakly_if_needed(
                fit, model, X, start=start, rng=seed, progress=bool(self.verbose), **options
            )
            self.dist_, trace, self.converged_ = (
                result.dist,
                [*result.trace[:-1], result.loglik],
                result.status != "stopped",
            )
        if self.reg_covar:
            trace += self._add_ridge(X)
        if not self.converged_:
            warnings.warn("EM stopped at max_iter before it converged", ConvergenceWarning, stacklevel=2)
        self.lower_bounds_ = [float(value) / len(X) for value in trace[1:] or trace]
        self.lower_bound_, self.n_iter_ = self.lower_bounds_[-1], len(self.lower_bounds_)
        self._set_parameters()
        return self

    def _add_ridge(self, X: Array) -> list[float]:
        """Plain EM steps that each add ``reg_covar`` to the variances, as scikit-learn's do."""
        assert self.reg_covar is not None
        require(
            0 < self.reg_covar < math.inf, self.reg_covar, "reg_covar", "it must be finite and not negative"
        )
        model, logliks, self.converged_ = self._model(float(self.reg_covar)), [-math.inf], False
        while not self.converged_ and len(logliks) <= (
            _MOST_RIDGE_STEPS if self.max_iter is None else self.max_iter
        ):
            self.dist_, loglik = em_step(model, X, self.dist_)
            self.converged_ = abs(loglik - logliks[-1]) < (1e-12 if self.tol is None else self.tol) * len(X)
            logliks.append(loglik)
        return logliks[1:]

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
