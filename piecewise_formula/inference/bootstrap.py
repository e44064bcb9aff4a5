"""Resamples that keep the errors' dependence."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from ..arrays import Array
from ..messages import progress, warn
from ..objectives.least_squares import GeneralisedLeastSquares, LeastSquares
from ..search.driver import DEFAULT_SOLVER
from ..search.problem import Problem
from .dependence import Dependence

Draw = Callable[[], Array | None]


def collect(draw: Draw, n_resamples: int) -> Array:
    draws = [one for _ in progress(range(n_resamples), "Bootstrap") if (one := draw()) is not None]
    failed = n_resamples - len(draws)
    if failed > n_resamples / 2:
        raise ValueError(f"{failed} of {n_resamples} resamples could not be fitted; the data are too few to bootstrap.")
    if failed > n_resamples / 20:
        warn(f"{failed} of {n_resamples} resamples could not be fitted and are left out, so intervals may be short.")
    return np.array(draws)


def flipped(residual: Array, n_params: int, dependence: Dependence, rng: np.random.Generator) -> Array:
    """Least-squares errors for a wild bootstrap: each unit keeps its residuals, with a random sign."""
    units = dependence.units(len(residual), rng)
    n_units = units.max() + 1
    signs = rng.integers(2, size=n_units) * 2 - 1
    lost = n_params / len(residual) if dependence.kind != "cluster" else max(n_params / len(residual), 1 / n_units)
    return residual * signs[units] / np.sqrt(max(1 - lost, 0.1))


def resampled(n_rows: int, dependence: Dependence, rng: np.random.Generator) -> tuple[Array, Array]:
    """Units drawn with replacement: their rows, and a new label for each draw."""
    units = dependence.units(n_rows, rng)
    sizes = np.bincount(units)
    picked = rng.integers(len(sizes), size=len(sizes))
    labels = np.repeat(np.arange(len(picked)), sizes[picked])
    within = np.arange(len(labels)) - (np.cumsum(sizes[picked]) - sizes[picked])[labels]
    return np.argsort(units, kind="stable")[(np.cumsum(sizes) - sizes)[picked][labels] + within], labels


def wild_searches(
    problem: Problem, knots: list[Array], dependence: Dependence, rng: np.random.Generator
) -> Iterator[tuple[Array, list[Array]]]:
    """Without end, the parameters and knots of a least-squares problem on new errors."""
    objective, fit = problem.objective, problem.fit(knots)
    assert isinstance(objective, LeastSquares | GeneralisedLeastSquares) and fit is not None
    counts = [len(k) - len(bend.basis.knots) for k, bend in zip(knots, problem.terms, strict=True)]
    n_params, residual = len(fit.params) + sum(counts), objective.y - fit.predictor
    resolve = DEFAULT_SOLVER.resolver(problem, counts[0]) if len(counts) == 1 else None
    residual = objective.whitened_residual(fit)
    while True:
        again = replace(problem, objective=objective.with_errors(fit, flipped(residual, n_params, dependence, rng)))
        if resolve:
            found = [resolve(again.objective)]
        else:
            found = [each[-1].knots for each in DEFAULT_SOLVER.solve_terms(again, counts)]
        refit = again.fit(found)
        assert refit is not None
        yield refit.params, found
