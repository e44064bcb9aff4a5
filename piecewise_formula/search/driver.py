"""The search itself: least squares directly, and any other objective by way of least squares."""

from collections.abc import Callable

import numpy as np

from ..arrays import Array
from ..objectives.base import Fit, Objective
from .beam import Beam, Climber, overfitted
from .least_squares import is_exact, least_squares
from .loss import KnotLoss, LeastSquaresLoss
from .polish import TOLERANCE
from .problem import Problem
from .solver import NoFit, Solution, Solver

# Each set costs refits, so the beam is narrow, and grows from its two best sets only at first.
_WIDTH = 3
_EARLY_COUNTS = 2
# Places on the grid: where the working problem can be trusted, and for knots after the first.
_TRUSTED_GRID = 10
_LATER_GRID = 50
# The working problem's best sets that are refitted: where it can be trusted, and otherwise.
_TRUSTED_PROPOSALS = 3
_PROPOSALS = 6
# Proposals settle in two or three rounds. This only ends a slow drift.
_MAX_ROUNDS = 8
# How many places to either side a knot is moved in search of a shallow minimum.
_NEARBY = np.array([-8, -5, -3, -2, -1, 0, 1, 2, 4, 7])


class BeamSolver(Solver):
    """The beam search."""

    def solve(self, problem: Problem, max_knots: int, every_count: bool = False) -> list[Solution]:
        response = problem.objective.as_least_squares()
        if response is None:
            beams = _by_refits(problem, max_knots, every_count)
            proven = [count == 0 for count in range(len(beams))]
        else:
            loss = LeastSquaresLoss.of(problem, *response)
            beams = least_squares(loss, max_knots, every_count)
            proven = [is_exact(loss, count, max_knots, every_count) for count in range(len(beams))]
        return [
            Solution(beam.sets[0], float(beam.losses[0]), exact)
            for beam, exact in zip(beams, proven, strict=True)
            if len(beam.sets)
        ]

    def resolver(self, problem: Problem, count: int) -> Callable[[Objective], Array]:
        response = problem.objective.as_least_squares()
        if response is None:
            return super().resolver(problem, count)
        order = problem.terms[0].order
        root_weights = np.sqrt(response.weights[order])
        loss = LeastSquaresLoss.of(problem, *response)  # x stays, so it is sorted and scanned once

        def resolve(objective: Objective) -> Array:
            new = objective.as_least_squares()
            assert new is not None
            loss.rows = loss.rows.with_response(new.y[order] * root_weights)
            return least_squares(loss, count)[-1].sets[0]

        return resolve


DEFAULT_SOLVER: Solver = BeamSolver()


def _by_refits(problem: Problem, max_knots: int, every_count: bool) -> list[Beam]:
    """Least squares on the working response proposes knots, and the objective itself decides."""
    term = problem.terms[0]
    fit = problem.fit([term.basis.knots])
    if fit is None:
        raise NoFit(
            "The model does not converge even without the searched knots; check it for separation."
        )
    loss = KnotLoss(problem, fit)
    if problem.nearly_quadratic:
        loss.grid = _TRUSTED_GRID
    climber = Climber(loss, _WIDTH, n_seeds=0)
    n_rows = len(term.order) + problem.objective.n_repeats
    beams = [Beam(term.basis.knots[None], np.array([fit.loss]))]
    for count in range(1, max_knots + 1):
        bases = beams[-1].sets[: 2 if count <= _EARLY_COUNTS else 1]
        grown = climber.add_one(bases, _WIDTH)
        loss.grid = min(loss.grid, _LATER_GRID)
        quick = every_count and overfitted(beams, problem.objective.dispersion(fit, n_rows), n_rows)
        exchange = count > 1 and (every_count or count == max_knots) and not quick
        beam, fit = _settle(climber, grown, fit, count, quick, exchange)
        beams.append(beam)
        if not len(beam.sets):
            break
    return beams


def _settle(
    climber: Climber, grown: Beam, fit: Fit, count: int, quick: bool, exchange: bool
) -> tuple[Beam, Fit]:
    """Improve a beam by proposals from its leader's fit, which is returned too, until none gains.

    A `quick` search only polishes. With `exchange`, single knots are also moved far.
    """
    loss = climber.loss
    found = [grown]
    least = np.inf
    for _ in range(1 if quick else _MAX_ROUNDS):
        leaders = climber.best(*found, most=1).sets
        if len(leaders):
            fit = loss.fit(leaders[0]) or fit
        if not fit.at_limit:
            loss.start = fit
        if not quick:
            found.append(_proposals(loss, fit, count))
            if not loss.problem.nearly_quadratic:
                found += [_nearby(loss, leader) for leader in leaders]
        found.append(climber.polished(*found))
        beam = climber.best(*found)
        if exchange:
            beam = climber.improve(beam)
            found.append(beam)
        if not len(beam.sets) or beam.losses[0] >= least - TOLERANCE * abs(least):
            break
        least = beam.losses[0]
    return beam, fit


def _proposals(loss: KnotLoss, fit: Fit, count: int) -> Beam:
    """The best sets of the working problem at a fit, with their real losses."""
    working = LeastSquaresLoss.of(loss.problem, *fit.working())
    most = _TRUSTED_PROPOSALS if loss.problem.nearly_quadratic else _PROPOSALS
    sets = least_squares(working, count)[-1].sets[:most]
    return Beam(sets, loss.losses(sets))


def _nearby(loss: KnotLoss, knots: Array) -> Beam:
    """The set with one knot moved a few values either way, where shallow minima hide."""
    moved = []
    for j in np.flatnonzero(loss.term.movable(knots)):
        index = (np.searchsorted(loss.places, knots[j]) + _NEARBY).clip(0, len(loss.places) - 1)
        for place in loss.places[np.unique(index)]:
            moved.append(np.sort(np.append(np.delete(knots, j), place)))
    sets = np.array(moved)
    return Beam(sets, loss.losses(sets))
