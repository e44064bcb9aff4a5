"""The search under least squares: on coarse cells, then on single values near the best knots."""

import numpy as np

from ..arrays import Array
from .beam import Beam, Climber, local_minima, overfitted
from .loss import LeastSquaresLoss, with_knot
from .polish import ROUNDS, polish
from .rows import SortedRows

# Even cells: for the first search, where the last knot is weak, and where it is clear.
_COARSE_CELLS = 40
_FINE_CELLS = 500
_FEW_CELLS = 12
# Single values on each side of a knot.
_WINDOW = 24
# The coarse cells cannot measure a gain below this share of the whole.
_LEAST_GAIN_SHARE = 1e-4
# A knot with a lower likelihood ratio may lose to a narrow feature that the cells hid.
_WEAK_KNOT = 60
# Sets within this likelihood ratio of the best, plus this share of the gain, are refined too.
_RIVAL_RATIO = 12
_RIVAL_SHARE = 0.05
# A spike stands out by this many times the mean squared difference between neighbours.
_SPIKE = 20
# The windows follow the knots at most this often.
_MAX_REFINEMENTS = 8


def least_squares(whole: LeastSquaresLoss, count: int, every: bool = False) -> list[Beam]:
    """Beams for 0 to `count` more knots. Only the last is searched in full, unless `every`."""
    rows, given = whole.rows, whole.term.basis.knots[None]
    if count == 1 and whole.scan:
        return _one_knot(whole)
    coarse = rows.coarsen(_COARSE_CELLS, _outliers(rows))
    loss = whole if coarse is rows else LeastSquaresLoss(coarse)
    exact, n_rows = (
        len(rows.term.constraints.values) <= rows.small(_COARSE_CELLS),
        len(rows.residual),
    )
    beams, climber, idle = (
        [Beam(given, loss.losses(given))],
        Climber(loss, 6, 24, ROUNDS if exact else 3),
        set(),
    )
    for n_knots in range(1, count + 1):
        if every and overfitted(beams, beams[-1].losses[0] / n_rows, n_rows):
            idle.add(n_knots)
            climber.width, climber.n_seeds = 4, 16
        elif loss.scan:
            climber.width, climber.n_seeds, climber.rounds = _effort(
                n_knots, n_knots if every else count, exact
            )
        beam = climber.grow(beams)
        if not len(beam.sets):  # the knots barely fit
            beam = Beam(*polish(loss, rows.term.constraints.pack(given[0], n_knots)[None]))
        wanted = (
            (every or n_knots == count) and n_knots > (1 if exact else 2) and n_knots not in idle
        )
        beams.append(climber.improve(beam) if wanted and not climber.exhaustive(n_knots) else beam)
    if exact:
        return beams
    gains = -np.diff([beam.losses[0] for beam in beams])
    gains[gains < _LEAST_GAIN_SHARE * gains.sum()] = 0
    for n_knots in range(1, count + 1):
        if not (every or n_knots == count or (n_knots == count - 1 and not gains[-1])):
            continue
        if n_knots == 1 and whole.scan:
            beams[1] = _one_knot(whole)[1]
        elif n_knots in idle:
            fine = LeastSquaresLoss(rows.coarsen(_FEW_CELLS, beams[n_knots].sets[0], _WINDOW))
            beams[n_knots] = Beam(*polish(fine, beams[n_knots].sets[:1], rounds=2))
        else:
            beams[n_knots] = _refine(
                rows, beams[n_knots], gains[n_knots - 1], loss.scan is not None
            )
    return beams


def is_exact(loss: LeastSquaresLoss, count: int, max_knots: int, every: bool) -> bool:
    """Whether `least_squares` tries everything for this count."""
    if count == 0:
        return True
    few_values = len(loss.term.constraints.values) <= loss.rows.small(_COARSE_CELLS)
    in_full = every or count == max_knots
    if count == 1:
        return (in_full or few_values) and loss.scan is not None
    return count == 2 and in_full and few_values and loss.scan is not None


def _effort(n_knots: int, goal: int, exact: bool) -> tuple[int, int, int]:
    """The beam's width, its seeds and its rounds of polish, at one count on the way to the goal."""
    if goal > 3:
        return (20, 200, ROUNDS) if exact else (20, 60, 3)
    if exact and n_knots == goal:
        return 10, 200 if goal == 2 else 30, ROUNDS  # for two knots, every value is a seed
    return 10, 30 if goal == 3 else 24, n_knots - 1


def _one_knot(loss: LeastSquaresLoss) -> list[Beam]:
    """The exact optimum, from one scan of every gap."""
    given = loss.term.basis.knots[None]
    before, losses, places = loss.scanned(given)
    gap = local_minima(losses, 5)[1]
    return [Beam(given, before), Beam(with_knot(given, places[0, gap]), losses[0, gap])]


def _outliers(rows: SortedRows) -> Array:
    """Where a row stands so far from both its neighbours that knots may gather around it."""
    rise = np.diff(rows.residual)
    spike = rise[:-1] * -rise[1:]
    worst = np.flatnonzero(spike > _SPIKE * (rise @ rise) / max(len(rise), 1))
    return rows.term.x[1 + worst[np.argsort(-spike[worst])[:2]]]


def _refine(rows: SortedRows, beam: Beam, gain: float, scanned: bool) -> Beam:
    """Go on at full resolution around the best sets, until their knots stay inside it.

    `gain` is what the last knot gained. If that is little, all of x is looked at more finely too.
    """
    values, variance = rows.term.constraints.values, beam.losses[0] / len(rows.residual)
    n_cells, n_sets, n_seeds = _FEW_CELLS, 4 if scanned else 2, 0
    if scanned and gain < _WEAK_KNOT * variance:
        n_cells, n_sets, n_seeds = (
            (_FINE_CELLS, 8, 16) if beam.sets.shape[1] > 3 else (_FINE_CELLS, 4, 6)
        )
    for _ in range(_MAX_REFINEMENTS):
        sets = beam.sets[
            beam.losses <= beam.losses[0] + _RIVAL_RATIO * variance + _RIVAL_SHARE * gain
        ][:n_sets]
        fine = rows.coarsen(n_cells, np.append(sets, _outliers(rows) if n_seeds else []), _WINDOW)
        climber = Climber(LeastSquaresLoss(fine), 4, n_seeds)
        beam = climber.improve(climber.best(Beam(*polish(climber.loss, sets, np.inf))))
        moved = np.abs(
            np.searchsorted(values, beam.sets[0])[:, None] - np.searchsorted(values, sets.ravel())
        )
        if fine is rows or moved.min(axis=1).max() < _WINDOW * 2 // 3:
            break
    return beam
