"""Each small-sample correction of the inference, on a case that goes wrong without it."""

import numpy as np
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from covering import arma
from numpy.testing import assert_allclose
from samples import broken_line
from scipy import special, stats

from piecewise_formula import PiecewiseResults, find_knots
from piecewise_formula.arrays import orthonormal, residualize
from piecewise_formula.inference.autoregression import Autoregression, SerialFactor
from piecewise_formula.inference.dependence import Dependence
from piecewise_formula.inference.robust import RobustVariance

pytestmark = pytest.mark.filterwarnings("ignore::piecewise_formula.PiecewiseWarning")

ONE, AUTO = "y ~ segment(x, find=1)", "y ~ segment(x, find='auto')"
HAC = {"cov_type": "HAC", "cov_kwds": {"maxlags": 4}}


def ends(table, name):
    return table[[f"{name}_lower", f"{name}_upper"]].to_numpy()


def share(runs, happens):
    return np.mean([happens(np.random.default_rng([1, run])) for run in range(runs)], axis=0)


def trend(n):
    x = np.linspace(0, 1, n)
    return orthonormal(np.array([x**0, x, np.abs(x - 0.5), x > 0.5]))[0]


@pytest.mark.parametrize("resampled", [False, True])
def test_balanced_clusters_give_the_t_interval_of_their_own_slopes(resampled):
    rng, x, unit = np.random.default_rng(0), np.tile(np.arange(20.0), 6), np.arange(120) // 20
    y = 1000 * np.abs(x - 9.5) + rng.normal(size=6)[unit] * x + 1e-3 * rng.normal(size=120)
    options = {"cov_type": "cluster", "cov_kwds": {"groups": unit}}
    res = find_knots(ONE, {"x": x, "y": y}, fit_kwargs=options)
    slopes = [np.polyfit(x[:10], row[:10], 1)[0] for row in y.reshape(6, 20)]
    want = stats.ttest_1samp(slopes, 0).confidence_interval()
    got = ends((res.bootstrap(1999, rng=0) if resampled else res).segments(), "slope")[0]
    assert_allclose(np.ptp(got), np.ptp(want), rtol=0.06 if resampled else 0.01)


def test_serial_degrees_of_freedom_match_how_much_the_variance_varies():
    span = trend(150)

    def measured(rng):
        residual = residualize(arma(rng, 150, [0.5]), span)
        values, df = RobustVariance(span, residual, Dependence(True, lags=1)).dispersions(
            np.eye(4)[1:2]
        )
        return np.log(values[0]), special.polygamma(1, df[0] / 2)

    logs, implied = np.transpose([measured(np.random.default_rng(seed)) for seed in range(150)])
    assert np.median(implied) == pytest.approx(logs.var(), rel=0.3)


def test_unequal_variances_are_read_from_the_innovations():
    """Autocorrelated residuals would make that part far noisier than its df allow."""
    span = trend(200)
    at_start = span[:, :1].T / np.linalg.norm(span[:, 0])

    def part(rng):
        residual = residualize(arma(rng, 200, [0.85]), span)
        whole = RobustVariance(span, residual, Dependence(True, lags=1)).dispersions(at_start)
        serial = SerialFactor(span, residual, 1).factors(at_start)[0]
        return whole.values[0] / serial[0] / residual.var()

    assert np.std([part(np.random.default_rng(seed)) for seed in range(60)]) < 0.28


def test_fitted_columns_do_not_pass_for_a_higher_order():
    span = orthonormal(np.cos(np.pi * np.outer(range(8), np.linspace(0, 1, 60))))[0]

    def too_high(rng):
        return (
            len(Autoregression.by_moments(residualize(rng.normal(size=60), span), 4, 8).partials)
            > 1
        )

    assert share(300, too_high) < 0.08


def test_a_bootstrap_band_allows_for_its_bias_at_the_knot():
    """The reference is how far fits to data like these fall below the true peak."""
    data = broken_line(np.random.default_rng(2), 60, 0.25, [0.5])
    res = find_knots(ONE, data)
    peak = {"x": res.knots}
    height = res.predict(peak)[0]
    noise = np.random.default_rng(0).normal(0, np.sqrt(res.scale), (300, 60))
    refits = (find_knots(ONE, data.assign(y=res.fittedvalues + errors)) for errors in noise)
    shortfall = np.quantile([height - refit.predict(peak)[0] for refit in refits], 0.975)
    lower, upper = res.bootstrap(999, rng=0).get_prediction(peak).conf_int()[0] - height
    assert upper > 0.95 * shortfall and lower < -0.95 * shortfall


@pytest.mark.slow
def test_a_false_knot_does_not_hide_autocorrelation_from_the_test():
    def rejects(rng):
        data = {"x": np.arange(50), "y": arma(rng, 50, [0.8])}
        return find_knots(ONE, data, fit_kwargs=HAC).test_linearity().pvalue < 0.05

    assert share(150, rejects) < 0.08


@pytest.mark.slow
def test_shocks_that_last_over_periods_are_no_knots():
    time = np.tile(np.arange(60), 3)
    options = {"cov_type": "hac-groupsum", "cov_kwds": {"time": time, "maxlags": 3}}

    def false(rng):
        data = {"x": time, "y": arma(rng, 60, [0.7])[time] + 0.3 * rng.normal(size=180)}
        res = find_knots(AUTO, data, max_knots=1, fit_kwargs=options)
        return res.test_linearity().pvalue < 0.05, len(res.knots)

    assert share(60, false).max() < 0.15


