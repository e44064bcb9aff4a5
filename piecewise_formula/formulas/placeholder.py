"""Placeholders for the searched terms, so that a formula can be evaluated before it has knots."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from ..arrays import Array
from ..terms.functions import learn
from ..terms.grouped import GroupedTerm
from ..terms.options import Options
from ..terms.term import Term
from .code import Code, read_code, rewrite_calls
from .data import Scope
from .design import Design, Factor, written_call
from .registration import read_call, term_kind


class PlaceholderTerm:
    """Stands in for a searched term. It notes the arguments, and gives a column of ones.

    The design then shows what multiplies the term, and which rows are left.
    """

    term: Term | GroupedTerm
    options: Options

    def __init__(self, code: Code, kind: str, number: int) -> None:
        self.code = code
        self.kind = kind
        self.function = f"_searched{number}_"
        self.times_written = 0

    def __call__(self, *args: object, **kwargs: object) -> Array:
        if not hasattr(self, "term"):
            variables, self.options = read_call(self.kind, args, kwargs)
            self.term = learn([variables], self.options)
            self._ones = self.term.x * 0 + 1  # missing where x is
        return self._ones

    @property
    def variable(self) -> str:
        """The name of what is searched."""
        return read_code(self.code.argument).label

    def factor_in(self, design: Design) -> Factor:
        for factor in design.factors:
            if factor.code.function == self.function:
                return factor
        raise ValueError(f"The formula adds {self.code.text} and takes it out again; keep it in.")

    @property
    def terms(self) -> Sequence[Term]:
        """The term of each level, or the only one."""
        return [self.term] if isinstance(self.term, Term) else self.term.terms

    def written(self, terms: Sequence[Term]) -> str:
        """The call that has these in place of its `terms`."""
        term = terms[0] if isinstance(self.term, Term) else replace(self.term, terms=terms)
        return written_call(self.code, self.kind, term)


def with_placeholders(formula: str, scope: Scope) -> tuple[str, list[PlaceholderTerm]]:
    """The formula with each term that has find= or shape= replaced, and what stands in for them."""
    placeholders: dict[str, PlaceholderTerm] = {}

    def stand_in(call: Code) -> str | None:
        kind = term_kind(call.function, scope)
        if kind is None or not call.keywords & {"find", "shape"}:
            return None
        one = placeholders.setdefault(call.text, PlaceholderTerm(call, kind, len(placeholders)))
        one.times_written += 1
        return one.function + call.text.removeprefix(call.function)

    left, _, right = formula.partition("~")
    draft = f"{left}~{rewrite_calls(right, stand_in)}"
    if not placeholders:
        raise ValueError(
            f"{formula!r} has no term of its own with find=; "
            "write, for example, 'y ~ hinge(x, find=1)'."
        )
    return draft, list(placeholders.values())


def check_placeholders(placeholders: Sequence[PlaceholderTerm], design: Design) -> None:
    """Refuse searched terms that stand in the design in a way that has no clear meaning."""
    factors = [one.factor_in(design) for one in placeholders]
    if any(sum(factor in factors for factor in block.factors) > 1 for block in design.blocks):
        raise ValueError("Searched terms cannot interact with each other; add them with +.")
    if max(Counter(one.variable for one in placeholders).values()) > 1:
        raise ValueError("Two terms search on one variable; use one, and ask it for all the knots.")
    for one, factor in zip(placeholders, factors, strict=True):
        if one.options.shape and design.partners([factor]):
            raise ValueError(
                f"{one.code.text} has a shape, so it cannot interact; for groups, give it by=."
            )
        on_its_own = any(block.factors == (factor,) for block in design.blocks)
        if one.times_written > 1 and not on_its_own:
            raise ValueError(
                f"{one.code.text} is written {one.times_written} times, but it is one term, so all "
                f"would share their knots. If that is meant, write it once, as in {one.code.text}"
                ":(a + b). For knots of their own, use by=."
            )
