"""find_knots' arguments, as the constraints on each searched term and its count."""

import numbers
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from ..arrays import Array
from ..messages import check_choice, check_count
from ..models.draft import DraftModel, Slot
from ..search.constraints import KnotConstraints
from ..search.problem import MAX_FOUND, Problem, SearchedTerm

# A slope needs two values.
_USUAL_MIN_SIZE = 2
# By default find="auto" may go up to a knot for each of this many distinct values, as BIC overfits
# with shorter segments. On few values it may have one more knot each time that they double.
_VALUES_PER_KNOT = 10
# It leaves at least this many residual degrees of freedom, without which every fit looks exact.
_LEAST_DF = 3
# Keeps 0.07 of 100 values from being rounded up to 8.
_ROUNDING = 1e-9


@dataclass(frozen=True)
class Limits:
    """The arguments as the user gave them."""

    min_size: float | None
    bounds: object
    candidates: object
    max_knots: int | None

    def searched_term(self, draft: DraftModel, slot: Slot) -> SearchedTerm:
        basis = slot.term.basis
        loose = KnotConstraints(slot.x, 1, closed=basis.closed)
        term = SearchedTerm.of(slot.x, slot.multipliers, basis, loose, None, slot.member)
        values = term.constraints.values
        constraints = replace(
            term.constraints,
            min_size=self._min_size(slot, len(values)),
            bounds=_bounds(_for_term("bounds", self.bounds, draft, slot), slot),
            candidates=_candidates(
                _for_term("candidates", self.candidates, draft, slot), slot, values
            ),
        )
        term = replace(term, constraints=constraints)
        if self.min_size is None:
            return term.with_short_flats(slot.placeholder.options.n_to_find)
        return term

    def _min_size(self, slot: Slot, n_values: int) -> int:
        size = _USUAL_MIN_SIZE if self.min_size is None else self.min_size
        if isinstance(size, numbers.Real) and 0 < size < 1:
            return max(_USUAL_MIN_SIZE, int(np.ceil(size * n_values - _ROUNDING)))
        least = slot.term.basis.least_size
        if isinstance(size, bool) or not (isinstance(size, numbers.Integral) and size >= least):
            raise ValueError(
                f"min_size={size!r} must be a whole number, {least} or more, or a share between 0 "
                "and 1."
            )
        return int(size)

    def counts(self, problem: Problem, slots: list[Slot]) -> list[int]:
        """For each term the knots to search for, or with find="auto" the most to try."""
        wanted = [slot.placeholder.options.n_to_find for slot in slots]
        if self.max_knots is not None:
            check_count("max_knots", self.max_knots, 0, MAX_FOUND)
            if None not in wanted and max(filter(None, wanted), default=0) > self.max_knots:
                raise ValueError(
                    f"max_knots={self.max_knots} is below the formula's find=; leave it out, or "
                    "write find='auto'."
                )
        counts = []
        for term, slot, count in zip(problem.terms, slots, wanted, strict=True):
            _check_room(term, slot, count or 0)
            counts.append(self._most(problem, term) if count is None else count)
        return counts

    def _most(self, problem: Problem, term: SearchedTerm) -> int:
        given = term.basis.knots
        most = self.max_knots
        if most is None:
            n_values = len(term.constraints.values)
            most = int(
                np.clip(max(np.log2(n_values) - 1, n_values // _VALUES_PER_KNOT), 1, MAX_FOUND)
            )
        fixed = problem.fixed
        n_fixed = np.count_nonzero(fixed[:, term.order].any(axis=1)) if term.member else len(fixed)
        n_spare = len(term.order) - n_fixed - _LEAST_DF
        affordable = [k for k in range(most + 1) if term.width(len(given) + k) + k <= n_spare]
        return len(term.constraints.pack(given, max(affordable, default=0))) - len(given)


def _for_term(name: str, value: object, draft: DraftModel, slot: Slot) -> object:
    """One term's share of an argument that may be a dict by variable."""
    names = [one.variable for one in draft.placeholders]
    if isinstance(value, Mapping):
        for unknown in value.keys() - set(names):
            raise ValueError(f"{name} names {unknown!r}, but the searched variables are {names}.")
        return value.get(slot.placeholder.variable)
    if len(names) > 1 and not isinstance(value, str | None):
        raise ValueError(
            f"With several searched terms, give {name} as a dict with keys from {names}."
        )
    return value


def _bounds(bounds: object, slot: Slot) -> tuple[float, float]:
    pair = np.array([None, None] if bounds is None else bounds, dtype=object)
    if isinstance(bounds, np.ndarray) and bounds.dtype.kind in "mM":
        pair = bounds  # as objects, they would become whole numbers
    if pair.shape != (2,):
        raise ValueError(f"bounds={bounds!r} must be a pair (low, high).")
    axis = slot.term.axis
    low = -np.inf if pair[0] is None else axis.numbers(pair[0], "bounds")[0]
    high = np.inf if pair[1] is None else axis.numbers(pair[1], "bounds")[0]
    if not low <= high:
        raise ValueError(
            f"bounds={bounds!r} must be (low, high), in that order; None leaves a side open."
        )
    return low, high


def _candidates(candidates: object, slot: Slot, values: Array) -> Array | None:
    if candidates is None:  # a jump is known only to a gap, so it goes on the gap's end
        return values if slot.term.basis.jump else None
    if isinstance(candidates, str):
        check_choice("candidates", candidates, ["observed"])
        return values
    places = np.unique(slot.term.axis.numbers(candidates, "candidates"))
    if not np.isfinite(places).all():
        raise ValueError("candidates holds NaN or an infinite value; remove it.")
    return places


def _check_room(term: SearchedTerm, slot: Slot, count: int) -> None:
    constraints = term.constraints
    given = term.basis.knots
    axis = slot.term.axis
    name = slot.title
    size = f"min_size={constraints.min_size}"
    if not constraints.allows(given):
        raise ValueError(
            f"The given knots [{', '.join(map(axis.code, given))}] leave fewer than {size} "
            f"distinct values of {name} in a segment; move them, or lower min_size."
        )
    if slot.member and len(constraints.values) < constraints.least_size(0):
        raise ValueError(f"{name} has a single value, which gives no line; drop that level.")
    if slot.placeholder.options.n_to_find is None or term.has_room(count):
        return
    needed = constraints.min_size * (len(given) + count + 1)
    if len(constraints.values) < needed:
        raise ValueError(
            f"find={count} with {size} needs {needed} distinct values of {name}, but there are "
            f"{len(constraints.values)}; ask for fewer knots, or lower min_size."
        )
    extent = " to ".join(axis.text(constraints.values[[0, -1]]))
    raise ValueError(
        f"The bounds, candidates and given knots leave no room for find={count} with {size} in "
        f"{name}, which runs from {extent}; widen them, or ask for fewer knots."
    )
