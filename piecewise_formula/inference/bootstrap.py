"""Intervals from the percentiles of resamples.

Plain percentiles are too short. Resampled residuals are shrunken, blocks cut a series' dependence,
and nothing allows for the spread being itself an estimate. So each contrast's draws are stretched
by its robust standard error over the one that the resamples imply, and its tails from those of z
to those of t.

Where the draws' median is off the estimate, percentiles take that for skewness and follow it, which
doubles a bias such as that of a band at its knot. The resamples cannot tell the two apart, so an
interval allows for both.
"""

from dataclasses import replace

import numpy as np

from ..arrays import Array
from .contrasts import Contrasts
from .estimate import critical
from .linearised import Linearised
from .method import ContrastResult, IntervalMethod, KnotResult, Wald
from .resampling import Draws

# Resamples that show less than this share of a contrast's variance have had no residuals to use.
_VANISHED = 1e-8


class Bootstrap(IntervalMethod):
    """`linearised` is the model near its fit, if it has an objective. There are `n_units`."""

    name = "bootstrap"
    description = "bootstrap percentiles"

    def __init__(
        self, wald: Wald, draws: Draws, linearised: Linearised | None, n_units: int
    ) -> None:
        self.wald = wald
        self.draws = draws
        self.linearised = linearised
        self.n_units = n_units
        self.n_fits = len(draws.params)
        self.least_alpha = 2 / (len(draws.params) + 1)

        terms = range(len(draws.knots))
        everything = np.hstack([draws.params, *(self._places(term) for term in terms)])
        stretch = np.nan_to_num(self._stretch(np.eye(everything.shape[1]))[0], nan=1.0)
        cov = np.atleast_2d(np.cov(everything.T))
        # One factor for all keeps the correlations, on which the variances of contrasts rest.
        self.estimate = replace(wald.estimate, cov=cov * np.median(stretch) ** 2, ordinary_cov=None)

    def _places(self, term: int) -> Array:
        """A term's found knots in each resample."""
        assert self.wald.found is not None
        return self.wald.found.found_in(term, self.draws.knots[term])

    def _stretch(self, rows: Array) -> tuple[Array, Array]:
        """For each contrast, the factor for its draws and its degrees of freedom."""
        unchanged = np.sqrt(self.n_units / (self.n_units - 1))
        if self.linearised is None:
            return np.full(len(rows), unchanged), np.full(len(rows), self.n_units - 1)
        robust, df = self.linearised.robust_dispersions(rows)
        resampled = self.linearised.resampled_dispersions(rows)
        factors = np.where(resampled > _VANISHED * robust, np.sqrt(robust / resampled), np.nan)
        has_none = np.isnan(robust)  # it is zero at the estimate, and varies only with a knot
        return np.where(has_none, unchanged, factors), np.where(has_none, self.n_units - 1, df)

    def _percentiles(self, value: Array, draws: Array, rows: Array, alpha: float) -> ContrastResult:
        stretch, df = self._stretch(rows)
        draws = np.sort(draws, axis=0)
        middle = np.median(draws, axis=0)
        ranks = np.arange(1, len(draws) + 1)[:, None] / (len(draws) + 1)
        tails = np.minimum(2 * np.minimum(ranks, 1 - ranks), 1 - 1 / len(draws))
        distinct_df, which = np.unique(df.round(1), return_inverse=True)
        widening = (critical(tails, distinct_df) / critical(tails, np.inf))[:, which]
        se = stretch * draws.std(axis=0, ddof=1)
        deviations = (draws - middle) * stretch * widening

        bias = np.abs(middle - value)
        below, above = np.quantile(deviations, [alpha / 2, 1 - alpha / 2], axis=0, method="weibull")
        lower = value - bias + below
        upper = value + bias + above
        beyond = np.count_nonzero(np.abs(value) - bias + deviations * np.sign(value) <= 0, axis=0)
        pvalue = np.where(se > 0, np.minimum(2 * (beyond + 1) / (len(draws) + 1), 1), np.nan)
        parts = [se, pvalue, np.minimum(lower, value), np.maximum(upper, value)]
        return ContrastResult(value, *np.where(np.isnan(value), np.nan, parts))

    def contrasts(self, contrasts: Contrasts, alpha: float) -> ContrastResult:
        rows = self.wald.rows(contrasts)
        draws = contrasts.values_at(self.draws.knots, self.draws.params)
        value = self.wald.estimate.values(rows) + contrasts.constants
        return self._percentiles(value, draws, rows, alpha)

    def knots(self, term: int, alpha: float) -> KnotResult:
        found = self.wald.found
        assert found is not None
        rows = found.knot_rows()[found.among_found(term)]
        result = self._percentiles(found.places(term), self._places(term), rows, alpha)
        searched = found.problem.terms[term]
        values = searched.constraints.values
        lower, upper = np.clip([result.lower, result.upper], values[0], values[-1])
        if searched.basis.jump:  # a place stands for its whole gap
            first, last = values.searchsorted([lower, upper], searched.constraints.closed)
            lower, upper = values[np.clip([first - 1, last], 0, len(values) - 1)]
        return KnotResult(result.se, *np.clip([lower, upper], *searched.constraints.bounds))
