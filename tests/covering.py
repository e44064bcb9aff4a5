"""How often intervals hold the truth, for the tests and the benchmarks."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from piecewise_formula import find_knots


@dataclass(frozen=True)
class Truth:
    """A broken line that starts at `level`, and may jump at its knots."""

    level: float
    slopes: tuple
    knots: tuple
    jump: float = 0.0

    def __call__(self, x):
        x = np.asarray(x)
        bends = np.maximum(np.subtract.outer(x, self.knots), 0) @ np.diff(self.slopes)
        jumps = self.jump * np.greater_equal.outer(x, self.knots).sum(axis=-1)
        return self.level + self.slopes[0] * x + bends + jumps


@dataclass(frozen=True)
class Design:
    """`draw` makes data from a generator and the truth. `to_mean` is the inverse link."""

    truth: Truth
    draw: Callable
    options: dict = field(default_factory=dict)
    rest: str = ""
    response: str = "y"
    to_mean: Callable = np.asarray
    n_resamples: int = 0

    def fit(self, rng):
        data = pd.DataFrame(self.draw(rng, self.truth))
        term = f"segment(x, find={len(self.truth.knots)}, jump={bool(self.truth.jump)})"
        res = find_knots(f"{self.response} ~ {term}{self.rest}", data, **self.options)
        return (res.bootstrap(self.n_resamples, rng) if self.n_resamples else res), data

    def intervals(self, rng):
        """For one sample: each kind of quantity's true values, and their intervals."""
        res, data = self.fit(rng)
        truth = self.truth
        low, high = data.x.min(), data.x.max()
        knots = res.knot_table()
        out = {
            "knots": (truth.knots, knots[["knot_lower", "knot_upper"]]),
            "slopes": (truth.slopes, res.segments()[["slope_lower", "slope_upper"]]),
        }
        if truth.jump:
            return out | {"jump": (truth.jump, knots[["jump_lower", "jump_upper"]])}
        at = np.array(truth.knots)
        band = res.get_prediction(pd.DataFrame({"x": at, "z": 0.0})).conf_int()
        effect = np.diff(truth.slopes)[-1] * (high - truth.knots[-1])
        out["band at knots"] = (self.to_mean(truth(at)), band)
        out["effect"] = (effect, res.effect(high)[["effect_lower", "effect_upper"]])
        if self.response != "y" or self.to_mean is np.exp:
            average = 100 * np.expm1((truth(high) - truth(low)) / (high - low))
            out["average change"] = (average, res.average_percent_change().iloc[1:])
        return out

    def coverage(self, runs, seed=0):
        """For each kind of quantity: the share that was covered, and the median width."""
        hits, widths = {}, {}
        for run in range(runs):
            for name, (truth, ends) in self.intervals(np.random.default_rng([seed, run])).items():
                lower, upper = np.reshape(np.asarray(ends, float), (-1, 2)).T
                hits.setdefault(name, []).append((lower <= truth) & (truth <= upper))
                widths.setdefault(name, []).append(upper - lower)
        return {name: (np.mean(hits[name]), np.nanmedian(widths[name])) for name in hits}


def arma(rng, n, ar=(), ma=()):
    """A stationary series of variance 1."""
    from scipy.signal import lfilter

    weights = [1, *ma], [1, *(-np.array(ar))]
    size = np.linalg.norm(lfilter(*weights, np.eye(1, 500)[0]))
    return lfilter(*weights, rng.normal(size=n + 200))[200:] / size
