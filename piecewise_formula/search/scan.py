"""The exact best place for one more knot, in every gap at once (Hudson 1966).

Each gap has an *anchor*, the nearest row on the side where its hinge is not zero. For a knot at
some distance from the anchor, the new column is `hinge + distance * step`, with the anchor's hinge
and step. So its gain is a ratio of two quadratics in the distance, and their coefficients are
running sums over the rows.
"""

from typing import NamedTuple

import numpy as np

from ..arrays import Array, dot
from ..basis import Basis, Side
from .constraints import Gaps
from .rows import SortedRows

# What is left of a column after projection is trusted down to this share of its squared length.
_TRUST = 1e-13
# Keeps the squared length of a column of zeros positive.
_LEAST_LENGTH = 1e-300
# Gaps at a time, so that the arithmetic stays in the cache.
_BLOCK = 8192
# Up to this many rows, one product with all the steps and hinges is quicker than running sums.
_FEW_ROWS = 64


class _Side(NamedTuple):
    """The gaps whose hinges open toward one end of the data.

    `rows` runs inward from that end, at these `spacings` of x. `anchors` are positions in it.
    """

    gaps: slice
    rows: slice
    spacings: Array
    anchors: Array | slice


class _Gram(NamedTuple):
    """For each gap, the inner products among its hinge and its step."""

    hinge_hinge: Array
    hinge_step: Array
    step_step: Array


class Scan:
    """Gaps before `turn` get a hinge that opens to the left, and the others one to the right.

    Beside a line both are the same model, and the shorter one loses fewer digits to projection.
    """

    def __init__(self, rows: SortedRows, gaps: Gaps, turn: int) -> None:
        x = rows.term.x
        self.loading = rows.term.multipliers[0]
        self.gaps = gaps
        self.turn = turn
        self.steps_alone = rows.term.steps_alone

        left, right = gaps.split[:turn], gaps.split[turn:]
        self.sides: list[_Side] = []
        if len(left):
            self.sides.append(_side(x, slice(turn), slice(left[-1]), left - 1))
        if len(right):
            inward = slice(None, right[0] - 1, -1)
            self.sides.append(_side(x, slice(turn, None), inward, len(x) - 1 - right))

        # The anchors' x, and their distances from the two ends of each gap.
        self.anchor = np.concatenate([x[left - 1], x[right]])
        self.near = np.concatenate([gaps.low[:turn], gaps.high[turn:]]) - self.anchor
        self.far = np.concatenate([gaps.high[:turn], gaps.low[turn:]]) - self.anchor
        self.near[turn:] *= -1
        self.far[turn:] *= -1
        self._columns = self._by_running_sums(np.eye(len(x))) if len(x) <= _FEW_ROWS else None
        self.gram = self._project(self._raw_gram(), rows.span)

    def _raw_gram(self) -> _Gram:
        """The inner products before any projection."""
        gram = _Gram(*np.empty((3, len(self.anchor))))
        for side in self.sides:
            step, hinge = _running_sums(self.loading[side.rows] ** 2, side.spacings)
            square = np.zeros_like(hinge)
            np.cumsum(side.spacings * (hinge[:-1] + hinge[1:]), out=square[1:])
            gram.hinge_hinge[side.gaps] = square[side.anchors]
            gram.hinge_step[side.gaps] = hinge[side.anchors]
            gram.step_step[side.gaps] = step[side.anchors]
        # A slight ridge, so that a column which the model already has gains nothing by rounding.
        for squared_length in (gram.hinge_hinge, gram.step_step):
            squared_length *= 1 + _TRUST
            squared_length += _LEAST_LENGTH
        return gram

    def _inner_products(self, vectors: Array) -> tuple[Array, Array]:
        """The inner products of vectors (..., rows) with each gap's step and hinge."""
        if self._columns is None:
            return self._by_running_sums(vectors)
        steps, hinges = self._columns
        return vectors @ steps, vectors @ hinges

    def _by_running_sums(self, vectors: Array) -> tuple[Array, Array]:
        steps, hinges = np.empty((2, *vectors.shape[:-1], len(self.anchor)))
        for side in self.sides:
            loaded = vectors[..., side.rows] * self.loading[side.rows]
            step, hinge = _running_sums(loaded, side.spacings)
            steps[..., side.gaps] = step[..., side.anchors]
            hinges[..., side.gaps] = hinge[..., side.anchors]
        return steps, hinges

    def _project(self, gram: _Gram, span: Array) -> _Gram:
        """The inner products once an orthonormal span (..., columns, rows) is taken out."""
        hinge_hinge, hinge_step, step_step = gram
        for i in range(span.shape[-2]):
            step, hinge = self._inner_products(span[..., i, :])
            hinge_step = hinge_step - hinge * step
            # In place, as new arrays cost more than the arithmetic on a million rows.
            hinge_hinge = np.subtract(hinge_hinge, np.square(hinge, out=hinge), out=hinge)
            step_step = np.subtract(step_step, np.square(step, out=step), out=step)
        return _Gram(hinge_hinge, hinge_step, step_step)

    def gains(self, span: Array, residual: Array, jump: bool) -> tuple[Array, Array]:
        """By how much one more knot lowers the loss in each gap, and where in the gap it lies.

        `span` (..., columns, rows) holds the term's other columns, orthonormal to each other and
        to the fixed ones. With `jump`, the two lines need not meet.
        """
        return self._gains(self._project(self.gram, span), *self._inner_products(residual), jump)

    def exchanges(
        self, span: Array, residual: Array, freed: Array, response: Array, jump: bool
    ) -> tuple[Array, Array]:
        """The gains and places, shaped (knots, gaps), with each knot in turn taken out first.

        `span` holds all the term's columns, and `response` the response's coefficients on them.
        Without a knot, the span loses some orthonormal directions. Their coefficients are `freed`,
        shaped (knots, directions, columns). So all knots share one pass over the rows.
        """
        steps, hinges = self._inner_products(span)
        freed_steps, freed_hinges = freed @ steps, freed @ hinges

        def without_knot(raw: Array, left: Array, right: Array, freed_products: Array) -> Array:
            return raw - (left * right).sum(axis=0) + freed_products.sum(axis=1)

        gram = _Gram(
            without_knot(self.gram.hinge_hinge, hinges, hinges, freed_hinges**2),
            without_knot(self.gram.hinge_step, hinges, steps, freed_hinges * freed_steps),
            without_knot(self.gram.step_step, steps, steps, freed_steps**2),
        )
        step, hinge = self._inner_products(residual)
        unexplained = (freed @ response)[..., None]
        step = step + (unexplained * freed_steps).sum(axis=1)
        hinge = hinge + (unexplained * freed_hinges).sum(axis=1)
        return self._gains(gram, step, hinge, jump)

    def _gains(
        self, whole_gram: _Gram, step: Array, hinge: Array, jump: bool
    ) -> tuple[Array, Array]:
        """The gains and places, from each gap's inner products with itself and the residual."""
        gains, distances = np.zeros((2, *step.shape))
        with np.errstate(all="ignore"):
            for start in range(0, len(self.anchor), _BLOCK):
                block = np.s_[..., start : start + _BLOCK]
                gram = _Gram(*(part[block] for part in whole_gram))
                if self.steps_alone:
                    gains[block] = _gain_of_step(gram, step[block])
                elif jump:
                    gains[block] = _gain_with_jump(gram, hinge[block], step[block])
                else:
                    gains[block], distances[block] = _best_in_gap(
                        gram, hinge[block], step[block], self.near[block], self.far[block]
                    )
        distances[..., self.turn :] *= -1
        places = np.add(distances, self.anchor, out=distances)
        return gains, np.clip(places, self.gaps.low, self.gaps.high, out=places)


