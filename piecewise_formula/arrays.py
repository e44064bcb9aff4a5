"""Array types and linear algebra that several parts share.

Below the formula layer a design has one *row* per column of the model, so that each
column is contiguous and leading axes are free for batches.
"""

from typing import Any, TypeAlias

import numpy as np
import scipy

Array: TypeAlias = np.ndarray[Any, np.dtype[Any]]

RANK_TOLERANCE = 1e-11


def dot(left: Array, right: Array) -> Array:
    """Inner products along the last axis."""
    return np.einsum("...i,...i->...", left, right)


def distinct(ordered: Array) -> Array:
    """The distinct values of a sorted array."""
    fresh = ordered[1:] != ordered[:-1]
    return ordered if fresh.all() else ordered[np.append(True, fresh)]


def thin(values: Array, most: int) -> Array:
    """At most `most` of the values, evenly spread, with both ends."""
    if len(values) <= most:
        return values
    return values[np.linspace(0, len(values) - 1, most).round().astype(int)]


def fingerprint(rows: Array) -> Array:
    """One number per row, which differs between rows unless by a fluke."""
    return rows @ np.sqrt(np.arange(rows.shape[1]) + np.pi)


def orthonormal(design: Array) -> tuple[Array, Array]:
    """An orthonormal basis `span` of the design's columns, and `mix` with span = mix @ design.

    Columns that add nothing, whatever their units, are left out.
    """
    norms = np.sqrt(dot(design, design))
    if not norms.any():
        return design[:0], np.zeros((0, len(design)))
    # Graded lengths and positive pivots keep rounding, and so the row order, from choosing the basis.
    norms = np.where(norms > 0, norms, 1) * (1 + 1e-7 * np.arange(len(norms)))
    q, r, pivots = scipy.linalg.qr(
        (design / norms[:, None]).T, mode="economic", pivoting=True, overwrite_a=True, check_finite=False
    )
    rank = np.count_nonzero(np.abs(r.diagonal()) > RANK_TOLERANCE)
    mix = np.zeros((rank, len(design)))
    signs = np.sign(r.diagonal()[:rank, None])
    mix[:, pivots[:rank]] = np.linalg.inv(r[:rank, :rank] * signs).T
    span = q.T[:rank]
    span *= signs
    return span, mix / norms


def residualize(columns: Array, span: Array) -> Array:
    """What is left of the columns after regression on an orthonormal span."""
    explained = np.dot(columns @ span.T, span)  # matmul is slow when the span is a single column
    return np.subtract(columns, explained, out=explained)


def triangle(design: Array) -> Array:
    """The R of a QR decomposition of the design, taken in blocks that fit the cache."""
    block = max(4096, 8 * len(design))
    parts = [np.linalg.qr(design[:, i : i + block].T, mode="r") for i in range(0, design.shape[1], block)]
    return np.asarray(np.linalg.qr(np.vstack(parts), mode="r"))
