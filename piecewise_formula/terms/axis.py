"""Numbers, dates and durations to floats, and back."""

import re
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ..arrays import Array

_DAY = 86400
SECONDS_PER = {
    "second": 1,
    "minute": 60,
    "hour": 3600,
    "day": _DAY,
    "week": 7 * _DAY,
    "month": 365.25 * _DAY / 12,
    "quarter": 365.25 * _DAY / 4,
    "year": 365.25 * _DAY,
}
_NUMERIC = {"floating", "integer", "mixed-integer-float", "decimal", "empty"}
_DATES = {"date", "datetime", "datetime64"}
_DAY_OR_MONTH_FIRST = re.compile(r"\s*\d{1,2}[/.-]\d{1,2}[/.-]")


def as_column(values: Any, name: str) -> Any:
    """The values as a pandas Series or Index, or a one-dimensional array."""
    if isinstance(values, pd.Series | pd.Index):
        return values
    if isinstance(values, set | frozenset | pd.api.extensions.ExtensionArray):
        return pd.Series(list(values) if isinstance(values, set | frozenset) else values)
    column = np.atleast_1d(values)
    if column.size != len(column):
        raise ValueError(f"{name} has shape {column.shape}; pass a single column.")
    return column.ravel()


def read(values: Any, name: str) -> Any:
    """A new float array with NaN for what is missing, or a DatetimeIndex or TimedeltaIndex."""
    column = as_column(values, name)
    if isinstance(column.dtype, np.dtype) and column.dtype.kind in "iuf":
        return np.array(column, dtype=float)
    column = pd.Series(column)
    present = column.dropna()
    held = pd.api.types.infer_dtype(present) if len(present) or column.dtype.kind in "mM" else "empty"
    if held in _NUMERIC:
        numbers = np.full(len(column), np.nan)
        numbers[column.notna().to_numpy()] = present.to_numpy(dtype=float)
        return numbers
    if held == "period":
        return pd.PeriodIndex(column).to_timestamp()
    if held in _DATES and column.dtype == object:
        zone = getattr(present.iloc[0], "tzinfo", None)  # objects may each carry their own offset
        return pd.DatetimeIndex(pd.to_datetime(column, utc=True)).tz_convert(zone)
    if column.dtype.kind == "M":
        return pd.DatetimeIndex(column)
    if column.dtype.kind == "m" or held == "timedelta":
        return pd.TimedeltaIndex(column)
    remedy = "pd.to_numeric or pd.to_datetime" if held != "boolean" else "a plain term, as it has two values"
    example = next((v for v in present[:10_000].tolist() if isinstance(v, str)), present.tolist()[0])
    raise TypeError(f"{name} must hold numbers, dates or durations, not {held} values like {example!r}; use {remedy}.")


