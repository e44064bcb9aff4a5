"""Contrasts, and how they change as the knots move."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from ..arrays import Array

#: A linear map from some contrasts to others, along the last axis of an array.
type Combine = Callable[[Array], Array]

#: From sets of knots for each term, and parameters for each set, to values (sets, contrasts).
type Function = Callable[[Sequence[Array], Array], Array]

# Numbers in one batch of moving columns, which is about 16 MB.
_BATCH = 2_000_000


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
        columns = self.columns(np.vstack([self.knots, sets]))
        return columns[1:] - columns[0]

    def rows(self, sets: Array, which: Array | slice = slice(None)) -> Array:
        """What each set adds to the rows at `positions`, shaped (sets, contrasts, *positions)."""
        return np.einsum("swc,mc->scwm", self._change(sets)[..., which], self.multipliers[:, which])

    def values(self, sets: Array, params: Array) -> Array:
        """What each set adds to the values, under one vector of parameters or one for each."""
        return (self._change(sets) * (params[..., self.positions] @ self.multipliers)).sum(axis=1)

    def combined(self, combine: Combine, n_combined: int) -> Moving:
        """This part of some combinations. Their multipliers differ, so they go into the columns."""

        def of_batch(sets: Array) -> Array:
            products = self.columns(sets)[:, :, None] * self.multipliers
            return combine(products.reshape(len(sets), self.positions.size, products.shape[-1]))

        def columns(sets: Array) -> Array:
            size = max(_BATCH // max(len(self.positions) * self.multipliers.size, 1), 1)
            batches = np.split(sets, range(size, len(sets), size))
            return np.concatenate([of_batch(batch) for batch in batches])

        ones = np.ones((1, n_combined))
        return Moving(self.term, self.knots, columns, ones, self.positions.reshape(-1, 1))


@dataclass(frozen=True, eq=False)
class Contrasts:
    """`rows` (contrasts, parameters) at the estimated knots, and the parts that are `moving`.

    `constants` are added to the values. A quantity that is only nearly linear also has
    `remainders`, which vanish at the estimate.
    """

    rows: Array
    moving: Sequence[Moving] = ()
    constants: Array | float = 0.0
    remainders: Sequence[Function] = ()

    def __add__(self, other: Contrasts) -> Contrasts:
        return Contrasts(
            self.rows + other.rows,
            [*self.moving, *other.moving],
            self.constants + other.constants,
            [*self.remainders, *other.remainders],
        )

    def __sub__(self, other: Contrasts) -> Contrasts:
        return self + other.times(np.full(len(other.rows), -1))

    def times(self, factors: Array) -> Contrasts:
        """Each contrast times its factor."""
        moving = [replace(part, multipliers=part.multipliers * factors) for part in self.moving]
        remainders = [_then(one, partial(np.multiply, factors)) for one in self.remainders]
        return Contrasts(self.rows * factors[:, None], moving, self.constants * factors, remainders)

    def combined(self, combine: Combine) -> Contrasts:
        """Linear combinations of the contrasts."""
        rows = combine(self.rows.T).T
        moving = [part.combined(combine, len(rows)) for part in self.moving]
        constants = combine(np.broadcast_to(self.constants, len(self.rows)))
        return Contrasts(rows, moving, constants, [_then(one, combine) for one in self.remainders])

    def rows_at(self, knots: Sequence[Array]) -> Array:
        """The rows at one set of knots for each term."""
        rows = self.rows.copy()
        for part in self.moving:
            if not np.array_equal(part.knots, knots[part.term]):
                rows[:, part.positions] += part.rows(knots[part.term][None])[0]
        return rows

    def values_at(self, knots: Sequence[Array], params: Array) -> Array:
        """The values at a batch of sets for each term, under each set's own parameters."""
        moved = sum(part.values(knots[part.term], params) for part in self.moving)
        remainders = sum(remainder(knots, params) for remainder in self.remainders)
        return params @ self.rows.T + moved + self.constants + remainders


def _then(function: Function, combine: Combine) -> Function:
    return lambda knots, params: combine(function(knots, params))
