"""The tables of one line. Each is some contrasts, read and laid out a row per group and item."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from ..arrays import Array
from ..inference.contrasts import Contrasts
from ..inference.method import ContrastResult, IntervalMethod, KnotResult, Wald
from ..messages import check_alpha, warn
from ..terms.columns import Values
from .groups import Given, Groups
from .lines import Line
from .quantities import Quantities
from .scales import LogScale
from .uncertainty import Uncertainty

_MOST_GROUPS_NAMED = 5

_Columns = dict[str, object]


def named(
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

    def for_each_group(self, values: Array) -> Array:
        return np.tile(values, len(self.groups))

    def places(self, values: Array) -> Values:
        return self.line.axis.labels(self.for_each_group(values))

    def frame(self, columns: _Columns, n_items: int, per_unit: bool = True) -> pd.DataFrame:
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
        result = self.uncertainty.read(contrasts, self.alpha, self.asked)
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
            "segment": self.for_each_group(np.arange(self.line.n_segments)),
            "start": self.places(edges[:-1]),
            "end": self.places(edges[1:]),
        }

    def segments(self) -> pd.DataFrame:
        slopes = self._read(self.quantities.slopes(), "slope")

        # Intercepts have no interval, so the covariance is enough.
        by_covariance = Wald(self.method.estimate, self.uncertainty.wald.found)
        intercepts = by_covariance.contrasts(self.quantities.intercepts(), self.alpha)
        columns = self._segment_columns()
        columns["nobs"] = self.line.counts[self.groups.cells].ravel()
        columns |= named("slope", slopes) | named("intercept", intercepts, ("value", "se"))
        return self.frame(columns, self.line.n_segments)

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
        columns: _Columns = {"knot": self.places(line.basis.knots)}
        if self.uncertainty.term_of(line) is not None:
            knots = self.knots()
            columns["knot_se"] = self.for_each_group(knots.se / line.basis.scale)
            columns["knot_lower"] = self.places(knots.lower)
            columns["knot_upper"] = self.places(knots.upper)
        columns |= named("slope_change", self.changes())
        if line.basis.jump:
            columns |= named("jump", self.jumps())
        heights = self.quantities.knot_heights(self.uncertainty.found(line))
        result = self.method.contrasts(heights, self.alpha)
        columns |= named("height", result, ("value", "se", "lower", "upper"))
        return self.frame(columns, len(line.basis.knots))

    def changes(self) -> ContrastResult:
        return self._read(self.quantities.changes(), "slope")

    def jumps(self) -> ContrastResult:
        return self._read(self.quantities.jumps(), "jump")

    def numbers(self, x: object, name: str) -> Array:
        numbers = self.line.axis.numbers(x, name)
        if not np.isfinite(numbers).all():
            raise ValueError(f"{name}={x!r} holds a missing or infinite value; remove it.")
        return numbers

    def _percent(self, slopes: Contrasts, base: float | None, asker: str) -> _Columns:
        if base is not None and not (isinstance(base, int | float) and 1 < base < np.inf):
            raise ValueError(f"base={base!r} must be the base of the logarithm, like np.e or 10.")
        scale = LogScale.of(self.line.fit, asker, base)
        if base is not None and not np.isclose(np.log(base), scale.rate):
            own_base = np.exp(scale.rate)
            raise ValueError(f"base={base!r} is not this model's own, {own_base:g}; leave it out.")
        if self.line.axis.is_time and not self.line.axis.unit:
            raise ValueError(
                f"{asker} needs to know per what; give the term a unit, like unit='year'."
            )
        result = self._read(slopes, "slope")
        percent = ContrastResult(*map(scale.percent, result))
        columns = named("percent_change", percent, ("value", "lower", "upper"))
        return columns | scale.columns | {"percent_change_pvalue": result.pvalue}

    def percent_change(self, base: float | None) -> pd.DataFrame:
        percent = self._percent(self.quantities.slopes(), base, "percent_change")
        return self.frame(self._segment_columns() | percent, self.line.n_segments)

    def average_percent_change(
        self, start: object, end: object, base: float | None
    ) -> pd.DataFrame:
        first, last = self.line.edges[[0, -1]]
        low = first if start is None else self.numbers(start, "start")[0]
        high = last if end is None else self.numbers(end, "end")[0]
        if not first <= low < high <= last:
            limits = " to ".join(self.line.axis.text(np.array([first, last])))
            raise ValueError(
                f"start={start!r} and end={end!r} must be in order and within the data, {limits}."
            )
        slope = self.quantities.mean_slope(low, high)
        return self.frame(self._percent(slope, base, "average_percent_change"), 1, per_unit=False)
