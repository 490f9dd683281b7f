"""Fast maximum-likelihood and MAP estimation that is right, or says why not."""

from importlib import import_module
from typing import TYPE_CHECKING

from . import provider
from ._likeliest import VERSION as __version__
from .distributions.categorical import Categorical
from .distributions.compositions import Dirichlet, Multinomial
from .distributions.custom import Custom, from_scipy
from .distributions.discrete import (
    Bernoulli,
    BetaBinomial,
    Binomial,
    Constant,
    Geometric,
    NegativeBinomial,
    Poisson,
)
from .distributions.independent import Independent
from .distributions.linear import Linear
from .distributions.mixture import Mixture
from .distributions.model import Model
from .distributions.multivariate_normal import InverseWishart, MultivariateNormal
from .distributions.positive import (
    Beta,
    Exponential,
    Gamma,
    GeneralizedPareto,
    InverseGamma,
    LogNormal,
    Pareto,
    Rayleigh,
    Weibull,
)
from .distributions.real import GEV, Cauchy, Gumbel, Laplace, Logistic, Normal, StudentT, Uniform, VonMises
from .distributions.truncated import Truncated
from .engines.summary import Summary
from .errors import ConvergenceError, DataError, Error, GroupWarning, NoEstimateError
from .fitting import elbo, em_step, fit
from .grids import grid
from .inputs.censored import Censored
from .inputs.chunks import Chunks
from .logspace import log_softmax, logsumexp, softmax
from .results import services
from .results.fit import Fit
from .results.grid import Grid
from .runtime import get_num_threads, set_num_threads, show_config

services.provider = provider

if TYPE_CHECKING:
    from .classifying import fit_classifier
    from .groups import fit_groups
    from .judging.comparison import Comparison, compare
    from .judging.divergence import kl_divergence
    from .judging.ratio import LikelihoodRatioTest, likelihood_ratio_test
    from .loading import from_json
    from .penalties import l1_strength, weight_decay
    from .results.classifier import Classifier
    from .results.goodness import GoodnessOfFit
    from .results.groups import GroupFits
else:
    #: The rarer parts load on first use, which keeps the import quick.
    _HOMES = {
        "Classifier": "results.classifier",
        "Comparison": "judging.comparison",
        "GoodnessOfFit": "results.goodness",
        "GroupFits": "results.groups",
        "LikelihoodRatioTest": "judging.ratio",
        "compare": "judging.comparison",
        "fit_classifier": "classifying",
        "fit_groups": "groups",
        "from_json": "loading",
        "kl_divergence": "judging.divergence",
        "l1_strength": "penalties",
        "likelihood_ratio_test": "judging.ratio",
        "weight_decay": "penalties",
    }

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return globals().setdefault(name, getattr(import_module(f".{_HOMES[name]}", __name__), name))

    def __dir__() -> list[str]:
        return __all__


__all__ = [
    "GEV",
    "Bernoulli",
    "Beta",
    "BetaBinomial",
    "Binomial",
    "Categorical",
    "Cauchy",
    "Censored",
    "Chunks",
    "Classifier",
    "Comparison",
    "Constant",
    "ConvergenceError",
    "Custom",
    "DataError",
    "Dirichlet",
    "Error",
    "Exponential",
    "Fit",
    "Gamma",
    "GeneralizedPareto",
    "Geometric",
    "GoodnessOfFit",
    "Grid",
    "GroupFits",
    "GroupWarning",
    "Gumbel",
    "Independent",
    "InverseGamma",
    "InverseWishart",
    "Laplace",
    "LikelihoodRatioTest",
    "Linear",
    "LogNormal",
    "Logistic",
    "Mixture",
    "Model",
    "Multinomial",
    "MultivariateNormal",
    "NegativeBinomial",
    "NoEstimateError",
    "Normal",
    "Pareto",
    "Poisson",
    "Rayleigh",
    "StudentT",
    "Summary",
    "Truncated",
    "Uniform",
    "VonMises",
    "Weibull",
    "__version__",
    "compare",
    "elbo",
    "em_step",
    "fit",
    "fit_classifier",
    "fit_groups",
    "from_json",
    "from_scipy",
    "get_num_threads",
    "grid",
    "kl_divergence",
    "l1_strength",
    "likelihood_ratio_test",
    "log_softmax",
    "logsumexp",
    "set_num_threads",
    "show_config",
    "softmax",
    "weight_decay",
]
