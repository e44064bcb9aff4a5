"""Numbers, dates and durations to floats, and back."""

import re
from dataclasses import dataclass

import numpy as np
import pandas as pd

from ..arrays import Array
from .columns import Values, as_column, read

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
_TICKS_PER_SECOND = {"ns": 1e9, "us": 1e6}
# A float holds whole nanoseconds exactly for 104 days.
_MOST_DAYS_IN_NANOSECONDS = 100
_DAY_OR_MONTH_FIRST = re.compile(r"\s*\d{1,2}[/.-]\d{1,2}[/.-]")
# Places are written with at least 6 digits, and 3 more than it takes to tell them apart.
_USUAL_DIGITS = 6
_MOST_DIGITS = 15
_SPARE_DIGITS = 3
# Times are rounded to days, or to seconds, if the closest two are this many of those apart.
_FAR_APART = 20


@dataclass(frozen=True)
class Axis:
    """How a term's x maps to floats.

    Numbers stand for themselves. Times become a count of `tick`s since `reference`, which floats
    hold exactly, so a row that lies on a knot stays on it. `unit` is None unless the user named it.
    """

    reference: pd.Timestamp | pd.Timedelta = None
    tick: str = "us"
    unit: str | None = None

    @classmethod
    def of(cls, column: Values, unit: str | None) -> Axis:
        if isinstance(column, np.ndarray):
            if unit is not None:
                raise ValueError(
                    f"unit={unit!r} is for dates and durations, but x holds numbers; leave it out."
                )
            return cls()
        reference = column.min() if isinstance(column, pd.DatetimeIndex) else pd.Timedelta(0)
        reach = max(column.max() - reference, reference - column.min())
        short = column.unit == "ns" and reach.days < _MOST_DAYS_IN_NANOSECONDS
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
    def duration_unit(self) -> pd.Timedelta | None:
        """For durations, the length of one unit."""
        if self.is_date or not self.per:
            return None
        return pd.Timedelta(seconds=SECONDS_PER[self.per])

    @property
    def scale(self) -> float:
        """The floats in one unit of x."""
        return SECONDS_PER[self.per] * _TICKS_PER_SECOND[self.tick] if self.per else 1.0

    def numbers(self, values: object, name: str) -> Array:
        """Floats for data, or for places that the user wrote; times may be strings."""
        given = as_column(values, name)
        if self.is_time and given.dtype.kind in "OU" and any(isinstance(v, str) for v in given):
            given = pd.Series([self._parse(value, name) for value in given.tolist()], dtype=object)
        elif not self.is_time and given.dtype.kind == "U":
            raise TypeError(
                f"{name}={values!r} is text, but x holds numbers; write numbers, or make x a date."
            )
        column = read(given, name)
        wanted, in_words = self._wanted()
        if not isinstance(column, wanted):
            present = column[~pd.isna(column)]
            if not len(present):
                return np.full(len(column), np.nan)
            raise TypeError(f"{name} holds {present[0]}, but this term needs {in_words}.")
        if isinstance(column, np.ndarray):
            return column
        times: pd.Index = self._localize(column, name) if self.is_date else column
        ticks = np.asarray(times.as_unit(self.tick) - self.reference.as_unit(self.tick))
        return np.where(np.isnat(ticks), np.nan, ticks.view("int64"))

    def _wanted(self) -> tuple[type, str]:
        if self.is_date:
            return pd.DatetimeIndex, "dates, like '2020-03-01'"
        if self.is_time:
            return pd.TimedeltaIndex, "durations, like '36h'"
        return np.ndarray, "numbers"

    def labels(self, numbers: Array) -> Values:
        """The floats as users know them: an array, or an index of times."""
        return self._times(numbers) if self.is_time else np.array(numbers, dtype=float)

    def distances(self, numbers: Array) -> Values:
        """Differences of floats as users know them: an array, or an index of durations."""
        if not self.is_time:
            return np.array(numbers, dtype=float)
        whole = np.where(np.isfinite(numbers), np.round(numbers), np.nan)
        return pd.TimedeltaIndex(whole.astype(f"timedelta64[{self.tick}]"))

    def _times(self, numbers: Array) -> pd.Index:
        return self.reference.as_unit(self.tick) + self.distances(numbers)

    def code(self, number: float) -> str:
        """A literal that reads back as this place."""
        if not self.is_time:
            return repr(float(number)).removesuffix(".0")
        time = str(self._times(np.array([number]))[0])
        return repr(time.removesuffix(" 00:00:00") if self.is_date else time)

    def text(self, numbers: Array, digits: int = _USUAL_DIGITS) -> list[str]:
        """The places for reading, with these digits, or as many as tell them apart."""
        places = np.unique(numbers[np.isfinite(numbers)])
        closest = np.diff(places).min(initial=np.inf)
        if not self.is_time:
            needed = np.log10(np.abs(places).max(initial=0) / closest + 1) + _SPARE_DIGITS
            digits = int(np.clip(needed, digits, _MOST_DIGITS))
            return [f"{number:.{digits}g}" for number in numbers]
        seconds = closest / _TICKS_PER_SECOND[self.tick]
        times = self._times(numbers)
        if self.is_date:
            at_midnight = (times.dropna().time == pd.Timestamp(0).time()).all()
            if at_midnight or seconds > _FAR_APART * _DAY:
                return list(times.strftime("%Y-%m-%d").fillna("nan"))
            times = times.tz_localize(None)
        return [str(time) for time in (times.round("s") if seconds > _FAR_APART else times)]

    def _parse(self, value: object, name: str) -> pd.Timestamp | pd.Timedelta:
        if pd.isna(value):
            return pd.NaT
        if not self.is_date:
            if isinstance(value, str) and not re.search("[a-zA-Z:]", value):
                raise ValueError(
                    f"{name} holds {value!r}, which has no unit; write a duration like '36h'."
                )
            return pd.Timedelta(value)
        if isinstance(value, str) and _DAY_OR_MONTH_FIRST.match(value):
            raise ValueError(
                f"{name} holds {value!r}, where day and month are unclear; write '2020-03-01'."
            )
        try:
            time = pd.Timestamp(value)
        except ValueError as error:
            raise ValueError(
                f"{name} holds {value!r}, which is not a date; write '2020-03-01'."
            ) from error
        return self._localize(time, name)

    def _localize[Times: (pd.Timestamp, pd.DatetimeIndex)](self, times: Times, name: str) -> Times:
        zone = self.reference.tz
        if times.tz is None:
            return times if zone is None else times.tz_localize(zone)
        if zone is None:
            raise ValueError(
                f"{name} has the time zone {times.tz}, but x has none; give both one, or neither."
            )
        return times.tz_convert(zone)
