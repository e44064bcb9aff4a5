"""A term's own line, with everything else in the model held at its coefficients."""

import numpy as np

from ..arrays import Array, orthonormal
from .loss import LeastSquaresLoss
from .segments import Series

# A row that weighs this many times all the others holds a line, and leaves them enough digits.
_PIN = 1e4


class Backfit:
    """The fit at some knots, as a `series` of partial residuals for each multiplier.

    The multipliers are made orthogonal. Where they code groups they become the groups' indicators,
    so that the series really are separate.
    """

    def __init__(self, loss: LeastSquaresLoss, knots: Array) -> None:
        term = loss.term
        solved = loss.solve(knots[None])
        residual = solved.scores[0]
        n_rows = len(term.order)
        loadings = _separated(term.multipliers) * np.sqrt(n_rows)
        by_multiplier = solved.params.reshape(-1, len(term.multipliers))
        self._params = loadings @ term.multipliers.T @ by_multiplier.T / n_rows
        self._basis = term.basis
        self._knots = knots

        weights = loadings**2
        self.series = Series(term.x, weights, loadings * residual + weights * self.heights(term.x))
        for place in loss.rows.pin:
            self.series = _pinned(self.series, place)
        self.residual_sd = np.sqrt(residual @ residual / n_rows)

    def heights(self, x: Array) -> Array:
        """The fitted line of each series at x."""
        return self._params @ self._basis.columns(x, self._knots)


def _pinned(series: Series, place: float) -> Series:
    """With one more row, so heavy that every line passes through 0 at this place."""
    row = series.x.searchsorted(place)
    weights = np.insert(series.weights, row, _PIN * series.weights.sum(axis=1), axis=1)
    products = np.insert(series.products, row, 0, axis=1)
    return Series(np.insert(series.x, row, place), weights, products)


def _separated(multipliers: Array) -> Array:
    """An orthonormal basis of the multipliers, with as little overlap among its rows as can be."""
    if len(multipliers) == 1:
        return multipliers / (np.linalg.norm(multipliers) or 1.0)
    span, _ = orthonormal(multipliers)
    # Indicators stay orthogonal under any weights, so they are the eigenvectors here.
    _, rotation = np.linalg.eigh((span * np.arange(span.shape[1])) @ span.T)
    return rotation.T @ span
