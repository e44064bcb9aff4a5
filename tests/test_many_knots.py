"""Through find_knots: many knots, level shifts, the edges of the data, and random slopes."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from samples import rss
from scipy import optimize

from piecewise_formula import PiecewiseWarning, find_knots


def test_auto_goes_on_while_the_evidence_does():
    rng, x = np.random.default_rng(0), np.arange(800.0)
    knots = 40 * np.arange(1, 20) + rng.uniform(-8, 8, 19)
    y = np.interp(x, np.r_[0, knots, 800], 4 * (-1) ** np.arange(21)) + rng.normal(size=800)
    res = find_knots("y ~ segment(x, find='auto')", {"x": x, "y": y})
    table = res.knot_table()
    assert len(table) == 19 and res.results.ssr <= rss(x, y, knots)
    assert ((table.knot_lower < knots) & (knots < table.knot_upper)).sum() >= 16


@pytest.mark.parametrize("shifts", [[], [30], [20, 45, 52]])
def test_flat_all_chooses_the_number_of_level_shifts(shifts):
    x = np.arange(80)
    levels = 3 * (np.searchsorted(shifts, x, "right") % 2)
    data = pd.DataFrame({"x": x, "y": levels + np.random.default_rng(0).normal(0, 0.3, 80)})
    res = find_knots("y ~ segment(x, find='auto', jump=True, flat='all')", data)
    means = data.y.groupby(np.searchsorted(shifts, x, "right")).mean()
    assert list(res.knots) == shifts and not res.segments().slope.any()
    assert_allclose(res.segments().intercept, means)
    assert_allclose(smf.ols(res.formula, data).fit().params, res.results.params)
    assert (res.test_linearity().pvalue < 0.01) == bool(shifts) and res.summary() and res.plot()
    given = smf.ols(f"y ~ segment(x, {shifts}, jump=True, flat='all')", data).fit()
    assert_allclose(given.params, res.results.params)


def test_flat_all_needs_jumps(df):
    with pytest.raises(ValueError, match="jump=True"):
        find_knots("y ~ segment(x, find=1, flat='all')", df)


@pytest.mark.parametrize("side", ["first", "last"])
def test_a_flat_end_may_take_the_last_gap(side):
    dose = np.repeat([0.0, 50, 100, 150, 200], 4)
    y = 6 + 0.05 * np.minimum(dose, 175) + np.random.default_rng(0).normal(0, 0.1, 20)
    slope, intercept = np.polyfit(dose[:16], y[:16], 1)
    sign = 1 if side == "last" else -1
    formula, data = f"y ~ segment(x, find=1, flat={side!r})", {"x": sign * dose, "y": y}
    row = find_knots(formula, data).knot_table().iloc[0]
    assert sign * row.knot == pytest.approx((y[16:].mean() - intercept) / slope)
    assert row.knot_upper - row.knot_lower == pytest.approx(2 * 2.11 * row.knot_se, rel=0.05)
    with pytest.warns(PiecewiseWarning, match="min_size=2"):
        assert sign * find_knots(formula, data, min_size=2).knots == [150]


@pytest.mark.parametrize("closed", ["left", "right"])
@pytest.mark.parametrize("year", [2002, 2017])
def test_the_observed_grid_treats_both_ends_alike(year, closed):
    x = np.arange(2000.0, 2020)
    data = {"x": x, "y": 0.1 * np.abs(x - year) + np.random.default_rng(0).normal(0, 0.003, 20)}
    formula = f"y ~ segment(x, find=1, closed={closed!r})"
    assert list(find_knots(formula, data, candidates="observed", min_size=3).knots) == [year]


def subjects():
    rng, unit = np.random.default_rng(1), np.arange(240) // 8
    x = rng.uniform(0, 10, 240)
    level, slope, change = rng.normal([[0], [1], [-1.5]], [[1], [0.3], [0.8]], (3, 30))[:, unit]
    y = level + slope * x + change * np.maximum(x - 4.5, 0) + rng.normal(0, 0.3, 240)
    return pd.DataFrame({"x": x, "y": y, "unit": unit})


@pytest.mark.filterwarnings("ignore:.*(converge|boundary|Hessian|singular|Retrying)")
def test_each_subject_has_its_own_slopes_at_the_shared_knot():
    data, term = subjects(), "hinge(x, find=1)"
    options = {"groups": "unit", "re_formula": f"~{term}", "fit_kwargs": {"reml": False}}
    res = find_knots(f"y ~ {term}", data, smf.mixedlm, **options)

    def loss(knot):
        columns = data.assign(after=(data.x - knot).clip(0))
        model = smf.mixedlm("y ~ x + after", columns, groups="unit", re_formula="~x + after")
        return -2 * model.fit(reml=False, method="bfgs").llf

    best = optimize.minimize_scalar(loss, bounds=(4, 5), options={"xatol": 0.003})
    row = res.knot_table().iloc[0]
    assert -2 * res.results.llf <= best.fun + 0.01 and res.results.cov_re.shape == (3, 3)
    assert all(3.8 < loss(end) - best.fun < 5 for end in (row.knot_lower, row.knot_upper))
    assert row.slope_change_se == pytest.approx(0.8 / np.sqrt(30), rel=0.3)
    assert res.bootstrap(4, rng=0).knot_table().knot_se[0] < 0.3


@pytest.mark.filterwarnings("ignore:.*(converge|boundary|Hessian|singular|Retrying)")
def test_random_slopes_leave_the_term_s_interactions_out():
    options = {"groups": "unit", "re_formula": "~hinge(x, find=1)"}
    res = find_knots("y ~ hinge(x, find=1) * C(unit % 2)", subjects(), smf.mixedlm, **options)
    assert res.results.cov_re.shape == (3, 3) and abs(res.knots[0] - 4.5) < 0.2


@pytest.mark.parametrize(
    "arguments, words",
    [
        ({"re_formula": "~hinge(x, find=2)"}, "written as in its formula"),
        ({"re_formula": "~hinge(x, find=1):y"}, "term of its own"),
        ({"vc_formula": {"bend": "0 + hinge(x, find=1)"}}, "term of its own"),
    ],
)
def test_other_random_terms_with_find_are_refused(arguments, words):
    with pytest.raises(ValueError, match=words):
        find_knots("y ~ hinge(x, find=1)", subjects(), smf.mixedlm, groups="unit", **arguments)
