"""Simulated data, and reference answers that share no code with the library."""

import itertools
from pathlib import Path

import numpy as np
import pandas as pd
import statsmodels.formula.api as smf

from piecewise_formula import PiecewiseResults

ROOT = Path(__file__).parents[1]


def kinked(n=200, seed=0):
    """A kink at 30, with responses for many models. `left` and `right` are its own columns."""
    rng = np.random.default_rng(seed)
    x = np.linspace(1, 100, n)
    left, right = np.minimum(x, 30), np.maximum(x - 30, 0)
    mean = 2 + left - 0.5 * right
    df = pd.DataFrame({"x": x, "left": left, "right": right, "y": mean + rng.normal(0, 3, n)})
    df["z"], df["w"] = rng.normal(size=n), rng.uniform(0.5, 2, n)
    df["g"] = pd.Series(rng.choice(list("abc"), n), dtype=object)
    df["unit"] = np.arange(n) % 20
    df["clustered"] = df.y + rng.normal(0, 4, 20)[df.unit]
    df["events"] = rng.poisson(np.exp(1 + mean / 20))
    df["spread"] = rng.poisson(np.exp(1 + mean / 12) * rng.gamma(4, 1 / 4, n))
    df["hit"] = rng.binomial(1, 1 / (1 + np.exp(2 - mean / 7)))
    df["wins"] = rng.binomial(20, 1 / (1 + np.exp(1 - mean / 15)))
    df["time"], df["died"] = rng.exponential(np.exp(-mean / 10)), rng.binomial(1, 0.8, n)
    return df


def broken_line(rng, n, noise, knots, x=None):
    """Slopes of 1 and -1 in turn, on 0 to 1."""
    x = np.linspace(0, 1, n) if x is None else x
    y = 1 + x + sum(2 * (-1) ** (j + 1) * np.maximum(x - knot, 0) for j, knot in enumerate(knots))
    return pd.DataFrame({"x": x, "y": y + noise * rng.normal(size=n)})


def autocorrelated(rng, n, rho):
    errors = rng.normal(size=n)
    errors[0] /= np.sqrt(1 - rho**2)
    for i in range(1, n):
        errors[i] += rho * errors[i - 1]
    return errors


def ols(formula, data, **options):
    return PiecewiseResults(smf.ols(formula, data).fit(**options))


def _solve(columns, y):
    design = np.column_stack(columns)
    params = np.linalg.lstsq(design, y, rcond=None)[0]
    return float(np.sum((y - design @ params) ** 2)), params


def rss(x, y, knots, others=()):
    x, y = np.asarray(x, float), np.asarray(y, float)
    middle, spread = x.mean(), x.std()
    hinges = [np.maximum(x - knot, 0) / spread for knot in knots]
    return _solve([np.ones(len(x)), (x - middle) / spread, *hinges, *others], y)[0]


def enumerate_optimum(x, y, count, size=2, others=()):
    """The least RSS, from every split into runs, with each knot on or between two values."""
    x, y, values, best = np.asarray(x, float), np.asarray(y, float), np.unique(x), np.inf
    for cuts in itertools.combinations(range(size, len(values) - size + 1), count):
        if (np.diff(cuts) < size).any():
            continue
        for places in itertools.product((-1, 0, None), repeat=count):
            columns, inside = [np.ones(len(x)), x, *others], []
            for cut, place in zip(cuts, places, strict=True):
                if place is None:
                    inside.append((len(columns), values[cut - 1], values[cut]))
                    columns += [x * (x >= values[cut]), 1.0 * (x >= values[cut])]
                else:
                    columns.append(np.maximum(x - values[cut + place], 0))
            loss, params = _solve(columns, y)
            if loss < best and all(
                low <= -params[i + 1] / params[i] <= high for i, low, high in inside
            ):
                best = loss
    return best
