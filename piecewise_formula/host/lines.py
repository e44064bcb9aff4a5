"""One broken line of a fit, and the contrasts that read its segments."""

import itertools
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from ..arrays import Array
from ..basis import Basis
from ..terms.axis import Axis
from ..terms.term import Term
from .design import Factor
from .fit import HostFit
from .formula import read_code


@dataclass(frozen=True)
class Contrasts:
    """Every table is made from these: the rows that give each group's line in each segment.

    `intercepts` and `slopes` are shaped (groups, segments, parameters). `labels` names the groups,
    and `cells` holds each group's position among the combinations of levels.
    """

    labels: dict[str, list[Any]]
    cells: Array
    intercepts: Array
    slopes: Array

    @property
    def names(self) -> list[str]:
        """Each group in words, like "g = a, z = 2"."""
        return [", ".join(f"{name} = {of[i]}" for name, of in self.labels.items()) for i in range(len(self.cells))]


@dataclass(frozen=True, eq=False)
class Line:
    """All that moves with one variable: its piecewise terms, and `linear` copies a + b x of it.

    `x` and `moderators`, the factors that interact with it, hold values in the fitted rows.
    """

    fit: HostFit
    name: str
    terms: dict[Factor, Term]
    linear: dict[Factor, tuple[float, float]]
    x: Array
    moderators: dict[Factor, Array]

    @property
    def axis(self) -> Axis:
        return next(iter(self.terms.values())).axis

    @cached_property
    def basis(self) -> Basis:
        """One basis with the knots of all the terms."""
        bases = [term.basis for term in self.terms.values()]
        lead = next((basis for basis in bases if basis.jump), bases[0])
        knots = np.unique(np.concatenate([basis.knots for basis in bases]))
        return Basis("segment", knots, (), lead.jump, lead.closed, bases[0].origin, bases[0].scale)

    @cached_property
    def edges(self) -> Array:
        return np.r_[self.x.min(), self.basis.knots, self.x.max()]

    @property
    def groupings(self) -> list[Factor]:
        return [factor for factor in self.moderators if factor.levels is not None]

    def cells(self, values: Mapping[Factor, Array], n_rows: int) -> Array:
        """The position of each row among the combinations of the groupings' levels."""
        cells = np.zeros(n_rows, int)
        for factor in self.groupings:
            cells = cells * len(factor.levels or ()) + values[factor]
        return cells

    @cached_property
    def counts(self) -> Array:
        """Fitted rows by combination of levels and by segment."""
        shape = int(np.prod([len(factor.levels or ()) for factor in self.groupings])), len(self.edges) - 1
        if shape[0] == 1:
            side: Any = self.basis.closed
            return np.diff(np.r_[0, np.searchsorted(np.sort(self.x), self.basis.knots, side), len(self.x)])[None]
        places = self.cells(self.moderators, len(self.x)) * shape[1] + self.basis.segment_of(self.x)
        return np.bincount(places, minlength=shape[0] * shape[1]).reshape(shape)

    def along(self, x: Array) -> Array:
        """Distance from the origin, in the units that slopes are per."""
        return (x - self.basis.origin) / self.basis.scale

    def multipliers(self, factor: Factor) -> Array:
        return self.fit.design.multipliers(factor, self.moderators, len(self.x))

    def gap(self, contrasts: Contrasts, x: Array, segments: Array, others: Array) -> Array:
        """The contrasts for one segment's line minus another's, at each x."""
        level = contrasts.intercepts[:, segments] - contrasts.intercepts[:, others]
        rise = (contrasts.slopes[:, segments] - contrasts.slopes[:, others]) * self.along(x)[:, None]
        return np.where(np.abs(level + rise) > 1e-13 * np.abs(rise), level + rise, 0)  # lines that meet do so exactly

    def jumps(self, contrasts: Contrasts) -> Array:
        before = np.arange(len(self.basis.knots))
        return self.gap(contrasts, self.basis.knots, before + 1, before)

    def contrasts(self, given: Mapping[str, Any] | None = None, spanning: bool = False) -> Contrasts:
        """With `spanning`, numeric moderators take enough values to reveal any slope that they have."""
        labels, values, n_groups = self._settings(given or {}, spanning)
        n_segments = len(self.edges) - 1
        still = {factor: np.repeat(value, n_segments, axis=0) for factor, value in values.items()}
        starts = np.append(-np.inf, self.basis.knots)
        intercepts, slopes = {}, {}
        for factor, term in self.terms.items():
            basis = term.basis
            own = np.searchsorted(basis.knots, starts, side="right")
            rates = basis.slopes(len(basis.knots))[own] / basis.scale
            intercepts[factor] = basis.intercepts()[own] + rates * (self.basis.origin - basis.origin)
            slopes[factor] = basis.slopes(len(basis.knots))[own] * (self.basis.scale / basis.scale)
        for factor, (constant, rate) in self.linear.items():
            intercepts[factor] = np.full((n_segments, 1), constant + rate * self.basis.origin)
            slopes[factor] = np.full((n_segments, 1), rate * self.basis.scale)

        def rows(moving: dict[Factor, Array]) -> Array:
            tiled = {factor: np.tile(value, (n_groups, 1)) for factor, value in moving.items()}
            return self.fit.design.rows(still | tiled, n_groups * n_segments).reshape(n_groups, n_segments, -1)

        return Contrasts(labels, self.cells(values, n_groups), rows(intercepts), rows(slopes) - rows({}))

    def _settings(self, given: Mapping[str, Any], spanning: bool) -> tuple[dict, dict[Factor, Array], int]:
        """The groups' labels, and in each group the value of every factor that does not move."""
        others = [f for f in self.fit.design.factors if f not in self.terms and f not in self.linear]
        known = set().union(*(variables_of(self.fit, factor) for factor in others))
        several = any(factor.term for factor in others)
        unknown = [name for name in given if name not in known and not (several and name == self.name)]
        if unknown:
            raise ValueError(f"given= names {unknown[0]!r}, which is not another variable; use one of {sorted(known)}.")
        choices: dict[Any, list[Any]] = {}
        for factor in [*self.moderators, *others]:
            names = sorted(variables_of(self.fit, factor))
            if given.keys() & set(names):
                if missing := set(names) - given.keys():
                    raise ValueError(f"{factor.code.text} also needs a value for {missing.pop()!r} in given=.")
                choices |= {n: list(given[n]) if pd.api.types.is_list_like(given[n]) else [given[n]] for n in names}
            elif factor in self.groupings:
                choices[factor] = list(range(len(factor.levels or ())))
            elif factor in self.moderators and spanning:
                choices[factor] = list(np.eye(factor.width + 1)[:, 1:])
        groups = list(itertools.product(*choices.values()))
        if not groups:
            raise ValueError(f"given={given!r} holds an empty list; give at least one value.")
        chosen = {key: [group[i] for group in groups] for i, key in enumerate(choices)}
        labels, values = {}, {}
        for factor in others:
            names = sorted(variables_of(self.fit, factor) & given.keys())
            if names:
                values[factor] = _given_values(factor, {name: chosen[name] for name in names})
            else:
                values[factor] = np.array(chosen[factor]) if factor in chosen else _at_rest(factor, len(groups))
            if factor in self.groupings:
                labels[factor.code.label] = [(factor.levels or [])[i] for i in values[factor]]
            elif factor in self.moderators and not names:
                labels[label_of(factor)] = [0.0] * len(groups)
            else:
                labels |= {n: chosen[n] for n in names if factor in self.moderators or len(choices[n]) > 1}
        return labels, values, len(groups)


def label_of(factor: Factor) -> str:
    return read_code(factor.code.argument).label if factor.term else factor.code.label


def variables_of(fit: HostFit, factor: Factor) -> set[str]:
    names = set((read_code(factor.code.argument) if factor.term else factor.code).variables)
    return {name for name in names if name in fit.model.data.frame} or names


def _at_rest(factor: Factor, n_rows: int) -> Array:
    """The first level, zero, or another piecewise term's origin."""
    if factor.levels is not None:
        return np.zeros(n_rows, int)
    if factor.term:
        return factor.columns(np.full(n_rows, factor.term.basis.origin))
    return np.zeros((n_rows, factor.width))


def _given_values(factor: Factor, given: dict[str, list[Any]]) -> Array:
    values = factor.evaluate(pd.DataFrame(given))
    if factor.levels is not None and (values < 0).any():
        raise ValueError(f"given= has {given}, but the levels of {factor.code.label} are {factor.levels[:20]}.")
    if not np.isfinite(values).all():
        raise ValueError(f"given= has {given}, at which {factor.code.text} is not finite; give another value.")
    return factor.columns(values)
