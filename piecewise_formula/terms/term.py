"""The state that a term learns from the training data."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..arrays import Array, distinct
from ..basis import Basis
from .axis import Axis, as_column, read
from .options import KNOTS_ARGUMENT, MAX_KNOTS, Options, flat_segments

# statsmodels' pseudo-inverse loses a dimension at a condition number near 1e15, and its iterative
# fits lose accuracy sooner. An offset is cured by `origin`; an extreme scale is refused.
_WORST_CONDITION = 1e8
_SMALLEST_SPAN, _LARGEST_SIZE = 1e-12, 1e14


@dataclass(frozen=True, eq=False)
class Term:
    """What a term has learned. `x` is its own copy of the training values, missing ones included."""

    basis: Basis
    axis: Axis
    x: Array
    check: bool

    @classmethod
    def learn(cls, chunks: Sequence[Any], options: Options) -> "Term":
        parts = [read(chunk, "x") for chunk in chunks]
        column = parts[0]
        if len(parts) > 1:
            column = np.concatenate(parts) if isinstance(column, np.ndarray) else column.append(parts[1:])
        if not len(column) or (np.isnan(column) if isinstance(column, np.ndarray) else column.isna()).all():
            raise ValueError("x has no values that are not missing; check the column and any subset.")
        axis = Axis.of(column, options.unit)
        x = _finite(axis.numbers(column, "x") if axis.is_time else column)
        low, high = np.fmin.reduce(x), np.fmax.reduce(x)
        knots = _place_knots(x, low, high, axis, options)
        flat = flat_segments(options, len(knots))
        origin = _origin(low, high, axis, options)
        basis = Basis(options.kind, knots, flat, bool(options.jump), options.closed, origin, axis.scale)
        term = cls(basis, axis, _onto_knots(x, chunks[0], knots), bool(options.check))
        if options.check and len(knots):
            term.check_support(x)
        return term

    def numbers(self, values: Any) -> Array:
        return _onto_knots(_finite(self.axis.numbers(values, "x")), values, self.basis.knots)

    def columns(self, values: Any) -> Array:
        return self.basis.columns(self.numbers(values)).T

    def with_knots(self, knots: Array) -> "Term":
        return replace(self, basis=replace(self.basis, knots=knots))

    def check_support(self, x: Array) -> None:
        """Refuse knots that these x values cannot support."""
        basis, code = self.basis, self.axis.code
        for some in (x[:: 1 + len(x) // 20_000], x):  # a sample nearly always settles it
            values = distinct(np.sort(some[~np.isnan(some)]))
            if basis.well_filled(values):
                return
        outside = basis.knots[(basis.knots <= values[0]) | (basis.knots >= values[-1])]
        if basis.jump and basis.flat:  # a step alone can rest on the value at the edge
            outside = outside[outside != (values[-1] if basis.closed == "left" else values[0])]
        if len(outside):
            raise ValueError(
                f"The knot {code(outside[0])} is not strictly inside the data, where x runs from {code(values[0])} "
                f"to {code(values[-1])}; move or remove it. A lone number is a place; for a count use n_knots."
            )
        loose = basis.undetermined(values)
        if len(loose):
            edges = np.r_[values[0], basis.knots, values[-1]]
            spans = ", ".join(f"{code(edges[s])} to {code(edges[s + 1])}" for s in loose[:5])
            raise ValueError(
                f"There are too few distinct x values to determine the line from {spans}. "
                "Use fewer knots, move them to where the data are, or try spacing='quantile'."
            )

    def arguments(self) -> str:
        """The arguments after x that rebuild this term on any data."""
        basis, code = self.basis, self.axis.code
        knots = f"[{', '.join(map(code, basis.knots))}]"
        written = [knots if basis.kind == "hinge" else f"at={knots}"]
        if basis.flat:
            names = [{0: "first", -1: "last"}.get(s, s) for s in basis.flat]
            written.append(
                "linear=False" if basis.kind == "hinge" else f"flat={names[0] if len(names) == 1 else names!r}"
            )
        if basis.jump:
            written.append("jump=True")
        if basis.closed != "left":
            written.append(f"closed={basis.closed!r}")
        if self.axis.unit:
            written.append(f"unit={self.axis.unit!r}")
        if self.axis.is_date or basis.origin or _too_far(np.nanmin(self.x), np.nanmax(self.x), basis.scale):
            written.append(f"origin={code(basis.origin)}")
        if not self.check:
            written.append("check=False")
        return ", ".join(written)


def _finite(x: Array) -> Array:
    infinite = np.isinf(x)
    if infinite.any():
        raise ValueError(f"x holds {x[infinite][0]}; drop those rows, or replace the value with NaN.")
    return x


def _onto_knots(x: Array, source: Any, knots: Array) -> Array:
    """float32 holds 0.7 as 0.69999999, which would fall on the wrong side of a knot at 0.7."""
    if getattr(getattr(source, "dtype", None), "itemsize", 8) == 4 and source.dtype.kind == "f":
        for knot in knots:
            x[x == float(np.float32(knot))] = knot
    return x


def _place_knots(x: Array, low: float, high: float, axis: Axis, options: Options) -> Array:
    name = KNOTS_ARGUMENT[options.kind]
    if options.n_knots is None:
        given = () if options.knots is None else options.knots
        count = len(given) if isinstance(given, range) else len(as_column(given, name))
        if count > MAX_KNOTS:
            raise ValueError(f"{name} has {count} values, but the limit is {MAX_KNOTS} knots; give fewer.")
        knots = np.sort(axis.numbers(given, name))
        if not np.isfinite(knots).all():
            raise ValueError(f"{name}={given!r} holds NaN or an infinite value; remove it.")
    elif options.spacing == "even":
        knots = np.linspace(low, high, options.n_knots + 2)[1:-1]
    else:
        knots = np.quantile(np.sort(x[~np.isnan(x)]), np.linspace(0, 1, options.n_knots + 2)[1:-1])
    knots = knots.round() if axis.is_time else knots
    repeated = knots[1:][np.diff(knots) == 0]
    if len(repeated):
        remedy = "list each once" if options.n_knots is None else "x has many ties, so use fewer or even knots"
        raise ValueError(f"The knot {axis.code(repeated[0])} is repeated; {remedy}.")
    return knots


def _too_far(low: float, high: float, scale: float) -> bool:
    size, span = max(-low, high) / scale, (high - low) / scale
    return bool(0 < 10 * span < size and 1 + size**2 > _WORST_CONDITION * span / 4)


def _origin(low: float, high: float, axis: Axis, options: Options) -> float:
    if options.origin is None:
        origin = low if axis.is_date or _too_far(low, high, axis.scale) else 0.0
    else:
        given = axis.numbers(options.origin, "origin")
        if len(given) != 1 or not np.isfinite(given[0]):
            raise ValueError(f"origin={options.origin!r} must be one finite place on x.")
        origin = given[0]
    size, span = max(high - origin, origin - low) / axis.scale, (high - low) / axis.scale
    if span and (span < _SMALLEST_SPAN or size**2 / span > _LARGEST_SIZE):
        remedy = "choose another unit=" if axis.is_time else "rescale x, as in I(x / 1e9), or pass real dates"
        raise ValueError(
            f"x spans {span:.3g} and lies up to {size:.3g} from its origin, which is beyond what statsmodels "
            f"can solve; {remedy}" + (", or move origin= near the data." if options.origin is not None else ".")
        )
    return float(origin)
