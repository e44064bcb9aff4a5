"""Summaries, equations and plots."""

import numpy as np
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from samples import kinked, ols

from piecewise_formula import PiecewiseResults, find_knots


def test_ranges_show_who_owns_the_knot(df):
    text = ols("y ~ hinge(x, 30, closed='right') + z", df).summary().as_text()
    assert "1 <= x <= 30" in text and "30 < x <= 100" in text and "hinge(" not in text


def test_equations_evaluate_to_the_fit(df):
    res = ols("y ~ hinge(x, 30, origin=10)", df)
    for equation, row in zip(res.equations(), (5, 150), strict=True):
        right_side = equation.split(" = ")[1].split("  for")[0]
        assert eval(right_side, {"x": df.x[row]}) == pytest.approx(
            res.results.fittedvalues[row], rel=1e-4
        )


def test_users_text_stays_text(df):
    name = "<b>$a_1$ & 5% \\x"
    data = df.rename(columns={"x": name}).assign(
        g=df.g.map({"a": "<i>", "b": "_$\\bad{$", "c": "#"})
    )
    res = find_knots(f"y ~ hinge(Q({name!r}), find=1) * g", data)
    assert "<b>" not in res._repr_html_() and "<i>" not in res._repr_html_()
    assert r"$<$b$>$\$a\_1\$ \& 5\% \textbackslash{}x" in res.summary().as_latex()
    figure = res.plot()
    figure.canvas.draw()
    assert (
        len([text for text in figure.axes[0].get_legend().get_texts() if "g = " in text.get_text()])
        == 3
    )
    assert_allclose(smf.ols(res.formula, data).fit().params, res.results.params)


def test_the_line_passes_through_its_corners(df):
    res = ols("y ~ hinge(x, 30)", df)
    axes = res.plot().axes[0]
    assert_allclose(axes.lines[0].get_xdata(), [1, 30, 100])
    assert_allclose(axes.lines[0].get_ydata(), res.predict({"x": [1, 30, 100]}))
    assert_allclose(axes.collections[0].get_offsets(), df[["x", "y"]])


def test_covariates_give_partial_residuals(df):
    df["y"] += 10 * df.z
    res = ols("y ~ hinge(x, 30) + z", df)
    points = res.plot().axes[0].collections[0].get_offsets()
    assert_allclose(points[:, 1], df.y - res.results.params.z * (df.z - df.z.mean()))


def test_glms_are_drawn_on_the_response_scale(df):
    res = PiecewiseResults(
        smf.glm("events ~ hinge(x, 30, jump=True)", df, family=sm.families.Poisson()).fit()
    )
    line, counterfactual = res.plot().axes[0].lines[:2]
    a, b = res.results.params[:2]
    assert_allclose(line.get_ydata()[:20], np.exp(a + b * line.get_xdata()[:20]))
    assert_allclose(counterfactual.get_ydata(), np.exp(a + b * counterfactual.get_xdata()))


def test_many_rows_are_sampled():
    axes = ols("y ~ hinge(x, 30)", kinked(30_000)).plot().axes[0]
    assert len(axes.collections[0].get_offsets()) == 10_000 and "30,000" in axes.get_title("right")


def test_the_profile_shows_the_cut_off(df):
    res = find_knots("y ~ hinge(x, find=1)", df)
    profile, _, cutoff = res.plot_profile().axes[0].lines
    ends = res.knot_table()[["knot_lower", "knot_upper"]].iloc[0]
    assert_allclose(np.interp(ends, *profile.get_data()), cutoff.get_ydata(), rtol=0.02)


def test_a_factor_of_many_levels_gets_one_line(df):
    text = ols("y ~ hinge(x, 30) + z + g + C(np.arange(200) % 40)", df).summary().as_text()
    assert "39 not shown" in text and "g[T.c]" in text and "[T.39]" not in text


