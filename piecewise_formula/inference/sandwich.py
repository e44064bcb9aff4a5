"""The bias-reduced sandwich of Bell and McCaffrey (2002), with its degrees of freedom.

A fit shrinks each residual by the root of 1 - leverage, which is undone here. Within a cluster,
the rows are first rotated so that each has a leverage of its own. That leaves at most as many of
them as there are columns, so nothing grows with the square of a cluster's size.

Columns are an orthonormal span, and a contrast is a *direction* of length 1 in it.
"""

from typing import NamedTuple

import numpy as np

from ..arrays import Array, dot, group_sums

# A row whose leverage is this near 1 is fitted exactly, so its residual tells nothing.
_FITTED_EXACTLY = 1e-8
# The degrees of freedom are lost to the units of high leverage. Those beyond this many, or below
# this leverage, are taken to share the rest of a contrast evenly.
_MOST_UNITS = 256
_LEAST_LEVERAGE = 1e-3
# Numbers in one batch of contrasts, so that the arrays stay in the cache.
_BATCH = 200_000


class _Rows(NamedTuple):
    """Rows (columns, rows) that are orthogonal within each unit, with their residuals and units."""

    span: Array
    residual: Array
    units: Array


def _rotated(span: Array, residual: Array, clusters: Array) -> _Rows:
    """Each cluster's rows along its singular directions. Clusters of one size go in one batch."""
    sizes = np.bincount(clusters)
    by_cluster = np.argsort(clusters, kind="stable")
    starts = np.cumsum(sizes) - sizes
    parts = []
    for size in np.unique(sizes[sizes > 0]):
        members = np.flatnonzero(sizes == size)
        rows = by_cluster[starts[members, None] + np.arange(size)]
        left, lengths, right = np.linalg.svd(span.T[rows], full_matrices=False)
        turned = (lengths[..., None] * right).reshape(-1, len(span)).T
        residuals = (residual[rows][:, None] @ left).ravel()
        parts.append((turned, residuals, np.repeat(members, lengths.shape[1])))
    return _Rows(*(np.concatenate(each, axis=-1) for each in zip(*parts, strict=True)))


class Sandwich:
    """The variance of contrasts when only different `clusters`, or rows, are independent."""

    def __init__(self, span: Array, residual: Array, clusters: Array | None) -> None:
        rows = _Rows(span, residual, np.arange(len(residual)))
        if clusters is not None:
            rows = _rotated(span, residual, clusters)
        leverages = dot(rows.span.T, rows.span.T)
        exact = leverages > 1 - _FITTED_EXACTLY
        unshrink = np.where(exact, np.inf, 1 - leverages) ** -0.5
        scores = rows.span * (rows.residual * unshrink)
        if clusters is not None:
            scores = group_sums(scores, rows.units)

        # Rows that are fitted exactly can only be given the variance of the others.
        self._pooled_df = max(len(residual) - len(span), 1)
        self._unseen = rows.span[:, exact]
        pooled = residual @ residual / self._pooled_df
        self.meat = scores @ scores.T + pooled * self._unseen @ self._unseen.T

        by_unit = np.bincount(rows.units, leverages * ~exact)
        leading = np.argsort(-by_unit, kind="stable")[:_MOST_UNITS]
        leading = leading[by_unit[leading] > _LEAST_LEVERAGE]
        self._n_others = max(len(by_unit) - len(leading), 1)
        kept = np.flatnonzero(np.isin(rows.units, leading) & ~exact)
        self._leading = rows.span[:, kept]
        self._unshrink = unshrink[kept]
        self._starts = np.flatnonzero(np.diff(rows.units[kept], prepend=-1))

    def variances(self, directions: Array) -> Array:
        return dot(directions @ self.meat, directions)

    def df(self, directions: Array) -> Array:
        """Satterthwaite's degrees of freedom, were the errors independent and of one variance."""
        n_batches = 1 + len(directions) * self._leading.size // _BATCH
        batches = np.array_split(directions, min(n_batches, max(len(directions), 1)))
        return 1 / np.concatenate([self._spread(batch) for batch in batches])

    def _spread(self, directions: Array) -> Array:
        """Half the variance of the sandwich: the sum of squared covariances of units' scores."""
        unseen = np.sum((directions @ self._unseen) ** 2, axis=1)
        influence = directions @ self._leading
        others = 1 - unseen - dot(influence, influence)
        spread = unseen**2 / self._pooled_df + others**2 / self._n_others
        if not len(self._starts):
            return spread
        own = np.add.reduceat(influence**2, self._starts, axis=1)
        # Two units' scores covary by the inner product of their pulls on the fit.
        pulls = (influence * self._unshrink)[:, None] * self._leading
        pulls = np.add.reduceat(pulls, self._starts, axis=2)
        with_itself = np.sum(np.sum(pulls**2, axis=1) ** 2, axis=1)
        if pulls.shape[1] > pulls.shape[2]:  # either product has the same sum of squares
            pulls = pulls.swapaxes(1, 2)
        all_pairs = np.sum((pulls @ pulls.swapaxes(1, 2)) ** 2, axis=(1, 2))
        return spread + dot(own, own) + all_pairs - with_itself
