"""Results as tables, in plain text and in HTML."""

import itertools
import math
import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..distributions.model import Model
from ..distributions.walk import labels_by_name
from ..errors import DataError, Error

_MOST_HTML_ROWS, _MOST_IN_LINE = 60, 9
_MOST_GROUPS, _MOST_GROUP_COLUMNS = 10, 9
#: Standard errors cost rows × parameters². A notebook's display leaves them out above this.
_MOST_WORK = 1e9


class Report(NamedTuple):
    """Lines above a table, its header and rows, and lines below it. All are plain text."""

    heading: Sequence[str]
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    notes: Sequence[str] = ()
    #: The columns that hold words, which are aligned on the left.
    words: Sequence[int] = (0,)

    def text(self) -> str:
        rows = [self.header, *self.rows] if self.rows else []
        widths = [max(map(len, column)) for column in zip(*rows)]
        lines = (
            "".join(
                f"  {cell:{'<' if column in self.words else '>'}{width}}"
                for column, (cell, width) in enumerate(zip(row, widths))
            ).rstrip()
            for row in rows
        )
        return "\n".join([*self.heading, *lines, *self.notes])

    def html(self) -> str:
        from html import escape

        def safe(text: str) -> str:
            # A notebook reads what lies between two dollar signs as a formula, unless a tag parts them.
            return escape(text).replace("$", "<span>$</span>")

        def line(row: Sequence[str], tag: str) -> str:
            sides = ("left" if column in self.words else "right" for column in range(len(row)))
            cells = (
                f'<{tag} style="text-align:{side}">{safe(cell)}</{tag}>' for side, cell in zip(sides, row)
            )
            return f"<tr>{''.join(cells)}</tr>"

        hidden = len(self.rows) - _MOST_HTML_ROWS
        notes = [*([f"… and {hidden:,} more rows"] if hidden > 0 else []), *self.notes]
        body = "".join(line(row, "td") for row in self.rows[:_MOST_HTML_ROWS])
        table = (
            f"<table><thead>{line(self.header, 'th')}</thead><tbody>{body}</tbody></table>" if body else ""
        )
        title, *rest = map(safe, self.heading)
        above, below = "<br>".join([f"<b>{title}</b>", *rest]), "<br>".join(map(safe, notes))
        return f"<div><p>{above}</p>{table}<p>{below}</p></div>"


class Reported:
    """A result that shows itself as a ``Report``."""

    def _report(self) -> Report:
        raise NotImplementedError

    def summary(self) -> str:
        """The result as a readable table."""
        return self._report().text()

    def _repr_html_(self) -> str:
        return self._report().html()

    def __repr__(self) -> str:
        return self.summary()


def shortened(value: Any, width: int = 200) -> str:
    """The text of a value on one line of at most ``width`` characters. A model loses its long arrays and
    digits first."""
    text = " ".join(str(value).split())
    if isinstance(value, Model) and not text.endswith("()"):
        text = re.sub(r"(?<==)-?\d+\.\d{7,}(e[-+]\d+)?", lambda found: f"{float(found[0]):.7g}", text)
        text = re.sub(r"\[[-+\d.e, \[\]]{40,}?\](?=\)|, \w+=)|<array of shape [^>]*>", "[…]", text)
    # The end of a model, such as its k, often tells it from its neighbours.
    return text if len(text) <= width else f"{text[: width - 1 - width // 4]}…{text[-(width // 4) :]}"


def number(value: float, stderr: float = math.nan) -> str:
    """A value with enough significant digits to show its standard error's second one."""
    if not (0 < stderr < math.inf and 0 < abs(value) < math.inf):
        return f"{value:.6g}"
    digits = math.floor(math.log10(abs(value))) - math.floor(math.log10(stderr)) + 2
    return f"{value:.{min(max(digits, 4), 17)}g}"


def distinct_texts(labels: Sequence[Any]) -> list[str]:
    """Labels as text, quoted if two would otherwise look alike, as 1 and "1" do."""
    texts = list(map(str, labels))
    return texts if len(set(texts)) == len(texts) else list(map(repr, labels))


def entries(values: dict[str, Any], model: Model | None = None) -> Iterator[tuple[str, tuple[int, ...], str]]:
    """The name, index and label of each number in some parameters."""
    labels = (
        {} if model is None else {name: distinct_texts(own) for name, own in labels_by_name(model).items()}
    )
    for name, value in values.items():
        for index in np.ndindex(np.shape(value)):
            marks = [labels[name][index[0]]] if name in labels else index
            yield name, index, name + f"[{', '.join(map(str, marks))}]" * bool(index)


def _estimate_rows(fit: Any) -> list[tuple[str, ...]]:
    uncertainty = fit._uncertainty
    return [
        (label, number(value, stderr), "none" if math.isnan(stderr) else f"{stderr:.3g}")
        for label, value, stderr in zip(fit.names, uncertainty.flatten(fit._estimates), uncertainty.stderr)
    ]


