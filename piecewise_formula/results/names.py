"""Names for a fit's coefficients that can be typed, like x.slope0 and x.change0:g[T.b]."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from ..formulas.design import Factor, Level
from .lines import Line


def coefficient_names(lines: Sequence[Line]) -> list[str]:
    """The design's names, with those of the terms' columns replaced."""
    design = lines[0].fit.design
    names = list(design.names)
    for line in lines:
        for factor in line.terms:
            own = zip(factor.column_names, _term_names(line, factor), strict=True)
            for (old, new), positions in zip(own, design.positions(factor), strict=True):
                for position in positions:
                    names[position] = names[position].replace(old, new, 1)
    return _distinct(names)


def knot_name(line: Line, index: int) -> str:
    return f"{line.name}.knot{index}{_level_name(line.level)}"


def _level_name(level: Level | None) -> str:
    return f":{level.by.code.label}[{level.value}]" if level else ""


def _term_names(line: Line, factor: Factor) -> list[str]:
    """Knots and segments have their numbers in the whole line, which may have several terms."""
    basis = line.terms[factor].basis
    knots = line.basis.knots.searchsorted(basis.knots)
    segments = np.append(0, knots + 1)[basis.sloped(len(knots))]
    names = [
        f"change{segment - 1}" if segment and basis.kind == "hinge" else f"slope{segment}"
        for segment in segments
    ]
    if basis.jump:
        names += [f"jump{knot}" for knot in knots]
    return [f"{line.name}.{name}{_level_name(factor.level)}" for name in names]


def _distinct(names: list[str]) -> list[str]:
    """Two terms on one variable may each have a slope0. The later ones get a number."""
    seen: Counter[str] = Counter()
    distinct = []
    for name in names:
        seen[name] += 1
        distinct.append(name if seen[name] == 1 else f"{name}_{seen[name]}")
    return distinct
