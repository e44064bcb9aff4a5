"""Resamples that keep the errors' dependence."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np
import scipy

from ..arrays import Array
from ..messages import progress, warn
from ..search.driver import best_of, search
from ..search.landscape import LeastSquaresLandscape
from ..search.least_squares import least_squares
from ..search.objectives import LeastSquares, Whitened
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
    assert isinstance(objective, LeastSquares | Whitened) and fit is not None
    counts = [len(k) - len(bend.basis.knots) for k, bend in zip(knots, problem.bends, strict=True)]
    n_params, residual = len(fit.params) + sum(counts), objective.y - fit.predictor
    land = None
    if isinstance(objective, LeastSquares) and len(counts) == 1:  # x stays, so it is sorted and scanned once
        order = problem.bends[0].order
        land = LeastSquaresLandscape.of(problem, objective.y, objective.weights)
        root = np.sqrt(objective.weights[order])
    while True:
        if isinstance(objective, Whitened):
            white = flipped(objective.whitener @ residual, n_params, dependence, rng)
            y = fit.predictor + scipy.linalg.solve_triangular(objective.whitener, white, lower=True)
        else:
            y = fit.predictor + flipped(residual, n_params, dependence, rng)
        again = replace(problem, objective=replace(objective, y=y))
        if land:
            land.rows = land.rows.with_response(y[order] * root)
            found = [best_of(least_squares(land, counts[0])[-1])]
        else:
            found = search(again, counts).knots
        refit = again.fit(found)
        assert refit is not None
        yield refit.params, found
