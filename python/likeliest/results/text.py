"""A fit as a table of text."""

import math
import textwrap
from typing import Any

from ..errors import DataError


def _digits(value: float, stderr: float) -> int:
    """Enough significant digits to show the standard error's second one."""
    if not (stderr > 0 and 0 < abs(value) < math.inf and stderr < math.inf):
        return 6
    return min(max(math.floor(math.log10(abs(value))) - math.floor(math.log10(stderr)) + 2, 4), 17)


def summarise(fit: Any) -> str:
    lines = [textwrap.shorten(repr(fit.model), 200), f"{fit.status} on n = {fit.n:g}"]
    try:
        uncertainty = fit._uncertainty
        rows = [("", "estimate", "stderr")]
        for label, value, stderr in zip(fit.names, uncertainty.flatten(fit._estimates), uncertainty.stderr):
            rows.append(
                (
                    label,
                    f"{value:.{_digits(value, stderr)}g}",
                    "none" if math.isnan(stderr) else f"{stderr:.3g}",
                )
            )
        widths = [max(len(row[column]) for row in rows) for column in range(3)]
        lines += [f"  {row[0]:<{widths[0]}}  {row[1]:>{widths[1]}}  {row[2]:>{widths[2]}}" for row in rows]
    except DataError as error:
        lines.append(f"  no standard errors: {error}")
    scores = {
        "loglik": fit.loglik,
        **({"logpost": fit.logpost} if fit.logpost != fit.loglik else {}),
        "AIC": fit.aic,
        "BIC": fit.bic,
    }
    return "\n".join([*lines, ", ".join(f"{name} {value:.2f}" for name, value in scores.items())])
