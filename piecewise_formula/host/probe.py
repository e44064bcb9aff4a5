"""Reading a search's arrays from a model whose searched terms are stand-ins."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ..arrays import Array
from ..terms.functions import bind
from ..terms.options import Options
from ..terms.term import Term
from .build import Builder
from .design import Design, Factor
from .engines import read_design
from .formula import Code, read_code, replace_calls, rewrite_calls, term_kind
from .models import fitted_rows


class Probe:
    """Stands in for a searched term. It notes the arguments, and gives a column of ones.

    The design then shows what multiplies the term, and which rows are left.
    """

    term: Term
    options: Options | None = None

    def __init__(self, code: Code, number: int) -> None:
        self.code, self.name = code, f"_searched{number}_"

    def __call__(self, *args: Any, **kwargs: Any) -> Array:
        if self.options is None:
            x, options = bind(str(term_kind(self.code)), args, kwargs)
            self.term, self.options = Term.learn([x], options), options
        return self.term.x * 0 + 1

    def factor_in(self, design: Design) -> Factor:
        return next(factor for factor in design.factors if factor.code.function == self.name)

    def written(self, knots: Array) -> str:
        return f"{self.code.function}({self.code.argument}, {self.term.with_knots(knots).arguments()})"


@dataclass(frozen=True, eq=False)
class Probed:
    """The model with its searched terms probed."""

    model: Any
    design: Design
    probes: list[Probe]

    @classmethod
    def of(cls, builder: Builder, formula: str) -> "Probed":
        probes: dict[str, Probe] = {}

        def stand_in(call: str) -> str | None:
            code = read_code(call)
            if not (term_kind(code) and "find" in code.keywords):
                return None
            probe = probes.setdefault(code.text, Probe(code, len(probes)))
            return probe.name + code.text.removeprefix(code.function)

        left, _, right = formula.partition("~")
        probing = f"{left}~{rewrite_calls(right, stand_in)}"
        if not probes:
            raise ValueError(
                f"{formula!r} has no term of its own with find=; write, for example, 'y ~ hinge(x, find=1)'."
            )
        try:
            model = builder(probing, True, **{probe.name: probe for probe in probes.values()})
        except Exception as error:
            cause = error.__cause__  # the engine's own message would show the stand-in
            if isinstance(cause, ValueError | TypeError) and any(p.options is None for p in probes.values()):
                raise cause from None
            vars(error).update(origin=None)
            raise
        design = read_design(model)
        searched = [probe.factor_in(design) for probe in probes.values()]
        if any(sum(factor in searched for factor in block.factors) > 1 for block in design.blocks):
            raise ValueError("Searched terms cannot interact with each other; add them with +.")
        return cls(model, design, list(probes.values()))

    def x(self, probe: Probe) -> Array:
        return probe.term.x[fitted_rows(self.model, len(probe.term.x))]

    def multipliers(self, probe: Probe) -> Array:
        return self.model.exog.T[self.design.positions(probe.factor_in(self.design))[0]]

    def fixed(self) -> Array:
        return self.model.exog.T[column_order(self.design, [p.factor_in(self.design) for p in self.probes])[0]]

    def formula(self, original: str, knots: list[Array]) -> str:
        return replace_calls(original, {p.code.text: p.written(k) for p, k in zip(self.probes, knots, strict=True)})


def column_order(design: Design, searched: list[Factor]) -> list[Array]:
    """The design's columns as a search lays them out: the fixed ones, then each searched term's."""
    terms = [design.positions(factor).ravel() for factor in searched]
    return [np.delete(np.arange(len(design.names)), np.concatenate(terms)), *terms]
