"""One knot's trace: where to hold it, and how far its cut-off must rise."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..arrays import Array, crowded, orthonormal, thin
from ..search.constraints import KnotConstraints
from ..search.problem import SearchedTerm
from .calibration import JUMP_INFLATION, knot_inflation
from .held import HeldFits, HeldKnot, Whitened

# The first pass has places all along x, and at these multiples of the knot's standard error. Few
# values are all places, as the loss has a corner at each.
_COARSE = 18
_FEW_VALUES = 36
_NEAR = np.outer([-1, 1], [1.5, 3, 4.5, 7]).ravel()
# Where one batch serves all the places, these cost less than a second pass, and often spare it.
_NEAR_IN_A_BATCH = np.outer([-1, 1], np.r_[np.arange(1, 9) / 4, np.geomspace(2.25, 7, 11)]).ravel()
# A jump has no standard error, so it is tried at these numbers of values from its place.
_NEAR_JUMP = np.outer([-1, 1], 2 ** np.arange(10)).ravel()
# The *core* is where the loss is within this many 95% cut-offs, as in a 99% interval. The second
# serves any usual alpha.
_CORE = 1.8
_REACH = 2.6
# If a step is longer than this share of the core, another pass cuts them all down to the second.
# Beyond the core they may be this many times as long.
_LONGEST_STEP = 0.08
_FINE_STEP = 0.04
_LEEWAY = 4
# Keeps the units of x from deciding whether a step is cut into 5 parts or 6.
_ROUNDING = 1e-6
# The loss of a jump is rough. It gets this many places in a pass, until the second are in reach.
_FINE_JUMP = 160
_LEAST_INSIDE = 10
_MOST_PASSES = 3
# In an outermost gap, a knot is taken to within this share of the gap from the last value. The fit
# stays the same there, while the slope of the end segment grows without bound.
_ALMOST_THE_EDGE = 1e-5
# A calibration has rivals all along x, and others close enough together, in standard errors, to
# lose under 1% of the likelihood ratio.
_FAR_RIVALS = 24
_NEAR_RIVALS = np.linspace(-3.5, 3.5, 24)
# Beyond this many multipliers, a knot is calibrated as if their changes had fixed proportions.
_MOST_MULTIPLIERS = 8


@dataclass(frozen=True, eq=False)
class Trace:
    """The `fits` in order of place, and the root of the covariance that they share.

    Both have the model's parameters at `positions`, some of them `private` to one level.
    `inflation` multiplies the cut-off of any contrast. `least` is the lowest excess among the fits
    that the search itself could have chosen, and `centre` is the index of the fit from which the
    excess is counted. There the held knot has this `rank` among the found ones. Its `worth` is the
    excess, in inflated cut-offs, at which it meets a neighbour or an edge and so bends nothing.
    """

    fits: HeldFits
    shared_root: Array
    positions: Array
    private: Array
    inflation: float
    least: float
    centre: int
    rank: int
    worth: float


class Tracer:
    """Traces a held knot. The search had these `constraints`."""

    def __init__(self, held: HeldKnot, constraints: KnotConstraints) -> None:
        self.held = held
        self.constraints = constraints
        self.jump = held.one.term.basis.jump

    def trace(self, cutoffs: Sequence[float], dispersion: float, df: float) -> Trace:
        """It resolves each of the 95% `cutoffs`, of which the last is the knot's own.

        They and `dispersion` are in units of loss.
        """
        places = self._first_places()
        whitened = self.held.whitened(places)
        fits = _joined(self.held.fits(places, whitened, dispersion))
        least = self._least(fits)
        for cutoff in cutoffs:
            places = np.empty(0)
            for _ in range(_MOST_PASSES):
                heights = (fits.excess - least) / cutoff
                if self.jump:
                    places = self._more_for_jump(fits.places, heights, places)
                else:
                    places = _more_places(fits.places, heights)
                if not len(places):
                    break
                whitened = self.held.whitened(places)
                fits = _joined(fits, self.held.fits(places, whitened, dispersion))
                least = self._least(fits)
        inflation = JUMP_INFLATION if self.jump else self._inflation(whitened, dispersion, df)
        centre = int(fits.places.searchsorted(self.held.knot))
        positions = self.held.positions, self.held.one.private
        worth = self._excess_without(fits) / (inflation * cutoffs[-1])
        root = whitened.shared.root
        return Trace(fits, root, *positions, inflation, least, centre, self.held.rank, worth)

    def _excess_without(self, fits: HeldFits) -> float:
        """The excess at a neighbour's place, or at the end of the trace if there is none."""
        places = np.r_[-np.inf, self.held.places, np.inf]
        own = places.searchsorted(self.held.knot)
        return float(np.interp(places[[own - 1, own + 1]], fits.places, fits.excess).min())

    def _least(self, fits: HeldFits) -> float:
        return float(fits.excess[self.constraints.allows(fits.sets)].min(initial=0))

    def _range(self) -> tuple[float, float]:
        """Where the knot may go: past one neighbour's place, from which that must make way."""
        constraints = self.held.one.term.constraints
        values = constraints.values
        first = values[0] + _ALMOST_THE_EDGE * (values[1] - values[0])
        last = values[-1] - _ALMOST_THE_EDGE * (values[-1] - values[-2])
        if self.jump:
            first, last = constraints.usable_candidates[[0, -1]]
        window = self.held.window
        low, high = np.clip([max(first, window.low), min(last, window.high)], *constraints.bounds)
        return low, high

    def _values_within(self, low: float, high: float) -> Array:
        values = self.held.one.term.constraints.values
        return values[values.searchsorted(low) : values.searchsorted(high, "right")]

    def _first_places(self) -> Array:
        low, high = self._range()
        values = self._values_within(low, high)
        knot = self.held.knot
        error = self.held.error
        if not len(values):
            return np.array([low, high])
        near = knot + error * (_NEAR_IN_A_BATCH if self.held.one.by_least_squares else _NEAR)
        if not error:
            near = values[np.clip(values.searchsorted(knot) + _NEAR_JUMP, 0, len(values) - 1)]
        ends = values[[0, -1]] if self.jump else [low, high, *values[:2], *values[-2:]]
        coarse = values if len(values) <= _FEW_VALUES else crowded(values, _COARSE)
        return np.unique(np.concatenate([coarse, near, ends]).clip(low, high))

    def _more_for_jump(self, tried: Array, heights: Array, latest: Array) -> Array:
        """Values among and beside the places within reach, unless many of the `latest` are."""
        inside = np.flatnonzero(heights <= _REACH)
        if np.isin(latest, tried[inside]).sum() >= _LEAST_INSIDE:
            return tried[:0]
        low, high = tried[np.clip([inside[0] - 1, inside[-1] + 1], 0, len(tried) - 1)]
        most = min(_FINE_JUMP, self.held.one.problem.objective.max_grid)
        return thin(np.setdiff1d(self._values_within(low, high), tried), most)

    def _rivals(self) -> Array:
        """Places that the search could choose in a simulation.

        Their number is fixed, so that the same draws serve whatever the units and the rounding.
        """
        low, high = np.clip(self._range(), *self.constraints.limits)
        values = self.constraints.values
        first, last = values.searchsorted([low, high]).clip(max=len(values) - 1)
        far = values[first + np.arange(_FAR_RIVALS) * (last - first) // (_FAR_RIVALS - 1)]
        near = self.held.knot + self.held.error * _NEAR_RIVALS
        return np.append(far, near).clip(low, high)

    def _inflation(self, whitened: Whitened, dispersion: float, df: float) -> float:
        """The calibration, with the fitted bend as the truth and the other knots linearised."""
        held = self.held
        term = whitened.term
        knot = held.knot
        j = held.places.searchsorted(knot)
        steps = term.derivatives(term.splits(held.knots)[term.movable(held.knots)], held.changes)
        moving = held.has_step & (held.places != knot)
        without = np.vstack([term.columns(held.others), steps[moving]])
        base = orthonormal(np.vstack([whitened.shared.span, whitened.whiten(without)]))[0]

        change = held.changes[j] @ term.multipliers
        multipliers = (
            change[None] if len(term.multipliers) > _MOST_MULTIPLIERS else term.multipliers
        )
        hinges = self._hinges(term, np.append(knot, self._rivals()))
        step, signal = whitened.whiten(np.array([steps[j], change * hinges[0]]))
        hinges = whitened.whiten(hinges[:, None] * multipliers)
        return knot_inflation(base, hinges, step, signal / np.sqrt(dispersion), df)

    def _hinges(self, term: SearchedTerm, places: Array) -> Array:
        """The knot's column at each place, shaped (places, rows). It leaves flat segments flat."""
        basis = term.basis
        knots = self.held.knots
        position = int(knots.searchsorted(self.held.knot))
        flat = np.flatnonzero(basis.is_flat(len(knots)))
        start = knots[flat[flat < position]].max(initial=-np.inf)
        end = knots[flat[flat > position + 1] - 1].min(initial=np.inf)

        def at(x: Array | float) -> Array:
            x = np.clip(x, start, end)
            if position + 1 not in flat:
                return np.maximum(x - places[:, None], 0)
            return np.minimum(x, places[:, None]) - (start if np.isfinite(start) else basis.origin)

        return at(term.x) if basis.zero_at is None else at(term.x) - at(basis.zero_at)


def _more_places(tried: Array, heights: Array) -> Array:
    """Places that split the long steps between those tried, whose `heights` are in cut-offs."""
    steps = np.diff(tried)
    lower = np.minimum(heights[:-1], heights[1:])
    leeway = np.where(lower <= _CORE, 1, np.where(lower <= _REACH, _LEEWAY, np.inf))
    lengths = leeway * steps[lower <= _CORE].sum()
    # A wide plain beside a narrow core would otherwise be cut into thousands of parts.
    plain = steps[(lower > _CORE) & (lower <= _REACH)].sum()
    shares = steps / np.where(lower > _CORE, np.maximum(lengths, plain), lengths)
    if (shares <= _LONGEST_STEP).all():
        return tried[:0]
    n_parts = np.ceil(shares / _FINE_STEP - _ROUNDING).astype(int)
    parts = [tried[i] + steps[i] * np.arange(1, n) / n for i, n in enumerate(n_parts) if n > 1]
    return np.concatenate(parts)


def _joined(*passes: HeldFits) -> HeldFits:
    """The fits of these passes, one for each place and in order."""
    fits = HeldFits(*map(np.concatenate, zip(*passes, strict=True)))
    return fits.at(np.unique(fits.places, return_index=True)[1])
