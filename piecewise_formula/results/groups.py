"""The settings of the other variables at which a line is read."""

import itertools
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from ..arrays import Array
from ..formulas.design import Factor, Level
from ..messages import suggestion
from ..terms.grouped import positions_in
from .lines import Line

#: Values, or lists of values, for variables other than a line's own.
type Given = Mapping[str, object] | None
#: The values that each variable takes, by its name, or that each factor takes.
type _Choices = dict[str | Factor, list]


@dataclass(frozen=True, eq=False)
class Groups:
    """In each group: the `labels` that name it, its cell, and each still factor's `values`."""

    labels: dict[str, list[Hashable]]
    cells: Array
    values: dict[Factor, Array]

    @classmethod
    def of(cls, line: Line, given: Given = None, spanning: bool = False) -> Groups:
        """With `spanning`, numeric moderators take enough values to reveal any slope they have."""
        given = dict(given or {})
        _check_names(line, given)
        level = {line.level.by.code.label: line.level.value} if line.level else {}
        given |= {name: value for name, value in level.items() if name in given}
        still = [factor for factor in line.still if factor not in line.held]
        choices = _choices(line, still, given, spanning)
        combinations = list(itertools.product(*choices.values()))
        if not combinations:
            raise ValueError(f"given={given!r} holds an empty list; give at least one value.")
        chosen = dict(zip(choices, map(list, zip(*combinations, strict=True)), strict=True))

        labels = {name: [value] * len(combinations) for name, value in level.items()}
        values = {f: value.repeat(len(combinations), axis=0) for f, value in line.held.items()}
        for factor in still:
            names = sorted(line.fit.variables_of(factor) & given.keys())
            if names:
                values[factor] = _given_values(factor, {name: chosen[name] for name in names})
            elif factor in chosen:
                values[factor] = np.array(chosen[factor])
            else:
                values[factor] = _at_rest(factor, len(combinations))
            moderates = factor in line.moderators
            if factor in line.groupings:
                labels[factor.code.label] = [(factor.levels or [])[i] for i in values[factor]]
            elif moderates and not names:
                labels[factor.subject.label] = [0.0] * len(combinations)
            else:
                labels |= {one: chosen[one] for one in names if moderates or len(choices[one]) > 1}
        return cls(labels, line.cells(values, len(combinations)), values)

    def __len__(self) -> int:
        return len(self.cells)

    @property
    def names(self) -> list[str]:
        """Each group in words, like "g = a, z = 2"."""
        return [
            ", ".join(f"{name} = {values[i]}" for name, values in self.labels.items())
            for i in range(len(self))
        ]

    def only(self, indices: Sequence[int]) -> Groups:
        """Some of the groups."""
        some = list(indices)
        labels = {name: [values[i] for i in some] for name, values in self.labels.items()}
        return Groups(
            labels, self.cells[some], {f: value[some] for f, value in self.values.items()}
        )

    def with_level(self, line: Line, factor: Factor, position: int) -> Groups:
        """The same groups, but all at one level of a factor."""
        values = self.values | {factor: np.full(len(self), position)}
        return Groups(self.labels, line.cells(values, len(self)), values)


def lines_given(lines: Sequence[Line], given: Given) -> list[Line]:
    """The lines, less those of the levels of by= that `given` leaves out."""

    def is_wanted(level: Level | None) -> bool:
        if level is None or not given or (name := level.by.code.label) not in given:
            return True
        return level.position in positions_in(level.term.levels, _listed(given[name]), name)

    wanted = [line for line in lines if is_wanted(line.level)]
    if not wanted:
        raise ValueError(f"given={given!r} holds an empty list; give at least one value.")
    return wanted


def _listed(value: object) -> list:
    return list(value) if pd.api.types.is_list_like(value) else [value]  # type: ignore[call-overload]


def _check_names(line: Line, given: Mapping[str, object]) -> None:
    if not given:
        return
    still = line.still
    known = {name for factor in still for name in line.fit.variables_of(factor)}
    # Tables of several lines share one `given`, which may then name this line's own variable.
    own = {line.name} if any(factor.term for factor in still) else set()
    own |= {line.level.by.code.label} if line.level else set()
    for name in given.keys() - known - own:
        hint = suggestion(str(name), sorted(known)) if known else "this model has none."
        raise ValueError(f"given= names {name!r}, which is not another variable; {hint}")


def _choices(
    line: Line, still: list[Factor], given: Mapping[str, object], spanning: bool
) -> _Choices:
    choices: _Choices = {}
    for factor in sorted(still, key=lambda factor: factor not in line.moderators):
        names = sorted(line.fit.variables_of(factor))
        if given.keys() & set(names):
            for name in names:
                if name not in given:
                    raise ValueError(
                        f"{factor.code.text} also needs a value for {name!r} in given=."
                    )
                choices[name] = _listed(given[name])
        elif factor in line.groupings:
            choices[factor] = list(range(len(factor.levels or ())))
        elif factor in line.moderators and spanning:
            choices[factor] = list(np.eye(factor.width + 1)[:, 1:])
    return choices


def _at_rest(factor: Factor, n_groups: int) -> Array:
    """The first level, zero, or another piecewise term's origin."""
    if factor.levels is not None:
        return np.zeros(n_groups, int)
    if factor.term:
        return np.full(n_groups, factor.term.basis.origin)
    return np.zeros((n_groups, factor.width))


def _given_values(factor: Factor, given: dict[str, list]) -> Array:
    values = factor.evaluate(pd.DataFrame(given))
    if factor.is_missing(values).any() or not np.isfinite(values).all():
        raise ValueError(
            f"given= has {given}, at which {factor.code.text} is not finite; give another value."
        )
    return values
