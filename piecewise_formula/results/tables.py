"""The tables of one line. Each is some contrasts, read and laid out a row per group and item."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
import pandas as pd

from ..arrays import Array
from ..inference.contrasts import Contrasts
from ..inference.method import ContrastResult, IntervalMethod, KnotResult, Wald
from ..messages import check_alpha, warn
from ..terms.columns import Values
from .groups import Given, Groups
from .lines import Line, by_variable
from .quantities import Quantities
from .scales import LogScale
from .uncertainty import Uncertainty
from .versus import Comparison, Versus, knot_distances

_MOST_GROUPS_NAMED = 5

_Columns = dict[str, object]


def named(
    name: str, result: ContrastResult, parts: tuple[str, ...] = ContrastResult._fields
) -> _Columns:
    return {name if part == "value" else f"{name}_{part}": getattr(result, part) for part in parts}


@dataclass(frozen=True, eq=False)
class Tables:
    """A line at the level `alpha`, in the groups that are `given`, by the method `asked` for.

    With `versus`, every number is a group's less its control's.
    """

    uncertainty: Uncertainty
    line: Line
    alpha: float = 0.05
    given: Given = None
    asked: str | None = None
    versus: Versus = None

    def __post_init__(self) -> None:
        check_alpha(self.alpha)

    @cached_property
    def groups(self) -> Groups:
        return self.comparison.groups if self.comparison else Groups.of(self.line, self.given)

    @cached_property
    def comparison(self) -> Comparison | None:
        if self.versus is None:
            return None
        return Comparison.of(self.uncertainty.lines, self.line, self.given, self.versus)

    @cached_property
    def controls(self) -> Quantities | None:
        if self.comparison is None:
            return None
        line = self.comparison.control_line
        return Quantities(line, self.comparison.controls, self.uncertainty.searched)

    def contrasts(self, ask: Callable[[Quantities], Contrasts]) -> Contrasts:
        """What is asked of each group, less the same of any control."""
        own = ask(self.quantities)
        if self.controls is None:
            return own
        control = ask(self.controls)
        if len(control.rows) != len(own.rows):
            raise ValueError(
                f"{self.line.title} has {self.line.n_segments} segments and its control has "
                f"{self.controls.line.n_segments}, so they cannot be compared one by one. Give all "
                "the same number, or compare effect(x, reference=...) or average_percent_change()."
            )
        return own - control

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
        if self.comparison:
            columns["versus"] = [self.comparison.level] * (n_items * len(self.groups))
        labels = {}
        for name, values in self.groups.labels.items():
            taken = name in columns or name == "term"
            labels[f"{name}_" if taken else name] = pd.Series(values).repeat(n_items).array
        return pd.DataFrame(labels | columns)

    def _read(self, ask: Callable[[Quantities], Contrasts], what: str) -> ContrastResult:
        """The contrasts' results, with a word on any that are missing."""
        result = self.uncertainty.read(self.contrasts(ask), self.alpha, self.asked)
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
        slopes = self._read(Quantities.slopes, "slope")

        # Intercepts have no interval, so the covariance is enough.
        by_covariance = Wald(self.method.estimate, self.uncertainty.wald.found)
        intercepts = by_covariance.contrasts(self.contrasts(Quantities.intercepts), self.alpha)
        columns = self._segment_columns()
        columns["nobs"] = self.line.counts[self.groups.cells].ravel()
        columns |= named("slope", slopes) | named("intercept", intercepts, ("value", "se"))
        return self.frame(columns, self.line.n_segments)

    def knots(self) -> KnotResult:
        return self.uncertainty.knots(self.line, self.alpha, self.asked)

    def knot_table(self) -> pd.DataFrame:
        line = self.line
        changes = self.changes()
        columns = self._place_columns() | named("slope_change", changes)
        if line.basis.jump:
            columns |= named("jump", self.jumps())
        heights = self.contrasts(lambda one: one.knot_heights(self.uncertainty.found(one.line)))
        result = self.method.contrasts(heights, self.alpha)
        columns |= named("height", result, ("value", "se", "lower", "upper"))
        return self.frame(columns, len(line.basis.knots))

    def _place_columns(self) -> _Columns:
        """The knots, or where a control has knots of its own, their distances from those."""
        line = self.line
        control = self.controls.line if self.controls else line
        if control is line:
            places, (se, *ends) = line.basis.knots, self.knots()
            labels = line.axis.labels
        else:
            places = line.basis.knots - control.basis.knots
            se, *ends = knot_distances(self.uncertainty, line, control, self.alpha, self.asked)
            labels = line.axis.distances
        columns: _Columns = {"knot": labels(self.for_each_group(places))}
        if self.uncertainty.term_of(line) is not None:
            lower, upper = (labels(self.for_each_group(end)) for end in ends)
            errors = self.for_each_group(se / line.basis.scale)
            columns |= {"knot_se": errors, "knot_lower": lower, "knot_upper": upper}
        return columns

    def changes(self) -> ContrastResult:
        return self._read(Quantities.changes, "slope")

    def jumps(self) -> ContrastResult:
        return self._read(Quantities.jumps, "jump")

    def numbers(self, x: object, name: str) -> Array:
        numbers = self.line.axis.numbers(x, name)
        if not np.isfinite(numbers).all():
            raise ValueError(f"{name}={x!r} holds a missing or infinite value; remove it.")
        return numbers

    def _percent(
        self, slopes: Callable[[Quantities], Contrasts], base: float | None, asker: str
    ) -> _Columns:
        if base is not None and not (isinstance(base, int | float) and 1 < base < np.inf):
            raise ValueError(f"base={base!r} must be the base of the logarithm, like np.e or 10.")
        or_else = "; for a column logged beforehand, pass base=np.e or base=10"
        scale = LogScale.of(self.line.fit, asker, base, or_else)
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
        percent = self._percent(Quantities.slopes, base, "percent_change")
        return self.frame(self._segment_columns() | percent, self.line.n_segments)

    def average_percent_change(
        self, start: object, end: object, base: float | None
    ) -> pd.DataFrame:
        lines = [self.line, *([self.controls.line] if self.controls else [])]
        first = max(line.edges[0] for line in lines)
        last = min(line.edges[-1] for line in lines)
        low = first if start is None else self.numbers(start, "start")[0]
        high = last if end is None else self.numbers(end, "end")[0]
        if not first <= low < high <= last:
            limits = " to ".join(self.line.axis.text(np.array([first, last])))
            raise ValueError(
                f"start={start!r} and end={end!r} must be in order and within the data of "
                f"{self.line.title}, {limits}."
            )
        slope = partial(Quantities.mean_slope, low=low, high=high)
        return self.frame(self._percent(slope, base, "average_percent_change"), 1, per_unit=False)


def stacked(frames: Sequence[pd.DataFrame]) -> pd.DataFrame:
    """The frames one below the other. Empty ones have no say in the columns' types."""
    filled = [frame for frame in frames if len(frame)] or list(frames[:1])
    return filled[0] if len(filled) == 1 else pd.concat(filled, ignore_index=True)


def selection_table(uncertainty: Uncertainty, lines: Sequence[Line]) -> pd.DataFrame | None:
    """The evidence for each count, under a level of the index for each term and each by=."""
    searched = {line: term for line in lines if (term := uncertainty.term_of(line)) is not None}
    frames = []
    for line, term in searched.items():
        sets, losses, criteria = uncertainty.selection(term)
        keys: _Columns = {"term": line.name} if len(by_variable(list(searched))) > 1 else {}
        if line.level:
            keys[line.level.by.code.label] = [line.level.value] * len(sets)
        knots = [line.axis.labels(one).tolist() for one in sets]
        columns = {
            "n_knots": list(map(len, sets)),
            "loss": losses,
            "criterion": criteria,
            "knots": knots,
        }
        frames.append(pd.DataFrame(keys | columns))
    if not frames:
        return None
    table = stacked(frames)
    return table.set_index([*table.columns.drop(list(columns)), "n_knots"])
