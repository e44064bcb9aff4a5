"""From rough sets of one count to the best that can be found, under least squares."""

from typing import NamedTuple

import numpy as np

from ..arrays import Array
from ..messages import progress
from .exchange import Exchanges, best_pair_shifts, best_shifts, exchanges_by_scan, exchanges_on_grid
from .grid import even_places, places_around, spikes
from .loss import LeastSquaresLoss, local_minima
from .pairs import shifted_pairs
from .partition import MOST_MULTIPLIERS, best_partition
from .polish import polish
from .programme import Programme
from .rivals import Rivals
from .solver import Solution


class _Effort(NamedTuple):
    """How hard to look.

    The programme has `probes` and a `drift`. For each knot it has some even places, and proposes
    some sets. The rows are merged into no fewer than `least_cells`.
    """

    probes: tuple[float, ...]
    drift: int
    places_per_knot: int
    sets_per_knot: int
    least_cells: int


# Beyond these settings, simulated problems with 2 to 20 knots gained little for the time.
_CLEAR = _Effort(probes=(0.0,), drift=2, places_per_knot=3, sets_per_knot=1, least_cells=24)
_IN_DOUBT = _Effort(
    probes=(-1.5, 0.0, 1.5), drift=5, places_per_knot=40, sets_per_knot=5, least_cells=500
)
# A partition costs little, so it has at least this many even places.
_PARTITION_PLACES = 200
# More even places than this take seconds.
_MOST_PLACES = 1000
# A knot with a lower likelihood ratio may lose to a narrow feature that the survey could not see.
_WEAK_KNOT = 60
# The best few sets within this likelihood ratio get single values around their knots too.
_RIVAL_RATIO = 12
_N_RIVALS = 3
# The sets behind the best whose knots are exchanged too, where a scan makes that cheap.
_RUNNERS_UP = 4
# A polish seldom gains more than this likelihood ratio from a grid, or than this for each knot
# that was at a minimum until its neighbour moved a little.
_POLISH_GAIN = 6
_GAIN_PER_KNOT = 0.5
# Rounds of polish on the survey's cells, which cannot tell the last digits.
_ROUGH_ROUNDS = 2
# Single values on each side of a knot, and how far the knot may move before they follow it.
_WINDOW = 24
_LEEWAY = 16
# Merging rows costs more than it saves unless it spares this many.
_WORTH_MERGING = 500
# Spikes, and places where the line wants to jump, that the grid gets for each knot in doubt.
_ODDITIES_PER_KNOT = 2
# The sets that each of the other moves proposes in one pass.
_SETS_PER_MOVE = 8
# Fits for a pass of exchanges where there is no scan: for each knot, and in all. The programme only
# approximates a term with interactions, so that needs more.
_FITS_PER_KNOT = 30
_FITS_WITH_INTERACTIONS = 150
_MOST_FITS = 600
# Up to this many knots, strict exchanges and those of the runners-up add too little for their time.
_FEWEST_KNOTS = 2
# Shifting pairs takes a dozen scans per knot, so with more knots the programme does that work.
_FEW_KNOTS = 10
# With more values, neighbouring minima differ by next to nothing.
_DENSE_VALUES = 5000
# A batch of sets gets a polish as far as its columns have about this many entries in all.
_POLISH_ENTRIES = 1_000_000
# A climb ends in a few passes, and windows follow in one or two. This only ends a slow drift.
_MAX_PASSES = 12


