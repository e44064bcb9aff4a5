"""Array types and linear algebra that several parts share.

Below the formula layer a design has one *row* per column of the model, so that each column is
contiguous and leading axes are free for batches.
"""

from typing import Any

import numpy as np
import scipy

type Array = np.ndarray[Any, np.dtype[Any]]
#: As an alias, it can be a field's type and yet leave scipy.sparse unloaded.
type SparseArray = scipy.sparse.csr_array

# A column of length 1 adds nothing if less than this is left of it after regression on the others.
RANK_TOLERANCE = 1e-11
# A Gram matrix squares the condition number, so it can only vouch for columns this far from tied.
_CLEARLY_INDEPENDENT = 1e-10
# An eigenvalue of a Gram matrix is rounding below this share of the largest.
_LEAST_EIGENVALUE = 1e-13
# Entries of a null direction that are this small are rounding.
_NEGLIGIBLE_LOADING = 1e-9
# Lengths that differ by this much keep rounding, and so the row order, from choosing the pivots.
_GRADING = 1e-7
# From this many columns a pivoted QR decomposition costs several times a Cholesky one. That does
# as well, to 12 digits, if no column's variance inflation factor is above the second.
_MANY_COLUMNS = 32
_MOST_INFLATED = 1e4
# Rows at a time in a QR decomposition, so that the arithmetic stays in the cache.
_BLOCK = 4096
# This lets LAPACK work on blocks of columns.
_WORKSPACE_PER_COLUMN = 64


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


def crowded(values: Array, most: int) -> Array:
    """At most `most` of the values, closer together toward both ends."""
    if len(values) <= most:
        return values
    shares = (1 - np.cos(np.linspace(0, np.pi, most))) / 2
    return values[np.unique((shares * (len(values) - 1)).round().astype(int))]


def padded(values: Array, n_zeros: int) -> Array:
    """The values, followed by some zeros along the last axis."""
    return np.concatenate([values, np.zeros((*values.shape[:-1], n_zeros), values.dtype)], axis=-1)


def fingerprint(rows: Array) -> Array:
    """One number per row, which differs between rows unless by a fluke."""
    return rows @ np.sqrt(np.arange(rows.shape[1]) + np.pi)


def group_sums(columns: Array, groups: Array) -> Array:
    """Each column's sum within each group. Groups are numbered from 0."""
    n_groups = groups.max() + 1
    sums = [np.bincount(groups, column, n_groups) for column in columns]
    return np.reshape(sums, (len(columns), n_groups))


def orthonormal(design: Array) -> tuple[Array, Array]:
    """An orthonormal basis `span` of the design's columns, and `mix` with span = mix @ design.

    Columns that add nothing, whatever their units, are left out.
    """
    norms = np.sqrt(dot(design, design))
    if not norms.any():
        return design[:0], np.zeros((0, len(design)))
    if (dummies := _dummies(design)).any():
        return _orthonormal_with_dummies(design, norms, dummies)
    if len(design) >= _MANY_COLUMNS and norms.all():
        mix = _inverse_root(design @ design.T / np.outer(norms, norms))
        if mix is not None:
            return mix / norms @ design, mix / norms
    norms = np.where(norms > 0, norms, 1) * (1 + _GRADING * np.arange(len(norms)))
    span, mix = _by_pivoted_qr(design / norms[:, None])
    return span, mix / norms


def _by_pivoted_qr(units: Array) -> tuple[Array, Array]:
    """The span and mix of columns of length 1, which are overwritten.

    On a few rows, the checks around LAPACK in scipy.linalg.qr take longer than the arithmetic.
    """
    lapack = scipy.linalg.lapack
    room = _WORKSPACE_PER_COLUMN * (len(units) + 1)
    packed, pivots, reflectors, *_ = lapack.dgeqp3(units.T, room, overwrite_a=True)
    rank = int(np.sum(np.abs(packed.diagonal()) > RANK_TOLERANCE))
    signs = np.sign(packed.diagonal()[:rank, None])
    inverse = lapack.dtrtrs(packed[:rank, :rank], np.eye(rank))[0]
    mix = np.zeros((rank, len(units)))
    mix[:, pivots[:rank] - 1] = inverse.T * signs
    span = lapack.dorgqr(packed[:, :rank], reflectors[:rank], room, overwrite_a=True)[0].T
    span *= signs
    return span, mix


def _disjoint(design: Array) -> Array:
    """Which columns form a set that shares no rows, taking the sparsest first."""
    nonzero = design != 0
    chosen = np.zeros(len(design), bool)
    taken = np.zeros(design.shape[1], bool)
    for index in np.argsort([np.count_nonzero(column) for column in nonzero], kind="stable"):
        if not (taken & nonzero[index]).any():
            chosen[index] = True
            taken |= nonzero[index]
    return chosen


def _dummies(design: Array) -> Array:
    """Which columns form a large set that shares no rows, as a factor's do, if there is one."""
    none = np.zeros(len(design), bool)
    if len(design) < _MANY_COLUMNS:
        return none
    stride = design.shape[1] // _BLOCK
    if stride > 1 and _disjoint(design[:, ::stride]).sum() < _MANY_COLUMNS:  # a sample says no
        return none
    chosen = _disjoint(design) & design.any(axis=1)
    return chosen if chosen.sum() >= _MANY_COLUMNS else none


