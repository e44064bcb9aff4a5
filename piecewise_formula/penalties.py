"""Ridge and lasso, on a problem whose size does not depend on the number of rows."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import scipy

from .arrays import Array, dot, orthonormal, residualize

# Plain GCV now and then follows the noise. Kim and Gu (2004) count each degree of freedom as 1.4.
_DF_COST = 1.4


class Solution(NamedTuple):
    changes: Array
    df: float


@dataclass(frozen=True, eq=False)
class Penalised:
    """Minimise RSS / (2 n_rows) + strength * penalty(changes), with the unpenalised columns projected out."""

    columns: Array
    y: Array
    n_rows: int
    n_free: int

    @classmethod
    def of(cls, free: Array, penalised: Array, y: Array, n_rows: int) -> "Penalised":
        span = orthonormal(free)[0]
        columns, rest = residualize(penalised, span), residualize(y, span)
        columns[dot(columns, columns) <= 1e-24 * dot(penalised, penalised)] = 0
        return cls(columns, rest * (rest @ rest > 1e-26 * (y @ y)), n_rows, len(span))

    @cached_property
    def _svd(self) -> tuple[Array, Array, Array]:
        left, sizes, right = np.linalg.svd(self.columns, full_matrices=False)
        kept = sizes > 1e-12 * sizes.max(initial=0)
        return left[:, kept], sizes[kept], right[kept] @ self.y

    def ridge(self, strength: float) -> Solution:
        directions, sizes, y = self._svd
        shrunk = sizes / (sizes**2 + self.n_rows * strength)
        return Solution(directions @ (shrunk * y), self.n_free + float(shrunk @ sizes))

    def lasso(self, strength: float) -> Solution:
        """The dual is the point of a polytope nearest to y, which one NNLS call finds (Lawson and Hanson)."""
        directions, sizes, y = self._svd
        size, count = np.linalg.norm(y), len(self.columns)
        if strength == 0:
            return self.ridge(0)
        if size == 0:
            return Solution(np.zeros(count), self.n_free)
        # Knots in a gap of x can trade places at no cost. A trace of ridge makes the answer unique.
        columns = np.vstack([(directions * sizes).T, 1e-6 * sizes[0] * np.eye(count)]) / sizes[0]
        pull, bound = columns[: len(y)].T @ y / size, self.n_rows * strength / size / sizes[0]
        system = np.vstack([np.hstack([columns, -columns]), np.r_[pull - bound, -pull - bound]])
        target = np.append(np.zeros(len(columns)), 1)
        weights = scipy.optimize.nnls(system, target, maxiter=100 * count)[0]
        changes = (weights[:count] - weights[count:]) / (1 - system[-1] @ weights) * size / sizes[0]
        active = self.columns[changes != 0]
        return Solution(changes, self.n_free + len(orthonormal(active)[0]))

    def rss(self, solution: Solution) -> float:
        return float(np.sum((self.y - solution.changes @ self.columns) ** 2))

    def best_strength(self, penalty: str) -> float:
        """By generalised cross-validation, on a grid that scales with the data."""
        sizes = self._svd[1]
        if not len(sizes) or not self.y.any():
            return 1.0
        if penalty == "ridge":
            grid = sizes[0] ** 2 * np.logspace(3, -14, 341) / self.n_rows
        else:
            grid = np.abs(self.columns @ self.y).max() * np.logspace(0.001, -8, 81) / self.n_rows
        best, least, df_at_best = grid[0], np.inf, np.inf
        for strength in grid:
            solution = getattr(self, penalty)(strength)
            left = self.n_rows - self.n_free - _DF_COST * (solution.df - self.n_free)
            if left <= 0 or solution.df > 2 * df_at_best + 30:
                break
            if (score := self.rss(solution) / left**2) < least * (1 - 1e-9):
                best, least, df_at_best = strength, score, solution.df
        return float(best)