def test_few_clusters_seldom_buy_a_knot():
    unit = np.arange(100) // 10
    options = {"cov_type": "cluster", "cov_kwds": {"groups": unit}}

    def false(rng):
        data = {"x": np.arange(100), "y": rng.normal(size=10)[unit] + 0.3 * rng.normal(size=100)}
        return len(find_knots(AUTO, data, max_knots=1, fit_kwargs=options).knots)

    assert share(100, false) < 0.08


def test_one_rare_event_at_the_edge_is_no_bend():
    x = np.linspace(0, 1, 200)
    y = np.random.default_rng(0).binomial(1, 1 / (1 + np.exp(5 - 6 * x)))
    y[0] = 1
    assert find_knots(ONE, {"x": x, "y": y}, smf.logit).test_linearity().pvalue > 0.01


def test_a_suspect_row_does_not_lower_the_price_of_other_knots():
    x = np.arange(25.0)

    def false(rng):
        return len(find_knots(AUTO, {"x": x, "y": 30 * (x == 0) + rng.normal(size=25)}).knots) > 0

    assert share(150, false) <= 0.06


def test_small_counts_are_not_taken_for_overdispersed():
    x = np.linspace(0, 1, 200)

    def said(rng):
        data = {"x": x, "y": rng.poisson(0.1 + 0 * x)}
        res = find_knots(AUTO, data, smf.glm, family=sm.families.Poisson(), max_knots=0)
        return "overdispersed" in res.summary().as_text()

    assert share(300, said) <= 0.02


def test_cox_intervals_have_the_partial_likelihood_s_own_curvature():
    rng, x = np.random.default_rng(0), np.linspace(0, 1, 400)
    data = {"x": x, "y": rng.exponential(np.exp(-25 * np.abs(x - 0.5)))}
    res = find_knots(ONE, data, smf.phreg)
    profiled, wald = (np.ptp(ends(res.segments(method=m), "slope"), axis=1) for m in (None, "wald"))
    assert_allclose(profiled, wald, rtol=0.1)


def test_a_neighbour_with_no_room_leaves_the_band_bounded():
    for seed in range(10):
        data = broken_line(np.random.default_rng(seed), 30, 0.3, [0.3, 0.7])
        band = find_knots("y ~ segment(x, find=2)", data).get_prediction().conf_int()
        assert np.ptp(band) < 3 * np.ptp(data.y)


def test_neighbours_move_by_the_true_loss_where_errors_are_correlated():
    rng, n = np.random.default_rng(4), 80
    sigma = 0.9 ** np.abs(np.subtract.outer(np.arange(n), np.arange(n)))
    data = broken_line(rng, n, 0, [0.35, 0.65])
    data["y"] += 0.07 * arma(rng, n, [0.9])
    res = find_knots("y ~ segment(x, find=2)", data, smf.gls, sigma=sigma)
    whitener = np.linalg.inv(np.linalg.cholesky(sigma))

    def loss(*knots):
        design = whitener @ np.column_stack(
            [data.x**0, data.x, *((data.x - k).clip(0) for k in knots)]
        )
        return np.linalg.lstsq(design, whitener @ data.y, rcond=None)[1][0]

    places, ratios = res.plot_profile().axes[0].lines[0].get_data()
    others = res.knots[1] + np.linspace(-0.1, 0.1, 81)
    for place, ratio in zip(places[ratios < 8], ratios[ratios < 8], strict=True):
        assert (
            ratio < (min(loss(place, other) for other in others) / loss(*res.knots) - 1) * 74 + 0.1
        )


def test_a_narrow_interval_between_candidates_is_resolved():
    x = np.arange(30.0)
    data = {"x": x, "y": np.abs(x - 17.5) + np.random.default_rng(5).normal(0, 0.002, 30)}
    on_grid, free = (find_knots(ONE, data, candidates=c) for c in ([10, 20], None))
    assert_allclose(
        ends(on_grid.knot_table(), "knot")[0, 0], ends(free.knot_table(), "knot")[0, 0], atol=2e-4
    )


def test_known_knots_keep_the_fit_s_own_intervals():
    data = broken_line(np.random.default_rng(6), 60, 0.2, [0.5])
    fit = smf.ols("y ~ segment(x, 0.5)", data).fit(**HAC)
    for res in (
        PiecewiseResults(fit),
        find_knots("y ~ segment(x, 0.5, find=0)", data, fit_kwargs=HAC),
    ):
        assert_allclose(ends(res.segments(), "slope"), fit.conf_int()[1:])


def test_a_wandering_series_still_has_a_level():
    data = broken_line(np.random.default_rng(0), 45, 0, [0.5])
    wander = 0.002 * np.random.default_rng(1).normal(size=45).cumsum().cumsum()
    res = find_knots(
        ONE, data.assign(y=10 * data.y + wander), fit_kwargs=HAC | {"cov_kwds": {"maxlags": 1}}
    )
    assert np.ptp(res.get_prediction().conf_int(), axis=1).max() < 25 * res.results.resid.std()
