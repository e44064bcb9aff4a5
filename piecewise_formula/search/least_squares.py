"""The search under least squares: on coarse cells first, then at full resolution around the best knots."""

import numpy as np

from ..arrays import Array
from .beam import Beam, Climber, local_minima, overfitted
from .loss import LeastSquaresLoss, with_knot
from .polish import ROUNDS, polish
from .rows import SortedRows

_COARSE_CELLS, _FINE_CELLS, _FEW_CELLS = 40, 500, 12
_WINDOW = 24  # single values on each side of a knot


def least_squares(whole: LeastSquaresLoss, count: int, every: bool = False) -> list[Beam]:
    """Beams for 0 to `count` more knots. Only the last is searched in full, unless `every`."""
    rows, given = whole.rows, whole.term.basis.knots[None]
    if count == 1 and whole.scan:
        return _one_knot(whole)
    coarse = rows.coarsen(_COARSE_CELLS, _outliers(rows))
    land = whole if coarse is rows else LeastSquaresLoss(coarse)
    exact, n_rows = len(rows.term.constraints.values) <= rows.small(_COARSE_CELLS), len(rows.residual)
    beams, climber, idle = ([Beam(given, land.losses(given))], Climber(land, 6, 24, ROUNDS if exact else 3), set())
    for level in range(1, count + 1):
        if every and overfitted(beams, beams[-1].losses[0] / n_rows, n_rows):
            idle.add(level)
            climber.width, climber.seeds = 4, 16
        elif land.scan:
            climber.width, climber.seeds, climber.rounds = _effort(level, level if every else count, exact)
        beam = climber.grow(beams)
        if not len(beam.sets):  # the knots barely fit
            beam = Beam(*polish(land, rows.term.constraints.pack(given[0], level)[None]))
        wanted = (every or level == count) and level > (1 if exact else 2) and level not in idle
        beams.append(climber.improve(beam) if wanted and not climber.exhaustive(level) else beam)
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
            fine = LeastSquaresLoss(rows.coarsen(_FEW_CELLS, beams[level].sets[0], _WINDOW))
            beams[level] = Beam(*polish(fine, beams[level].sets[:1], rounds=2))
        else:
            beams[level] = _refine(rows, beams[level], gains[level - 1], land.scan is not None)
    return beams


def _effort(level: int, goal: int, exact: bool) -> tuple[int, int, int]:
    """The beam's width, its seeds and its rounds of polish, at one level on the way to the goal."""
    if goal > 3:
        return (20, 200, ROUNDS) if exact else (20, 60, 3)
    if exact and level == goal:
        return 10, 200 if goal == 2 else 30, ROUNDS  # for two knots, every value is a seed
    return 10, 30 if goal == 3 else 24, level - 1


def _one_knot(land: LeastSquaresLoss) -> list[Beam]:
    """The exact optimum, from one scan of every gap."""
    given = land.term.basis.knots[None]
    before, losses, places = land.scanned(given)
    gap = local_minima(losses, 5)[1]
    return [Beam(given, before), Beam(with_knot(given, places[0, gap]), losses[0, gap])]


def _outliers(rows: SortedRows) -> Array:
    """Where a row stands so far from both its neighbours that knots may gather around it."""
    rise = np.diff(rows.residual)
    spike = rise[:-1] * -rise[1:]
    worst = np.flatnonzero(spike > 20 * (rise @ rise) / max(len(rise), 1))
    return rows.term.x[1 + worst[np.argsort(-spike[worst])[:2]]]


def _refine(rows: SortedRows, beam: Beam, gain: float, scanned: bool) -> Beam:
    """Go on at full resolution around the best sets, until their knots stay inside it.

    `gain` is what the last knot gained. If that is little, some narrow feature that the coarse cells hid
    may be worth more, so all of x is looked at more finely too.
    """
    values, variance = rows.term.constraints.values, beam.losses[0] / len(rows.residual)
    n_cells, n_sets, n_seeds = _FEW_CELLS, 4 if scanned else 2, 0
    if scanned and gain < 60 * variance:
        n_cells, n_sets, n_seeds = (_FINE_CELLS, 8, 16) if beam.sets.shape[1] > 3 else (_FINE_CELLS, 4, 6)
    for _ in range(8):
        sets = beam.sets[beam.losses <= beam.losses[0] + 12 * variance + 0.05 * gain][:n_sets]
        fine = rows.coarsen(n_cells, np.append(sets, _outliers(rows) if n_seeds else []), _WINDOW)
        climber = Climber(LeastSquaresLoss(fine), 4, n_seeds)
        beam = climber.improve(climber.best(Beam(*polish(climber.land, sets, np.inf))))
        moved = np.abs(np.searchsorted(values, beam.sets[0])[:, None] - np.searchsorted(values, sets.ravel()))
        if fine is rows or moved.min(axis=1).max() < _WINDOW * 2 // 3:
            break
    return beam
