"""Which counts of knots get how much of a search's effort."""

import itertools
from abc import ABC, abstractmethod
from functools import cache

import numpy as np

from ..arrays import Array
from ..messages import progress
from .exchange import insertions_on_grid
from .loss import KnotLoss
from .solver import Criterion, Solution

# The counts that are surveyed first. Up to here, all those below the best one are settled too.
_FEW_KNOTS = 10
# The survey goes twice as far while the best count is beyond this share of its reach. A criterion
# wobbles on its way down, since a peak takes more than one knot.
_NEAR_THE_REACH = 2 / 3
# Residuals with this likelihood ratio for a pattern lack several knots. The survey then goes
# straight to many, which costs less than getting there in steps.
_CLEAR_PATTERN = 100
_MANY_KNOTS = 40
# A second look goes this far past the best count, since a narrow peak takes three knots.
_BEYOND_THE_LEADER = 3
# A count this far above the least criterion has no support, and settling seldom gains as much.
_MARGIN = 10
# A gain in the criterion that is this small changes no count's chances.
_SLIGHT = 1
# An autocorrelation within this many standard errors of zero may be chance.
_CHANCE = 3


class Search(ABC):
    """One term's search, which keeps the best solution that it has seen for each count."""

    def __init__(self, loss: KnotLoss) -> None:
        self.loss = loss
        self.term = loss.term
        self.given = loss.term.basis.knots
        self.best: dict[int, Solution] = {}

    @abstractmethod
    def survey(self, reach: int, hints: Array) -> None:
        """Find rough solutions for all counts up to `reach`, on a grid that includes the hints."""

    @abstractmethod
    def sharpen(self, count: int) -> None:
        """Take a surveyed count's solution to the nearest local minimum."""

    @abstractmethod
    def settle(self, count: int) -> None:
        """Search a surveyed count in full."""

    @abstractmethod
    def residuals(self, solution: Solution) -> Array:
        """The weighted residuals, in order of x."""

    def most_to_gain(self, count: int) -> float:
        """The likelihood ratio that settling a count may gain over sharpening it."""
        return _MARGIN

    def near_spikes(self) -> Array:
        """Places where knots could make a peak that is too narrow for an even grid."""
        return self.given[:0]

    def reach(self, count: int) -> None:
        """Search this count in full, and lower ones roughly."""
        self.survey(count, self.given)
        if count:
            self.settle(count)

    def catch_up(self, depth: int) -> None:
        """Give each count that fits worse than the one before it that one's knots, and one more."""
        for count in range(1, len(self.solutions()[: depth + 1])):
            fewer = self.best[count - 1]
            if self.best[count].loss > fewer.loss:
                self.offer_best(self.loss, insertions_on_grid(self.loss, fewer.knots))

    def offer(self, knots: Array, loss: float, proven: bool = False) -> None:
        """Keep a set if it is the best of its count."""
        count = len(knots) - len(self.given)
        known = self.best.get(count, Solution(knots, np.inf))
        if np.isfinite(loss) and not known.proven and (proven or loss < known.loss):
            self.best[count] = Solution(knots, float(loss), proven)

    def offer_best(self, loss: KnotLoss, sets: Array, proven: bool = False) -> None:
        """Offer the best of these sets, if there is any."""
        if len(sets):
            losses = loss.losses(sets)
            self.offer(sets[losses.argmin()], losses.min(), proven)

    def solutions(self) -> list[Solution]:
        """The solutions from no searched knots up, as far as there are any."""
        counts = itertools.takewhile(self.best.__contains__, itertools.count())
        return [self.best[count] for count in counts]


