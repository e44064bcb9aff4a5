"""Effects against a reference or a baseline, their sums, and heights at knots."""

import numpy as np
import pandas as pd
import pytest
import scipy
import statsmodels.api as sm
import statsmodels.formula.api as smf
from covering import Design, Truth
from numpy.testing import assert_allclose
from samples import kinked, ols

from piecewise_formula import PiecewiseResults, find_knots

POISSON = sm.families.Poisson()
PARTS = ["effect", "effect_se", "effect_lower", "effect_upper"]


def parts(test):
    return np.column_stack([test.effect, np.ravel(test.sd), test.conf_int()])


def test_odds_ratios_against_a_reference_in_each_group(df):
    res = PiecewiseResults(smf.logit("hit ~ hinge(x, 30) * g + z", df).fit(disp=0))
    hand = smf.logit("hit ~ (left + right):g + g + z", df).fit(disp=0)
    table = res.effect([10, 25, 70], reference=25, exp=True).query("g == 'b'")
    want = hand.t_test("-15 * left:g[b], 5 * left:g[b] + 40 * right:g[b]")
    assert_allclose(table.iloc[::2][PARTS[2:]], np.exp(want.conf_int()), rtol=1e-6)
    assert list(table.iloc[1][PARTS]) == [1, 0, 1, 1]
    assert set(table.reference) == {25} and set(table.ratio_of) == {"odds"}


def test_any_segment_may_be_the_baseline(df):
    res = ols("y ~ segment(x, [30, 40])", df)
    hand = smf.ols("y ~ x + right + last", df.assign(last=(df.x - 40).clip(0))).fit()
    assert_allclose(res.effect(60, baseline=0)[PARTS], parts(hand.t_test([0, 0, 30, 20])))
    assert_allclose(res.effect(20, baseline=1)[PARTS], parts(hand.t_test([0, 0, 10, 0])))
    assert list(res.effect([20, 35, 60]).baseline) == [0, 0, 1]


def test_a_linear_sum_follows_each_x_s_baseline_and_each_group_s_rows(df):
    res = ols("y ~ hinge(x, [30, 60], jump=True) * g + z", df.sample(frac=1, random_state=0))
    table = res.effect([10, 50, 80], cumulative=True).query("g == 'c'")
    x = df.x[df.g == "c"]
    for row, start in zip(table.itertuples(), [30, 30, 60], strict=True):
        each = res.effect(x[x.between(start, row.x)], given={"g": "c"})
        assert row.effect == pytest.approx(each.effect.sum())


def test_cases_averted_range_over_the_confidence_ellipsoid():
    df = kinked(40).assign(step=lambda d: 1.0 * (d.x >= 30)).query("x < 50")
    options = {"family": POISSON, "exposure": df.w}
    res = PiecewiseResults(smf.glm("events ~ hinge(x, 30, jump=True)", df, **options).fit())
    hand = smf.glm("events ~ x + right + step", df, **options).fit()
    rows = hand.model.exog[df.step == 1]
    root = np.linalg.cholesky(hand.cov_params())

    def totals(z):
        params = hand.params.to_numpy() + root @ z
        return df.w[df.step == 1].to_numpy() @ np.exp(
            rows @ np.array([params, params * [1, 1, 0, 0]]).T
        )

    def furthest(side):
        def averted(z):
            return side * np.diff(totals(1.96 * z / np.linalg.norm(z)))[0]

        return -side * scipy.optimize.minimize(averted, np.ones(4)).fun

    got = res.effect(50, cumulative=True).iloc[0]
    assert got.effect == pytest.approx(-np.diff(totals(np.zeros(4)))[0])
    ends = [furthest(-1), furthest(1)]
    assert_allclose([got.effect_lower, got.effect_upper], ends, atol=0.02 * np.ptp(ends))
    assert got.effect - got.effect_lower > 1.2 * (got.effect_upper - got.effect)
    slope = scipy.optimize.approx_fprime(np.zeros(4), lambda z: np.diff(totals(z))[0])
    assert got.effect_se == pytest.approx(np.linalg.norm(slope), rel=1e-4)
    ratio = res.effect(50, cumulative=True, exp=True).iloc[0]
    assert ratio.effect == pytest.approx(np.divide(*totals(np.zeros(4))))
    assert ratio.effect_pvalue == pytest.approx(got.effect_pvalue)


