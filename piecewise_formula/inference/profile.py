"""Profile intervals: everything that is true of some fit inside the cut-off."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property

import numpy as np

from ..arrays import Array, null_space
from ..messages import progress
from .along import Along, TraceReader
from .contrasts import Contrasts
from .estimate import critical, estimable, two_sided
from .knot_profiles import KnotProfiles
from .linearised import Linearised
from .method import ContrastResult, IntervalMethod, KnotResult, Wald

# About how many fits a trace has.
_FITS_PER_TRACE = 60
_TINY = np.finfo(float).tiny


class Profile(IntervalMethod):
    """Values and standard errors are Wald's. Intervals and p-values come from the traces."""

    name = "profile"
    description = "profile-likelihood intervals"

    n_fits = _FITS_PER_TRACE

    def __init__(self, wald: Wald, at_estimate: Linearised) -> None:
        self.wald = wald
        self.estimate = wald.estimate
        self.profiles = KnotProfiles(at_estimate, wald.shift_errors)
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
        rows = self.found.linearised(contrasts, self.profiles.spreads if contrasts.moving else None)
        # A contrast that is zero at the centre owes all its uncertainty to a knot.
        by_knot = self.profiles.dispersions
        worst = by_knot.values.max(initial=_TINY), by_knot.df.min(initial=np.inf)
        dispersions, df = self.linearised.dispersions(rows).filled(*worst)
        cutoff = critical(alpha, df) ** 2
        factors = self.linearised.curvature_factors(rows, held=True)

        # The estimate itself belongs to every interval.
        lower = wald.value.copy()
        upper = wald.value.copy()
        to_zero = np.where(wald.value == 0, 0, np.inf)
        for fits in self._fits(contrasts, rows):
            some = fits.which
            scales = dispersions[some] * fits.inflation
            low, high, ratios = fits.extent(
                scales, factors[some], cutoff[some], np.sign(wald.value[some])
            )
            lower[some] = np.fmin(lower[some], low)
            upper[some] = np.fmax(upper[some], high)
            to_zero[some] = np.minimum(to_zero[some], ratios)

        known = ~np.isnan(wald.value) & estimable(rows, self._unseen)
        pvalue = np.where(lower < upper, two_sided(np.sqrt(np.maximum(to_zero, 0)), df), np.nan)
        pvalue, lower, upper = np.where(known, [pvalue, lower, upper], np.nan)
        return wald._replace(pvalue=pvalue, lower=lower, upper=upper)

    def _fits(self, contrasts: Contrasts, linearised: Array) -> Iterator[Along]:
        """The contrasts along each trace that concerns them, or else at the one fit."""
        reader = TraceReader(self.linearised, contrasts, linearised)
        concerned = self._concerned(contrasts, linearised)
        untraced = np.flatnonzero(~concerned.any(axis=0))
        if len(untraced):
            yield from reader.at_centre(untraced)
        for term in progress(np.flatnonzero(concerned.any(axis=1)).tolist(), "Making intervals"):
            which = np.flatnonzero(concerned[term])
            for trace in self.profiles.traces(term):
                steep = not contrasts.moving and self._in_a_step(
                    term, trace.fits.sets, contrasts.rows[which]
                )
                for along in reader.along(term, trace, which):
                    yield replace(along, unbounded=steep & (along.fits.variances > 0))

    def _concerned(self, contrasts: Contrasts, linearised: Array) -> Array:
        """For each term and contrast, whether the term's traces have a say in the interval.

        A contrast of some levels of by= is all but linear in the knots of the other levels.
        """
        found = self.found
        concerned = np.ones((len(found.knots), len(linearised)), bool)
        for term, searched in enumerate(found.problem.terms):
            if searched.member:
                concerned[term] = linearised[:, found.positions(term).ravel()].any(axis=1)
        for part in contrasts.moving:
            concerned[part.term] |= part.multipliers.any(axis=0)
        for family in found.problem.families.values():
            concerned[family] |= ~concerned[family].any(axis=0)
        return concerned & (np.array(found.counts) > 0)[:, None]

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