def _orthonormal_with_dummies(design: Array, norms: Array, dummies: Array) -> tuple[Array, Array]:
    """Dummies are orthogonal as they stand, so only the other columns need a decomposition."""
    span = design[np.argsort(~dummies, kind="stable")]
    units, left = np.split(span, [dummies.sum()])
    units /= norms[dummies, None]
    loadings = left @ units.T
    left = residualize(left - loadings @ units, units)  # twice, to stay orthogonal
    left[np.sqrt(dot(left, left)) <= RANK_TOLERANCE * norms[~dummies]] = 0
    rest, rest_mix = orthonormal(left)
    rank = len(units) + len(rest)
    span[len(units) : rank] = rest
    mix = np.zeros((rank, len(design)))
    mix[np.arange(len(units)), dummies] = 1 / norms[dummies]
    mix[len(units) :, dummies] = -rest_mix @ loadings / norms[dummies]
    mix[len(units) :, ~dummies] = rest_mix
    return span[:rank], mix


def coordinates(design: Array, span: Array) -> Array:
    """The design's columns in the span that `orthonormal` has made of it."""
    dummies = _dummies(design)
    if not dummies.any():
        return design @ span.T
    loadings = np.zeros((len(design), len(span)))
    loadings[dummies, np.arange(dummies.sum())] = np.sqrt(dot(design, design))[dummies]
    loadings[~dummies] = design[~dummies] @ span.T
    return loadings


def inner_products(design: Array) -> Array:
    """The Gram matrix of the columns. Those among dummies are known to be zero."""
    dummies = _dummies(design)
    if not dummies.any():
        return design @ design.T
    gram = np.diag(dot(design, design))
    gram[~dummies] = design[~dummies] @ design.T
    gram[:, ~dummies] = gram[~dummies].T
    return gram


def _inverse_root(gram: Array) -> Array | None:
    """The inverse of a unit Gram matrix's Cholesky factor, if that loses few enough digits."""
    root, failed = scipy.linalg.lapack.dpotrf(gram, lower=True)
    if failed:
        return None
    inverse = scipy.linalg.lapack.dtrtri(root, lower=True)[0]
    return inverse if dot(inverse.T, inverse.T).max() < _MOST_INFLATED else None


def residualize(columns: Array, span: Array) -> Array:
    """What is left of the columns after regression on an orthonormal span."""
    explained = np.dot(columns @ span.T, span)  # matmul is slow when the span is a single column
    return np.subtract(columns, explained, out=explained)


def triangle(design: Array) -> Array:
    """The R of a QR decomposition of the design, taken in blocks."""
    block = max(_BLOCK, 8 * len(design))
    starts = range(0, design.shape[1], block)
    parts = [np.linalg.qr(design[:, start : start + block].T, mode="r") for start in starts]
    return np.asarray(parts[0] if len(parts) == 1 else np.linalg.qr(np.vstack(parts), mode="r"))


def _clearly_independent(design: Array) -> tuple[bool, Array]:
    """Whether a quick look shows full rank, and the columns' lengths, with 1 for 0."""
    gram = inner_products(design)
    norms = np.sqrt(gram.diagonal())
    norms = np.where(norms > 0, norms, 1)
    lowered = gram / np.outer(norms, norms) - _CLEARLY_INDEPENDENT * np.eye(len(gram))
    return not (len(gram) and scipy.linalg.lapack.dpotrf(lowered)[1]), norms


def null_space(design: Array) -> Array:
    """Directions in the parameters that leave the fit unchanged, one per row."""
    full_rank, norms = _clearly_independent(design)
    if full_rank:
        return np.empty((0, len(design)))
    _, sizes, directions = np.linalg.svd(triangle(design) / norms)
    directions = directions[np.count_nonzero(sizes > RANK_TOLERANCE) :]
    return np.where(np.abs(directions) > _NEGLIGIBLE_LOADING, directions, 0) / norms


def independent_columns(design: Array) -> Array:
    """Which columns add something to those before them."""
    full_rank, norms = _clearly_independent(design)
    kept = np.full(len(design), full_rank)
    if full_rank:
        return kept
    columns = (triangle(design) / norms).T
    span = columns[:0]
    for index, column in enumerate(columns):
        left = residualize(residualize(column, span), span)  # twice, to stay orthogonal
        length = np.linalg.norm(left)
        if length > RANK_TOLERANCE:
            kept[index] = True
            span = np.vstack([span, left / length])
    return kept


def orthonormal_beyond(columns: Array, span: Array) -> Array:
    """For each batch of columns, an orthonormal span of what they add to `span`, among zeros."""
    lengths = np.sqrt(dot(columns, columns))
    flat = columns.reshape(-1, columns.shape[-1])
    left = residualize(flat, span).reshape(columns.shape) / np.where(lengths, lengths, 1)[..., None]
    sizes, axes = np.linalg.eigh(left @ left.swapaxes(-1, -2))
    kept = sizes > np.maximum(_LEAST_EIGENVALUE * sizes[..., -1:], RANK_TOLERANCE**2)
    return (axes / np.sqrt(np.where(kept, sizes, np.inf))[..., None, :]).swapaxes(-1, -2) @ left
