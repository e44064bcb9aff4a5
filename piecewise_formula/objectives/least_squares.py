"""Least squares, with weights or with a known covariance of the errors."""

from dataclasses import dataclass, replace

import numpy as np
import scipy

from ..arrays import Array, orthonormal
from .base import Dispersion, Fit, Objective, WeightedResponse

# Running sums lose about this share of the loss that they start from.
_LOST_IN_SUMS = 1e-11
# A response is held to 12 digits or so once it has been through a solve.
_LOST_IN_RESPONSE = 1e-24
# Keeps the logarithm of an exact fit's loss finite.
_SMALLEST_LOSS = 1e-290


def _rounding_error(null_loss: float, total_squares: float) -> float:
    return _LOST_IN_SUMS * null_loss + _LOST_IN_RESPONSE * total_squares + _SMALLEST_LOSS


@dataclass(frozen=True, eq=False)
class LeastSquares(Objective):
    """The weighted residual sum of squares."""

    y: Array
    weights: Array
    assumed: Dispersion = Dispersion()
    n_anchors: int = 0

    sums_squares = True
    adds_over_rows = True

    def on_rows(self, rows: Array, anchors: WeightedResponse, fit: Fit | None) -> LeastSquares:
        y = np.append(self.y[rows], anchors.y)
        weights = np.append(self.weights[rows], anchors.weights)
        return LeastSquares(y, weights, self.assumed, len(anchors.y))

    def fit(self, design: Array, start: Fit | None = None) -> Fit:
        root = np.sqrt(self.weights)
        span, mix = orthonormal(design * root)
        params = span @ (self.y * root) @ mix
        predictor = params @ design
        residual = self.y - predictor
        loss = float(self.weights @ residual**2)
        return Fit(loss, params, mix.T @ mix, predictor, residual, self.weights)

    def counted(self) -> Array:
        return self.weights > 0

    def as_least_squares(self) -> WeightedResponse:
        return WeightedResponse(self.y, self.weights)

    def rounding_error(self, null_loss: float) -> float:
        return _rounding_error(null_loss, float(self.weights @ self.y**2))

    def with_errors(self, fit: Fit, whitened_errors: Array) -> LeastSquares:
        root = np.sqrt(np.where(self.weights > 0, self.weights, 1))
        return replace(self, y=fit.predictor + whitened_errors / root)


@dataclass(frozen=True, eq=False)
class GeneralisedLeastSquares(Objective):
    """Least squares after the rows are multiplied by a lower-triangular `whitener`."""

    y: Array
    whitener: Array
    assumed: Dispersion = Dispersion()

    has_exact_curvature = False
    sums_squares = True

    def fit(self, design: Array, start: Fit | None = None) -> Fit:
        ordinary = LeastSquares(self.whitener @ self.y, np.ones(len(self.y)))
        white = ordinary.fit(design @ self.whitener.T)
        weights = self.whitener.diagonal() ** 2
        scores = white.residual @ self.whitener
        predictor = white.params @ design
        return replace(white, predictor=predictor, residual=scores / weights, weights=weights)

    def whiten(self, columns: Array, fit: Fit) -> Array:
        return columns @ self.whitener.T

    def whitened_residual(self, fit: Fit) -> Array:
        return self.whitener @ (self.y - fit.predictor)

    def rounding_error(self, null_loss: float) -> float:
        return _rounding_error(null_loss, float(np.sum((self.whitener @ self.y) ** 2)))

    def with_errors(self, fit: Fit, whitened_errors: Array) -> GeneralisedLeastSquares:
        errors = scipy.linalg.solve_triangular(self.whitener, whitened_errors, lower=True)
        return replace(self, y=fit.predictor + errors)
