"""The deviance of a generalised linear model."""

from dataclasses import dataclass, replace

import numpy as np
import scipy
lazy from statsmodels.genmod.families import Family

from ..arrays import Array
from .anchored import Anchored
from .base import Dispersion, Fit, WeightedResponse
from .newton import AT_LIMIT, Expansion, NewtonObjective

# A field's type is read when its class is made, but an alias leaves the import lazy.
type _Family = Family

# The relative step of a central difference of the variance function.
_DIFFERENCE_STEP = 1e-6


@dataclass(eq=False)
class Deviance(NewtonObjective):
    """Any statsmodels family and link. Every mean must lie within `mean_range`."""

    y: Array
    weights: Array
    offset: Array | float
    family: _Family
    mean_range: tuple[float, float]
    assumed: Dispersion = Dispersion()
    n_repeats: float = 0.0

    adds_over_rows = True

    def on_rows(self, rows: Array, anchors: WeightedResponse, fit: Fit | None) -> Anchored:
        offset = np.broadcast_to(self.offset, len(self.y))[rows]
        weights = self.weights[rows]
        n_repeats = self.n_repeats * weights.sum() / self.weights.sum()
        own = replace(self, y=self.y[rows], weights=weights, offset=offset, n_repeats=n_repeats)
        return Anchored(own, anchors)

    def _mean(self, predictor: Array) -> Array | None:
        """The mean of each row, unless one is out of range."""
        mean = self.family.link.inverse(predictor + self.offset)
        low, high = self.mean_range
        return mean if low <= mean.min() and mean.max() <= high else None

    def _expansion(self, mean: Array) -> Expansion:
        rate = self.family.link.deriv(mean)
        information = 1 / (rate**2 * self.family.variance(mean))
        at_limit = information.min() < AT_LIMIT * information.max()
        return Expansion((self.y - mean) * rate, self.weights * information, at_limit)

    def first_guess(self) -> WeightedResponse:
        mean = self.family.starting_mu(self.y)
        residual, weights, *_ = self._expansion(mean)
        return WeightedResponse(self.family.link(mean) - self.offset + residual, weights)

    def safe_predictor(self) -> Array:
        level = self.family.link(np.average(self.y, weights=self.weights))
        return np.full(len(self.y), level - np.max(self.offset))

    def expand(self, predictor: Array, nuisance: Array | None) -> Expansion | None:
        mean = self._mean(predictor)
        return None if mean is None else self._expansion(mean)

    def loss(self, predictor: Array, nuisance: Array | None) -> float:
        mean = self._mean(predictor)
        if mean is None:
            return np.inf
        return float(self.family.deviance(self.y, mean, var_weights=self.weights))

    def row_losses(self, fit: Fit) -> Array:
        mean = self.family.link.inverse(fit.predictor + self.offset)
        return self.family.resid_dev(self.y, mean, var_weights=self.weights) ** 2

    def overdispersion_pvalue(self, fit: Fit, df: float) -> float:
        """Pearson's statistic against a chi-squared law that has its variance.

        With small counts a squared residual varies by more than 2, by about the squared skewness.
        """
        if not self.assumed.nominal:
            return 1.0
        used = self.weights > 0
        mean = self.family.link.inverse(fit.predictor + self.offset)[used]
        variance = self.family.variance
        step = _DIFFERENCE_STEP * mean
        slope = (variance(mean + step) - variance(mean - step)) / (2 * step)
        n_obs = used.sum() + self.n_repeats
        weights = self.weights[used] * used.sum() / n_obs  # per observation, if rows stand for more
        spread = 1 + np.median(slope**2 / (variance(mean) * weights)) / 2
        pearson = np.sum(self.whitened_residual(fit) ** 2)
        return float(scipy.special.chdtrc(df / spread, pearson / spread))
