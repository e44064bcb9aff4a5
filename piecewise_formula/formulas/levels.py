"""A term with by=, spread over one factor for each level.

Each is an ordinary term that interacts with its level's dummy. So nothing that builds rows or
contrasts from a design needs to know of by=.
"""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from ..terms.grouped import GroupedTerm
from .code import read_code
from .design import Block, Design, Factor, Level


class Grouped(NamedTuple):
    """A factor's `term` with by=, and what evaluates that by on new data."""

    term: GroupedTerm
    evaluator: Callable[[pd.DataFrame], object]


def with_levels(design: Design, grouped: Mapping[Factor, Grouped]) -> Design:
    """The design with each of these factors replaced."""
    bys: dict[str, Factor] = {}
    for whole, (term, evaluator) in grouped.items():
        code = read_code(whole.code.by)
        by = Factor(code, 0, term.levels, None, evaluator, codes=term.codes)
        by = bys.setdefault(code.text, by)
        levels = list(_level_factors(whole, term, by))
        factors = [
            one for factor in design.factors for one in (levels if factor is whole else [factor])
        ]
        blocks = [one for block in design.blocks for one in _split(block, whole, levels)]
        design = Design(factors if by in factors else [by, *factors], blocks, design.names)
    return design


def _level_factors(whole: Factor, term: GroupedTerm, by: Factor) -> Iterator[Factor]:
    start = 0
    for position, own in enumerate(term.terms):
        width = own.basis.width(len(own.basis.knots))
        names = whole.column_names[start : start + width]
        yield replace(
            whole, width=width, term=own, column_names=names, level=Level(term, by, position)
        )
        start += width


def _split(block: Block, whole: Factor, levels: list[Factor]) -> Iterator[Block]:
    """The block, or if it has the whole factor, one for each level."""
    if whole not in block.factors:
        yield block
        return
    axis = block.factors.index(whole)
    columns = block.columns.reshape([block.width_of(one) for one in block.factors], order="F")
    parts = np.split(columns, np.cumsum([factor.width for factor in levels])[:-1], axis=axis)
    for factor, part in zip(levels, parts, strict=True):
        assert factor.level is not None
        by = factor.level.by
        if by in block.factors:
            raise ValueError("Two terms with one by= cannot interact; add them with +.")
        dummy = np.eye(len(levels), 1, -factor.level.position)
        members = (*block.factors[:axis], factor, *block.factors[axis + 1 :], by)
        yield Block(members, block.codings | {by: dummy}, part.ravel(order="F"))
