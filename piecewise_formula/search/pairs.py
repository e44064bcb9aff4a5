"""Placing two knots together: exactly (Hudson 1966), or close to where they are.

At the optimum either some knot lies on a value, and a scan from there finds the other, or both lie
strictly inside gaps. Then lines that are free to jump in those gaps happen to meet in them.
"""

import itertools

import numpy as np

from ..arrays import Array
from .loss import LeastSquaresLoss, best_first, local_minima, with_knot

# Gaps whose ends are tried first, for a loss that rules out most of the others.
_FIRST_GAPS = 4
# Up to this many gaps, trying them all at once is quicker.
_FEW_GAPS = 40
# By how many values a knot is shifted in search of a shallow minimum.
_SHIFTS = np.array([-9, -6, -4, -3, -2, -1, 0, 1, 2, 3, 5, 8])


def best_pairs(loss: LeastSquaresLoss, base: Array) -> Array:
    """A few sets of the base and two more knots, among which is the best there is."""
    if loss.term.constraints.candidates is not None:
        return _best_from(loss, base, loss.places)[0]
    gaps = loss.gaps
    # The seeds are a free jump in each gap. If there are few, a knot on each value comes along.
    n_gaps = len(gaps.low)
    on_values = loss.places if n_gaps <= _FEW_GAPS else loss.places[:0]
    seeded, losses, places = _scans_beside_jumps(loss, base, on_values)
    inner = _inner_pair(loss, base, losses[:n_gaps], places[:n_gaps])
    if len(on_values):
        return np.vstack([inner, _best_of(seeded[n_gaps:], losses[n_gaps:], places[n_gaps:])[0]])

    def best_from_ends(among: Array) -> tuple[Array, float]:
        return _best_from(loss, base, np.union1d(gaps.low[among], gaps.high[among]))

    lower_bounds = losses.min(axis=1)  # no pair with a knot in a gap beats a jump there
    order = np.argsort(lower_bounds)
    first, to_beat = best_from_ends(order[:_FIRST_GAPS])
    rest = order[_FIRST_GAPS:]
    second, _ = best_from_ends(rest[lower_bounds[rest] < to_beat])
    return np.vstack([inner, first, second])


def shifted_pairs(loss: LeastSquaresLoss, knots: Array, ceiling: float) -> Array:
    """Sets with a knot shifted by a few values and the next one placed anew, best first.

    Noise makes shallow minima close to each other, and two neighbours must move together to get
    from one to the next. Only those below the loss `ceiling` are given.
    """
    nearby = (loss.places.searchsorted(knots)[:, None] + _SHIFTS).clip(0, len(loss.places) - 1)
    pairs = itertools.pairwise(np.flatnonzero(loss.term.movable(knots)))
    seeded = np.vstack(
        [with_knot(np.delete(knots, pair)[None], loss.places[nearby[pair[0]]]) for pair in pairs]
    )
    losses, places = loss.insertions(seeded)
    least = np.where(loss.term.constraints.allows(seeded), losses.min(axis=1), np.inf)
    least[least >= ceiling] = np.inf
    gaps = losses.argmin(axis=1)

    # A set that sends the second knot to another gap may lead elsewhere once the rest follow.
    order = best_first(least)
    best_by_gap = order[np.unique(gaps[order], return_index=True)[1]]
    kept = order[np.isin(order, np.append(local_minima(least, len(least)), best_by_gap))]
    return np.sort(np.column_stack([seeded[kept], places[kept, gaps[kept]]]), axis=1)


def _best_from(loss: LeastSquaresLoss, base: Array, seeds: Array) -> tuple[Array, float]:
    """The best set with one new knot on a seed, if there is any, and its loss."""
    seeded = with_knot(base[None], seeds)
    seeded = seeded[loss.term.constraints.allows(seeded)]
    if not len(seeded):
        return np.empty((0, len(base) + 2)), np.inf
    return _best_of(seeded, *loss.insertions(seeded))


def _best_of(seeded: Array, losses: Array, places: Array) -> tuple[Array, float]:
    """From the scans of some sets, the best with one more knot, and its loss."""
    seed, gap = np.unravel_index(losses.argmin(), losses.shape)
    return np.sort(np.append(seeded[seed], places[seed, gap]))[None], losses[seed, gap]


def _scans_beside_jumps(
    loss: LeastSquaresLoss, base: Array, continuous: Array
) -> tuple[Array, Array, Array]:
    """The base with a jump in each gap, then with each `continuous` knot, and their scans."""
    term = loss.term
    middles = (loss.gaps.low + loss.gaps.high) / 2
    seeded = with_knot(base[None], np.append(middles, continuous))
    last_on_left = term.x[loss.gaps.split - 1]
    steps = np.zeros((len(seeded), 1, len(term.x)))
    steps[: len(middles), 0] = term.basis.passed(term.x, np.maximum(middles, last_on_left))
    _, losses, places = loss.scanned(seeded, extra=steps * term.multipliers)
    losses[~term.constraints.allows(seeded)] = np.inf
    return seeded, losses, places


def _inner_pair(loss: LeastSquaresLoss, base: Array, losses: Array, places: Array) -> Array:
    """The best set with both new knots inside gaps, if there is any, from the scans beside jumps.

    If the scanned knot falls inside its own gap both ways round, the lines meet in both.
    """
    inside = np.isfinite(losses) & (loss.gaps.low < places) & (places < loss.gaps.high)
    first, second = np.nonzero(np.triu(inside & inside.T, 1))
    best = np.argsort(losses[first, second])[:1]
    first, second = first[best], second[best]
    bases = np.tile(base, (len(best), 1))
    return np.sort(np.column_stack([bases, places[second, first], places[first, second]]), axis=1)
