"""Resamples that keep the errors' dependence, and the search repeated on each."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import islice
from typing import NamedTuple

import numpy as np

from ..arrays import Array, orthonormal
from ..messages import progress, warn
from ..objectives.base import Objective
from ..search.driver import DEFAULT_SOLVER
from ..search.problem import Problem, SearchedTerm
from ..search.solver import NoFit
from .found import FoundKnots

# With fewer residual degrees of freedom, or fewer clusters or blocks, resamples are too much alike.
_LEAST_DF = 10
_FEWEST_UNITS = 5
# The shares of failed resamples at which the bootstrap warns, and gives up.
_SOME_FAILED = 0.05
_MOST_FAILED = 0.5


class Draws(NamedTuple):
    """The parameters and each searched term's knots: of one resample, or stacked over all."""

    params: Array
    knots: Sequence[Array] = ()


def check_enough(df: float, units: Array) -> None:
    """Refuse data that are too few to resample."""
    n_units = units.max() + 1
    if df < _LEAST_DF or n_units < _FEWEST_UNITS:
        raise ValueError(
            f"The bootstrap needs {_LEAST_DF} residual degrees of freedom and {_FEWEST_UNITS} "
            f"independent rows, clusters or blocks, but this fit has {df:g} and {n_units}. "
            "They are too few; use the intervals that it already has."
        )


def collect(resamples: Iterator[Draws | None], n_resamples: int) -> Draws:
    """That many resamples, less those that could not be fitted."""
    counted = zip(
        progress(range(n_resamples), "Bootstrap"), islice(resamples, n_resamples), strict=True
    )
    draws = [one for _, one in counted if one is not None]
    failed = n_resamples - len(draws)
    message = f"{failed} of {n_resamples} resamples could not be fitted"
    if failed > _MOST_FAILED * n_resamples or len(draws) < 2:
        raise ValueError(f"{message}; the data are too few to bootstrap.")
    if failed > _SOME_FAILED * n_resamples:
        warn(f"{message} and are left out, so intervals may be short.")
    params, knots = zip(*draws, strict=True)
    return Draws(np.array(params), [np.array(each) for each in zip(*knots, strict=True)])


def wild_errors(residual: Array, units: Array, rng: np.random.Generator) -> Iterator[Array]:
    """Each unit's residuals times a normal draw. Random signs would give few units light tails."""
    while True:
        yield residual * rng.standard_normal(units.max() + 1)[units]


def drawn_rows(units: Array, rng: np.random.Generator) -> Iterator[tuple[Array, Array]]:
    """Units drawn with replacement: their rows, and a new label for each draw."""
    sizes = np.bincount(units)
    by_unit = np.argsort(units, kind="stable")
    starts = np.cumsum(sizes) - sizes
    while True:
        picked = rng.integers(len(sizes), size=len(sizes))
        labels = np.repeat(np.arange(len(picked)), sizes[picked])
        within = np.arange(len(labels)) - (np.cumsum(sizes[picked]) - sizes[picked])[labels]
        yield by_unit[starts[picked][labels] + within], labels


def wild_searches(found: FoundKnots, units: Array, rng: np.random.Generator) -> Iterator[Draws]:
    """A least-squares model searched again, on its own fit plus new errors."""
    problem = found.problem
    unsorted = np.argsort(found.order)
    resolve = DEFAULT_SOLVER.resolver(problem, found.counts[0]) if len(found.knots) == 1 else None
    for errors in wild_errors(problem.objective.whitened_residual(found.fit), units, rng):
        again = replace(problem, objective=problem.objective.with_errors(found.fit, errors))
        knots = [resolve(again.objective)] if resolve else _search(again, found.counts)
        fit = again.fit(knots)
        assert fit is not None  # least squares always has one
        yield Draws(fit.params[unsorted], knots)


def resampled_searches(
    found: FoundKnots,
    units: Array,
    objective_on: Callable[[Array, Array], Objective],
    rng: np.random.Generator,
) -> Iterator[Draws | None]:
    """Any model searched again, on resampled rows. `objective_on` takes them and their labels."""
    problem = found.problem
    unsorted = np.argsort(found.order)
    rank = len(orthonormal(problem.design(found.knots))[0])
    for rows, labels in drawn_rows(units, rng):
        terms = [term.on_rows(rows) for term in problem.terms]
        if not all(map(SearchedTerm.has_room, terms, found.counts, strict=True)):
            yield None
            continue
        again = replace(
            problem, fixed=problem.fixed[:, rows], terms=terms, objective=objective_on(rows, labels)
        )
        try:
            knots = _search(again, found.counts)
        except NoFit:
            yield None
            continue
        fit = again.fit(knots)
        determined = len(orthonormal(again.design(knots))[0]) == rank
        yield Draws(fit.params[unsorted], knots) if fit and determined else None


def _search(problem: Problem, counts: Sequence[int]) -> list[Array]:
    if not counts:
        return []
    return [solutions[-1].knots for solutions in DEFAULT_SOLVER.solve_terms(problem, counts)]