def test_a_sum_before_a_found_knot_allows_for_an_earlier_one():
    df = kinked(60)
    res = find_knots("y ~ hinge(x, find=1)", df.assign(y=df.y + 10 * np.sin(df.x**2)))
    knot, lower = res.knot_table()[["knot", "knot_lower"]].iloc[0]
    got = res.effect(knot - 1e-6, cumulative=True).iloc[0]
    assert df.x.between(lower, knot).any()
    assert got.effect == 0 and got.effect_lower < 0


def test_a_ratio_of_totals_ranges_over_the_fits_at_every_knot():
    """Totals that were linearised at the found knot alone would stop 12% of the range short."""
    x = np.linspace(0, 10, 60)
    events = np.random.default_rng(2).poisson(np.exp(1.5 - 0.25 * (x - 4).clip(0)))
    data = pd.DataFrame({"x": x, "events": events})
    res = find_knots("events ~ hinge(x, find=1)", data, smf.glm, family=POISSON)
    knot, lower, upper = res.knot_table()[["knot", "knot_lower", "knot_upper"]].iloc[0]
    sphere = np.random.default_rng(1).normal(size=(3, 4000))
    sphere /= np.linalg.norm(sphere, axis=0)

    def fit_at(place):
        return sm.GLM(events, np.column_stack([np.ones(60), x, (x - place).clip(0)]), POISSON).fit()

    cut_off = fit_at(lower).deviance
    ratios = []
    corners = x[(lower < x) & (x < upper)]
    for fit in map(fit_at, np.append(np.linspace(lower, upper, 60), corners)):
        radius = np.sqrt(max(cut_off - fit.deviance, 0))
        params = fit.params[:, None] + radius * np.linalg.cholesky(fit.cov_params()) @ sphere
        after = fit.model.exog[x >= knot]
        ratios += [*np.exp(after @ params).sum(0) / np.exp(after[:, :2] @ params[:2]).sum(0)]
    got = res.effect(10, cumulative=True, exp=True).iloc[0]
    ends = np.log([min(ratios), max(ratios)])
    assert_allclose(np.log([got.effect_lower, got.effect_upper]), ends, atol=0.03 * np.ptp(ends))


def test_binomial_rows_count_their_trials_and_logs_their_own_units(df):
    fit = smf.glm("wins + I(20 - wins) ~ hinge(x, 30)", df, family=sm.families.Binomial()).fit()
    after = df[df.x > 30]
    without = scipy.special.expit(fit.params.iloc[0] + fit.params.iloc[1] * after.x)
    got = PiecewiseResults(fit).effect(100, cumulative=True).effect
    assert_allclose(got, 20 * (fit.predict(after) - without).sum())
    res = ols("np.log10(y + 20) ~ hinge(x, 30)", df)
    without = 10 ** (res.params.Intercept + res.params["x.slope0"] * after.x)
    want = (10 ** res.predict(after) - without).sum()
    assert_allclose(res.effect(100, cumulative=True).effect, want)


@pytest.mark.parametrize("terms", ["segment(x, find=1)", "x + hinge(x, find=1, linear=False)"])
def test_a_found_height_has_the_error_of_nonlinear_least_squares(df, terms):
    def line(x, height, knot, before, after):
        return height + np.where(x < knot, before, after) * (x - knot)

    params, cov = scipy.optimize.curve_fit(line, df.x, df.y, [30, 30, 1, -0.5])
    table = find_knots(f"y ~ {terms}", df).knot_table()
    assert_allclose(table[["height", "height_se"]], [[params[0], np.sqrt(cov[0, 0])]], rtol=1e-4)
    same = find_knots("y ~ hinge(x, find=1)", df).knot_table()
    assert_allclose(table.filter(like="height"), same.filter(like="height"), rtol=1e-4)


