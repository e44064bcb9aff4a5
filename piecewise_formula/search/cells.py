"""Two rows that stand in for a whole cell of x.

Where no knot lies inside a cell, every fit is a straight line across it. Least squares then needs
only the cell's weight, the mean and variance of its x, and each column's regression on x. Two rows
can match all of these, as in a two-point Gaussian quadrature.
"""

from typing import NamedTuple

import numpy as np

from ..arrays import Array, fingerprint

# Keeps a cell whose multipliers are all zero from dividing by zero.
_LEAST_WEIGHT = 1e-300
# A variance below this share of the squared mean is rounding: the cell has a single x value.
_LEAST_VARIANCE = 1e-12
# Patterns of multipliers that agree to this many decimals are the same.
_PATTERN_DECIMALS = 11


class MergedRows(NamedTuple):
    """Rows in order of x, with the term's multipliers and any other vectors on them."""

    x: Array
    multipliers: Array
    vectors: Array


class _Cells(NamedTuple):
    """Cells in which the multipliers are one pattern, times a loading for each row.

    The rows must be put in `order`, and the cells then begin at `starts`.
    """

    order: Array | slice
    starts: Array
    loading: Array
    patterns: Array


def merge_cells(x: Array, multipliers: Array, vectors: Array, starts: Array) -> MergedRows:
    """Two rows for each cell and pattern of multipliers, or one where x does not vary.

    The cells begin at the sorted rows `starts`, and `vectors` is shaped (vectors, rows).
    """
    cells = _split_by_pattern(multipliers, starts)
    x = x[cells.order]
    vectors = vectors[:, cells.order]
    loading = cells.loading[cells.order]
    stops = np.append(cells.starts[1:], len(x))
    low, high = x[cells.starts], x[stops - 1]

    def total(values: Array) -> Array:
        return np.add.reduceat(values, cells.starts, axis=-1)

    # Measuring x from the start of its own cell keeps the digits of a narrow one.
    loaded_x = loading * (x - np.repeat(low, stops - cells.starts))
    weight = np.maximum(total(loading**2), _LEAST_WEIGHT)
    mean = total(loading * loaded_x) / weight
    variance = total(loaded_x**2) / weight - mean**2
    wide = variance > _LEAST_VARIANCE * mean**2
    level = total(vectors * loading) / weight
    slope = (total(vectors * loaded_x) / weight - level * mean) / np.where(wide, variance, np.inf)

    cell, offset, share = _quadrature(mean, variance, high - low, wide)
    new_x = np.clip(low[cell] + (mean[cell] + offset), low[cell], high[cell])
    order = np.argsort(new_x, kind="stable")
    root_weight = np.sqrt(weight[cell] * share)[order]
    cell = cell[order]
    on_the_line = level[:, cell] + offset[order] * slope[:, cell]
    return MergedRows(
        new_x[order], root_weight * cells.patterns[:, cell], on_the_line * root_weight
    )


def _quadrature(mean: Array, variance: Array, width: Array, wide: Array) -> tuple[Array, ...]:
    """For each new row: its cell, its distance from the cell's mean, and its share of the weight.

    A `wide` cell's two rows lie a standard deviation either side of the mean, or less evenly where
    that would be outside the cell.
    """
    variance = variance[wide]
    below = np.zeros(len(mean))
    below[wide] = np.clip(np.sqrt(variance), variance / (width - mean)[wide], mean[wide])
    above = variance / below[wide]
    lower_share = np.ones(len(mean))
    lower_share[wide] = above / (above + below[wide])
    cell = np.append(np.arange(len(mean)), np.flatnonzero(wide))
    return cell, np.append(-below, above), np.append(lower_share, 1 - lower_share[wide])


def _split_by_pattern(multipliers: Array, starts: Array) -> _Cells:
    """Split the cells further, as by group, until each has one pattern of multipliers."""
    if len(multipliers) == 1:
        return _Cells(slice(None), starts, multipliers[0], np.ones((1, len(starts))))
    n_rows = multipliers.shape[1]
    loading = np.sqrt((multipliers**2).sum(axis=0))
    patterns = multipliers / np.where(loading > 0, loading, 1)
    _, pattern = np.unique(fingerprint(patterns.T).round(_PATTERN_DECIMALS), return_inverse=True)
    cell = np.repeat(np.arange(len(starts)), np.diff(starts, append=n_rows))
    keys = cell * n_rows + pattern
    order = np.argsort(keys, kind="stable")
    starts = np.flatnonzero(np.diff(keys[order], prepend=-1))
    return _Cells(order, starts, loading, patterns[:, order[starts]])
