"""A term's arguments, checked."""

import numbers
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..messages import check_choice, check_count
from .axis import SECONDS_PER

MAX_KNOTS = 1000

MAX_FOUND = 30

KNOTS_ARGUMENT = {"hinge": "knots", "segment": "at"}


@dataclass(frozen=True)
class Options:
    """The arguments of one call of hinge or segment, other than x."""

    kind: str
    knots: Any
    n_knots: Any
    spacing: Any
    find: Any
    jump: Any
    closed: Any
    flat: Any
    unit: Any
    origin: Any
    check: Any

    @classmethod
    def of(cls, kind: str, arguments: dict[str, Any]) -> "Options":
        arguments = {name: value for name, value in arguments.items() if name != "x"}
        for switch in arguments.keys() & {"jump", "linear", "check"}:
            check_choice(switch, arguments[switch], [True, False])
        if kind == "hinge":
            arguments["flat"] = () if arguments.pop("linear") else "first"
        return cls(kind, arguments.pop(KNOTS_ARGUMENT[kind]), **arguments)

    def __post_init__(self) -> None:
        name = KNOTS_ARGUMENT[self.kind]
        if self.knots is None and self.n_knots is None and self.find is None:
            raise ValueError(f"{self.kind} needs knots: give {name}=[...], n_knots=, or find= in find_knots.")
        if self.n_knots is not None:
            if self.knots is not None:
                raise ValueError(f"{name}={self.knots!r} and n_knots={self.n_knots!r} conflict; give only one.")
            check_count("n_knots", self.n_knots, 0, MAX_KNOTS)
        elif self.spacing != "even":
            raise ValueError(f"spacing={self.spacing!r} places knots for n_knots; give n_knots or leave it out.")
        if isinstance(self.find, str):
            check_choice("find", self.find, ["auto"])
        elif self.find is not None:
            check_count("find", self.find, 0, MAX_FOUND)
        check_choice("spacing", self.spacing, ["even", "quantile"])
        check_choice("closed", self.closed, ["left", "right"])
        check_choice("unit", self.unit, [None, *SECONDS_PER])


def flat_segments(options: Options, n_given: int) -> tuple[int, ...]:
    wanted = options.flat if isinstance(options.flat, list | tuple | range | np.ndarray) else [options.flat]
    last = None if options.find == "auto" else n_given + (options.find or 0)
    flat = set()
    for one in wanted:
        if isinstance(one, str) and one in ("first", "last"):
            flat.add(0 if one == "first" else -1)
        elif isinstance(one, numbers.Integral) and not isinstance(one, bool) and last is not None:
            check_count("flat", one, -last - 1, last)
            flat.add(-1 if one in (last, -1) else int(one) % (last + 1))
        elif one is not None:
            remedy = "'first' or 'last'" if last is None else "'first', 'last', a segment's position, or a list"
            raise ValueError(f"flat={options.flat!r} is not valid here; use {remedy}.")
    if last and not options.jump:
        level = sorted({s % (last + 1) for s in flat})
        if len(level) > last or (options.find and (np.diff(level) == 1).any()):
            raise ValueError(
                f"flat={options.flat!r} leaves no change of slope at a knot; free a segment, or add jump=True."
            )
    return tuple(sorted(flat, key=lambda s: (s < 0, s)))
