"""Moving all knots at once to a local minimum, by Gauss-Newton steps (Muggeo 2003).

The loss is smooth inside a gap and has a corner at each value, where minima often lie. So a knot
on a value moves only to a side where the loss falls, and steps that stop at a gap's end are tried
beside the full one.
"""

from typing import NamedTuple

import numpy as np

from ..arrays import Array, dot
from .loss import KnotLoss, Solved

#: A gain below this share of the loss is none. Sums over many rows are no more exact.
TOLERANCE = 1e-10
#: Most sets settle in a few rounds. This ends a slow crawl from corner to corner.
ROUNDS = 15
# A set that is further behind than this many rounds at its present pace will not catch up.
_CATCH_UP_ROUNDS = 4
# The share of the full step to try as well, since that overshoots where it crosses many values.
_DAMPING = 0.35
# Carries a knot that should end on a value past any rounding, for a clip to put it there exactly.
_OVERSHOOT = 1 + 1e-9


class _Headings(NamedTuple):
    """For each knot: the gap that it moves in, whether it may move, and the fit's derivative."""

    low: Array
    high: Array
    free: Array
    derivatives: Array


def polish(
    loss: KnotLoss,
    sets: Array,
    to_beat: float | None = None,
    held: Array | None = None,
    rounds: int = ROUNDS,
) -> tuple[Array, Array]:
    """The improved sets and their losses. In each set, the knot at its place in `held` stays.

    Given a loss `to_beat`, a set is left alone once it gains too slowly to catch up with that, or
    with the best set.
    """
    sets = sets.copy()
    solved = loss.solve(sets)
    if loss.term.basis.jump:  # the loss is constant within a gap
        return sets, solved.losses
    active = np.flatnonzero(np.isfinite(solved.losses))
    for _ in range(rounds):
        if not len(active):
            break
        movable = loss.term.movable(sets[active])
        if held is not None:
            movable &= sets[active] != held[active, None]
        current = Solved(*(part[active] for part in solved))
        trials, settled = _trials(loss, sets[active], current, movable)
        tried = loss.solve(trials)

        best_move = tried.losses.reshape(-1, len(active)).argmin(axis=0)
        best = best_move * len(active) + np.arange(len(active))
        gain = current.losses - tried.losses[best]
        improved = gain > 0
        sets[active[improved]] = trials[best[improved]]
        for part, new in zip(solved, tried, strict=True):
            part[active[improved]] = new[best[improved]]

        losses = solved.losses[active]
        going = (gain > TOLERANCE * np.abs(losses)) & ~settled
        if to_beat is not None:
            going &= losses - _CATCH_UP_ROUNDS * gain <= min(to_beat, solved.losses.min())
        active = active[going]
    return sets, solved.losses


def _trials(loss: KnotLoss, sets: Array, solved: Solved, movable: Array) -> tuple[Array, Array]:
    """A few moves of each set, stacked move by move, and which sets the first move settles."""
    term = loss.term
    changes = term.changes(solved.params, sets.shape[1])
    low, high, free, derivatives = _headings(loss, sets, changes, solved.scores)
    free &= movable
    step = _newton_step(loss, sets, changes, derivatives, free)
    full_move = sets + step

    # A knot that would leave its value on the wrong side stays there, and the others step again.
    backwards = ((step < 0) & (sets == low)) | ((step > 0) & (sets == high))
    again = np.flatnonzero(backwards.any(axis=1))
    if len(again):
        free &= ~backwards
        step[again] = _newton_step(
            loss, sets[again], changes[again], derivatives[again], free[again]
        )

    # The share of the step after which the first knot reaches the end of its gap.
    to_end = np.abs(np.where(step > 0, high, low) - sets)
    length = np.abs(step)
    share = np.divide(to_end, length, out=np.ones_like(step), where=length > to_end).min(axis=1)
    short_step = np.where(share < 1, share * _OVERSHOOT, 1)[:, None] * step

    step_is_exact = len(term.multipliers) == 1 and term.constraints.candidates is None
    settled = (share == 1) & (free == movable).all(axis=1) & step_is_exact
    moves = [full_move]
    if not settled.all():
        moves.append(sets + _DAMPING * step)
        moves.append(np.clip(sets + step, low, high))
        moves.append(np.clip(sets + short_step, low, high))
    moved = np.stack(moves)
    trials = np.where((moved != sets) & movable, term.constraints.snap(moved), sets)
    return np.sort(trials, axis=-1).reshape(-1, sets.shape[1]), settled


def _headings(loss: KnotLoss, sets: Array, changes: Array, scores: Array) -> _Headings:
    """Send each knot to the side on which the loss falls faster. They differ only on a value."""
    constraints = loss.term.constraints
    values = loss.values
    rightward = loss.term.derivatives(sets, changes)
    leftward = loss.term.derivatives(np.nextafter(sets, -np.inf), changes)
    pull_right = dot(rightward, scores[:, None])
    pull_left = -dot(leftward, scores[:, None])

    lowest, highest = constraints.limits
    pull_right[sets >= highest] = 0
    pull_left[sets <= lowest] = 0
    if constraints.candidates is None:  # a knot may not leave a value that its run needs
        least, most = constraints.ranks(sets)
        earliest, latest = constraints.slack(sets)
        pull_right[most > latest] = 0
        pull_left[least < earliest] = 0

    goes_right = pull_right >= pull_left
    after = np.where(goes_right, values.searchsorted(sets, "right"), values.searchsorted(sets))
    after = after.clip(1, len(values) - 1)
    low = np.maximum(values[after - 1], lowest)
    high = np.minimum(values[after], highest)
    free = ((low < sets) & (sets < high)) | (np.maximum(pull_right, pull_left) > 0)
    return _Headings(low, high, free, np.where(goes_right[..., None], rightward, leftward))


def _newton_step(
    loss: KnotLoss, sets: Array, changes: Array, derivatives: Array, free: Array
) -> Array:
    """How far each free knot should move: the coefficient of its derivative, as an extra column."""
    n_knots = sets.shape[1]
    params = loss.solve(sets, derivatives * free[..., None]).params
    new_changes = loss.term.changes(params[:, :-n_knots], n_knots)
    # Rescaling from the old change of slope to the new one makes the step exact within the gaps.
    overlap = dot(changes, new_changes)
    divisor = np.where(overlap != 0, overlap, np.inf)
    return params[:, -n_knots:] * dot(changes, changes) / divisor * free
