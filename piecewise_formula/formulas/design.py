"""A formula's design in one form for both engines, and its rows at chosen values."""

from collections.abc import Callable, Collection, Hashable, Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from ..arrays import Array
from ..messages import MOST_LISTED
from ..terms.term import Term
from .checks import explained
from .code import Code, read_code, replace_calls


@dataclass(frozen=True, eq=False)
class Factor:
    """One expression of the formula: categorical if it has `levels`, piecewise if it has a `term`.

    Its *values* are a term's x, the positions of levels, or else columns shaped (rows, width).
    """

    code: Code
    width: int
    levels: list[Hashable] | None
    term: Term | None
    evaluator: Callable[[pd.DataFrame], object]
    #: What the engine calls each column of a numeric factor.
    column_names: tuple[str, ...] = ()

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
        labels = pd.Series(values, dtype=object)
        positions = pd.Index(self.levels, dtype=object).get_indexer(labels)
        unknown = labels[(positions < 0) & labels.notna()]
        if len(unknown):
            raise ValueError(
                f"{self.code.label} has the new level {unknown.iloc[0]!r}; "
                f"the fit knows only the levels {self.levels[:MOST_LISTED]}."
            )
        return positions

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
            if not all(factor in columns for factor in block.factors):
                continue
            product = np.ones((n_rows, 1))
            for factor in block.factors:
                part = columns[factor]
                if factor in block.codings:
                    part = block.codings[factor][part]
                width = part.shape[1] * product.shape[1]
                product = (part[:, :, None] * product[:, None, :]).reshape(n_rows, width)
            out[:, block.columns] = product
        return out

    def evaluate(self, data: pd.DataFrame) -> tuple[dict[Factor, Array], Array]:
        """Every factor's values in the complete rows of new data, and which rows those are."""
        values = {factor: factor.evaluate(data) for factor in self.factors}
        complete = ~np.logical_or.reduce([f.is_missing(value) for f, value in values.items()])
        return {factor: value[complete] for factor, value in values.items()}, complete

    def positions(self, factor: Factor) -> Array:
        """Where a numeric factor's columns are, shaped (its columns, whatever multiplies them)."""
        parts = []
        for block in self.blocks:
            if factor in block.factors:
                shape = [block.width_of(other) for other in block.factors]
                axis = block.factors.index(factor)
                n_multipliers = int(np.prod(shape[:axis] + shape[axis + 1 :]))
                moved = np.moveaxis(block.columns.reshape(shape, order="F"), axis, 0)
                parts.append(moved.reshape(factor.width, n_multipliers))
        return np.hstack(parts)

    def multipliers(self, factor: Factor, columns: Mapping[Factor, Array], n_rows: int) -> Array:
        """What multiplies a numeric factor's columns in each row, shaped (multipliers, rows)."""
        ones = np.ones((n_rows, factor.width))
        first_column = self.positions(factor)[:1].ravel()
        return self.rows({**columns, factor: ones}, n_rows)[:, first_column].T

    def partners(self, factors: Collection[Factor]) -> list[Factor]:
        """The other factors that interact with any of these."""
        shared = [block for block in self.blocks if set(block.factors) & set(factors)]
        met = {factor for block in shared for factor in block.factors}
        return [factor for factor in self.factors if factor in met and factor not in factors]

    def searched_last(self, searched: list[Factor]) -> Array:
        """The columns in a search's order: those that stay, and then each searched term's."""
        moving = np.concatenate([self.positions(factor).ravel() for factor in searched])
        return np.append(np.delete(np.arange(len(self.names)), moving), moving)


def written_formula(formula: str, terms: Mapping[Factor, Term]) -> str:
    """The formula with these terms in place of the factors' own, and their knots written out."""
    calls = {}
    for factor, term in terms.items():
        assert factor.term is not None
        function = factor.code.function
        old_kind = factor.term.basis.kind
        # A prefix for formulaic stays, and any other alias gives way to the name that always works.
        prefix = function.removesuffix(old_kind) if function.endswith(old_kind) else ""
        arguments = f"{factor.code.argument}, {term.arguments()}"
        calls[factor.code.text] = f"{prefix}{term.basis.kind}({arguments})"
    return replace_calls(formula, calls)
