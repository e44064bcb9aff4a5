"""The search under least squares for a line that must have a shape.

The loss already keeps the shape, but the programme does not know of it, and there is no scan. If
the free search's line has the shape, that settles it. Otherwise a climb has three more kinds of
start: the best sets on a grid, the best narrow steps, and a free search on the *projection*: the
best line that has the shape and a great many knots. What comes near that has all but the shape
already.
"""

import itertools
import math
from dataclasses import replace
from functools import cached_property

import numpy as np

from ..arrays import Array, thin
from .constraints import KnotConstraints
from .least_squares import LeastSquaresSearch
from .loss import LeastSquaresLoss, best_first, local_minima
from .polish import TOLERANCE
from .rows import SortedRows

# The grid has as many places as keep its sets below this, and one knot gets no more than the
# second.
_MOST_SETS = 1500
_MOST_PLACES = 300
# Its best few local minima are starts, if they are among this many of its best sets.
_N_STARTS = 10
_MOST_RANKED = 300
# For up to this many knots that grid is fine enough alone.
_FINE_GRID_KNOTS = 2
# A line that may not turn back takes up noise in narrow steps, which that grid misses. Those that
# are this many places wide are tried everywhere, and the best few of each width are starts.
_STEP_WIDTHS = (1, 2, 4)
_N_STEPS = 3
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

    @cached_property
    def _places(self) -> Array:
        return thin(self.whole.places, _MOST_PLACES)

    @cached_property
    def _view(self) -> LeastSquaresLoss:
        """The rows, merged if they are many. It is exact at the places."""
        return self.whole.on(self.whole.rows.exact_at(self._places))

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
        if count - 2 in self.best:
            starts.append(self._best_steps(self.best[count - 2].knots))
        return np.vstack(starts)

    def _best_steps(self, base: Array) -> Array:
        """The base with two more knots close together, at the best few places for such a step."""
        best = []
        for width in _STEP_WIDTHS:
            steps = np.column_stack([self._places[:-width], self._places[width:]])
            sets = np.sort(np.hstack([steps, np.tile(base, (len(steps), 1))]))
            best.append(
                sets[local_minima(self._view.losses(sets), _N_STEPS)] if len(sets) else sets
            )
        return np.vstack(best)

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
        order = best_first(losses)[:_MOST_RANKED]
        are_neighbours = np.abs(chosen[order, None] - chosen[order]).max(axis=2) <= 1
        is_beaten = np.tril(are_neighbours, -1).any(axis=1)
        return sets[order[~is_beaten][:_N_STARTS]]


def _free_search(rows: SortedRows) -> LeastSquaresSearch:
    term = replace(rows.term, basis=replace(rows.term.basis, shape=()))
    return LeastSquaresSearch(LeastSquaresLoss(replace(rows, term=term)))


def search_on(loss: LeastSquaresLoss) -> LeastSquaresSearch:
    """A fresh search that suits the loss."""
    return ShapedSearch(loss) if loss.term.basis.shape else LeastSquaresSearch(loss)
