"""Lines of a required shape, against enumeration and general-purpose optimisers."""

import itertools

import numpy as np
import pandas as pd
import pytest
import scipy
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose

from piecewise_formula import find_knots, smooth
from piecewise_formula.objectives.cone import project

pytestmark = pytest.mark.filterwarnings("ignore::piecewise_formula.PiecewiseWarning")


def wave(seed, n=24, noise=0.3):
    rng = np.random.default_rng(seed)
    x = np.sort(rng.uniform(0, 10, n))
    mean = np.sin(rng.uniform(0.5, 1.2) * x + seed) + rng.normal(0, 0.15) * x
    return pd.DataFrame({"x": x, "y": mean + rng.normal(0, noise, n), "z": rng.normal(size=n)})


def pieces(x, knots):
    """A column for each segment's slope."""
    edges = np.r_[x.min(), knots, x.max()]
    return np.clip(x[:, None], edges[:-1], edges[1:]) - edges[:-1]


def shaped_rss(data, knots, shape, jump=False):
    """By columns whose coefficients the shape keeps at 0 or above."""
    x = data.x.to_numpy()
    free = [np.ones(len(x))] + [x] * (shape in ("convex", "concave"))
    hinges = np.maximum(x[:, None] - np.array(knots), 0)
    rising = np.hstack([pieces(x, knots), x[:, None] >= np.array(knots if jump else [])])
    bounded = {
        "increasing": rising,
        "decreasing": -rising,
        "convex": hinges,
        "concave": -hinges,
        ("increasing", "concave"): np.minimum(x[:, None], np.append(knots, np.inf)),
    }[shape]
    span = np.linalg.qr(np.transpose(free))[0]
    left = np.column_stack([bounded, data.y])
    left = left - span @ (span.T @ left)
    return scipy.optimize.nnls(left[:, :-1], left[:, -1])[1] ** 2


def least_on_a_grid(data, count, shape, jump=False):
    x = data.x.to_numpy()
    between = np.interp(np.arange(1, len(x) - 2, (0.1, 0.34, 1)[count - 1]), range(len(x)), x)
    grid = x[2:-1] if jump else between
    sets = (
        k for k in itertools.combinations(grid, count) if (np.diff(x.searchsorted(k)) > 1).all()
    )
    return min(shaped_rss(data, knots, shape, jump) for knots in sets)


SHAPES = ["increasing", "decreasing", "convex", "concave", ("increasing", "concave")]


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("count", [1, 2, 3])
@pytest.mark.parametrize("shape", SHAPES)
def test_no_shaped_fit_on_a_grid_is_better(shape, count, seed):
    data = wave(seed)
    res = find_knots(f"y ~ hinge(x, find={count}, shape={shape!r})", data)
    assert res.ssr <= least_on_a_grid(data, count, shape) * (1 + 1e-8)
    assert res.ssr == pytest.approx(shaped_rss(data, res.knots, shape))
    assert_allclose(smf.ols(res.formula, data).fit().fittedvalues, res.predict(data), atol=1e-9)


@pytest.mark.parametrize("seed", range(10))
def test_jumps_rise_with_the_line(seed):
    data = wave(seed)
    res = find_knots("y ~ segment(x, find=2, jump=True, shape='increasing')", data)
    assert res.ssr <= least_on_a_grid(data, 2, "increasing", jump=True) * (1 + 1e-8)
    assert (np.diff(res.predict(np.linspace(0, 10, 500))) >= -1e-12).all()
    assert_allclose(smf.ols(res.formula, data).fit().fittedvalues, res.predict(data), atol=1e-9)


