"""The state that a term learns from the training data."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from ..arrays import Array, distinct
from ..basis import Basis
from .axis import Axis
from .columns import Values, as_column, read
from .options import KNOTS_ARGUMENT, MAX_KNOTS, Options

# statsmodels' pseudo-inverse loses a dimension at a condition number near 1e15, and its iterative
# fits lose accuracy sooner. An offset is cured by `origin`; an extreme scale is refused.
_WORST_CONDITION = 1e8
_SMALLEST_SPAN = 1e-12
_LARGEST_SIZE = 1e14
# The origin is only moved for an x that lies this many times its own span from 0.
_FAR_FROM_ZERO = 10
# A sample of this many rows nearly always shows that every segment has data.
_SAMPLE_SIZE = 20_000
_MOST_SEGMENTS_NAMED = 5


@dataclass(frozen=True, eq=False)
class Term:
    """What a term has learned. `x` is its own copy of the training values, missing ones too."""

    basis: Basis
    axis: Axis
    x: Array
    check: bool

    @classmethod
    def learn(cls, chunks: Sequence[object], options: Options) -> Term:
        term = cls.straight(chunks, options)
        return term.bent(term.x, chunks[0], options)

    @classmethod
    def straight(cls, chunks: Sequence[object], options: Options) -> Term:
        """The term before it has knots."""
        column = _joined([read(chunk, "x") for chunk in chunks])
        if pd.isna(column).all():
            raise ValueError(
                "x has no values that are not missing; check the column and any subset."
            )
        axis = Axis.of(column, options.unit)
        x = _finite(axis.numbers(column, "x") if axis.is_time else column)
        basis = Basis(
            kind=options.kind,
            knots=np.empty(0),
            jump=bool(options.jump),
            closed=options.closed,
            origin=_origin(*_extremes(x), axis, options),
            scale=axis.scale,
            shape=options.shape,
            zero_at=None if options.zero_at is None else _place(options.zero_at, "zero_at", axis),
        )
        return cls(basis, axis, x, bool(options.check))

    def bent(self, x: Array, source: object, options: Options) -> Term:
        """With its knots, placed and checked on some of its x, which came from `source`."""
        knots = _place_knots(x, self.axis, options)
        basis = replace(self.basis, knots=knots, flat=options.flat_segments(len(knots)))
        term = replace(self, basis=basis, x=_onto_knots(self.x, source, knots))
        if options.check and len(knots):
            term.check_support(x)
        return term

    def numbers(self, values: object) -> Array:
        """New values of x as floats."""
        return _onto_knots(_finite(self.axis.numbers(values, "x")), values, self.basis.knots)

    def columns(self, values: object, by: object = None) -> Array:
        """The columns at new values of x, shaped (rows, columns) as the engines want them."""
        return self.basis.columns(self.numbers(values)).T

    def with_knots(self, knots: Array) -> Term:
        flat = tuple(segment for segment in self.basis.flat if segment < max(len(knots), 1))
        return replace(self, basis=replace(self.basis, knots=knots, flat=flat))

    def check_support(self, x: Array) -> None:
        """Refuse knots that these x values cannot support."""
        basis = self.basis
        code = self.axis.code
        for some in (x[:: 1 + len(x) // _SAMPLE_SIZE], x):
            values = distinct(np.sort(some[~np.isnan(some)]))
            if basis.well_filled(values):
                return
        outside = basis.knots[(basis.knots <= values[0]) | (basis.knots >= values[-1])]
        if basis.jump and basis.flat:  # a step alone can rest on the value at the edge
            outside = outside[outside != (values[-1] if basis.closed == "left" else values[0])]
        if len(outside):
            raise ValueError(
                f"The knot {code(outside[0])} is not strictly inside the data, where x runs from "
                f"{code(values[0])} to {code(values[-1])}; move or remove it. "
                "A lone number is a place; for a count use n_knots."
            )
        loose = basis.undetermined(values)[:_MOST_SEGMENTS_NAMED]
        if len(loose):
            edges = np.r_[values[0], basis.knots, values[-1]]
            spans = ", ".join(f"{code(edges[s])} to {code(edges[s + 1])}" for s in loose)
            raise ValueError(
                f"There are too few distinct x values to determine the line from {spans}. "
                "Use fewer knots, move them to where the data are, or try spacing='quantile'."
            )

    def arguments(self) -> str:
        """The arguments after x that rebuild this term on any data. Users store this text."""
        flat = self.written_flat() if self.basis.flat else None
        return self.arguments_with(self.written_knots(), flat)

    def written_knots(self) -> str:
        return f"[{', '.join(map(self.axis.code, self.basis.knots))}]"

    def written_flat(self) -> str:
        names = [{0: "first", -1: "last"}.get(segment, segment) for segment in self.basis.flat]
        return repr(names[0] if len(names) == 1 else names)

    def arguments_with(self, knots: str, flat: str | None, has_origin: bool = False) -> str:
        """The arguments, with this text for the knots and any flat segments."""
        basis = self.basis
        written = [knots if basis.kind == "hinge" else f"at={knots}"]
        if flat:
            written.append("linear=False" if basis.kind == "hinge" else f"flat={flat}")
        if basis.jump:
            written.append("jump=True")
        if basis.closed != "left":
            written.append(f"closed={basis.closed!r}")
        if basis.shape:
            written.append(
                f"shape={basis.shape[0] if len(basis.shape) == 1 else list(basis.shape)!r}"
            )
        if self.axis.unit:
            written.append(f"unit={self.axis.unit!r}")
        far = _too_far(*_extremes(self.x), basis.scale)
        if self.axis.is_date or basis.origin or far or has_origin:
            written.append(f"origin={self.axis.code(basis.origin)}")
        if basis.zero_at is not None:
            written.append(f"zero_at={self.axis.code(basis.zero_at)}")
        if not self.check:
            written.append("check=False")
        return ", ".join(written)


def _joined(parts: list[Values]) -> Values:
    first, *others = parts
    if not others:
        return first
    return np.concatenate(parts) if isinstance(first, np.ndarray) else first.append(others)


def _finite(x: Array) -> Array:
    infinite = np.isinf(x)
    if infinite.any():
        raise ValueError(f"x holds {x[infinite][0]}; drop those rows, or replace it with NaN.")
    return x


def _onto_knots(x: Array, source: object, knots: Array) -> Array:
    """float32 holds 0.7 as 0.69999999, which would fall on the wrong side of a knot at 0.7."""
    dtype = getattr(source, "dtype", None)
    if getattr(dtype, "kind", None) == "f" and getattr(dtype, "itemsize", None) == 4:
        for knot in knots:
            x[x == float(np.float32(knot))] = knot
    return x


def _given_knots(axis: Axis, options: Options) -> Array:
    name = KNOTS_ARGUMENT[options.kind]
    given = () if options.knots is None else options.knots
    count = len(given) if isinstance(given, range) else len(as_column(given, name))
    if count > MAX_KNOTS:
        raise ValueError(f"{name} has {count} values, but the limit is {MAX_KNOTS}; give fewer.")
    knots = np.sort(axis.numbers(given, name))
    if not np.isfinite(knots).all():
        raise ValueError(f"{name}={given!r} holds NaN or an infinite value; remove it.")
    return knots


def _place_knots(x: Array, axis: Axis, options: Options) -> Array:
    if options.n_knots is None:
        knots = _given_knots(axis, options)
    elif options.spacing == "even":
        knots = np.linspace(*_extremes(x), options.n_knots + 2)[1:-1]
    else:
        shares = np.linspace(0, 1, options.n_knots + 2)[1:-1]
        knots = np.quantile(np.sort(x[~np.isnan(x)]), shares)
    if axis.is_time:
        knots = knots.round()
    repeated = knots[1:][np.diff(knots) == 0]
    if len(repeated):
        remedy = "x has many ties, so use fewer or even knots"
        if options.n_knots is None:
            remedy = "list each once"
        raise ValueError(f"The knot {axis.code(repeated[0])} is repeated; {remedy}.")
    return knots


def _extremes(x: Array) -> tuple[float, float]:
    """The least and the greatest value that is not missing."""
    return float(np.fmin.reduce(x)), float(np.fmax.reduce(x))


def _too_far(low: float, high: float, scale: float) -> bool:
    """Whether x lies so far from 0 that it is all but the intercept's column."""
    size = max(-low, high) / scale
    span = (high - low) / scale
    return bool(0 < _FAR_FROM_ZERO * span < size and 1 + size**2 > _WORST_CONDITION * span / 4)


def _place(value: object, name: str, axis: Axis) -> float:
    given = axis.numbers(value, name)
    if len(given) != 1 or not np.isfinite(given[0]):
        raise ValueError(f"{name}={value!r} must be one finite place on x.")
    return float(given[0])


def _origin(low: float, high: float, axis: Axis, options: Options) -> float:
    if options.origin is None:
        origin = low if axis.is_date or _too_far(low, high, axis.scale) else 0.0
    else:
        origin = _place(options.origin, "origin", axis)
    size = max(high - origin, origin - low) / axis.scale
    span = (high - low) / axis.scale
    if span and (span < _SMALLEST_SPAN or size**2 / span > _LARGEST_SIZE):
        remedy = "rescale x, as in I(x / 1e9), or pass real dates"
        if axis.is_time:
            remedy = "choose another unit="
        if options.origin is not None:
            remedy += ", or move origin= near the data"
        raise ValueError(
            f"x spans {span:.3g} and lies up to {size:.3g} from its origin, which is beyond what "
            f"statsmodels can solve; {remedy}."
        )
    return float(origin)
