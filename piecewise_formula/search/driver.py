"""The search itself: least squares directly, and any other objective by way of least squares."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..arrays import Array
from .beam import Beam, Climber, dips
from .landscape import Landscape, LeastSquaresLandscape, with_knot
from .objectives import Fit, LeastSquares
from .polish import TOLERANCE, polish
from .problem import Problem
from .rows import Rows

_COARSE_CELLS, _FINE_CELLS, _WINDOW = 40, 500, 24


class Found(NamedTuple):
    """Each term's knots, given ones too, and the beams for 0, 1, ... searched knots with the others held."""

    knots: list[Array]
    beams: list[list[Beam]]


class NoFit(ValueError):
    """The model cannot be fitted at any of the knots."""


def _landscape(problem: Problem, y: Array, weights: Array) -> LeastSquaresLandscape:
    return LeastSquaresLandscape(Rows.of(problem.fixed, problem.bends[0], y, weights))


def least_squares(whole: LeastSquaresLandscape, count: int, every: bool = False) -> list[Beam]:
    """Beams for 0 to `count` more knots. Only the last is searched in full, unless `every`."""
    rows, given = whole.rows, whole.bend.basis.knots[None]
    if count == 1 and whole.scan:
        return _one_knot(whole)
    coarse = rows.zoom(_COARSE_CELLS, _outliers(rows))
    land = whole if coarse is rows else LeastSquaresLandscape(coarse)
    exact = len(rows.bend.room.values) <= rows.small(_COARSE_CELLS)
    beams = [Beam(given, land.losses(given))]
    climber = Climber(land, 10 if count <= 3 else 20, 0) if land.scan else Climber(land, 6, 24)
    for level in range(1, count + 1):
        if land.scan:  # on small data every pair of places is tried for two knots
            climber.seeds = 200 if exact and (level == 2 or count > 3) else 60 if exact or count > 3 else 36
        beam = climber.grow(beams)
        if not len(beam.sets):  # the knots barely fit
            beam = climber.best(Beam(*polish(land, rows.bend.room.pack(given[0], level)[None])))
        wanted = (every or level == count) and level > (1 if exact else 2)
        beams.append(climber.improve(beam) if wanted else beam)
    for level in range(1 if every else max(count, 1), 0 if exact else count + 1):
        if level == 1 and whole.scan:
            beams[1] = _one_knot(whole)[1]
        elif len(beams[level].sets):
            gain = beams[level - 1].losses[0] - beams[level].losses[0]
            beams[level] = _refine(rows, beams[level], gain, land.scan is not None)
    return beams


def _one_knot(land: LeastSquaresLandscape) -> list[Beam]:
    """The exact optimum, from one scan of every gap."""
    given = land.bend.basis.knots[None]
    before, losses, places = land.scanned(given)
    gap = dips(losses, 5)[1]
    return [Beam(given, before), Beam(with_knot(given, places[0, gap]), losses[0, gap])]


def _outliers(rows: Rows) -> Array:
    """Where a row stands so far from both its neighbours that knots may gather around it."""
    rise = np.diff(rows.residual)
    spike = rise[:-1] * -rise[1:]
    worst = np.flatnonzero(spike > 20 * (rise @ rise) / len(rise))
    return rows.bend.x[1 + worst[np.argsort(-spike[worst])[:2]]]


def _refine(rows: Rows, beam: Beam, gain: float, scanned: bool) -> Beam:
    """Go on at full resolution around the best sets, until their knots stay inside it.

    `gain` is what the last knot gained. If it is small, some narrow feature that the coarse cells hid may
    be worth more, so all of x is looked at more finely.
    """
    values, variance = rows.bend.room.values, beam.losses[0] / len(rows.residual)
    thorough = scanned and gain < 60 * variance
    for _ in range(8):
        sets = beam.sets[beam.losses <= beam.losses[0] + 12 * variance + 0.05 * abs(gain)][
            : (8 if thorough and beam.sets.shape[1] > 3 else 4) if scanned else 2
        ]
        fine = rows.zoom(
            _FINE_CELLS if thorough else 12, np.append(sets, _outliers(rows) if thorough else []), _WINDOW
        )
        climber = Climber(LeastSquaresLandscape(fine), 4, (6 if sets.shape[1] <= 3 else 16) * thorough)
        beam = climber.improve(climber.best(Beam(*polish(climber.land, sets, np.inf))))
        moved = np.abs(np.searchsorted(values, beam.sets[0])[:, None] - np.searchsorted(values, sets.ravel()))
        if fine is rows or moved.min(axis=1).max() < _WINDOW * 2 // 3:
            break
    return beam


def _by_refits(problem: Problem, count: int, every: bool) -> list[Beam]:
    """Least squares on the working response proposes knots, and the objective itself decides."""
    bend = problem.bends[0]
    fit = problem.fit([bend.basis.knots])
    if fit is None:
        raise NoFit("The model does not converge even without the searched knots; check it for separation.")
    land = Landscape(problem, fit)
    beams = [Beam(bend.basis.knots[None], np.array([fit.loss]))]
    climber = Climber(land, 3, 0)
    for level in range(1, count + 1):
        found = [climber.add_one(beams[-1].sets[: 1 if level > 2 else 2], 3)]
        best = np.inf
        for _ in range(8):
            leader = climber.best(*found, most=1).sets
            fit = (land.fit(leader[0]) if len(leader) else None) or fit
            land.start = land.start if fit.at_limit else fit
            sets = least_squares(_landscape(problem, *fit.working()), level)[-1].sets[:6]
            found += [Beam(sets, land.losses(sets)), *(_nearby(land, one) for one in leader)]
            found.append(climber.polished(*found))
            beam = climber.best(*found)
            if level > 1 and (every or level == count):
                found.append(beam := climber.improve(beam))
            if not len(beam.sets) or beam.losses[0] >= best - TOLERANCE * abs(best):
                break
            best = beam.losses[0]
        beams.append(beam)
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
    return least_squares(_landscape(problem, objective.y, objective.weights), count, every)


def best_of(beam: Beam) -> Array:
    if not len(beam.sets):
        raise NoFit(
            "At every place for the knots the model separates or fails to converge; ask for fewer knots."
        )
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