def test_one_jump_is_held_and_another_is_not():
    x = np.arange(30.0)
    y = np.where(x < 10, x, 2 * x - 18) + 9 * (x >= 20) + np.sin(x**2)
    data = pd.DataFrame({"x": x, "y": y})
    res = find_knots("y ~ hinge(x, [10, 20], find=0, jump=True, shape='increasing')", data)
    assert res.ssr == pytest.approx(shaped_rss(data, [10, 20], "increasing", jump=True))
    assert res.knot_table().jump[0] == 0 < res.knot_table().jump[1]
    assert_allclose(smf.ols(res.formula, data).fit().ssr, res.ssr)
    assert "the jump at x = 10" in " ".join(res.summary().notes)


def test_a_held_slope_has_no_error_but_an_interval():
    data = wave(1, 60).assign(y=lambda d: abs(d.x - 3) + d.z / 2)
    first = find_knots("y ~ segment(x, find=1, shape='increasing')", data).segments().iloc[0]
    assert first.slope == first.slope_se == first.slope_lower == 0 < first.slope_upper


@pytest.mark.parametrize("seed", range(4))
def test_a_glm_has_the_least_deviance_of_any_rising_line(seed):
    data = wave(seed, 60)
    data["y"] = np.random.default_rng(seed).poisson(np.exp(2 + data.y / 2))
    design = np.column_stack([np.ones(60), data.z, pieces(data.x.to_numpy(), [3, 5, 7])])
    family = sm.families.Poisson()
    best = scipy.optimize.minimize(
        lambda params: family.deviance(data.y, np.exp(design @ params)),
        np.eye(6)[0] * 2,
        bounds=[(None, None)] * 2 + [(0, None)] * 4,
        tol=1e-13,
    )
    formula = "y ~ z + segment(x, [3, 5, 7], find=0, shape='increasing')"
    res = find_knots(formula, data, smf.glm, family=family)
    assert res.deviance == pytest.approx(best.fun, rel=1e-7)
    assert_allclose(smf.glm(res.formula, data, family=family).fit().deviance, res.deviance)


@pytest.mark.parametrize("seed", [1, 2, 3, 6])
def test_intervals_range_over_the_rising_fits_inside_the_cut_off(seed):
    data = wave(seed, 60, 1).assign(y=lambda d: d.y + 0.3 * d.x)
    res = find_knots("y ~ segment(x, [3, 6], find=0, shape='increasing')", data)
    design = np.column_stack([np.ones(60), pieces(data.x.to_numpy(), res.knots)])
    limit = res.ssr * (1 + scipy.stats.t.ppf(0.975, res.df_resid) ** 2 / res.df_resid)
    inside = {"type": "ineq", "fun": lambda params: limit - np.sum((data.y - design @ params) ** 2)}
    start = np.linalg.lstsq(design, res.fittedvalues, rcond=None)[0]
    bounds = [(None, None)] + [(0, None)] * (len(start) - 1)

    def ends(row):
        options = {"bounds": bounds, "constraints": inside, "tol": 1e-12}
        return [
            s * scipy.optimize.minimize(lambda p, s=s: s * row @ p, start, **options).fun
            for s in (1, -1)
        ]

    slopes = res.segments()[["slope_lower", "slope_upper"]]
    assert_allclose(slopes, list(map(ends, np.eye(len(start))[1:])), atol=1e-5)
    assert_allclose(
        res.get_prediction(data[::20]).conf_int(), list(map(ends, design[::20])), atol=1e-5
    )


def test_a_found_knot_s_interval_is_that_of_the_rising_fits():
    data = wave(1, 80).assign(y=lambda d: np.maximum(d.x - 4, (4 - d.x) / 3) + d.z / 2)
    res = find_knots("y ~ segment(x, find=1, shape='increasing')", data)
    *_, cutoff = res.plot_profile().axes[0].lines
    ends = res.knot_table()[["knot_lower", "knot_upper"]].iloc[0]
    ratios = [(shaped_rss(data, [end], "increasing") - res.ssr) / res.scale for end in ends]
    assert_allclose(ratios, cutoff.get_ydata(), rtol=0.05)
    assert res.segments().slope[0] == 0


