"""Groups, several terms, jumps, effects and trends, with known knots."""

import re

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from samples import ROOT, ols

from piecewise_formula import PiecewiseResults, PiecewiseWarning

rank_deficient = pytest.mark.filterwarnings("ignore:The design matrix is rank-deficient")


def test_the_published_table_from_r():
    sine = pd.read_csv(ROOT / "notebooks" / "sine40.csv")
    fit = smf.ols("y ~ hinge(x, n_knots=5)", sine).fit()
    assert_allclose(fit.params, [6.559, 5.865, -22.189, 27.239, -7.775, -14.905, 15.860], atol=5e-4)


@pytest.mark.parametrize(
    "terms",
    [
        "hinge(x, 30) * g",
        "C(g, Sum) * segment(x, 30)",
        "0 + g / hinge(x, 30)",
        "C(g, Helmert) + hinge(x, 30):C(g, Poly)",
    ],
)
def test_each_group_has_its_own_line(df, terms):
    table = ols(f"y ~ {terms}", df).segments()
    for level, rows in df.groupby("g"):
        a, left, right = smf.ols("y ~ left + right", rows).fit().params
        assert_allclose(table[table.g == level].slope, [left, right])
        assert list(table[table.g == level].nobs) == [(rows.x < 30).sum(), (rows.x >= 30).sum()]
        if "Helmert" not in terms:
            assert_allclose(table[table.g == level].intercept, [a, a + 30 * (left - right)])


def test_two_factors_and_no_main_effects(df):
    df["h"] = df.z > 0
    table = ols("y ~ hinge(x, 30):g:h", df).segments()
    want = smf.ols("y ~ left:g:h + right:g:h", df).fit().params
    row = table.query("g == 'b' and h and segment == 1").iloc[0]
    assert row.slope == pytest.approx(want["right:g[b]:h[True]"])
    assert row.nobs == len(df.query("g == 'b' and h and x >= 30"))


def test_given_values_go_through_the_formula(df):
    res = ols("y ~ hinge(x, 30) * np.log(w) + g", df)
    want = smf.ols("y ~ (left + right) * np.log(w / 2) + C(g, Treatment('b'))", df).fit()
    table = res.segments(given={"w": [1, 2], "g": "b"}).query("w == 2")
    assert_allclose(table.slope, want.params[["left", "right"]])
    assert_allclose(
        table[["intercept", "intercept_se"]].iloc[0], [want.params.Intercept, want.bse.Intercept]
    )
    for given, words in [({"v": 1}, "'v'"), ({"g": "q"}, "levels"), ({"x": 1}, "'x'")]:
        with pytest.raises(ValueError, match=words):
            res.segments(given=given)


@rank_deficient
def test_a_slope_that_a_group_cannot_determine_is_nan(df):
    res = ols("y ~ hinge(x, 30) * g", df.query("g != 'b' or x < 30"))
    with pytest.warns(PiecewiseWarning, match="g = b"):
        assert list(res.segments().slope.isna()) == [False, False, False, True, False, False]


def test_two_variables(df):
    res = ols("y ~ hinge(np.log(x), np.log(30)) + segment(z, [-0.5, 0.5])", df)
    assert list(res.segments().term) == ["np.log(x)"] * 2 + ["z"] * 3
    assert_allclose(res["z"].segments().slope, res.results.params[-3:])
    assert_allclose(res["x"].knots, res.knots["np.log(x)"])
    assert len(res.plot().axes) == 2
    with pytest.raises(KeyError, match="'w'"):
        res["w"]


@rank_deficient
@pytest.mark.parametrize(
    "terms",
    ["x + hinge(x, [30, 60])", "hinge(x, 30) + segment(x, 60)", "center(x) + hinge(x, [30, 60])"],
)
def test_a_repeated_x_gives_right_slopes_and_a_better_formula(df, terms):
    want = ols("y ~ hinge(x, [30, 60])", df).segments()
    with pytest.warns(PiecewiseWarning, match="twice") as caught:
        pd.testing.assert_frame_equal(ols(f"y ~ {terms}", df).segments(), want)
    advised = re.search(r"fit '(.*)'", str(caught.pop(PiecewiseWarning).message))[1]
    pd.testing.assert_frame_equal(ols(advised, df).segments(), want)


