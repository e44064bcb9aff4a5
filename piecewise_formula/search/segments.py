"""What a straight segment costs, as a quadratic in the heights at its two ends.

Costs are sums of squares less the response's own, so a line along zero costs nothing.
"""

from typing import NamedTuple

import numpy as np

from ..arrays import Array

# Keep a height determined where its segment has one value, or none with any weight.
_RIDGE = 1e-13
_LEAST_CURVATURE = 1e-100


class Series(NamedTuple):
    """Separate weighted regressions on sorted x that share their knots, shaped (series, rows).

    `products` are the weights times the response.
    """

    x: Array
    weights: Array
    products: Array

    def mirrored(self) -> Series:
        """The same regressions, seen from the right."""
        return Series(-self.x[::-1], self.weights[:, ::-1], self.products[:, ::-1])


class Moments(NamedTuple):
    """Sums over a segment's rows, of the weights and products times powers of x less its start."""

    weight: Array
    weight_x: Array
    weight_xx: Array
    product: Array
    product_x: Array


class PathCost(NamedTuple):
    """The cost a v^2 - 2 b v + c of a path that ends at height v."""

    a: Array
    b: Array
    c: Array

    @classmethod
    def impossible(cls, shape: tuple[int, ...]) -> PathCost:
        """Infinite costs."""
        return cls(np.ones(shape), np.zeros(shape), np.full(shape, np.inf))

    def least(self) -> Array:
        """The cost at the best height, summed over the series on the first axis."""
        return _over_series(self.c - self.b**2 / self.a)

    def at(self, height: Array) -> Array:
        """The cost at these heights, summed over the series on the first axis."""
        return _over_series(self.a * height**2 - self.b * (2 * height) + self.c)

    def released(self) -> PathCost:
        """The cost if the next segment may start at any height, as it may after a jump."""
        zero = np.zeros_like(self.a)
        return PathCost(zero + _LEAST_CURVATURE, zero, self.c - self.b**2 / self.a)


class SegmentCost(NamedTuple):
    """The cost uu u^2 + 2 uv u v + vv v^2 - 2 uy u - 2 vy v of a line from height u to v."""

    uu: Array
    uv: Array
    vv: Array
    uy: Array
    vy: Array

    @classmethod
    def of(cls, moments: Moments, length: Array) -> SegmentCost:
        """From the moments: a row a share t along the segment is fitted by (1 - t) u + t v."""
        per_length = 1 / np.where(length != 0, length, np.inf)
        weight_t = moments.weight_x * per_length
        vv = moments.weight_xx * per_length**2
        vy = moments.product_x * per_length
        uu = moments.weight - 2 * weight_t + vv
        ridge = _RIDGE * moments.weight + _LEAST_CURVATURE
        return cls(uu + ridge, weight_t - vv, vv + ridge, moments.product - vy, vy)

    def extend(self, path: PathCost, sloped: bool) -> PathCost:
        """The path's cost with this segment added, at the best height for the knot between."""
        if not sloped:  # then u = v
            weight = self.uu + 2 * self.uv + self.vv
            a = path.a + weight
            return PathCost(a, path.b + (self.uy + self.vy), path.c + np.zeros_like(a))
        curvature = path.a + self.uu
        pull = path.b + self.uy
        height = pull / curvature
        a = np.maximum(self.vv - self.uv**2 / curvature, _LEAST_CURVATURE)
        return PathCost(a, self.vy - self.uv * height, path.c - pull * height)

    def from_any_height(self, sloped: bool) -> PathCost:
        """The cost of this segment alone."""
        zero = np.zeros_like(self.uu)
        return self.extend(PathCost(zero, zero, zero), sloped)

    def from_zero(self, sloped: bool) -> PathCost:
        """The cost of this segment alone, if it must start at height zero."""
        zero = np.zeros_like(self.uu)
        if sloped:
            return PathCost(self.vv, self.vy, zero)
        return PathCost((self.uu + self.vv) / _RIDGE, zero, zero)


def _over_series(costs: Array) -> Array:
    """The sum over the first axis, without a copy where there is one series."""
    return costs[0] if len(costs) == 1 else costs.sum(axis=0)


def _row_moments(series: Series, starts: Array | float) -> Array:
    """Each row's share of the moments about these starts, shaped (moments, series, rows)."""
    distance = series.x - starts
    weight_x = series.weights * distance
    products = series.products
    return np.stack([series.weights, weight_x, weight_x * distance, products, products * distance])


def first_segments(series: Series, start: float, places: Array, splits: Array) -> SegmentCost:
    """From `start` to each place, over the `splits` rows to its left. Shaped (series, places)."""
    running = _row_moments(series, start).cumsum(axis=-1)
    moments = Moments(*running[..., splits - 1] * (splits > 0))
    return SegmentCost.of(moments, places - start)


def cell_moments(series: Series, places: Array, splits: Array) -> Moments:
    """The moments of the rows between each place and the next, shaped (series, places)."""
    sizes = np.diff(np.concatenate([[0], splits, [len(series.x)]]))
    by_row = _row_moments(series, np.repeat(np.append(places[0], places), sizes))
    filled = np.flatnonzero(sizes[1:])
    moments = np.zeros((*by_row.shape[:-1], len(places)))
    moments[..., filled] = np.add.reduceat(by_row, splits[filled], axis=-1)
    return Moments(*moments)


def segments_between(cells: Moments, places: Array, starts: Array, ends: Array) -> SegmentCost:
    """From each of the `starts` to each of the `ends`, shaped (series, ends, starts).

    Both are sorted positions among the places, and the starts include the ends. Summing afresh from
    each start, where differences of running sums would do, keeps the digits of a short segment.
    """
    spanned = np.arange(starts[0], starts[-1] + 1)
    owner = starts[starts.searchsorted(spanned, "right") - 1]
    about_owner = _shifted(cells, spanned, places[spanned] - places[owner])
    between_starts = Moments(*np.add.reduceat(about_owner, starts - starts[0], axis=-1))

    # These arrays are shaped (moments, series, stretches between starts, starts).
    stretch = np.arange(len(starts))[:, None]
    shift = places[starts[stretch]] - places[starts]
    about_start = _shifted(between_starts, stretch, shift) * (stretch >= stretch.T)
    last_stretches = (starts.searchsorted(ends) - 1).clip(min=0)
    sums = Moments(*about_start.cumsum(axis=-2)[:, :, last_stretches])
    return SegmentCost.of(sums, places[ends, None] - places[starts])


def _shifted(moments: Moments, index: Array, shift: Array) -> Array:
    """The moments at these positions, stacked, about a start that is `shift` further left."""
    weight, weight_x, weight_xx, product, product_x = (part[:, index] for part in moments)
    shifted = np.empty((len(moments), len(weight), *shift.shape))
    shifted[0] = weight
    shifted[1] = weight_x + shift * weight
    shifted[2] = weight_xx + shift * (weight_x + shifted[1])
    shifted[3] = product
    shifted[4] = product_x + shift * product
    return shifted
