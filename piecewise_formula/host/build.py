"""Building statsmodels models on the user's behalf."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from types import FrameType
from typing import Any

import numpy as np
import pandas as pd
import patsy

from ..terms.term import Term
from .design import Factor
from .formula import replace_calls, term_kind
from .models import PER_ROW
from .shortcut import is_plain_least_squares, least_squares_model


@dataclass(frozen=True, eq=False)
class Builder:
    """A formula function with its data and arguments, and the variables of the user's scope."""

    function: Callable[..., Any]
    data: pd.DataFrame
    arguments: dict[str, Any]
    scope: dict[str, Any]

    @classmethod
    def of(cls, function: Any, formula: Any, data: Any, arguments: dict[str, Any], caller: FrameType) -> "Builder":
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
        for name in arguments.keys() & PER_ROW:
            if np.ndim(arguments[name]) and len(arguments[name]) != len(data):
                raise ValueError(f"{name} has {len(arguments[name])} values for {len(data)} rows; give one for each.")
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
    reordered = isinstance(value, pd.Series) and len(value) == len(data) and not value.index.equals(data.index)
    if reordered and value.index.isin(data.index).all():
        raise ValueError(
            f"{name} has the data's row labels in another order; pass {name}.loc[data.index] to match them by "
            f"label, or {name}.to_numpy() to match them by position."
        )
    if name in ("strata", "time"):
        return np.array(value)
    numbers = pd.Series(value).to_numpy(dtype=float, na_value=np.nan, copy=True)
    if name.endswith("weights"):
        bad = numbers[(numbers < 0) | np.isinf(numbers)]
        if len(bad) or not (numbers > 0).any():
            found = bad[0] if len(bad) else "no positive value"
            raise ValueError(f"{name} holds {found}; weights must be finite and not negative, and some positive.")
    return numbers


def written_formula(formula: str, terms: Mapping[Factor, Term]) -> str:
    """The formula with these terms' knots and options written out."""
    calls = {}
    for factor, term in terms.items():
        function = factor.code.function
        if term_kind(factor.code) != term.basis.kind:
            function = function.removesuffix("segment") + term.basis.kind if term_kind(factor.code) else term.basis.kind
        calls[factor.code.text] = f"{function}({factor.code.argument}, {term.arguments()})"
    return replace_calls(formula, calls)
