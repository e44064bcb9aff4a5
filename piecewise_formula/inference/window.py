"""The knots around one found knot, as a term of their own.

While a knot is held, only its two found neighbours move freely. The others are linearised, so
their columns are the same in every fit, and a trace costs little more among 100 knots than among 3.
"""

from dataclasses import dataclass, replace

import numpy as np

from ..arrays import Array
from ..basis import Basis
from ..search.problem import SearchedTerm


@dataclass(frozen=True, eq=False)
class Window:
    """Among a term's `knots`, those that are `live`. They may move between `low` and `high`."""

    knots: Array
    live: slice
    low: float
    high: float

    @classmethod
    def around(cls, knots: Array, movable: Array, near: Array) -> Window:
        """It holds the found knots that are `near`, and reaches to the next on either side."""
        first, last = np.flatnonzero(near)[[0, -1]]
        before, after = np.r_[-1, np.flatnonzero(movable), len(knots)][[first, last + 2]]
        low, high = np.r_[-np.inf, knots, np.inf][[before + 1, after + 1]]
        return cls(knots, slice(before + 1, after), low, high)

    @property
    def is_whole(self) -> bool:
        return len(self.knots[self.live]) == len(self.knots)

    def expanded(self, sets: Array) -> Array:
        """Sets of the live knots, with all the others around them."""
        whole = np.tile(self.knots, (len(sets), 1))
        whole[:, self.live] = sets
        return whole

    def moves(self, basis: Basis) -> Array:
        """Which of the term's columns depend on the live knots."""
        sloped = np.array(basis.sloped(len(self.knots)), int)
        first = self.live.start + (basis.kind == "hinge" and not self.is_whole)
        steps = np.zeros(basis.jump * len(self.knots), bool)
        steps[self.live] = True
        return np.append((sloped >= first) & (sloped <= self.live.stop), steps)

    def _segments(self, basis: Basis) -> Basis:
        """The basis of the segments in the window."""
        given = basis.knots[(basis.knots > self.low) & (basis.knots < self.high)]
        n_live = len(self.knots[self.live])
        sloped = basis.sloped(len(self.knots))
        flat = [s for s in range(n_live + 1) if self.live.start + s not in sloped]
        flat = [-1 if segment == n_live else segment for segment in flat]
        origin = self.low if np.isfinite(self.low) else basis.origin
        return replace(basis, kind="segment", knots=given, flat=tuple(flat), origin=origin)

    def term(self, whole: SearchedTerm) -> SearchedTerm:
        """The term whose columns are those that move."""
        if self.is_whole:
            return whole
        basis = self._segments(whole.basis)
        if whole.basis.kind == "hinge":
            return replace(whole, basis=replace(basis, kind="hinge", flat=(0,)))
        if basis.zero_at is not None:
            basis = replace(basis, zero_at=float(np.clip(basis.zero_at, self.low, self.high)))
        return replace(whole, x=whole.x.clip(self.low, self.high), basis=basis)

    def alone(self, whole: SearchedTerm) -> SearchedTerm:
        """The term on the window's own rows. Linearised knots cut it off from the others."""
        constraints = whole.constraints
        values = constraints.values[slice(*constraints.values.searchsorted([self.low, self.high]))]
        rows = slice(*whole.x[whole.order].searchsorted([self.low, self.high]))
        candidates = None if constraints.candidates is None else values
        constraints = replace(constraints, values=values, candidates=candidates)
        return replace(
            whole,
            basis=replace(self._segments(whole.basis), zero_at=None),
            constraints=constraints,
            order=whole.order[rows],
        )
