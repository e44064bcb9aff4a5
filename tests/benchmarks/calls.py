"""The time of every public call, by rows and knots."""

import argparse
import subprocess
import sys
import warnings

import matplotlib
import numpy as np
import pandas as pd
import statsmodels.formula
import statsmodels.formula.api as smf
from common import duration, show, timed, zigzag

from piecewise_formula import PiecewiseResults, find_knots, register_formulaic, smooth

matplotlib.use("Agg")


def drawn(figure):
    figure.canvas.draw()
    matplotlib.pyplot.close(figure)


def under_formulaic(call):
    statsmodels.formula.options.formula_engine = "formulaic"
    call()
    statsmodels.formula.options.formula_engine = "patsy"


def known(data, count):
    knots = np.quantile(data.x, np.linspace(0, 1, count + 2)[1:-1]).round(4).tolist()
    formula = f"y ~ hinge(x, {knots})"
    fit = smf.ols(formula, data).fit()
    res = PiecewiseResults(fit)
    calls = {
        "fit with bs(degree=1)": lambda: smf.ols(f"y ~ bs(x, knots={knots}, degree=1)", data).fit(),
        "fit": lambda: smf.ols(formula, data).fit(),
        "fit under formulaic": lambda: under_formulaic(lambda: smf.ols(formula, data).fit()),
        "fit on dates": lambda: smf.ols(
            f"y ~ hinge(day, n_knots={count}, spacing='quantile')", data
        ).fit(),
        "wrap and segments": lambda: PiecewiseResults(fit).segments(),
        "knot_table": res.knot_table,
        "summary": lambda: res.summary().as_text(),
        "predict": lambda: res.predict(data),
        "plot": lambda: drawn(res.plot()),
        "test_linearity": res.test_linearity,
        "test_continuity": res.test_continuity,
        "params and conf_int": lambda: (res.params, res.conf_int()),
        "effect, cumulative": lambda: res.effect(90, cumulative=True),
    }
    if count == 100:
        del calls["fit with bs(degree=1)"], calls["test_continuity"]
    if count == 1 and len(data) > 100:
        grouped = smf.ols(f"{formula} * g", data).fit()
        calls["fit, 20 groups"] = lambda: smf.ols(f"{formula} * g", data).fit()
        calls["wrap and segments, 20 groups"] = lambda: PiecewiseResults(grouped).segments()
    return calls


def searched(data, count):
    def search():
        return find_knots(f"y ~ hinge(x, find={count})", data)

    res = search()
    calls = {
        "find_knots": search,
        "find_knots and summary": lambda: search().summary(),
        "test_linearity after it": res.test_linearity,
        "conf_int after it": res.conf_int,
        "t_test of a knot after it": lambda: res.t_test("x.knot0 = 50"),
        "effect, cumulative, after it": lambda: res.effect(90, cumulative=True),
        "plot against a reference after it": lambda: drawn(res.plot(reference=20)),
        "zero_at and summary": lambda: find_knots(
            f"y ~ 0 + hinge(x, find={count}, zero_at=99)", data
        ).summary(),
        "shape and summary": lambda: find_knots(
            f"I(y + x / 4) ~ hinge(x, find={count}, shape='increasing')", data
        ).summary(),
    }
    if count == 1:
        calls["bootstrap(20)"] = lambda: res.bootstrap(20, rng=0)
        calls["find='auto'"] = lambda: find_knots("y ~ hinge(x, find='auto')", data)
        by = "y ~ half + hinge(x, find=1, by=half)"
        own = find_knots(by, data)
        calls["by= with 2 levels, and summary"] = lambda: find_knots(by, data).summary()
        calls["test_groups after it"] = lambda: own.test_groups("knots")
    return calls


def smoothed(data):
    formula = "y ~ hinge(x, n_knots=50, check=False)"
    calls = {
        f"{name}, 50 knots": lambda name=name: smooth(formula, data, name)
        for name in ("ridge", "lasso")
    }
    rising = "I(y + x / 4) ~ hinge(x, n_knots=50, shape='increasing')"
    calls["increasing lasso, 50 knots"] = lambda: smooth(rising, data, "lasso")
    return {"unpenalised, 50 knots": lambda: smf.ols(formula, data).fit()} | calls


def main(sizes):
    register_formulaic()
    table = {}
    for n in sizes:
        for count in (1, 10, 100)[: 2 if n < 1000 else 3]:
            data = zigzag(n, min(count, 10), seed=5)
            data["day"] = pd.Timestamp("2000-01-01") + pd.to_timedelta(data.x, unit="D")
            data["g"] = pd.Categorical(np.arange(n) % 20)
            data["half"] = np.arange(n) % 2
            calls = known(data, count) | (searched(data, count) if count < 100 else smoothed(data))
            for name, call in calls.items():
                table.setdefault(name, {"call": name})[f"{n:,} x {count}"] = duration(
                    timed(call, 0.3)[0]
                )
    show("Rows x knots", list(table.values()))
    res, huge = find_knots("y ~ hinge(x, find=1)", zigzag(200, 1)), zigzag(10 * max(sizes), 3)
    others = {
        "999 resamples of 200 rows": lambda: res.bootstrap(rng=0),
        f"3 knots on {len(huge):,} rows": lambda: find_knots("y ~ hinge(x, find=3)", huge),
        "python -c 'import patsy'": lambda: subprocess.run([sys.executable, "-c", "import patsy"]),
        "python -c 'import piecewise_formula'": lambda: subprocess.run(
            [sys.executable, "-c", "import piecewise_formula"]
        ),
    }
    show(
        "Others",
        [{"call": name, "time": duration(timed(call, 3)[0])} for name, call in others.items()],
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, nargs="+", default=[100, 10_000, 1_000_000])
    warnings.simplefilter("ignore")
    main(parser.parse_args().rows)
