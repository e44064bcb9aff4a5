"""White noise as some directions see it, without drawing a value for each row."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from ..arrays import Array, dot

# Eigenvalues of a Gram matrix below this share of the largest are rounding.
_LEAST_EIGENVALUE = 1e-11
# Series of one length ask for the same few sets of draws again and again.
_DRAWS_KEPT = 8


class Noise(NamedTuple):
    """The noise's inner products (directions, draws), and its mean square in each draw."""

    products: Array
    mean_squares: Array


@lru_cache(maxsize=_DRAWS_KEPT)
def _draws(n_draws: int, n_directions: int, df_unseen: float) -> tuple[Array, Array]:
    """Normal draws, and the sum of squares in the other dimensions."""
    rng = np.random.default_rng(0)
    normals = rng.standard_normal((n_draws, n_directions))
    return normals, 2 * rng.gamma(0 if np.isinf(df_unseen) else df_unseen / 2, size=n_draws)


def simulate_noise(directions: Array, df: float, n_draws: int) -> Noise:
    """Noise in `df` dimensions, among which are these directions (directions, rows).

    The draws are always the same, so that the same data give the same answer.
    """
    axes, lengths = _axes(directions, df)
    normals, unseen = _draws(n_draws, len(directions), df - len(lengths))
    # The symmetric root is the one that the order of the rows cannot change.
    seen = normals @ axes
    products = (axes * lengths) @ seen.T
    if np.isinf(df):
        return Noise(products, np.ones(n_draws))
    return Noise(products, (dot(seen, seen) + unseen) / df)


def _axes(directions: Array, most: float) -> tuple[Array, Array]:
    """The principal axes of the directions, one in each column, and the lengths along them."""
    if len(directions) <= most:  # none is left out, or rounding would decide how many are drawn
        sizes, axes = np.linalg.eigh(directions @ directions.T)
        return axes, np.sqrt(np.maximum(sizes, 0))
    is_wide = len(directions) < directions.shape[1]
    shorter = directions if is_wide else directions.T
    sizes, axes = np.linalg.eigh(shorter @ shorter.T)
    kept = (np.arange(len(sizes)) >= len(sizes) - most) & (sizes > _LEAST_EIGENVALUE * sizes[-1])
    lengths = np.sqrt(sizes[kept])
    return axes[:, kept] if is_wide else directions @ axes[:, kept] / lengths, lengths