@dataclass(frozen=True)
class Axis:
    """How a term's x maps to floats.

    Numbers stand for themselves. Times become a count of `tick`s since `reference`, which floats hold
    exactly, so a row that lies on a knot stays on it. `unit` is None where the user named none.
    """

    reference: Any = None
    tick: str = "us"
    unit: str | None = None

    @classmethod
    def of(cls, column: Any, unit: str | None) -> "Axis":
        if isinstance(column, np.ndarray):
            if unit is not None:
                raise ValueError(f"unit={unit!r} is for dates and durations, but x holds numbers; leave it out.")
            return cls()
        reference = column.min() if isinstance(column, pd.DatetimeIndex) else pd.Timedelta(0)
        short = column.unit == "ns" and max(column.max() - reference, reference - column.min()).days < 100
        return cls(reference, "ns" if short else "us", unit)

    @property
    def is_time(self) -> bool:
        return self.reference is not None

    @property
    def is_date(self) -> bool:
        return isinstance(self.reference, pd.Timestamp)

    @property
    def per(self) -> str | None:
        """What a slope is per, for times."""
        return (self.unit or "day") if self.is_time else None

    @property
    def duration_unit(self) -> Any:
        """For durations, the length of one unit."""
        return pd.Timedelta(seconds=SECONDS_PER[self.per]) if self.per and not self.is_date else None

    @property
    def scale(self) -> float:
        return SECONDS_PER[self.per] * (1e9 if self.tick == "ns" else 1e6) if self.per else 1.0

    def numbers(self, values: Any, name: str) -> Array:
        """Floats for data, or for places that the user wrote; times may be strings."""
        column = as_column(values, name)
        if self.is_time and column.dtype.kind in "OU" and any(isinstance(v, str) for v in column):
            column = pd.Series([self._parse(v, name) for v in column.tolist()], dtype=object)
        elif not self.is_time and column.dtype.kind == "U":
            raise TypeError(f"{name}={values!r} is text, but x holds numbers; write numbers, or make x a date.")
        column = read(column, name)
        wanted = pd.DatetimeIndex if self.is_date else pd.TimedeltaIndex if self.is_time else np.ndarray
        if not isinstance(column, wanted):
            if pd.isna(column).all():
                return np.full(len(column), np.nan)
            like = (
                "dates, like '2020-03-01'" if self.is_date else "durations, like '36h'" if self.is_time else "numbers"
            )
            raise TypeError(f"{name} holds {column[~pd.isna(column)][0]}, but this term needs {like}.")
        if not self.is_time:
            return column
        if self.is_date:
            column = self._localize(column, name)
        ticks = np.asarray(column.as_unit(self.tick) - self.reference.as_unit(self.tick))
        return np.where(np.isnat(ticks), np.nan, ticks.view("int64"))

    def labels(self, numbers: Array) -> Any:
        """The floats as users know them: an array, or an index of times."""
        if not self.is_time:
            return np.array(numbers, dtype=float)
        ticks = np.where(np.isfinite(numbers), np.round(numbers), np.nan).astype(f"timedelta64[{self.tick}]")
        return self.reference.as_unit(self.tick) + pd.TimedeltaIndex(ticks)

    def code(self, number: float) -> str:
        """A literal that reads back as this place."""
        if not self.is_time:
            return repr(float(number)).removesuffix(".0")
        time = self.labels(np.array([number]))[0]
        return repr(str(time).removesuffix(" 00:00:00") if self.is_date else str(time))

    def text(self, numbers: Array) -> list[str]:
        """The places for reading, with just enough digits to tell them apart."""
        places = np.unique(numbers[np.isfinite(numbers)])
        closest = np.diff(places).min() if len(places) > 1 else np.inf
        if not self.is_time:
            needed = np.log10(np.abs(places).max(initial=1e-300) / min(closest, 1e300) + 1) + 3
            return [f"{number:.{int(np.clip(needed, 6, 15))}g}" for number in numbers]
        seconds = closest * SECONDS_PER[str(self.per)] / self.scale
        times = self.labels(numbers)
        if self.is_date and (seconds > 20 * _DAY or (times.dropna().time == pd.Timestamp(0).time()).all()):
            return list(times.strftime("%Y-%m-%d").fillna("nan"))
        times = times.tz_localize(None) if self.is_date else times
        return [str(time) for time in (times.round("s") if seconds > 20 else times)]

    def _parse(self, value: Any, name: str) -> Any:
        if pd.isna(value):
            return pd.NaT
        if not self.is_date:
            if isinstance(value, str) and not re.search("[a-zA-Z:]", value):
                raise ValueError(f"{name} holds {value!r}, which has no unit; write a duration like '36h'.")
            return pd.Timedelta(value)
        if isinstance(value, str) and _DAY_OR_MONTH_FIRST.match(value):
            raise ValueError(f"{name} holds {value!r}, where day and month are unclear; write '2020-03-01'.")
        try:
            time = pd.Timestamp(value)
        except ValueError as error:
            raise ValueError(f"{name} holds {value!r}, which is not a date; write '2020-03-01'.") from error
        return self._localize(time, name)

    def _localize(self, times: Any, name: str) -> Any:
        zone = self.reference.tz
        if times.tz is None:
            return times if zone is None else times.tz_localize(zone)
        if zone is None:
            raise ValueError(f"{name} has the time zone {times.tz}, but x has none; give both a zone, or neither.")
        return times.tz_convert(zone)