def test_a_given_knot_s_height_stays_there_beside_a_found_one(df):
    res = find_knots("y ~ hinge(x, 70, find=1)", df)
    band = res.get_prediction(70).conf_int()
    assert_allclose(res.knot_table()[["height_lower", "height_upper"]][1:], band)


@pytest.mark.parametrize("options", [{"reference": 20}, {"baseline": 0}, {"cumulative": True}])
def test_found_knots_give_one_answer_in_either_basis(df, options):
    df["events"] += (3 * np.abs(df.z)).astype(int)
    hinged, segmented = (
        find_knots(f"events ~ {kind}(x, find=1) + {kind}(z, find=1)", df, smf.glm, family=POISSON)
        for kind in ("hinge", "segment")
    )
    got, want = (one["x"].effect([50, 90], **options) for one in (hinged, segmented))
    assert_allclose(got[PARTS], want[PARTS], rtol=0.01)
    assert list(got.effect_pvalue.notna()) == ["reference" in options] * 2


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::piecewise_formula.PiecewiseWarning")
def test_the_intervals_cover_after_a_search():
    def draw(rng, truth):
        x = np.linspace(0, 10, 60)
        return {"x": x, "y": rng.poisson(np.exp(truth(x)))}

    options = {"model": smf.glm, "family": POISSON}
    design = Design(Truth(2.5, (0.2, -0.15), (4.2,)), draw, options, to_mean=np.exp)
    for kind, (share, _) in design.coverage(150, kinds=Design.reported).items():
        assert 0.9 <= share <= 0.995, kind


@pytest.mark.parametrize(
    "options, words",
    [
        ({"reference": [1, 2]}, "one value of x"),
        ({"reference": np.nan}, "one value of x"),
        ({"reference": 1000}, "in or near the data"),
        ({"reference": "low"}, "write numbers"),
        ({"baseline": 2}, "from 0 to 1"),
        ({"baseline": 25.0}, "use reference="),
        ({"baseline": 0, "reference": 5}, "only one"),
        ({"cumulative": True, "reference": 5}, "only one"),
        ({"cumulative": "yes"}, "True, False"),
        ({"cumulative": True, "given": {"z": 1}}, "their own z"),
        ({"cumulative": True, "exp": True}, "negative"),
    ],
)
def test_bad_options_are_refused(df, options, words):
    with pytest.raises((ValueError, TypeError), match=words):
        ols("I(y - 50) ~ hinge(x, 30) + z", df).effect(50, **options)


def test_a_reference_may_lie_just_outside_the_data(df):
    res = ols("y ~ hinge(x, 30)", df)
    assert_allclose(res.effect(50, reference=-5).effect, res.predict(50) - res.predict(-5))


def test_no_places_give_no_rows(df):
    assert ols("y ~ hinge(x, 30)", df).effect([], cumulative=True).empty


def test_a_hazard_has_no_total(df):
    res = PiecewiseResults(smf.phreg("time ~ hinge(x, 30)", df, status=df.died).fit())
    with pytest.raises(ValueError, match="needs fitted means"):
        res.effect(50, cumulative=True)


def test_references_and_sums_in_dates(df):
    df["day"] = pd.Timestamp("2020-01-01") + pd.to_timedelta(df.x, "D")
    dated, plain = ols("y ~ hinge(day, '2020-01-31')", df), ols("y ~ hinge(x, 30)", df)
    got = dated.effect("2020-02-20", reference="2020-01-11")
    assert_allclose(got[PARTS], plain.effect(50, reference=10)[PARTS])
    assert got.reference[0] == pd.Timestamp("2020-01-11")
    assert_allclose(
        *(
            one[PARTS]
            for one in (
                dated.effect("2020-02-20", cumulative=True),
                plain.effect(50, cumulative=True),
            )
        )
    )
