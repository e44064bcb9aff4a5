"""A least-squares problem sorted by x, and its compression to a few rows."""

from dataclasses import dataclass, replace

import numpy as np
import scipy

from ..arrays import Array, coordinates, dot, inner_products, orthonormal, residualize
from ..objectives.least_squares import LeastSquares
from .cells import merge_cells
from .problem import Problem, SearchedTerm

# Away from a focus each cell is this much wider than the last, so a dozen span a factor of 500.
_GROWTH = 1.7
# Single values beside each edge and given knot, where a short segment can fit a few odd rows.
_EDGE_WINDOW = 3
# A cell takes two rows, so with fewer values in it than this, merging saves too little.
_LEAST_VALUES_PER_CELL = 4
# For this many cells even in rank there is one even in x, so that sparse stretches stay apart.
_CELLS_PER_EVEN_CUT = 4
# A column lies in a span if no more than this share of its squared length is left outside.
_IN_SPAN = 1e-20
# What is left of a correlation matrix below this is rounding.
_LEAST_PIVOT = 1e-14
# From this many rows, checking for a constant costs less than gathering it.
_SLOW_GATHER_ROWS = 5000


@dataclass(frozen=True, eq=False)
class SortedRows:
    """Rows in order of x, with the weights multiplied in and the fixed columns projected out.

    `span` is an orthonormal basis of the fixed columns, which are `fixed @ span`. The response is
    `explained @ span + residual`. With `has_level`, they hold the term's intercept. That is decided
    once, as merging rows blurs it.
    """

    term: SearchedTerm
    span: Array
    residual: Array
    fixed: Array
    explained: Array
    has_level: bool

    @classmethod
    def of(cls, fixed: Array, term: SearchedTerm, y: Array, weights: Array) -> SortedRows:
        """Sort and weight a least-squares problem. Rows without weight are left out."""
        order = term.order
        values = term.constraints.values
        root_weights = np.sqrt(_take(weights, order))
        x = values if len(order) == len(values) else term.x[order]
        term = replace(term, x=x, multipliers=_take(term.multipliers, order) * root_weights)
        fixed = _take(fixed, order)
        fixed *= root_weights
        span, _ = orthonormal(fixed)
        explained, residual = _regress(_take(y, order) * root_weights, span)
        has_level = in_span(term.multipliers, span)
        return cls(term, span, residual, coordinates(fixed, span), explained, has_level)

    @property
    def pin(self) -> Array:
        """The x, if there is any, at which the line must be 0."""
        zero_at = self.term.basis.zero_at
        return np.array([] if self.has_level or zero_at is None else [zero_at])

    def with_response(self, y: Array) -> SortedRows:
        """The same rows with another response, which is already sorted and weighted."""
        explained, residual = _regress(y, self.span)
        return replace(self, residual=residual, explained=explained)

    def problem(self) -> Problem:
        """An ordinary problem on these rows, with the parameters of the original."""
        y = self.explained @ self.span + self.residual
        return Problem(self.fixed @ self.span, [self.term], LeastSquares(y, np.ones(len(y))))

    def compress(self, cuts: Array) -> SortedRows:
        """Merge the rows between cuts, which are x values.

        The loss stays exact for knots at cuts, and close for knots elsewhere. A few last rows,
        on which the term is zero, keep the scatter within the cells.
        """
        x = self.term.x
        vectors = np.vstack([self.span, self.residual])
        starts = np.unique(np.append(0, np.searchsorted(x, cuts)))
        merged = merge_cells(x, self.term.multipliers, vectors, starts[starts < len(x)])
        n_extra = len(vectors)
        x = np.append(merged.x, np.full(n_extra, merged.x[-1]))
        multipliers = np.hstack([merged.multipliers, np.zeros((len(merged.multipliers), n_extra))])
        vectors = np.hstack([merged.vectors, _lost_scatter(vectors, merged.vectors)])
        term = replace(self.term, x=x, multipliers=multipliers)
        return replace(self, term=term, span=vectors[:-1], residual=vectors[-1])

    def exact_at(self, places: Array) -> SortedRows:
        """As few rows as keep the loss exact for knots at these places."""
        if len(self.residual) <= self.small(len(places)):
            return self
        on_place_goes_left = self.term.constraints.closed == "right"
        return self.compress(np.nextafter(places, np.inf) if on_place_goes_left else places)

    @staticmethod
    def small(n_cells: int) -> int:
        """The most values that are not worth merging into this many cells."""
        return _LEAST_VALUES_PER_CELL * n_cells

    def coarsen(self, n_cells: int, foci: Array, window: int = 4) -> SortedRows:
        """Compress to about `n_cells` even cells, which narrow toward the edges and the foci.

        On each side of a focus, `window` values stay single.
        """
        constraints = self.term.constraints
        values = constraints.values
        if len(values) <= self.small(n_cells):
            few_ties = len(self.residual) <= self.small(n_cells)
            return self if few_ties else self.compress(values)
        edges = np.append(constraints.limits, self.term.basis.knots)
        cell_size = len(values) / n_cells
        ranks = np.concatenate(
            [
                np.arange(n_cells) * len(values) // n_cells,
                _ranks_around(values.searchsorted(edges), _EDGE_WINDOW, cell_size),
                _ranks_around(values.searchsorted(foci), window, cell_size),
            ]
        )
        even_in_x = np.linspace(*constraints.limits, n_cells // _CELLS_PER_EVEN_CUT)
        return self.compress(np.append(values[ranks.clip(0, len(values) - 1)], even_in_x))


def in_span(columns: Array, span: Array) -> bool:
    """Whether an orthonormal span can stand in for these columns."""
    outside = residualize(columns, span)
    return bool((dot(outside, outside) <= _IN_SPAN * dot(columns, columns)).all())


def _regress(y: Array, span: Array) -> tuple[Array, Array]:
    """The coefficients of y on an orthonormal span, and the residual."""
    explained = span @ y
    return explained, y - np.dot(explained, span)


def _ranks_around(centres: Array, window: int, cell_size: float) -> Array:
    """Every rank within `window` of a centre, then ever wider steps out to about `cell_size`."""
    n_steps = np.log(2 + cell_size / window) / np.log(_GROWTH) + 1
    widening = window * _GROWTH ** np.arange(n_steps)
    distances = np.append(np.arange(window), widening.astype(int))
    return (centres[:, None] + np.append(-distances, distances + 1)).ravel()


def _lost_scatter(vectors: Array, merged: Array) -> Array:
    """Extra rows that give the merged vectors the inner products of the original ones."""
    gram = inner_products(vectors)
    norms = np.sqrt(np.where(gram.diagonal() > 0, gram.diagonal(), 1))
    lost = (gram - merged @ merged.T) / np.outer(norms, norms)
    # Cholesky's method with pivots stops where only rounding is left.
    factor, pivots, rank, _ = scipy.linalg.lapack.dpstrf(lost, tol=_LEAST_PIVOT, lower=True)
    root = np.zeros_like(lost)
    root[pivots - 1, :rank] = np.tril(factor)[:, :rank]
    return norms[:, None] * root


def _take(values: Array, order: Array) -> Array:
    """Rows in this order. Gathering is slow on large data, and most columns here are constant."""
    if len(order) > _SLOW_GATHER_ROWS and values.size and values.min() == values.max():
        return np.full((*values.shape[:-1], len(order)), values.flat[0])
    return np.take(values, order, axis=-1)
