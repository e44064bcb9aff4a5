"""Coverage, the size of the linearity test, and the choice of count, beside R's segmented."""

import argparse
import sys
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import statsmodels.api as sm
import statsmodels.formula.api as smf
from common import in_r, show

from piecewise_formula import find_knots

sys.path.append(str(Path(__file__).parents[1]))
from samples import autocorrelated, broken_line  # noqa: E402

HAC = {"fit_kwargs": {"cov_type": "HAC", "cov_kwds": {"maxlags": 4}}}
POISSON = {"model": smf.glm, "family": sm.families.Poisson()}
CLUSTERS = {"fit_kwargs": {"cov_type": "cluster", "cov_kwds": {"groups": np.arange(100) // 5}}}


def with_covariate(rng):
    data = broken_line(rng, 80, 0.2, [0.4])
    data["z"] = data.x + rng.normal(0, 0.5, 80)
    return data.assign(y=data.y + data.z)


def line_with(errors):
    return lambda rng: pd.DataFrame({"x": np.arange(len(y := errors(rng))), "y": y})


INTERVALS = {
    f"{n} rows, noise {noise}, knot {knot}": (
        [knot],
        lambda rng, a=(n, noise, [knot]): broken_line(rng, *a),
    )
    for n, noise, knot in [
        (30, 0.1, 0.5),
        (50, 0.2, 0.3),
        (100, 0.3, 0.3),
        (100, 0.15, 0.8),
        (500, 0.3, 0.5),
    ]
} | {
    "80 rows, a covariate": ([0.4], with_covariate),
    "80 rows, uneven x": (
        [0.3],
        lambda rng: broken_line(rng, 80, 0.15, [0.3], rng.beta(1, 2.5, 80)),
    ),
    "100 rows, two knots": ([0.3, 0.7], lambda rng: broken_line(rng, 100, 0.15, [0.3, 0.7])),
}
LINES = {
    "20 rows": (line_with(lambda rng: rng.normal(size=20)), {}),
    "100 rows": (line_with(lambda rng: rng.normal(size=100)), {}),
    "100 rows, AR(1) 0.5, HAC": (line_with(lambda rng: autocorrelated(rng, 100, 0.5)), HAC),
    "100 rows, AR(1) 0.8, HAC": (line_with(lambda rng: autocorrelated(rng, 100, 0.8)), HAC),
    "100 rows, 20 clusters": (
        line_with(lambda rng: rng.normal(size=20).repeat(5) + rng.normal(size=100)),
        CLUSTERS,
    ),
    "100 overdispersed counts": (
        line_with(lambda rng: rng.poisson(30 * rng.gamma(5, 0.2, 100))),
        POISSON,
    ),
}
BENDS = [(30, 0.1, [0.5]), (100, 0.1, [0.3, 0.7]), (200, 0.1, [0.25, 0.5, 0.75])]


def draws(make, runs):
    rng = np.random.default_rng(2027)
    return [make(rng) for _ in range(runs)]


def covered(name, ends, knots):
    """The shares of knots and of slopes inside their intervals."""
    truth = np.r_[knots, [1, -1, 1][: len(knots) + 1]]
    ends = np.array([np.reshape(one, (-1, 2)) for one in ends if np.size(one) == 2 * len(truth)])
    hits = (ends[..., 0] <= truth) & (truth <= ends[..., 1])
    return {
        f"{name} knots": f"{hits[:, : len(knots)].mean():.1%}",
        f"{name} slopes": f"{hits[:, len(knots) :].mean():.1%}",
    }


def our_intervals(data, count):
    res = find_knots(f"y ~ hinge(x, find={count})" + " + z" * ("z" in data), data)
    return np.r_[
        res.knot_table()[["knot_lower", "knot_upper"]],
        res.segments()[["slope_lower", "slope_upper"]],
    ]


def coverage(runs, r_runs):
    rows = []
    for name, (knots, make) in INTERVALS.items():
        frames = draws(make, runs)
        rows.append(
            {"design": name} | covered("our", [our_intervals(d, len(knots)) for d in frames], knots)
        )
        if r_runs:
            rows[-1] |= covered(
                "R's", in_r("intervals", frames[:r_runs], [len(knots)] * r_runs), knots
            )
    show("Coverage of default 95% intervals", rows)


def size(runs, r_runs):
    rows = []
    for name, (make, options) in LINES.items():
        frames = draws(make, runs)
        pvalues = [
            find_knots("y ~ hinge(x, find=1)", d, **options).test_linearity().pvalue for d in frames
        ]
        rows.append({"straight line": name, "ours": f"{np.mean(np.less(pvalues, 0.05)):.1%}"})
        if r_runs and options is not POISSON:
            rows[-1]["R's davies.test"] = (
                f"{np.mean(np.less(in_r('davies', frames, [0] * runs), 0.05)):.1%}"
            )
    show("Rejections at 5%", rows)


def selection(runs, r_runs):
    designs = {f"no knot, {name}": (0, *design) for name, design in LINES.items()}
    designs |= {
        f"knots at {b[2]}, {b[0]} rows": (len(b[2]), lambda rng, b=b: broken_line(rng, *b), {})
        for b in BENDS
    }
    rows = []
    for name, (count, make, options) in designs.items():
        frames = draws(make, runs // 5)
        chosen = [len(find_knots("y ~ hinge(x, find='auto')", d, **options).knots) for d in frames]
        rows.append({"truth": name, "ours": f"{np.mean(np.equal(chosen, count)):.0%}"})
        if r_runs:
            theirs = in_r("count", frames[: r_runs // 5], [int(options is POISSON)] * (r_runs // 5))
            rows[-1]["R's selgmented"] = f"{np.mean([one == [count] for one in theirs if one]):.0%}"
    show("The right count", rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["coverage", "size", "selection"])
    parser.add_argument("--runs", type=int, default=1000)
    parser.add_argument("--r-runs", type=int, default=250, help="0 runs without R")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    for part in arguments.parts:
        {"coverage": coverage, "size": size, "selection": selection}[part](
            arguments.runs, arguments.r_runs
        )
