"""The search itself: least squares directly, and any other objective by way of least squares."""

from collections.abc import Callable

import numpy as np

from ..arrays import Array
from ..objectives.base import Objective
from .beam import Beam, Climber, overfitted
from .least_squares import least_squares
from .loss import KnotLoss, LeastSquaresLoss
from .polish import TOLERANCE
from .problem import Problem
from .solver import NoFit, Solution, Solver


def _by_refits(problem: Problem, count: int, every: bool) -> list[Beam]:
    """Least squares on the working response proposes knots, and the objective itself decides."""
    term = problem.terms[0]
    fit = problem.fit([term.basis.knots])
    if fit is None:
        raise NoFit("The model does not converge even without the searched knots; check it for separation.")
    land = KnotLoss(problem, fit)
    beams = [Beam(term.basis.knots[None], np.array([fit.loss]))]
    climber = Climber(land, 3, 0)
    trusted = problem.nearly_quadratic
    land.grid = 10 if trusted else land.grid
    for level in range(1, count + 1):
        found = [climber.add_one(beams[-1].sets[: 1 if level > 2 else 2], 3)]
        land.grid = min(land.grid, 50)  # the finest grid is for the first knot
        best, n_rows = np.inf, len(term.order) + problem.objective.n_repeats
        idle = every and overfitted(beams, problem.objective.dispersion(fit, n_rows), n_rows)
        for _ in range(1 if idle else 8):
            leader = climber.best(*found, most=1).sets
            fit = (land.fit(leader[0]) if len(leader) else None) or fit
            land.start = land.start if fit.at_limit else fit
            if not idle:
                working = LeastSquaresLoss.of(problem, *fit.working())
                sets = least_squares(working, level)[-1].sets[: 3 if trusted else 6]
                found += [Beam(sets, land.losses(sets)), *(_nearby(land, one) for one in leader if not trusted)]
            found.append(climber.polished(*found))
            beam = climber.best(*found)
            if level > 1 and (every or level == count) and not idle:
                found.append(beam := climber.improve(beam))
            if not len(beam.sets) or beam.losses[0] >= best - TOLERANCE * abs(best):
                break
            best = beam.losses[0]
        beams.append(beam)
        if not len(beam.sets):
            break
    return beams


def _nearby(land: KnotLoss, knots: Array) -> Beam:
    """The set with one knot moved a few values either way, where shallow optima hide."""
    sets = []
    for j in np.flatnonzero(land.term.movable(knots)):
        index = np.searchsorted(land.places, knots[j]) + np.array([-8, -5, -3, -2, -1, 0, 1, 2, 4, 7])
        for place in land.places[np.unique(index.clip(0, len(land.places) - 1))]:
            sets.append(np.sort(np.append(np.delete(knots, j), place)))
    return Beam(np.array(sets), land.losses(np.array(sets)))


class BeamSolver(Solver):
    """The beam search."""

    def solve(self, problem: Problem, max_knots: int, every_count: bool = False) -> list[Solution]:
        response = problem.objective.as_least_squares()
        if response is None:
            beams = _by_refits(problem, max_knots, every_count)
        else:
            beams = least_squares(LeastSquaresLoss.of(problem, *response), max_knots, every_count)
        return [Solution(beam.sets[0], float(beam.losses[0])) for beam in beams if len(beam.sets)]

    def resolver(self, problem: Problem, count: int) -> Callable[[Objective], Array]:
        response = problem.objective.as_least_squares()
        if response is None:
            return super().resolver(problem, count)
        order = problem.terms[0].order
        loss = LeastSquaresLoss.of(problem, *response)  # x stays, so it is sorted and scanned once
        root = np.sqrt(response.weights[order])

        def resolve(objective: Objective) -> Array:
            new = objective.as_least_squares()
            assert new is not None
            loss.rows = loss.rows.with_response(new.y[order] * root)
            return least_squares(loss, count)[-1].sets[0]

        return resolve


DEFAULT_SOLVER: Solver = BeamSolver()
