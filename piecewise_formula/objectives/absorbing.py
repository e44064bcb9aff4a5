"""An objective that always has some more columns, whose coefficients nobody is shown."""

from dataclasses import replace

import numpy as np

from ..arrays import Array, orthonormal, residualize
from .base import Fit, Objective


class Absorbing(Objective):
    """The `inner` loss, at the best coefficients for these `columns`."""

    has_exact_curvature = False

    def __init__(self, inner: Objective, columns: Array) -> None:
        self.inner = inner
        self.columns = columns
        self.assumed = inner.assumed
        self.n_anchors = inner.n_anchors
        vars(self).update(max_grid=inner.max_grid)

    def absorbed(self, n_rows: int) -> Array:
        return self.columns

    def fit(self, design: Array, start: Fit | None = None) -> Fit | None:
        fit = self.inner.fit(np.vstack([self.columns, design]), start)
        shown = slice(len(self.columns), None)
        return fit and replace(fit, params=fit.params[shown], cov=fit.cov[shown, shown])

    def whiten(self, columns: Array, fit: Fit) -> Array:
        span, _ = orthonormal(self.inner.whiten(self.columns, fit))
        return residualize(self.inner.whiten(columns, fit), span)

    def counted(self) -> Array | bool:
        return self.inner.counted()

    def row_losses(self, fit: Fit) -> Array:
        return self.inner.row_losses(fit)
