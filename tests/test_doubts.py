"""Warnings are true and rare, and one row cannot buy a knot."""

import warnings

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from covering import arma
from numpy.testing import assert_allclose
from samples import broken_line, kinked, ols

from piecewise_formula import PiecewiseWarning, find_knots

ONE, AUTO = "y ~ segment(x, find=1)", "y ~ segment(x, find='auto')"


def doubts(*args, **options):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        find_knots(*args, **options)
    return [str(one.message) for one in caught]


@pytest.mark.parametrize(
    "options", [{}, {"min_size": 3}, {"min_size": 3, "candidates": "observed"}]
)
@pytest.mark.parametrize("noise", [0, 0.02])
def test_a_knot_on_the_limit_is_no_doubt_if_it_belongs_there(options, noise):
    x = np.arange(12.0)
    y = np.abs(x - 9) + np.random.default_rng(1).normal(0, noise, 12)
    assert not doubts(ONE, {"x": x, "y": y}, **options)
    assert not doubts(ONE, {"x": x, "y": y}, bounds=(2, 9))


def test_sound_searches_seldom_warn():
    rng = np.random.default_rng(0)
    assert sum(bool(doubts(ONE, broken_line(rng, 50, 0.1, [0.5]))) for _ in range(100)) <= 2


@pytest.mark.parametrize("formula", [ONE, AUTO])
def test_autocorrelation_is_seen_along_x_and_along_the_rows(formula):
    rng = np.random.default_rng(0)
    data = broken_line(rng, 200, 0, [0.5])
    errors = 0.05 * arma(rng, 200, [0.6])
    shuffled = data.sample(frac=1, random_state=0)
    (by_x,) = doubts(formula, data.assign(y=data.y + errors).loc[shuffled.index])
    (by_rows,) = doubts(formula, shuffled.assign(y=shuffled.y + errors))
    assert "along x" in by_x and "along the rows" in by_rows and "HAC" in by_rows


@pytest.mark.parametrize("row", [0, 17, 39])
@pytest.mark.parametrize("counts", [False, True])
def test_one_row_cannot_buy_a_knot(row, counts):
    x, false = np.arange(40.0), 0
    options = {"model": smf.glm, "family": sm.families.Poisson()} if counts else {}
    for seed in range(10 if counts else 40):
        y = np.random.default_rng(seed).poisson(100 + x) + 100 * (x == row)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            res = find_knots(AUTO, {"x": x, "y": y}, max_knots=3, **options)
        false += len(res.knots) > 0
        assert res.selection.criterion.idxmin() == len(res.knots)
    assert false <= (1 if counts else 3)
    assert row == 17 or "single row" in res.summary().as_text()


def test_three_rows_can():
    x = np.arange(40.0)
    y = 4 * np.maximum(x - 36, 0) + np.random.default_rng(0).normal(size=40)
    assert_allclose(find_knots(AUTO, {"x": x, "y": y}).knots, [36], atol=1)


@pytest.mark.filterwarnings("ignore::piecewise_formula.PiecewiseWarning")
def test_the_summary_names_a_rival_count():
    for noise, has_rival in [(0.01, False), (0.45, True)]:
        res = find_knots(AUTO, broken_line(np.random.default_rng(3), 200, noise, [0.5]))
        assert (res.selection.criterion < 6).sum() - 1 == has_rival
        assert ("would also support" in res.summary().as_text()) == has_rival


def test_a_known_step_beside_found_knots_is_the_only_jump():
    rng, x = np.random.default_rng(0), np.arange(40.0)
    y = np.abs(x - 10) - 2 * np.maximum(x - 30, 0) + 3 * (x > 20.5) + 0.3 * rng.normal(size=40)
    formula = "y ~ segment(x, find=2) + segment(x, at=20.5, jump=True, flat=[0, 1])"
    table = find_knots(formula, {"x": x, "y": y}).knot_table()
    assert (
        list(table.jump != 0)
        == list(table.jump_se > 0)
        == list(table.knot_se.isna())
        == [False, True, False]
    )


def test_a_knot_that_is_confounded_with_a_step_still_has_its_trends():
    x = np.arange(40.0)
    y = np.abs(x - 19.5) + 3 * (x >= 20) + np.random.default_rng(1).normal(0, 0.1, 40)
    data = pd.DataFrame({"x": x, "y": y, "after": 1.0 * (x >= 20)})
    with pytest.warns(PiecewiseWarning, match="confounded"):
        res = find_knots(ONE + " + after", data, bounds=(19.2, 19.8))
    assert_allclose(
        res.segments().slope, ols("y ~ segment(x, 20, jump=True)", data).segments().slope
    )
    assert np.isfinite(res.segments().slope_upper).all() and res.knot_table().knot_se.isna().all()
    assert np.isfinite(res.plot().axes[0].lines[0].get_ydata()).all()


def test_a_robust_variance_that_vanishes_is_no_certainty():
    data = kinked(12)
    with pytest.warns(PiecewiseWarning, match="zero or negative"):
        table = ols("y ~ segment(x, 90, jump=True)", data, cov_type="HC0").segments()
    assert list(table.slope_se.isna()) == list(table.slope_pvalue.isna()) == [False, True]


def test_nor_is_one_that_is_negative():
    rng, rows = np.random.default_rng(0), np.arange(60)
    keywords = {"groups": np.c_[rows % 6, rows // 10]}
    fits = [
        smf.ols("y ~ segment(x, 0.6)", broken_line(rng, 60, 0.3, [0.6])).fit(
            cov_type="cluster", cov_kwds=keywords
        )
        for _ in range(30)
    ]
    fit = next(fit for fit in fits if np.diag(fit.cov_params())[1] < 0)
    with pytest.warns(PiecewiseWarning, match="zero or negative"):
        assert (
            ols(fit.model.formula, fit.model.data.frame, cov_type="cluster", cov_kwds=keywords)
            .segments()
            .iloc[0][["slope_se", "slope_pvalue"]]
            .isna()
            .all()
        )


def test_cases_listed_before_controls_are_no_time_series():
    df = kinked(1000).sort_values("hit")
    assert len(find_knots("hit ~ hinge(x, find=1)", df, smf.logit).knots) == 1
