"""Time, peak memory and share of optima, for us and each peer."""

import argparse
import sys
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import piecewise_regression
import pwlf
import statsmodels.formula.api as smf
from common import duration, in_r, peak_megabytes, show, timed, zigzag

from piecewise_formula import find_knots

sys.path.append(str(Path(__file__).parents[1]))
from samples import enumerate_optimum, rss  # noqa: E402


def with_piecewise_regression(data, count):
    fit = piecewise_regression.Fit(data.x.to_numpy(), data.y.to_numpy(), n_breakpoints=count)
    return fit.best_muggeo.best_fit.next_breakpoints if fit.best_muggeo else []


SEARCHES = {
    "ours": lambda data, count: find_knots(f"y ~ hinge(x, find={count})", data).knots,
    "pwlf fit": lambda data, count: pwlf.PiecewiseLinFit(data.x, data.y).fit(count + 1)[1:-1],
    "pwlf fitfast": lambda data, count: pwlf.PiecewiseLinFit(data.x, data.y).fitfast(count + 1)[
        1:-1
    ],
    "piecewise-regression": with_piecewise_regression,
}
MOST_ROWS = {
    "ours": np.inf,
    "pwlf fit": 10**5,
    "pwlf fitfast": 10**6,
    "piecewise-regression": 10**3,
}


def in_turn(data, count):
    """Each search's seconds, knots and, where it is measured, peak megabytes."""
    runs = {}
    for name, search in SEARCHES.items():
        if len(data) <= MOST_ROWS[name]:
            call = partial(search, data, count)
            is_large = count == 3 and len(data) >= 10**5 and name != "pwlf fit"
            runs[name] = *timed(call, 2 if name == "ours" else 1), is_large and peak_megabytes(call)
    for name, task in {"segmented": "time", "chngpt": "chngpt"}.items():
        if (count == 1 or name != "chngpt") and (numbers := in_r(task, [data], [count])[0]):
            seconds, megabytes, *knots = numbers
            runs[name] = seconds, knots, runs["ours"][2] and megabytes
    return runs


def speed(sizes):
    rows, memory = [], []
    for n in sizes:
        for count in (1, 2, 3):
            data = zigzag(n, count, seed=12)
            runs = in_turn(data, count)
            seconds = {name: run[0] for name, run in runs.items()}
            losses = {name: rss(data.x, data.y, run[1]) for name, run in runs.items()}
            rival = min(seconds.get(name, np.inf) for name in ("segmented", "chngpt", "pwlf fit"))
            known = f"y ~ hinge(x, {list(map(float, runs['ours'][1]))})"
            one_fit = timed(lambda: smf.ols(known, data).fit())[0]  # noqa: B023
            size = {"rows": f"{n:,}", "knots": count}
            row = size | {name: duration(one) for name, one in seconds.items()}
            row["ratio"] = f"{rival / seconds['ours']:.1f}x"
            row["known-knot fits"] = f"{seconds['ours'] / one_fit:.1f}"
            row["our fit"] = (
                "best" if losses["ours"] <= min(losses.values()) * (1 + 1e-9) else "WORSE"
            )
            rows.append(row)
            if peaks := {name: f"{run[2]:.0f} MB" for name, run in runs.items() if run[2]}:
                memory.append(size | peaks)
    show("Time. The ratio is against the fastest of segmented, chngpt and pwlf's fit.", rows)
    if memory:
        show("Peak memory beyond the data", memory)


def small_problem(seed):
    rng = np.random.default_rng(seed)
    count = 1 + seed % 3
    n = (100, 50, 26)[count - 1]
    x = [rng.uniform(0, 100, n), rng.lognormal(3, 0.8, n), np.arange(n) * 100 / n][seed // 3 % 3]
    knots = np.quantile(x, np.sort(rng.uniform(0.15, 0.85, count)))
    y = np.maximum(x[:, None] - knots, 0) @ rng.choice([-1, 1], count)
    return pd.DataFrame({"x": x, "y": y + rng.choice([1, 3, 8]) * rng.standard_t(5, n)}), count


def optima(n_problems):
    """A peer may cut shorter runs than min_size=2 allows. Any fit as good as the optimum counts."""
    problems = [small_problem(seed) for seed in range(n_problems)]
    best = np.array([enumerate_optimum(data.x, data.y, count) for data, count in problems])
    found = {name: [search(*problem) for problem in problems] for name, search in SEARCHES.items()}
    found["segmented"] = in_r("knots", *zip(*problems, strict=True))
    counts, rows = np.array([count for _, count in problems]), []
    for name, knots in found.items():
        losses = np.array(
            [rss(data.x, data.y, k) for (data, _), k in zip(problems, knots, strict=True)]
        )
        reached = losses <= best * (1 + 1e-6)
        rows.append(
            {"search": name}
            | {f"find={k}": f"{reached[counts == k].mean():.0%}" for k in (1, 2, 3)}
        )
        rows[-1]["all"] = f"{reached.mean():.0%}"
    show(f"Share of {n_problems} optima proven by enumeration", rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, nargs="*", default=[10**k for k in range(2, 7)])
    parser.add_argument("--problems", type=int, default=90)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    if arguments.rows:
        speed(arguments.rows)
    if arguments.problems:
        optima(arguments.problems)
