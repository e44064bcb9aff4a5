"""The best knots on a grid, for every count, by dynamic programming.

A *path* is a broken line from the left edge to a knot at one of the grid's places. Its cost is a
quadratic in its height there (Fearnhead, Maidstone and Letchford 2019). Which of two paths is the
better depends on that height, so each place keeps the cheapest path at a few *probe* heights.
"""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ..arrays import Array, thin
from .backfit import Backfit
from .loss import LeastSquaresLoss, local_minima
from .segments import PathCost, SegmentCost, cell_moments, first_segments, segments_between

# About this many places have their paths extended together, so that the arrays stay in the cache.
_BLOCK = 56
# A segment may start at any place within this many average segments of its block. Further back it
# has a few even places and reference knots, so that the work for a knot grows only with the places.
_SEGMENTS_SPANNED = 3
_FAR_PLACES = 20
_FAR_KNOTS = 8


class _Block(NamedTuple):
    """Segments from some places to others. `forbidden` is infinite for those that cannot be."""

    starts: Array
    ends: Array
    costs: SegmentCost
    forbidden: Array


class _Paths(NamedTuple):
    """The paths with one number of knots, shaped (places, probes). Costs are by series first.

    `rank` is the least that the last knot can have. `previous` is a flat index into the paths
    with one knot fewer.
    """

    cost: PathCost
    rank: Array
    previous: Array


