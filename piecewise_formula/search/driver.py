"""The search itself: least squares directly, and any other objective by way of least squares."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..arrays import Array
from .beam import Beam, Climber, overfitted
from .landscape import Landscape, LeastSquaresLandscape
from .least_squares import least_squares
from .objectives import LeastSquares
from .polish import TOLERANCE
from .problem import Problem


class Found(NamedTuple):
    """Each term's knots, given ones too, and the beams for 0, 1, ... searched knots with the others held."""

    knots: list[Array]
    beams: list[list[Beam]]


class NoFit(ValueError):
    """The model cannot be fitted at any of the knots."""


def _by_refits(problem: Problem, count: int, every: bool) -> list[Beam]:
    """Least squares on the working response proposes knots, and the objective itself decides."""
    bend = problem.bends[0]
    fit = problem.fit([bend.basis.knots])
    if fit is None:
        raise NoFit("The model does not converge even without the searched knots; check it for separation.")
    land = Landscape(problem, fit)
    beams = [Beam(bend.basis.knots[None], np.array([fit.loss]))]
    climber = Climber(land, 3, 0)
    trusted = problem.nearly_quadratic
    land.grid = 10 if trusted else land.grid
    for level in range(1, count + 1):
        found = [climber.add_one(beams[-1].sets[: 1 if level > 2 else 2], 3)]
        land.grid = min(land.grid, 50)  # the finest grid is for the first knot
        best, n_rows = np.inf, len(bend.order) + problem.objective.repeats
        idle = every and overfitted(beams, problem.objective.dispersion(fit, n_rows), n_rows)
        for _ in range(1 if idle else 8):
            leader = climber.best(*found, most=1).sets
            fit = (land.fit(leader[0]) if len(leader) else None) or fit
            land.start = land.start if fit.at_limit else fit
            if not idle:
                working = LeastSquaresLandscape.of(problem, *fit.working())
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


def _nearby(land: Landscape, knots: Array) -> Beam:
    """The set with one knot moved a few values either way, where shallow optima hide."""
    sets = []
    for j in np.flatnonzero(land.bend.movable(knots)):
        index = np.searchsorted(land.places, knots[j]) + np.array([-8, -5, -3, -2, -1, 0, 1, 2, 4, 7])
        for place in land.places[np.unique(index.clip(0, len(land.places) - 1))]:
            sets.append(np.sort(np.append(np.delete(knots, j), place)))
    return Beam(np.array(sets), land.losses(np.array(sets)))


def search_term(problem: Problem, count: int, every: bool = False) -> list[Beam]:
    """Beams for 0 to `count` more knots in a problem with one term."""
    objective = problem.objective
    if not isinstance(objective, LeastSquares):
        return _by_refits(problem, count, every)
    return least_squares(LeastSquaresLandscape.of(problem, objective.y, objective.weights), count, every)


def best_of(beam: Beam) -> Array:
    if not len(beam.sets):
        raise NoFit("At every place for the knots the model separates or fails to converge; ask for fewer knots.")
    return beam.sets[0]


def search(problem: Problem, counts: Sequence[int]) -> Found:
    """The best knots for every term. Several terms take turns, each with the others held."""
    if len(counts) == 1:
        beams = search_term(problem, counts[0])
        return Found([best_of(beams[-1])], [beams])
    runs = []
    for turns in (range(len(counts)), range(len(counts))[::-1]):
        found, loss = Found([bend.basis.knots for bend in problem.bends], [[] for _ in counts]), np.inf
        for _ in range(30):
            before = loss
            for i in turns:
                beams = search_term(problem.only(i, found.knots), counts[i])
                if not found.beams[i] or beams[-1].losses[:1].min(initial=np.inf) < loss:
                    found.knots[i], found.beams[i], loss = best_of(beams[-1]), beams, beams[-1].losses[0]
            if loss >= before - TOLERANCE * abs(loss):
                break
        runs.append((loss, found))
    return min(runs, key=lambda run: run[0])[1]
