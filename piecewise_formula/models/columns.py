"""Reading the arguments that have a value per row. Each reader returns an array of its own."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from ..arrays import Array
from ..formulas.data import check_row_order
from ..messages import suggestion
from ..terms.columns import non_number

#: From an argument's name, its value and the data, to an array with NaN or None where missing.
type Reader = Callable[[str, object, pd.DataFrame], Array]


def column_for(name: str, value: object, data: pd.DataFrame) -> pd.Series:
    """An argument as a column. It may be a column's name, or one number for all rows."""
    if isinstance(value, str):
        if value not in data:
            raise ValueError(f"{name}={value!r} is not a column; {suggestion(value, data.columns)}")
        return data[value]
    check_row_order(name, value, data)
    values = value if isinstance(value, pd.Series) else np.asarray(value)
    if values.ndim == 0:
        return pd.Series(np.full(len(data), values))
    if values.size != len(values):
        raise ValueError(f"{name} has shape {values.shape}; pass a single column.")
    return values if isinstance(values, pd.Series) else pd.Series(values.ravel())


def labels(name: str, value: object, data: pd.DataFrame) -> Array:
    """Labels of any kind."""
    return np.array(column_for(name, value, data))


def numbers(name: str, value: object, data: pd.DataFrame) -> Array:
    """Finite numbers."""
    column = column_for(name, value, data)
    try:
        values = column.astype(float if column.dtype.kind in "biuf" else "Float64")
    except TypeError, ValueError:
        raise TypeError(
            f"{name} must hold numbers, not values like {non_number(column)!r}; "
            "convert it with pd.to_numeric."
        ) from None
    floats = values.to_numpy(dtype=float, na_value=np.nan, copy=True)
    _refuse(name, floats, np.isinf(floats), "drop those rows, or replace the value with NaN")
    return floats


def weights(name: str, value: object, data: pd.DataFrame) -> Array:
    """Weights. A row of weight 0 is no observation."""
    values = numbers(name, value, data)
    _refuse(name, values, values < 0, "weights must not be negative")
    if not (values > 0).any():
        raise ValueError(f"{name} holds no positive value, which leaves no rows; check the column.")
    return values


def positive(name: str, value: object, data: pd.DataFrame) -> Array:
    """Numbers above 0, like exposures."""
    values = numbers(name, value, data)
    _refuse(name, values, values <= 0, "it must be positive, so drop those rows")
    return values


def zero_or_one(name: str, value: object, data: pd.DataFrame) -> Array:
    """Indicators of an event."""
    values = numbers(name, value, data)
    other = ~(np.isin(values, (0, 1)) | np.isnan(values))
    _refuse(name, values, other, "recode it as 1 for an event and 0 for none")
    return values


def _refuse(name: str, values: Array, bad: Array, remedy: str) -> None:
    if bad.any():
        raise ValueError(f"{name} holds {values[bad][0]:g}; {remedy}.")
