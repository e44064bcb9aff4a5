"""The negative binomial likelihood, with its own alpha estimated.

A quasi-Newton method on all parameters at once runs off to an infinite alpha when counts are
large. Here steps in the coefficients alternate with a search along log alpha.
"""

from dataclasses import dataclass

import numpy as np
import scipy

from ..arrays import Array
from .anchored import Anchored
from .base import Dispersion, Fit, WeightedResponse
from .newton import AT_LIMIT, Expansion, NewtonObjective

# Counts that are no more spread than Poisson's put alpha at 0, where the likelihood cannot be
# evaluated. It stops where it adds this share to the variance.
_LEAST_EXCESS = 1e-6
# Three losses this far apart in log alpha give a parabola that is both local and above rounding.
_PARABOLA_WIDTH = 0.01
_LONGEST_STEP = 2.0
_MAX_STEPS = 20
# After a step this short, the next would be below the rounding of the loss.
_SETTLED = 1e-3


@dataclass(eq=False)
class NegativeBinomial(NewtonObjective):
    """-2 log L for counts with the variance mean + alpha * mean**power, and a log link.

    Alpha is estimated unless `fixed_alpha` gives it.
    """

    y: Array
    weights: Array
    offset: Array | float
    power: int
    fixed_alpha: float | None = None

    assumed = Dispersion(known=1.0)
    has_exact_curvature = False
    adds_over_rows = True
    max_grid = 80

    def on_rows(self, rows: Array, anchors: WeightedResponse, fit: Fit | None) -> Anchored:
        """Alpha belongs to all the rows, so it stays at the fit's."""
        assert fit is not None and fit.nuisance is not None
        offset = np.broadcast_to(self.offset, len(self.y))[rows]
        own = NegativeBinomial(
            self.y[rows], self.weights[rows], offset, self.power, fit.nuisance[0]
        )
        return Anchored(own, anchors)

    def first_guess(self) -> WeightedResponse:
        shrunk = (self.y + self.y.mean()) / 2
        return WeightedResponse(np.log(shrunk) - self.offset, self.weights)

    def safe_predictor(self) -> Array:
        return np.full(len(self.y), np.log(self.y.mean()) - np.mean(self.offset))

    def _log_densities(self, mean: Array, alpha: float) -> Array:
        excess = alpha * mean ** (self.power - 1)
        size = mean / excess if self.power == 1 else 1 / alpha
        # betaln keeps its digits where a difference of two log gammas of a huge size would not.
        ways = -scipy.special.betaln(size, self.y + 1) - np.log(size + self.y)
        return ways - (size + self.y) * np.log1p(excess) + self.y * np.log(excess)

    def _loss(self, mean: Array, alpha: float) -> float:
        return float(-2 * self.weights @ self._log_densities(mean, alpha))

    def row_losses(self, fit: Fit) -> Array:
        assert fit.nuisance is not None
        mean = np.exp(fit.predictor + self.offset)
        best = self._log_densities(np.maximum(self.y, np.finfo(float).eps * mean), fit.nuisance[0])
        return 2 * self.weights * np.maximum(best - self._log_densities(mean, fit.nuisance[0]), 0)

    def loss(self, predictor: Array, nuisance: Array | None) -> float:
        assert nuisance is not None
        return self._loss(np.exp(predictor + self.offset), nuisance[0])

    def _best_alpha(self, mean: Array, start: Array | None) -> float:
        """The alpha that suits these means, by successive parabolas."""
        least = _LEAST_EXCESS / mean.mean() ** (self.power - 1)
        # The moment estimate has the sign of the score at alpha = 0.
        weights = self.weights * mean ** (self.power - 2)
        by_moments = weights @ ((self.y - mean) ** 2 - self.y) / (weights @ mean**self.power)
        if not by_moments > least:
            return least
        alpha = by_moments if start is None or start[0] <= 2 * least else start[0]
        for _ in range(_MAX_STEPS):
            below, here, above = (
                self._loss(mean, alpha * np.exp(side * _PARABOLA_WIDTH)) for side in (-1, 0, 1)
            )
            bend = max(below - 2 * here + above, np.finfo(float).eps * abs(here))
            step = _PARABOLA_WIDTH * (below - above) / (2 * bend)
            alpha = max(alpha * np.exp(np.clip(step, -_LONGEST_STEP, _LONGEST_STEP)), least)
            if abs(step) < _SETTLED:
                break
        return float(alpha)

    def expand(self, predictor: Array, nuisance: Array | None) -> Expansion | None:
        mean = np.exp(predictor + self.offset)
        if not (np.isfinite(mean).all() and mean.all()):
            return None
        alpha = self.fixed_alpha or self._best_alpha(mean, nuisance)
        inflation = 1 + alpha * mean ** (self.power - 1)
        information = mean / inflation
        if self.power == 2:
            score = (self.y - mean) / inflation
        else:
            size = mean / alpha
            digamma = scipy.special.digamma
            score = size * (digamma(self.y + size) - digamma(size) - np.log1p(alpha))
        at_limit = information.min() < AT_LIMIT * information.max()
        weights = self.weights * information
        return Expansion(score / information, weights, at_limit, np.array([alpha]))
