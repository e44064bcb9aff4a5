"""A least-squares problem sorted by x, and its compression to a few rows."""

from dataclasses import dataclass, replace

import numpy as np

from ..arrays import Array, dot, orthonormal, residualize
from .objectives import LeastSquares
from .problem import Bend, Problem

_GROWTH = 1.7


@dataclass(frozen=True, eq=False)
class Rows:
    """Rows in order of x, with the weights multiplied in and the fixed columns projected out.

    The fixed columns are `fixed @ span`, and the response is `explained @ span + residual`.
    """

    bend: Bend
    span: Array
    residual: Array
    fixed: Array
    explained: Array

    @classmethod
    def of(cls, fixed: Array, bend: Bend, y: Array, weights: Array) -> "Rows":
        order = bend.order
        y, multipliers, fixed, weights = (_take(a, order) for a in (y, bend.multipliers, fixed, weights))
        root = np.sqrt(weights)
        x = bend.room.values if len(order) == len(bend.room.values) else bend.x[order]
        fixed *= root
        span = orthonormal(fixed)[0]
        unsolved = cls(replace(bend, x=x, multipliers=multipliers * root), span, y, fixed @ span.T, y[:0])
        return unsolved.with_response(y * root)

    def with_response(self, y: Array) -> "Rows":
        explained = self.span @ y
        return replace(self, residual=y - np.dot(explained, self.span), explained=explained)

    def problem(self) -> Problem:
        y = self.explained @ self.span + self.residual
        return Problem(self.fixed @ self.span, [self.bend], LeastSquares(y, np.ones(len(y))))

    def spans(self, columns: Array) -> bool:
        """Whether the fixed columns can stand in for these."""
        left = residualize(columns, self.span)
        return bool((dot(left, left) <= 1e-20 * dot(columns, columns)).all())

    def compress(self, cuts: Array) -> "Rows":
        """Replace the rows between cuts, which are x values, by two for each pattern of multipliers.

        The two match the mean and spread of x and the cell's regression on it. So the loss is exact
        for knots at cuts, and close for knots elsewhere. A few last rows keep the scatter in the cells.
        """
        x, multipliers = self.bend.x, self.bend.multipliers
        vectors = np.vstack([self.span, self.residual])
        gram = vectors @ vectors.T
        starts = np.unique(np.append(0, np.searchsorted(x, cuts)))
        starts, loading, patterns = starts[starts < len(x)], multipliers[0], None
        if len(multipliers) > 1:
            loading = np.sqrt((multipliers**2).sum(axis=0))
            patterns = multipliers / np.where(loading > 0, loading, 1)
            kinds = np.unique(
                (np.sqrt(np.arange(len(patterns)) + np.pi) @ patterns).round(11), return_inverse=True
            )[1]
            keys = np.repeat(np.arange(len(starts)), np.diff(starts, append=len(x))) * len(x) + kinds
            order = np.argsort(keys, kind="stable")
            starts = np.flatnonzero(np.diff(keys[order], prepend=-1))
            x, loading, vectors, patterns = (
                x[order],
                loading[order],
                vectors[:, order],
                patterns[:, order[starts]],
            )

        def total(values: Array) -> Array:
            return np.add.reduceat(values, starts, axis=-1)

        sizes = np.diff(starts, append=len(x))
        offset = x - np.repeat(x[starts], sizes)
        tilted = loading * offset
        mass = np.maximum(total(loading**2), 1e-300)
        mean = total(loading * tilted) / mass
        spread = np.sqrt(np.maximum(total(tilted**2) / mass - mean**2, 0))
        level = total(vectors * loading) / mass
        wide = spread > 1e-7 * mean
        rise = (total(vectors * tilted) / mass - level * mean) * wide / np.where(wide, spread, 1)
        # Each cell gives a left row, and a right one if it has any width.
        cell = np.r_[np.arange(len(starts)), np.flatnonzero(wide)]
        side = np.r_[-1.0 * wide, np.ones(wide.sum())]
        new_x = np.clip(
            x[starts][cell] + mean[cell] + side * spread[cell], x[starts][cell], x[starts + sizes - 1][cell]
        )
        order = np.argsort(new_x, kind="stable")
        cell, side, new_x = cell[order], side[order], new_x[order]
        root = np.sqrt(mass / (1 + wide))[cell]
        vectors = (level[:, cell] + side * rise[:, cell]) * root
        norms = np.sqrt(np.where(gram.diagonal() > 0, gram.diagonal(), 1))
        sizes, directions = np.linalg.eigh((gram - vectors @ vectors.T) / np.outer(norms, norms))
        scatter = norms[:, None] * (directions * np.sqrt(np.where(sizes > 1e-14, sizes, 0))) @ directions.T
        vectors = np.hstack([vectors, scatter])
        multipliers = np.pad(
            root * (np.ones((1, 1)) if patterns is None else patterns[:, cell]), [(0, 0), (0, len(gram))]
        )
        bend = replace(self.bend, x=np.pad(new_x, (0, len(gram)), "edge"), multipliers=multipliers)
        return replace(self, bend=bend, span=vectors[:-1], residual=vectors[-1])

    @staticmethod
    def small(n_cells: int) -> int:
        """The most distinct values that are not worth merging into this many cells."""
        return 4 * n_cells

    def zoom(self, n_cells: int, foci: Array, window: int = 4) -> "Rows":
        """Compress to even cells that narrow toward the edges, and to a window of single values at the foci."""
        room = self.bend.room
        n = len(room.values)
        if n <= self.small(n_cells):
            return self if len(self.residual) <= self.small(n_cells) else self.compress(room.values)

        def around(places: Array, width: int) -> Array:
            widening = width * _GROWTH ** np.arange(np.log(2 + n / n_cells / width) / np.log(_GROWTH) + 1)
            steps = np.append(np.arange(width), widening.astype(int))
            return (np.searchsorted(room.values, places)[:, None] + np.append(-steps, steps + 1)).ravel()

        edges = around(np.append(room.limits, self.bend.basis.knots), 3)
        ranks = np.concatenate([np.arange(n_cells) * n // n_cells, edges, around(foci, window)])
        even = np.linspace(*room.limits, n_cells // 4)  # keeps sparse stretches of x from merging
        return self.compress(np.append(room.values[ranks.clip(0, n - 1)], even))


def _take(values: Array, order: Array) -> Array:
    """Rows in this order. Gathering is slow on large data, and most columns here are constant."""
    if len(order) > 5000 and values.size and values.min() == values.max():
        return np.full((*values.shape[:-1], len(order)), values.flat[0])
    return np.take(values, order, axis=-1)