class Counting:
    """Spends a search's effort on the counts that a criterion might choose.

    The survey goes at least to `least_reach`. With `independent` errors, a pattern in the
    residuals is evidence of more knots.
    """

    def __init__(
        self, search: Search, criterion: Criterion, least_reach: int = 0, independent: bool = True
    ) -> None:
        self.search = search
        self.criterion = criterion
        self.least_reach = max(least_reach, _FEW_KNOTS)
        self.independent = independent
        self._sharpened = {0}
        self._pattern = cache(self._pattern_left_by)

    def solutions(self, max_knots: int) -> list[Solution]:
        """The solutions to well past the best count, with all its rivals settled."""
        search = self.search
        depth = self._survey(max_knots)
        settled = {0}
        while pending := sorted(self._contenders(depth, settled)):
            for count in progress(pending, "Placing knots"):
                search.settle(count)
            settled.update(pending)
            losses = [solution.loss for solution in search.solutions()[: depth + 1]]
            if (np.diff(losses) > 0).any():  # higher counts must hear of what was found
                search.survey(depth, np.concatenate([search.best[n].knots for n in pending]))
                search.catch_up(depth)
        return search.solutions()[: depth + 1]

    def _survey(self, max_knots: int) -> int:
        """Survey until the best count is well inside the reach, and say how far the last went."""
        search = self.search
        reach = depth = min(self.least_reach, max_knots)
        near_spikes = search.near_spikes() if max_knots else search.given
        hints = search.given
        for _ in progress(itertools.count(), "Counting knots"):
            search.survey(depth, np.union1d(hints, near_spikes))
            values = self.criterion(search.solutions()[: depth + 1])
            leader = int(values.argmin())
            go_further = reach < max_knots and self._may_lie_beyond(values, reach)
            # On precise data, spare knots make up for the grid until that holds the real ones. The
            # last real knot is then the one at which the criterion falls furthest.
            steepest = int(np.diff(values[: leader + 1], prepend=values[0]).argmin())
            blunt = ({steepest} if go_further else {leader, steepest}) - self._sharpened
            if not blunt and not go_further:
                break
            self._sharpen(blunt)
            hints = np.union1d(search.best[leader].knots, search.best[steepest].knots)
            if go_further:
                reach = depth = min(self._next_reach(reach), max_knots)
            else:
                depth = min(max(leader + _BEYOND_THE_LEADER, self.least_reach), reach)
                gain = values[leader] - self.criterion(search.solutions()[: len(values)])[leader]
                if gain < _SLIGHT and search.most_to_gain(depth) < _MARGIN:
                    break  # the grid all but held the knots, so a second look would add nothing
        return depth

    def _sharpen(self, counts: set[int]) -> None:
        for count in sorted(counts - self._sharpened):
            self.search.sharpen(count)
        self._sharpened |= counts

    def _next_reach(self, reach: int) -> int:
        """Twice as far, or at once to many knots if a few leave a clear pattern."""
        if reach < _MANY_KNOTS and self.independent and self._pattern(reach) > _CLEAR_PATTERN:
            return max(2 * reach, _MANY_KNOTS)
        return 2 * reach

    def _may_lie_beyond(self, values: Array, reach: int) -> bool:
        """Whether the criterion, which has these values, may be lower beyond the reach."""
        if reach not in self.search.best:  # there is no room, or no fit
            return False
        if values.argmin() > _NEAR_THE_REACH * reach:
            return True
        if not self.independent or len(values) <= reach:
            return False
        # In a long run of short waves, no few knots pay for themselves, but all together do.
        return bool(values[reach] - self._pattern(reach) < values.min())

    def _pattern_left_by(self, count: int) -> float:
        """The evidence of a pattern in one count's residuals. It costs a pass over all the rows."""
        return _evidence_of_pattern(self.search.residuals(self.search.best[count]))

    def _contenders(self, depth: int, settled: set[int]) -> set[int]:
        """The counts up to `depth` that are worth a full search, and have not had one."""
        values = self.criterion(self.search.solutions()[: depth + 1])
        leader = values.argmin()
        counts = np.arange(len(values))
        wanted = values <= values[leader] + _MARGIN
        if leader <= _FEW_KNOTS:
            wanted |= counts <= leader + 1
        contenders = set(counts[wanted].tolist()) - settled
        # Where the grid is fine, a count that is clearly behind needs only its local minimum.
        behind = {
            count
            for count in contenders
            if count > leader
            and self.search.most_to_gain(count) < min(values[count] - values[leader], _MARGIN)
        }
        self._sharpen(behind)
        return contenders - behind


def _evidence_of_pattern(residuals: Array) -> float:
    """The likelihood ratio that a line would gain by taking up all that neighbours share."""
    total = residuals @ residuals
    if not total:
        return 0.0
    correlation = residuals[1:] @ residuals[:-1] / total - _CHANCE / np.sqrt(len(residuals))
    return float(-len(residuals) * np.log1p(-max(correlation, 0)))
