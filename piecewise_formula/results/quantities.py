"""What can be asked of a line, as contrasts.

Each method gives one contrast per group and item, with the items varying fastest. A quantity that
depends on where the found knots are also says how, so that its interval can allow for them.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from ..arrays import Array
from ..basis import Basis
from ..formulas.design import Design, Factor
from ..inference.contrasts import Contrasts, Moving
from .groups import Groups
from .lines import Line

# Two lines meet if their gap is below this share of the rise that cancels in it.
_MEET = 1e-13

#: From a searched term's basis and sets of knots, to its columns (sets, columns, items).
_Columns = Callable[[Basis, Array], Array]


def moving_columns(
    design: Design,
    factor: Factor,
    index: int,
    columns: Callable[[Array], Array],
    multipliers: Array,
) -> Moving:
    """How contrasts move with the searched term `index`, which is this factor."""
    assert factor.term is not None
    return Moving(index, factor.term.basis.knots, columns, multipliers, design.positions(factor))


def at_values(
    design: Design,
    values: dict[Factor, Array],
    searched: Sequence[Factor],
    extended: Mapping[Factor, int] | None = None,
) -> Contrasts:
    """The linear predictor in rows where every factor has these values.

    Some terms may have the line of one of their segments `extended` over all of x.
    """
    n_rows = len(next(iter(values.values())))
    at = {f: _at(f, values[f], (extended or {}).get(f)) for f in values if f.term}
    columns = values | {f: at[f](f.term.basis.knots).T for f in values if f.term}
    moving = [
        moving_columns(design, f, index, at[f], design.multipliers(f, columns, n_rows))
        for index, f in enumerate(searched)
        if f.width and f in values  # a line that is flat throughout has no columns
    ]
    return Contrasts(design.rows(columns, n_rows), moving)


def _at(factor: Factor, x: Array, extended: int | None = None) -> Callable[[Array], Array]:
    assert factor.term is not None
    basis = factor.term.basis
    return partial(basis.columns, x) if extended is None else partial(basis.extended, x, extended)


@dataclass(frozen=True, eq=False)
class Quantities:
    """A line in some groups. `searched` holds the model's searched terms, in the search's order."""

    line: Line
    groups: Groups
    searched: Sequence[Factor] = ()

    @cached_property
    def _still(self) -> dict[Factor, Array]:
        return {factor: factor.columns(value) for factor, value in self.groups.values.items()}

    def _rows(self, moving: dict[Factor, Array]) -> Array:
        """Design rows (groups, segments, parameters), from the line's columns in each segment."""
        n_groups = len(self.groups)
        n_segments = self.line.n_segments
        columns = {f: np.repeat(value, n_segments, axis=0) for f, value in self._still.items()}
        columns |= {f: np.tile(value, (n_groups, 1)) for f, value in moving.items()}
        rows = self.line.fit.design.rows(columns, n_groups * n_segments)
        return rows.reshape(n_groups, n_segments, -1)

    def _term_slopes(self, factor: Factor) -> Array:
        """The slope of each of a term's columns in each of the line's segments."""
        basis = self.line.terms[factor].basis
        slopes = basis.slopes(len(basis.knots))[self.line.own_segments(factor)]
        return slopes * (self.line.basis.scale / basis.scale)

    @cached_property
    def _without_line(self) -> Array:
        return self._rows({})

    @cached_property
    def slope_rows(self) -> Array:
        """Shaped (groups, segments, parameters)."""
        line = self.line
        columns = {factor: self._term_slopes(factor) for factor in line.terms}
        for factor, (_, rate) in line.linear.items():
            columns[factor] = np.full((line.n_segments, 1), rate * line.basis.scale)
        return self._rows(columns) - self._without_line

    @cached_property
    def intercept_rows(self) -> Array:
        """Each segment's line at the origin, shaped (groups, segments, parameters)."""
        line = self.line
        columns = {}
        for factor, term in line.terms.items():
            at_own_origin = term.basis.intercepts(term.basis.knots)[line.own_segments(factor)]
            columns[factor] = at_own_origin - self._term_slopes(factor) * line.along(
                term.basis.origin
            )
        for factor, (constant, rate) in line.linear.items():
            columns[factor] = np.full((line.n_segments, 1), constant + rate * line.basis.origin)
        return self._rows(columns)

    def _contrasts(
        self, rows: Array, columns: _Columns | None = None, whole: bool = False
    ) -> Contrasts:
        """From rows (groups, items, parameters), and the `columns` of the line's searched term.

        The `whole` predictor also moves with the knots of other lines, wherever they are held.
        """
        n_groups, n_items, n_params = rows.shape
        design = self.line.fit.design
        moving = []
        for index, factor in enumerate(self.searched):
            if not factor.width:
                continue
            if factor in self.line.terms and columns is not None:
                part = _for_each_group(columns, self.line.terms[factor].basis, n_groups)
            elif factor in self.groups.values and whole:
                part = _at(factor, np.repeat(self.groups.values[factor], n_items))
            else:
                continue
            multipliers = self._multipliers(factor, n_items)
            moving.append(moving_columns(design, factor, index, part, multipliers))
        return Contrasts(rows.reshape(-1, n_params), moving)

    def _multipliers(self, factor: Factor, n_items: int) -> Array:
        """What multiplies a factor's columns in each contrast."""
        by_group = self.line.fit.design.multipliers(factor, self._still, len(self.groups))
        return by_group.repeat(n_items, axis=1)

    def _own_intercepts(self, basis: Basis, sets: Array, segments: Array) -> Array:
        """The searched term's intercepts in some of the line's segments, as its columns."""
        factor = next(factor for factor in self.searched if factor in self.line.terms)
        return basis.intercepts(sets)[:, self.line.own_segments(factor)[segments]].swapaxes(1, 2)

    def slopes(self) -> Contrasts:
        return self._contrasts(self.slope_rows)

    def changes(self) -> Contrasts:
        """The change of slope at each knot."""
        return self._contrasts(np.diff(self.slope_rows, axis=1))

    def jumps(self) -> Contrasts:
        """The gap between the two lines at each knot, which only a step column can make."""
        steps = {
            factor: term.basis.steps(len(term.basis.knots))[self.line.own_segments(factor)]
            for factor, term in self.line.terms.items()
        }
        return self._contrasts(np.diff(self._rows(steps), axis=1))

    def intercepts(self) -> Contrasts:
        every = np.arange(self.line.n_segments)
        return self._contrasts(
            self.intercept_rows, lambda basis, sets: self._own_intercepts(basis, sets, every), True
        )

    def _height_rows(self, x: Array) -> Array:
        segments = self.line.basis.segment_of(x)
        rise = self.slope_rows[:, segments] * self.line.along(x)[:, None]
        return self.intercept_rows[:, segments] + rise

    def heights(self, x: Array, shift: Array | float = 0.0) -> Contrasts:
        """The linear predictor at each x, with `shift` added to each row."""
        rows = self._height_rows(x)
        contrasts = self._contrasts(rows, lambda basis, sets: basis.columns(x, sets), whole=True)
        return replace(contrasts, rows=contrasts.rows + shift)

    def knot_heights(self, found: Array) -> Contrasts:
        """The linear predictor at each knot. It goes along with a knot that is `found`."""
        line = self.line
        contrasts = self._contrasts(self._height_rows(line.basis.knots), whole=True)
        if not found.any():
            return contrasts
        index, searched = next((i, f) for i, f in enumerate(self.searched) if f in line.terms)
        estimated = line.terms[searched].basis.knots
        given = np.setdiff1d(estimated, line.basis.knots[found])

        def columns(factor: Factor, sets: Array) -> Array:
            x = np.tile(line.basis.knots, (len(sets), 1))
            x[:, found] = sets[(sets[..., None] != given).all(axis=-1)].reshape(len(sets), -1)
            x = np.tile(x[:, None], len(self.groups))
            if factor in line.linear:
                return line.linear[factor].rate * x
            basis = line.terms[factor].basis
            return basis.columns(
                x, sets if factor is searched else np.tile(basis.knots, (len(sets), 1))
            )

        moving = [
            Moving(
                index,
                estimated,
                partial(columns, factor),
                self._multipliers(factor, len(found)),
                line.fit.design.positions(factor),
            )
            for factor in [*line.terms, *line.linear]
            if factor.width
        ]
        return replace(contrasts, moving=[*contrasts.moving, *moving])

    def against(self, x: Array, reference: float) -> Contrasts:
        """The line at each x, less the line at the reference."""
        at = np.array([reference])
        rows = self._height_rows(x) - self._height_rows(at)
        return self._contrasts(
            rows, lambda basis, sets: basis.columns(x, sets) - basis.columns(at, sets)
        )

    def effects(self, x: Array, before: Array) -> Contrasts:
        """The line at each x, less the line of its segment in `before`, extended."""
        now = self.line.basis.segment_of(x)
        level = self.intercept_rows[:, now] - self.intercept_rows[:, before]
        rise = (self.slope_rows[:, now] - self.slope_rows[:, before]) * self.line.along(x)[:, None]
        rows = np.where(np.abs(level + rise) > _MEET * np.abs(rise), level + rise, 0)

        def columns(basis: Basis, sets: Array) -> Array:
            return basis.columns(x, sets) - self._own_intercepts(basis, sets, before)

        return self._contrasts(rows, columns)

    def mean_slope(self, low: float, high: float) -> Contrasts:
        """The slopes from low to high, weighted by their segments' lengths."""

        def shares(knots: Array) -> Array:
            return np.diff(knots.clip(low, high), prepend=low, append=high) / (high - low)

        def columns(basis: Basis, sets: Array) -> Array:
            slopes = basis.slopes(sets.shape[1]) * (self.line.basis.scale / basis.scale)
            return (shares(sets) @ slopes)[..., None]

        return self._contrasts((shares(self.line.basis.knots) @ self.slope_rows)[:, None], columns)


def in_any_group(line: Line) -> Quantities:
    """The line in enough groups that what is zero in all of them is zero in any."""
    return Quantities(line, Groups.of(line, spanning=True))


def _for_each_group(columns: _Columns, basis: Basis, n_groups: int) -> Callable[[Array], Array]:
    return lambda sets: np.tile(columns(basis, sets), n_groups)
