"""Profile intervals: everything that is true of some fit inside the cut-off."""

from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ..arrays import Array, dot, null_space
from ..messages import progress
from .contrasts import Contrasts
from .estimate import critical, estimable, two_sided
from .knot_profiles import KnotProfiles
from .linearised import Linearised
from .method import ContrastResult, IntervalMethod, KnotResult, Wald
from .trace import Trace

# A fit at which a contrast has this many times its usual variance sets no bound on it.
_UNBOUNDED = 1e8
# About how many fits a trace has.
_FITS_PER_TRACE = 60
_TINY = np.finfo(float).tiny


class _Along(NamedTuple):
    """Each fit's excess loss, and its contrasts' values and variances at unit dispersion."""

    excess: Array
    values: Array
    variances: Array
    unbounded: Array
    inflation: float


class Profile(IntervalMethod):
    """Values and standard errors are Wald's. Intervals and p-values come from the traces."""

    name = "profile"
    description = "profile-likelihood intervals"

    n_fits = _FITS_PER_TRACE

    def __init__(self, wald: Wald, at_estimate: Linearised) -> None:
        self.wald = wald
        self.estimate = wald.estimate
        self.profiles = KnotProfiles(at_estimate, wald.shift_errors())
        self.found = self.profiles.found
        self.linearised = self.profiles.linearised

    def knots(self, term: int, alpha: float) -> KnotResult:
        ends = [self.profiles.interval(term, j, alpha) for j in range(self.found.counts[term])]
        return KnotResult(self.wald.knots(term, alpha).se, *np.transpose(ends))

    @cached_property
    def _unseen(self) -> Array:
        """Directions that only rows without weight would determine, as under separation."""
        problem = self.found.problem
        if np.all(problem.objective.counted()):
            return np.empty((0, len(self.estimate.params)))
        fixed = null_space(problem.objective.identifying(problem.fixed))
        directions = np.zeros((len(fixed), len(self.estimate.params)))
        directions[:, self.found.order[: len(problem.fixed)]] = fixed
        return directions

    def contrasts(self, contrasts: Contrasts, alpha: float) -> ContrastResult:
        wald = self.wald.contrasts(contrasts, alpha)
        rows = self.found.linearised(contrasts, reach=self.profiles.spreads)
        # A contrast that is zero at the centre owes all its uncertainty to a knot.
        by_knot = self.profiles.dispersions
        worst = by_knot.values.max(initial=_TINY), by_knot.df.min(initial=np.inf)
        dispersions, df = self.linearised.dispersions(rows).filled(*worst)
        cutoff = critical(alpha, df) ** 2
        factors = self.linearised.curvature_factors(rows, held=True)

        # The estimate itself belongs to every interval.
        lower = upper = wald.value
        to_zero = np.where(wald.value == 0, 0, np.inf)
        for fits in self._fits(contrasts, rows, wald.value):
            scales = dispersions * fits.inflation
            ratios = fits.excess[:, None] / scales
            variances = fits.variances * factors * scales
            margins = np.sqrt(np.where(ratios <= cutoff, cutoff - ratios, np.nan) * variances)
            ends = np.array([fits.values - margins, fits.values + margins])
            outward = np.array([-np.inf, np.inf])[:, None, None]
            ends = np.where(fits.unbounded & (np.sign(ends) == np.sign(outward)), outward, ends)
            lower = np.fmin(lower, np.fmin.reduce(ends[0]))
            upper = np.fmax(upper, np.fmax.reduce(ends[1]))
            # The interval holds zero as soon as some fit inside it is at zero, or beyond.
            short = np.maximum(fits.values * np.sign(wald.value), 0)
            with np.errstate(divide="ignore"):
                extra = np.divide(short**2, variances, out=np.zeros_like(short), where=short > 0)
            to_zero = np.minimum(to_zero, np.min(ratios + extra, axis=0))

        known = ~np.isnan(wald.value) & estimable(rows, self._unseen)
        pvalue = np.where(lower < upper, two_sided(np.sqrt(np.maximum(to_zero, 0)), df), np.nan)
        pvalue, lower, upper = np.where(known, [pvalue, lower, upper], np.nan)
        return wald._replace(pvalue=pvalue, lower=lower, upper=upper)

    def _fits(self, contrasts: Contrasts, linearised: Array, value: Array) -> Iterator[_Along]:
        """The contrasts along each trace, or at the one fit if no knot was found."""
        if not self.found.n_found:
            variances = dot(linearised @ self.linearised.unit_cov(), linearised)
            yield _Along(np.zeros(1), value[None], variances[None], np.array(False), 1.0)
        shifts = linearised[:, len(self.found.params) :]
        for term in range(len(self.found.knots)):
            for trace in progress(self.profiles.traces(term), "Making intervals"):
                knots = [own[None] for own in self.found.knots]
                knots[term] = trace.fits.sets
                moved = contrasts.rows_at(knots)
                rows = np.concatenate([moved, np.tile(shifts, (len(moved), 1, 1))], axis=2)
                along = _along(trace, rows[..., trace.positions], contrasts.constants)
                if not contrasts.moving:
                    along.unbounded[self._in_a_step(term, trace.fits.sets, contrasts.rows)] = True
                yield along

    def _in_a_step(self, term: int, sets: Array, rows: Array) -> Array:
        """For each set and contrast, whether that has the slope of a segment which is a mere step.

        With at most one value between two knots, they can close in on each other at no cost.
        """
        searched = self.found.problem.terms[term]
        values = searched.constraints.values
        n_knots = sets.shape[1]
        inside = values.searchsorted(sets[:, 1:]) - values.searchsorted(sets[:, :-1], "right")
        if searched.basis.jump or (inside > 1).all():
            return np.zeros((len(sets), len(rows)), bool)
        only_one_slope = np.linalg.pinv(searched.basis.slopes(n_knots))[:, 1:-1].round()
        own = rows[:, self.found.positions(term)].swapaxes(1, 2)
        has_slope = np.count_nonzero(own @ only_one_slope, axis=1) > 0
        return (inside <= 1) @ has_slope.T


def _along(trace: Trace, rows: Array, constants: Array | float) -> _Along:
    """Contrasts along a trace. `rows` is shaped (fits or 1, contrasts, parameters)."""
    fits = trace.fits
    own = rows @ fits.roots.swapaxes(1, 2)
    on_fixed = rows[..., : trace.shared_root.shape[1]]
    if (on_fixed == on_fixed[:1]).all():  # as nearly always, which saves a product for each fit
        on_fixed = on_fixed[:1]
    shared = on_fixed @ trace.shared_root.T
    variances = dot(own, own) + dot(shared, shared)
    usual = variances[trace.centre]
    unbounded = (variances > _UNBOUNDED * usual) & (usual > 0)
    values = (rows @ fits.params[..., None])[..., 0] + constants
    return _Along(fits.excess - trace.least, values, variances, unbounded, trace.inflation)
