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
    shape: str | None = None

    def fit(self, rng):
        data = pd.DataFrame(self.draw(rng, self.truth))
        shape = f", shape={self.shape!r}" if self.shape else ""
        term = f"segment(x, find={len(self.truth.knots)}, jump={bool(self.truth.jump)}{shape})"
        res = find_knots(f"{self.response} ~ {term}{self.rest}", data, **self.options)
        return (res.bootstrap(self.n_resamples, rng) if self.n_resamples else res), data

    def intervals(self, rng):
        """For one sample: each kind of quantity's true values, and their intervals."""
        res, data = self.fit(rng)
        truth = self.truth
        low, high = data.x.min(), data.x.max()
        knots = res.knot_table()
        if len(knots) < len(truth.knots):  # a shape has left one idle
            return {}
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
            out["average change"] = (average, res.average_percent_change().iloc[1:3])
        return out

    def reported(self, rng):
        """The same for heights, effects against a reference or the first trend, and their sums."""
        res, data = self.fit(rng)
        truth = self.truth
        knots = np.array(truth.knots)
        if len(res.knots) < len(knots):
            return {}
        reference, high = data.x.quantile([0.25, 1])

        def effect(**options):
            return res.effect(high, **options)[["effect_lower", "effect_upper"]]

        def first_trend(x):
            return truth.level + truth.slopes[0] * x

        out = {
            "height": (truth(knots), res.knot_table()[["height_lower", "height_upper"]]),
            "reference": (truth(high) - truth(reference), effect(reference=reference)),
            "baseline": (truth(high) - first_trend(high), effect(baseline=0)),
        }
        if "status" not in self.options:
            to_mean = self.to_mean if self.response == "y" else np.exp
            fitted, without = to_mean(truth(data.x)), to_mean(first_trend(data.x.to_numpy()))
            out["cumulative"] = (np.sum(fitted - without), effect(baseline=0, cumulative=True))
            if to_mean is not np.asarray:
                after = data.x >= res.knots[0]
                ratio = fitted[after].sum() / without[after].sum()
                out["its ratio"] = (ratio, effect(baseline=0, cumulative=True, exp=True))
        if len(knots) > 1:
            distance = res.t_test("x.knot1 - x.knot0").conf_int()
            out["between knots"] = (knots[1] - knots[0], distance)
        return out

    def coverage(self, runs, seed=0, kinds=intervals):
        """For each kind of quantity: the share that was covered, and the median width."""
        hits, widths = {}, {}
        for run in range(runs):
            for name, (truth, ends) in kinds(self, np.random.default_rng([seed, run])).items():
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
