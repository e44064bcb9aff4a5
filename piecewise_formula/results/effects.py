"""The table of effects: the line against a reference, or against a baseline segment extended."""

from dataclasses import dataclass
from functools import cache
from operator import sub

import numpy as np
import pandas as pd

from ..arrays import Array
from ..inference.method import ContrastResult
from ..inference.totals import Totals
from ..messages import check_choice
from .cumulative import Cumulative
from .lines import Line
from .quantities import Quantities
from .scales import LogScale
from .tables import Tables, named


def reference_on(line: Line, reference: object) -> float:
    """The user's reference, as a place on the line."""
    place = line.axis.numbers(reference, "reference")
    low, high = line.edges[[0, -1]]
    reach = high - low  # A dose of 0 may lie outside the data. Farther off, the units are wrong.
    if len(place) != 1 or not low - reach <= place[0] <= high + reach:
        limits = " to ".join(line.axis.text(np.array([low, high])))
        raise ValueError(
            f"reference={reference!r} must be one value of {line.name}, in or near the data, "
            f"which run from {limits}."
        )
    return float(place[0])


def baselines_of(line: Line, segments: Array, baseline: int | None) -> Array:
    """The segment that each of these is compared with: by default the one before."""
    if baseline is None:
        return np.maximum(segments - 1, 0)
    is_whole = isinstance(baseline, int | np.integer) and not isinstance(baseline, bool)
    if not (is_whole and 0 <= baseline < line.n_segments):
        raise ValueError(
            f"baseline={baseline!r} is not a segment of {line.title}; use a number from 0 to "
            f"{line.n_segments - 1}, as in segments(). To compare with a value, use reference=."
        )
    return np.full(len(segments), baseline)


@dataclass(frozen=True, eq=False)
class Effects:
    """The options of `PiecewiseResults.effect`, for the line of some `tables`."""

    tables: Tables
    exp: bool
    reference: object
    baseline: int | None
    cumulative: bool

    def __post_init__(self) -> None:
        check_choice("exp", self.exp, [True, False])
        check_choice("cumulative", self.cumulative, [True, False])
        if self.reference is not None and (self.baseline is not None or self.cumulative):
            other = "cumulative=True" if self.cumulative else "baseline="
            raise ValueError(
                f"reference= compares with one value of x, and {other} with a segment's line "
                "extended; give only one."
            )

    def table(self, x: object) -> pd.DataFrame:
        tables = self.tables
        line = tables.line
        places = tables.numbers(x, "x")
        if self.reference is None:
            contrasts = tables.contrasts(
                lambda one: one.effects(places, self._before(one.line, places))
            )
            compared = {"baseline": tables.for_each_group(self._before(line, places))}
        else:
            reference = reference_on(line, self.reference)
            contrasts = tables.contrasts(lambda one: one.against(places, reference))
            compared = {"reference": tables.places(np.full(len(places), reference))}

        scale = LogScale(1.0)
        if self.cumulative and len(places):
            result = self._summed(places)
            result.pvalue[tables.uncertainty.is_spoilt(contrasts)] = np.nan
        else:
            result = tables.uncertainty.read(contrasts, tables.alpha)
            if self.exp:
                scale = LogScale.of(line.fit, "exp=True", np.e)
        columns = named("effect", scale.ratios(result) if self.exp else result)
        columns |= scale.columns | compared
        name = "x" if line.name in columns else line.name
        return tables.frame({name: tables.places(places)} | columns, len(places), per_unit=False)

    def _before(self, line: Line, places: Array) -> Array:
        return baselines_of(line, line.basis.segment_of(places), self.baseline)

    def _summed(self, places: Array) -> ContrastResult:
        """The difference of the totals, or with `exp` the logarithm of their ratio."""
        tables = self.tables
        self._check_given()

        @cache
        def totals(quantities: Quantities) -> Cumulative:
            line = quantities.line
            leeway = tables.uncertainty.found(line) & (not self.exp)
            return Cumulative(quantities, places, self._before(line, places), leeway)

        if self.exp:
            return tables.method.contrasts(
                tables.contrasts(lambda one: sub(*totals(one).logs())), tables.alpha
            )
        if totals(tables.quantities).scale.is_linear:
            return tables.method.contrasts(
                tables.contrasts(lambda one: totals(one).difference()), tables.alpha
            )
        logs = totals(tables.quantities).logs()
        if tables.controls:
            logs += totals(tables.controls).logs()[::-1]
        signs = [1, -1] * (len(logs) // 2)
        return Totals(logs, signs, tables.method, tables.uncertainty.wald).result(tables.alpha)

    def _check_given(self) -> None:
        line = self.tables.line
        groupings = {
            name
            for factor in [*line.groupings, *line.held]
            for name in line.fit.variables_of(factor)
        }
        for name in (self.tables.given or {}).keys() - groupings:
            raise ValueError(
                f"cumulative=True sums over the fitted rows, which have their own {name}; "
                "leave it out of given=."
            )
