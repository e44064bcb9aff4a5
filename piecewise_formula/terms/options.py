"""A term's arguments, checked."""

import numbers
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..basis import SHAPES, Side
from ..messages import check_choice, check_count
from ..search.problem import MAX_FOUND
from .axis import SECONDS_PER

# This is well above real use, and keeps a slip of the keyboard from taking all memory.
MAX_KNOTS = 1000

KNOTS_ARGUMENT = {"hinge": "knots", "segment": "at"}
_NAMED_SEGMENTS = {"first": 0, "last": -1}


@dataclass(frozen=True)
class Options:
    """The arguments of one call of hinge or segment, other than x and by."""

    kind: str
    knots: object
    n_knots: int | None
    spacing: str
    find: int | str | None
    jump: bool
    closed: Side
    flat: object
    shape: tuple[str, ...]
    unit: str | None
    origin: object
    zero_at: object
    check: bool

    @classmethod
    def of(cls, kind: str, arguments: dict[str, Any]) -> Options:
        """From a call's arguments, defaults included."""
        for name, value in arguments.items():
            if isinstance(value, Mapping) and arguments["by"] is None:
                raise TypeError(f"{name} is a dict, which is for the levels of by=; add that.")
        arguments = {name: value for name, value in arguments.items() if name not in ("x", "by")}
        for switch in arguments.keys() & {"jump", "linear", "check"}:
            check_choice(switch, arguments[switch], [True, False])
        if kind == "hinge":
            arguments["flat"] = () if arguments.pop("linear") else "first"
        arguments["shape"] = _shapes(arguments["shape"], arguments["jump"])
        return cls(kind, arguments.pop(KNOTS_ARGUMENT[kind]), **arguments)

    def __post_init__(self) -> None:
        name = KNOTS_ARGUMENT[self.kind]
        if self.knots is None and self.n_knots is None and self.find is None:
            raise ValueError(
                f"{self.kind} needs knots: give {name}=[...], n_knots=, or find= in find_knots."
            )
        if self.n_knots is not None:
            if self.knots is not None:
                raise ValueError(
                    f"{name}={self.knots!r} and n_knots={self.n_knots!r} conflict; give only one."
                )
            check_count("n_knots", self.n_knots, 0, MAX_KNOTS)
        elif self.spacing != "even":
            raise ValueError(
                f"spacing={self.spacing!r} places knots for n_knots; give n_knots or leave it out."
            )
        if isinstance(self.find, str):
            check_choice("find", self.find, ["auto"])
        elif self.find is not None:
            check_count("find", self.find, 0, MAX_FOUND)
        check_choice("spacing", self.spacing, ["even", "quantile"])
        check_choice("closed", self.closed, ["left", "right"])
        check_choice("unit", self.unit, [None, *SECONDS_PER])

    @property
    def n_to_find(self) -> int | None:
        """The number of knots to search for, or None if the data are to choose it."""
        return None if isinstance(self.find, str) else self.find or 0

    def flat_segments(self, n_given: int) -> tuple[int, ...]:
        """The positions of the flat segments, with -1 for the last."""
        last = None if self.n_to_find is None else n_given + self.n_to_find
        if isinstance(self.flat, str) and self.flat == "all":
            if not self.jump:
                raise ValueError("flat='all' leaves steps alone, so it needs jump=True; add it.")
            return (*range(n_given + (0 if self.find is None else MAX_FOUND)), -1)
        listed = isinstance(self.flat, list | tuple | range | np.ndarray)
        wanted = list(self.flat) if listed else [self.flat]  # type: ignore[call-overload]
        flat = {self._position(one, last) for one in wanted if one is not None}
        if last and not self.jump:
            positions = sorted({segment % (last + 1) for segment in flat})
            adjacent = (np.diff(positions) == 1).any()
            if len(positions) > last or (self.find and adjacent):
                raise ValueError(
                    f"flat={self.flat!r} leaves no change of slope at a knot; "
                    "free a segment, or add jump=True."
                )
        return tuple(sorted(flat, key=lambda segment: (segment < 0, segment)))

    def _position(self, segment: object, last: int | None) -> int:
        if isinstance(segment, str) and segment in _NAMED_SEGMENTS:
            return _NAMED_SEGMENTS[segment]
        if last is None or isinstance(segment, bool) or not isinstance(segment, numbers.Integral):
            others = "" if last is None else ", a segment's position, or a list"
            raise ValueError(
                f"flat={self.flat!r} is not valid here; use 'first', 'last', 'all'{others}."
            )
        check_count("flat", segment, -last - 1, last)
        return -1 if segment in (last, -1) else int(segment) % (last + 1)


def _shapes(shape: object, jump: bool) -> tuple[str, ...]:
    """The shapes, each once."""
    if shape is None:
        return ()
    listed = list(shape) if isinstance(shape, list | tuple | set) else [shape]
    for one in listed:
        check_choice("shape", one, SHAPES)
    shapes = tuple(one for one in SHAPES if one in listed)
    signs = np.reshape([SHAPES[one] for one in shapes], (-1, 2))
    if (np.abs(signs).sum(axis=0) > 1).any():
        raise ValueError(f"shape={shape!r} holds two opposites; give only one of them.")
    if jump and signs[:, 1].any():
        raise ValueError(f"shape={shape!r} allows no jump; leave jump=True out, or that shape.")
    return shapes
