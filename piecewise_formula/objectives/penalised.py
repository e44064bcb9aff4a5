"""Ridge and lasso, on a problem whose size does not depend on the number of rows."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import scipy

from ..arrays import Array, dot, orthonormal, residualize

# Plain GCV now and then follows the noise. Kim and Gu (2004) count each degree of freedom as 1.4.
_DF_COST = 1.4
# What is left of a vector after a projection is rounding, if it is below this share of its length.
_ROUNDING = 1e-12
# Knots in a gap of x can trade places at no cost. This trace of ridge makes the lasso unique.
_TIE_BREAKER = 1e-6
# The strengths to try, relative to the data's own: from a straight line to all but no penalty.
_RIDGE_GRID = np.logspace(3, -14, 341)
_LASSO_GRID = np.logspace(0.001, -8, 81)
# Once a fit has twice the best one's degrees of freedom and this many more, GCV only rises.
_HOPELESS_DF = 30
# A weaker penalty must beat a stronger one by more than rounding.
_REAL_GAIN = 1e-9


class Shrunk(NamedTuple):
    """The penalised coefficients, and the whole fit's effective degrees of freedom and squares.

    The `free` coefficients are None if they are simply the best beside the others.
    """

    changes: Array
    df: float
    rss: float
    free: Array | None = None


class _Decomposed(NamedTuple):
    """The columns' singular directions and values, and y in those coordinates."""

    directions: Array
    sizes: Array
    y: Array


@dataclass(frozen=True, eq=False)
class Penalised:
    """RSS / (2 n_rows) + strength * penalty, with `n_free` unpenalised columns projected out."""

    columns: Array
    y: Array
    n_rows: int
    n_free: int

    @classmethod
    def of(cls, free: Array, penalised: Array, y: Array, n_rows: int) -> Penalised:
        span = orthonormal(free)[0]
        both = np.vstack([penalised, y])
        left = residualize(both, span)
        left[dot(left, left) <= _ROUNDING**2 * dot(both, both)] = 0
        return cls(left[:-1], left[-1], n_rows, len(span))

    @cached_property
    def _decomposed(self) -> _Decomposed:
        left, sizes, right = np.linalg.svd(self.columns, full_matrices=False)
        kept = sizes > _ROUNDING * sizes.max(initial=0)
        return _Decomposed(left[:, kept], sizes[kept], right[kept] @ self.y)

    def solve(self, penalty: str, strength: float) -> Shrunk:
        return (
            self._ridge(strength) if penalty == "ridge" or not strength else self._lasso(strength)
        )

    def _ridge(self, strength: float) -> Shrunk:
        directions, sizes, y = self._decomposed
        shrinkage = sizes / (sizes**2 + self.n_rows * strength)
        return self._shrunk(directions @ (shrinkage * y), float(shrinkage @ sizes))

    def _shrunk(self, changes: Array, df: float) -> Shrunk:
        residual = self.y - changes @ self.columns
        return Shrunk(changes, self.n_free + df, float(residual @ residual))

    def _lasso(self, strength: float) -> Shrunk:
        """The dual is the point of a polytope nearest to y, which is one non-negative regression.

        See Lawson and Hanson (1974) on least distance programming.
        """
        directions, sizes, y = self._decomposed
        count = len(self.columns)
        y_size = np.linalg.norm(y)
        if y_size == 0:
            return self._shrunk(np.zeros(count), 0)
        columns = np.vstack([(directions * sizes).T / sizes[0], _TIE_BREAKER * np.eye(count)])
        pull = columns[: len(y)].T @ y / y_size
        bound = self.n_rows * strength / y_size / sizes[0]
        system = np.vstack([np.hstack([columns, -columns]), np.r_[pull - bound, -pull - bound]])
        target = np.append(np.zeros(len(columns)), 1)
        weights = scipy.optimize.nnls(system, target, maxiter=100 * count)[0]
        changes = (weights[:count] - weights[count:]) / (1 - system[-1] @ weights)
        active = self.columns[changes != 0]
        return self._shrunk(changes * y_size / sizes[0], len(orthonormal(active)[0]))

    def best_strength(self, penalty: str) -> float:
        """By generalised cross-validation, on a grid that scales with the data."""
        sizes = self._decomposed.sizes
        if not len(sizes) or not self.y.any():
            return 1.0
        if penalty == "ridge":
            grid = sizes[0] ** 2 * _RIDGE_GRID / self.n_rows
        else:
            grid = np.abs(self.columns @ self.y).max() * _LASSO_GRID / self.n_rows
        best = grid[0]
        best_score = best_df = np.inf
        for strength in grid:
            _, df, rss, _ = self.solve(penalty, strength)
            df_left = self.n_rows - self.n_free - _DF_COST * (df - self.n_free)
            if df_left <= 0 or df > 2 * best_df + _HOPELESS_DF:
                break
            score = rss / df_left**2
            if score < best_score * (1 - _REAL_GAIN):
                best = strength
                best_score = score
                best_df = df
        return float(best)
