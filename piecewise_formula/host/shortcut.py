"""OLS.from_formula and WLS.from_formula, without their detours through pandas.

On small data those take longer than a search. The model that comes out is the same.
"""

import re
from collections import ChainMap
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd
import patsy

from ..arrays import Array


def is_plain_least_squares(function: Any, arguments: dict[str, Any]) -> bool:
    import statsmodels.formula

    engine = getattr(getattr(statsmodels.formula, "options", None), "formula_engine", "patsy")
    takes = {"OLS": set(), "WLS": {"weights"}}.get(getattr(getattr(function, "__self__", None), "__name__", ""))
    return takes is not None and arguments.keys() <= takes and engine == "patsy"


def least_squares_model(
    function: Any, formula: str, data: pd.DataFrame, arguments: dict[str, Any], scope: dict[str, Any], draft: bool
) -> Any:
    """The model, or None for bad data, about which from_formula has the words. A `draft` has no labels."""
    import statsmodels

    description, bare, in_calls = _parse(formula)
    columns = {name: data[name] if name in in_calls else _quick(data[name]) for name in bare | in_calls if name in data}
    missing = _Missing(arguments.get("weights"))
    source = ChainMap(columns, data) if "Q" in in_calls else columns
    y, x = patsy.dmatrices(description, source, patsy.EvalEnvironment([scope]), missing)
    if not len(y):
        raise ValueError("Every row has a missing value; check the columns that the formula uses.")
    if y.shape[1] != 1 or len(y) + len(missing.rows) != len(data) or not np.isfinite(x).all():
        return None
    options = {} if missing.weights is None else {"weights": missing.weights}
    if draft:
        model = function.__self__(np.asarray(y), np.asarray(x), hasconst=False, **options)
    else:
        index = data.index.delete(missing.rows) if len(missing.rows) else data.index
        endog, exog = (
            pd.DataFrame(np.asfortranarray(m), index, m.design_info.column_names, copy=False) for m in (y, x)
        )
        model = function.__self__(endog, exog, **options)
    spec = "design_info" if statsmodels.__version__.startswith("0.14") else "model_spec"
    vars(model.data).update({spec: x.design_info}, formula=formula, frame=data, missing_row_idx=missing.rows.tolist())
    model.formula = formula
    return model


@lru_cache(maxsize=64)
def _parse(formula: str) -> tuple[Any, set[str], set[str]]:
    """The formula's description, the names that are factors, and the words in its other factors."""
    description = patsy.ModelDesc.from_formula(formula)
    codes = {factor.code for term in description.lhs_termlist + description.rhs_termlist for factor in term.factors}
    bare = set(filter(str.isidentifier, codes))
    return description, bare, set(re.findall(r"\w+", " ".join(codes - bare)))


def _quick(column: Any) -> Any:
    """The column in the form that patsy reads fastest."""
    if getattr(column, "dtype", "") in (float, int):
        return column.to_numpy()
    return pd.Categorical(column.to_numpy(object)) if pd.api.types.infer_dtype(column) == "string" else column


class _Missing(patsy.NAAction):
    """Drops rows with a missing value or weight, as statsmodels does, and notes which they are."""

    def __init__(self, weights: Any) -> None:
        super().__init__()
        self.weights = weights

    def is_numerical_NA(self, values: Any) -> Array:
        missing = np.isnan(np.asarray(values))
        return missing.any(axis=1) if missing.any() else np.zeros(len(missing), bool)

    def handle_NA(self, values: list[Array], is_NAs: list[Array], origins: Any) -> list[Array]:
        per_row = np.ndim(self.weights) > 0
        missing = np.logical_or.reduce([*is_NAs, *([np.isnan(self.weights)] if per_row else [])])
        self.rows = np.flatnonzero(missing)
        self.weights = self.weights[~missing] if per_row else self.weights
        return [value[~missing] for value in values] if len(self.rows) else values
