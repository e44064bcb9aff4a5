"""The tables of one line. Each is some contrasts, read and laid out a row per group and item."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from ..arrays import Array
from ..formulas.code import log_base
from ..inference.contrasts import Contrasts
from ..inference.method import ContrastResult, IntervalMethod, KnotResult, Wald
from ..messages import check_alpha, warn
from ..terms.columns import Values
from .groups import Given, Groups
from .lines import Line
from .quantities import Quantities
from .uncertainty import Uncertainty

# The scales whose exponential is a ratio, and what it is a ratio of, if not of means.
_RATIOS_OF = {"log": None, "logit": "odds", "hazard": "hazards", "cloglog": "hazards"}
_MOST_GROUPS_NAMED = 5

_Columns = dict[str, object]


def _named(
    name: str, result: ContrastResult, parts: tuple[str, ...] = ContrastResult._fields
) -> _Columns:
    return {name if part == "value" else f"{name}_{part}": getattr(result, part) for part in parts}


@dataclass(frozen=True, eq=False)
class Tables:
    """A line at the level `alpha`, in the groups that are `given`, by the method `asked` for."""

    uncertainty: Uncertainty
    line: Line
    alpha: float = 0.05
    given: Given = None
    asked: str | None = None

    def __post_init__(self) -> None:
        check_alpha(self.alpha)

    @cached_property
    def groups(self) -> Groups:
        return Groups.of(self.line, self.given)

    @cached_property
    def quantities(self) -> Quantities:
        return Quantities(self.line, self.groups, self.uncertainty.searched)

    @cached_property
    def method(self) -> IntervalMethod:
        return self.uncertainty.method(self.asked)

    def _each(self, values: Array) -> Array:
        return np.tile(values, len(self.groups))

    def _places(self, values: Array) -> Values:
        return self.line.axis.labels(self._each(values))

    def _frame(self, columns: _Columns, n_items: int, per_unit: bool = True) -> pd.DataFrame:
        """The columns, after those that name the groups."""
        if per_unit and self.line.axis.per:
            columns["unit"] = self.line.axis.per
        labels = {}
        for name, values in self.groups.labels.items():
            taken = name in columns or name == "term"
            labels[f"{name}_" if taken else name] = pd.Series(values).repeat(n_items).array
        return pd.DataFrame(labels | columns)

    def _read(self, contrasts: Contrasts, what: str) -> ContrastResult:
        """The contrasts' results, with a word on any that are missing."""
        result = self.method.contrasts(contrasts, self.alpha)
        if np.isnan(result.value).any():
            warn(
                f"The data do not determine every {what} in {self._naming(result.value)}, so some "
                "are NaN. Each segment needs enough distinct values, in each group; move or remove "
                "a knot."
            )
        elif np.isnan(result.se).any() and np.isfinite(self.method.estimate.cov).all():
            warn(
                f"The robust variance of some {what} in {self._naming(result.se)} is zero or "
                "negative, so its error is NaN. A segment needs residuals of its own, and two-way "
                "clusters need many in each way; use fewer knots, or another cov_type."
            )
        return result

    def _naming(self, values: Array) -> str:
        """The line, and the groups in which some of these values are NaN."""
        missing = np.isnan(values).reshape(len(self.groups), -1).any(axis=1)
        groups = "; ".join(np.array(self.groups.names)[missing][:_MOST_GROUPS_NAMED])
        return f"{self.line.name} for {groups}" if groups else self.line.name

    def _segment_columns(self) -> _Columns:
        edges = self.line.edges
        return {
            "segment": self._each(np.arange(self.line.n_segments)),
            "start": self._places(edges[:-1]),
            "end": self._places(edges[1:]),
        }

    def segments(self) -> pd.DataFrame:
        slopes = self._read(self.quantities.slopes(), "slope")
        # Beside a flat segment, the slope is itself the change at a found knot.
        flat = np.count_nonzero(self.quantities.slope_rows, axis=-1) == 0
        found = self.uncertainty.found(self.line)
        spoilt = np.zeros_like(flat)
        spoilt[:, 1:] |= flat[:, :-1] & found
        spoilt[:, :-1] |= flat[:, 1:] & found
        slopes.pvalue[spoilt.ravel()] = np.nan

        # Intercepts have no interval, so the covariance is enough.
        by_covariance = Wald(self.method.estimate, self.uncertainty.wald.found)
        intercepts = by_covariance.contrasts(self.quantities.intercepts(), self.alpha)
        columns = self._segment_columns()
        columns["nobs"] = self.line.counts[self.groups.cells].ravel()
        columns |= _named("slope", slopes) | _named("intercept", intercepts, ("value", "se"))
        return self._frame(columns, self.line.n_segments)

    def knots(self) -> KnotResult:
        """The errors and intervals of all the line's knots, with NaN for the given ones."""
        found = self.uncertainty.found(self.line)
        parts = np.full((len(KnotResult._fields), len(found)), np.nan)
        term = self.uncertainty.term_of(self.line)
        if term is not None and found.any():
            parts[:, found] = self.method.knots(term, self.alpha)
        return KnotResult(*parts)

    def knot_table(self) -> pd.DataFrame:
        line = self.line
        columns: _Columns = {"knot": self._places(line.basis.knots)}
        if self.uncertainty.term_of(line) is not None:
            knots = self.knots()
            columns["knot_se"] = self._each(knots.se / line.basis.scale)
            columns["knot_lower"] = self._places(knots.lower)
            columns["knot_upper"] = self._places(knots.upper)
        results = {"slope_change": self._read(self.quantities.changes(), "slope")}
        if line.basis.jump:
            results["jump"] = self._read(self.quantities.jumps(), "jump")
        for name, result in results.items():
            # The search has made a found knot look its best.
            result.pvalue[self._each(self.uncertainty.found(line))] = np.nan
            columns |= _named(name, result)
        return self._frame(columns, len(line.basis.knots))

    def _numbers(self, x: object, name: str) -> Array:
        numbers = self.line.axis.numbers(x, name)
        if not np.isfinite(numbers).all():
            raise ValueError(f"{name}={x!r} holds a missing or infinite value; remove it.")
        return numbers

    def effect(self, x: object, exp: bool) -> pd.DataFrame:
        line = self.line
        places = self._numbers(x, "x")
        result = self.method.contrasts(self.quantities.effects(places), self.alpha)
        found = self.uncertainty.found(line)
        if found.any():  # an effect is that of the knot before it, or else of the first
            knots = np.maximum(line.basis.segment_of(places) - 1, 0)
            result.pvalue[self._each(found[knots])] = np.nan
        ratio_of: _Columns = {}
        if exp:
            rate, ratio_of = self._log_scale(np.e, "exp=True")
            with np.errstate(over="ignore"):
                value, lower, upper = np.exp(
                    rate * np.array([result.value, result.lower, result.upper])
                )
            result = ContrastResult(value, value * rate * result.se, result.pvalue, lower, upper)
        name = "x" if line.name.startswith("effect") else line.name
        columns = {name: self._places(places)} | _named("effect", result) | ratio_of
        return self._frame(columns, len(places), per_unit=False)

    def _log_scale(self, base: float | None, asker: str) -> tuple[float, _Columns]:
        """What turns the predictor into a natural log, and a column that says of what."""
        fit = self.line.fit
        scale = fit.adapter.scale_name
        if scale in _RATIOS_OF:
            return 1.0, {"ratio_of": _RATIOS_OF[scale]} if _RATIOS_OF[scale] else {}
        base = log_base(fit.response_name) or base
        if scale != "identity" or base is None:
            raise ValueError(
                f"{asker} needs a log scale, but {fit.response_name} is on the {scale} scale. Use "
                "a log link, or write np.log(y) in the formula; for a column logged beforehand, "
                "pass base=np.e or base=10."
            )
        return float(np.log(base)), {}

    def _percent(self, slopes: Contrasts, base: float | None, asker: str) -> _Columns:
        if base is not None and not (isinstance(base, int | float) and 1 < base < np.inf):
            raise ValueError(f"base={base!r} must be the base of the logarithm, like np.e or 10.")
        rate, ratio_of = self._log_scale(base, asker)
        fit = self.line.fit
        own_base = np.e if fit.adapter.scale_name in _RATIOS_OF else log_base(fit.response_name)
        if base is not None and own_base is not None and not np.isclose(base, own_base):
            raise ValueError(f"base={base!r} is not this model's own, {own_base:g}; leave it out.")
        if self.line.axis.is_time and not self.line.axis.unit:
            raise ValueError(
                f"{asker} needs to know per what; give the term a unit, like unit='year'."
            )
        result = self._read(slopes, "slope")
        with np.errstate(over="ignore"):
            percent = ContrastResult(*(100 * np.expm1(rate * part) for part in result))
        return _named("percent_change", percent, ("value", "lower", "upper")) | ratio_of

    def percent_change(self, base: float | None) -> pd.DataFrame:
        percent = self._percent(self.quantities.slopes(), base, "percent_change")
        return self._frame(self._segment_columns() | percent, self.line.n_segments)

    def average_percent_change(
        self, start: object, end: object, base: float | None
    ) -> pd.DataFrame:
        first, last = self.line.edges[[0, -1]]
        low = first if start is None else self._numbers(start, "start")[0]
        high = last if end is None else self._numbers(end, "end")[0]
        if not first <= low < high <= last:
            limits = " to ".join(self.line.axis.text(np.array([first, last])))
            raise ValueError(
                f"start={start!r} and end={end!r} must be in order and within the data, {limits}."
            )
        slope = self.quantities.mean_slope(low, high)
        return self._frame(self._percent(slope, base, "average_percent_change"), 1, per_unit=False)
