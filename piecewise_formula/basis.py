"""Knots and options to columns."""

from dataclasses import dataclass

import numpy as np

from .arrays import Array


@dataclass(frozen=True, eq=False)
class Basis:
    """The columns of one piecewise term.

    `kind` is "hinge" or "segment". `flat` lists the segments that have no slope column, negative
    ones counted from the end. Slopes are per `scale` of x, and x is counted from `origin`.
    """

    kind: str
    knots: Array
    flat: tuple[int, ...] = ()
    jump: bool = False
    closed: str = "left"
    origin: float = 0.0
    scale: float = 1.0

    def sloped(self, n_knots: int) -> list[int]:
        """The segments that have a slope column."""
        return [s for s in range(n_knots + 1) if s not in self.flat and s - n_knots - 1 not in self.flat]

    def columns(self, x: Array, knots: Array | None = None) -> Array:
        """Columns at x, shaped (..., columns, len(x)), for the own knots or a batch (..., K) of others."""
        knots = self.knots if knots is None else knots
        n_knots = knots.shape[-1]
        sloped = self.sloped(n_knots)
        out = np.empty((*knots.shape[:-1], len(sloped) + self.jump * n_knots, len(x)))
        edges = np.empty((*knots.shape[:-1], n_knots + 2, 1))
        edges[..., 0, 0], edges[..., 1:-1, 0], edges[..., -1, 0] = self.origin, knots, np.inf
        starts, ends, lines = edges[..., :-1, :], edges[..., 1:, :], out[..., : len(sloped), :]
        if self.flat:
            starts, ends = starts[..., sloped, :], ends[..., sloped, :]
        np.subtract(np.minimum(x, ends, out=lines) if self.kind == "segment" else x, starts, out=lines)
        later = lines[..., int(0 in sloped) :, :]
        np.maximum(later, 0, out=later)
        if self.scale != 1:
            lines /= self.scale
        if self.jump:
            np.heaviside(x - knots[..., None], float(self.closed == "left"), out=out[..., len(sloped) :, :])
        return out

    def slopes(self, n_knots: int) -> Array:
        """The slope of each column in each segment, shaped (segments, columns)."""
        every = np.tri(n_knots + 1) if self.kind == "hinge" else np.eye(n_knots + 1)
        if not (self.flat or self.jump):
            return every
        return np.hstack([every[:, self.sloped(n_knots)], np.zeros((n_knots + 1, self.jump * n_knots))])

    def intercepts(self) -> Array:
        """Each column's line in each segment, extended to the origin, shaped (segments, columns)."""
        n_knots = len(self.knots)
        starts = np.append(0, self.knots - self.origin) / self.scale
        passed = np.tri(n_knots + 1, k=-1)
        every = -starts * np.tri(n_knots + 1)
        if self.kind == "segment":
            every += passed * np.append(starts[1:], 0)
        return np.hstack([every[:, self.sloped(n_knots)], passed[:, : self.jump * n_knots]])

    def segment_of(self, x: Array) -> Array:
        return np.searchsorted(self.knots, x, side="right" if self.closed == "left" else "left")

    def _insides(self, values: Array) -> tuple[Array, Array]:
        """For each segment, where the sorted values strictly inside it start and stop."""
        after = np.searchsorted(values, self.knots, side="right")
        return np.append(0, after), np.append(np.searchsorted(values, self.knots), len(values))

    def well_filled(self, values: Array) -> bool:
        """Whether each segment has two of the sorted distinct values to itself."""
        after, before = self._insides(values)
        return bool((before - after >= 2).all())

    def undetermined(self, values: Array) -> Array:
        """The segments whose line the sorted distinct x values, with an intercept, do not pin down."""
        after, before = self._insides(values)
        # Two values in a segment say as much as all of them, and only their order matters.
        on_knots = self.knots[after[1:] > before[:-1]]
        kept = np.unique(np.r_[after, after + 1].clip(max=len(values) - 1))
        order = np.union1d(np.r_[values[kept], on_knots], self.knots)
        ranked = Basis("segment", np.searchsorted(order, self.knots) * 1.0, self.flat, self.jump, self.closed)
        points = np.flatnonzero(np.isin(order, np.r_[values[kept], on_knots])) * 1.0
        design = np.vstack([ranked.columns(points), np.ones(len(points))]).T
        _, sizes, directions = np.linalg.svd(design)
        free = directions[np.count_nonzero(sizes > 1e-10 * sizes[0]) :, :-1]
        loose = np.abs(ranked.slopes(len(self.knots)) @ free.T).sum(axis=1) > 1e-6
        if not loose.any():  # then only a level can be loose, for want of data in its segment
            loose = (before - after <= 0) & bool(len(free))
        return np.flatnonzero(loose)
