"""The search under least squares for a line that must have a shape.

The loss already keeps the shape, but the programme does not know of it, and there is no scan. If
the free search's line has the shape, that settles it. Otherwise a climb also starts from the best
sets on a grid.
"""

import itertools
import math
from dataclasses import replace

import numpy as np

from ..arrays import Array, thin
from .exchange import insertions_on_grid
from .least_squares import LeastSquaresSearch
from .loss import LeastSquaresLoss
from .polish import TOLERANCE

# The grid has as many places as keep its sets below this, and one knot gets no more than the
# second.
_MOST_SETS = 1500
_MOST_PLACES = 300
# Its best few local minima are starts.
_N_STARTS = 10


class ShapedSearch(LeastSquaresSearch):
    def __init__(self, whole: LeastSquaresLoss) -> None:
        super().__init__(whole)
        term = replace(whole.rows.term, basis=replace(whole.rows.term.basis, shape=()))
        self._free = LeastSquaresSearch(LeastSquaresLoss(replace(whole.rows, term=term)))
        self._free_reached: set[int] = set()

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
        grown = insertions_on_grid(self._coarse, self.best[count - 1].knots)
        return np.vstack([super()._starts(count), grown, self._best_on_grid(count)])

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


def search_on(loss: LeastSquaresLoss) -> LeastSquaresSearch:
    """A fresh search that suits the loss."""
    return ShapedSearch(loss) if loss.term.basis.shape else LeastSquaresSearch(loss)
