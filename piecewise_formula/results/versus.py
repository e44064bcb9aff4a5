"""The control that each group is compared with."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from ..inference.method import KnotResult
from ..inference.sums import Sum
from ..terms.grouped import positions_in
from .groups import Given, Groups
from .lines import Line
from .uncertainty import Uncertainty

#: One factor's name, and the level that the others are compared with.
type Versus = Mapping[str, object] | None


@dataclass(frozen=True, eq=False)
class Comparison:
    """The `groups` of a line other than the control, and beside each the `controls` on theirs."""

    groups: Groups
    control_line: Line
    controls: Groups
    level: object

    @classmethod
    def of(cls, lines: Sequence[Line], line: Line, given: Given, versus: Versus) -> Comparison:
        """`lines` are all those of the fit."""
        factors = [*([line.level.by] if line.level else []), *line.groupings]
        by_name = {factor.code.label: factor for factor in reversed(factors)}
        if not (
            isinstance(versus, Mapping) and len(versus) == 1 and versus.keys() <= by_name.keys()
        ):
            remedy = "let the term interact with a factor, or give it by="
            if factors:
                remedy = (
                    f"write it like {{{factors[0].code.label!r}: {(factors[0].levels or [])[0]!r}}}"
                )
            raise ValueError(f"versus={versus!r} must name one group of {line.name}; {remedy}.")
        ((name, level),) = versus.items()
        factor = by_name[name]
        position = int(positions_in(factor.levels or [], [level], "versus")[0])
        if position < 0:
            raise ValueError(f"versus={versus!r} has no level; use one of {factor.levels}.")

        groups = Groups.of(line, given)
        others = np.flatnonzero(groups.values[factor] != position).tolist()
        groups = groups.only(others)
        if factor not in line.held:
            return cls(groups, line, groups.with_level(line, factor, position), level)
        control = [one for one in lines if one.name == line.name][position]
        return cls(groups, control, Groups.of(control, given).only(others), level)


def knot_distances(
    uncertainty: Uncertainty, line: Line, control: Line, alpha: float, asked: str | None
) -> KnotResult:
    """The errors and intervals of each knot less the control's, with NaN where both are given."""
    lines = line, control
    places = np.array([one.basis.knots for one in lines])
    shifts = np.array([uncertainty.shifts(one) for one in lines])
    se, lower, upper = np.swapaxes([uncertainty.knots(one, alpha, asked) for one in lines], 0, 1)
    cov = uncertainty.method(asked).estimate.cov
    table = np.full((len(KnotResult._fields), places.shape[1]), np.nan)
    for j in np.flatnonzero((shifts >= 0).any(axis=0)):
        found = shifts[:, j] >= 0
        own = shifts[found, j]
        errors = np.sqrt(cov[own, own])
        factors = se[found, j] / np.where(errors > 0, errors, np.nan)
        ends = lower[found, j], upper[found, j]
        total = Sum(
            places[found, j],
            np.array([1, -1])[found],
            cov[np.ix_(own, own)] * np.outer(factors, factors),
            lambda _, ends=ends: ends,  # type: ignore[misc]
        )
        known = places[0, j] - places[1, j] - total.value
        table[:, j] = total.se, *np.add(total.interval(alpha), known)
    return KnotResult(*table)
