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
