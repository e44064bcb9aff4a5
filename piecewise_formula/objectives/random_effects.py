"""The random columns of a mixed model, group by group. mixed.py explains Q, R and F."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import scipy

from ..arrays import Array, SparseArray, orthonormal

# The gradient vanishes where a standard deviation is zero, so no search may start nearer.
_LEAST_START = 0.05


class RandomColumns(NamedTuple):
    """One group's rows and random columns.

    `correlated` has the same columns in every group. Each of `components` holds columns whose
    effects are independent and share one variance.
    """

    rows: Array
    correlated: Array
    components: Sequence[Array]


@dataclass(frozen=True, eq=False)
class RandomEffects:
    """Every group's Q and R, padded with zeros to one size.

    The columns are standardised by `mix` and `sizes`, so that all parameters are of order 1.
    `pattern` gives for each entry of F the position of its parameter, or -1 where it is zero.
    """

    directions: SparseArray
    triangles: Array
    pattern: Array
    mix: Array
    sizes: Array

    @classmethod
    def of(cls, groups: Sequence[RandomColumns]) -> RandomEffects:
        stacked = np.vstack([group.correlated for group in groups])
        n_rows = len(stacked)
        mix = orthonormal(stacked.T)[1] * np.sqrt(n_rows)
        by_component = list(zip(*(group.components for group in groups), strict=True))
        sizes = np.sqrt([sum(np.sum(z**2) for z in each) / n_rows for each in by_component])
        widths = [max(z.shape[1] for z in each) for each in by_component]
        starts = np.cumsum([len(mix), *widths])
        depth = min(starts[-1], max(len(group.rows) for group in groups))

        triangles = np.zeros((len(groups), depth, starts[-1]))
        blocks = []
        for triangle, group in zip(triangles, groups, strict=True):
            columns = np.zeros((len(group.rows), starts[-1]))
            columns[:, : len(mix)] = group.correlated @ mix.T
            for start, size, z in zip(starts, sizes, group.components, strict=False):
                columns[:, start : start + z.shape[1]] = z / size
            q, r = np.linalg.qr(columns)
            triangle[: len(r)] = r
            blocks.append(np.vstack([q.T, np.zeros((depth - len(r), len(q)))]))
        unsorted = np.argsort(np.concatenate([group.rows for group in groups]))
        blocks[0] = scipy.sparse.coo_array(blocks[0])  # which makes the whole a sparse array
        directions = scipy.sparse.block_diag(blocks, "csr")[:, unsorted]

        pattern = np.full((starts[-1], starts[-1]), -1)
        lower = np.tril_indices(len(mix))
        pattern[lower] = np.arange(len(lower[0]))
        own = np.arange(len(mix), starts[-1])
        pattern[own, own] = len(lower[0]) + np.repeat(np.arange(len(widths)), widths)
        return cls(directions, triangles, pattern, mix, sizes)

    def of_groups(self, groups: Array, rows: Array) -> RandomEffects:
        """Those of some groups, which have these rows."""
        depth = self.triangles.shape[1]
        directions = self.directions[(depth * groups[:, None] + np.arange(depth)).ravel()][:, rows]
        return replace(self, directions=directions, triangles=self.triangles[groups])

    def factor(self, theta: Array) -> Array:
        return np.append(theta, 0)[self.pattern]

    def project(self, columns: Array) -> Array:
        """The columns' coordinates in each group's directions, shaped (groups, depth, columns)."""
        return (self.directions @ columns.T).reshape(*self.triangles.shape[:2], len(columns))

    def covariances(self, theta: Array) -> Array:
        """I + R F F' R' for each group."""
        loadings = self.triangles @ self.factor(theta)
        return loadings @ loadings.swapaxes(1, 2) + np.eye(loadings.shape[1])

    def whiten(self, columns: Array, theta: Array) -> Array:
        """The columns times the inverse symmetric root of the errors' relative covariance."""
        variances, axes = np.linalg.eigh(self.covariances(theta))
        shrink = (axes * (variances**-0.5 - 1)[:, None]) @ axes.swapaxes(1, 2)
        change = (shrink @ self.project(columns)).reshape(self.directions.shape[0], len(columns))
        return columns + (self.directions.T @ change).T

    def start(self, theta: Array | None) -> Array:
        """Where to start a search: near `theta`, or else with every variance like the errors'."""
        start = np.zeros(self.pattern.max() + 1) if theta is None else theta.copy()
        own = self.pattern.diagonal()
        sizes = abs(start[own]).clip(min=_LEAST_START)
        start[own] = np.copysign(sizes, start[own])
        if theta is None:
            start[own] = 1
        return start

    def relative_variances(self, theta: Array) -> tuple[Array, Array]:
        """In the columns' own units: the correlated effects' covariance, and the variances."""
        n_correlated = len(self.mix)
        root = self.mix.T @ self.factor(theta)[:n_correlated, :n_correlated]
        return root @ root.T, (theta[len(theta) - len(self.sizes) :] / self.sizes) ** 2
