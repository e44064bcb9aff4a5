"""Least squares at many sets of knots at once, beside columns that they all share."""

from typing import NamedTuple

import numpy as np

from ..arrays import Array, dot, orthonormal, residualize

# A ridge of this share of each column's length. It changes nothing that the data determine, and
# gives whatever they do not a huge variance.
_RIDGE = 1e-10


class Batch(NamedTuple):
    """For each set: its loss, its parameters, and a root of its covariance at unit dispersion.

    The parameters are those of the fixed columns, then the set's own, then its extra ones. To the
    square of each root, that of the fixed columns' own must be added.
    """

    losses: Array
    params: Array
    roots: Array


class SharedColumns:
    """A whitened response and its fixed columns. `root` is that of their covariance."""

    def __init__(self, fixed: Array, y: Array) -> None:
        self.span, self.root = orthonormal(fixed)
        self.explained = self.span @ y
        self.residual = residualize(y, self.span)

    def solve(self, own: Array, extra: Array, longest: Array) -> Batch:
        """Fit each set's `own` columns, shaped (sets, columns, rows).

        The `extra` columns only widen the covariance. Each is left out if it is zero, or if its
        coefficient's standard error would be above `longest` (sets, columns).
        """
        n_own = own.shape[1]
        columns = np.concatenate([own, extra], axis=1)
        width = columns.shape[1]
        triangles, loadings = self._triangles(columns)
        used = np.ones((len(columns), width), bool)
        used[:, n_own:] = np.abs(triangles.diagonal(0, 1, 2)[:, n_own:width]) * longest > 1
        used[:, n_own:] &= extra.any(axis=2)
        if columns[~used].any():
            triangles, loadings = self._triangles(columns * used[..., None])

        inverses = np.linalg.inv(triangles[:, :width, :width])
        params = (inverses[:, :, :n_own] @ triangles[:, :n_own, width:])[..., 0]
        left = triangles[:, n_own:, width]
        roots = inverses.swapaxes(1, 2) * used[..., None] * used[:, None]
        fixed_params = (self.explained - (params[:, None] @ loadings)[:, 0]) @ self.root
        fixed_roots = -roots @ loadings @ self.root
        return Batch(
            losses=dot(left, left),
            params=np.hstack([fixed_params, params]),
            roots=np.concatenate([fixed_roots, roots], axis=2),
        )

    def _triangles(self, columns: Array) -> tuple[Array, Array]:
        """For each set the R of its columns and the response, and their loadings on the span."""
        n_sets, width, n_rows = columns.shape
        flat = columns.reshape(-1, n_rows)
        loadings = flat @ self.span.T
        lengths = np.sqrt(dot(columns, columns))
        stacked = np.zeros((n_sets, width + 1, n_rows + width))
        stacked[:, :width, :n_rows] = (flat - np.dot(loadings, self.span)).reshape(columns.shape)
        stacked[:, :width, n_rows:] = (
            _RIDGE * np.where(lengths, lengths, 1)[..., None] * np.eye(width)
        )
        stacked[:, width, :n_rows] = self.residual
        triangles = np.asarray(np.linalg.qr(stacked.swapaxes(1, 2), mode="r"))
        return triangles, loadings.reshape(n_sets, width, len(self.span))
