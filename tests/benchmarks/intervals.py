"""Coverage and width of the default 95% intervals after a search, in every kind of model."""

import argparse
import sys
import warnings
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np
import statsmodels.api as sm
import statsmodels.formula.api as smf
from common import show
from scipy.special import expit, ndtri

sys.path.append(str(Path(__file__).parents[1]))
from covering import Design, Truth, arma  # noqa: E402

BEND = Truth(2, (0.45, -0.3), (4.3,))
TWO_BENDS = Truth(1, (-0.5, 0.4, -0.45), (2.9, 6.4))
TREND = Truth(3, (-0.01, 0.025), (22.6,))
RATE = Truth(3, (-0.1, 0.15), (5.6,))


def covariance(cov_type, **keywords):
    return {"fit_kwargs": {"cov_type": cov_type, "cov_kwds": keywords}}


def series(n, errors):
    """Even x from 0 to 10, and errors that are a function of the generator and of x."""

    def draw(rng, truth):
        x = np.linspace(0, 10, n)
        return {"x": x, "y": truth(x) + errors(rng, x)}

    return draw


def normal(noise):
    return lambda rng, x: rng.normal(0, noise, len(x))


def serial(noise, ar=(), ma=()):
    return lambda rng, x: noise * arma(rng, len(x), ar, ma)


def clustered(sizes):
    """Clusters that each lie around their own x, and share half of their errors' variance."""

    def draw(rng, truth):
        unit = np.repeat(np.arange(len(sizes)), sizes)
        centres = (np.arange(len(sizes)) + rng.random(len(sizes))) * 10 / len(sizes)
        x = rng.permutation(centres)[unit] + rng.normal(0, 0.8, len(unit))
        errors = rng.normal(size=len(sizes))[unit] + rng.normal(size=len(unit))
        return {"x": x, "y": truth(x) + 0.3 * errors, "unit": unit}

    return draw


def rates(rng, truth):
    x = np.arange(32.0)
    return {"x": x, "y": np.exp(truth(x) + rng.normal(0, 0.02, len(x)))}


def counts(excess):
    def draw(rng, truth):
        x = np.linspace(0, 10, 80)
        frailty = rng.gamma(1 / excess, excess, len(x)) if excess else 1
        return {"x": x, "y": rng.poisson(np.exp(truth(x)) * frailty)}

    return draw


def binary(rng, truth):
    x = rng.uniform(0, 10, 600)
    return {"x": x, "y": rng.binomial(1, expit(truth(x)))}


def survival(rng, truth):
    x = rng.uniform(0, 10, 300)
    event, censoring = rng.exponential(np.exp(-truth(x))), rng.exponential(8, len(x))
    return {"x": x, "y": np.minimum(event, censoring), "died": 1 * (event <= censoring)}


def subjects(rng, truth):
    unit = np.repeat(np.arange(30), 6)
    x = rng.uniform(0, 10, len(unit))
    return {
        "x": x,
        "y": truth(x) + rng.normal(size=30)[unit] + rng.normal(0, 0.5, 180),
        "unit": unit,
    }


