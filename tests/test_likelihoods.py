"""The search under other objectives, against refits with statsmodels."""

import warnings

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from samples import kinked

from piecewise_formula import find_knots

pytestmark = pytest.mark.filterwarnings("ignore:.*(converge|boundary|Hessian|Maximum number)")

DF = kinked(150)
families = sm.families
SIGMA = 0.5 ** np.abs(np.subtract.outer(np.arange(150), np.arange(150)))
MODELS = {
    "gls": ("y", smf.gls, {"sigma": SIGMA}, {}),
    "glm": (
        "events",
        smf.glm,
        {"family": families.Poisson(), "exposure": DF.w, "var_weights": DF.w},
        {},
    ),
    "binomial": ("wins + I(20 - wins)", smf.glm, {"family": families.Binomial()}, {}),
    "gamma": ("time", smf.glm, {"family": families.Gamma(families.links.Log())}, {}),
    "logit": ("hit", smf.logit, {}, {"disp": 0}),
    "probit": ("hit", smf.probit, {}, {"disp": 0}),
    "poisson": ("events", smf.poisson, {"offset": np.log(DF.w)}, {"disp": 0}),
    "negativebinomial": ("spread", smf.negativebinomial, {}, {"disp": 0, "maxiter": 200}),
    "quantreg": ("y", smf.quantreg, {}, {"q": 0.8}),
    "cox": ("time", smf.phreg, {"status": DF.died}, {}),
    "mixed": ("clustered", smf.mixedlm, {"groups": "unit"}, {"reml": False}),
}


def loss(fit):
    if hasattr(fit, "q"):
        return (fit.resid * (fit.q - (fit.resid < 0))).sum()
    return fit.deviance if hasattr(fit, "deviance") else -2 * fit.llf


@pytest.mark.slow
@pytest.mark.parametrize("name", MODELS)
def test_never_worse_than_a_grid(name):
    response, model, arguments, options = MODELS[name]
    res = find_knots(
        f"{response} ~ hinge(x, find=1) + z", DF, model, fit_kwargs=options, **arguments
    )
    grid = np.r_[np.arange(10, 95, 7), res.knots + np.linspace(-3, 3, 12)]
    best = min(
        loss(model(f"{response} ~ hinge(x, {knot}) + z", DF, **arguments).fit(**options))
        for knot in grid
    )
    assert loss(res.results) <= best + 1e-5 * abs(best)
    row = res.knot_table().iloc[0]
    assert row.knot_lower < row.knot < row.knot_upper
    assert 0.4 < (row.knot_upper - row.knot_lower) / (4 * row.knot_se) < 2.5
    slopes = res.segments()
    assert (
        ((slopes.slope_upper - slopes.slope_lower) / (4 * slopes.slope_se)).between(0.6, 2.5).all()
    )
    assert res.test_linearity().pvalue < 0.05
    assert np.isfinite(res.get_prediction(DF[:3]).summary_frame()).all().all()


def test_the_profile_ends_where_the_deviance_has_risen():
    response, model, arguments, _ = MODELS["binomial"]
    res = find_knots(f"{response} ~ hinge(x, find=1)", DF, model, **arguments)
    for end in res.knot_table()[["knot_lower", "knot_upper"]].iloc[0]:
        rise = (
            model(f"{response} ~ hinge(x, {end})", DF, **arguments).fit().deviance
            - res.results.deviance
        )
        assert 3.8 < rise < 5


def test_two_knots_in_counts():
    x = np.linspace(0, 10, 200)
    data = pd.DataFrame(
        {
            "x": x,
            "y": np.random.default_rng(0).poisson(
                np.exp(np.interp(x, [0, 3, 7, 10], [1, 4, 2, 3]))
            ),
        }
    )
    res = find_knots("y ~ hinge(x, find='auto')", data, smf.poisson, max_knots=3)
    near = [res.knots + [a, b] for a in (-0.05, 0, 0.05) for b in (-0.1, 0, 0.1)]
    assert (
        res.results.llf
        >= max(smf.poisson(f"y ~ hinge(x, {k.tolist()})", data).fit(disp=0).llf for k in near)
        - 1e-8
    )
    assert_allclose(res.knots, [3, 7], atol=0.4)


@pytest.mark.parametrize("seed", range(8))
def test_a_separating_knot_never_wins(seed):
    x = np.arange(40.0)
    y = np.r_[np.random.default_rng(seed).binomial(1, 0.5, 34), np.zeros(6)]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        res = find_knots("y ~ hinge(x, find=1)", {"x": x, "y": y}, smf.logit)
    assert res.results.mle_retvals["converged"] and res.segments().slope.abs().max() < 15


@pytest.mark.filterwarnings("ignore:The residuals are autocorrelated")
def test_frequency_weights_stand_for_repeated_rows():
    copies = 1 + np.arange(150) % 3
    merged, repeated = (
        find_knots(
            "events ~ hinge(x, find='auto')",
            d,
            smf.glm,
            family=families.Poisson(),
            max_knots=2,
            **options,
        )
        for d, options in [(DF, {"freq_weights": copies}), (DF.loc[DF.index.repeat(copies)], {})]
    )
    assert_allclose(merged.selection.criterion, repeated.selection.criterion, atol=1e-4)
    assert_allclose(
        [*merged.knots, merged.bic, merged.df_resid],
        [*repeated.knots, repeated.bic, repeated.df_resid],
    )
    assert merged.test_linearity().statistic == pytest.approx(
        repeated.test_linearity().statistic, rel=0.02
    )


@pytest.mark.parametrize("name", ["logit", "negativebinomial"])
def test_the_units_of_x_do_not_matter(name):
    response, model, *_ = MODELS[name]
    plain, scaled = (
        find_knots(f"{response} ~ hinge(x, find=1)", DF.assign(x=DF.x * unit), model).knot_table(
            method="wald"
        )
        for unit in (1, 1e6)
    )
    assert_allclose(scaled[["knot", "knot_se"]] / 1e6, plain[["knot", "knot_se"]], rtol=1e-3)


def test_complete_separation_is_refused():
    with pytest.raises(ValueError, match="separat"):
        find_knots(
            "y ~ hinge(x, find=1)", {"x": np.arange(20), "y": np.arange(20) // 10}, smf.logit
        )


@pytest.mark.slow
@pytest.mark.parametrize("name", ["gls", "binomial"])
def test_bootstrap_searches_again(name):
    response, model, arguments, _ = MODELS[name]
    res = find_knots(f"{response} ~ hinge(x, find=1)", DF, model, **arguments)
    assert (
        0.4 < res.bootstrap(25, rng=0).knot_table().knot_se[0] / res.knot_table().knot_se[0] < 2.5
    )