@pytest.mark.filterwarnings("ignore:.*(converge|boundary|singular)")
def test_a_mixed_summary_has_its_subjects_and_variances(df):
    fit = smf.mixedlm("clustered ~ hinge(x, 30)", df, groups="unit").fit()
    summary = PiecewiseResults(fit).summary()
    variances = {row[0]: float(row[1]) for row in summary.tables[-1].rows}
    assert summary.facts["Subjects"] == "20"
    assert variances == pytest.approx(
        {"unit": fit.cov_re.iloc[0, 0], "Residual": fit.scale}, rel=1e-3
    )


def test_a_summary_shows_what_a_numeric_moderator_does_at_a_knot(df):
    res = ols("y ~ segment(x, 30, jump=True, flat='all') * z", df)
    want = smf.ols("y ~ I(x >= 30) * z", df).fit().params.iloc[-1]
    rows = {row[0]: row[1] for table in res.summary().tables for row in table.rows}
    assert float(rows["x.jump0:z"]) == pytest.approx(want, rel=1e-3)


def test_a_cox_plot_is_against_the_median(df):
    res = PiecewiseResults(smf.phreg("time ~ hinge(x, 30) + z", df, status=df.died).fit())
    axes = res.plot(exp=True).axes[0]
    x, y = axes.lines[0].get_data()
    want = res.effect(x, reference=df.x.median(), exp=True)
    assert_allclose(y, want.effect)
    assert axes.get_yscale() == "log" and axes.get_ylabel() == "hazard ratio, against x = 50.5"
    band = axes.collections[0].get_paths()[0].vertices
    assert_allclose(band[band[:, 0] == 50.5, 1], 1)


def test_a_trend_is_drawn_as_rates_with_its_percent_changes(df):
    df["rate"] = np.exp(df.y / 50)
    res = ols("np.log(rate) ~ hinge(x, 30)", df)
    axes = res.plot(exp=True).axes[0]
    assert_allclose(axes.collections[0].get_offsets()[:, 1], df.rate)
    legend = axes.get_legend().get_texts()[0].get_text()
    assert all(f"{change:+.2f}%" in legend for change in res.percent_change().percent_change)
    counts = smf.glm("events ~ hinge(x, 30)", df, family=sm.families.Poisson(), exposure=df.w)
    points = PiecewiseResults(counts.fit()).plot(exp=True).axes[0].collections[0].get_offsets()
    assert_allclose(points[:, 1], (df.events / df.w)[df.events > 0])
    with pytest.raises(ValueError, match="np.log"):
        ols("y ~ hinge(x, 30)", df).plot(exp=True)


def test_the_baseline_is_the_line_that_is_drawn(df):
    res = ols("y ~ segment(x, [30, 40])", df)
    x, y = res.plot(baseline=0).axes[0].lines[1].get_data()
    assert_allclose(y, res.params.Intercept + res.params["x.slope0"] * x)
    assert (x.min(), x.max()) == (30, 100)


def test_many_binary_points_become_shares_on_an_axis_that_fits():
    df = kinked(5000)
    df["rare"] = df.hit * (df.z > 1.3)
    axes = PiecewiseResults(smf.logit("rare ~ hinge(x, 30)", df).fit(disp=0)).plot().axes[0]
    want = df.groupby(np.arange(5000) // 200)[["x", "rare"]].mean()
    assert_allclose(axes.collections[0].get_offsets(), want)
    assert axes.get_ylim()[1] < 0.2


@pytest.mark.parametrize("terms", ["", " * g"])
@pytest.mark.parametrize("exp", [False, True])
def test_a_legend_covers_nothing(df, terms, exp):
    figure = find_knots(f"np.log(60 - y) ~ hinge(x, find=1){terms}", df).plot(exp=exp)
    figure.canvas.draw()
    axes = figure.axes[0]
    highest = axes.transData.transform([1, (60 - df.y).max() if exp else np.log(60 - df.y).max()])
    assert highest[1] < axes.get_legend().get_window_extent().y0
