"""What a search is given: columns that stay, terms whose knots move, and an objective."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ..arrays import Array, distinct
from ..basis import Basis
from ..objectives.base import Fit, Objective
from .constraints import KnotConstraints


@dataclass(frozen=True, eq=False)
class SearchedTerm:
    """A term whose knots move. Its basis holds the given ones, which stay.

    Each column of the basis enters once per row of `multipliers` (all ones, without interactions).
    `order` sorts the rows that have any weight by x.
    """

    x: Array
    multipliers: Array
    basis: Basis
    constraints: KnotConstraints
    order: Array

    def movable(self, knots: Array) -> Array:
        return (knots[..., None] != self.basis.knots).all(axis=-1)

    @classmethod
    def of(
        cls, x: Array, multipliers: Array, basis: Basis, rule: KnotConstraints, weights: Array | None
    ) -> "SearchedTerm":
        """A bend on these rows, under a rule that may come from other rows."""
        order = np.argsort(x)
        order = order if weights is None or weights.all() else order[weights[order] > 0]
        return cls(x, multipliers, basis, replace(rule, values=distinct(x[order])), order)

    def has_room(self, count: int) -> bool:
        given, room = self.basis.knots, self.constraints
        if not len(given) and room.candidates is None and np.isinf(room.bounds).all():
            return len(room.values) >= max(room.min_size * (count + 1), count + 2)
        return bool(room.allows(given)) and len(room.pack(given, count)) == len(given) + count

    def tidy(self, knots: Array) -> Array:
        """Knots that only rounding keeps off an x value, moved onto it."""
        values = self.constraints.values
        after = np.searchsorted(values, knots).clip(1, len(values) - 1)
        low, high = values[after - 1], values[after]
        nearest = np.where(knots - low < high - knots, low, high)
        close = (
            (np.abs(knots - nearest) < 1e-9 * (high - low))
            & self.movable(knots)
            & (self.constraints.candidates is None)
        )
        return np.where(close, np.clip(nearest, *self.constraints.bounds), knots)

    def width(self, n_knots: int) -> int:
        return (len(self.basis.sloped(n_knots)) + self.basis.jump * n_knots) * len(self.multipliers)

    def columns(self, knots: Array) -> Array:
        """The term's columns for knots (..., K), shaped (..., columns, rows)."""
        columns = self.basis.columns(self.x, knots)
        if len(self.multipliers) == 1:
            return np.multiply(columns, self.multipliers, out=columns)
        columns = columns[..., None, :] * self.multipliers
        return columns.reshape(*knots.shape[:-1], self.width(knots.shape[-1]), len(self.x))

    def changes(self, params: Array, n_knots: int) -> Array:
        """The changes of slope (..., K, multipliers) that the term's parameters imply, per unit of x."""
        slopes = self.basis.slopes(n_knots)
        rates = (slopes[1:] - slopes[:-1]) / self.basis.scale
        return rates @ params.reshape(*params.shape[:-1], rates.shape[1], len(self.multipliers))

    def derivatives(self, knots: Array, changes: Array) -> Array:
        """How the fit in each row responds as each knot moves right: the step columns."""
        return np.dot(-changes.reshape(-1, len(self.multipliers)), self.multipliers).reshape(
            *knots.shape, len(self.x)
        ) * (self.x > knots[..., None])

    def splits(self, knots: Array) -> Array:
        """The knots, moved just left of a value that min_size counts in the run to their right."""
        latest = self.constraints.slack(knots)[1]
        first_right = self.constraints.values[latest.clip(0, len(self.constraints.values) - 1)]
        return np.where(first_right == knots, np.nextafter(knots, -np.inf), knots)


@dataclass(frozen=True, eq=False)
class Problem:
    fixed: Array
    terms: Sequence[SearchedTerm]
    objective: Objective

    @property
    def nearly_quadratic(self) -> bool:
        """Whether there are so many rows that a GLM's working least squares can stand in for it, near a fit."""
        return self.objective.has_exact_curvature and self.fixed.shape[1] > 20_000

    def design(self, knots: Sequence[Array]) -> Array:
        return np.vstack([self.fixed, *(term.columns(k) for term, k in zip(self.terms, knots, strict=True))])

    def fit(self, knots: Sequence[Array], start: Fit | None = None) -> Fit | None:
        return self.objective.fit(self.design(knots), start)

    def only(self, index: int, knots: Sequence[Array], *extra: Array) -> "Problem":
        """The problem for one term, with the others held at these knots."""
        held = [term.columns(knots[i]) for i, term in enumerate(self.terms) if i != index]
        fixed = np.vstack([self.fixed, *held, *extra]) if held or extra else self.fixed
        return replace(self, fixed=fixed, terms=[self.terms[index]])
