"""Lines through a point, against hand-built columns and a fine grid."""

import itertools

import numpy as np
import pandas as pd
import pytest
import scipy
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from samples import ols

from piecewise_formula import find_knots, hinge, segment

pytestmark = pytest.mark.filterwarnings("ignore::piecewise_formula.PiecewiseWarning")


def pinned_rss(data, knots, at, jump=False, first=True):
    def columns(x):
        lines = [np.maximum(x - knot, 0) for knot in knots] + [x] * first
        return np.array(lines + [1.0 * (x >= knot) for knot in knots if jump]).T

    design = columns(data.x.to_numpy()) - columns(np.array([at]))
    return np.sum((data.y - design @ np.linalg.lstsq(design, data.y, rcond=None)[0]) ** 2)


def wiggle(seed, n=16):
    rng = np.random.default_rng(seed)
    x = np.sort(rng.uniform(0, 10, n))
    return pd.DataFrame({"x": x, "y": np.sin(x + seed) + rng.normal(0, 0.3, n)}), rng.uniform(
        -1, 11
    )


@pytest.mark.parametrize("term", [hinge, segment])
@pytest.mark.parametrize("at", [0, 3, 5, 9])
def test_every_column_is_zero_there(term, at):
    plain = term(np.arange(10), [3, 6], jump=True)
    assert_allclose(term(np.arange(10), [3, 6], jump=True, zero_at=at), plain - plain[at])


def test_slopes_intercepts_and_the_formula(df):
    res = ols("I(y - 6) ~ 0 + segment(x, at=30, zero_at=90)", df)
    hand = smf.ols("I(y - 6) ~ 0 + I(left - 30) + I(right - 60)", df).fit()
    assert_allclose(res.segments()[["slope", "slope_se"]], np.transpose([hand.params, hand.bse]))
    assert_allclose(res.segments().intercept[1], -90 * hand.params.iloc[1])
    assert (
        res.predict(90)[0] == 0 and res.formula == "I(y - 6) ~ 0 + segment(x, at=[30], zero_at=90)"
    )
    step = smf.ols("I(y - 6) ~ 0 + I(left - 30) + I(right - 60) + I(1.0 * (x < 30))", df).fit()
    assert_allclose(res.test_continuity().pvalue, step.pvalues.iloc[-1])


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.parametrize("count, extra", [(1, ""), (2, ""), (1, "jump=True"), (1, "flat=0")])
def test_no_place_on_a_grid_fits_better(seed, count, extra):
    data, at = wiggle(seed)
    res = find_knots(f"y ~ 0 + segment(x, find={count}, zero_at={at}, {extra})", data)
    x = data.x.to_numpy()
    options = {"jump": "jump" in extra, "first": "flat" not in extra}
    grid = x[2:-1] if options["jump"] else np.linspace(x[1], x[-2], 300 // count**2)
    sets = [
        k for k in itertools.combinations(grid, count) if (np.diff(x.searchsorted(k)) > 1).all()
    ]
    assert res.ssr == pytest.approx(pinned_rss(data, res.knots, at, **options))
    assert res.ssr <= min(pinned_rss(data, knots, at, **options) for knots in sets) * (1 + 1e-9)


@pytest.mark.parametrize("kind", ["hinge", "segment"])
def test_five_found_knots_have_the_errors_of_nonlinear_least_squares(kind):
    rng = np.random.default_rng(0)
    x = np.linspace(0, 12, 1500)
    y = np.interp(x, np.arange(0, 13, 2), [1, -1, 1, -1, 1, -1, 1]) + rng.normal(0, 0.1, 1500)
    res = find_knots(f"y ~ 0 + {kind}(x, find=5, zero_at=7)", pd.DataFrame({"x": x, "y": y}))

    def line(x, *params):
        return globals()[kind](x, params[6:], zero_at=7) @ params[:6]

    params, cov = scipy.optimize.curve_fit(line, x, y, res.params.to_numpy())
    assert_allclose([res.params, res.bse], [params, np.sqrt(cov.diagonal())], rtol=0.01)
    widths = np.ptp(res.conf_int().to_numpy(), axis=1) / (2 * 1.96 * res.bse)
    assert_allclose([widths[:6].mean(), widths[6:].mean()], 1, rtol=0.1)
    assert_allclose(res.get_prediction(7).conf_int(), 0, atol=1e-12)


def test_a_date(df):
    df["day"] = pd.Timestamp("2020-01-01") + pd.to_timedelta(df.x, "D")
    res = find_knots("y ~ 0 + hinge(day, find=1, zero_at='2020-04-01')", df)
    assert_allclose(res.ssr, find_knots("y ~ 0 + hinge(x, find=1, zero_at=91)", df).ssr)
    assert_allclose(smf.ols(res.formula, df).fit().ssr, res.ssr)


def far_from_the_point(seed, n, n_knots):
    """A broken line that the data put nowhere near the point."""
    rng = np.random.default_rng(seed)
    x = rng.uniform(0, 10, n)
    at = rng.uniform(-1, 11)
    corners = np.r_[-1, np.sort(rng.uniform(1, 9, n_knots - seed % 3)), 11]
    y = np.interp(x, corners, rng.normal(0, 2, len(corners))) + rng.normal(0, 0.5, n)
    return pd.DataFrame({"x": x, "y": y}), at


@pytest.mark.parametrize(
    "seed, n, witness",
    [
        (1, 100, [6.603554, 6.832869, 6.922457]),
        (45, 100, [1.637713, 2.083862, 2.526896, 4.855867, 5.731307, 8.74289, 9.084586, 9.205361]),
        (71, 3000, [5.19275219, 8.463910332, 8.465306601, 8.468596029]),
    ],
)
def test_knots_gather_at_a_point_that_the_data_contradict(seed, n, witness):
    data, at = far_from_the_point(seed, n, len(witness))
    res = find_knots(f"y ~ 0 + segment(x, find={len(witness)}, zero_at={at})", data)
    assert res.ssr <= pinned_rss(data, witness, at) * (1 + 1e-6)
