"""How many knots? BIC, on evidence that is discounted for overdispersion and dependence."""

from typing import NamedTuple

import numpy as np

from ..arrays import Array, orthonormal, residualize
from ..objectives.base import Fit
from ..objectives.least_squares import LeastSquares
from ..search.problem import Problem
from ..search.solver import Solution
from .dependence import Dependence, autoregression


class Selection(NamedTuple):
    """One entry per number of knots. The lowest criterion wins."""

    sets: list[Array]
    losses: Array
    criteria: Array


def select(problem: Problem, beams: list[Solution], dependence: Dependence) -> Selection:
    bend, objective = problem.terms[0], problem.objective
    sets = [one.knots for one in beams]
    losses = np.array([one.loss for one in beams])
    n = len(bend.order) + objective.n_repeats
    dispersions, discounts, serial = losses / n, np.ones(len(sets)), np.zeros(len(sets))
    if dependence.robust or not isinstance(objective, LeastSquares):
        for k, knots in enumerate(sets):
            fit = problem.fit([knots])
            assert fit is not None  # the search has fitted it
            dispersions[k] = objective.dispersion(fit, n)
            if dependence.kind == "serial":  # each count is judged with the autoregression that suits it
                serial[k] = n * np.log(autoregression(pearson(fit)[bend.order], dependence.lags)[1])
            elif dependence.robust and k:
                discounts[k] = _design_effect(problem, knots, fit, dependence)
    if isinstance(objective, LeastSquares):
        floor = rounding_error(objective, losses[0])
        losses, dispersions = np.maximum(losses, floor), np.maximum(dispersions, floor / n)
    # Dividing by the logarithmic mean of two dispersions makes this n log(RSS) for least squares.
    ratio = np.log(dispersions[1:] / dispersions[:-1])
    between = dispersions[:-1] * np.divide(np.expm1(ratio), ratio, out=np.ones_like(ratio), where=ratio != 0)
    evidence = np.append(0, np.cumsum(np.diff(losses) / between / discounts[1:]))
    # A knot's place counts double: it is chosen among many, and one parameter lets false knots in.
    n_params = np.array([bend.width(len(knots)) + 2 * len(knots) for knots in sets])
    criteria = evidence + serial + n_params * np.log(n)
    return Selection(sets, losses, criteria - criteria.min())


def rounding_error(objective: LeastSquares, loss_without: float) -> float:
    """The residual sum of squares below which a fit counts as exact."""
    return 1e-11 * loss_without + 1e-24 * float(objective.weights @ objective.y**2) + 1e-290


def pearson(fit: Fit) -> Array:
    return fit.residual * np.sqrt(fit.weights)


def _design_effect(problem: Problem, knots: Array, fit: Fit, dependence: Dependence) -> float:
    """The sandwich variance of the bends over their ordinary variance (Rao and Scott)."""
    bend, root, residual = problem.terms[0], np.sqrt(fit.weights), pearson(fit)
    straight = orthonormal(problem.design([bend.basis.knots]) * root)[0]
    both = orthonormal(np.vstack([straight, bend.columns(knots) * root]))[0]
    added = both.shape[0] - straight.shape[0]
    scores = dependence.totals(residualize(both, straight) * residual)
    n_units = scores.shape[1]
    shrinkage = max(1 - (len(straight) > 0) / n_units - 2 * (added + 1) / n_units, 0.1)  # fitting shrinks the scores
    return max(1.0, (scores**2).sum() / max(added, 1) / max(np.mean(residual**2), 1e-300) / shrinkage)
