"""The members that a regression table reads, against fits on hand-built columns."""

import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from samples import broken_line, ols
from statsmodels.iolib.summary2 import summary_col
from test_models import FITS

from piecewise_formula import PiecewiseResults, find_knots, smooth

ONE = "y ~ hinge(x, find=1)"


@pytest.mark.parametrize(
    "terms, names",
    [
        ("segment(x, [30, 60], flat=1)", "x.slope0 x.slope2"),
        ("hinge(x,30,jump=True)", "x.slope0 x.change0 x.jump0"),
        ("x + hinge(x, 30, linear=False)", "x x.change0"),
        ("hinge(x, 60) + hinge(x, 30, linear=False)", "x.slope0 x.change1 x.change0"),
        ("segment(np.log(x), 3, flat='last'):z", "np.log(x).slope0:z"),
        ("hinge(x, 30, linear=False) * up", "x.change0 x.change0:up[T.True]"),
    ],
)
def test_names(df, terms, names):
    res = ols(f"y ~ {terms}", df.assign(up=df.z > 0))
    own = [name for name in res.params.index if name not in ("Intercept", "up[T.True]")]
    assert own == names.split()
    assert_allclose(res.params, res.results.params)
    assert_allclose(res.t_test(own[-1]).effect, res.params[own[-1]])


def test_names_under_formulaic(df, formulaic_engine):
    names = ols("y ~ segment(x,at=30) * g + hinge(z, 0, linear=False)", df).params.index
    assert {"x.slope0", "x.slope1:g[T.c]", "z.change0"} <= set(names)


@pytest.mark.filterwarnings("ignore:.*(converge|boundary|singular|encountered)")
@pytest.mark.parametrize("name", FITS)
def test_known_knots_give_the_fit_s_own_table(name):
    fit = FITS[name]("segment(x, at=30)")
    res = PiecewiseResults(fit)
    for member in ("params", "bse", "tvalues", "pvalues"):
        assert_allclose(getattr(res, member), getattr(fit, member), rtol=1e-6, atol=1e-300)
    assert_allclose(res.conf_int(0.1), fit.conf_int(0.1), rtol=1e-6)
    assert_allclose(res.cov_params(), fit.cov_params(), rtol=1e-6)
    assert "x.slope1" in summary_col([res]).as_text() and res.nobs >= 299


def test_a_t_test_is_statsmodels_own(df):
    hand = smf.ols("y ~ left + right + z", df).fit().t_test("left = right, 2 * right + z = -1")
    test = ols("y ~ segment(x, 30) + z", df).t_test("x.slope0 = x.slope1, 2 * x.slope1 + z = -1")
    assert_allclose(test.summary_frame(alpha=0.1), hand.summary_frame(alpha=0.1), rtol=1e-6)
    assert str(test) == str(hand)


def test_after_a_search_the_covariance_is_that_of_nonlinear_least_squares(df):
    res = find_knots(ONE, df)
    *_, change, knot = res.params
    after = df.x > knot
    jacobian = np.column_stack([df.x**0, df.x, (df.x - knot) * after, -change * after])
    assert_allclose(res.cov_params(), res.ssr / 196 * np.linalg.inv(jacobian.T @ jacobian), 1e-6)
    assert_allclose([res.scale, res.mse_resid, res.df_model], [res.ssr / 196] * 2 + [3])
    assert_allclose(res.rsquared_adj, 1 - res.ssr / 196 / df.y.var())
    assert res.resid.index.equals(df.index)


@pytest.mark.parametrize("resample", [False, True])
@pytest.mark.parametrize("name", ["x.slope0", "x.change0", "x.knot0", "x.knot0 - 9 * x.slope0"])
def test_p_values_agree_with_intervals(df, name, resample):
    res = find_knots(ONE, df)
    res = res.bootstrap(rng=0) if resample else res
    ends = res.t_test(name).conf_int(0.2)[0]
    if name in res.params:
        assert_allclose(ends, res.conf_int(0.2).loc[name])
    assert_allclose([res.t_test(f"{name} = {end}").pvalue for end in ends], 0.2, atol=0.01)
    assert_allclose(np.diag(res.cov_params()), res.bse**2)


def test_what_the_search_has_made_look_good_has_no_p_value(df):
    res = find_knots("y ~ segment(x, 70, find=1)", df)
    pvalues = res.t_test("x.slope0 = x.slope1, x.slope1 = x.slope2, x.slope1").pvalue
    assert list(np.isnan(pvalues)) == [True, False, False]
    assert list(res.params.index[-1:]) == ["x.knot0"]


def test_the_distance_between_two_knots():
    res = find_knots(
        "y ~ hinge(x, find=2)", broken_line(np.random.default_rng(0), 20_000, 0.05, [0.3, 0.7])
    )
    test = res.t_test("x.knot1 - x.knot0")
    assert_allclose(np.ptp(test.conf_int()), 2 * 1.96 * test.sd, rtol=0.1)


def test_a_knot_in_time_is_counted_in_the_term_s_unit(df):
    df["day"] = pd.Timestamp("2020-01-01") + pd.to_timedelta(7 * (df.x - 1), "D")
    res = find_knots("y ~ hinge(day, find=1, unit='week')", df)
    want = find_knots(ONE, df.assign(x=df.x - 1))
    assert_allclose(res.conf_int(), want.conf_int(), rtol=1e-3)
    assert_allclose(res.cov_params(), want.cov_params(), rtol=1e-5)


def test_a_count_model_keeps_its_alpha(df):
    res = find_knots("spread ~ hinge(x, find=1)", df, smf.negativebinomial)
    assert list(res.params.index[-2:]) == ["alpha", "x.knot0"]
    assert_allclose(res.bse["alpha"], res.results.bse["alpha"])
    assert "alpha" in res.summary().as_text()
    assert (
        find_knots("events ~ hinge(x, find=1)", df, smf.glm, family=sm.families.Poisson()).scale
        == 1
    )


def test_nothing_that_takes_the_knots_as_known_is_passed_on(df):
    for name in ("f_pvalue", "f_test", "get_influence", "HC3_se"):
        with pytest.raises(AttributeError, match=f"res.results.{name}"):
            getattr(find_knots(ONE, df), name)
    known = ols("y ~ hinge(x, 30)", df)
    assert known.f_pvalue == known.results.f_pvalue and "rsquared" in dir(known)


def test_a_penalised_fit_has_parameters_and_no_errors(df):
    res = smooth("y ~ hinge(x, n_knots=5)", df)
    assert res.params.notna().all() and res.bse.isna().all() and len(res.resid) == res.nobs


def test_an_unknown_name_is_refused_with_the_known_ones(df):
    with pytest.raises(ValueError, match="x.change0"):
        ols("y ~ hinge(x, 30)", df).t_test("x.slope1")


@pytest.mark.parametrize("form", [pd.DataFrame, dict])
def test_a_pickle_holds_only_the_columns_in_use(df, form):
    data = form(df.assign(patient="confidential", **{"odd name": df.z}))
    formula = "y ~ hinge(x, find=1) + g + Q('odd name')"
    res = find_knots(formula, data)
    for one in (res, ols(res.formula, pd.DataFrame(data)), res.get_prediction()):
        assert b"confidential" not in pickle.dumps(one)
    loaded = pickle.loads(pickle.dumps(res))
    assert set(loaded.results.model.data.frame) == {"y", "x", "g", "odd name"}
    assert_allclose(loaded.get_prediction().conf_int(), res.get_prediction().conf_int())
    assert "patient" in res.results.model.data.frame
