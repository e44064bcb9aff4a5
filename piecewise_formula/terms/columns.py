"""Reading a column of any dtype as numbers, dates or durations."""

import numpy as np
import pandas as pd

from ..arrays import Array

#: A column as pandas or NumPy holds it.
type Column = pd.Series | pd.Index | Array
#: A column that has been read: floats with NaN for what is missing, dates or durations.
type Values = Array | pd.DatetimeIndex | pd.TimedeltaIndex

# What pandas' infer_dtype calls these kinds.
NUMERIC_KINDS = {"floating", "integer", "mixed-integer-float", "decimal", "empty"}
_DATE_KINDS = {"date", "datetime", "datetime64"}


def as_column(values: object, name: str) -> Column:
    """The values as a pandas Series or Index, or a one-dimensional array."""
    if isinstance(values, pd.Series | pd.Index):
        return values
    if isinstance(values, set | frozenset):
        return pd.Series(list(values))
    if isinstance(values, pd.api.extensions.ExtensionArray):
        return pd.Series(values)
    column = np.atleast_1d(np.asarray(values))
    if column.size != len(column):
        raise ValueError(f"{name} has shape {column.shape}; pass a single column.")
    return column.ravel()


def read(values: object, name: str) -> Values:
    """A copy of the values, as floats, dates or durations."""
    given = as_column(values, name)
    if isinstance(given.dtype, np.dtype) and given.dtype.kind in "iuf":
        return (given if isinstance(given, np.ndarray) else given.to_numpy()).astype(float)
    column = pd.Series(given)
    present = column.dropna()
    is_time = column.dtype.kind in "mM"
    kind = pd.api.types.infer_dtype(present) if len(present) or is_time else "empty"
    if kind in NUMERIC_KINDS:
        numbers = np.full(len(column), np.nan)
        numbers[column.notna().to_numpy()] = present.to_numpy(dtype=float)
        return numbers
    if kind == "period":
        return pd.PeriodIndex(column).to_timestamp()
    if kind in _DATE_KINDS and column.dtype == object:
        zone = getattr(present.iloc[0], "tzinfo", None)  # objects may each carry their own offset
        return pd.DatetimeIndex(pd.to_datetime(column, utc=True)).tz_convert(zone)
    if column.dtype.kind == "M":
        return pd.DatetimeIndex(column)
    if column.dtype.kind == "m" or kind == "timedelta":
        return pd.TimedeltaIndex(column)
    remedy = "pd.to_numeric or pd.to_datetime"
    if kind == "boolean":
        remedy = "a plain term, as it has two values"
    raise TypeError(
        f"{name} must hold numbers, dates or durations, not {kind} values like "
        f"{non_number(present)!r}; use {remedy}."
    )


def non_number(column: pd.Series) -> object:
    """The value that best shows why a column is not numeric, like the one "<LOD" among digits."""
    present = column.dropna().astype(object)
    unreadable = present[pd.to_numeric(present, errors="coerce").isna()]
    if len(unreadable):
        return unreadable.iloc[0]
    return next((value for value in present if isinstance(value, str)), present.iloc[0])
