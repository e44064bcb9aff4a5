"""Where knots may lie."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np

from ..arrays import Array


class Gaps(NamedTuple):
    """Closed intervals for a knot. To the left of each lie `split` rows and `rank` values."""

    low: Array
    high: Array
    split: Array
    rank: Array


@dataclass(frozen=True, eq=False)
class KnotConstraints:
    """Knots must cut the sorted distinct `values` into runs of at least `min_size`.

    Searched knots lie within `bounds`, and on `candidates` if there are any. A knot on a value may
    count that value on either side, except with candidates, where `closed` decides.
    """

    values: Array
    min_size: int
    bounds: tuple[float, float] = (-np.inf, np.inf)
    candidates: Array | None = None
    closed: str = "left"

    @property
    def side(self) -> Literal["left", "right"]:
        """`closed`, as searchsorted takes it."""
        return "left" if self.closed == "left" else "right"

    def ranks(self, knots: Array) -> tuple[Array, Array]:
        """The least and the most values that can count as left of each knot."""
        if self.candidates is not None:
            rank = self.values.searchsorted(knots, self.side)
            return rank, rank
        return self.values.searchsorted(knots), self.values.searchsorted(knots, "right")

    def _earliest(self, least: Array) -> Array:
        """The lowest ranks, from `least` up, that make each run on the left long enough."""
        packed = self.min_size * np.arange(1, least.shape[-1] + 1)
        return np.maximum.accumulate(np.maximum(least - packed, 0), axis=-1) + packed

    def slack(self, sets: Array) -> tuple[Array, Array]:
        """Each knot's earliest and latest rank, given its neighbours. Sets are shaped (..., K)."""
        least, most = self.ranks(sets)
        n_values = len(self.values)
        from_the_right = self._earliest(n_values - most[..., ::-1])
        return self._earliest(least), n_values - from_the_right[..., ::-1]

    def allows(self, sets: Array) -> Array:
        """Whether each set is in strict order and leaves every run long enough."""
        least, most = self.ranks(sets)
        fits = self._earliest(least) <= np.minimum(most, len(self.values) - self.min_size)
        fits[..., 1:] &= sets[..., 1:] > sets[..., :-1]
        return np.asarray(fits.all(axis=-1))

    @cached_property
    def limits(self) -> tuple[float, float]:
        """The range of a searched knot."""
        # In an outermost gap a knot frees one value, and so fits the same wherever it lies.
        margin = max(self.min_size - 1, 1)
        low = max(self.bounds[0], self.values[margin])
        high = min(self.bounds[1], self.values[-1 - margin])
        return low, high

    @cached_property
    def usable_candidates(self) -> Array:
        """The candidates that are within the bounds and far enough from both ends."""
        assert self.candidates is not None
        rank, _ = self.ranks(self.candidates)
        inside = (rank >= self.min_size) & (rank <= len(self.values) - self.min_size)
        bounded = (self.candidates >= self.bounds[0]) & (self.candidates <= self.bounds[1])
        return self.candidates[inside & bounded]

    def snap(self, knots: Array) -> Array:
        """The nearest places where a searched knot may lie."""
        if self.candidates is None:
            return np.clip(knots, *self.limits)
        usable = self.usable_candidates
        index = np.searchsorted(usable, knots).clip(max=len(usable) - 1)
        before, after = usable[(index - 1).clip(min=0)], usable[index]
        return np.where(knots - before < after - knots, before, after)

    def gaps(self, x: Array) -> Gaps:
        """The places for a knot among sorted rows, which may stand for many more."""
        if self.candidates is not None:
            return self._candidate_gaps(x)
        low, high = self.limits
        start = max(int(x.searchsorted(low)), 1)
        stop = min(int(x.searchsorted(high, "right")), len(x) - 1)
        split = start + np.flatnonzero(x[start : stop + 1] > x[start - 1 : stop])
        one_row_per_value = x is self.values
        rank = split if one_row_per_value else np.searchsorted(self.values, x[split - 1], "right")
        first = np.searchsorted(rank, self.min_size)
        last = np.searchsorted(rank, len(self.values) - self.min_size, "right")
        split, rank = split[first:last], rank[first:last]
        return Gaps(np.maximum(x[split - 1], low), np.minimum(x[split], high), split, rank)

    def _candidate_gaps(self, x: Array) -> Gaps:
        """The candidates as gaps of no width, and no more of them than there are rows."""
        places = self.usable_candidates
        if len(places) > len(x):
            places = np.unique(self.snap(x))
        split = np.searchsorted(x, places, self.side).clip(1, len(x) - 1)
        return Gaps(places, places, split, self.ranks(places)[0])

    def blocked(self, sets: Array, rank: Array) -> Array:
        """For each set, at which of these ranks one more knot would make a run too short."""
        earliest, latest = self.slack(sets)
        blocked = np.zeros((len(sets), len(rank)), bool)
        for j in range(sets.shape[1]):
            too_late = rank > latest[:, j, None] - self.min_size
            too_early = rank < earliest[:, j, None] + self.min_size
            blocked |= too_late & too_early
        return blocked

    def pack(self, given: Array, most: int) -> Array:
        """The given knots and as many more as fit, up to `most`, as far left as they can go."""
        too_few_values = len(self.values) < max(2 * self.min_size, 3)
        if too_few_values or self.limits[0] > self.limits[1]:
            return given
        gaps = self.gaps(self.values)
        places = (gaps.low + gaps.high) / 2
        knots = given
        for _ in range(most):
            taken = self.blocked(knots[None], gaps.rank)[0] | np.isin(places, knots)
            if taken.all():
                break
            knots = np.sort(np.append(knots, places[taken.argmin()]))
        return knots