class Programme:
    """Paths through the sorted `places`, which include the given knots.

    Covariates are held at their coefficients in the fit at the `reference` knots. The probes lie
    about that fit, at these multiples of its residual standard deviation. With a `drift`, a knot
    stays within that many reference knots of its own. That is quicker, but serves only their count.
    """

    def __init__(
        self,
        loss: LeastSquaresLoss,
        reference: Array,
        places: Array,
        probes: Sequence[float],
        drift: int | None = None,
    ) -> None:
        self.term = loss.term
        self.places = places
        self.starts_at_zero = not loss.has_level and loss.term.basis.zero_at is None
        self.drift = drift
        basis = self.term.basis
        constraints = self.term.constraints
        self.sloped = basis.sloped(len(reference))
        self.reference = places.searchsorted(reference).clip(max=len(places) - 1)
        self.least_rank, self.most_rank = constraints.ranks(places)
        self.given_before = basis.knots.searchsorted(places)
        self.given_so_far = basis.knots.searchsorted(places, "right")

        backfit = Backfit(loss, reference)
        series = backfit.series
        # A row on a continuous knot goes to the left, so that it has a say in which paths are kept.
        splits = series.x.searchsorted(places, constraints.closed if basis.jump else "right")
        self.first = first_segments(series, basis.origin, places, splits)
        self.last = first_segments(
            series.mirrored(), -series.x[-1], -places, len(series.x) - splits
        )
        self.cells = cell_moments(series, places, splits)

        # After a jump, the next segment does not mind the height.
        offsets = backfit.residual_sd * np.array(() if basis.jump else probes)
        self.heights = backfit.heights(places)[..., None] + offsets
        # A path that can spare the value under its last knot lets the next knot come closer.
        self.keeps_spare = len(offsets) > 1
        self.paths: list[_Paths] = []

    def best(self, n_knots: int, most: int) -> Array:
        """Up to `most` good sets with this many knots, given ones too, best first.

        After the best path come its *detours*. One of them keeps the path's knots from some knot
        on, has the knot before at another local minimum, and takes the best way to there.
        """
        while len(self.paths) < n_knots:
            self.paths.append(self._extend() if self.paths else self._begin())
        onward = self.last.from_any_height(n_knots in self.term.basis.sloped(n_knots))
        starts = np.flatnonzero(self.given_so_far == len(self.term.basis.knots))
        onward = PathCost(*(part[:, starts] for part in onward))
        constraints = self.term.constraints
        most_rank = constraints.rank_range[1]
        kept = self.places[:0]
        found: list[tuple[float, int, int, Array]] = []
        for knot in reversed(range(n_knots)):
            paths = self.paths[knot]
            parts = zip(paths.cost, onward, strict=True)
            costs = PathCost(*(left[:, starts] + right[..., None] for left, right in parts)).least()
            costs[paths.rank[starts] > most_rank] = np.inf
            least = costs.min(axis=1)
            minima = local_minima(least, most)
            for start in minima[bool(found) :]:
                index = starts[start] * costs.shape[1] + costs[start].argmin()
                found.append((least[start], knot, index, kept))
            if most == 1 or not knot or not len(minima):
                break
            place = starts[minima[0]]
            kept = np.append(self.places[place], kept)
            most_rank = min(most_rank, self.most_rank[place]) - constraints.least_size(knot)
            onward = PathCost(*(part[:, minima[:1]] for part in onward))
            starts, onward = self._step_back(place, onward, knot in self.sloped)
        found.sort(key=lambda detour: detour[0])
        sets = [np.append(self._trace(knot, index), kept) for _, knot, index, kept in found[:most]]
        return np.reshape(sets, (len(sets), n_knots))

    def _step_back(self, place: int, onward: PathCost, sloped: bool) -> tuple[Array, PathCost]:
        """Where a segment to this place may start, and the cost from each start onward."""
        block = next(block for block in self._blocks if block.ends[-1] >= place)
        end = place - block.ends[0]
        allowed = block.forbidden[end, 0] == 0
        uu, uv, vv, uy, vy = (part[:, end, 0, allowed] for part in block.costs)
        if self.term.basis.jump:
            onward = onward.released()
        return block.starts[allowed], SegmentCost(vv, uv, uu, vy, uy).extend(onward, sloped)

    def _trace(self, knot: int, index: int) -> Array:
        """The knots of the path at this flat index among those that end with this knot."""
        knots = np.empty(knot + 1)
        for j in reversed(range(knot + 1)):
            knots[j] = self.places[index // self.paths[j].rank.shape[1]]
            index = self.paths[j].previous.flat[index]
        return knots

    def _begin(self) -> _Paths:
        """The one path to each place that has no knot before it."""
        begin = self.first.from_zero if self.starts_at_zero else self.first.from_any_height
        cost = begin(0 in self.sloped)
        rank = np.maximum(self.least_rank, self.term.constraints.rank_range[0])
        cost.c[:, (rank > self.most_rank) | (self.given_before > 0)] = np.inf
        cost = PathCost(*(part[..., None] for part in cost))
        return self._at_knot(cost, rank[:, None], np.zeros((len(rank), 1), int))

    def _at_knot(self, cost: PathCost, rank: Array, previous: Array) -> _Paths:
        """The paths as the next segment finds them."""
        # Where there is no path, what was kept in its stead could overflow on the way.
        np.copyto(cost.a, 1, where=np.isinf(cost.c))
        np.copyto(cost.b, 0, where=np.isinf(cost.c))
        return _Paths(cost.released() if self.term.basis.jump else cost, rank, previous)

    def _extend(self) -> _Paths:
        """The paths with one more knot."""
        n_series, n_places, n_probes = self.heights.shape
        shape = (n_places, 1 + self.keeps_spare + n_probes)
        cost = PathCost.impossible((n_series, *shape))
        rank = np.zeros(shape, int)
        previous = np.zeros(shape, int)
        for block in self._open_blocks():
            extended = self._extend_block(block)
            for whole, part in zip(cost, extended.cost, strict=True):
                whole[:, block.ends] = part
            rank[block.ends] = extended.rank
            previous[block.ends] = extended.previous
        return self._at_knot(cost, rank, previous)

    def _open_blocks(self) -> list[_Block]:
        """The blocks in which the next knot may lie."""
        if self.drift is None:
            return self._blocks
        knot = len(self.paths)
        first, last = knot - self.drift, knot + self.drift
        low = self.reference[first] if first >= 0 else 0
        high = self.reference[last] if last < len(self.reference) else len(self.places)
        return [block for block in self._blocks if block.ends[-1] >= low and block.ends[0] <= high]

    @cached_property
    def _blocks(self) -> list[_Block]:
        n_blocks = max(round(len(self.places) / _BLOCK), 1)
        return [self._block(ends) for ends in np.array_split(np.arange(len(self.places)), n_blocks)]

    def _block(self, ends: Array) -> _Block:
        """The segments that end at these consecutive places."""
        span = _SEGMENTS_SPANNED * len(self.places) // max(len(self.reference), 1)
        horizon = max(ends[0] - span, 0)
        starts = np.arange(horizon, ends[-1] + 1)
        if horizon:
            far_knots = self.reference[self.reference < horizon][-_FAR_KNOTS:]
            starts = np.append(np.union1d(thin(np.arange(horizon), _FAR_PLACES), far_knots), starts)
        costs = segments_between(self.cells, self.places, starts, ends)
        skips_given = self.given_so_far[starts] < self.given_before[ends, None]
        forbidden = np.where((starts >= ends[:, None]) | skips_given, np.inf, 0)
        costs = SegmentCost(*(part[:, :, None] for part in costs))
        return _Block(starts, ends, costs, forbidden[:, None])

    def _extend_block(self, block: _Block) -> _Paths:
        """Extend every path by every segment of the block, and keep the best at each probe."""
        paths = self.paths[-1]
        n_ends = len(block.ends)
        # These arrays are shaped (series, ends, probes, starts), until the last two are joined.
        before = (part[:, None, block.starts].swapaxes(2, 3).copy() for part in paths.cost)
        cost = block.costs.extend(PathCost(*before), len(self.paths) in self.sloped)
        cost = PathCost(cost.a, cost.b, cost.c + block.forbidden)
        cost = PathCost(*(part.reshape(len(part), n_ends, -1) for part in cost))
        rank = paths.rank[block.starts].T.ravel() + self.term.constraints.least_size(
            len(self.paths)
        )
        np.copyto(cost.c, np.inf, where=rank > self.most_rank[block.ends, None])

        least = cost.least()
        kept = [least.argmin(axis=1)]
        if self.keeps_spare:
            np.copyto(least, np.inf, where=rank > self.least_rank[block.ends, None])
            kept.append(least.argmin(axis=1))
        for height in self.heights[:, block.ends, :, None].transpose(2, 0, 1, 3):
            kept.append(cost.at(height).argmin(axis=1))
        chosen = np.column_stack(kept)
        probe, start = np.divmod(chosen, len(block.starts))
        return _Paths(
            PathCost(*(part[:, np.arange(n_ends)[:, None], chosen] for part in cost)),
            np.maximum(rank[chosen], self.least_rank[block.ends, None]),
            block.starts[start] * paths.rank.shape[1] + probe,
        )
