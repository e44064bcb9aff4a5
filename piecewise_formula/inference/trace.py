"""One knot's trace: where to hold it, and how far its cut-off must rise."""

from dataclasses import dataclass

import numpy as np

from ..arrays import Array, crowded, orthonormal, thin
from ..search.constraints import KnotConstraints
from ..search.problem import SearchedTerm
from .calibration import JUMP_INFLATION, knot_inflation
from .held import HeldFits, HeldKnot, Whitened

# The first pass has places all along x, and at these multiples of the knot's standard error.
_COARSE = 18
_NEAR = np.array([-7, -4.5, -3, -1.5, 1.5, 3, 4.5, 7])
# A jump has no standard error, so it is tried at these numbers of values from its place.
_NEAR_JUMP = np.outer([-1, 1], 2 ** np.arange(10)).ravel()
# Later passes fill in where the loss is within this many 95% cut-offs, which serves any usual
# alpha. The loss of a jump is rough, so that it needs more places.
_REACH = 2.6
_FINE = 24
_FINE_JUMP = 160
# Another pass follows while fewer places than this are inside, up to the limit.
_LEAST_INSIDE = 12
_MOST_PASSES = 4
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

    Both have the model's parameters at `positions`. `inflation` multiplies the cut-off of any
    contrast. `least` is the lowest excess among the fits that the search itself could have chosen,
    and `centre` is the index of the fit from which the excess is counted.
    """

    fits: HeldFits
    shared_root: Array
    positions: Array
    inflation: float
    least: float
    centre: int


class Tracer:
    """Traces a held knot. The search had these `constraints`."""

    def __init__(self, held: HeldKnot, constraints: KnotConstraints) -> None:
        self.held = held
        self.constraints = constraints
        self.jump = held.one.term.basis.jump

    def trace(self, cutoff: float, dispersion: float, df: float) -> Trace:
        """The 95% `cutoff`, before inflation, and the `dispersion` are in units of the loss."""
        passes = []
        places = self._first_places()
        for _ in range(_MOST_PASSES):
            whitened = self.held.whitened(places)
            passes.append(self.held.fits(places, whitened, dispersion))
            fits = HeldFits(*map(np.concatenate, zip(*passes, strict=True)))
            fits = fits.at(np.unique(fits.places, return_index=True)[1])
            searchable = self.constraints.allows(fits.sets)
            least = fits.excess[searchable].min(initial=0)
            inside = np.flatnonzero(fits.excess <= least + _REACH * cutoff)
            places = self._between(fits.places, inside[0] - 1, inside[-1] + 1)
            if not len(places) or (len(passes) > 1 and len(inside) >= _LEAST_INSIDE):
                break
        inflation = JUMP_INFLATION
        if not self.jump:
            inflation = self._inflation(whitened, dispersion, df)
        centre = int(fits.places.searchsorted(self.held.knot))
        return Trace(fits, whitened.shared.root, self.held.positions, inflation, least, centre)

    def _range(self) -> tuple[float, float]:
        """Where the knot may go: past one neighbour, which may then take its place."""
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
        near = knot + error * _NEAR
        if not error:
            near = values[np.clip(values.searchsorted(knot) + _NEAR_JUMP, 0, len(values) - 1)]
        ends = values[[0, -1]] if self.jump else np.r_[low, high, values[:2], values[-2:]]
        return np.unique(np.r_[crowded(values, _COARSE), near, ends].clip(low, high))

    def _between(self, tried: Array, first: int, last: int) -> Array:
        """New places between two of those that were tried."""
        low, high = tried[np.clip([first, last], 0, len(tried) - 1)]
        if not self.jump:
            return np.setdiff1d(np.linspace(low, high, _FINE + 2), tried)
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
        others = held.has_step & (held.places != knot)
        without = np.vstack([term.columns(held.knots[held.knots != knot]), steps[others]])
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
        flat = np.setdiff1d(np.arange(len(knots) + 1), basis.sloped(len(knots)))
        start = knots[flat[flat < position]].max(initial=-np.inf)
        end = knots[flat[flat > position + 1] - 1].min(initial=np.inf)
        x = term.x.clip(start, end)
        if position + 1 in flat:
            return np.minimum(x, places[:, None]) - (start if np.isfinite(start) else basis.origin)
        return np.maximum(x - places[:, None], 0)
