"""A least-squares problem sorted by x, and its compression to a few rows."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..arrays import Array, dot, fingerprint, orthonormal, residualize
from ..objectives.least_squares import LeastSquares
from .problem import Problem, SearchedTerm

_GROWTH = 1.7


@dataclass(frozen=True, eq=False)
class SortedRows:
    """Rows in order of x, with the weights multiplied in and the fixed columns projected out.

    The fixed columns are `fixed @ span`, and the response is `explained @ span + residual`.
    """

    term: SearchedTerm
    span: Array
    residual: Array
    fixed: Array
    explained: Array

    @classmethod
    def of(cls, fixed: Array, term: SearchedTerm, y: Array, weights: Array) -> "SortedRows":
        order = term.order
        y, multipliers, fixed, weights = (_take(a, order) for a in (y, term.multipliers, fixed, weights))
        root = np.sqrt(weights)
        x = term.constraints.values if len(order) == len(term.constraints.values) else term.x[order]
        fixed *= root
        span = orthonormal(fixed)[0]
        unsolved = cls(replace(term, x=x, multipliers=multipliers * root), span, y, fixed @ span.T, y[:0])
        return unsolved.with_response(y * root)

    def with_response(self, y: Array) -> "SortedRows":
        explained = self.span @ y
        return replace(self, residual=y - np.dot(explained, self.span), explained=explained)

    def problem(self) -> Problem:
        y = self.explained @ self.span + self.residual
        return Problem(self.fixed @ self.span, [self.term], LeastSquares(y, np.ones(len(y))))

    def spans(self, columns: Array) -> bool:
        """Whether the fixed columns can stand in for these."""
        left = residualize(columns, self.span)
        return bool((dot(left, left) <= 1e-20 * dot(columns, columns)).all())

    def compress(self, cuts: Array) -> "SortedRows":
        """Replace the rows between cuts, which are x values, by two for each pattern of multipliers.

        The two match the mean and variance of x and the cell's regression on it. So the loss is exact
        for knots at cuts, and close for knots elsewhere. A few last rows keep the scatter in the cells.
        """
        vectors = np.vstack([self.span, self.residual])
        starts = np.unique(np.append(0, np.searchsorted(self.term.x, cuts)))
        order, starts, loading, patterns = _by_pattern(self.term.multipliers, starts[starts < len(self.term.x)])
        cell, x, root, merged = _two_rows_each(self.term.x[order], loading[order], vectors[:, order], starts)
        gram = vectors @ vectors.T
        norms = np.sqrt(np.where(gram.diagonal() > 0, gram.diagonal(), 1))
        sizes, directions = np.linalg.eigh((gram - merged @ merged.T) / np.outer(norms, norms))
        scatter = norms[:, None] * (directions * np.sqrt(np.where(sizes > 1e-14, sizes, 0))) @ directions.T
        merged = np.hstack([merged, scatter])
        multipliers = np.hstack([root * patterns[:, cell], np.zeros((len(patterns), len(gram)))])
        term = replace(self.term, x=np.append(x, [x[-1]] * len(gram)), multipliers=multipliers)
        return replace(self, term=term, span=merged[:-1], residual=merged[-1])

    @staticmethod
    def small(n_cells: int) -> int:
        """The most distinct values that are not worth merging into this many cells."""
        return 4 * n_cells

    def coarsen(self, n_cells: int, foci: Array, window: int = 4) -> "SortedRows":
        """Compress to even cells that narrow toward the edges, and to a window of single values at the foci."""
        room = self.term.constraints
        n = len(room.values)
        if n <= self.small(n_cells):
            return self if len(self.residual) <= self.small(n_cells) else self.compress(room.values)

        def around(places: Array, width: int) -> Array:
            widening = width * _GROWTH ** np.arange(np.log(2 + n / n_cells / width) / np.log(_GROWTH) + 1)
            steps = np.append(np.arange(width), widening.astype(int))
            return (np.searchsorted(room.values, places)[:, None] + np.append(-steps, steps + 1)).ravel()

        edges = around(np.append(room.limits, self.term.basis.knots), 3)
        ranks = np.concatenate([np.arange(n_cells) * n // n_cells, edges, around(foci, window)])
        even = np.linspace(*room.limits, n_cells // 4)  # keeps sparse stretches of x from merging
        return self.compress(np.append(room.values[ranks.clip(0, n - 1)], even))


def _by_pattern(multipliers: Array, starts: Array) -> tuple[Any, Array, Array, Array]:
    """Split cells until the multipliers in each are one pattern, times a loading for each row.

    Returns the rows' new order, the cells' starts in it, the loadings, and each cell's pattern.
    """
    n_rows = multipliers.shape[1]
    if len(multipliers) == 1:
        return slice(None), starts, multipliers[0], np.ones((1, len(starts)))
    loading = np.sqrt((multipliers**2).sum(axis=0))
    patterns = multipliers / np.where(loading > 0, loading, 1)
    kinds = np.unique(fingerprint(patterns.T).round(11), return_inverse=True)[1]
    keys = np.repeat(np.arange(len(starts)), np.diff(starts, append=n_rows)) * n_rows + kinds
    order = np.argsort(keys, kind="stable")
    starts = np.flatnonzero(np.diff(keys[order], prepend=-1))
    return order, starts, loading, patterns[:, order[starts]]


def _two_rows_each(x: Array, loading: Array, vectors: Array, starts: Array) -> tuple[Array, Array, Array, Array]:
    """In order of x, the new rows' cells, x values, loadings and vectors. A cell with one x value gets one row."""

    def total(values: Array) -> Array:
        return np.add.reduceat(values, starts, axis=-1)

    stops = np.append(starts[1:], len(x))
    tilted = loading * (x - np.repeat(x[starts], stops - starts))
    mass = np.maximum(total(loading**2), 1e-300)
    mean = total(loading * tilted) / mass
    variance = total(tilted**2) / mass - mean**2
    wide = variance > 1e-12 * mean**2
    level = total(vectors * loading) / mass
    slope = (total(vectors * tilted) / mass - level * mean) / np.where(wide, variance, np.inf)
    # The rows lie a standard deviation from the mean, or less evenly where that would be outside the cell.
    below, share = np.zeros(len(starts)), np.ones(len(starts))
    variance, room_above = variance[wide], (x[stops - 1] - x[starts] - mean)[wide]
    below[wide] = np.clip(np.sqrt(variance), variance / room_above, mean[wide])
    above = variance / below[wide]
    share[wide] = above / (above + below[wide])
    cell = np.append(np.arange(len(starts)), np.flatnonzero(wide))
    offset, share = np.append(-below, above), np.append(share, 1 - share[wide])
    places = np.clip(x[starts][cell] + (mean[cell] + offset), x[starts][cell], x[stops - 1][cell])
    order = np.argsort(places, kind="stable")
    cell, root = cell[order], np.sqrt(mass[cell] * share)[order]
    return cell, places[order], root, (level[:, cell] + offset[order] * slope[:, cell]) * root


def _take(values: Array, order: Array) -> Array:
    """Rows in this order. Gathering is slow on large data, and most columns here are constant."""
    if len(order) > 5000 and values.size and values.min() == values.max():
        return np.full((*values.shape[:-1], len(order)), values.flat[0])
    return np.take(values, order, axis=-1)
