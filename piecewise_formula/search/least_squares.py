"""The search under least squares."""

import numpy as np

from ..arrays import Array, thin
from ..messages import progress
from .climb import Climb
from .counts import Search
from .exchange import insertions_on_grid
from .grid import even_places, places_around, spikes
from .loss import LeastSquaresLoss, with_knot
from .pairs import best_pairs
from .programme import Programme
from .solver import Solution

#: Two knots are exact on up to this many values. The work grows with their square.
EXACT_PAIR_VALUES = 160
# The survey's even places, at least and per knot. It need only find each clear knot's basin.
_LEAST_PLACES = 48
_PLACES_PER_KNOT = 6
# On a grid that has every value, settling gained less than this likelihood ratio in simulations.
_GAIN_OVER_A_FINE_GRID = 4
# The survey's sets that a full search starts from.
_N_STARTS = 3
# A spike must be among the very largest to pay for three knots.
_N_SPIKES = 3
# A fit that leaves less than this share of the loss may be exact, and then with a knot to spare.
_NEARLY_EXACT = 1e-9


class LeastSquaresSearch(Search):
    """One knot, and two on few values, are placed exactly. More take a survey and a climb."""

    def __init__(self, whole: LeastSquaresLoss) -> None:
        super().__init__(whole)
        self.whole = whole
        self.constraints = whole.term.constraints
        self._rivals: dict[int, Array] = {}
        self._coarse = whole
        self._programme: Programme | None = None

    @property
    def _has_fine_grid(self) -> bool:
        """Whether the survey has every value. An exact search then costs less than a rough one."""
        return len(self.constraints.values) <= _LEAST_PLACES and self.whole.scan is not None

    def near_spikes(self) -> Array:
        if self._has_fine_grid:
            return super().near_spikes()
        return places_around(self.constraints, spikes(self.whole.rows, _N_SPIKES))

    def most_to_gain(self, count: int) -> float:
        return _GAIN_OVER_A_FINE_GRID if self._has_fine_grid else super().most_to_gain(count)

    def reach(self, count: int) -> None:
        if self._is_exact(count):
            for fewer in range(1, count + 1):
                self.settle(fewer)
            return
        super().reach(count)
        reached = count > 1 and count in self.best
        if reached and self.best[count].loss < _NEARLY_EXACT * self.best[0].loss:
            self.settle(count - 1)

    def survey(self, reach: int, hints: Array) -> None:
        if not reach:
            self.offer_best(self.whole, self.given[None], proven=True)
        rough = []
        for count in range(1, reach + 1):
            if self._has_fine_grid and self._is_exact(count):
                self.settle(count)
            else:
                rough.append(count)
        if rough:
            self._survey_on_grid(rough, hints)

    def _survey_on_grid(self, counts: list[int], hints: Array) -> None:
        reach = counts[-1]
        n_places = max(_LEAST_PLACES, _PLACES_PER_KNOT * reach)
        places = np.union1d(even_places(self.constraints, n_places), hints)
        self._coarse = self.whole.on(self.whole.rows.exact_at(places))
        if 0 not in self.best:
            self.offer_best(self._coarse, self.given[None], proven=True)

        even_knots = thin(places[self.term.movable(places)], reach + 2)[1:-1]
        reference = np.union1d(self.given, even_knots)
        self._programme = Programme(self._coarse, reference, places, probes=())
        for count in progress(counts, "Surveying knots"):
            self.offer_best(self._coarse, self._programme.best(len(self.given) + count, 1))
            if count not in self.best:  # the knots barely fit, so the grid may have no room
                self.offer_best(self.whole, self.constraints.pack(self.given, count)[None])

    def sharpen(self, count: int) -> None:
        if self._is_exact(count):
            self.settle(count)
            return
        starts = self.best[count].knots[None]
        if self._has_fine_grid:  # beside a steep segment even that grid misleads
            starts = np.vstack([starts, insertions_on_grid(self.whole, self.best[count - 1].knots)])
        climb = Climb(self.whole, self._coarse, starts)
        climb.focus()
        self._record(climb)

    def settle(self, count: int) -> None:
        if count in self.best and self.best[count].proven:
            return
        if count == 1 and self._is_exact(count):
            self._one_knot()
        elif self._is_exact(count):
            self._two_knots()
        elif count in self.best:
            climb = Climb(self.whole, self._coarse, self._starts(count))
            fewer = climb.run(self.best[count - 1])
            self.offer(fewer.knots, fewer.loss)
            self._record(climb)

    def _starts(self, count: int) -> Array:
        """The sets from which a climb begins."""
        assert self._programme is not None
        surveyed = self._programme.best(len(self.given) + count, _N_STARTS)
        return np.vstack([self.best[count].knots, surveyed])

    def residuals(self, solution: Solution) -> Array:
        return self.whole.solve(solution.knots[None]).scores[0]

    def rivals(self, count: int) -> Array:
        """A settled count's best set, if it has any, and then others that were found."""
        none = np.empty((0, len(self.given) + count))
        best = self.best[count].knots if count in self.best else none
        return np.vstack([best, self._rivals.get(count, none)])

    def _is_exact(self, count: int) -> bool:
        """Whether every set of this many knots can be tried, in effect."""
        few_values = len(self.constraints.values) <= EXACT_PAIR_VALUES
        return (count == 1 or (count == 2 and few_values)) and self.whole.scan is not None

    def _one_knot(self) -> None:
        """The optimum, from one scan of every gap."""
        given = self.given[None]
        before, losses, places = self.whole.scanned(given)
        gap = losses[0].argmin()
        self.offer(self.given, before[0], proven=True)
        self.offer(with_knot(given, places[:, gap])[0], losses[0, gap], proven=True)

    def _two_knots(self) -> None:
        """The optimum, on one row per value if there are many more rows than that."""
        loss = self.whole
        if len(self.term.order) > EXACT_PAIR_VALUES:
            loss = loss.on(loss.rows.compress(self.constraints.values))
        self._rivals[2] = best_pairs(loss, self.given)
        self.offer_best(loss, self._rivals[2], proven=True)

    def _record(self, climb: Climb) -> None:
        """Keep what a climb has found."""
        self.offer(climb.rivals.sets[0], climb.rivals.least)
        self._rivals[climb.count] = climb.rivals.sets
