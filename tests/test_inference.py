"""Inference after a search. The simulations are small, seeded versions of those in benchmarks/."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from samples import autocorrelated, broken_line, kinked, rss
from scipy import stats

from piecewise_formula import PiecewiseWarning, find_knots

simulation = [
    pytest.mark.slow,
    pytest.mark.filterwarnings("ignore::piecewise_formula.PiecewiseWarning"),
]
HAC = {"cov_type": "HAC", "cov_kwds": {"maxlags": 4}}


def simulated(test):
    return simulation[0](simulation[1](test))


@pytest.mark.parametrize("term", ["hinge", "segment"])
@pytest.mark.parametrize("options", [{}, {"cov_type": "HC1"}, HAC])
def test_errors_come_from_the_design_with_a_step(df, term, options):
    res = find_knots(f"y ~ {term}(x, find=1) + z", df, fit_kwargs=options)
    knot = res.knots[0]
    assert knot not in df.x.values
    df["step"], df["after"] = 1.0 * (df.x > knot), (df.x - knot).clip(0)
    want = smf.ols("y ~ x + after + step + z", df).fit(**options)
    row = res.knot_table(method="wald").iloc[0]
    assert row.knot_se == pytest.approx(want.bse.step / abs(want.params.after))
    assert_allclose([row.slope_change_lower, row.slope_change_upper], want.conf_int().loc["after"])
    lines = smf.ols("y ~ x * step + z", df).fit(**options)
    assert_allclose(res.segments().intercept_se, lines.t_test("Intercept, Intercept + step").sd)
    got, wanted = res.get_prediction(df), want.get_prediction(df)
    assert_allclose(
        [got.predicted, got.se, got.se_obs], [wanted.predicted, wanted.se, wanted.se_obs]
    )
    assert_allclose([res.df_resid, res.aic, res.bic], [want.df_resid, want.aic, want.bic])
    assert "profile" in res.summary().as_text()


def test_profile_intervals_against_brute_force():
    data = broken_line(np.random.default_rng(4), 400, 0.05, [0.5])
    res = find_knots("y ~ hinge(x, find=1)", data)
    variance, grid = res.results.ssr / 396, np.linspace(0.47, 0.53, 601)
    room = (
        stats.f.ppf(0.95, 1, 396)
        - (np.array([rss(data.x, data.y, [k]) for k in grid]) - res.results.ssr) / variance
    )
    ends, knot = grid[room > 0][[0, -1]], res.knot_table().iloc[0]
    assert_allclose([knot.knot_lower, knot.knot_upper], ends, atol=0.05 * np.ptp(ends))
    limits = []
    for place, left in zip(grid[room > 0][::8], room[room > 0][::8], strict=True):
        fit = smf.ols(f"y ~ segment(x, {place})", data).fit()
        limits += [
            fit.params[1:] + side * np.sqrt(left * variance / fit.scale) * fit.bse[1:]
            for side in (-1, 1)
        ]
    want = np.transpose([np.min(limits, axis=0), np.max(limits, axis=0)])
    assert_allclose(
        res.segments()[["slope_lower", "slope_upper"]], want, atol=0.05 * np.ptp(want, axis=1).min()
    )


@pytest.mark.filterwarnings("ignore:.*(rank-deficient|twice)")
@pytest.mark.parametrize("n", [200, 30_000])
@pytest.mark.parametrize(
    "terms",
    [
        "hinge(x, find=1) * g + z",
        "segment(x, find=1) * z",
        "x + hinge(x, find=1)",
        "x + hinge(x, find=1, linear=False)",
        "hinge(x, [60], find=1)",
        "hinge(x, find=1) + hinge(x, 60, linear=False)",
        "0 + hinge(x, find=1)",
        "hinge(x, find=1) + hinge(v, find=1)",
        "segment(v, find=1, flat='first') + hinge(x, 30)",
    ],
)
def test_where_knots_are_clear_profiles_agree_with_wald(n, terms):
    data = kinked(n).assign(v=np.random.default_rng(1).uniform(-50, 50, n))
    data["y"] += ("(v" in terms) * 2 * data.v.clip(0) - 2
    res = find_knots(f"y ~ {terms}", data)
    for table, name in [
        (res.segments, "slope"),
        (res.knot_table, "slope_change"),
        (res.knot_table, "knot"),
    ]:
        profile, wald = (
            table(method=method)[[f"{name}_lower", f"{name}_upper"]]
            for method in ("profile", "wald")
        )
        assert not ((profile - wald).abs() > 0.25 * np.ptp(wald.to_numpy(), axis=1)[:, None]).any(
            axis=None
        )
        assert profile.isna().equals(wald.isna())


def test_row_order_changes_no_interval_or_test(df):
    df["x"], df["y"] = df.x.round(-1), df.y + 20 * df.z * df.w
    first, second = (
        find_knots("y ~ hinge(x, find=1) + z + g", d)
        for d in (df, df.sample(frac=1, random_state=1))
    )
    pd.testing.assert_frame_equal(first.knot_table(), second.knot_table())
    pd.testing.assert_frame_equal(first.segments(), second.segments())
    assert first.test_linearity().pvalue == pytest.approx(second.test_linearity().pvalue)


def test_no_p_value_that_the_search_has_spoilt(df):
    res = find_knots("I(z + right) ~ segment(x, find=1, flat='first')", df)
    assert (
        res.knot_table().slope_change_pvalue.isna().all()
        and res.segments().slope_pvalue.isna().all()
    )
    assert res.effect(99).effect_pvalue.isna().all()
    with pytest.raises(ValueError, match="not valid"):
        res.test_continuity()


def test_the_average_change_allows_for_the_knot(df):
    df["y"] = np.exp(3 + 0.03 * df.left - 0.02 * df.right + 0.01 * df.z) - 20
    res = find_knots("np.log(y + 20) ~ hinge(x, find=1)", df)
    want = smf.ols(f"np.log(y + 20) ~ hinge(x, {res.knots[0]}, jump=True)", df).fit()
    mean = want.t_test(np.diff(want.model.exog[[0, -1]], axis=0) / 99)
    assert_allclose(
        res.average_percent_change()[1:3], 100 * np.expm1(mean.conf_int()[0]), rtol=2e-2
    )


@simulated
@pytest.mark.parametrize("knots", [[0.4], [0.3, 0.7]])
def test_intervals_cover(knots):
    rng, hits, truth = np.random.default_rng(0), [], [1, -1, 1][: len(knots) + 1]
    for _ in range(200 // len(knots)):
        res = find_knots(f"y ~ hinge(x, find={len(knots)})", broken_line(rng, 60, 0.15, knots))
        table, segments = res.knot_table(), res.segments()
        hits += [*(table.knot_lower <= knots) & (table.knot_upper >= knots)]
        hits += [*(segments.slope_lower <= truth) & (segments.slope_upper >= truth)]
    assert 0.92 <= np.mean(hits) <= 0.985


@simulated
@pytest.mark.parametrize("errors", ["independent", "serial", "unequal"])
def test_linearity_holds_its_size(errors):
    rng, x = np.random.default_rng(1), np.linspace(0, 1, 60)
    options = {"serial": HAC, "unequal": {"cov_type": "HC1"}}.get(errors)
    rejected = []
    for _ in range(200):
        y = autocorrelated(rng, 60, 0.5 * (errors == "serial")) * (
            0.1 + x**2 if errors == "unequal" else 1
        )
        rejected.append(
            find_knots("y ~ hinge(x, find=1)", {"x": x, "y": y}, fit_kwargs=options)
            .test_linearity()
            .pvalue
        )
    assert 0.01 <= np.mean(np.less(rejected, 0.05)) <= 0.09


@pytest.mark.parametrize("knots", [[], [0.5], [0.3, 0.7]])
@pytest.mark.parametrize("noise", [0, 0.05])
def test_auto_finds_the_count(knots, noise):
    res = find_knots(
        "y ~ hinge(x, find='auto')", broken_line(np.random.default_rng(0), 100, noise, knots)
    )
    assert len(res.knots) == len(knots) == res.selection.criterion.idxmin()
    assert list(res.selection.index) == list(range(11)) and "Segments" in res.summary().as_text()


def test_the_criterion_is_bic_with_three_parameters_per_knot(df):
    table = find_knots("y ~ hinge(x, find='auto')", df, max_knots=2).selection
    bic = [
        smf.ols(f"y ~ hinge(x, {k})", df).fit().bic + 2 * len(k) * np.log(200) for k in table.knots
    ]
    assert_allclose(table.criterion, bic - min(bic), atol=1e-6)
    assert_allclose(find_knots("y ~ hinge(x, find=1)", df).selection.loss, table.loss[:2])


def test_a_hockey_stick_may_have_no_knot(df):
    res = find_knots("z ~ segment(x, find='auto', flat='first')", df)
    assert list(res.segments().slope) == [0] and res.test_linearity().pvalue > 0.05


@simulated
@pytest.mark.parametrize("errors", ["overdispersed", "serial", "clustered"])
def test_auto_invents_few_knots(errors):
    rng, x, false = np.random.default_rng(2), np.arange(100.0), 0
    for _ in range(40):
        if errors == "overdispersed":
            y, options = (
                rng.poisson(30 * rng.gamma(5, 0.2, 100)),
                {"model": smf.glm, "family": sm.families.Poisson()},
            )
        elif errors == "serial":
            y, options = autocorrelated(rng, 100, 0.5), {"fit_kwargs": HAC}
        else:
            y = rng.normal(size=20).repeat(5) + 0.5 * rng.normal(size=100)
            options = {
                "fit_kwargs": {"cov_type": "cluster", "cov_kwds": {"groups": np.arange(100) // 5}}
            }
        false += (
            len(
                find_knots(
                    "y ~ hinge(x, find='auto')", {"x": x, "y": y}, max_knots=2, **options
                ).knots
            )
            > 0
        )
    assert false <= 5


@pytest.mark.filterwarnings("ignore:The knot at")
def test_autocorrelation_gets_a_warning_with_the_remedy():
    data = pd.DataFrame(
        {"x": np.arange(200), "y": autocorrelated(np.random.default_rng(0), 200, 0.7)}
    )
    with pytest.warns(PiecewiseWarning, match="autocorrelated.*HAC"):
        find_knots("y ~ hinge(x, find='auto')", data.sample(frac=1, random_state=0))


def test_bootstrap_repeats_and_agrees_with_wald(df):
    res = find_knots("y ~ hinge(x, find=1)", df)
    first, second = (res.bootstrap(300, rng=1) for _ in range(2))
    pd.testing.assert_frame_equal(first.knot_table(), second.knot_table())
    assert_allclose(first.segments().slope_se, res.segments().slope_se, rtol=0.25)
    assert_allclose(first.knot_table().knot_se, res.knot_table().knot_se, rtol=0.25)
    assert_allclose(*(one.get_prediction(df[:2]).se_mean for one in (first, res)), rtol=0.25)
    assert "bootstrap" in first.summary().as_text() and "bootstrap" not in res.summary().as_text()


@pytest.mark.filterwarnings("ignore:The residuals are autocorrelated")
def test_bootstrap_keeps_serial_dependence():
    rng = np.random.default_rng(3)
    data = broken_line(rng, 400, 0, [0.5]).assign(
        y=lambda d: d.y + 0.03 * autocorrelated(rng, 400, 0.8)
    )
    fits = (find_knots("y ~ hinge(x, find=1)", data, fit_kwargs=options) for options in (None, HAC))
    plain, blocks = (res.bootstrap(200, rng=0).knot_table().knot_se[0] for res in fits)
    assert blocks > 1.7 * plain


@pytest.mark.filterwarnings("ignore::piecewise_formula.PiecewiseWarning")
@pytest.mark.parametrize(
    "response, model, options",
    [
        ("time", smf.phreg, {"groups": "id"}),
        ("y", smf.negativebinomial, {"cov_type": "cluster", "cov_kwds": {"groups": "id"}}),
        ("y", smf.ols, {"cov_type": "cluster", "cov_kwds": {"groups": ["id", "other"]}}),
    ],
)
def test_copied_rows_in_clusters_are_no_evidence(response, model, options):
    rng = np.random.default_rng(3)
    once = {"x": rng.uniform(0, 10, 60), "time": rng.exponential(size=60), "id": np.arange(60)}
    once["y"] = rng.negative_binomial(2, 0.2, 60)
    data = pd.concat([pd.DataFrame(once)] * 12).assign(other=rng.integers(30, size=720))
    formula = f"{response} ~ hinge(x, find='auto')"
    declared, ignored = (
        find_knots(formula, data, model, max_knots=1, fit_kwargs=o) for o in (options, {})
    )
    assert len(declared.knots) == 0 and declared.test_linearity().pvalue > 0.05
    assert ignored.test_linearity().pvalue < declared.test_linearity().pvalue / 3


@pytest.mark.filterwarnings("ignore::piecewise_formula.PiecewiseWarning")
@pytest.mark.parametrize(
    "model, options",
    [
        (smf.glm, {"scale": 1e4}),
        (smf.ols, {"cov_type": "fixed scale", "cov_kwds": {"scale": 1e4}}),
        (smf.ols, {"cov_type": "fixed_scale", "cov_kwds": {"scale": 1e4}}),
    ],
)
def test_a_fixed_scale_reaches_the_test_and_the_count(df, model, options):
    res = find_knots("y ~ hinge(x, find=1)", df, model, fit_kwargs=options)
    gain = (rss(df.x, df.y, []) - rss(df.x, df.y, res.knots)) / 1e4
    assert res.test_linearity().statistic == pytest.approx(gain, rel=0.01)
    assert res.test_linearity().pvalue > stats.chi2.sf(gain, 1)
    assert res.selection.criterion.idxmin() == 0


@pytest.mark.parametrize("cov_type", ["hac-groupsum", "nw-groupsum", "hac-panel", "nw-panel"])
def test_shocks_that_panels_share_or_keep_are_no_knots(cov_type):
    rng, time = np.random.default_rng(1), np.tile(np.arange(30), 20)
    shocks = rng.normal(size=30)[time]
    if "panel" in cov_type:
        shocks = rng.normal(size=(20, 30)).cumsum(axis=1).cumsum(axis=1).ravel() * np.sin(time / 5)
    data = {"x": time, "y": shocks + 0.3 * rng.normal(size=600)}
    options = {"cov_type": cov_type, "cov_kwds": {"time": time, "maxlags": 2}}
    res = find_knots("y ~ hinge(x, find='auto')", data, fit_kwargs=options)
    assert len(res.knots) == 0 and res.test_linearity().pvalue > 0.05


@simulated
def test_serial_errors_follow_the_rows_when_x_is_not_time():
    rng, false = np.random.default_rng(4), []
    for _ in range(60):
        x = 10 * np.sin(np.arange(150) / 25) + autocorrelated(rng, 150, 0.7)
        data = {"x": x, "y": autocorrelated(rng, 150, 0.8)}
        res = find_knots("y ~ hinge(x, find='auto')", data, max_knots=2, fit_kwargs=HAC)
        false.append([res.test_linearity().pvalue < 0.05, len(res.knots) > 0])
    assert np.mean(false, axis=0).max() <= 0.12


@pytest.mark.filterwarnings("ignore::piecewise_formula.PiecewiseWarning")
def test_the_test_stays_small_with_many_groups():
    rng = np.random.default_rng(5)
    data = broken_line(rng, 1200, 0.3, [0.5], rng.random(1200)).assign(g=np.arange(1200) % 40)
    res = find_knots("y ~ hinge(x, find=1) * C(g)", data, candidates=np.linspace(0.1, 0.9, 100))
    tracemalloc.start()
    assert res.test_linearity().pvalue < 1e-6
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * (100 * 40) ** 2 * 2  # two matrices over every place and group
