"""One broken line of a fit."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ..arrays import Array
from ..basis import Basis
from ..formulas.design import Factor, Level
from ..models.fitted import FittedModel
from ..terms.axis import Axis
from ..terms.term import Term


class Linear(NamedTuple):
    """A factor that is `constant + rate * x`."""

    constant: float
    rate: float


@dataclass(frozen=True, eq=False)
class Line:
    """All that moves with one variable: its piecewise `terms`, and any `linear` copies of it.

    `x` and the `moderators`, which are the factors that interact with it, hold the values in its
    `rows` of the fit. A *cell* is one combination of the levels of the categorical moderators.

    With by=, each `level` has a line. The factors that the level decides are `held` at its values,
    and the other levels' terms are its `siblings`.
    """

    fit: FittedModel
    name: str
    terms: dict[Factor, Term]
    linear: dict[Factor, Linear]
    x: Array
    moderators: dict[Factor, Array]
    rows: Array | slice
    level: Level | None
    held: dict[Factor, Array]
    siblings: frozenset[Factor]

    @property
    def title(self) -> str:
        """What a message calls it."""
        level = self.level
        return f"{self.name} for {level.by.code.label} = {level.value}" if level else self.name

    @property
    def still(self) -> list[Factor]:
        """The factors that stay as they are while x moves."""
        skipped = self.moving | self.siblings
        return [factor for factor in self.fit.design.factors if factor not in skipped]

    @property
    def axis(self) -> Axis:
        return next(iter(self.terms.values())).axis

    @property
    def moving(self) -> set[Factor]:
        return {*self.terms, *self.linear}

    @cached_property
    def basis(self) -> Basis:
        """One basis with the knots of all the terms."""
        bases = [term.basis for term in self.terms.values()]
        lead = next((basis for basis in bases if basis.jump), bases[0])
        knots = np.unique(np.concatenate([basis.knots for basis in bases]))
        return Basis("segment", knots, (), lead.jump, lead.closed, bases[0].origin, bases[0].scale)

    @cached_property
    def edges(self) -> Array:
        """The knots, between the two ends of the data."""
        return np.r_[self.x.min(), self.basis.knots, self.x.max()]

    @property
    def n_segments(self) -> int:
        return len(self.basis.knots) + 1

    def own_segments(self, factor: Factor) -> Array:
        """For each segment of the line, the segment of one of its terms that it lies in."""
        starts = np.append(-np.inf, self.basis.knots)
        return np.searchsorted(self.terms[factor].basis.knots, starts, side="right")

    @property
    def groupings(self) -> list[Factor]:
        categorical = (factor for factor in self.moderators if factor.levels is not None)
        return [factor for factor in categorical if factor not in self.held]

    def cells(self, values: Mapping[Factor, Array], n_rows: int) -> Array:
        """The cell of each row."""
        cells = np.zeros(n_rows, int)
        for factor in self.groupings:
            cells = cells * len(factor.levels or ()) + values[factor]
        return cells

    @cached_property
    def counts(self) -> Array:
        """The fitted rows that have any weight, shaped (cells, segments)."""
        n_cells = math.prod(len(factor.levels or ()) for factor in self.groupings)
        weights = self.fit.adapter.weights
        used = slice(None) if weights is None or weights.all() else weights[self.rows] > 0
        x = self.x[used]
        if n_cells == 1:  # sorting is faster than a search for each row
            before = np.searchsorted(np.sort(x), self.basis.knots, self.basis.closed)
            return np.diff(np.r_[0, before, len(x)])[None]
        cells = self.cells(self.moderators, len(self.x))[used]
        places = cells * self.n_segments + self.basis.segment_of(x)
        return np.bincount(places, minlength=n_cells * self.n_segments).reshape(n_cells, -1)

    def along(self, x: Array | float) -> Array:
        """Distance from the origin, in the units that slopes are per."""
        return np.subtract(x, self.basis.origin) / self.basis.scale

    def multipliers(self, factor: Factor) -> Array:
        """What multiplies one of its terms, shaped (multipliers, its rows)."""
        return self.fit.design.multipliers(factor, self.moderators, len(self.x))


def by_variable(lines: Sequence[Line]) -> dict[str, list[Line]]:
    """The lines of each variable: one, or with by= one for each level."""
    grouped: dict[str, list[Line]] = {}
    for line in lines:
        grouped.setdefault(line.name, []).append(line)
    return grouped