class Climb:
    """The rivals for one count, on a view of the rows that is exact around their knots.

    It begins by taking the `starts` to their local minima, first on the `coarse` view.
    """

    def __init__(self, whole: LeastSquaresLoss, coarse: LeastSquaresLoss, starts: Array) -> None:
        self.whole = whole
        self.constraints = whole.term.constraints
        self.count = starts.shape[1] - len(whole.term.basis.knots)
        self._has_interactions = len(whole.term.multipliers) > 1
        self.effort = _CLEAR
        self.loss = coarse
        self.rivals = Rivals(self.constraints, starts.shape[1])
        starts = self.rivals.untried(starts, len(starts))
        # Where the rows will be merged, the knots should first be close to their last windows.
        rounds = _ROUGH_ROUNDS if self._is_worth_merging() else 0
        self.rivals.add(*polish(coarse, starts, np.inf, rounds=rounds))
        self.variance = self._coarse_variance()
        self._foci = starts[0]
        self._last_programmed = np.inf
        self._spikes = starts[0, :0]

    def run(self, fewer: Solution) -> Solution:
        """Climb until no move gains. Give the best set with one knot less: `fewer`, or a better."""
        self._take_stock(fewer)
        self.focus()
        for _ in progress(range(_MAX_PASSES), "Moving knots"):
            exchanges = self._exchanges(self.rivals.sets[0])
            rest = exchanges.bases[exchanges.base_losses.argmin()]
            dropped = Solution(rest, self.loss.losses(rest[None])[0])
            fewer = min(fewer, dropped, key=lambda solution: solution.loss)
            if self._take_stock(fewer):
                self.focus()
                continue
            if not (self._polish(self._proposals(exchanges)) or self._try_runners_up()):
                break
            if self._has_strayed():
                self.focus()
        return fewer

    def focus(self) -> None:
        """Polish the best sets where the values around their knots are single."""
        for _ in range(_MAX_PASSES):
            leaders = self._leaders()
            self._foci = np.append(leaders, self._spikes)
            rows = self.whole.rows
            if self._is_worth_merging():
                rows = rows.coarsen(self._n_cells, self._foci, _WINDOW)
            self.loss = self.whole.on(rows)
            self.rivals.clear()
            self.rivals.add(*polish(self.loss, leaders, np.inf))
            if not self._has_strayed():
                break

    @property
    def _n_places(self) -> int:
        """The grid's even places."""
        return min(self.effort.places_per_knot * self.count, _MOST_PLACES)

    @property
    def _n_cells(self) -> int:
        """The view's even cells."""
        return max(self._n_places, self.effort.least_cells)

    @property
    def _within_a_polish(self) -> float:
        """The highest loss from which a set may yet take the lead."""
        return self.rivals.least + _POLISH_GAIN * self.variance

    def _coarse_variance(self) -> float:
        """The variance that turns a gain into a likelihood ratio.

        Errors that wander, as in a random walk, make far more of it between cells than between
        rows, and leave the knots in as much doubt.
        """
        knots = self.rivals.sets[:1]
        between_cells = self.loss.solve(knots).scores[0, self.loss.term.multipliers.any(axis=0)]
        by_cell = between_cells @ between_cells / max(len(between_cells), 1)
        return max(float(by_cell), self.rivals.least / len(self.whole.term.order))

    def _take_stock(self, fewer: Solution) -> bool:
        """Raise the effort if some knot proves to be weak, and say whether that is news."""
        is_weak = fewer.loss - self.rivals.least < _WEAK_KNOT * self.variance
        is_weak |= len(self.whole.rows.pin) > 0  # the data may contradict it, and that misleads
        if not is_weak or self.effort is _IN_DOUBT:
            return False
        self.effort = _IN_DOUBT
        self._last_programmed = np.inf
        self._spikes = spikes(self.whole.rows, _ODDITIES_PER_KNOT * self.count)
        return True

    def _leaders(self) -> Array:
        """The best set, and those that are close behind it."""
        return self.rivals.within(_RIVAL_RATIO * self.variance, self._affordable(_N_RIVALS))

    def _affordable(self, n_sets: int) -> int:
        """This many sets, or fewer if each is large."""
        entries = self.loss.term.width(self.rivals.sets.shape[1]) * len(self.loss.term.x)
        return min(n_sets, max(_POLISH_ENTRIES // max(entries, 1), 1))

    def _is_worth_merging(self) -> bool:
        """Whether a view would have far fewer rows than the whole."""
        n_kept = 2 * self._n_cells + 2 * _WINDOW * self.count
        return len(self.whole.term.x) >= n_kept + _WORTH_MERGING

    def _has_strayed(self) -> bool:
        """Whether a knot of the best set has moved to where the view may not be exact."""
        if self.loss is self.whole:
            return False
        ranks = self.constraints.values.searchsorted(self.rivals.sets[0])
        distances = ranks[:, None] - self.constraints.values.searchsorted(self._foci)
        return bool(np.abs(distances).min(axis=1).max() > _LEEWAY)

    def _polish(self, sets: Array) -> bool:
        """Polish the sets and make them rivals, and say whether one has taken the lead."""
        return len(sets) > 0 and self.rivals.add(*polish(self.loss, sets, self.rivals.least))

    def _exchanges(self, knots: Array) -> Exchanges:
        """The exchanges of a set, by the scan if there is one."""
        if self.loss.scan:
            return exchanges_by_scan(self.loss, knots, loose=True)
        per_knot = _FITS_WITH_INTERACTIONS if self._has_interactions else _FITS_PER_KNOT
        return exchanges_on_grid(self.loss, knots, min(per_knot * self.count, _MOST_FITS))

    def _try_runners_up(self) -> bool:
        """Exchange the knots of the next best sets, and say whether that gives a new leader."""
        least_count = 2 if self._has_interactions else _FEWEST_KNOTS + 1
        if self.effort is not _IN_DOUBT or not least_count <= self.count <= _FEW_KNOTS:
            return False
        n_runners_up = _RUNNERS_UP if self.loss.scan else 1
        for knots in self.rivals.sets[1 : 1 + n_runners_up]:
            sets = self._exchanges(knots).sets_below(self._within_a_polish)
            if self._polish(self.rivals.untried(sets, self._affordable(_SETS_PER_MOVE))):
                return True
        return False

    def _proposals(self, exchanges: Exchanges) -> Array:
        """The untried sets that the moves make of the best set."""
        knots = self.rivals.sets[0]
        least = self.rivals.least
        in_doubt = self.effort is _IN_DOUBT
        scans = self.loss.scan is not None
        few_knots = self.count <= _FEW_KNOTS

        # A loose exchange has already been credited with what a polish would gain.
        moves = [exchanges.sets_below(least if scans else self._within_a_polish)]
        if scans and in_doubt and self.count > _FEWEST_KNOTS:
            moves.append(exchanges_by_scan(self.loss, knots).sets_below(self._within_a_polish))
        if not scans and few_knots:
            moves.append(best_shifts(self.loss, knots)[0])
        shifts_pairs = few_knots and self.count > 1 and len(self.constraints.values) < _DENSE_VALUES
        if shifts_pairs and self.loss.term.basis.shape and not self.loss.term.basis.jump:
            moves.append(best_pair_shifts(self.loss, knots))
        if shifts_pairs and scans:
            ceiling = least + _GAIN_PER_KNOT * (self.count - 1) * self.variance
            moves.append(shifted_pairs(self.loss, knots, ceiling))
        proposals = [self.rivals.untried(sets, self._affordable(_SETS_PER_MOVE)) for sets in moves]

        is_stale = least < self._last_programmed - _GAIN_PER_KNOT * self.variance
        if is_stale and self.count > 1 and (in_doubt or not (scans and few_knots)):
            proposals.append(self._programmed())
            term = self.loss.term
            if term.basis.jump and 1 < len(term.multipliers) <= MOST_MULTIPLIERS:
                grid = np.union1d(self._grid(), even_places(self.constraints, _PARTITION_PLACES))
                proposals.append(best_partition(self.loss, knots, grid)[None])
        return np.vstack(proposals)

    def _programmed(self) -> Array:
        """The programme's promising sets, on a grid that is refined around the best set."""
        knots = self.rivals.sets[0]
        effort = self.effort
        self._last_programmed = self.rivals.least
        programme = Programme(self.loss, knots, self._grid(), effort.probes, effort.drift)
        n_sets = effort.sets_per_knot * self.count
        sets = self.rivals.untried(programme.best(len(knots), n_sets), self._affordable(n_sets))
        if len(sets) <= 1:
            return sets
        return sets[self.loss.losses(sets) < self._within_a_polish]

    def _grid(self) -> Array:
        """Even places, the leaders' knots, any pin, and closer ones around knots and oddities."""
        knots = self.rivals.sets[0]
        oddities = self._spikes
        if self.effort is _IN_DOUBT and self.loss.scan:
            _, with_jump, _ = self.loss.scanned(knots[None], jump=True)
            gaps = local_minima(with_jump[0], _ODDITIES_PER_KNOT * self.count)
            oddities = np.append(oddities, self.loss.gaps.high[gaps])
        spacing = len(self.constraints.values) / self._n_places
        parts = [
            even_places(self.constraints, self._n_places),
            self._leaders().ravel(),
            self.constraints.snap(self.whole.rows.pin),
            places_around(self.constraints, knots, spacing),
            places_around(self.constraints, oddities),
        ]
        return np.unique(np.concatenate(parts))