def scan_for(rows: SortedRows, gaps: Gaps, basis: Basis, has_level: bool) -> Scan | None:
    """A scan, if one more knot adds the same free columns wherever it lies.

    A model that `has_level` has an intercept.
    """
    multipliers = rows.term.multipliers
    if len(multipliers) > 1 or basis.shape or not len(gaps.low):
        return None
    flat = basis.flat
    if basis.zero_at is not None:  # every hinge and step must open away from it
        if flat and not rows.term.steps_alone:
            return None
        on_left: Side = "left" if basis.jump and basis.closed == "right" else "right"
        return Scan(rows, gaps, turn=int(np.searchsorted(gaps.high, basis.zero_at, on_left)))
    if flat == (0,) or rows.term.steps_alone or not (flat or has_level):
        return Scan(rows, gaps, turn=0)
    if flat == (-1,) and has_level:
        return Scan(rows, gaps, turn=len(gaps.low))
    if flat:
        return None
    loading = multipliers[0]
    mean_x = dot(loading**2, rows.term.x) / dot(loading, loading)
    return Scan(rows, gaps, turn=int(np.searchsorted(gaps.low, mean_x)))


def _gain_of_step(gram: _Gram, step: Array) -> Array:
    """What a step explains, given its inner product with the residual."""
    return np.where(gram.step_step > 0, step**2 / gram.step_step, 0)


def _gain_with_jump(gram: _Gram, hinge: Array, step: Array) -> Array:
    """What a free hinge and step explain, given their inner products with the residual."""
    hinge_hinge, hinge_step, step_step = gram
    determinant = hinge_hinge * step_step - hinge_step**2
    explained = step**2 * hinge_hinge - 2 * hinge * step * hinge_step + hinge**2 * step_step
    return np.where(determinant > 0, explained / determinant, 0)


def _best_in_gap(
    gram: _Gram, hinge: Array, step: Array, near: Array, far: Array
) -> tuple[Array, Array]:
    """The best gain of a continuous knot, and its distance, between `near` and `far`."""
    hinge_hinge, hinge_step, step_step = gram

    def gain_at(distance: Array) -> Array:
        squared_length = (step_step * distance + 2 * hinge_step) * distance + hinge_hinge
        return (hinge + distance * step) ** 2 / np.where(squared_length > 0, squared_length, np.inf)

    # The ratio has one peak. If that is outside the gap, the better end may be either.
    peak = (step * hinge_hinge - hinge * hinge_step) / (hinge * step_step - step * hinge_step)
    best = np.fmin(np.fmax(peak, near), far)
    other = np.where(best == near, far, near)
    gain, other_gain = gain_at(best), gain_at(other)
    return np.maximum(gain, other_gain), np.where(other_gain > gain, other, best)


def _side(x: Array, gaps: slice, rows: slice, anchors: Array) -> _Side:
    """A side, with its anchors as a slice if they are consecutive, since slices do not copy."""
    spacings = np.abs(np.diff(x[rows]))
    strides = np.diff(anchors)
    if not len(strides) or abs(strides[0]) != 1 or (strides != strides[0]).any():
        return _Side(gaps, rows, spacings, anchors)
    stop = anchors[-1] + strides[0]
    return _Side(gaps, rows, spacings, slice(anchors[0], stop if stop >= 0 else None, strides[0]))


def _running_sums(values: Array, spacings: Array) -> tuple[Array, Array]:
    """Up to each row: the sum of the values, and their sum weighted by distance from that row.

    The values are overwritten.
    """
    step = values.cumsum(axis=-1, out=values)
    hinge = np.empty_like(step)
    hinge[..., 0] = 0
    np.multiply(step[..., :-1], spacings, out=hinge[..., 1:])
    return step, hinge.cumsum(axis=-1, out=hinge)
