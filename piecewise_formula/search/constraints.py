"""Where knots may lie."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from ..arrays import Array


class Gaps(NamedTuple):
    """Closed intervals for a knot. `split` rows, and `rank` distinct values, lie to the left of each."""

    low: Array
    high: Array
    split: Array
    rank: Array


@dataclass(frozen=True, eq=False)
class KnotConstraints:
    """The rule for knots: they cut the sorted distinct `values` into runs of at least `size`.

    Searched knots lie within `bounds`, and on `spots` if there are any. A knot on a value may count
    that value on either side, except with spots, where `closed` decides.
    """

    values: Array
    min_size: int
    bounds: tuple[float, float] = (-np.inf, np.inf)
    candidates: Array | None = None
    closed: Any = "left"

    def ranks(self, knots: Array) -> tuple[Array, Array]:
        """The least and the most values that can count as left of each knot."""
        if self.candidates is not None:
            rank = self.values.searchsorted(knots, self.closed)
            return rank, rank
        return self.values.searchsorted(knots), self.values.searchsorted(knots, "right")

    def _earliest(self, least: Array) -> Array:
        steps = self.min_size * np.arange(1, least.shape[-1] + 1)
        return np.maximum.accumulate(np.maximum(least - steps, 0), axis=-1) + steps

    def slack(self, sets: Array) -> tuple[Array, Array]:
        """Each knot's earliest and latest rank, given its neighbours. Sets are shaped (..., K)."""
        (least, most), n = self.ranks(sets), len(self.values)
        return self._earliest(least), n - self._earliest(n - most[..., ::-1])[..., ::-1]

    def allows(self, sets: Array) -> Array:
        least, most = self.ranks(sets)
        fits = self._earliest(least) <= np.minimum(most, len(self.values) - self.min_size)
        fits[..., 1:] &= sets[..., 1:] > sets[..., :-1]
        return np.asarray(fits.all(axis=-1))

    @cached_property
    def limits(self) -> tuple[float, float]:
        """The range of a searched knot."""
        edge = max(self.min_size - 1, 1)
        return max(self.bounds[0], self.values[edge]), min(self.bounds[1], self.values[-1 - edge])

    @cached_property
    def usable_candidates(self) -> Array:
        assert self.candidates is not None
        rank = self.ranks(self.candidates)[0]
        inside = (rank >= self.min_size) & (rank <= len(self.values) - self.min_size)
        return self.candidates[inside & (self.candidates >= self.bounds[0]) & (self.candidates <= self.bounds[1])]

    def snap(self, knots: Array) -> Array:
        """The nearest places where a searched knot may lie."""
        if self.candidates is None:
            return np.clip(knots, *self.limits)
        spots = self.usable_candidates
        after = np.searchsorted(spots, knots).clip(max=len(spots) - 1)
        before = (after - 1).clip(min=0)
        return np.where(knots - spots[before] < spots[after] - knots, spots[before], spots[after])

    def gaps(self, x: Array) -> Gaps:
        """The places for a knot among sorted rows, which may stand for many more."""
        if self.candidates is not None:
            spots = self.usable_candidates
            spots = spots if len(spots) <= len(x) else np.unique(self.snap(x))
            split = np.searchsorted(x, spots, self.closed).clip(1, len(x) - 1)
            return Gaps(spots, spots, split, self.ranks(spots)[0])
        low, high = self.limits
        start, stop = max(int(x.searchsorted(low)), 1), min(int(x.searchsorted(high, "right")), len(x) - 1)
        split = start + np.flatnonzero(x[start : stop + 1] > x[start - 1 : stop])
        whole = x is self.values  # then no rows are tied or merged
        rank = split if whole else np.searchsorted(self.values, x[split - 1], "right")
        kept = slice(
            np.searchsorted(rank, self.min_size), np.searchsorted(rank, len(self.values) - self.min_size, "right")
        )
        split, rank = split[kept], rank[kept]
        return Gaps(np.maximum(x[split - 1], low), np.minimum(x[split], high), split, rank)

    def blocked(self, sets: Array, rank: Array) -> Array:
        """For each set, the ranks at which one more knot would make a run too short."""
        earliest, latest = self.slack(sets)
        blocked = np.zeros((len(sets), len(rank)), bool)
        for j in range(sets.shape[1]):
            blocked |= (rank > latest[:, j, None] - self.min_size) & (rank < earliest[:, j, None] + self.min_size)
        return blocked

    def pack(self, given: Array, most: int) -> Array:
        """The given knots and as many more as fit, up to `most`, as far left as they can go."""
        knots = given
        if len(self.values) < max(2 * self.min_size, 3) or self.limits[0] > self.limits[1]:
            return knots
        gaps = self.gaps(self.values)
        places = (gaps.low + gaps.high) / 2
        for _ in range(most):
            free = np.flatnonzero(~self.blocked(knots[None], gaps.rank)[0] & ~np.isin(places, knots))
            if not len(free):
                break
            knots = np.sort(np.append(knots, places[free[0]]))
        return knots
