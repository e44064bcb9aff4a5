"""find_knots' arguments as the room that each term's knots have."""

import numbers
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from .host.formula import read_code
from .host.models import row_weights
from .host.probe import Probe, Probed
from .messages import check_choice, check_count
from .search.constraints import KnotConstraints
from .search.problem import Problem, SearchedTerm
from .terms.options import MAX_FOUND


def searched_name(probe: Probe) -> str:
    return read_code(probe.code.argument).label


def _for_term(name: str, value: Any, probed: Probed, probe: Probe) -> Any:
    """One term's share of an argument that may be a dict by variable."""
    names = [searched_name(one) for one in probed.probes]
    if isinstance(value, Mapping):
        if unknown := value.keys() - set(names):
            raise ValueError(f"{name} names {unknown.pop()!r}, but the searched variables are {names}.")
        return value.get(searched_name(probe))
    if len(names) > 1 and not isinstance(value, str | None):
        raise ValueError(f"With several searched terms, give {name} as a dict with keys from {names}.")
    return value


def bend_for(probed: Probed, probe: Probe, min_size: Any, bounds: Any, candidates: Any) -> SearchedTerm:
    basis, axis, x = probe.term.basis, probe.term.axis, probed.x(probe)
    bend = SearchedTerm.of(
        x, probed.multipliers(probe), basis, KnotConstraints(x, 1, closed=basis.closed), row_weights(probed.model)
    )
    values = bend.constraints.values
    if isinstance(min_size, numbers.Real) and 0 < float(min_size) < 1:
        min_size = max(2, int(np.ceil(float(min_size) * len(values) - 1e-9)))
    least = 2 if basis.jump and not basis.flat else 1
    if isinstance(min_size, bool) or not (isinstance(min_size, numbers.Integral) and int(min_size) >= least):
        raise ValueError(f"min_size={min_size!r} must be a whole number, {least} or more, or a share between 0 and 1.")
    low, high = -np.inf, np.inf
    if (bounds := _for_term("bounds", bounds, probed, probe)) is not None:
        if np.ndim(bounds) != 1 or len(bounds) != 2:
            raise ValueError(f"bounds={bounds!r} must be a pair (low, high).")
        low, high = (
            open_end if end is None else axis.numbers(end, "bounds")[0]
            for end, open_end in zip(bounds, (low, high), strict=True)
        )
        if not low <= high:
            raise ValueError(f"bounds={bounds!r} must be (low, high), in that order; None leaves a side open.")
    candidates = _for_term("candidates", candidates, probed, probe)
    spots = values if basis.jump else None  # a jump is known only to a gap, so it goes on the gap's end
    if isinstance(candidates, str):
        check_choice("candidates", candidates, ["observed"])
        spots = values
    elif candidates is not None:
        spots = np.unique(axis.numbers(candidates, "candidates"))
        if not np.isfinite(spots).all():
            raise ValueError("candidates holds NaN or an infinite value; remove it.")
    return replace(
        bend, constraints=replace(bend.constraints, min_size=int(min_size), bounds=(low, high), candidates=spots)
    )


def count_for(problem: Problem, bend: SearchedTerm, probe: Probe, max_knots: int | None) -> int:
    """The knots to search for, or with find="auto" the most to try."""
    assert probe.options is not None
    room, given, wanted = bend.constraints, bend.basis.knots, probe.options.find or 0
    if max_knots is not None:
        check_count("max_knots", max_knots, 0, MAX_FOUND)
    if not room.allows(given):
        raise ValueError(
            f"The given knots [{', '.join(map(probe.term.axis.code, given))}] leave fewer than min_size={room.min_size} "
            f"distinct values of {searched_name(probe)} in a segment; move them, or lower min_size."
        )
    if wanted == "auto":
        most = int(np.clip(np.log2(len(room.values)) - 1, 1, 10)) if max_knots is None else max_knots
        spare = [
            k for k in range(most + 1) if len(problem.fixed) + bend.width(len(given) + k) + k + 2 < len(bend.order)
        ]
        return len(room.pack(given, max(spare, default=0))) - len(given)
    if not bend.has_room(wanted):
        needed = room.min_size * (len(given) + wanted + 1)
        if len(room.values) < needed:
            raise ValueError(
                f"find={wanted} with min_size={room.min_size} needs {needed} distinct values of {searched_name(probe)}, "
                f"but there are {len(room.values)}; ask for fewer knots, or lower min_size."
            )
        raise ValueError(
            f"The bounds, candidates and given knots leave no room for find={wanted} with min_size={room.min_size} in "
            f"{searched_name(probe)}, which runs from {' to '.join(probe.term.axis.text(room.values[[0, -1]]))}; "
            "widen them, or ask for fewer knots."
        )
    return wanted
