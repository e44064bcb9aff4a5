"""The user's data and variables, as a formula is to see them."""

from collections import ChainMap
from collections.abc import Iterable, Mapping
from types import FrameType, LazyImportType

import numpy as np
import pandas as pd
import patsy

from ..arrays import Array
from . import private

Scope = dict[str, object]


def as_frame(data: object, name: str = "data") -> pd.DataFrame:
    """A table of any kind that statsmodels takes, as pandas holds it."""
    if isinstance(data, pd.DataFrame):
        return data
    if hasattr(data, "to_pandas"):  # polars and Arrow, whose columns pandas would only number
        return pd.DataFrame(data.to_pandas())
    if isinstance(data, Mapping) and all(np.ndim(column) == 0 for column in data.values()):
        data = [dict(data)]
    frame = pd.DataFrame(data) if isinstance(data, Iterable) and not isinstance(data, str) else None
    if frame is None or not any(isinstance(column, str) for column in frame.columns):
        raise TypeError(
            f"{name} is a {type(data).__name__} with no named columns; "
            "pass a DataFrame, or a dict of columns."
        )
    return frame


def with_index_as_columns(data: pd.DataFrame) -> pd.DataFrame:
    """The data, with a column for each named level of the index that no column hides."""
    names = [name for name in data.index.names if isinstance(name, str) and name not in data]
    if not names:
        return data
    data = data.copy(deep=False)
    for name in names:
        data[name] = data.index.get_level_values(name)
    return data


def check_row_order(name: str, values: object, data: object) -> None:
    """Refuse values that carry the data's row labels in another order."""
    if not (isinstance(values, pd.Series | pd.DataFrame) and isinstance(data, pd.DataFrame)):
        return
    if len(values) != len(data) or values.index.equals(data.index):
        return
    if values.index.isin(data.index).all():
        raise ValueError(
            f"{name} has the data's index in another order; pass it with .loc[data.index] to match "
            "rows by label, or with .to_numpy() to match them by position."
        )


def take_rows(values: object, rows: Array, n_rows: int) -> object:
    """Some rows of anything that has one entry per row. Anything else stays as it is."""
    if isinstance(values, pd.Series | pd.DataFrame):
        return values.iloc[rows] if len(values) == n_rows else values
    if isinstance(values, np.ndarray | pd.Index) and values.shape[:1] == (n_rows,):
        return values[rows]
    return values


def _variables(eval_env: object, caller: FrameType) -> Mapping[str, object]:
    """The variables that statsmodels' `eval_env` stands for."""
    if isinstance(eval_env, patsy.EvalEnvironment):
        return ChainMap(*map(dict, private.patsy_namespaces(eval_env)))
    if isinstance(eval_env, Mapping):
        return eval_env
    depth = 0 if eval_env is None else eval_env
    if not isinstance(depth, int) or depth < -1:
        raise TypeError(f"eval_env={eval_env!r} must be a dict of variables, or a depth from -1.")
    if depth == -1:
        return {}
    for _ in range(depth - 1):  # in from_formula the caller is at depth 1
        caller = caller.f_back or caller
    return ChainMap(caller.f_locals, caller.f_globals)


def _imported(value: object) -> object:
    """A namespace holds a stand-in for a lazy import until Python itself reads that name."""
    return value.resolve() if isinstance(value, LazyImportType) else value


def scope_for(names: set[str], data: pd.DataFrame, eval_env: object, caller: FrameType) -> Scope:
    """The variables that formulas with these names take from outside the data."""
    variables = _variables(eval_env, caller)
    scope = {name: _imported(variables[name]) for name in names if name in variables}
    # A column hides a variable, and a variable that is no function must not hide a term.
    hidden = {*data.columns, "hinge", "segment"}
    scope = {name: value for name, value in scope.items() if callable(value) or name not in hidden}
    for name, value in scope.items():
        check_row_order(f"{name}, in the formula,", value, data)
    return scope
