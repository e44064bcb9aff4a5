"""What a search is given: columns that stay, terms whose knots move, and an objective."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import scipy

from ..arrays import Array, distinct, padded
from ..basis import Basis
from ..objectives.base import Fit, Objective, WeightedResponse
from ..objectives.cone import fit_in_cone
from .constraints import KnotConstraints

#: The most knots that one term may search for.
MAX_FOUND = 200
# A knot this close to a value, as a share of its gap, is off that value only by rounding.
_ROUNDING = 1e-9
# With more rows, plausible knots change the fit so little that a GLM's weights hardly move.
_NEARLY_QUADRATIC_ROWS = 20_000


class Member(NamedTuple):
    """The terms of one `family` have no rows in common. `rows` marks those of one of them."""

    family: int
    rows: Array


@dataclass(frozen=True, eq=False)
class SearchedTerm:
    """A term whose knots move. Its basis holds the given ones, which stay.

    Each column of the basis enters once per row of `multipliers`, which is a single row of ones
    unless the term has interactions. `order` sorts the rows that have any weight by x.
    The term of one level of by= is a `member` of a family, and is zero outside its own rows.
    """

    x: Array
    multipliers: Array
    basis: Basis
    constraints: KnotConstraints
    order: Array
    member: Member | None = None

    @classmethod
    def of(
        cls,
        x: Array,
        multipliers: Array,
        basis: Basis,
        constraints: KnotConstraints,
        weights: Array | None,
        member: Member | None = None,
    ) -> SearchedTerm:
        """A term on these rows, under constraints that may come from other rows."""
        order = np.argsort(x) if member is None else _sorted_among(x, member.rows)
        if weights is not None and not weights.all():
            has_weight = weights > 0
            order = order[has_weight[order]]
        constraints = replace(constraints, values=distinct(x[order]), continuous=not basis.jump)
        return cls(x, multipliers, basis, constraints, order, member)

    def on_rows(self, rows: Array) -> SearchedTerm:
        """The term on a resample."""
        member = self.member and self.member._replace(rows=self.member.rows[rows])
        return self.of(
            self.x[rows], self.multipliers[:, rows], self.basis, self.constraints, None, member
        )

    @cached_property
    def rows(self) -> Array:
        """The rows of its level, or else all."""
        return np.flatnonzero(self.member.rows) if self.member else np.arange(len(self.x))

    @property
    def steps_alone(self) -> bool:
        """Whether every segment is flat, however many there are."""
        return self.basis.jump and not self.basis.sloped(len(self.basis.knots) + MAX_FOUND)

    def with_short_flats(self, count: int | None) -> SearchedTerm:
        """The term, asking only one value of each flat segment, as that has no slope to estimate.

        `count` is the number of searched knots, or None if that is still to be chosen.
        """
        if self.steps_alone:
            constraints = replace(self.constraints, min_size=1, short=(0, -1))
            return replace(self, constraints=constraints)
        short = {segment for segment in self.basis.flat if segment >= -1}
        if count is not None:
            last = len(self.basis.knots) + count
            flat = np.flatnonzero(self.basis.is_flat(last)).tolist()
            short = {-1 if segment == last else segment for segment in flat}
        return replace(self, constraints=replace(self.constraints, short=tuple(sorted(short))))

    def movable(self, knots: Array) -> Array:
        """Which of the knots (..., K) are searched, not given."""
        return (knots[..., None] != self.basis.knots).all(axis=-1)

    def has_room(self, count: int) -> bool:
        """Whether the constraints allow this many searched knots beside the given ones."""
        given = self.basis.knots
        constraints = self.constraints
        unrestricted = constraints.candidates is None and np.isinf(constraints.bounds).all()
        if unrestricted and not len(given) and not constraints.short:
            return len(constraints.values) >= max(constraints.min_size * (count + 1), count + 2)
        if not constraints.allows(given):
            return False
        return len(constraints.pack(given, count)) == len(given) + count

    def tidy(self, knots: Array) -> Array:
        """The knots, with those that only rounding keeps off a value moved onto it."""
        if self.constraints.candidates is not None:
            return knots
        values = self.constraints.values
        after = np.searchsorted(values, knots).clip(1, len(values) - 1)
        low, high = values[after - 1], values[after]
        nearest = np.where(knots - low < high - knots, low, high)
        close = (np.abs(knots - nearest) < _ROUNDING * (high - low)) & self.movable(knots)
        return np.where(close, np.clip(nearest, *self.constraints.bounds), knots)

    def width(self, n_knots: int) -> int:
        """The number of columns that the term has with this many knots."""
        return self.basis.width(n_knots) * len(self.multipliers)

    def columns(self, knots: Array) -> Array:
        """The term's columns for knots (..., K), shaped (..., columns, rows)."""
        columns = self.basis.columns(self.x, knots)
        if len(self.multipliers) == 1:
            return np.multiply(columns, self.multipliers, out=columns)
        columns = columns[..., None, :] * self.multipliers
        return columns.reshape(*knots.shape[:-1], self.width(knots.shape[-1]), len(self.x))

    def inequalities(self, n_knots: int) -> Array:
        """The contrasts of its columns that its shape keeps at 0 or above."""
        return np.kron(self.basis.inequalities(n_knots), np.eye(len(self.multipliers)))

    def changes(self, params: Array, n_knots: int) -> Array:
        """The changes of slope per unit of x that the parameters imply: (..., K, multipliers)."""
        slopes = self.basis.slopes(n_knots)
        rates = (slopes[1:] - slopes[:-1]) / self.basis.scale
        return rates @ params.reshape(*params.shape[:-1], rates.shape[1], len(self.multipliers))

    def derivatives(self, knots: Array, changes: Array) -> Array:
        """How the fit in each row responds as each knot moves right, shaped (..., K, rows)."""
        change_by_row = np.dot(-changes.reshape(-1, len(self.multipliers)), self.multipliers)
        return change_by_row.reshape(*knots.shape, len(self.x)) * self.basis.passed(self.x, knots)

    def splits(self, knots: Array) -> Array:
        """The knots, moved just left of a value that min_size counts in the run to their right."""
        values = self.constraints.values
        _, latest = self.constraints.slack(knots)
        first_to_the_right = values[latest.clip(0, len(values) - 1)]
        return np.where(first_to_the_right == knots, np.nextafter(knots, -np.inf), knots)


