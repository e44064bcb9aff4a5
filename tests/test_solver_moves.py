"""For each of the search's heuristics, a problem that it gets wrong without that one.

Each case has a *witness*: allowed knots whose loss, on hand-built columns, the search must match.
"""

import numpy as np
import pytest
import statsmodels.api as sm
from samples import rss
from test_solver import problem_of

from piecewise_formula.objectives.base import Dispersion
from piecewise_formula.objectives.glm import Deviance
from piecewise_formula.objectives.least_squares import GeneralisedLeastSquares
from piecewise_formula.search.driver import DEFAULT_SOLVER


def sample(shape, n, seed):
    """Sorted x with three decimals, and a response with two bends and some awkward feature."""
    rng = np.random.default_rng(seed)
    x = rng.lognormal(3, 1, n) if shape == "skewed" else rng.uniform(0, 100, n)
    if shape == "hollow":  # a few rows in a wide stretch between two clusters
        x = np.where(np.arange(n) < 20, x, x / 20 + 95 * (np.arange(n) % 2))
    x = np.sort(x).round(3)
    noise = rng.standard_t(2.5, n) if shape == "heavy" else rng.normal(size=n)
    if shape == "walk":
        return x, noise.cumsum()
    if shape in ("wave", "hollow"):
        return x, 3 * np.sin(x / rng.uniform(2, 12)) + noise
    if shape == "zigzag":
        corners = np.linspace(0, 100, 14)
        return x, np.interp(x, corners, rng.uniform(3, 6, 14) * (-1) ** np.arange(14)) + noise
    corners = np.quantile(x, [0, rng.uniform(0.2, 0.45), rng.uniform(0.55, 0.8), 1])
    return x, np.interp(x, corners, rng.normal(0, 3, 4)) + noise


def hand_built(x, knots):
    """A level, a line and a hinge for each knot, as columns."""
    return np.column_stack([np.ones(len(x)), x, np.maximum(x[:, None] - np.array(knots), 0)])


def plain(shape, n, seed):
    """A least-squares problem, and its loss as a function of the knots."""
    x, y = sample(shape, n, seed)
    return problem_of(x, y), lambda knots: rss(x, y, knots)


def grouped(shape, n, seed):
    """Two groups that share their knots, and nothing else."""
    x, y = sample(shape, n, seed)
    group = np.arange(n) % 2 == 1
    y = np.where(group, -y, y)
    multipliers = np.vstack([np.ones(n), group])
    problem = problem_of(x, y, multipliers=multipliers, others=[group])
    return problem, lambda knots: sum(rss(x[rows], y[rows], knots) for rows in (group, ~group))


def varying(shape, n, seed):
    """A line whose every slope varies with a covariate, which itself drifts with x."""
    x, y = sample(shape, n, seed)
    z = x / 30 + np.random.default_rng(seed + 1).normal(size=n)
    problem = problem_of(x, y, multipliers=np.vstack([np.ones(n), z]), others=[z])
    return problem, lambda knots: rss(x, y, knots, hand_built(x, knots).T * z)


def counted(shape, n, seed):
    """A Poisson regression."""
    x, y = sample(shape, n, seed)
    counts = np.random.default_rng(seed).poisson(np.exp(y / y.std() / 2)).astype(float)
    family = sm.families.Poisson()
    objective = Deviance(counts, np.ones(n), 0.0, family, (0, np.inf), Dispersion(known=1.0))
    problem = problem_of(x, counts, objective=objective)
    return problem, lambda knots: sm.GLM(counts, hand_built(x, knots), family).fit().deviance


def correlated(shape, n, seed):
    """Least squares with a known, strong autocorrelation."""
    x, y = sample(shape, n, seed)
    covariance = 0.8 ** np.abs(np.subtract.outer(np.arange(n), np.arange(n)))
    root = np.linalg.cholesky(covariance)
    y = y / 10 + root @ np.random.default_rng(seed + 1).normal(size=n) / 4
    y = y + 3 * np.abs(x - 50) / 50
    problem = problem_of(x, y, objective=GeneralisedLeastSquares(y, np.linalg.inv(root)))
    return problem, lambda knots: sm.GLS(y, hand_built(x, knots), covariance).fit().ssr


