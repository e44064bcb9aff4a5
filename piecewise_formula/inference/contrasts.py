"""Contrasts, and how they change as the knots move."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from ..arrays import Array


@dataclass(frozen=True, eq=False)
class Moving:
    """The part of some contrasts that depends on the knots of the searched `term`.

    `columns` takes sets of knots (sets, K) to what stands in for the term's columns, shaped (sets,
    columns, contrasts). Each enters once per row of `multipliers` (multipliers, contrasts), at its
    `positions` (columns, multipliers) among the parameters. The contrasts were made at `knots`.
    """

    term: int
    knots: Array
    columns: Callable[[Array], Array]
    multipliers: Array
    positions: Array

    def _change(self, sets: Array) -> Array:
        return self.columns(sets) - self.columns(self.knots[None])

    def rows(self, sets: Array) -> Array:
        """What each set adds to the rows at `positions`, shaped (sets, contrasts, *positions)."""
        return np.einsum("swc,mc->scwm", self._change(sets), self.multipliers)

    def values(self, sets: Array, params: Array) -> Array:
        """What each set adds to the values, under one vector of parameters or one for each."""
        return (self._change(sets) * (params[..., self.positions] @ self.multipliers)).sum(axis=1)


@dataclass(frozen=True, eq=False)
class Contrasts:
    """`rows` (contrasts, parameters) at the estimated knots, and the parts that are `moving`.

    Methods that take `knots` want a batch of sets for each searched term.
    """

    rows: Array
    moving: Sequence[Moving] = ()

    def rows_at(self, knots: Sequence[Array]) -> Array:
        """The rows, shaped (sets, contrasts, parameters). If nothing moves, there is one set."""
        changes = [part.rows(knots[part.term]) for part in self.moving]
        rows = np.tile(self.rows, (max(map(len, changes), default=1), 1, 1))
        for part, change in zip(self.moving, changes, strict=True):
            rows[..., part.positions] += change
        return rows

    def values_at(self, knots: Sequence[Array], params: Array) -> Array:
        """The values under each set's own parameters, shaped (sets, contrasts)."""
        return params @ self.rows.T + sum(
            one.values(knots[one.term], params) for one in self.moving
        )
