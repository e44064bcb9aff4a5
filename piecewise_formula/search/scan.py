"""The exact best place for one more knot, in every gap at once (Hudson 1966).

Within a gap the new column is `hinge + distance * step`, so its gain is a ratio of two quadratics
in the distance. Their coefficients are running sums over the rows.
"""

from typing import Any

import numpy as np

from ..arrays import Array, dot
from .constraints import Gaps
from .rows import SortedRows

# What is left of a column after projection is trusted down to this share of its squared length.
_TRUST = 1e-13
_BLOCK = 8192  # gaps at a time, so that the arithmetic stays in the cache


class Scan:
    """Gaps before `turn` get a hinge that opens to the left, and the others one to the right.

    Beside a line both are the same model, and the shorter one loses fewer digits to the projection.
    """

    def __init__(self, rows: SortedRows, gaps: Gaps, turn: int) -> None:
        x, self.loading, self.gaps, self.turn = rows.term.x, rows.term.multipliers[0], gaps, turn
        self.sides: list[tuple[slice, Array, Any, slice]] = []
        left, right = gaps.split[:turn], gaps.split[turn:]
        if len(left):
            self._add_side(x, slice(left[-1]), left - 1, slice(turn))
        if len(right):
            self._add_side(x, slice(None, right[0] - 1, -1), len(x) - 1 - right, slice(turn, None))
        self.anchor = np.concatenate([x[left - 1], x[right]])
        self.near = np.concatenate([gaps.low[:turn], gaps.high[turn:]]) - self.anchor
        self.far = np.concatenate([gaps.high[:turn], gaps.low[turn:]]) - self.anchor
        self.near[turn:] *= -1
        self.far[turn:] *= -1
        products = np.empty((3, len(gaps.split)))
        for rows_in_order, widths, last, where in self.sides:
            step, hinge = _running(self.loading[rows_in_order] ** 2, widths)
            square = np.zeros_like(hinge)
            np.cumsum(widths * (hinge[:-1] + hinge[1:]), out=square[1:])
            products[0, where], products[1, where], products[2, where] = square[last], hinge[last], step[last]
        products[::2] *= 1 + _TRUST
        products[::2] += 1e-300
        self.products = self._project(tuple(products), rows.span)

    def _add_side(self, x: Array, rows_in_order: slice, last: Array, where: slice) -> None:
        steps = np.diff(last[:2])
        unbroken = len(steps) and abs(steps[0]) == 1 and (np.diff(last) == steps[0]).all()
        stop = last[-1] + steps[0] if unbroken else 0
        index = slice(last[0], stop if stop >= 0 else None, steps[0]) if unbroken else last  # slices do not copy
        self.sides.append((rows_in_order, np.abs(np.diff(x[rows_in_order])), index, where))

    def _sums(self, vectors: Array) -> tuple[Array, Array]:
        """The inner products of vectors (..., rows) with each gap's step and hinge."""
        steps, hinges = np.empty((2, *vectors.shape[:-1], len(self.anchor)))
        for rows_in_order, widths, last, where in self.sides:
            step, hinge = _running(vectors[..., rows_in_order] * self.loading[rows_in_order], widths)
            steps[..., where], hinges[..., where] = step[..., last], hinge[..., last]
        return steps, hinges

    def _project(self, products: tuple[Array, ...], span: Array) -> tuple[Array, ...]:
        """The products hinge-hinge, hinge-step and step-step, once an orthonormal span is taken out."""
        hh, hs, ss = products
        for i in range(span.shape[-2]):
            step, hinge = self._sums(span[..., i, :])
            hs = hs - hinge * step
            hh = np.subtract(hh, np.square(hinge, out=hinge), out=hinge)
            ss = np.subtract(ss, np.square(step, out=step), out=step)
        return hh, hs, ss

    def gains(self, span: Array, residual: Array, jump: bool) -> tuple[Array, Array]:
        """By how much one more knot lowers the loss in each gap, and where in the gap it lies.

        `span` (..., columns, rows) holds the other columns of the term, orthonormal to each other and to
        the fixed ones. With `jump`, the two lines need not meet.
        """
        hh, hs, ss = self._project(self.products, span)
        step, hinge = self._sums(residual)
        gains, places = np.empty((2, *step.shape))
        with np.errstate(all="ignore"):
            for start in range(0, len(self.anchor), _BLOCK):
                some = np.s_[..., start : start + _BLOCK]
                sums = hh[some], hs[some], ss[some], hinge[some], step[some]
                gains[some], places[some] = (
                    _with_jump(*sums) if jump else _joined(*sums, self.near[some], self.far[some])
                )
        places[..., self.turn :] *= -1
        places += self.anchor
        return gains, np.clip(places, self.gaps.low, self.gaps.high, out=places)


def _with_jump(hh: Array, hs: Array, ss: Array, hinge: Array, step: Array) -> tuple[Array, float]:
    determinant = hh * ss - hs * hs
    gain = (step * step * hh - 2 * hinge * step * hs + hinge * hinge * ss) / determinant
    return np.where(determinant > 0, gain, 0), 0.0


def _joined(hh: Array, hs: Array, ss: Array, hinge: Array, step: Array, near: Array, far: Array) -> tuple[Array, Array]:
    """The best gain and its distance, between near and far."""

    def gain_at(distance: Array) -> Array:
        length = (ss * distance + 2 * hs) * distance + hh
        return (hinge + distance * step) ** 2 / np.where(length > 0, length, np.inf)

    # The ratio has one peak. If that is outside the gap, the better end may be either.
    best = np.fmin(np.fmax((step * hh - hinge * hs) / (hinge * ss - step * hs), near), far)
    other = np.where(best == near, far, near)
    gain, rival = gain_at(best), gain_at(other)
    return np.maximum(gain, rival), np.where(rival > gain, other, best)


def _running(values: Array, widths: Array) -> tuple[Array, Array]:
    """Up to each row: the sum of the values, and their sum weighted by distance from that row.

    The values are overwritten.
    """
    step = values.cumsum(axis=-1, out=values)
    hinge = np.empty_like(step)
    hinge[..., 0] = 0
    np.multiply(step[..., :-1], widths, out=hinge[..., 1:])
    return step, hinge.cumsum(axis=-1, out=hinge)


def scan_for(rows: SortedRows, gaps: Gaps, flat: tuple[int, ...], level: bool) -> Scan | None:
    """A scan, if one more knot adds just one hinge. `level` says whether the model has an intercept."""
    loading, x = rows.term.multipliers, rows.term.x
    if len(loading) > 1 or not len(gaps.low):
        return None
    if flat == (0,) or not (flat or level):
        return Scan(rows, gaps, 0)
    if flat == (-1,) and level:
        return Scan(rows, gaps, len(gaps.low))
    centre = dot(loading[0] ** 2, x) / dot(loading[0], loading[0])
    return None if flat else Scan(rows, gaps, int(np.searchsorted(gaps.low, centre)))
