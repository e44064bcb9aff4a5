"""The search under least squares for a line that must have a shape.

The loss already keeps the shape, but the programme does not know of it, and there is no scan. If
the free search's line has the shape, that settles it. Otherwise a climb has two more kinds of
start. One is the best sets on a grid. The other is a free search on the *projection*: the best line
that has the shape and a great many knots. What comes near that has all but the shape already.
"""

import itertools
import math
from dataclasses import replace
from functools import cached_property

import numpy as np

from ..arrays import Array, thin
from .constraints import KnotConstraints
from .least_squares import LeastSquaresSearch
from .loss import LeastSquaresLoss
from .polish import TOLERANCE
from .rows import SortedRows

# The grid has as many places as keep its sets below this, and one knot gets no more than the
# second.
_MOST_SETS = 1500
_MOST_PLACES = 300
# Its best few local minima are starts.
_N_STARTS = 10
# For up to this many knots that grid is fine enough alone.
_FINE_GRID_KNOTS = 2
# The projection's knots.
_PROJECTION_KNOTS = 120


class ShapedSearch(LeastSquaresSearch):
    def __init__(self, whole: LeastSquaresLoss) -> None:
        super().__init__(whole)
        self._free = _free_search(whole.rows)
        self._free_reached: set[int] = set()

    @cached_property
    def _projected(self) -> LeastSquaresSearch:
        places = thin(self.constraints.values[1:-1], _PROJECTION_KNOTS)
        rows = self.whole.rows.exact_at(places)
        ends = tuple(segment for segment in self.term.basis.flat if segment in (0, -1))
        basis = replace(rows.term.basis, flat=ends, knots=self.given[:0])
        anywhere = KnotConstraints(self.constraints.values, min_size=0)
        dense = LeastSquaresLoss(
            replace(rows, term=replace(rows.term, basis=basis, constraints=anywhere))
        )
        fitted = rows.residual - dense.solve(places[None]).scores[0]
        return _free_search(replace(rows, residual=fitted))

    def reach(self, count: int) -> None:
        self.survey(count, self.given)
        if count and not self._free_has_shape(count):
            for fewer in range(max(count - 1, 1), count + 1):
                self.settle(fewer)

    def settle(self, count: int) -> None:
        if count in self.best and not self._free_has_shape(count):
            super().settle(count)

    def _free_has_shape(self, count: int) -> bool:
        """Offer the free search's knots, and say whether the shape costs nothing there."""
        if count not in self._free_reached:
            self._free.reach(count)
            self._free_reached.add(count)
        if count not in self._free.best:
            return False
        free = self._free.best[count]
        loss = self.whole.losses(free.knots[None])[0]
        has_shape = bool(loss <= free.loss * (1 + TOLERANCE))
        self.offer(free.knots, loss, has_shape and free.proven)
        return has_shape

    def _starts(self, count: int) -> Array:
        starts = [super()._starts(count), self._best_on_grid(count)]
        if count > _FINE_GRID_KNOTS:
            self._projected.reach(count)
            starts.append(self._projected.rivals(count)[:_N_STARTS])
        return np.vstack(starts)

    def _best_on_grid(self, count: int) -> Array:
        """Of all the sets on a grid, the best few that beat their neighbours."""
        sizes = range(count, _MOST_PLACES)
        n_places = max(size for size in sizes if math.comb(size, count) <= _MOST_SETS)
        places = thin(self.whole.places, n_places)
        chosen = np.array(list(itertools.combinations(range(len(places)), count)), int).reshape(
            -1, count
        )
        sets = np.sort(np.hstack([places[chosen], np.tile(self.given, (len(chosen), 1))]))
        if not len(sets):
            return sets
        losses = self.whole.on(self.whole.rows.exact_at(places)).losses(sets)
        order = np.argsort(losses)[: np.isfinite(losses).sum()]
        kept: list[int] = []
        for rank, index in enumerate(order):
            if (np.abs(chosen[order[:rank]] - chosen[index]).max(axis=1) > 1).all():
                kept.append(index)
            if len(kept) == _N_STARTS:
                break
        return sets[kept]


def _free_search(rows: SortedRows) -> LeastSquaresSearch:
    term = replace(rows.term, basis=replace(rows.term.basis, shape=()))
    return LeastSquaresSearch(LeastSquaresLoss(replace(rows, term=term)))


def search_on(loss: LeastSquaresLoss) -> LeastSquaresSearch:
    """A fresh search that suits the loss."""
    return ShapedSearch(loss) if loss.term.basis.shape else LeastSquaresSearch(loss)
