"""Knots and options to columns."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from .arrays import Array, null_space

type Side = Literal["left", "right"]

#: For each shape, the sign that it asks of the slopes and jumps, and of the changes of slope.
SHAPES = {"increasing": (1, 0), "decreasing": (-1, 0), "convex": (0, 1), "concave": (0, -1)}

# On ranks, which are small whole numbers, a slope that moves at all moves by more than this.
_MOVES = 1e-6


@dataclass(frozen=True, eq=False)
class Basis:
    """The columns of one piecewise term: one per sloped segment, then any step per knot.

    `kind` is "hinge" or "segment". `flat` lists the segments that have no slope column, negative
    ones counted from the end. Slopes are per `scale` of x, and x is counted from `origin`.
    With `zero_at`, each column has its value at that x taken off. A `shape` leaves the
    columns alone, and restricts their coefficients.
    Methods that take `knots` accept a batch of sets, shaped (..., knots).
    """

    kind: str
    knots: Array
    flat: tuple[int, ...] = ()
    jump: bool = False
    closed: Side = "left"
    origin: float = 0.0
    scale: float = 1.0
    zero_at: float | None = None
    shape: tuple[str, ...] = ()

    def sloped(self, n_knots: int) -> list[int]:
        """The segments that have a slope column."""
        n_segments = n_knots + 1
        if not self.flat:
            return list(range(n_segments))
        flat = {segment + n_segments if segment < 0 else segment for segment in self.flat}
        return [segment for segment in range(n_segments) if segment not in flat]

    def is_flat(self, n_knots: int) -> Array:
        """Which segments have no slope column."""
        is_flat = np.ones(n_knots + 1, bool)
        is_flat[self.sloped(n_knots)] = False
        return is_flat

    @property
    def least_size(self) -> int:
        """The values that a segment needs. After a jump, a line of its own needs two."""
        return 2 if self.jump and not self.flat else 1

    def width(self, n_knots: int) -> int:
        """The number of columns."""
        return len(self.sloped(n_knots)) + self.jump * n_knots

    def columns(self, x: Array, knots: Array | None = None) -> Array:
        """The columns at x, shaped (..., columns, len(x)), by default for the own knots.

        Each set may have its own x, shaped (..., 1, places).
        """
        knots = self.knots if knots is None else knots
        *batch, n_knots = knots.shape
        sloped = self.sloped(n_knots)
        edges = np.empty((*batch, n_knots + 2, 1))
        edges[..., 0, 0] = self.origin
        edges[..., 1:-1, 0] = knots
        edges[..., -1, 0] = np.inf
        which = sloped if self.flat else slice(None)
        starts = edges[..., :-1, :][..., which, :]
        ends = edges[..., 1:, :][..., which, :]

        # Everything is written in place, as this is the inner loop of the search.
        out = np.empty((*batch, len(sloped) + self.jump * n_knots, x.shape[-1]))
        lines = out[..., : len(sloped), :]
        capped = np.minimum(x, ends, out=lines) if self.kind == "segment" else x
        np.subtract(capped, starts, out=lines)
        after_first = lines[..., int(0 in sloped) :, :]  # only the first segment extends leftward
        np.maximum(after_first, 0, out=after_first)
        if self.scale != 1:
            lines /= self.scale
        if self.jump:
            on_knot = float(self.closed == "left")
            np.heaviside(x - knots[..., None], on_knot, out=out[..., len(sloped) :, :])
        if self.zero_at is not None:
            out -= self._at_zero(knots)
        return out

    def _at_zero(self, knots: Array) -> Array:
        """What `zero_at` takes off each column, shaped (..., columns, 1)."""
        return replace(self, zero_at=None).columns(np.array([self.zero_at]), knots)

    def passed(self, x: Array, knots: Array) -> Array:
        """The step that a shift of each knot makes at x, shaped (..., knots, len(x))."""
        beyond = x > knots[..., None]
        if self.zero_at is None:
            return beyond
        return 1.0 * beyond - (self.zero_at > knots[..., None])

    def slopes(self, n_knots: int) -> Array:
        """The slope of each column in each segment, shaped (segments, columns)."""
        every = np.tri(n_knots + 1) if self.kind == "hinge" else np.eye(n_knots + 1)
        if not (self.flat or self.jump):
            return every
        steps = np.zeros((n_knots + 1, self.jump * n_knots))
        return np.hstack([every[:, self.sloped(n_knots)], steps])

    def steps(self, n_knots: int) -> Array:
        """The height of each step column in each segment, shaped (segments, columns)."""
        lines = np.zeros((n_knots + 1, len(self.sloped(n_knots))))
        return np.hstack([lines, np.tri(n_knots + 1, self.jump * n_knots, k=-1)])

    def inequalities(self, n_knots: int) -> Array:
        """The contrasts of the columns that the shape keeps at 0 or above, one per row."""
        slopes = self.slopes(n_knots)
        rises = np.vstack([slopes, np.diff(self.steps(n_knots), axis=0)])
        rows = [slopes[:0]]
        for of_rises, of_changes in map(SHAPES.__getitem__, self.shape):
            rows += [of_rises * rises, of_changes * np.diff(slopes, axis=0)]
        stacked = np.vstack(rows)
        return stacked[stacked.any(axis=1)]

    def intercepts(self, knots: Array) -> Array:
        """Each column's line in each segment, at the origin, shaped (..., segments, columns)."""
        *batch, n_knots = knots.shape
        edges = np.zeros((*batch, 1, n_knots + 2))
        edges[..., 0, 1:-1] = (knots - self.origin) / self.scale
        lines = -edges[..., :-1] * np.tri(n_knots + 1)
        if self.kind == "segment":  # once its segment has ended, a column keeps its last value
            lines += edges[..., 1:] * np.tri(n_knots + 1, k=-1)
        sloped = self.sloped(n_knots)
        out = np.tile(self.steps(n_knots), (*batch, 1, 1))
        out[..., : len(sloped)] = lines[..., sloped]
        if self.zero_at is not None:
            out -= self._at_zero(knots).swapaxes(-1, -2)
        return out

    def extended(self, x: Array, segment: int, knots: Array) -> Array:
        """The columns at x if one segment's line went on for ever, shaped as in `columns`."""
        slopes = self.slopes(knots.shape[-1])[segment, :, None]
        return (
            self.intercepts(knots)[..., segment, :, None] + slopes * (x - self.origin) / self.scale
        )

    def segment_of(self, x: Array) -> Array:
        """The segment that each x lies in."""
        return np.searchsorted(self.knots, x, side="right" if self.closed == "left" else "left")

    def _insides(self, values: Array) -> tuple[Array, Array]:
        """For each segment, where the sorted values strictly inside it start and stop."""
        starts = np.searchsorted(values, self.knots, side="right")
        stops = np.searchsorted(values, self.knots)
        return np.append(0, starts), np.append(stops, len(values))

    def well_filled(self, values: Array) -> bool:
        """Whether each segment has two of the sorted distinct values to itself."""
        starts, stops = self._insides(values)
        return bool((stops - starts >= 2).all())

    def undetermined(self, values: Array) -> Array:
        """The segments whose line the sorted distinct values, with an intercept, leave open."""
        starts, stops = self._insides(values)
        # Two values in a segment say as much as all of them, and only their order matters.
        first_two = np.r_[starts, starts + 1].clip(max=len(values) - 1)
        points = np.union1d(values[first_two], self.knots[starts[1:] > stops[:-1]])
        places = np.union1d(points, self.knots)
        knot_ranks = np.searchsorted(places, self.knots).astype(float)
        point_ranks = np.searchsorted(places, points).astype(float)
        ranked = Basis("segment", knot_ranks, self.flat, self.jump, self.closed)
        free = null_space(np.vstack([ranked.columns(point_ranks), np.ones(len(points))]))[:, :-1]
        loose = np.abs(ranked.slopes(len(self.knots)) @ free.T).sum(axis=1) > _MOVES
        if len(free) and not loose.any():  # then a level is loose, for want of data in its segment
            loose = stops <= starts
        return np.flatnonzero(loose)
