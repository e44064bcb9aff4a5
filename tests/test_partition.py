"""Several jumps in a numeric moderator's coefficient, against a plain dynamic programme."""

import numpy as np
import pandas as pd
import pytest
from samples import rss

from piecewise_formula import find_knots

pytestmark = pytest.mark.filterwarnings("ignore::piecewise_formula.PiecewiseWarning")


def regimes(seed, n=60, count=4):
    rng = np.random.default_rng(seed)
    x, z = np.sort(rng.uniform(0, 100, n)), rng.normal(size=n)
    regime = np.sort(rng.uniform(10, 90, count)).searchsorted(x)
    levels, effects = rng.normal(0, 2, (2, count + 1))
    y = levels[regime] + effects[regime] * z + rng.normal(0, 0.7, n)
    return pd.DataFrame({"x": x, "z": z, "y": y})


def least_rss(data, count, size):
    x, z, y = data.to_numpy().T
    losses = np.full((len(x) + 1, len(x) + 1), np.inf)
    for start, stop in zip(*np.triu_indices(len(x) + 1, size), strict=True):
        rows = slice(start, stop)
        losses[start, stop] = rss(x[rows], y[rows], [], [z[rows], x[rows] * z[rows]])
    least = losses[0]
    for _ in range(count):
        least = (least[:, None] + losses).min(axis=0)
    return least[-1]


@pytest.mark.parametrize("seed", range(8))
def test_the_best_partition_is_found(seed):
    data = regimes(seed)
    res = find_knots("y ~ segment(x, find=4, jump=True) * z", data, min_size=5)
    assert res.results.ssr == pytest.approx(least_rss(data, 4, 5))
