"""Searches beyond one knot in least squares: their time against the fastest peer for each."""

import argparse
import resource
import sys
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import statsmodels.formula.api as smf
from common import duration, in_r, peak_megabytes, show, timed, zigzag

from piecewise_formula import find_knots

sys.path.append(str(Path(__file__).parents[1]))
from samples import rss  # noqa: E402

ONE = "y ~ hinge(x, find=1)"
AUTO = "y ~ segment(x, find='auto')"


def counts(n, rng):
    data = zigzag(n, 1, seed=21)
    return data.assign(y=rng.poisson(np.exp(1 + np.minimum(data.x, 40) / 25 - data.x / 100)))


def survival(n, rng):
    data = zigzag(n, 1, seed=21)
    return data.assign(y=rng.exponential(np.exp(-data.y / 12)), died=rng.binomial(1, 0.8, n))


def subjects(n, rng):
    data = zigzag(n, 1, seed=21).assign(unit=np.arange(n) // 10)
    return data.assign(y=data.y + rng.normal(0, 3, n // 10)[data.unit])


def loss(fit):
    return fit.resid @ (0.5 - (fit.resid < 0)) if hasattr(fit, "q") else -2 * fit.llf


# For each task of R: the rows, the data, and the arguments of the model and of its fit.
MODELS = {
    "poisson": (1000, counts, smf.poisson, {}, {"disp": 0}),
    "cox": (2000, survival, smf.phreg, {"status": "died", "ties": "efron"}, {}),
    "quantile": (5000, lambda n, _: zigzag(n, 1, seed=21), smf.quantreg, {}, {}),
    "mixed": (1000, subjects, smf.mixedlm, {"groups": "unit"}, {"reml": False}),
}


def at_ten_times(call, data):
    """Our time and memory on larger data."""
    seconds = timed(lambda: call(data))[0]
    return {
        "ours, 10x the rows": f"{duration(seconds)}, {peak_megabytes(lambda: call(data)):.0f} MB"
    }


def against(seconds, peer_seconds, is_best):
    row = {"ours": duration(seconds), "peer": duration(peer_seconds)}
    return row | {
        "ratio": f"{peer_seconds / seconds:.1f}x",
        "our fit": "best" if is_best else "WORSE",
    }


def other_model(name):
    n, make, model, arguments, options = MODELS[name]

    def search(data):
        res = find_knots(ONE, data, model, fit_kwargs=options, **arguments)
        res.summary()
        return res

    rng = np.random.default_rng(0)
    data = make(n, rng)
    seconds, res = timed(lambda: search(data), 2)
    row = {"model": f"{name}, {n:,} rows", "ours": duration(seconds)}
    if theirs := in_r(name, [data], [1])[0]:
        at_their_knot = model(f"y ~ hinge(x, {theirs[2]})", data, **arguments).fit(**options)
        row |= against(seconds, theirs[0], loss(res.results) <= loss(at_their_knot) + 1e-6)
    return row | at_ten_times(search, make(10 * n, rng))


def fixed_effects(n=5000, n_units=500):
    def draw(n):
        data = zigzag(n, 1, seed=21).assign(unit=np.arange(n) % n_units)
        return data.assign(y=data.y + np.random.default_rng(0).normal(0, 3, n_units)[data.unit])

    def search(data):
        return find_knots(f"{ONE} + C(unit)", data).summary()

    data = draw(n)
    seconds = timed(lambda: search(data), 3)[0]
    known = timed(lambda: smf.ols("y ~ hinge(x, 50) + C(unit)", data).fit(), 3)[0]
    row = {"model": f"{n_units} fixed effects, {n:,} rows", "ours": duration(seconds)}
    row |= {
        "peer": f"one known-knot fit: {duration(known)}",
        "ratio": f"{seconds / known:.1f} fits",
    }
    return row | at_ten_times(search, draw(10 * n))


def clear_knots(n, count):
    """Even x, and a zigzag whose bends are all plain to see."""
    rng = np.random.default_rng([22, n, count])
    x = np.arange(n) * 100 / n
    corners = 100 * (np.arange(count + 2) + np.pad(rng.uniform(-0.2, 0.2, count), 1)) / (count + 1)
    heights = (-1) ** np.arange(count + 2) * rng.uniform(3, 5, count + 2)
    return zigzag(n, 1).assign(x=x, y=np.interp(x, corners, heights) + rng.normal(size=n), sd=1.0)


def many_knots(n, count, with_peer=True):
    def search(data):
        return find_knots(AUTO, data)

    data = clear_knots(n, count)
    seconds, res = timed(lambda: search(data), 2)
    row = {"rows": f"{n:,}", "knots": count, "found": len(res.knots), "ours": duration(seconds)}
    if with_peer and (theirs := in_r("cpop", [data], [count])[0]):
        as_many = find_knots(f"y ~ segment(x, find={len(theirs) - 2})", data)
        row |= against(seconds, theirs[0], as_many.results.ssr <= rss(data.x, data.y, theirs[2:]))
    row["then its summary"] = duration(timed(res.summary, 1e-9)[0])
    return row | (at_ten_times(search, clear_knots(10 * n, count)) if with_peer else {})


def with_interval(n):
    data = zigzag(n, 1, seed=21)
    seconds, res = timed(lambda: (res := find_knots(ONE, data), res.knot_table())[0])
    row = {"rows": f"{n:,}", "ours": duration(seconds)}
    if theirs := in_r("chngpt_interval", [data], [1])[0]:
        row |= against(
            seconds, theirs[0], res.results.ssr <= rss(data.x, data.y, theirs[2:]) * (1 + 1e-9)
        )
    return row


def registry(n_series, n=30, seed=0):
    """Yearly log rates, of which a third each have no, one and two knots."""
    rng = np.random.default_rng(23 + seed)
    x = 1995.0 + np.arange(n)
    frames = []
    for site in range(n_series):
        knots = rng.uniform(x[5], x[-6], site % 3)
        changes = rng.choice([-1, 1], len(knots)) * rng.uniform(0.02, 0.06, len(knots))
        y = 3 + np.maximum(x[:, None] - knots, 0) @ changes + rng.normal(0, 0.025, n)
        frames.append(pd.DataFrame({"site": site, "x": x, "y": y}))
    return pd.concat(frames, ignore_index=True)


def many_series(n_series):
    def seconds(data):
        searching, fits = timed(partial(find_knots, AUTO, data.groupby("site")), 1e-9)
        return searching, searching + timed(fits.segments, 1e-9)[0]

    # Each round has new data, so that no formula has been seen before.
    is_small = n_series <= 100
    frames = [registry(n_series, seed=seed) for seed in range(5 if is_small else 1)]
    searching, in_all = np.median([seconds(data) for data in frames], axis=0)
    row = {"series": f"{n_series:,}", "search": duration(searching)}
    row["with its table"] = duration(in_all)
    if is_small:
        theirs = np.median([result[0] for result in in_r("series", frames, [0] * len(frames))])
        row |= {"peer": duration(theirs), "ratio": f"{theirs / in_all:.1f}x"}
    megabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**10
    return row | {"peak of the process": f"{megabytes:.0f} MB"}


def many_levels(n_levels, n=60):
    rng = np.random.default_rng(24)
    data = registry(n_levels, n)
    data["z"] = rng.normal(size=len(data))
    data["y"] += 0.04 * abs(data.x - 2025) + 0.02 * data.z
    data["cases"] = rng.poisson(10 * np.exp(data.y))
    data["time"] = rng.exponential(np.exp(-abs(data.x - 2025) / 10))
    data["unit"] = data.index // 6
    data["nested"] = data.y + rng.normal(0, 0.03, len(data))[data.unit]
    models = {
        "ols": ("y", {}),
        "poisson": ("cases", {}),
        "phreg": ("time", {}),
        "quantreg": ("y", {}),
        "mixedlm": ("nested", {"groups": "unit"}),
    }
    row = {"levels": n_levels}
    for name, (response, arguments) in models.items():
        formula = f"{response} ~ C(site) + z + segment(x, find=1, by=site, origin=2025)"
        search = partial(find_knots, formula, data, getattr(smf, name), **arguments)
        row[name] = duration(timed(lambda search=search: search().summary())[0])
    return row


PARTS = {
    "models": lambda: show(
        "One knot and its summary, against segmented's search",
        [*map(other_model, MODELS), fixed_effects()],
    ),
    "many": lambda: show(
        "find='auto' against cpop",
        [many_knots(1000, 25), many_knots(2000, 25), many_knots(20_000, 100, with_peer=False)],
    ),
    "interval": lambda: show(
        "One knot and its table, against chngpt with its bootstrap interval",
        [with_interval(n) for n in (100, 1000)],
    ),
    "levels": lambda: show("One knot for each level of by=", [*map(many_levels, (10, 20, 40, 80))]),
    "series": lambda: show("Many series, against selgmented", [*map(many_series, (100, 10_000))]),
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(PARTS))
    warnings.simplefilter("ignore")
    for part in parser.parse_args().parts:
        PARTS[part]()
