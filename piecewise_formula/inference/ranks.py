"""The profile of the first knot, the second and so on, when knots can change places.

A *weak* knot hardly bends the line, so it can go elsewhere at little cost, and each knot that it
passes then has another rank. So the knot of one rank may lie wherever any trace holds a knot of
that rank. It may also lie wherever a knot may that has come to that rank, for the cost of coming.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..arrays import Array
from .trace import Trace

# A knot is weak if it is worth no more than this many 95% cut-offs, as in a 99% interval.
_WEAK = 1.8


class Curve(NamedTuple):
    """The excess of loss at some places, which are in order."""

    places: Array
    excess: Array


def roaming_knots(traces: Sequence[Trace]) -> list[int]:
    """Which knots to trace again along all of x, from each one's own trace.

    Of those that the line could do without, the first and the last can pass the most others.
    """
    worths = np.array([trace.worth for trace in traces])
    if len(traces) <= 2 or worths.min() > _WEAK:  # two have been everywhere
        return []
    spare = np.flatnonzero(worths <= 1)
    return np.unique([worths.argmin(), *spare[:1], *spare[-1:]]).tolist()


def profiles_by_rank(knots: Array, traces: Sequence[Trace], sets: Sequence[Array]) -> list[Curve]:
    """One for each of the found `knots`. For each trace, `sets` has them in each of its fits."""
    held: list[list[Curve]] = [[] for _ in knots]
    costs = np.full((len(knots), len(knots)), np.inf)
    for trace, found in zip(traces, sets, strict=True):
        places = trace.fits.places
        excess = trace.fits.excess - trace.least
        ranks = np.count_nonzero(found < places[:, None], axis=1)
        for rank in set(ranks.tolist()):
            held[rank].append(Curve(places[ranks == rank], excess[ranks == rank]))
        has_passed = ranks != trace.rank
        if has_passed.any():
            fit, new, old = _renumbered(knots, found[has_passed])
            np.minimum.at(costs, (new, old), excess[has_passed][fit])

    own = [_lowest(curves) for curves in held]
    profiles = []
    for curve, to_this_rank in zip(own, costs, strict=True):
        others = np.flatnonzero(np.isfinite(to_this_rank))
        arrived = [Curve(own[old].places, own[old].excess + to_this_rank[old]) for old in others]
        profiles.append(_lowest([curve, *arrived]))
    return profiles


def _renumbered(knots: Array, sets: Array) -> tuple[Array, Array, Array]:
    """Wherever a knot has another rank in a set: the set's index, the new rank and the old.

    A knot of a set is one of the `knots` if each is the other's nearest.
    """
    nearest = np.searchsorted((knots[1:] + knots[:-1]) / 2, sets)
    fit, new = np.nonzero(nearest != np.arange(len(knots)))
    old = nearest[fit, new]
    is_mutual = np.abs(sets[fit] - knots[old, None]).argmin(axis=1) == new
    return fit[is_mutual], new[is_mutual], old[is_mutual]


def _lowest(curves: list[Curve]) -> Curve:
    """The points of the curves that lie above no other curve."""
    if len(curves) == 1:
        return curves[0]
    places, excess = map(np.concatenate, zip(*curves, strict=True))
    heights = [np.interp(places, *curve, left=np.inf, right=np.inf) for curve in curves]
    kept = excess <= np.min(heights, axis=0)
    places, first = np.unique(places[kept], return_index=True)
    return Curve(places, excess[kept][first])