@pytest.mark.parametrize("term", ["hinge", "segment"])
def test_an_interrupted_series(df, term):
    df["post"] = 1.0 * (df.x >= 30)
    want = smf.ols("y ~ x + right + post", df).fit()
    res = ols(f"y ~ {term}(x, 30, jump=True)", df)
    knot = res.knot_table().iloc[0]
    assert_allclose([knot.jump, knot.jump_se], [want.params.post, want.bse.post])
    assert_allclose(
        [knot.slope_change, knot.slope_change_pvalue], [want.params.right, want.pvalues.right]
    )
    later = want.t_test("12 * right + post")
    assert_allclose(
        res.effect([10, 42])[["effect", "effect_se"]],
        [[0, 0], [later.effect.item(), later.sd.item()]],
    )
    assert res.test_continuity().pvalue == pytest.approx(want.pvalues.post)
    assert res.test_linearity().pvalue == pytest.approx(want.pvalues.right)


def test_a_level_change_alone(df):
    want = smf.ols("y ~ x + I(x >= 30)", df).fit().params
    res = ols("y ~ x + segment(x, 30, jump=True, flat=[0, 1])", df)
    assert_allclose([*res.segments().slope, *res.knot_table().jump], [want.x, want.x, want.iloc[1]])


def test_joint_tests_cover_groups_and_moderators(df):
    df["post"] = 1.0 * (df.x >= 30)
    res, fit = (
        ols("y ~ hinge(x, 30) * (g + z)", df),
        lambda terms: smf.ols(f"y ~ ({terms}) * (g + z)", df).fit(),
    )
    assert res.test_linearity().statistic == pytest.approx(
        fit("x + right").compare_f_test(fit("x"))[0]
    )
    assert res.test_continuity().pvalue == pytest.approx(
        fit("x + right + post").compare_f_test(fit("x + right"))[1]
    )


@pytest.mark.parametrize(
    "response, base", [("np.log(v)", None), ("np.log10(v)", None), ("logged", 2)]
)
def test_percent_changes(df, response, base):
    df["v"], df["logged"] = np.exp(df.y / 50), df.y / 50 / np.log(2)
    want = smf.ols("np.log(v) ~ left + right", df).fit()
    res = ols(f"{response} ~ hinge(x, 30)", df)
    table = res.percent_change(base=base)
    assert_allclose(table.percent_change, 100 * np.expm1(want.params[1:]))
    assert_allclose(table.percent_change_lower, 100 * np.expm1(want.conf_int()[0][1:]))
    mean = want.t_test([0, 0.25, 0.75])
    assert_allclose(
        res.average_percent_change(20, 60, base=base),
        [*100 * np.expm1([mean.effect.item(), *mean.conf_int()[0]]), mean.pvalue],
    )


def test_ratios_say_what_they_are_of(df):
    logit = PiecewiseResults(smf.logit("hit ~ hinge(x, 30)", df).fit(disp=0))
    assert (
        set(logit.percent_change().ratio_of) == set(logit.effect(50, exp=True).ratio_of) == {"odds"}
    )
    assert "odds" in logit.average_percent_change().name
    counts = PiecewiseResults(
        smf.glm("events ~ hinge(x, 30) * g", df, family=sm.families.Poisson()).fit()
    )
    assert_allclose(counts.effect(50, exp=True).effect, np.exp(counts.effect(50).effect))
    assert list(counts.average_percent_change().g) == list("abc")


def test_percent_changes_need_a_log_and_a_unit(df):
    df["day"] = pd.date_range("2020-01-01", periods=len(df))
    with pytest.raises(ValueError, match="log scale"):
        ols("y ~ hinge(x, 30)", df).percent_change()
    with pytest.raises(ValueError, match="unit="):
        ols("np.log(w) ~ hinge(day, '2020-03-01')", df).percent_change()


def test_a_season_is_held_fixed(df):
    df["day"] = pd.date_range("2020-01-01", periods=len(df), freq="W")
    df["month"] = df.day.dt.month
    slopes = [
        ols(f"y ~ hinge(day, '2021') + C({m})", df).segments().slope
        for m in ("day.dt.month", "month")
    ]
    assert_allclose(*slopes)