# By heuristic: the model, the sample's shape, rows and seed, and the witness.
# fmt: off
CASES = {
    "detours": (
        plain, "bent", 60, 1,
        [30.319, 34.60277, 61.3, 62.349],
    ),
    "probes": (
        plain, "skewed", 1000, 0,
        [8.238, 8.336, 28.443],
    ),
    "a path that spares a value": (
        plain, "heavy", 150, 3,
        [56.698, 58.216, 58.24546, 82.989, 89.171],
    ),
    "a row on a knot goes left": (
        plain, "heavy", 200, 3,
        [38.97422, 39.123, 39.366],
    ),
    "places around spikes": (
        plain, "skewed", 400, 0,
        [7.991, 8.27137, 8.4378, 30.18827],
    ),
    "places where the line would jump": (
        plain, "skewed", 400, 6,
        [11.27231, 11.336, 12.42425, 28.648],
    ),
    "places around the knots": (
        plain, "bent", 1000, 7,
        [27.868, 28.038, 74.66607],
    ),
    "places near the edges": (
        plain, "bent", 400, 9,
        [33.103, 33.471, 33.669, 66.46556],
    ),
    "places even in x": (
        plain, "hollow", 3000, 3,
        [20.68698, 35.89651],
    ),
    "loose exchanges": (
        plain, "bent", 60, 6,
        [40.73331, 80.39742, 89.41703, 89.61262],
    ),
    "shifted pairs": (
        plain, "wave", 200, 0,
        [18.7633, 55.78874, 88.01],
    ),
    "the runners-up": (
        plain, "walk", 60, 26,
        [54.4101, 56.86477, 87.2102, 93.44512],
    ),
    "windows that follow the knots": (
        plain, "walk", 10000, 0,
        [40.95376, 47.21553, 77.32612],
    ),
    "shifts without a scan": (
        grouped, "walk", 80, 9,
        [36.56475, 56.64774, 62.13505],
    ),
    "a search of the working problem": (
        counted, "bent", 60, 1,
        [4.62065, 8.155],
    ),
    "exchanges in the working problem": (
        counted, "walk", 300, 46,
        [22.405, 24.80931, 30.934],
    ),
    "growth from one knot less, and shifts by refits": (
        counted, "wave", 150, 0,
        [9.075, 98.0772],
    ),
    "a grid of refits": (
        correlated, "walk", 60, 3,
        [42.857, 50.32608],
    ),
    "whitened pairs": (
        correlated, "walk", 80, 0,
        [33.34399, 33.791, 48.584],
    ),
    "doubt of an overrated knot": (
        correlated, "wave", 150, 0,
        [49.742],
    ),
    "strict exchanges": (
        plain, "bent", 100, 7,
        [3.035, 3.568, 32.216, 32.304, 46.63395, 46.96672, 51.17299],
    ),
    "the variance between cells": (
        plain, "walk", 30000, 12,
        [26.40294, 29.55438, 37.711],
    ),
    "a second programme for many knots": (
        plain, "zigzag", 300, 16,
        [8.26425, 15.09074, 23.08315, 30.74923, 38.44611, 45.86486, 54.01101, 61.42852,
         69.41702, 77.41941, 84.386, 92.46276],
    ),
    "exchanges on a grid": (
        varying, "heavy", 40, 0,
        [63.696, 64.719],
    ),
    "a second programme in doubt, with places inside gaps": (
        plain, "walk", 30, 0,
        [44.18376, 64.56919, 65.5062],
    ),
}
# fmt: on


@pytest.mark.parametrize("heuristic", CASES)
def test_the_search_matches_the_witness(heuristic):
    model, shape, n, seed, witness = CASES[heuristic]
    problem, loss_at = model(shape, n, seed)
    found = DEFAULT_SOLVER.solve_for(problem, len(witness))[-1]
    assert found.loss == pytest.approx(loss_at(found.knots), rel=1e-6)
    assert found.loss <= loss_at(witness) * (1 + 1e-6)


def test_three_knots_move_together_to_a_neighbouring_minimum():
    rng = np.random.default_rng([101, 1000, 3, 2])
    x = rng.uniform(0, 100, 1000)
    rng.random(6), rng.choice(2, 3)
    noise = rng.normal(size=1000)
    y = 2 * np.sin(x / 100 * rng.uniform(6, 20)) + noise
    by_pwlf = [36.59529711, 52.40343127, 74.58488196]
    found = DEFAULT_SOLVER.solve(problem_of(x, y), 3)[-1].knots
    assert rss(x, y, found) <= rss(x, y, by_pwlf) * (1 + 1e-9) < 1255.15


def test_three_knots_in_doubt_get_the_exchanges_of_the_runners_up():
    rng = np.random.default_rng([104, 100, 3, 4])
    rng.random(100)
    x = rng.lognormal(3, 0.9, 100)
    knots = np.quantile(x, (np.arange(1, 4) + rng.uniform(-0.35, 0.35, 3)) / 4)
    changes = rng.uniform(0.5, 1.5, 3) * rng.choice([-1, 1], 3)
    y = np.maximum(x[:, None] - knots, 0) @ changes + 2 * rng.normal(size=100)
    by_pwlf = [9.31186124, 17.54320077, 40.06267914]
    found = DEFAULT_SOLVER.solve(problem_of(x, y), 3)[-1].knots
    assert rss(x, y, found) <= rss(x, y, by_pwlf) < 308.8
