"""White noise as some directions see it, without drawing a value for each row."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from ..arrays import Array, dot

# Eigenvalues of a Gram matrix below this share of the largest are rounding.
_LEAST_EIGENVALUE = 1e-11
# Series of one length ask for the same few sets of draws again and again.
_DRAWS_KEPT = 4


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
    sizes, axes = np.linalg.eigh(directions @ directions.T)
    sizes = np.maximum(sizes, 0)
    # Axes are left out only if they must be, or else rounding would decide how many are drawn.
    kept = np.arange(len(sizes)) >= len(sizes) - df
    if not kept.all():
        kept &= sizes > _LEAST_EIGENVALUE * sizes[-1]
    normals, unseen = _draws(n_draws, len(directions), df - kept.sum())
    # The symmetric root is the one that the order of the rows cannot change.
    seen = normals @ axes[:, kept]
    products = (axes[:, kept] * np.sqrt(sizes[kept])) @ seen.T
    if np.isinf(df):
        return Noise(products, np.ones(n_draws))
    return Noise(products, (dot(seen, seen) + unseen) / df)
