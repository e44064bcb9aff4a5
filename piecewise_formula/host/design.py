"""A formula's design in one form for both engines, and its rows at chosen values."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ..arrays import Array
from ..terms.term import Term
from .formula import Code


@dataclass(frozen=True, eq=False)
class Factor:
    """One expression of the formula: categorical if it has `levels`, piecewise if it has a `term`."""

    code: Code
    width: int
    levels: list[Any] | None
    term: Term | None
    evaluator: Callable[[Any], Any]

    def columns(self, values: Array) -> Array:
        """Evaluated values as they enter the design."""
        return self.term.basis.columns(values).T if self.term else values

    def evaluate(self, data: Any) -> Array:
        """On new data: a term's x, the positions of levels (-1 if unknown), or columns (rows, width)."""
        values = self.evaluator(data)
        if self.term:
            return np.ravel(values)
        if self.levels is not None:
            return pd.Index(self.levels, dtype=object).get_indexer(pd.Series(values, dtype=object))
        return pd.DataFrame(values).to_numpy(dtype=float, na_value=np.nan)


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
    factors: list[Factor]
    blocks: list[Block]
    names: list[str]

    def rows(self, values: Mapping[Factor, Array], n_rows: int) -> Array:
        """Design rows for factor values. Blocks with a factor that has no value are zero."""
        out = np.zeros((n_rows, len(self.names)))
        for block in self.blocks:
            if all(factor in values for factor in block.factors):
                product = np.ones((n_rows, 1))
                for factor in block.factors:
                    part = block.codings[factor][values[factor]] if factor in block.codings else values[factor]
                    product = (part[:, :, None] * product[:, None, :]).reshape(n_rows, -1)
                out[:, block.columns] = product
        return out

    def evaluate(self, data: Any) -> tuple[dict[Factor, Array], int]:
        """Every factor's values on new data, and the number of rows."""
        values = {}
        for factor in self.factors:
            value = factor.evaluate(data)
            if factor.levels is not None and (value < 0).any():
                raise ValueError(f"{factor.code.label} has a missing or new level; the fit knows {factor.levels[:20]}.")
            values[factor] = factor.columns(value)
        return values, len(next(iter(values.values())))

    def positions(self, factor: Factor) -> Array:
        """Where a numeric factor's columns are, shaped (its columns, whatever multiplies them)."""
        parts = []
        for block in self.blocks:
            if factor in block.factors:
                shape = [block.width_of(other) for other in block.factors]
                axis = block.factors.index(factor)
                moved = np.moveaxis(block.columns.reshape(shape, order="F"), axis, 0)
                parts.append(moved.reshape(factor.width, int(np.prod(shape[:axis] + shape[axis + 1 :]))))
        return np.hstack(parts)

    def multipliers(self, factor: Factor, values: Mapping[Factor, Array], n_rows: int) -> Array:
        """What multiplies a numeric factor's columns in each row, shaped (multipliers, rows)."""
        ones = np.ones((n_rows, factor.width))
        return self.rows({**values, factor: ones}, n_rows)[:, self.positions(factor)[0]].T

    def partners(self, factors: list[Factor]) -> list[Factor]:
        """The other factors that interact with any of these."""
        met = {other for block in self.blocks if set(block.factors) & set(factors) for other in block.factors}
        return [factor for factor in self.factors if factor in met and factor not in factors]