def fit_report(fit: Any, is_quick: bool = False) -> Report:
    """With ``is_quick``, standard errors that would take long are left out."""
    header, rows, reason = ("", "estimate", "stderr"), [], ""
    if is_quick and fit._freedom > 10 and max(fit.n, fit._freedom) * fit._freedom**2 > _MOST_WORK:
        reason = "they take a while for a fit of this size; summary() has them"
    else:
        try:
            rows = _estimate_rows(fit)
        except DataError as error:
            reason = str(error)
    if reason:
        values = fit._estimates
        rows = [
            (label, number(np.asarray(values[name])[index]))
            for name, index, label in entries(values, fit.model)
        ]
    scores = {
        "loglik": fit.loglik,
        **({"logpost": fit.logpost} if fit.logpost != fit.loglik else {}),
        "AIC": fit.aic,
        "BIC": fit.bic,
    }
    notes = [f"  no standard errors: {reason}"] if reason else []
    notes.append(", ".join(f"{name} {value:.2f}" for name, value in scores.items()))
    heading = [shortened(fit.model), f"{fit.status} on n = {fit.n:g}"]
    return Report(heading, header[: 2 if reason else 3], rows, notes)


def fit_line(fit: Any) -> str:
    """The first few estimates on one line. It never reads the data."""

    def text(value: Any) -> str:
        if np.size(value) > _MOST_IN_LINE:
            return f"<array of shape {np.shape(value)}>"
        return f"[{', '.join(map(text, value))}]" if np.ndim(value) else number(value)

    values = fit._estimates
    shown = [f"{name}={text(values[name])}" for name in itertools.islice(values, _MOST_IN_LINE)]
    shown += [f"and {len(values) - len(shown):,} more"] * (len(values) > len(shown))
    estimates = f"{', '.join(shown)}; " if shown else ""
    return f"<Fit of {shortened(fit.model)}: {estimates}{fit.status}, loglik {fit.loglik:.6g}, n {fit.n:g}>"


def summarise(fit: Any) -> str:
    return fit_report(fit).text()


def grid_report(grid: Any) -> Report:
    sizes = " × ".join(f"{name} ({len(values):,})" for name, values in grid.axes.items())
    columns, notes = {}, []
    try:
        columns["MLE"] = grid.mle
        columns["MAP"] = grid.map
        ends = {name: grid.interval(name) for name in grid.axes}
        try:
            columns["mean"] = grid.mean
        except Error as error:
            notes.append(f"no mean: {error}")
        for side, title in enumerate(("2.5%", "97.5%")):
            columns[title] = {name: pair[side] for name, pair in ends.items()}
    except Error as error:
        notes.append(f"no posterior: {error}")
    notes += [
        f"the posterior is still high at an end of the axis for {axis.name}, and is cut off; widen that axis"
        for axis in grid._axes
        if "2.5%" in columns and axis.cuts_off(grid.marginal(axis.name))
    ]
    rows = []
    for name, index, label in entries(columns.get("MLE", {})):
        values = [float(np.asarray(column[name])[index]) for column in columns.values()]
        spread = (max(values) - min(values)) / 4
        rows.append([label, *(number(value, spread) for value in values)])
    return Report([f"Grid over {sizes}"], ["", *columns], rows, notes)


def key_text(fits: Any, group: int) -> str:
    return ", ".join(str(column[int(group)]) for column in fits._keys.columns.values())


def groups_report(fits: Any) -> Report:
    """The first groups only, so that it takes no longer for a million."""
    records, shown = fits._records, range(min(len(fits), _MOST_GROUPS))
    firsts = {name: np.zeros(value.shape[1:]) for name, value in records.estimates.items()}
    numbers = list(itertools.islice(entries(firsts, fits.model), _MOST_GROUP_COLUMNS + 1))
    has_more, numbers = len(numbers) > _MOST_GROUP_COLUMNS, numbers[:_MOST_GROUP_COLUMNS]

    def cell(name: str, place: tuple[int, ...]) -> str:
        value, stderr = records.estimates[name][place], records.stderr[name][place]
        return (
            "" if math.isnan(value) else number(value, stderr) + f" ± {stderr:.2g}" * (not math.isnan(stderr))
        )

    rows = [
        [
            shortened(key_text(fits, group), 40),
            *(cell(name, (group, *index)) for name, index, _ in numbers),
            f"{records.n[group]:g}",
            fits.status.flat[group],
        ]
        for group in shown
    ]
    heading = [
        f"{len(fits):,} fits of {shortened(fits.model)}",
        ", ".join(f"{count:,} {status}" for status, count in fits._counts().items()),
        *(f"learned prior on {name}: {shortened(prior)}" for name, prior in fits.priors.items()),
    ]
    header = [", ".join(map(str, fits._keys.columns)), *(label for *_, label in numbers), "n", "status"]
    left_out = [f"{len(fits) - len(shown):,} more groups"] * (len(fits) > len(shown))
    left_out += ["more parameters"] * has_more
    notes = [f"to_frame() has {' and '.join(left_out)}"] if left_out else []
    return Report(heading, header, rows, notes, (0, len(header) - 1))
