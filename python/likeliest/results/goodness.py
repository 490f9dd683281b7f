"""The result of a test of goodness of fit."""

import dataclasses

from .text import Report, Reported

_TITLES = {"ad": "Anderson-Darling", "ks": "Kolmogorov-Smirnov", "chi2": "Pearson's chi-squared"}


@dataclasses.dataclass(frozen=True, repr=False)
class GoodnessOfFit(Reported):
    """What ``fit.gof()`` returns. A small p-value says that the family does not suit the data.

    >>> result = lk.fit(lk.Normal(), np.arange(30.0) ** 4).gof()
    >>> list(result.pvalues), result.pvalue
    (['ad', 'ks'], 0.001)
    """

    #: By test: ``"ad"`` and ``"ks"``, or for labels ``"chi2"``.
    statistics: dict[str, float]
    pvalues: dict[str, float]
    #: The simulated samples that had an estimate.
    n_resamples: int
    _heading: str
    _notes: list[str]

    @property
    def statistic(self) -> float:
        """That of the first test: Anderson-Darling, or for labels Pearson's."""
        return next(iter(self.statistics.values()))

    @property
    def pvalue(self) -> float:
        """That of the first test."""
        return next(iter(self.pvalues.values()))

    def _report(self) -> Report:
        rows = [
            (_TITLES[name], f"{value:.4g}", f"{self.pvalues[name]:.3g}")
            for name, value in self.statistics.items()
        ]
        return Report([self._heading], ("", "statistic", "p-value"), rows, self._notes)
