"""scikit-learn estimators. Where the maximum-likelihood estimate does not exist, they regularise weakly."""

from ..errors import needs_extra

with needs_extra("sklearn", "scikit-learn"):
    from .mixture import GaussianMixture
    from .supervised import BayesClassifier, MAPClassifier, MAPRegressor

__all__ = ["BayesClassifier", "GaussianMixture", "MAPClassifier", "MAPRegressor"]
