"""The tables of one line. Each is some contrasts, read and laid out a row per group and item."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from ..arrays import Array
from ..host.formula import log_base
from ..host.lines import Contrasts, Line
from ..inference.estimate import Readings
from ..messages import check_alpha, warn
from .known import Known
from .searched import Searched

_RATIOS_OF = {"logit": "odds", "hazard": "hazards", "cloglog": "hazards"}


def _named(name: str, readings: Readings, parts: tuple[str, ...] = Readings._fields) -> dict[str, Array]:
    return {name if part == "value" else f"{name}_{part}": getattr(readings, part) for part in parts}


def _flat(contrasts: Array) -> Array:
    return contrasts.reshape(-1, contrasts.shape[-1])


@dataclass(frozen=True, eq=False)
class Tables:
    inference: Known
    line: Line
    alpha: float = 0.05
    given: Mapping[str, Any] | None = None
    method: str | None = None

    def __post_init__(self) -> None:
        check_alpha(self.alpha)

    @cached_property
    def contrasts(self) -> Contrasts:
        return self.inference.contrasts(self.line, self.given)

    def _each(self, values: Array) -> Array:
        return np.tile(values, len(self.contrasts.cells))

    def _places(self, values: Array) -> Any:
        return self.line.axis.labels(self._each(values))

    def _frame(self, columns: dict[str, Any], per_unit: bool = True) -> pd.DataFrame:
        n_each = len(next(iter(columns.values()))) // len(self.contrasts.cells)
        if per_unit and self.line.axis.per:
            columns["unit"] = self.line.axis.per
        labels = {
            f"{name}_" if name in columns or name == "term" else name: pd.Series(values).repeat(n_each).array
            for name, values in self.contrasts.labels.items()
        }
        return pd.DataFrame(labels | columns)

    def _slopes(self, contrasts: Array) -> Readings:
        readings = self.inference.read_slopes(self.line, _flat(contrasts), self.alpha, self.method)
        unknown = np.isnan(readings.value).reshape(contrasts.shape[:2]).any(axis=1)
        if unknown.any():
            groups = "; ".join(np.array(self.contrasts.names)[unknown][:5])
            warn(
                f"The data do not determine every slope in {self.line.name}{groups and f' for {groups}'}, so some are "
                "NaN. Each segment needs enough distinct values, in each group; move or remove a knot."
            )
        return readings

    def segments(self) -> pd.DataFrame:
        line, contrasts = self.line, self.contrasts
        slopes = self._slopes(contrasts.slopes)
        # Beside a flat segment, the slope is itself the change at a knot.
        flat, found = np.count_nonzero(contrasts.slopes, axis=-1) == 0, self.inference.found(line)
        invalid = np.pad(flat[:, :-1] & found, [(0, 0), (1, 0)]) | np.pad(flat[:, 1:] & found, [(0, 0), (0, 1)])
        slopes.pvalue[invalid.ravel()] = np.nan
        intercepts = self.inference.estimate.read(_flat(contrasts.intercepts), self.alpha)
        return self._frame(
            {
                "segment": self._each(np.arange(len(line.edges) - 1)),
                "start": self._places(line.edges[:-1]),
                "end": self._places(line.edges[1:]),
                "nobs": line.counts[contrasts.cells].ravel(),
                **_named("slope", slopes),
                **_named("intercept", intercepts, ("value", "se")),
            }
        )

    def knot_table(self) -> pd.DataFrame:
        line, inference = self.line, self.inference
        columns = {"knot": self._places(line.basis.knots)}
        found = inference.found(line)
        if isinstance(inference, Searched) and inference.placed_in(line):
            se, lower, upper = inference.read_knots(line, self.alpha, self.method)
            columns["knot_se"] = self._each(se / line.basis.scale)
            columns |= {"knot_lower": self._places(lower), "knot_upper": self._places(upper)}
        parts = {"slope_change": self._slopes(np.diff(self.contrasts.slopes, axis=1))}
        if line.basis.jump:
            parts["jump"] = inference.estimate.read(_flat(line.jumps(self.contrasts)), self.alpha)
        for name, readings in parts.items():
            readings.pvalue[self._each(found)] = np.nan  # the search made the knot look its best
            columns |= _named(name, readings)
        return self._frame(columns)

    def _numbers(self, x: Any, name: str) -> Array:
        numbers = self.line.axis.numbers(x, name)
        if not np.isfinite(numbers).all():
            raise ValueError(f"{name}={x!r} holds a missing or infinite value; remove it.")
        return numbers

    def effect(self, x: Any, exp: bool) -> pd.DataFrame:
        line, x = self.line, self._numbers(x, "x")
        now = line.basis.segment_of(x)
        before = (now - 1).clip(min=0)
        readings = self.inference.estimate.read(_flat(line.gap(self.contrasts, x, now, before)), self.alpha)
        readings.pvalue[self._each(np.append(False, self.inference.found(line))[now])] = np.nan
        extra: dict[str, str] = {}
        if exp:
            rate, extra = self._log_scale(np.e, "exp=True")
            value, lower, upper = np.exp(rate * np.array([readings.value, readings.lower, readings.upper]))
            readings = Readings(value, value * rate * readings.se, readings.pvalue, lower, upper)
        name = "x" if line.name.startswith("effect") else line.name
        return self._frame({name: self._places(x), **_named("effect", readings), **extra}, per_unit=False)

    def _log_scale(self, base: float | None, asker: str) -> tuple[float, dict[str, str]]:
        """What turns the linear predictor into a natural log, and a column that says of what, if not a mean."""
        fit = self.line.fit
        if fit.scale_name == "log" or fit.scale_name in _RATIOS_OF:
            return 1.0, {"ratio_of": _RATIOS_OF[fit.scale_name]} if fit.scale_name != "log" else {}
        base = log_base(fit.response) or base
        if fit.scale_name != "identity" or base is None:
            raise ValueError(
                f"{asker} needs a log scale, but {fit.response} is on the {fit.scale_name} scale. Use a log link, or "
                "write np.log(y) in the formula; for a column logged beforehand, pass base=np.e or base=10."
            )
        return float(np.log(base)), {}

    def _percent(self, read: Any, base: float | None, asker: str) -> dict[str, Any]:
        if base is not None and not (isinstance(base, int | float) and 1 < base < np.inf):
            raise ValueError(f"base={base!r} must be the base of the logarithm, like np.e or 10.")
        rate, extra = self._log_scale(base, asker)
        if self.line.axis.is_time and not self.line.axis.unit:
            raise ValueError(f"{asker} needs to know per what; give the term a unit, like unit='year'.")
        columns = _named("percent_change", read(), ("value", "lower", "upper"))
        return {name: 100 * np.expm1(rate * values) for name, values in columns.items()} | extra

    def percent_change(self, base: float | None) -> pd.DataFrame:
        edges = self.line.edges
        columns = {"segment": self._each(np.arange(len(edges) - 1))}
        columns |= {"start": self._places(edges[:-1]), "end": self._places(edges[1:])}
        return self._frame(columns | self._percent(lambda: self._slopes(self.contrasts.slopes), base, "percent_change"))

    def average_percent_change(self, start: Any, end: Any, base: float | None) -> pd.DataFrame:
        line, contrasts = self.line, self.contrasts
        low = line.edges[0] if start is None else self._numbers(start, "start")[0]
        high = line.edges[-1] if end is None else self._numbers(end, "end")[0]
        if not line.edges[0] <= low < high <= line.edges[-1]:
            limits = " to ".join(line.axis.text(line.edges[[0, -1]]))
            raise ValueError(f"start={start!r} and end={end!r} must be in order and within the data, {limits}.")
        mean = np.diff(line.edges.clip(low, high)) / (high - low) @ contrasts.slopes
        # The weights move with any estimated knots, whose parameters show in the intercepts.
        first, last = line.basis.segment_of(np.array([np.nextafter(low, high), np.nextafter(high, low)]))
        knots = slice(len(line.fit.params), None)
        shift = contrasts.intercepts[:, last, knots] - contrasts.intercepts[:, first, knots]
        mean[:, knots] = shift / (line.along(np.array(high)) - line.along(np.array(low)))
        columns = self._percent(lambda: self.inference.estimate.read(mean, self.alpha), base, "average_percent_change")
        return self._frame(columns, per_unit=False)
