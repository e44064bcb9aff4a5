"""The exact best places for two more knots."""

import numpy as np

from ..arrays import Array
from .loss import LeastSquaresLoss, with_knot


def inner_pairs(loss: LeastSquaresLoss, base: Array, among: Array) -> tuple[Array, Array]:
    """The sets, and losses, at each local minimum with two new knots strictly inside gaps.

    `among` lists the gaps to try. With a free jump in one of them, a scan places the other knot.
    If that works both ways round, the lines meet in both gaps.
    """
    term = loss.term
    low, high = loss.gaps.low[among], loss.gaps.high[among]
    middles = (low + high) / 2
    seeded = with_knot(base[None], middles)
    steps = (term.x > middles[:, None, None]) * term.multipliers
    _, losses, places = loss.scanned(seeded, extra=steps)
    losses, places = losses[:, among], places[:, among]
    allowed = np.isfinite(losses) & term.constraints.allows(seeded)[:, None]
    inside = allowed & (low < places) & (places < high)
    first, second = np.nonzero(np.triu(inside & inside.T, 1))
    bases = np.tile(base, (len(first), 1))
    sets = np.column_stack([bases, places[second, first], places[first, second]])
    return np.sort(sets, axis=1), losses[first, second]