HAC = covariance("HAC", maxlags=5)
CLUSTER = covariance("cluster", groups="unit")
POISSON = {"model": smf.glm, "family": sm.families.Poisson()}
PLAIN = Design(BEND, series(60, normal(0.5)))
DESIGNS = {
    "60 rows": PLAIN,
    "15 rows": Design(BEND, series(15, normal(0.25))),
    "a weak bend, 60 rows": Design(BEND, series(60, normal(1.2))),
    "two knots, 120 rows": Design(TWO_BENDS, series(120, normal(0.4))),
    "weak knots: one that hardly exists": Design(
        Truth(1, (0.2, 0.05), (3.4,)), series(50, normal(0.4))
    ),
    "weak knots: two, 40 rows": Design(TWO_BENDS, series(40, normal(1.1))),
    "weak knots: one beside a clear one": Design(
        Truth(0, (0.3, 0.1, -1), (3.3, 7.1)), series(70, normal(0.35))
    ),
    "weak knots: one among four": Design(
        Truth(0, (1, -0.8, -0.55, 0.9, -0.7), (2.1, 4.2, 6.1, 8.2)), series(90, normal(0.3))
    ),
    "increasing, with a plateau between two knots": Design(
        Truth(0, (1, 0, 0.9), (3.1, 6.8)), series(70, normal(0.35)), shape="increasing"
    ),
    "increasing, from a slight rise": Design(
        Truth(0, (0.04, 0.6), (5.2,)), series(60, normal(0.4)), shape="increasing"
    ),
    "HC3, errors that fan in, 120 rows": Design(
        BEND, series(120, lambda rng, x: rng.normal(0, 1.1 - 0.09 * x)), covariance("HC3")
    ),
    "HC3, errors largest at the knot, 120 rows": Design(
        BEND, series(120, lambda rng, x: rng.normal(0, 1 / (1 + abs(x - 4.3)))), covariance("HC3")
    ),
    "HAC, AR(1) 0.55, 130 rows": Design(BEND, series(130, serial(0.4, [0.55])), HAC),
    "HAC, AR(1) 0.8, 180 rows": Design(BEND, series(180, serial(0.3, [0.8])), HAC),
    "HAC, AR(1) 0.65, 50 rows": Design(BEND, series(50, serial(0.15, [0.65])), HAC),
    "HAC, MA(2), 120 rows": Design(BEND, series(120, serial(0.4, ma=[0.6, 0.5])), HAC),
    "HAC, no autocorrelation, 120 rows": Design(BEND, series(120, normal(0.5)), HAC),
    "30 clusters of 2 to 11": Design(BEND, clustered(2 + np.arange(30) % 10), CLUSTER),
    "14 clusters of 12": Design(BEND, clustered([12] * 14), CLUSTER),
    **{
        f"a jump of {size} sd, 80 rows": Design(
            Truth(0, (0.1, 0.1), (3.7,), size), series(80, normal(1))
        )
        for size in (1.5, 3)
    },
    "Joinpoint's grid, a knot between two of 32 years": Design(
        TREND, rates, {"candidates": "observed", "min_size": 3}, response="np.log(y)"
    ),
    "Poisson counts, 80 rows": Design(RATE, counts(0), POISSON, to_mean=np.exp),
    "counts with 4 times the variance": Design(RATE, counts(0.1), POISSON, to_mean=np.exp),
    "negative binomial, 80 rows": Design(
        RATE, counts(0.05), {"model": smf.negativebinomial}, to_mean=np.exp
    ),
    "logit, 600 rows": Design(
        Truth(1.5, (-0.6, 0.5), (4.6,)), binary, {"model": smf.logit}, to_mean=expit
    ),
    "Cox, 300 rows": Design(
        Truth(0, (-0.4, 0.3), (4.6,)), survival, {"model": smf.phreg, "status": "died"}
    ),
    "quantile 0.75, 200 rows": Design(
        BEND,
        series(200, lambda rng, x: 0.6 * (rng.normal(size=len(x)) - ndtri(0.75))),
        {"model": smf.quantreg, "fit_kwargs": {"q": 0.75}},
    ),
    "mixed, 30 subjects of 6": Design(BEND, subjects, {"model": smf.mixedlm, "groups": "unit"}),
}
DESIGNS |= {
    f"bootstrap: {name}": replace(DESIGNS[name], n_resamples=199)
    for name in ["15 rows", "60 rows", "HAC, AR(1) 0.55, 130 rows", "14 clusters of 12"]
    + ["a jump of 1.5 sd, 80 rows", "a jump of 3 sd, 80 rows"]
}


def measure(name, runs, seed, kinds):
    warnings.simplefilter("ignore")
    coverage = DESIGNS[name].coverage(runs, seed, getattr(Design, kinds))
    return {"design": name} | {
        kind: f"{hit:.1%} ({width:.2g})" for kind, (hit, width) in coverage.items()
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*", default=[""], help="run the designs that have any")
    parser.add_argument("--kinds", choices=["intervals", "reported"], default="intervals")
    parser.add_argument("--runs", type=int, default=500)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--jobs", type=int, default=2)
    arguments = parser.parse_args()
    names = [name for name in DESIGNS if any(word in name for word in arguments.words)]
    with ProcessPoolExecutor(arguments.jobs) as pool:
        jobs = [
            pool.submit(measure, name, arguments.runs, arguments.seed, arguments.kinds)
            for name in names
        ]
        show("Coverage of 95% intervals, and their median width", [job.result() for job in jobs])
