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
    exact, n_rows = len(rows.bend.room.values) <= rows.small(_COARSE_CELLS), len(rows.residual)
    beams, climber, idle = [Beam(given, land.losses(given))], Climber(land, 6, 24, rough=not exact), set()
    for level in range(1, count + 1):
        if every and _overfitted(beams, beams[-1].losses[0] / n_rows, n_rows):
            idle.add(level)
            climber.width, climber.seeds = 4, 16
        elif land.scan:  # on small data, every pair of places is tried for two knots
            many = (level if every else count) > 3
            climber.width = 20 if many else 10
            thorough = exact and (many or (level == 2 and (every or count == 2)))
            climber.seeds = 200 if thorough else 60 if many else 40 if exact else 30
            climber.rough = not (thorough or (exact and level == count))
        beam = climber.grow(beams)
        if not len(beam.sets):  # the knots barely fit
            beam = Beam(*polish(land, rows.bend.room.pack(given[0], level)[None]))
        wanted = (every or level == count) and level > (1 if exact else 2) and level not in idle
        beams.append(climber.improve(beam) if wanted else beam)
    if exact:
        return beams
    gains = -np.diff([beam.losses[0] for beam in beams])
    gains[gains < 1e-4 * gains.sum()] = 0  # the coarse cells cannot measure a sliver of the whole
    for level in range(1, count + 1):
        if not (every or level == count or (level == count - 1 and not gains[-1])):
            continue
        if level == 1 and whole.scan:
            beams[1] = _one_knot(whole)[1]
        elif level in idle:
            fine = LeastSquaresLandscape(rows.zoom(12, beams[level].sets[0], _WINDOW))
            beams[level] = Beam(*polish(fine, beams[level].sets[:1], rounds=2))
        else:
            beams[level] = _refine(rows, beams[level], gains[level - 1], land.scan is not None)
    return beams


def _overfitted(beams: list[Beam], dispersion: float, n_rows: int) -> bool:
    """Whether BIC has long since passed its best count, so that one more knot deserves only a quick search."""
    losses = np.array([beam.losses[0] for beam in beams])
    criteria = losses + 3 * np.log(n_rows) * dispersion * np.arange(len(beams))
    return len(beams) > 3 and criteria[-1] > criteria.min() + 10 * dispersion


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

    `gain` is what the last knot gained. If that is little, some narrow feature that the coarse cells hid
    may be worth more, so all of x is looked at more finely too.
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
        best, n_rows = np.inf, len(bend.order)
        idle = every and _overfitted(beams, problem.objective.dispersion(fit, n_rows), n_rows)
        for _ in range(1 if idle else 8):
            leader = climber.best(*found, most=1).sets
            fit = (land.fit(leader[0]) if len(leader) else None) or fit
            land.start = land.start if fit.at_limit else fit
            if not idle:
                sets = least_squares(_landscape(problem, *fit.working()), level)[-1].sets[:6]
                found += [Beam(sets, land.losses(sets)), *(_nearby(land, one) for one in leader)]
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
