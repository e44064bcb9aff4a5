"""The tests that a variable's groups share their knots, their slopes or their whole line."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ..arrays import Array, padded
from ..inference.estimate import TestResult
from ..inference.found import FoundKnots
from ..inference.groups import contrasts_test, levels_test
from ..messages import check_choice
from .groups import Groups
from .lines import Line
from .quantities import Quantities
from .uncertainty import Uncertainty

_NULLS = {
    "knots": "the groups have the same knots",
    "slopes": "the groups' lines are parallel",
    "lines": "the groups' lines are identical",
}


def compare_groups(uncertainty: Uncertainty, lines: Sequence[Line], what: str) -> TestResult:
    """`lines` are those of one variable."""
    check_choice("what", what, _NULLS)
    line = lines[0]
    if len(lines) == 1 and not line.groupings:
        raise ValueError(
            f"test_groups needs groups; let the term in {line.name} interact with a factor, or "
            "give it by=."
        )
    terms = [term for one in lines if (term := uncertainty.term_of(one)) is not None]
    if len(set(terms)) > 1 and any(uncertainty.found(one).any() for one in lines):
        return _of_found_knots(uncertainty, lines, terms, what)
    if what == "knots":
        raise ValueError(
            "These groups have no estimated knots of their own to compare; search with by=, as in "
            f"find_knots('y ~ g + segment({line.name}, find=1, by=g)', data)."
        )
    rows = _differences(lines, with_levels=what == "lines")
    rows = padded(rows, uncertainty.n_found)
    estimate = uncertainty.method().estimate
    if uncertainty.method() is not uncertainty.profile:
        return estimate.test(rows, _NULLS[what])
    rows = rows[~np.isnan(estimate.values(rows))]
    return contrasts_test(uncertainty.linearised, rows, estimate.values(rows), _NULLS[what])


def _differences(lines: Sequence[Line], with_levels: bool) -> Array:
    """Between any two knots, each group's slope and its jumps so far, less the first group's."""
    knots = np.unique(np.concatenate([line.basis.knots for line in lines]))
    starts = np.append(-np.inf, knots)
    each = []
    for line in lines:
        groups = Groups.of(line)
        quantities = Quantities(line, groups.only(np.flatnonzero(line.counts.any(axis=1)).tolist()))
        segments = line.basis.knots.searchsorted(starts, "right")
        parts = [quantities.slope_rows[:, segments]]
        if line.basis.jump:  # parallel lines jump alike
            jumps = quantities.jumps().rows.reshape(len(quantities.groups), -1, parts[0].shape[-1])
            parts.append(np.cumsum(np.pad(jumps, [(0, 0), (1, 0), (0, 0)]), axis=1)[:, segments])
        if with_levels:
            parts.append(quantities.intercept_rows[:, :1])
        each.append(np.concatenate(parts, axis=1))
    rows = np.concatenate(each)
    return (rows[1:] - rows[0]).reshape(-1, rows.shape[-1])


def _of_found_knots(
    uncertainty: Uncertainty, lines: Sequence[Line], terms: list[int], what: str
) -> TestResult:
    assert uncertainty.search is not None
    found = uncertainty.search.found
    others = [index for index in range(len(found.knots)) if index not in terms]
    problem = found.problem.holding(others, found.knots)
    if len({(term.basis.knots.tobytes(), term.basis.flat) for term in problem.terms}) > 1:
        raise ValueError(
            "The groups differ in their given knots or flat segments, so they cannot share one "
            "line; give them all the same."
        )
    own = replace(
        uncertainty.linearised, found=FoundKnots.at(problem, [found.knots[i] for i in terms])
    )
    fixed = problem.fixed
    if what == "lines":
        held = lines[0].held.keys()
        blocks = [
            one for one in uncertainty.fit.design.blocks if one.factors and set(one.factors) <= held
        ]
        of_levels = [column for block in blocks for column in block.columns]
        if of_levels:  # they may have stood in for the intercept
            fixed = np.delete(fixed, np.argsort(found.order)[of_levels], axis=0)
            fixed = np.vstack([fixed, np.ones(fixed.shape[1])])
    return levels_test(own, fixed, own_slopes=what == "knots", null=_NULLS[what])
