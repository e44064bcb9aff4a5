"""An orthonormal basis of the fixed columns, found quickly where most of them are dummies.

Columns that share no rows are orthogonal as they stand. So the dummies of one factor need only be
scaled, and just the other columns go through a QR decomposition.
"""

from typing import NamedTuple

import numpy as np
import scipy

from ..arrays import RANK_TOLERANCE, Array, dot, orthonormal

# With fewer columns, a plain decomposition is as quick.
_MANY_COLUMNS = 30


class Span(NamedTuple):
    """An orthonormal `basis`, in which the columns are `coordinates @ basis`."""

    basis: Array
    coordinates: Array


def span_of(columns: Array) -> Span:
    """The span of the columns. Those that add nothing are left out of the basis."""
    disjoint = _disjoint(columns) if len(columns) >= _MANY_COLUMNS else np.zeros(0, bool)
    if disjoint.sum() < _MANY_COLUMNS:
        basis, _ = orthonormal(columns)
        return Span(basis, columns @ basis.T)
    lengths = np.sqrt(dot(columns, columns))
    dummies = columns[disjoint] / lengths[disjoint, None]
    sparse = scipy.sparse.csr_array(dummies)
    others = columns[~disjoint]
    left = others
    for _ in range(2):  # twice, to stay orthogonal where little is left
        left = left - (sparse.T @ (sparse @ left.T)).T
    rest, _ = orthonormal(left[np.sqrt(dot(left, left)) > RANK_TOLERANCE * lengths[~disjoint]])

    basis = np.vstack([dummies, rest])
    coordinates = np.zeros((len(columns), len(basis)))
    coordinates[disjoint, np.arange(len(dummies))] = lengths[disjoint]
    coordinates[~disjoint] = others @ basis.T
    return Span(basis, coordinates)


def _disjoint(columns: Array) -> Array:
    """Which columns form a large set that shares no rows. The sparsest are taken first."""
    nonzero = columns != 0
    sizes = nonzero.sum(axis=1)
    taken = np.zeros(columns.shape[1], bool)
    chosen = np.zeros(len(columns), bool)
    for index in np.argsort(sizes, kind="stable"):
        if sizes[index] and not (taken & nonzero[index]).any():
            chosen[index] = True
            taken |= nonzero[index]
    return chosen
