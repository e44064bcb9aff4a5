"""Intervals after a search: against enumeration, and by small seeded simulations."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from covering import Design, Truth, arma
from numpy.testing import assert_allclose
from samples import broken_line, kinked, rss
from scipy import stats

from piecewise_formula import PiecewiseResults, find_knots
from piecewise_formula.inference import held

pytestmark = pytest.mark.filterwarnings("ignore::piecewise_formula.PiecewiseWarning")

ONE = "y ~ segment(x, find=1)"
HAC = {"cov_type": "HAC", "cov_kwds": {"maxlags": 4}}
COVARIANCES = [
    {},
    {"cov_type": "HC1"},
    HAC,
    {"cov_type": "cluster", "cov_kwds": {"groups": "unit"}},
]


def ends(table, name):
    return table[[f"{name}_lower", f"{name}_upper"]].to_numpy()


def test_every_quantity_ranges_over_the_fits_inside_the_cut_off():
    data = broken_line(np.random.default_rng(0), 40, 0.15, [0.4])
    res = find_knots("np.log(np.exp(y)) ~ segment(x, find=1)", data)
    cutoff = res.plot_profile().axes[0].lines[2].get_ydata()[0]
    variance, at = res.results.ssr / 36, np.array([0.1, 0.38, 0.45, 1.0])
    ranges = []
    for knot in np.linspace(0.1, 0.9, 801):
        room = cutoff - (rss(data.x, data.y, [knot]) - res.results.ssr) / variance
        if room > 0:
            fit = sm.OLS(data.y, np.c_[data.x**0, data.x, (data.x - knot).clip(0)]).fit()
            heights = np.c_[at**0, at, (at - knot).clip(0)]
            rows = np.vstack([heights, [0, 0, 1 - knot], [0, 1, 1 - knot], [0, 1, 1]])
            margins = np.sqrt(room * variance * np.diag(rows @ fit.normalized_cov_params @ rows.T))
            ranges += [rows @ fit.params - margins, rows @ fit.params + margins]
    want = np.c_[np.min(ranges, axis=0), np.max(ranges, axis=0)]
    got = [
        res.get_prediction({"x": at}).conf_int(),
        ends(res.effect(1), "effect"),
        np.log1p(res.average_percent_change().iloc[1:3].to_numpy() / 100),
        ends(res.segments(), "slope")[1],
    ]
    errors = np.abs(np.vstack(got) - want).max(axis=1) / np.ptp(want, axis=1)
    assert errors[2] < 0.03  # a height peaks where the knot passes its x, between two places
    assert np.delete(errors, 2).max() < 0.003


def test_two_knots_against_a_grid_of_both():
    data = broken_line(np.random.default_rng(1), 60, 0.1, [0.3, 0.7])
    res = find_knots("y ~ segment(x, find=2)", data)
    cutoff = np.mean([axes.lines[2].get_ydata()[0] for axes in res.plot_profile().axes])
    variance, slopes = res.results.ssr / 54, []
    for first in np.linspace(0.15, 0.45, 61):
        for second in np.linspace(0.55, 0.85, 61):
            room = cutoff - (rss(data.x, data.y, [first, second]) - res.results.ssr) / variance
            if room > 0:
                design = np.c_[
                    data.x**0,
                    data.x.clip(0, first),
                    data.x.clip(first, second),
                    data.x.clip(second),
                ]
                cov = np.linalg.inv(design.T @ design)
                margins = np.sqrt(room * variance * cov.diagonal())
                slopes += [cov @ design.T @ data.y + side * margins for side in (-1, 1)]
    want = np.c_[np.min(slopes, axis=0), np.max(slopes, axis=0)][1:]
    beyond = (ends(res.segments(), "slope") - want) * [-1, 1] / np.ptp(want, axis=1)[:, None]
    assert beyond.min() > -0.01 and beyond.max() < 0.15  # the other knot is taken as linear


@pytest.mark.parametrize("closed", ["left", "right"])
@pytest.mark.parametrize("n, size", [(100, 1.5), (3000, 0.7)])
def test_a_jump_s_interval_holds_every_gap_inside_the_cut_off(closed, n, size):
    x = np.arange(float(n))
    y = size * (x > 0.4 * n) + np.random.default_rng(2).normal(size=n)
    res = find_knots(
        f"y ~ segment(x, find=1, jump=True, flat=[0, 1], closed='{closed}')", {"x": x, "y": y}
    )
    losses = np.array([np.var(y[:k]) * k + np.var(y[k:]) * (n - k) for k in range(1, n)])
    ratios = (losses - losses.min()) / (losses.min() / (n - 3))
    gaps = np.flatnonzero(ratios <= 2 * stats.f.ppf(np.sqrt(0.95), 2, n - 3))
    assert list(ends(res.knot_table(), "knot")[0]) == [gaps[0], gaps[-1] + 1]


@pytest.mark.parametrize("count", [1, 2])
@pytest.mark.parametrize("options", COVARIANCES)
def test_the_band_has_no_step_at_a_knot(count, options):
    data = broken_line(np.random.default_rng(3), 100, 0.15, [0.3, 0.7][:count]).assign(
        unit=np.arange(100) % 25
    )
    res = find_knots(f"y ~ hinge(x, find={count})", data, fit_kwargs=options)
    before, after = (
        res.get_prediction({"x": res.knots + side}).conf_int() for side in (-1e-7, 1e-7)
    )
    assert_allclose(before, after, atol=1e-5)


@pytest.mark.parametrize("options", COVARIANCES)
@pytest.mark.parametrize("seed", range(3))
def test_an_interval_reaches_zero_at_the_level_of_its_p_value(options, seed):
    data = broken_line(np.random.default_rng(seed), 60, 0.35, [0.5]).assign(unit=np.arange(60) % 20)
    res = find_knots(ONE, data, fit_kwargs=options)
    for segment, pvalue in enumerate(res.segments().slope_pvalue):
        wider, narrower = (
            ends(res.segments(pvalue * share), "slope")[segment] for share in (0.98, 1.02)
        )
        assert wider[0] <= 0 <= wider[1] and not narrower[0] <= 0 <= narrower[1]


def test_an_interval_goes_on_where_the_fit_is_as_good():
    x = np.repeat([0.0, 50, 100, 150, 200], 4)
    data = {"x": x, "y": 6 + 0.05 * np.minimum(x, 30) + np.random.default_rng(0).normal(0, 0.1, 20)}
    res = find_knots("y ~ segment(x, find=1, flat='last')", data)
    assert res.knot_table().knot_lower[0] == 0 and res.segments().slope_upper[0] == np.inf
    assert 0.02 < res.segments().slope_lower[0] < 0.03
    bounded = find_knots("y ~ segment(x, find=1, flat='last')", data, bounds=(25, None))
    assert bounded.knot_table().knot_lower[0] == 25 and bounded.segments().slope_upper[0] < 0.08


def test_candidates_and_min_size_restrict_only_the_estimate():
    x = np.arange(25.0)
    data = {"x": x, "y": np.abs(x - 17.5) + np.random.default_rng(4).normal(0, 0.05, 25)}
    free = find_knots(ONE, data)
    on_grid = find_knots(ONE, data, candidates="observed", min_size=3)
    lower, upper = ends(free.knot_table(), "knot")[0]
    assert_allclose(
        ends(on_grid.knot_table(), "knot")[0],
        [min(lower, *on_grid.knots), max(upper, *on_grid.knots)],
        atol=0.01,
    )
    assert find_knots(ONE, data, min_size=10).knot_table().knot_upper[0] > 17.5


def test_clear_overdispersion_is_allowed_for_unless_a_scale_is_given():
    def search(response, **options):
        family = sm.families.Poisson()
        return find_knots(
            f"{response} ~ segment(x, find=1)", kinked(), smf.glm, family=family, fit_kwargs=options
        )

    default, estimated, fixed = (
        search("spread"),
        search("spread", scale="X2"),
        search("spread", scale=1.0),
    )
    columns = ["slope_se", "slope_lower", "slope_upper"]
    assert_allclose(default.segments()[columns], estimated.segments()[columns], rtol=1e-3)
    assert_allclose(
        default.segments(method="wald")[columns], fixed.segments(method="wald")[columns], rtol=1e-4
    )
    assert (fixed.segments().slope_se < default.segments().slope_se / 1.5).all()
    said = [
        "overdispersed" in one.summary().as_text()
        for one in (default, estimated, fixed, search("events"))
    ]
    assert said == [True, False, False, False]


def test_a_straight_line_that_was_chosen_gets_the_robust_interval_too():
    data = {"x": np.arange(100), "y": arma(np.random.default_rng(5), 100, [0.7])}
    res = find_knots("y ~ segment(x, find='auto')", data, fit_kwargs=HAC)
    widths = [np.ptp(ends(res.segments(method=method), "slope")) for method in (None, "wald")]
    assert len(res.knots) == 0 and widths[0] > 1.3 * widths[1]


def test_hac_needs_dates_in_order():
    data = kinked().assign(day=pd.date_range("2020-01-01", periods=200))
    formula, shuffled = "y ~ hinge(day, find=1)", data.sample(frac=1, random_state=0)
    with pytest.raises(ValueError, match="sort"):
        find_knots(formula, shuffled, fit_kwargs=HAC)
    with pytest.raises(ValueError, match="sort"):
        PiecewiseResults(smf.ols("y ~ hinge(day, '2020-03-01')", shuffled).fit(**HAC))
    for ordered in (data, data[::-1], pd.concat([data, data.assign(y=data.y + data.z)])):
        assert len(find_knots(formula, ordered, fit_kwargs=HAC).knots) == 1


@pytest.mark.parametrize("options", COVARIANCES)
def test_memory_is_linear_in_the_rows(options):
    def peak(n):
        res = find_knots(ONE, kinked(n), fit_kwargs=options)
        tracemalloc.start()
        res.get_prediction().conf_int()
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return most

    assert peak(40_000) < 5 * peak(10_000) < 5 * 8 * 10_000**2 / 4


@pytest.mark.parametrize("rows", [7, 13])
def test_the_bootstrap_refuses_data_that_are_too_few(rows):
    with pytest.raises(ValueError, match="too few"):
        find_knots(ONE, broken_line(np.random.default_rng(0), rows, 0.1, [0.5])).bootstrap()


def test_the_bootstrap_resamples_a_jump_s_place():
    x = np.arange(80.0)
    data = {"x": x, "y": 1.5 * (x >= 30) + np.random.default_rng(6).normal(size=80)}
    res = find_knots("y ~ segment(x, find=1, jump=True, flat=[0, 1])", data)
    lower, upper = ends(res.bootstrap(199, rng=0).knot_table(), "knot")[0]
    assert lower < 29.5 < upper and upper - lower > 2


# Calibrations. Each test fails with its correction switched off.


@pytest.mark.parametrize("noise, least, most", [(0.002, 1, 1.02), (0.4, 1.15, 1.9)])
def test_the_cut_off_rises_as_the_bend_gets_weak(noise, least, most):
    """The reference is the 95% point of the true likelihood ratio, from data like the fit."""
    rng = np.random.default_rng(7)
    data = broken_line(rng, 60, noise, [0.5])
    res = find_knots(ONE, data)
    cutoff = res.plot_profile().axes[0].lines[2].get_ydata()[0]
    assert least <= cutoff / stats.f.ppf(0.95, 1, 56) <= most

    sd, knot, ratios = np.sqrt(res.results.ssr / 56), res.knots[0], []
    for _ in range(300):
        y = res.results.fittedvalues.to_numpy() + rng.normal(0, sd, 60)
        best = find_knots(ONE, {"x": data.x, "y": y}).results.ssr
        ratios.append((rss(data.x, y, [knot]) - best) / best * 56)
    assert 0.925 <= np.mean(np.less(ratios, cutoff)) <= 0.975


def evenly(n, errors):
    def draw(rng, truth):
        x = np.linspace(0, 1, n)
        return {"x": x, "y": truth(x) + errors(rng, x), "unit": np.arange(n) * 12 // n}

    return draw


def few_clusters(rng, x):
    return 0.08 * (rng.normal(size=12).repeat(len(x) // 12) + rng.normal(size=len(x)))


BEND = Truth(1, (1, -1), (0.4,))
SIMULATED = {
    "weak": Design(BEND, evenly(40, lambda rng, x: rng.normal(0, 0.3, 40))),
    "unequal": Design(
        BEND,
        evenly(40, lambda rng, x: rng.normal(0, 0.02 + 0.3 * x**3)),
        {"fit_kwargs": COVARIANCES[1]},
    ),
    "serial": Design(
        BEND, evenly(60, lambda rng, x: 0.05 * arma(rng, 60, [0.7])), {"fit_kwargs": HAC}
    ),
    "clusters": Design(BEND, evenly(96, few_clusters), {"fit_kwargs": COVARIANCES[3]}),
    "jump": Design(
        Truth(0, (0, 0), (0.405,), 1.2), evenly(100, lambda rng, x: rng.normal(size=100))
    ),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", SIMULATED)
def test_intervals_cover(name):
    shares = [share for share, _ in SIMULATED[name].coverage(200).values()]
    assert min(shares) >= 0.9 and 0.93 <= np.mean(shares) <= 0.985, shares


def test_a_line_with_a_found_jump_has_a_higher_cut_off():
    x = np.arange(60.0)
    data = {"x": x, "y": 20 * (x >= 25) + np.random.default_rng(8).normal(size=60)}
    table = find_knots("y ~ segment(x, find=1, jump=True, flat=[0, 1])", data).knot_table()
    assert np.ptp(ends(table, "jump")) / 2 == pytest.approx(
        np.sqrt(1.3) * stats.t.ppf(0.975, 57) * table.jump_se[0]
    )


@pytest.mark.parametrize("options", [HAC, COVARIANCES[3]])
def test_the_bootstrap_is_as_wide_as_the_corrected_variance_says(options):
    data = pd.DataFrame(SIMULATED["clusters"].draw(np.random.default_rng(9), BEND))
    res = find_knots(
        ONE, data.assign(y=BEND(data.x) + (data.y - BEND(data.x)) / 50), fit_kwargs=options
    )
    resampled, profiled = (
        np.ptp(ends(one.segments(), "slope"), axis=1) for one in (res.bootstrap(999, rng=0), res)
    )
    assert_allclose(resampled, profiled, rtol=0.15)


@pytest.mark.parametrize(
    "term, model",
    [
        ("hinge(x, find=5)", smf.ols),
        ("segment(x, find=5) * g", smf.ols),
        ("segment(x, [0.55], find=5, flat='last')", smf.ols),
        ("segment(x, find=5) + g", smf.glm),
        ("hinge(x, find=5, jump=True)", smf.ols),
    ],
)
def test_among_many_knots_each_is_traced_with_its_neighbours_alone(term, model, monkeypatch):
    """The reference is the same profile with every knot in every window."""
    rng = np.random.default_rng(10)
    data = broken_line(rng, 600, 0.015, [0.15, 0.3, 0.48, 0.65, 0.85], rng.random(600))
    data["y"] += ("flat" in term) * (data.x - 0.85).clip(0) + (
        "jump" in term
    ) * 0.1 * np.searchsorted([0.15, 0.3, 0.48, 0.65, 0.85], data.x)
    data["g"] = rng.choice(["a", "b"], 600)

    def intervals():
        res = find_knots(f"y ~ {term}", data, model)
        band = res.get_prediction(data[:20]).conf_int()
        return np.vstack([ends(res.knot_table(), "knot"), ends(res.segments(), "slope"), band])

    got = intervals()
    monkeypatch.setattr(held, "_NEIGHBOURS", 9)
    want = intervals()
    assert not (np.abs(got - want) > 0.06 * np.ptp(want, axis=1)[:, None]).any()


@pytest.mark.parametrize("term", ["hinge", "segment"])
def test_two_knots_that_could_be_a_step_leave_the_slope_between_them_unbounded(term):
    x = np.arange(40.0)
    y = 5 * np.clip(x - 19.5, 0, 1) + np.random.default_rng(0).normal(0, 0.1, 40)
    res = find_knots(f"y ~ {term}(x, find=2)", {"x": x, "y": y})
    assert np.isinf(ends(res.segments(), "slope")).tolist() == [[0, 0], [0, 1], [0, 0]]
    assert np.isinf(ends(res.knot_table(), "slope_change")).tolist() == [[0, 1], [1, 0]]
    assert np.isfinite(res.get_prediction().conf_int()).all()


def test_a_trace_of_refits_fills_in_where_the_interval_lies():
    rng = np.random.default_rng(4)
    x = rng.uniform(0, 10, 200)
    data = pd.DataFrame({"x": x, "y": rng.poisson(np.exp(2 + 0.2 * np.minimum(x, 4)))})
    res = find_knots(ONE, data, smf.poisson)
    cutoff = res.plot_profile().axes[0].lines[2].get_ydata()[0]
    slopes = []
    for knot in np.linspace(*ends(res.knot_table(), "knot")[0], 40):
        fit = sm.Poisson(data.y, np.c_[x**0, x.clip(None, knot), (x - knot).clip(0)]).fit(disp=0)
        room = max(cutoff - 2 * (res.llf - fit.llf), 0)
        slopes += [fit.params[1:] + side * np.sqrt(room) * fit.bse[1:] for side in (-1, 1)]
    want = np.c_[np.min(slopes, axis=0), np.max(slopes, axis=0)]
    assert_allclose((ends(res.segments(), "slope") - want) / np.diff(want), 0, atol=0.005)


def test_a_trace_of_few_values_has_the_corner_at_each():
    data = broken_line(np.random.default_rng(0), 30, 0.05, [0.4])
    traced = find_knots(ONE, data)._uncertainty.profile.profiles.traces(0)[0].fits.places
    assert np.isin(data.x[1:-1], traced).all()