def test_a_shape_that_the_data_contradict_leaves_a_level_line():
    data = wave(0, 40).assign(y=lambda d: -d.x + d.z / 10)
    res = find_knots("y ~ hinge(x, find=1, shape='increasing')", data)
    assert_allclose(res.predict(data), data.y.mean())
    assert len(res.knots) == 0 == res.segments().slope_lower[0]
    notes = " ".join(res.summary().notes)
    assert "the slope of segment 0" in notes and "not bend at 1" in notes


def test_a_shape_that_the_data_have_changes_nothing(df):
    free = find_knots("y ~ hinge(x, find=1)", df)
    res = find_knots("y ~ hinge(x, find=1, shape='concave')", df)
    assert res.formula == free.formula
    assert_allclose(res.conf_int(), free.conf_int(), atol=1e-5)


def test_a_building_s_heating_and_cooling():
    rng = np.random.default_rng(0)
    outside = rng.uniform(-5, 35, 300)
    load = 20 + 2 * np.maximum(12 - outside, 0) + 3 * np.maximum(outside - 22, 0)
    data = pd.DataFrame({"t": outside, "load": load + rng.normal(0, 2, 300)})
    res = find_knots("load ~ segment(t, find=2, flat=1, shape='convex')", data)
    assert_allclose(res.knots, [12, 22], atol=0.5)
    assert_allclose(res.knot_table().height, 20, atol=0.6)


def test_the_bootstrap_keeps_the_shape():
    data = wave(1, 60).assign(y=lambda d: abs(d.x - 3) + d.z / 2)
    for count in (0, 1):
        formula = f"y ~ segment(x, {[3] * (1 - count)}, find={count}, shape='increasing')"
        table = find_knots(formula, data).bootstrap(30, rng=0).segments()
        assert table.slope[0] == table.slope_lower[0] == 0 < table.slope_lower[1]


@pytest.mark.parametrize("penalty", ["ridge", "lasso"])
@pytest.mark.parametrize("shape", ["increasing", "convex"])
def test_a_smoother_minimises_its_penalised_loss_within_the_shape(shape, penalty):
    data = wave(3, 80).assign(y=lambda d: d.y + 0.03 * d.x**2)
    knots = np.arange(1.0, 10)
    design = np.column_stack(
        [np.ones(80), data.x, np.maximum(data.x.to_numpy()[:, None] - knots, 0)]
    )

    def loss(split):  # each change is a positive part less a negative one
        changes = split[2:11] - split[11:]
        cost = changes @ changes / 2 if penalty == "ridge" else split[2:].sum()
        return np.mean((data.y - design @ np.append(split[:2], changes)) ** 2) / 2 + 0.01 * cost

    def inequalities(split):
        changes = split[2:11] - split[11:]
        return changes if shape == "convex" else np.cumsum(np.append(split[1], changes))

    best = scipy.optimize.minimize(
        loss,
        np.zeros(20),
        bounds=[(None, None)] * 2 + [(0, None)] * 18,
        constraints={"type": "ineq", "fun": inequalities},
        tol=1e-14,
        options={"maxiter": 500},
    ).x
    res = smooth(f"y ~ hinge(x, {knots.tolist()}, shape={shape!r})", data, penalty, strength=0.01)
    assert_allclose(
        res.predict(data), design @ np.append(best[:2], best[2:11] - best[11:]), atol=1e-3
    )
    again = smooth(res.formula, data, penalty, strength=res.strength)
    assert_allclose(again.predict(data), res.predict(data), atol=1e-6)


@pytest.mark.parametrize(
    "terms, words",
    [
        ("hinge(x, find=1, shape='up')", "use one of"),
        ("hinge(x, find=1, shape=['convex', 'concave'])", "opposites"),
        ("hinge(x, find=1, shape='convex', jump=True)", "allows no jump"),
        ("hinge(x, find=1, shape='convex') * g", "give it by="),
        ("x + hinge(x, find=1, shape='decreasing', linear=False)", "take the others out"),
    ],
)
def test_what_has_no_clear_meaning_is_refused(df, terms, words):
    with pytest.raises(ValueError, match=words):
        find_knots(f"y ~ {terms}", df)


