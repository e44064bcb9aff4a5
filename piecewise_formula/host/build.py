"""Building statsmodels models on the user's behalf, and reading a search's arrays from them."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from types import FrameType
from typing import Any

import numpy as np
import pandas as pd
import patsy

from ..arrays import Array
from ..terms.functions import bind
from ..terms.term import Options, Term
from .design import Design, Factor, read_design
from .fit import PER_ROW, fitted_rows
from .formula import Code, read_code, replace_calls, rewrite_calls, term_kind
from .shortcut import is_plain_least_squares, least_squares_model


@dataclass(frozen=True, eq=False)
class Builder:
    """A formula function with its data and arguments, and the variables of the user's scope."""

    function: Callable[..., Any]
    data: pd.DataFrame
    arguments: dict[str, Any]
    scope: dict[str, Any]

    @classmethod
    def of(
        cls, function: Any, formula: Any, data: Any, arguments: dict[str, Any], caller: FrameType
    ) -> "Builder":
        if not isinstance(formula, str) or "~" not in formula:
            raise TypeError(f"formula={formula!r} must be a string like 'y ~ hinge(x, ...)'.")
        function = getattr(function, "from_formula", function)
        if not callable(function):
            raise TypeError(f"model={function!r} must be a statsmodels formula function, like smf.glm.")
        data, arguments = data if isinstance(data, pd.DataFrame) else pd.DataFrame(data), dict(arguments)
        for name in arguments.keys() & PER_ROW - {"groups", "dep_data"}:
            arguments[name] = _per_row(name, arguments[name], data)
        subset = arguments.pop("subset", None)
        if subset is not None:  # statsmodels would leave the weights and offsets at their full length
            rows = pd.Series(np.arange(len(data)), index=data.index).loc[subset].to_numpy()
            for name in arguments.keys() & PER_ROW:
                if np.ndim(arguments[name]) and len(arguments[name]) == len(data):
                    arguments[name] = np.asarray(arguments[name])[rows]
            data = data.iloc[rows]
        scope: dict[str, Any] = {}
        for names in (caller.f_globals, caller.f_locals):
            scope |= {name: names[name] for name in set(re.findall(r"\w+", formula)) if name in names}
        for name in scope.keys() & {"hinge", "segment"}:
            if not callable(scope[name]):
                del scope[name]
        return cls(function, data, arguments, scope)

    def __call__(self, formula: str, draft: bool = False, **names: Any) -> Any:
        """The model for a formula. A `draft` is only read, never fitted."""
        import statsmodels

        scope: Any = self.scope | names
        if is_plain_least_squares(self.function, self.arguments):
            model = least_squares_model(self.function, formula, self.data, self.arguments, scope, draft)
            if model is not None:
                return model
        if statsmodels.__version__.startswith("0.14"):  # later versions take the mapping, and only that
            scope = patsy.EvalEnvironment([scope])
        return self.function(formula, data=self.data, **{"eval_env": scope} | self.arguments)


def _per_row(name: str, value: Any, data: pd.DataFrame) -> Any:
    """A copy of an argument with one value per row, which may be a column's name."""
    value = data[value] if isinstance(value, str) else value
    if value is None or np.ndim(value) != 1:
        return value
    if isinstance(value, pd.Series) and len(value) == len(data) and not value.index.equals(data.index):
        same_rows = value.index.is_unique and data.index.is_unique and value.index.isin(data.index).all()
        value = value.loc[data.index] if same_rows and not isinstance(value.index, pd.RangeIndex) else value
    if name in ("strata", "time"):
        return np.array(value)
    numbers = pd.Series(value).to_numpy(dtype=float, na_value=np.nan, copy=True)
    if name.endswith("weights"):
        bad = numbers[(numbers < 0) | np.isinf(numbers)]
        if len(bad) or not (numbers > 0).any():
            found = bad[0] if len(bad) else "no positive value"
            raise ValueError(
                f"{name} holds {found}; weights must be finite and not negative, and some positive."
            )
    return numbers


def check_lengths(builder: Builder) -> None:
    for name in builder.arguments.keys() & PER_ROW:
        value = builder.arguments[name]
        if np.ndim(value) and len(value) != len(builder.data):
            raise ValueError(
                f"{name} has {len(value)} values for {len(builder.data)} rows; give one for each row."
            )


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
        return self.model.exog.T[
            column_order(self.design, [p.factor_in(self.design) for p in self.probes])[0]
        ]

    def formula(self, original: str, knots: list[Array]) -> str:
        return replace_calls(
            original, {p.code.text: p.written(k) for p, k in zip(self.probes, knots, strict=True)}
        )


def column_order(design: Design, searched: list[Factor]) -> list[Array]:
    """The design's columns as a search lays them out: the fixed ones, then each searched term's."""
    terms = [design.positions(factor).ravel() for factor in searched]
    return [np.delete(np.arange(len(design.names)), np.concatenate(terms)), *terms]


def written_formula(formula: str, terms: Mapping[Factor, Term]) -> str:
    """The formula with these terms' knots and options written out."""
    calls = {}
    for factor, term in terms.items():
        function = factor.code.function
        if term_kind(factor.code) != term.basis.kind:
            function = (
                function.removesuffix("segment") + term.basis.kind
                if term_kind(factor.code)
                else term.basis.kind
            )
        calls[factor.code.text] = f"{function}({factor.code.argument}, {term.arguments()})"
    return replace_calls(formula, calls)
