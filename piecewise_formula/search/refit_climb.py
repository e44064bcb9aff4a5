"""From a rough set of one count to the best that can be found, where each set costs a fit."""

import numpy as np

from ..arrays import Array
from ..messages import progress
from .exchange import (
    PLACES_PER_KNOT,
    best_shifts,
    exchanges_by_scan,
    exchanges_on_grid,
    insertions_on_grid,
)
from .loss import KnotLoss, LeastSquaresLoss
from .polish import polish
from .rivals import Rivals
from .shaped import search_on
from .solver import Solution
from .whitened import whitened_pairs

# A last knot with a lower likelihood ratio may lose to a fit that is quite unlike the present one.
_WEAK_KNOT = 30
# The working problem is not to be trusted if it overrates the last knot by this factor.
_OVERRATED = 2
# The working problem seldom misjudges a likelihood ratio by more, near the fit that it comes from.
_MISJUDGED = 4
# After a gain of this likelihood ratio, the working problem is out of date.
_OUT_OF_DATE = 3
# A gain below this likelihood ratio is no reason to make a costly move again.
_SLIGHT = 0.1
# The sets that one move has refitted: for clear knots, and for those in doubt.
_SETS_IF_CLEAR = 3
_SETS_IN_DOUBT = 8
# So many sets get a polish, within this likelihood ratio of the best: again clear, and in doubt.
_POLISH_IF_CLEAR = (2, 1)
_POLISH_IN_DOUBT = (4, 5)
# Refits for one pass of exchanges, so that many knots get fewer places each.
_MOST_GRID_FITS = 250
# Proposals settle in two or three passes. This only ends a slow drift.
_MAX_PASSES = 8


class RefitClimb:
    """The rivals for one count, beginning with `start`. `fewer` has one knot less.

    Clear knots need only the proposals of the working problem, and a polish. Knots in doubt also
    get moves that do not rest on it.
    """

    def __init__(self, loss: KnotLoss, start: Solution, fewer: Solution) -> None:
        self.loss = loss
        self.problem = loss.problem
        self.fewer = fewer
        self.count = int(loss.term.movable(start.knots).sum())
        self.rivals = Rivals(loss.term.constraints, len(start.knots))
        self.rivals.add(start.knots[None], np.array([start.loss]))
        self.in_doubt = False
        self._polished = Rivals(loss.term.constraints, len(start.knots))
        self._last_made: dict[str, float] = {}
        self._expand()

    def run(self) -> Solution:
        """Climb until the best set's knots stay in their gaps."""
        values = self.loss.term.constraints.values
        for _ in progress(range(_MAX_PASSES), "Moving knots"):
            before = self.rivals.least
            gaps = values.searchsorted(self.rivals.sets[0])
            self._propose()
            if self.rivals.least > before - _OUT_OF_DATE * self.dispersion:
                if self.in_doubt:
                    self._explore()
                self._polish()
                if (values.searchsorted(self.rivals.sets[0]) == gaps).all():
                    break
            self._expand()
        return Solution(self.rivals.sets[0], self.rivals.least)

    def _expand(self) -> None:
        """Take the working problem at the best set, and judge how far it can be trusted."""
        objective = self.problem.objective
        self.knots = self.rivals.sets[0]
        self.fit = self.loss.start_from(self.knots)
        self.dispersion = objective.dispersion(self.fit, objective.n_obs(len(self.loss.term.x)))
        self.working = LeastSquaresLoss.of(self.problem, *self.fit.working())
        self.working_loss = self.working.losses(self.knots[None])[0]
        if self.in_doubt or self.problem.nearly_quadratic:
            return
        gain = self.fewer.loss - self.rivals.least
        rated = self.working.losses(self.fewer.knots[None])[0] - self.working_loss
        self.in_doubt = gain < _WEAK_KNOT * self.dispersion or rated > _OVERRATED * gain
        if self.in_doubt:
            self._last_made.clear()

    def _is_due(self, move: str, gain: float = _SLIGHT) -> bool:
        """Whether this likelihood ratio has been gained since a move was last made, if ever."""
        last = self._last_made.get(move)
        if last is not None and last - self.rivals.least <= gain * self.dispersion:
            return False
        self._last_made[move] = self.rivals.least
        return True

    def _refit(self, sets: Array) -> None:
        """Make rivals of the first few sets that are new."""
        sets = self.rivals.untried(sets, _SETS_IN_DOUBT if self.in_doubt else _SETS_IF_CLEAR)
        self.rivals.add(sets, self.loss.losses(sets))

    def _propose(self) -> None:
        """Refit the sets that do best in the working problem."""
        scans = self.working.scan is not None
        if (self.count > 1 or not scans) and self._is_due("search"):
            self._search(self.working)
        if not scans:
            return
        ceiling = self.working_loss + _MISJUDGED * self.dispersion
        self._refit(exchanges_by_scan(self.working, self.knots).sets_below(ceiling))
        adds_one_column = not self.loss.term.basis.jump
        misjudges = self.in_doubt and not self.problem.objective.has_exact_curvature
        if self.count > 1 and adds_one_column and misjudges:
            self._refit(whitened_pairs(self.loss, self.knots, self.fit))

    def _search(self, working: LeastSquaresLoss) -> None:
        """Refit the best set of a whole search on a working problem, and in doubt its rivals."""
        search = search_on(working)
        search.reach(self.count)
        sets = search.rivals(self.count)
        self._refit(sets if self.in_doubt else sets[:1])

    def _explore(self) -> None:
        """Look for fits that are too unlike the present one for its working problem to show."""
        if self.count > 1 and self._is_due("grow", gain=np.inf):
            self._grow()
        if self._is_due("grid"):
            n_fits = self.count * min(self.loss.grid, PLACES_PER_KNOT)
            n_fits = min(n_fits, _MOST_GRID_FITS) if self.count > 1 else self.loss.grid
            exchanges = exchanges_on_grid(self.loss, self.rivals.sets[0], n_fits)
            self._refit(exchanges.sets_below(np.inf))
        self.rivals.add(*best_shifts(self.loss, self.rivals.sets[0]))

    def _grow(self) -> None:
        """Start again from the set with one knot less."""
        sets, _ = polish(self.loss, self.fewer.knots[None])
        self._refit(insertions_on_grid(self.loss, sets[0]))
        fit = self.loss.known_fit(sets[0])
        self._search(LeastSquaresLoss.of(self.problem, *fit.working()))

    def _polish(self) -> None:
        """Polish the best few sets that have not had it."""
        most, margin = _POLISH_IN_DOUBT if self.in_doubt else _POLISH_IF_CLEAR
        close = self.rivals.within(margin * self.dispersion, len(self.rivals.sets))
        sets = self._polished.untried(close, most)
        if len(sets):
            polished = polish(self.loss, sets, self.rivals.least)
            self._polished.add(*polished)
            self.rivals.add(*polished)
