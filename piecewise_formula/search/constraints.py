"""Where knots may lie."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ..arrays import Array
from ..basis import Side

# Two slopes and a level need this many values, and two levels one less.
_LEAST_VALUES = 3
# A knot stays this share of a gap off an outermost value, which is more than counts as rounding.
_INSIDE = 1e-8


class Gaps(NamedTuple):
    """Closed intervals for a knot. To the left of each lie `split` rows and `rank` values."""

    low: Array
    high: Array
    split: Array
    rank: Array

    def split_at(self, place: float) -> Gaps:
        """With two gaps in place of any that has this place inside it."""
        inside = np.flatnonzero((self.low < place) & (place < self.high))
        return Gaps(
            np.insert(self.low, inside + 1, place),
            np.insert(self.high, inside, place),
            np.insert(self.split, inside, self.split[inside]),
            np.insert(self.rank, inside, self.rank[inside]),
        )


@dataclass(frozen=True, eq=False)
class KnotConstraints:
    """Knots must cut the sorted distinct `values` into runs of at least `min_size`.

    Searched knots lie within `bounds`, and on `candidates` if there are any. A knot on a value may
    count that value on either side, except with candidates, where `closed` decides. Even then a
    `continuous` knot counts it toward the first and the last run, so that both ends are alike.

    The `short` runs need only one value. They are numbered from 0, and the last is -1. Beside a
    short end, a knot may lie anywhere in the outermost gap.
    """

    values: Array
    min_size: int
    bounds: tuple[float, float] = (-np.inf, np.inf)
    candidates: Array | None = None
    closed: Side = "left"
    short: tuple[int, ...] = ()
    continuous: bool = False

    def least_size(self, run: int) -> int:
        """The values that a run needs."""
        return 1 if run in self.short else self.min_size

    @property
    def _shares_ends(self) -> bool:
        """Whether a candidate on a value counts it toward an end run, whatever `closed` says."""
        return self.continuous and self.candidates is not None

    @cached_property
    def rank_range(self) -> tuple[int, int]:
        """The lowest and the highest rank of any knot."""
        first, last = self.least_size(0), self.least_size(-1)
        if self._shares_ends and self.closed == "left":
            first -= 1
        elif self._shares_ends:
            last -= 1
        return first, len(self.values) - last

    def ranks(self, knots: Array) -> tuple[Array, Array]:
        """The least and the most values that can count as left of each knot."""
        if self.candidates is not None:
            rank = self.values.searchsorted(knots, self.closed)
            return rank, rank
        return self.values.searchsorted(knots), self.values.searchsorted(knots, "right")

    def _packed(self, n_knots: int) -> Array:
        """The ranks of knots that are as close together as can be, counted from the first."""
        packed = self.min_size * np.arange(n_knots)
        for run in self.short:
            if run > 0:
                packed[run:] -= self.min_size - 1
        return packed

    def slack(self, sets: Array) -> tuple[Array, Array]:
        """Each knot's earliest and latest rank, given its neighbours. Sets are shaped (..., K)."""
        least, most = self.ranks(sets)
        lowest, highest = self.rank_range
        packed = self._packed(sets.shape[-1])
        mirrored = _earliest(-most[..., ::-1], packed[-1:] - packed[::-1] - highest)
        return _earliest(least, lowest + packed), -mirrored[..., ::-1]

    def allows(self, sets: Array) -> Array:
        """Whether each set is in strict order and leaves every run long enough."""
        least, most = self.ranks(sets)
        lowest, highest = self.rank_range
        fits = _earliest(least, lowest + self._packed(sets.shape[-1])) <= np.minimum(most, highest)
        fits[..., 1:] &= sets[..., 1:] > sets[..., :-1]
        if self._shares_ends:
            fits &= self._clear_of_ends(sets)
        return np.asarray(fits.all(axis=-1))

    def _clear_of_ends(self, knots: Array) -> Array:
        """Whether continuous knots leave both end runs long enough, counting their own values."""
        first, last = self.least_size(0), self.least_size(-1)
        values = self.values
        clear = values.searchsorted(knots, "right") >= first
        clear &= len(values) - values.searchsorted(knots) >= last
        return clear & (knots > values[0]) & (knots < values[-1])

    @cached_property
    def limits(self) -> tuple[float, float]:
        """The range of a searched knot."""
        # In an outermost gap a sloped end frees one value, and so fits the same for any knot.
        depth = max(self.min_size - 1, 1)
        low = _just_inside(self.values) if 0 in self.short else self.values[depth]
        high = _just_inside(self.values[::-1]) if -1 in self.short else self.values[-1 - depth]
        return max(self.bounds[0], low), min(self.bounds[1], high)

    @cached_property
    def usable_candidates(self) -> Array:
        """The candidates that are within the bounds and far enough from both ends."""
        assert self.candidates is not None
        bounded = (self.candidates >= self.bounds[0]) & (self.candidates <= self.bounds[1])
        return self.candidates[bounded & self.allows(self.candidates[:, None])]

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
        lowest, highest = self.rank_range
        first = np.searchsorted(rank, lowest)
        last = np.searchsorted(rank, highest, "right")
        split, rank = split[first:last], rank[first:last]
        return Gaps(np.maximum(x[split - 1], low), np.minimum(x[split], high), split, rank)

    def _candidate_gaps(self, x: Array) -> Gaps:
        """The candidates as gaps of no width, and no more of them than there are rows."""
        places = self.usable_candidates
        if len(places) > len(x):
            places = np.unique(self.snap(x))
        split = np.searchsorted(x, places, self.closed).clip(1, len(x) - 1)
        return Gaps(places, places, split, self.ranks(places)[0])

    def blocked(self, sets: Array, rank: Array) -> Array:
        """For each set, at which of these sorted ranks one more knot would make a run too short."""
        earliest, latest = self.slack(sets)
        starts = rank.searchsorted(latest - self.min_size, "right")
        stops = np.maximum(rank.searchsorted(earliest + self.min_size), starts)
        # Each knot blocks one stretch of ranks, and few at that, so only those are visited.
        lengths = (stops - starts).ravel()
        offsets = np.arange(lengths.sum()) - np.repeat(lengths.cumsum() - lengths, lengths)
        rows = np.repeat(np.arange(len(sets)), (stops - starts).sum(axis=1))
        blocked = np.zeros((len(sets), len(rank)), bool)
        blocked[rows, np.repeat(starts.ravel(), lengths) + offsets] = True
        return blocked

    def pack(self, given: Array, most: int) -> Array:
        """The given knots and as many more as fit, up to `most`, as far left as they can go."""
        lowest, highest = self.rank_range
        one_step = not self.continuous and {0, -1} <= set(self.short)
        too_few_values = lowest > highest or len(self.values) < _LEAST_VALUES - one_step
        if too_few_values or self.limits[0] > self.limits[1]:
            return given
        gaps = self.gaps(self.values)
        least, _ = self.ranks(given)
        _, latest = self.slack(given)
        knots = list(given)
        next_rank = lowest
        # Fill the stretch before each given knot in turn, and then the one after the last.
        for j, last_rank in enumerate([*(latest - self.min_size), highest]):
            while len(knots) < len(given) + most:
                gap = gaps.rank.searchsorted(next_rank)
                if gap == len(gaps.rank) or gaps.rank[gap] > last_rank:
                    break
                place = (gaps.low[gap] + gaps.high[gap]) / 2
                if place in knots:  # a gap that the limits have shrunk to a point
                    next_rank += 1
                    continue
                knots.append(place)
                next_rank = gaps.rank[gap] + self.least_size(len(knots) - len(given) + j)
            if j < len(given):
                next_rank = max(next_rank, least[j]) + self.min_size
        return np.sort(knots)


def _just_inside(values: Array) -> float:
    """A place in the first gap of these values, next to the first. A knot on that would be none."""
    outer, inner = values[:2]
    place = outer + _INSIDE * (inner - outer)
    return float(place if place != outer else np.nextafter(outer, inner))


def _earliest(least: Array, packed: Array) -> Array:
    """The lowest ranks, from `least` up, that are no lower and no closer than the `packed` ones."""
    return np.maximum.accumulate(np.maximum(least - packed, 0), axis=-1) + packed
