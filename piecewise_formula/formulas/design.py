"""A formula's design in one form for both engines, and its rows at chosen values."""

import math
from collections.abc import Callable, Collection, Hashable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from ..arrays import Array
from ..terms.grouped import GroupedTerm, positions_in
from ..terms.term import Term
from .checks import explained
from .code import Code, read_code, replace_calls


class Level(NamedTuple):
    """One level of a `term` that has by=. The factor `by` holds each row's."""

    term: GroupedTerm
    by: Factor
    position: int

    @property
    def value(self) -> Hashable:
        return self.term.levels[self.position]


@dataclass(frozen=True, eq=False)
class Factor:
    """One expression of the formula: categorical if it has `levels`, piecewise if it has a `term`.

    Its *values* are a term's x, the positions of levels, or else columns shaped (rows, width).
    A term with by= becomes one factor for each `level`, which interacts with that level's dummy.
    """

    code: Code
    width: int
    levels: list[Hashable] | None
    term: Term | None
    evaluator: Callable[[pd.DataFrame], object]
    #: What the engine calls each column of a numeric factor.
    column_names: tuple[str, ...] = ()
    level: Level | None = None
    #: For the by of a term, its values in the training rows.
    codes: Array | None = None

    @property
    def subject(self) -> Code:
        """What the factor is about: for a piecewise term, its x."""
        return read_code(self.code.argument) if self.term else self.code

    def columns(self, values: Array) -> Array:
        """The values as they enter the design."""
        return self.term.basis.columns(values).T if self.term else values

    def evaluate(self, data: pd.DataFrame) -> Array:
        """The values on new data. A missing number is NaN, and a missing level is -1."""
        try:
            values = self.evaluator(data)
        except Exception as error:
            raise explained(error, data) from None
        if self.term:
            return np.ravel(np.asarray(values))
        if self.levels is None:
            return pd.DataFrame(values).to_numpy(dtype=float, na_value=np.nan)
        return positions_in(self.levels, values, self.code.label)

    def is_missing(self, values: Array) -> Array:
        if self.levels is not None:
            return values < 0
        return np.asarray(np.isnan(values).any(axis=tuple(range(1, values.ndim))))


@dataclass(frozen=True, eq=False)
class Block:
    """The columns that are the product of some factors. The leftmost factor varies fastest."""

    factors: tuple[Factor, ...]
    codings: dict[Factor, Array]
    columns: Array

    def width_of(self, factor: Factor) -> int:
        return self.codings[factor].shape[1] if factor in self.codings else factor.width

    def product(self, columns: Mapping[Factor, Array], n_rows: int) -> Array:
        """The block's part of the design rows, from its factors' columns."""
        product = np.ones((n_rows, 1))
        for factor in self.factors:
            part = columns[factor]
            if factor in self.codings:
                part = self.codings[factor][part]
            width = part.shape[1] * product.shape[1]
            product = (part[:, :, None] * product[:, None, :]).reshape(n_rows, width)
        return product

    def by_column_of(self, factor: Factor) -> Array:
        """Its own positions, shaped (a numeric factor's columns, whatever multiplies them)."""
        shape = [self.width_of(other) for other in self.factors]
        axis = self.factors.index(factor)
        others = [other for other in range(len(shape)) if other != axis]
        moved = np.arange(len(self.columns)).reshape(shape, order="F").transpose(axis, *others)
        return moved.reshape(factor.width, math.prod(shape[other] for other in others))


@dataclass(frozen=True, eq=False)
class Design:
    """The right side of a formula."""

    factors: list[Factor]
    blocks: list[Block]
    names: list[str]

    def rows(self, columns: Mapping[Factor, Array], n_rows: int) -> Array:
        """Design rows from the factors' columns. Blocks with a factor that has none are zero."""
        out = np.zeros((n_rows, len(self.names)))
        for block in self.blocks:
            if all(factor in columns for factor in block.factors):
                out[:, block.columns] = block.product(columns, n_rows)
        return out

    def evaluate(self, data: pd.DataFrame) -> tuple[dict[Factor, Array], Array]:
        """Every factor's values in the complete rows of new data, and which rows those are."""
        values = {factor: factor.evaluate(data) for factor in self.factors}
        complete = ~np.logical_or.reduce([f.is_missing(value) for f, value in values.items()])
        return {factor: value[complete] for factor, value in values.items()}, complete

    @cached_property
    def _blocks_with(self) -> dict[Factor, list[Block]]:
        blocks: dict[Factor, list[Block]] = {factor: [] for factor in self.factors}
        for block in self.blocks:
            for factor in block.factors:
                blocks[factor].append(block)
        return blocks

    def positions(self, factor: Factor) -> Array:
        """Where a numeric factor's columns are, shaped (its columns, whatever multiplies them)."""
        blocks = self._blocks_with[factor]
        return np.hstack([block.columns[block.by_column_of(factor)] for block in blocks])

    def multipliers(self, factor: Factor, columns: Mapping[Factor, Array], n_rows: int) -> Array:
        """What multiplies a numeric factor's columns in each row, shaped (multipliers, rows)."""
        with_ones = {**columns, factor: np.ones((n_rows, factor.width))}
        parts = [
            block.product(with_ones, n_rows)[:, block.by_column_of(factor)[:1].ravel()]
            for block in self._blocks_with[factor]
        ]
        return np.hstack(parts).T

    def partners(self, factors: Collection[Factor]) -> list[Factor]:
        """The other factors that interact with any of these."""
        shared = [block for factor in factors for block in self._blocks_with[factor]]
        met = {factor for block in shared for factor in block.factors}
        return [factor for factor in self.factors if factor in met and factor not in factors]

    def searched_last(self, searched: list[Factor]) -> Array:
        """The columns in a search's order: those that stay, and then each searched term's."""
        moving = np.concatenate([self.positions(factor).ravel() for factor in searched])
        return np.append(np.delete(np.arange(len(self.names)), moving), moving)


def written_formula(formula: str, terms: Mapping[Factor, Term]) -> str:
    """The formula with these terms in place of the factors' own, and their knots written out."""
    by_call: dict[str, list[Factor]] = {}
    for factor in terms:
        by_call.setdefault(factor.code.text, []).append(factor)
    calls = {}
    for text, factors in by_call.items():
        lead = factors[0]
        assert lead.term is not None
        term: Term | GroupedTerm = terms[lead]
        if lead.level:
            in_order = sorted(
                factors, key=lambda factor: factor.level.position if factor.level else 0
            )
            term = replace(lead.level.term, terms=[terms[factor] for factor in in_order])
        calls[text] = written_call(lead.code, lead.term.basis.kind, term)
    return replace_calls(formula, calls)


def written_call(code: Code, old_kind: str, term: Term | GroupedTerm) -> str:
    """The call for a term, in place of one of the old kind that was written as `code`."""
    # A prefix for formulaic stays, and any other alias gives way to the name that always works.
    prefix = code.function.removesuffix(old_kind) if code.function.endswith(old_kind) else ""
    if isinstance(term, Term):
        return f"{prefix}{term.basis.kind}({code.argument}, {term.arguments()})"
    return f"{prefix}{term.terms[0].basis.kind}({code.argument}, {term.arguments(code.by)})"
