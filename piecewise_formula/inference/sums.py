"""Sums whose parts have intervals of their own, like the distance between two knots.

A knot's place is no contrast. So each part's distance to the end of its interval stands in for its
standard error on that side, and these distances add up as standard errors do.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import scipy

from ..arrays import Array
from .estimate import critical, two_sided

# A p-value is found to this much of its normal quantile.
_PRECISION = 1e-6


@dataclass(frozen=True, eq=False)
class Sum:
    """Parts with these `values`, `weights` and `cov`. `ends` gives their intervals at a level.

    A part with no standard error, like the place of a jump, is independent of the others.
    """

    values: Array
    weights: Array
    cov: Array
    ends: Callable[[float], tuple[Array, Array]]

    @property
    def value(self) -> float:
        return float(self.weights @ self.values)

    @property
    def se(self) -> float:
        return float(np.sqrt(np.maximum(self.weights @ self.cov @ self.weights, 0)))

    def interval(self, alpha: float) -> tuple[float, float]:
        lower, upper = self.ends(alpha)
        below = self.values - lower
        above = upper - self.values
        rises = self.weights > 0
        return (
            self.value - self._added(np.where(rises, below, above)),
            self.value + self._added(np.where(rises, above, below)),
        )

    def _added(self, distances: Array) -> float:
        if np.isinf(distances).any():
            return np.inf
        errors = np.sqrt(self.cov.diagonal())
        correlations = np.nan_to_num(self.cov / np.outer(*[np.where(errors, errors, np.nan)] * 2))
        np.fill_diagonal(correlations, 1)
        signed = self.weights * distances
        return float(np.sqrt(np.maximum(signed @ correlations @ signed, 0)))

    def pvalue(self, null: float, least_alpha: float) -> float:
        """The level at which the interval reaches `null`."""

        def short_by(z: float) -> float:
            lower, upper = self.interval(float(two_sided(np.array(z), np.inf)))
            return max(lower - null, null - upper)

        limits = _PRECISION, float(critical(least_alpha, np.inf))
        narrowest, widest = map(short_by, limits)
        if np.isnan(narrowest):
            return np.nan
        if narrowest <= 0 or widest > 0:
            return 1.0 if narrowest <= 0 else least_alpha
        z = scipy.optimize.bisect(short_by, *limits, xtol=_PRECISION)
        return float(two_sided(z, np.inf))
