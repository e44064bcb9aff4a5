"""A model whose searched terms are placeholders, from which a search reads its arrays."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from ..arrays import Array
from ..formulas.code import Code, rewrite_calls
from ..formulas.data import Scope
from ..formulas.design import Design
from ..formulas.engines import read_design
from ..formulas.placeholder import PlaceholderTerm, check_placeholders, with_placeholders
from ..formulas.registration import term_kind
from .adapter import SEARCHED, ModelAdapter
from .builder import ModelBuilder


@dataclass(frozen=True, eq=False)
class DraftModel:
    """It is only read, never fitted. `kept` marks the rows of the data that it has."""

    adapter: ModelAdapter
    design: Design
    placeholders: list[PlaceholderTerm]
    kept: Array

    @classmethod
    def of(cls, builder: ModelBuilder, formula: str) -> "DraftModel":
        draft, placeholders = with_placeholders(formula, builder.scope)
        try:
            matrices = builder.matrices(draft, {one.function: one for one in placeholders})
        except Exception as error:
            vars(error).update(origin=None)  # patsy would quote the formula with its placeholders
            raise
        design = read_design(matrices.spec)
        check_placeholders(placeholders, design)
        # Looking for a constant among the columns would cost a pass over them.
        quick = {"hasconst": False} if "hasconst" in builder.adapter.other_arguments else {}
        marked = builder.rewritten(partial(_marked, placeholders, builder.scope))
        adapter = marked.adapted(matrices, matrices.endog, matrices.exog, **quick)
        return cls(adapter, design, placeholders, matrices.kept)

    def x(self, placeholder: PlaceholderTerm) -> Array:
        return placeholder.term.x if self.kept.all() else placeholder.term.x[self.kept]

    def multipliers(self, placeholder: PlaceholderTerm) -> Array:
        """What multiplies a searched term, shaped (multipliers, rows)."""
        return self.adapter.exog.T[self.design.positions(placeholder.factor_in(self.design))[0]]

    def fixed(self) -> Array:
        """The columns that no knot moves, shaped (columns, rows)."""
        moving = [self.design.positions(one.factor_in(self.design))[0] for one in self.placeholders]
        return np.ascontiguousarray(np.delete(self.adapter.exog.T, np.concatenate(moving), axis=0))

    def calls(self, knots: Sequence[Array]) -> dict[str, str]:
        """For each searched term as the user wrote it, the call that has these knots instead."""
        pairs = zip(self.placeholders, knots, strict=True)
        return {one.code.text: one.written(at) for one, at in pairs}


def _marked(placeholders: list[PlaceholderTerm], scope: Scope, formula: str) -> str:
    """An argument that is a formula, with a mark where it repeats the searched term."""

    def mark(call: Code) -> str | None:
        if not (term_kind(call.function, scope) and "find" in call.keywords):
            return None
        if [call.text] != [one.code.text for one in placeholders]:
            raise ValueError(
                f"{call.text} in {formula!r} must be the model's only searched term, written as in "
                "its formula; both then have the same knots."
            )
        return SEARCHED

    return rewrite_calls(formula, mark)