def test_a_plain_fit_refuses_a_shape(df):
    with pytest.raises(Exception, match="find_knots"):
        smf.ols("y ~ hinge(x, 30, shape='convex')", df)


def test_knots_in_a_gap_share_a_shaped_lasso_s_bend():
    x = np.r_[np.linspace(0, 3, 30), np.linspace(7, 10, 30)]
    data = pd.DataFrame({"x": x, "y": x + (x - 5).clip(0)})
    formula = "y ~ hinge(x, [4, 5, 6], shape='increasing', check=False)"
    changes = smooth(formula, data, "lasso", strength=0.01).knot_table().slope_change
    assert_allclose(changes, changes.sum() / 3, rtol=0.01)


def test_a_grid_of_pairs_finds_what_the_free_knots_miss():
    data = wave(44, 400, 1).assign(y=lambda d: d.y + np.sin(3 * d.x))
    pairs = itertools.combinations(np.linspace(0.2, 9.8, 50), 2)
    least = min(shaped_rss(data, knots, "increasing") for knots in pairs)
    assert find_knots("y ~ hinge(x, find=2, shape='increasing')", data).ssr <= least


def test_a_projection_lies_in_the_cone_at_a_right_angle():
    rng = np.random.default_rng(0)
    for _ in range(1000):
        normals = rng.normal(size=(6, 3)) + 2 * rng.normal(size=3)
        point = rng.normal(size=3)
        nearest, _ = project(point, normals)
        assert (normals @ nearest > -1e-8).all() and abs(nearest @ (point - nearest)) < 1e-8


def test_many_knots_start_from_the_projection():
    rng = np.random.default_rng(0)
    x = np.sort(rng.uniform(0, 10, 500))
    knots = np.sort(rng.uniform(0.5, 9.5, 8))
    slopes = rng.uniform(1, 3, 9) * (np.arange(9) % 2) - 0.4
    data = pd.DataFrame({"x": x, "y": pieces(x, knots) @ slopes + rng.normal(0, 0.2, 500)})
    near_the_truth = scipy.optimize.minimize(
        lambda k: shaped_rss(data, np.sort(k).clip(0.1, 9.9), "increasing"), knots, method="Powell"
    )
    assert find_knots("y ~ hinge(x, find=8, shape='increasing')", data).ssr <= near_the_truth.fun


@pytest.mark.parametrize(
    "data, shape, witness",
    [
        pytest.param(wave(800, 150, 1), "increasing", [4.123754, 4.195893], id="a narrow step"),
        pytest.param(wave(511, 60), "decreasing", [1.108158, 1.244113], id="a shallow minimum"),
    ],
)
def test_two_knots_that_a_grid_steps_over(data, shape, witness):
    res = find_knots(f"y ~ hinge(x, find=2, shape={shape!r})", data)
    assert res.ssr <= shaped_rss(data, witness, shape) * (1 + 1e-6)


def test_each_of_many_held_slopes_has_an_interval():
    rng = np.random.default_rng(0)
    g = np.arange(400) % 10
    data = pd.DataFrame({"g": g, "x": rng.uniform(0, 10, 400)})
    data["y"] = -(0.1 + g / 20) * data.x + rng.normal(size=400)
    res = find_knots("y ~ C(g) + segment(x, find=0, by=g, shape='increasing')", data)
    room = res.scale * scipy.stats.t.ppf(0.975, res.df_resid) ** 2
    for (_, rows), upper in zip(data.groupby("g"), res.segments().slope_upper, strict=True):
        rise = len(rows) * (np.var(rows.y - upper * rows.x) - np.var(rows.y))
        assert rise == pytest.approx(room, rel=1e-4)
