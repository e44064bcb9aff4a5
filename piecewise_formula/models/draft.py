"""A model whose searched terms are placeholders, from which a search reads its arrays."""

from collections.abc import Hashable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from ..arrays import Array
from ..formulas.code import Code, read_code, rewrite_calls
from ..formulas.data import Scope
from ..formulas.design import Design
from ..formulas.engines import read_design
from ..formulas.placeholder import PlaceholderTerm, check_placeholders, with_placeholders
from ..formulas.registration import term_kind
from ..search.problem import Member
from ..terms.term import Term
from .adapter import SEARCHED, ModelAdapter
from .builder import ModelBuilder


class Slot(NamedTuple):
    """A term that gets knots of its own, on the draft's rows. With by=, it is one `level`'s."""

    placeholder: PlaceholderTerm
    term: Term
    x: Array
    multipliers: Array
    level: Hashable = None
    member: Member | None = None

    @property
    def title(self) -> str:
        """What a message calls it."""
        name = self.placeholder.variable
        if self.member is None:
            return name
        return f"{name} for {read_code(self.placeholder.code.by).label} = {self.level}"


@dataclass(frozen=True, eq=False)
class DraftModel:
    """It is only read, never fitted. `kept` marks the rows of the data that it has."""

    adapter: ModelAdapter
    design: Design
    placeholders: list[PlaceholderTerm]
    kept: Array

    @classmethod
    def of(cls, builder: ModelBuilder, formula: str) -> DraftModel:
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

    @cached_property
    def slots(self) -> list[Slot]:
        """What is searched: each placeholder's term, or with by= that of each level."""
        slots = []
        for family, placeholder in enumerate(self.placeholders):
            whole = placeholder.term
            x = whole.x if self.kept.all() else whole.x[self.kept]
            multipliers = self.adapter.exog.T[
                self.design.positions(placeholder.factor_in(self.design))[0]
            ]
            if isinstance(whole, Term):
                slots.append(Slot(placeholder, whole, x, multipliers))
                continue
            codes = whole.codes[self.kept]
            for position, (level, term) in enumerate(zip(whole.levels, whole.terms, strict=True)):
                rows = codes == position
                if not rows.any():
                    raise ValueError(
                        f"The level {level!r} has no row without a missing value; drop its rows."
                    )
                slots.append(
                    Slot(placeholder, term, x, multipliers * rows, level, Member(family, rows))
                )
        return slots

    def fixed(self) -> Array:
        """The columns that no knot moves, shaped (columns, rows)."""
        moving = [self.design.positions(one.factor_in(self.design))[0] for one in self.placeholders]
        return np.ascontiguousarray(np.delete(self.adapter.exog.T, np.concatenate(moving), axis=0))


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
        if "shape" in call.keywords:
            raise ValueError(
                f"{call.text} in {formula!r} has a shape, which random slopes would not keep; "
                "write x in its place."
            )
        if call.by:
            raise ValueError(
                f"{call.text} in {formula!r} has by=, and random slopes cannot follow knots that "
                "differ by level; write x in its place."
            )
        return SEARCHED

    return rewrite_calls(formula, mark)
