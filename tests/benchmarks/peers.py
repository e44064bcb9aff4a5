"""Time, peak memory and share of optima, for us and each peer."""

import argparse
import sys
import tracemalloc
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import piecewise_regression
import pwlf
import statsmodels.formula.api as smf
from common import duration, in_r, show, timed, zigzag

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


def peak_megabytes(call):
    tracemalloc.start()
    call()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 2**20


def speed(sizes):
    rows, memory = [], []
    for n in sizes:
        for count in (1, 2, 3):
            data = zigzag(n, count, seed=11)
            r_seconds, r_megabytes, *r_knots = in_r("time", [data], [count])[0]
            seconds, knots, peaks = {"R": r_seconds}, {"R": r_knots}, {"R": r_megabytes}
            for name, search in SEARCHES.items():
                if n <= MOST_ROWS[name]:
                    call = lambda: search(data, count)  # noqa: B023, E731
                    seconds[name], knots[name] = timed(call, 2 if name == "ours" else 1)
                    if count == 3 and n >= 10**5 and name != "pwlf fit":
                        peaks[name] = peak_megabytes(call)
            losses = {name: rss(data.x, data.y, found) for name, found in knots.items()}
            rival = min(seconds["R"], seconds.get("pwlf fit", np.inf))
            row = {"rows": f"{n:,}", "knots": count}
            rows.append(
                row
                | {name: duration(seconds[name]) for name in [*SEARCHES, "R"] if name in seconds}
            )
            rows[-1]["ratio"] = f"{rival / seconds['ours']:.1f}x"
            rows[-1]["our fit"] = (
                "best" if losses["ours"] <= min(losses.values()) * (1 + 1e-9) else "WORSE"
            )
            if len(peaks) > 1:
                memory.append(row | {name: f"{peak:.0f} MB" for name, peak in peaks.items()})
    show("Time. The ratio is against the faster of R and pwlf's fit.", rows)
    if memory:
        show("Peak memory beyond the data", memory)


def poisson_speed():
    rows = []
    for n in (1000, 50_000):
        data = zigzag(n, 1, seed=11)
        data["y"] = np.random.default_rng(0).poisson(
            np.exp(1 + np.minimum(data.x, 40) / 25 - data.x / 100)
        )
        r_seconds, _, knot = in_r("poisson", [data], [1])[0]
        seconds, res = timed(lambda: find_knots("y ~ hinge(x, find=1)", data, smf.poisson))  # noqa: B023
        behind = smf.poisson(f"y ~ hinge(x, {knot})", data).fit(disp=0).llf - res.results.llf
        rows.append({"rows": f"{n:,}", "ours": duration(seconds), "R": duration(r_seconds)})
        rows[-1] |= {
            "ratio": f"{r_seconds / seconds:.1f}x",
            "our fit": "best" if behind < 1e-7 else "WORSE",
        }
    show("One knot in a Poisson regression", rows)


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
    found["R"] = in_r("knots", *zip(*problems, strict=True))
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
        poisson_speed()
    if arguments.problems:
        optima(arguments.problems)
