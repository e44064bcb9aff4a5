"""by=, shape= and zero_at= in every model, with jumps, dates and weights, drawn at random."""

import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose

from piecewise_formula import find_knots

pytestmark = pytest.mark.filterwarnings("ignore")

# For each: the response, the model, and its arguments that are columns or else values.
MODELS = {
    "ols": ("y", smf.ols, {}, {}),
    "wls": ("y", smf.wls, {"weights": "w"}, {}),
    "gls": ("y", smf.gls, {}, {"sigma": 0.3 ** abs(np.subtract.outer(range(160), range(160)))}),
    "glm": ("events", smf.glm, {"exposure": "w"}, {"family": sm.families.Poisson()}),
    "gamma": (
        "time",
        smf.glm,
        {"var_weights": "w"},
        {"family": sm.families.Gamma(sm.families.links.Log())},
    ),
    "logit": ("hit", smf.logit, {}, {}),
    "probit": ("hit", smf.probit, {}, {}),
    "poisson": ("events", smf.poisson, {"exposure": "w"}, {}),
    "negativebinomial": ("spread", smf.negativebinomial, {}, {}),
    "quantreg": ("y", smf.quantreg, {}, {}),
    "phreg": ("time", smf.phreg, {"status": "died"}, {}),
    "mixedlm": ("nested", smf.mixedlm, {"groups": "unit"}, {}),
}
FEATURES = [
    "by=g",
    "shape='increasing'",
    "zero_at={}",
    "by=g, shape='decreasing'",
    "shape='concave', zero_at={}",
]


def draw(rng, n=160):
    df = pd.DataFrame({"x": rng.uniform(0, 10, n).round(2), "g": rng.choice(["a", "b"], n)})
    df = df.assign(z=rng.normal(size=n), w=rng.uniform(0.5, 2, n), unit=np.arange(n) % 16)
    mean = 0.3 * np.minimum(df.x, 10 - df.x + 2 * (df.g == "b")) - 0.7 + 0.2 * df.z
    return df.assign(
        day=pd.Timestamp("2020-01-01") + pd.to_timedelta(100 * df.x, "D"),
        y=mean + rng.normal(0, 0.3, n),
        nested=mean + rng.normal(0, 0.3, n) + rng.normal(0, 0.4, 16)[df.unit],
        events=rng.poisson(df.w * np.exp(mean + 2)),
        spread=rng.poisson(np.exp(mean + 2) * rng.gamma(6, 1 / 6, n)),
        hit=1 * (rng.logistic(size=n) < 1.5 * mean),
        time=rng.exponential(np.exp(-2 * mean)),
        died=rng.binomial(1, 0.85, n),
    )


def check(name, feature, seed):
    rng = np.random.default_rng([seed, len(name), len(feature)])
    df = draw(rng)
    response, model, columns, arguments = MODELS[name]
    x, place = ("day", "'2021-12-01'") if rng.random() < 0.3 else ("x", 7)
    jump = rng.random() < 0.35 and "concave" not in feature
    count = rng.choice(["1", "1", "2", "'auto'"])
    kind = rng.choice(["hinge", "segment"])
    term = f"{kind}({x}, find={count}, jump={jump}, {feature.format(place)})"
    formula = f"{response} ~ {'g + ' * ('by=' in feature)}{term} + z"
    res = find_knots(formula, df, model, **columns, **arguments)

    # The formula gives the same model, and statsmodels cannot improve on the fit.
    plain = model(res.formula, df, **{k: df[v].to_numpy() for k, v in columns.items()}, **arguments)
    assert_allclose(plain.exog, res.results.model.exog)
    if name in ("ols", "wls", "gls", "glm", "gamma", "phreg") and plain.exog.shape[1]:
        assert_allclose(plain.exog @ plain.fit().params, plain.exog @ res.results.params, atol=1e-3)

    segments = res.segments()
    assert segments.nobs.sum() == len(df)
    sign = ("increasing" in feature) - ("decreasing" in feature)
    assert not (sign * segments[["slope", "slope_lower", "slope_upper"]] < 0).any().any()
    effects = res.effect(df[x][:5], reference=df[x][5])
    for table, part in [(segments, "slope"), (res.knot_table(), "height"), (effects, "effect")]:
        assert (table[f"{part}_lower"] <= table[part] + 1e-12).all(), part
        assert (table[part] <= table[f"{part}_upper"] + 1e-12).all(), part
    assert (segments.slope_lower < segments.slope_upper).all()
    assert res.conf_int().notna().all().all() or name == "mixedlm"
    if "zero_at" in feature:
        at = pd.DataFrame({"x": [7], "day": pd.Timestamp("2021-12-01"), "z": 0})
        level = res.params.get("Intercept", 0)
        mean = res._fit.adapter.link.inverse(level) if res._fit.adapter.link else level
        assert_allclose(res.get_prediction(at).predicted, mean, atol=1e-9)
    if "by=" in feature and all(map(len, res.knots.values())):
        assert 0 <= res.test_groups(rng.choice(["knots", "slopes", "lines"])).pvalue <= 1
    assert pickle.loads(pickle.dumps(res)).summary().as_text() == res.summary().as_text()
    return res


@pytest.mark.slow
@pytest.mark.parametrize("feature", FEATURES)
@pytest.mark.parametrize("name", MODELS)
def test_what_must_hold_of_any_fit(name, feature):
    check(name, feature, 0)


@pytest.mark.parametrize("name", ["wls", "glm", "logit", "quantreg"])
def test_levels_that_share_nothing_are_separate_fits(name):
    df = draw(np.random.default_rng(1), 400)
    response, model, columns, arguments = MODELS[name]
    res = find_knots(f"{response} ~ g + hinge(x, find=1, by=g)", df, model, **columns, **arguments)
    each = find_knots(
        f"{response} ~ hinge(x, find=1)", df.groupby("g"), model, **columns, **arguments
    )
    assert_allclose(res.segments()[["start", "slope"]], each.segments()[["start", "slope"]], 1e-3)
