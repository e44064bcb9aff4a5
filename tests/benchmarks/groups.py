"""The size of test_groups after a search: how often it rejects a true null hypothesis at 5%."""

import argparse
import sys
import warnings
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import statsmodels.api as sm
import statsmodels.formula.api as smf
from common import show

from piecewise_formula import find_knots

sys.path.append(str(Path(__file__).parents[1]))
from covering import Truth, arma  # noqa: E402

BEND = Truth(2, (0.3, -0.25), (5.7,))
BY = "y ~ g + segment(x, find=1, by=g)"
JUMPS = "y ~ g + segment(x, find=1, jump=True, by=g)"


def jump_of(size):
    return Truth(0, (0.1, 0.1), (4.4,), size)


def groups(n_groups, n, errors, truth=BEND):
    """Groups with one line. The errors are a function of the generator and of the frame."""

    def draw(rng):
        x = np.tile(np.linspace(0, 10, n), n_groups)
        data = pd.DataFrame({"x": x, "g": np.repeat(list("abcdefgh")[:n_groups], n)})
        data = data.assign(unit=rng.permutation(len(x) // 2).repeat(2) // 3, mean=truth(x))
        return data.assign(y=data["mean"] + errors(rng, data))

    return draw


def normal(noise):
    return lambda rng, data: rng.normal(0, noise, len(data))


def covariance(cov_type, **keywords):
    return {"fit_kwargs": {"cov_type": cov_type, "cov_kwds": keywords}}


def serial(rng, data):
    return 0.25 * arma(rng, len(data), [0.5])


def clustered(rng, data):
    return 0.2 * (rng.normal(size=len(data)) + rng.normal(size=len(data))[data.unit])


def counts(rng, data):
    return rng.poisson(np.exp(data["mean"])) - data["mean"]


DESIGNS = {
    "2 groups of 50": (BY, groups(2, 50, normal(0.3)), {}),
    "2 groups of 15": (BY, groups(2, 15, normal(0.15)), {}),
    "2 groups of 50, a weak bend": (BY, groups(2, 50, normal(0.7)), {}),
    "5 groups of 30": (BY, groups(5, 30, normal(0.3)), {}),
    "two knots each": (
        "y ~ g + segment(x, find=2, by=g)",
        groups(2, 60, normal(0.25), Truth(1, (0.5, -0.4, 0.4), (3.1, 6.8))),
        {},
    ),
    "HC3, one group 3 times as noisy": (
        BY,
        groups(2, 60, lambda rng, data: rng.normal(0, np.where(data.g == "a", 0.15, 0.45))),
        covariance("HC3"),
    ),
    "HAC, AR(1) 0.5": (BY, groups(2, 80, serial), covariance("HAC", maxlags=4)),
    "40 clusters": (BY, groups(2, 120, clustered), covariance("cluster", groups="unit")),
    "Poisson counts": (
        BY,
        groups(2, 40, counts),
        {"model": smf.glm, "family": sm.families.Poisson()},
    ),
    "a jump of 1 sd": (JUMPS, groups(2, 70, normal(1), jump_of(1)), {}),
    "a jump of 1.5 sd, 3 groups": (JUMPS, groups(3, 80, normal(1), jump_of(1.5)), {}),
    "a jump of 3 sd": (JUMPS, groups(2, 50, normal(1), jump_of(3)), {}),
    "a shared knot": ("y ~ segment(x, find=1) * g", groups(2, 50, normal(0.3)), {}),
    "a shared knot, HAC": (
        "y ~ segment(x, find=1) * g",
        groups(2, 80, serial),
        covariance("HAC", maxlags=4),
    ),
}


def size(name, runs, seed):
    warnings.simplefilter("ignore")
    formula, draw, options = DESIGNS[name]
    nulls = ["knots"] * ("by=" in formula) + ["slopes", "lines"]
    fits = (
        find_knots(formula, draw(np.random.default_rng([seed, run])), **options)
        for run in range(runs)
    )
    pvalues = np.array([[res.test_groups(null).pvalue for null in nulls] for res in fits])
    shares = np.mean(pvalues < 0.05, axis=0)
    return {"design": name} | {
        null: f"{share:.1%}" for null, share in zip(nulls, shares, strict=True)
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*", default=[""], help="run the designs that have any")
    parser.add_argument("--runs", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--jobs", type=int, default=2)
    arguments = parser.parse_args()
    names = [name for name in DESIGNS if any(word in name for word in arguments.words)]
    with ProcessPoolExecutor(arguments.jobs) as pool:
        jobs = [pool.submit(size, name, arguments.runs, arguments.seed) for name in names]
        show("Rejections at 5%", [job.result() for job in jobs])