def _sorted_among(x: Array, marked: Array) -> Array:
    rows = np.flatnonzero(marked)
    return rows[np.argsort(x[rows])]


@dataclass(frozen=True, eq=False)
class Problem:
    """Minimise the objective over the terms' knots. `fixed` is shaped (columns, rows).

    Where it holds the columns of a term with a shape, it has that term's `fixed_inequalities`.
    """

    fixed: Array
    terms: Sequence[SearchedTerm]
    objective: Objective
    fixed_inequalities: Array | None = None

    def family_of(self, index: int) -> int:
        """A number that a term shares with the other levels of its by=, and with no other term."""
        member = self.terms[index].member
        return member.family if member else -1 - index

    @cached_property
    def families(self) -> dict[int, list[int]]:
        """The terms of each family."""
        families: dict[int, list[int]] = {}
        for index in range(len(self.terms)):
            families.setdefault(self.family_of(index), []).append(index)
        return families

    @property
    def nearly_quadratic(self) -> bool:
        """Whether the working least-squares problem can stand in for the objective, near a fit."""
        has_all_rows = self.terms[0].member is None
        return (
            has_all_rows
            and self.objective.has_exact_curvature
            and self.fixed.shape[1] > _NEARLY_QUADRATIC_ROWS
        )

    def as_least_squares(self) -> WeightedResponse | None:
        """The objective, if it is plain least squares on the rows of the one term."""
        is_plain = self.fixed_inequalities is None and self.terms[0].member is None
        return self.objective.as_least_squares() if is_plain else None

    @property
    def working_fixed(self) -> Array:
        """The working problem's fixed columns. It needs those that an objective absorbs."""
        absorbed = self.objective.absorbed(self.fixed.shape[1])
        return np.vstack([self.fixed, absorbed]) if len(absorbed) else self.fixed

    def design(self, knots: Sequence[Array]) -> Array:
        """The fixed columns, and then each term's columns at its knots."""
        columns = [term.columns(own) for term, own in zip(self.terms, knots, strict=True)]
        return np.vstack([self.fixed, *columns])

    def objective_at(self, knots: Sequence[Array]) -> Objective:
        """The objective, which may itself follow the first term's knots, as random slopes do."""
        terms = self.terms
        return self.objective.with_term(lambda: terms[0].basis.columns(terms[0].x, knots[0]))

    @property
    def has_shape(self) -> bool:
        return self.fixed_inequalities is not None or any(term.basis.shape for term in self.terms)

    def inequalities(self, knots: Sequence[Array], n_extra: int = 0) -> Array:
        """The contrasts that shapes keep at 0 or above, on the design and some extra columns."""
        counts = tuple(map(len, knots))
        if counts not in self._inequalities:
            fixed = self.fixed_inequalities
            own = [term.inequalities(count) for term, count in zip(self.terms, counts, strict=True)]
            blocks = [np.empty((0, len(self.fixed))) if fixed is None else fixed, *own]
            self._inequalities[counts] = scipy.linalg.block_diag(*blocks)
        return padded(self._inequalities[counts], n_extra)

    @cached_property
    def _inequalities(self) -> dict[tuple[int, ...], Array]:
        """By the terms' numbers of knots, as they are the same at every place."""
        return {}

    def fit(
        self, knots: Sequence[Array], start: Fit | None = None, extra: Array | None = None
    ) -> Fit | None:
        """The fit at these knots, with any `extra` columns last, or None if there is none."""
        design = self.design(knots) if extra is None else np.vstack([self.design(knots), extra])
        objective = self.objective_at(knots)
        if not self.has_shape:
            return objective.fit(design, start)
        inequalities = self.inequalities(knots, 0 if extra is None else len(extra))
        return fit_in_cone(objective, design, inequalities, start)

    def holding(self, indices: Sequence[int], knots: Sequence[Array], *extra: Array) -> Problem:
        """With some terms' columns at their knots, and any `extra` ones, among the fixed."""
        if not indices:
            return self
        held = replace(self, terms=[self.terms[index] for index in indices])
        their_knots = [knots[index] for index in indices]
        n_extra = sum(map(len, extra))
        return Problem(
            np.vstack([held.design(their_knots), *extra]),
            [term for index, term in enumerate(self.terms) if index not in indices],
            self.objective,
            held.inequalities(their_knots, n_extra) if held.has_shape else None,
        )
