"""The bootstrap of a fit: which scheme suits it, and how each resample is fitted."""

from collections.abc import Iterator

import numpy as np

from ..arrays import Array
from ..inference.bootstrap import Bootstrap
from ..inference.found import FoundKnots
from ..inference.linearised import Linearised
from ..inference.resampling import (
    Draws,
    check_enough,
    collect,
    drawn_rows,
    resampled_searches,
    wild_errors,
    wild_searches,
)
from ..models.adapter import ModelAdapter
from ..models.refit import NotRepeatable, Refitter
from ..objectives.base import Objective
from ..search.problem import Problem
from .uncertainty import Uncertainty

# An objective is the fit's own if its optimum is within this many standard errors of the fit.
_SAME_OPTIMUM = 0.5


def bootstrap(uncertainty: Uncertainty, n_resamples: int, rng: np.random.Generator) -> Bootstrap:
    """Least squares keeps its rows and draws new errors. Any other model draws rows."""
    fit = uncertainty.fit
    if fit.adapter.merges_rows:
        raise ValueError("bootstrap resamples rows, which freq_weights merges; repeat each row.")
    try:
        refitter = Refitter(fit)
    except NotRepeatable as error:
        raise ValueError(
            f"bootstrap fits the model again, but {error}. Use the intervals that it already has, "
            "or resample the rows yourself and fit res.formula to each."
        ) from None
    adapter = refitter.adapter
    n_rows = len(adapter.whitened[1]) if adapter.sums_squares else len(fit.exog)
    units = adapter.dependence.units(n_rows)
    check_enough(uncertainty.df, units)

    searches = uncertainty.n_found or uncertainty.has_shape
    linearised = uncertainty.linearised if searches else _linearised(uncertainty, adapter)
    if linearised is not None and (searches or not adapter.sums_squares):
        resamples = _searches(linearised.found, adapter, units, rng)
    else:
        resamples = _refits(refitter, units, rng)
    return Bootstrap(uncertainty.wald, collect(resamples, n_resamples), linearised, units.max() + 1)


def _searches(
    found: FoundKnots, adapter: ModelAdapter, units: Array, rng: np.random.Generator
) -> Iterator[Draws | None]:
    """By the model's objective, which is faster than statsmodels, and searches if it must."""

    def objective_on(rows: Array, labels: Array) -> Objective:
        return (
            adapter.resampled(adapter.exog[rows], rows, labels)
            .objective()
            .like(found.problem.objective)
        )

    if adapter.sums_squares:
        return wild_searches(found, units, rng)
    return resampled_searches(found, units, objective_on, rng)


def _refits(refitter: Refitter, units: Array, rng: np.random.Generator) -> Iterator[Draws | None]:
    """At known knots, with no need of an objective."""
    params = refitter.fit.params
    if refitter.adapter.sums_squares:
        columns, y = refitter.adapter.whitened
        inverse = np.linalg.pinv(columns)
        for errors in wild_errors(y - params @ columns, units, rng):
            yield Draws(params + errors @ inverse)
    for rows, labels in drawn_rows(units, rng):
        again = refitter.resampled(rows, labels)
        yield None if again is None else Draws(again)


def _linearised(uncertainty: Uncertainty, adapter: ModelAdapter) -> Linearised | None:
    """The model near its fit, if it has an objective, and no constraint or subclass alters that."""
    if not adapter.searchable:
        return None
    fit = uncertainty.fit
    problem = Problem(fit.exog.T, [], adapter.objective())
    optimum = problem.fit([])
    if optimum is None:
        return None
    found = FoundKnots(problem, [], np.arange(len(fit.params)), fit.params, optimum)
    linearised = Linearised(found, adapter.dependence, uncertainty.df)
    moved = problem.objective.whiten(((optimum.params - fit.params) @ fit.exog.T)[None], optimum)
    return linearised if np.sum(moved**2) <= _SAME_OPTIMUM**2 * linearised.pooled[0] else None
