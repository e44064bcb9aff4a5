"""Contrasts in the fits of a trace, and how far each can go inside a cut-off."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..arrays import Array, dot
from .contrasts import Contrasts
from .linearised import Linearised
from .trace import Trace

# A fit at which a contrast has this many times its usual variance sets no bound on it.
_UNBOUNDED = 1e8


class Extent(NamedTuple):
    """The ends of each contrast, and the least likelihood ratio at which it reaches zero."""

    lower: Array
    upper: Array
    to_zero: Array


@dataclass(frozen=True, eq=False)
class Along:
    """Each fit's `excess` loss, and in it the contrasts at `which`, shaped (fits, contrasts).

    The variances are those at unit dispersion.
    """

    which: Array
    excess: Array
    values: Array
    variances: Array
    unbounded: Array
    inflation: float

    def extent(self, scales: Array, factors: Array, cutoff: Array, signs: Array) -> Extent:
        """Over all the fits. Losses count per `scales`, and variances also times the `factors`."""
        ratios = self.excess[:, None] / scales
        variances = self.variances * factors * scales
        margins = np.sqrt(np.where(ratios <= cutoff, cutoff - ratios, np.nan) * variances)
        ends = np.array([self.values - margins, self.values + margins])
        outward = np.array([-np.inf, np.inf])[:, None, None]
        ends = np.where(self.unbounded & (np.sign(ends) == np.sign(outward)), outward, ends)

        # The interval holds zero as soon as some fit inside it is at zero, or beyond.
        short = np.maximum(self.values * signs, 0)
        with np.errstate(divide="ignore"):
            extra = np.divide(short**2, variances, out=np.zeros_like(short), where=short > 0)
        return Extent(
            np.fmin.reduce(ends[0]), np.fmax.reduce(ends[1]), np.min(ratios + extra, axis=0)
        )


class TraceReader:
    """Reads some contrasts, which have these `rows` in the model at the centre."""

    def __init__(self, centre: Linearised, contrasts: Contrasts, rows: Array) -> None:
        self.centre = centre
        self.found = centre.found
        self.contrasts = contrasts
        self.rows = rows
        self.params = np.pad(self.found.params, (0, self.found.n_found))
        self.constants = np.broadcast_to(contrasts.constants, len(rows))

    def at_centre(self, which: Array) -> Along:
        rows = self.rows[which]
        values = rows @ self.params + self.constants[which]
        variances = dot(rows @ self.centre.unit_cov, rows)
        return Along(which, np.zeros(1), values[None], variances[None], np.array(False), 1.0)

    def along(self, term: int, trace: Trace, which: Array) -> Along:
        fits = trace.fits
        n_fixed = trace.shared_root.shape[1]
        rows, constants, variances = self._within(trace, self._moved(term, fits.sets, which))
        own = rows @ fits.roots.swapaxes(1, 2)
        on_fixed = rows[..., :n_fixed]
        if (on_fixed == on_fixed[:1]).all():  # as nearly always, which saves a product for each fit
            on_fixed = on_fixed[:1]
        shared = on_fixed @ trace.shared_root.T
        variances = variances + dot(own, own) + dot(shared, shared)
        usual = variances[trace.centre]
        unbounded = (variances > _UNBOUNDED * usual) & (usual > 0)
        values = (rows @ fits.params[..., None])[..., 0] + constants + self.constants[which]
        for remainder in self.contrasts.remainders:
            values += remainder(*self._whole_fits(term, trace))[:, which]
        return Along(
            which, fits.excess - trace.least, values, variances, unbounded, trace.inflation
        )

    def _moved(self, term: int, sets: Array, which: Array) -> Array:
        """The rows at each set, shaped (sets or 1, contrasts, parameters)."""
        parts = [part for part in self.contrasts.moving if part.term == term]
        rows = np.tile(self.rows[which], (len(sets) if parts else 1, 1, 1))
        for part in parts:
            changes = part.rows(np.vstack([self.found.knots[term], sets]), which)
            rows[..., part.positions] += changes[1:] - changes[0]
        return rows

    def _within(self, trace: Trace, rows: Array) -> tuple[Array, Array | float, Array | float]:
        """The rows on the trace's own parameters, and what any others add to value and variance.

        The other levels of by= follow the fixed columns that they share with this one.
        """
        inside = rows[..., trace.positions]
        outside = rows[0].copy()
        outside[:, trace.positions] = 0
        if not outside.any():
            return inside, 0.0, 0.0
        fixed = trace.positions[: trace.shared_root.shape[1]]
        loadings, variances = self.centre.regression(outside, fixed)
        inside[..., : len(fixed)] += loadings
        return inside, outside @ self.params - loadings @ self.params[fixed], variances

    def _whole_fits(self, term: int, trace: Trace) -> tuple[list[Array], Array]:
        """Every term's knots, and all the coefficients, in each of the trace's fits."""
        sets = trace.fits.sets
        knots = [np.tile(own, (len(sets), 1)) for own in self.found.knots]
        knots[term] = sets
        params = np.tile(self.params, (len(sets), 1))
        params[:, trace.positions] = trace.fits.params
        return knots, params[:, : len(self.found.params)]
