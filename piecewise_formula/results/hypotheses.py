"""The tests of a fit's lines: that they do not bend, and that they do not jump."""

import numpy as np
import scipy

from ..arrays import Array, padded
from ..inference.estimate import TestResult
from ..inference.linearity import sup_test
from ..models.refit import NotRepeatable, Refitter
from .lines import Line
from .quantities import in_any_group
from .uncertainty import Uncertainty


def linearity(uncertainty: Uncertainty, lines: list[Line]) -> TestResult:
    """A Wald test at known knots, or else a test of the best place that a search could find."""
    tested = [term for line in lines if (term := uncertainty.term_of(line)) is not None]
    if uncertainty.search is None or not tested:
        changes = np.vstack([in_any_group(line).changes().rows for line in lines])
        changes = padded(changes, uncertainty.n_found)
        return uncertainty.method().estimate.test(changes, "the slope does not change at any knot")

    found = uncertainty.search.found
    others = [index for index in range(len(found.knots)) if index not in tested]
    problem = found.problem.holding(others, found.knots)
    null = "the slope does not change"
    if any(term.basis.jump for term in problem.terms):
        null = "the line neither bends nor jumps"
    if not all(uncertainty.found(line).all() for line in lines):
        null += ", except at the given knots"
    return sup_test(problem, found.linearised_design, uncertainty.fit.adapter.dependence, null)


def continuity(uncertainty: Uncertainty, lines: list[Line]) -> TestResult:
    """A Wald test, in a refit with a step at each knot that has none."""
    if uncertainty.n_found:
        raise ValueError(
            "A test for a jump is not valid at knots that were placed to fit these data. Compare "
            "the bic of searches with and without jump=True, or test at knots that were chosen "
            "beforehand."
        )
    null = "the line does not jump at any knot"
    jumps = np.vstack([in_any_group(line).jumps().rows for line in lines])
    steps = np.vstack([_missing_steps(line) for line in lines])
    if not len(steps):
        return uncertainty.method().estimate.test(jumps, null)
    try:
        estimate = Refitter(uncertainty.fit).extended(steps)
    except NotRepeatable as error:
        raise ValueError(
            f"test_continuity fits the model again, but {error}. Fit it with jump=True in the "
            "term, and test that."
        ) from None
    return estimate.test(scipy.linalg.block_diag(jumps, np.eye(len(steps))), null)


def _missing_steps(line: Line) -> Array:
    """A step for each knot of the line's continuous terms, and for whatever multiplies them."""
    segments = line.basis.segment_of(line.x)
    steps = [np.empty((0, len(line.x)))]
    for factor, term in line.terms.items():
        if not term.basis.jump:
            multipliers = line.multipliers(factor)
            ranks = line.basis.knots.searchsorted(term.basis.knots)
            zero_at = term.basis.zero_at
            pinned = 0 if zero_at is None else line.basis.segment_of(np.array(zero_at))
            steps += [(1.0 * (segments > rank) - (pinned > rank)) * multipliers for rank in ranks]
    on_all_rows = np.zeros((sum(map(len, steps)), len(line.fit.exog)))
    on_all_rows[:, line.rows] = np.vstack(steps)
    return on_all_rows
