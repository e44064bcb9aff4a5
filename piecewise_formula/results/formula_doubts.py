"""Warnings about a formula that may not say what its writer meant."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ..arrays import orthonormal, residualize
from ..formulas.design import written_formula
from ..messages import warn
from .equations import origin_of
from .lines import Line

# What a projection leaves of heights near 1 is more than rounding above this.
_OUTSIDE_THE_SPAN = 1e-6


def warn_of_meeting_lines(lines: Sequence[Line]) -> None:
    """The levels of by= need levels of their own in the model, or else they meet at the origin."""
    line = lines[0]
    fit = line.fit
    if not line.level or len(lines) == 1 or line.level.term.has_origin:
        return
    if any(term.basis.zero_at is not None for term in line.terms.values()):
        return
    moving = line.moving | line.siblings
    still = [block.columns for block in fit.design.blocks if not moving.intersection(block.factors)]
    others = np.vstack([np.ones(len(fit.exog)), *(fit.exog.T[columns] for columns in still)])
    # Levels that the model has can be given any heights, such as these.
    heights = fit.adapter.identifying(np.sqrt(fit.values(line.level.by))[None])
    left = residualize(heights, orthonormal(fit.adapter.identifying(others))[0])
    if np.abs(left).max() > _OUTSIDE_THE_SPAN:
        by = line.level.by.code.text
        warn(
            f"The model has no term for {by}, so the lines of its levels must meet at the origin, "
            f"{line.name} = {origin_of(line)}. Add + C({by}) to the formula, or if they should "
            "meet, say where with origin= or zero_at=."
        )


def warn_of_repeated_x(lines: Sequence[Line]) -> None:
    """In x + hinge(x, 30) the pseudo-inverse splits the first slope between two equal columns."""
    line = lines[0]
    with_x = [factor for factor, term in line.terms.items() if not term.basis.flat]
    repeats = with_x if line.linear else with_x[1:]
    if not repeats or line.fit.estimate.null_space is None or not len(line.fit.estimate.null_space):
        return
    without_x = {}
    calls = {factor.code.text for factor in repeats}
    for factor, term in (pair for one in lines for pair in one.terms.items()):
        if factor.code.text in calls:
            without_x[factor] = replace(term, basis=replace(term.basis, kind="hinge", flat=(0,)))
    remedy = f"fit {written_formula(line.fit.formula, without_x)!r}"
    if line.level and line.linear:  # or else the levels would have to share their first slope
        remedy = f"take the plain {line.name} out"
    warn(
        f"{line.name} enters this model twice, as a piecewise term already includes it. The slopes "
        "here are right, but fit.summary() splits them. To make it right too, "
        f"{remedy}."
    )
