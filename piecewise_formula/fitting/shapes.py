"""What a shape has made of the searched terms, as terms that need none.

A knot at which the line neither bends nor jumps is *idle*, and is left out. Every other contrast
that the shape holds at 0 is then one coefficient of `segment`: a slope or a jump. The *free* term
still has those, so that their intervals can leave 0. The *lasting* terms lack them, and fit in
plain statsmodels.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..arrays import Array
from ..basis import SHAPES, Basis
from ..inference.estimate import estimable
from ..inference.found import FoundKnots
from ..results.lines import Line
from ..search.problem import Problem, SearchedTerm
from ..terms.term import Term


class Settled(NamedTuple):
    """A problem and its `knots`, without the idle ones. `n_idle` counts those by term."""

    problem: Problem
    knots: list[Array]
    n_idle: dict[int, int]


def without_idle_knots(problem: Problem, knots: list[Array]) -> Settled:
    """The terms that hold anything at 0 are now of the kind "segment", with all their levels."""
    found = FoundKnots.at(problem, knots) if problem.has_shape else None
    if found is None or found.fit.face is None:
        return Settled(problem, knots, {})
    terms = []
    busy_knots = []
    holding = set()
    for index, (term, own) in enumerate(zip(problem.terms, knots, strict=True)):
        is_busy = np.ones(len(own), bool)
        if term.basis.shape:
            face = found.fit.face[:, found.positions(index).ravel()]
            slopes = term.basis.slopes(len(own))
            jumps = np.diff(term.basis.steps(len(own)), axis=0)
            is_busy = ~(estimable(np.diff(slopes, axis=0), face) & estimable(jumps, face))
            rises = np.vstack([slopes, jumps[is_busy]])
            if estimable(rises[rises.any(axis=1)], face).any():
                holding.add(problem.family_of(index))
        terms.append(_with_only(term, own, is_busy))
        busy_knots.append(own[is_busy])
    for index, term in enumerate(terms):
        if problem.family_of(index) in holding:
            terms[index] = replace(term, basis=replace(term.basis, kind="segment"))
    n_idle = {
        i: len(own) - len(busy) for i, (own, busy) in enumerate(zip(knots, busy_knots, strict=True))
    }
    return Settled(
        replace(problem, terms=terms), busy_knots, {i: n for i, n in n_idle.items() if n}
    )


def _with_only(term: SearchedTerm, knots: Array, kept: Array) -> SearchedTerm:
    if kept.all():
        return term
    given = np.intersect1d(term.basis.knots, knots[kept])
    if term.steps_alone:
        return replace(term, basis=replace(term.basis, knots=given))
    flat = _merged(term.basis.is_flat(len(knots)), kept)
    constraints = replace(term.constraints, short=flat if term.constraints.short else ())
    return replace(term, basis=replace(term.basis, knots=given, flat=flat), constraints=constraints)


def _merged(is_flat: Array, kept: Array) -> tuple[int, ...]:
    """The flat segments once only some knots are kept, with -1 for the last of several."""
    segments = np.append(0, np.cumsum(kept))
    return tuple(-1 if one == kept.sum() > 0 else int(one) for one in np.unique(segments[is_flat]))


def free_term(term: Term, searched: SearchedTerm, knots: Array) -> Term:
    """The formula's term at the knots that were found, with no shape."""
    return replace(term, basis=replace(searched.basis, shape=())).with_knots(knots)


def lasting_terms(levels: Sequence[Term], held: Sequence[Array]) -> list[list[Term]]:
    """For free terms whose columns are `held`, those of one call, or of two if some jumps are."""
    lines = []
    steps = []
    for term, own in zip(levels, held, strict=True):
        basis = term.basis
        sloped = basis.sloped(len(basis.knots))
        is_flat = basis.is_flat(len(basis.knots))
        is_flat[sloped] = own[: len(sloped)]
        lines.append((term, is_flat))
        jumping = basis.knots[~own[len(sloped) :]] if basis.jump else basis.knots[:0]
        flat = _merged(np.ones(len(jumping) + 1, bool), np.ones(len(jumping), bool))
        steps.append(replace(term, basis=replace(basis, knots=jumping, flat=flat)))

    pairs = zip(levels, steps, strict=True)
    keeps_jumps = all(len(term.basis.knots) == len(step.basis.knots) for term, step in pairs)
    keeps_jumps &= levels[0].basis.jump
    first = [_with_flats(term, is_flat, keeps_jumps) for term, is_flat in lines]
    return (
        [first]
        if keeps_jumps or not any(len(step.basis.knots) for step in steps)
        else [first, steps]
    )


def _with_flats(term: Term, is_flat: Array, jump: bool) -> Term:
    """With no jump, two flat segments side by side need no knot."""
    kept = jump | ~(is_flat[:-1] & is_flat[1:])
    knots = term.basis.knots[kept]
    return replace(
        term, basis=replace(term.basis, knots=knots, flat=_merged(is_flat, kept), jump=jump)
    )


def check_alone(line: Line, basis: Basis) -> None:
    """Refuse a shape that is not the whole line's. A plain x leaves only its bends alone."""
    has_direction = any(SHAPES[shape][0] for shape in basis.shape)
    if basis.shape and (len(line.terms) > 1 or (line.linear and has_direction)):
        raise ValueError(
            f"{line.name} also enters the model outside the term with shape=, so the line would "
            "not have that shape; give that term all the knots, and take the others out."
        )
