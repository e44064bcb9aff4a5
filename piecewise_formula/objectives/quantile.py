"""The check loss of quantile regression, solved exactly as a linear programme."""

from dataclasses import dataclass

import numpy as np
import scipy

from ..arrays import Array, orthonormal
from .base import Fit, Objective

# The simplex method is the faster up to about this many rows, and the interior point beyond.
_MOST_FOR_SIMPLEX = 2000


@dataclass(frozen=True, eq=False)
class CheckLoss(Objective):
    """The loss of the quantile `q`.

    The working residuals are the rank scores, q above the line and q - 1 below it, times the
    *sparsity*: one over the density of the errors at the quantile.
    """

    y: Array
    q: float

    has_exact_curvature = False

    def fit(self, design: Array, start: Fit | None = None) -> Fit | None:
        span, mix = orthonormal(design)
        ordinary = span @ self.y
        centred = self.y - ordinary @ span
        size = np.abs(centred).mean() or 1.0  # the solver's tolerances are absolute
        dual = scipy.optimize.linprog(
            -centred / size,
            A_eq=span,
            b_eq=np.zeros(len(span)),
            bounds=(self.q - 1, self.q),
            method="highs-ds" if len(self.y) <= _MOST_FOR_SIMPLEX else "highs-ipm",
            options={"presolve": False},
        )
        if not dual.success:
            return None
        params = ordinary - size * dual.eqlin.marginals
        predictor = params @ span
        errors = self.y - predictor
        sparsity = self._sparsity(errors, len(span)) or size
        weights = np.full(len(errors), 0.5 / sparsity)
        cov = 2 * sparsity * mix.T @ mix
        return Fit(float(errors @ dual.x), params @ mix, cov, predictor, dual.x * sparsity, weights)

    def row_losses(self, fit: Fit) -> Array:
        errors = self.y - fit.predictor
        return errors * (self.q - (errors < 0))

    def _sparsity(self, errors: Array, n_params: int) -> float:
        """Siddiqui's difference quotient, on the errors that the fit does not force to zero."""
        from statsmodels.regression.quantile_regression import hall_sheather

        width = hall_sheather(len(errors), self.q)
        shares = np.clip([self.q - width, self.q + width], 0, 1)
        n_forced = min(n_params, len(errors) - 2)
        free = errors[np.argsort(np.abs(errors))[n_forced:]]
        return float(np.ptp(np.quantile(free, shares)) / np.ptp(shares))

    def dispersion(self, fit: Fit, df: float) -> float:
        sparsity = 0.5 / fit.weights[0]
        return self.q * (1 - self.q) * sparsity / 2
