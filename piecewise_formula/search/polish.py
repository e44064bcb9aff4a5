"""Moving all knots at once to a local optimum, by Gauss-Newton steps (Muggeo 2003).

The loss is smooth inside a gap and has a corner at each x value, where optima often lie. So a knot on
a value moves only to a side where the loss falls, and steps that stop at a gap's end are tried too.
"""

import numpy as np

from ..arrays import Array, dot
from .loss import KnotLoss, Solved

TOLERANCE = 1e-10
ROUNDS = 15


def polish(
    land: KnotLoss, sets: Array, to_beat: float | None = None, held: Array | None = None, rounds: int = ROUNDS
) -> tuple[Array, Array]:
    """The improved sets and their losses. In each set, the knot at its place in `held` stays.

    Given a loss `to_beat`, a set is left alone once it gains too slowly to catch that, or the best set.
    """
    sets, solved = sets.copy(), land.solve(sets)
    active = np.flatnonzero(np.isfinite(solved.losses))
    for _ in range(0 if land.term.basis.jump else rounds):
        if not len(active):
            break
        now = sets[active]
        free = land.term.movable(now) & (True if held is None else now != held[active, None])
        trials, settled = _trials(land, now, Solved(*(part[active] for part in solved)), free)
        tried = land.solve(trials)
        best = tried.losses.reshape(-1, len(active)).argmin(axis=0) * len(active) + np.arange(len(active))
        gain = solved.losses[active] - tried.losses[best]
        moved, source = active[gain > 0], best[gain > 0]
        sets[moved] = trials[source]
        for part, new in zip(solved, tried, strict=True):
            part[moved] = new[source]
        losses = solved.losses[active]
        going = (gain > TOLERANCE * np.abs(losses)) & ~settled
        if to_beat is not None:
            going &= losses - 4 * gain <= min(to_beat, solved.losses.min())
        active = active[going]
    return sets, solved.losses


def _trials(land: KnotLoss, sets: Array, solved: Solved, movable: Array) -> tuple[Array, Array]:
    """A few moves of each set, stacked move by move, and which sets the first move takes to their optimum."""
    term, room, n_knots = land.term, land.term.constraints, sets.shape[1]
    changes = term.changes(solved.params, n_knots)
    rightward = term.derivatives(sets, changes)
    leftward = term.derivatives(np.nextafter(sets, -np.inf), changes)
    pull_right, pull_left = dot(rightward, solved.scores[:, None]), -dot(leftward, solved.scores[:, None])
    pull_right[sets >= room.limits[1]] = pull_left[sets <= room.limits[0]] = 0
    if room.candidates is None:
        (least, most), (earliest, latest) = room.ranks(sets), room.slack(sets)
        pull_right[most > latest] = pull_left[least < earliest] = 0
    goes_right = pull_right >= pull_left
    index = np.where(goes_right, np.searchsorted(land.values, sets, "right"), np.searchsorted(land.values, sets))
    index = index.clip(1, len(land.values) - 1)
    low, high = (np.maximum(land.values[index - 1], room.limits[0]), np.minimum(land.values[index], room.limits[1]))
    free = movable & (((low < sets) & (sets < high)) | (np.maximum(pull_right, pull_left) > 0))
    derivatives = np.where(goes_right[..., None], rightward, leftward)

    def newton(rows: Array | slice) -> Array:
        params = land.solve(sets[rows], derivatives[rows] * free[rows][..., None]).params
        old, new = changes[rows], term.changes(params[:, :-n_knots], n_knots)
        overlap = dot(old, new)  # the new change of slope makes the step exact within the gaps
        return params[:, -n_knots:] * dot(old, old) / np.where(overlap != 0, overlap, np.inf) * free[rows]

    step = newton(slice(None))
    backwards = ((step < 0) & (sets == low)) | ((step > 0) & (sets == high))
    again = np.flatnonzero(backwards.any(axis=1))
    full = sets + step
    if len(again):
        free &= ~backwards
        step[again] = newton(again)
    reach = np.abs(np.where(step > 0, high, low) - sets)
    share = np.divide(reach, np.abs(step), out=np.ones_like(step), where=np.abs(step) > reach).min(axis=1)
    short = np.where(share < 1, share * (1 + 1e-9), 1)[:, None] * step
    moves = np.stack([full, sets + 0.35 * step, np.clip(sets + step, low, high), np.clip(sets + short, low, high)])
    settled = (share == 1) & (free == movable).all(axis=1) & (len(term.multipliers) == 1) & (room.candidates is None)
    moves = moves[:1] if settled.all() else moves
    return np.sort(np.where((moves != sets) & movable, room.snap(moves), sets), axis=-1).reshape(-1, n_knots), settled
