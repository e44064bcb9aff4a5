"""Where the found knot on either side of a held one goes."""

import numpy as np

from ..arrays import Array
from ..search.loss import KnotLoss, LeastSquaresLoss
from ..search.polish import polish

# Without a scan, a neighbour that has been passed tries this many places. A polish does the rest.
_GRID = 20
# No move of the other knots brings a likelihood ratio this large near a cut-off.
_HOPELESS = 200
# The other knots start near their best places, so that a few steps settle them.
_POLISH_ROUNDS = 3


def with_neighbours_placed(
    loss: LeastSquaresLoss, others: Array, knot: float, held: Array, keeps_rank: bool
) -> Array:
    """A set for each place at which the `knot` is `held`, beside the `others`.

    If it `keeps_rank`, each neighbour stays on its side wherever there is room.
    """
    sets = np.column_stack([np.tile(others, (len(held), 1)), held])
    found = np.flatnonzero(loss.term.movable(others))
    n_before = others[found].searchsorted(knot)
    neighbours = found[max(n_before - 1, 0) : n_before + 1]
    # The one that the knot has come toward makes way first.
    for movers in np.where(held < knot, neighbours[:, None], neighbours[::-1, None]):
        sides = np.sign(others[movers] - knot)
        is_passed = sides * (others[movers] - held) <= 0
        moving = np.flatnonzero(is_passed | (loss.scan is not None))
        if not len(moving):
            continue
        staying = np.arange(sets.shape[1]) != movers[moving, None]
        bases = sets[moving][staying].reshape(len(moving), -1)
        losses, places = loss.insertions(np.sort(bases), _GRID)
        if keeps_rank:
            losses[sides[moving, None] * (places - held[moving, None]) <= 0] = np.inf
        best = places[np.arange(len(moving)), losses.argmin(axis=1)]
        has_room = np.isfinite(losses).any(axis=1)
        sets[moving[has_room], movers[moving[has_room]]] = best[has_room]
    return np.sort(sets)


def polished(
    loss: KnotLoss, sets: Array, held: Array, dispersion: float, keeps_rank: bool
) -> Array:
    """The sets, with the knots that are not `held` at a local best. The first is the centre's."""
    moved = sets.copy()
    losses = loss.losses(sets)
    near = losses < losses[0] + _HOPELESS * dispersion
    if near.any():
        moved[near] = polish(loss, sets[near], held=held[near], rounds=_POLISH_ROUNDS)[0]
    has_crossed = ranks(loss, moved, held) != ranks(loss, sets, held)
    return np.where(has_crossed[:, None] & keeps_rank, sets, moved)


def ranks(loss: KnotLoss, sets: Array, held: Array) -> Array:
    """How many found knots of each set lie before the held one."""
    return np.asarray(np.count_nonzero(loss.term.movable(sets) & (sets < held[:, None]), axis=1))
