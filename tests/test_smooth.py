"""Ridge and lasso."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from piecewise_formula import smooth

RNG = np.random.default_rng(0)
X = np.sort(np.r_[-1, 1, RNG.uniform(-1, 0, 200), RNG.uniform(0.3, 1, 98)])  # with a gap
DATA = pd.DataFrame(
    {
        "x": X,
        "z": RNG.normal(size=300),
        "w": RNG.uniform(0.5, 2, 300),
        "g": RNG.integers(2, size=300),
    }
)
DATA["y"] = 2 * np.sin(6 * X) + DATA.z + RNG.normal(0, 0.5, 300)
FREE = np.column_stack([np.ones(300), X, DATA.z])
HINGES = np.maximum(X[:, None] - np.linspace(-1, 1, 32)[1:-1], 0)
both = pytest.mark.parametrize("penalty", ["ridge", "lasso"])


@pytest.mark.parametrize("term", ["hinge", "segment"])
def test_ridge_is_the_closed_form(term):
    design = np.hstack([FREE, HINGES])
    weighted = design.T * DATA.w.to_numpy()
    hat = design @ np.linalg.solve(
        weighted @ design + 300 * np.diag([0] * 3 + [1e-4] * 30), weighted
    )
    res = smooth(f"y ~ {term}(x, n_knots=30) + z", DATA, strength=1e-4, weights=DATA.w)
    assert_allclose(res.predict(DATA), hat @ DATA.y, atol=1e-8)
    assert (
        res.df_resid == pytest.approx(300 - np.trace(hat)) and res.segments().slope_se.isna().all()
    )


@pytest.mark.parametrize("term", ["hinge", "segment"])
@pytest.mark.parametrize("strength", [1, 1e-2, 1e-4, 1e-6])
def test_lasso_meets_the_optimality_conditions(term, strength):
    res = smooth(f"y ~ {term}(x, n_knots=30) + z", DATA, "lasso", strength=strength, weights="w")
    scores = (DATA.w * (DATA.y - res.predict(DATA))).to_numpy() / 300
    assert_allclose(FREE.T @ scores, 0, atol=1e-10)
    assert np.abs(HINGES.T @ scores).max() <= strength * (1 + 1e-3)
    signs = np.sign(res.knot_table().slope_change)
    assert_allclose(np.maximum(X[:, None] - res.knots, 0).T @ scores, strength * signs, rtol=1e-3)
    assert len(res.knots) < 30 and res.plot().axes


@both
@pytest.mark.parametrize(
    "terms", ["hinge(x, n_knots=30) + z", "hinge(x, n_knots=30) + hinge(z, n_knots=5)"]
)
def test_the_default_is_close_and_free_of_units(penalty, terms):
    res, scaled = (
        smooth(f"y ~ {terms}", DATA, penalty),
        DATA.assign(x=DATA.x * 1e4 + 7e4, y=DATA.y / 1e3, z=DATA.z * 9),
    )
    assert np.mean((res.predict(DATA) - 2 * np.sin(6 * X) - DATA.z) ** 2) < 0.03
    grid = pd.DataFrame({"x": np.linspace(-1, 1, 50), "z": 0.0})
    other = smooth(f"y ~ {terms}", scaled, penalty).predict(grid.assign(x=grid.x * 1e4 + 7e4))
    assert_allclose(other * 1e3, res.predict(grid), atol=1e-3)
    assert_allclose(
        smooth(f"y ~ {terms}", DATA, penalty, strength=res.strength).predict(grid),
        res.predict(grid),
        atol=1e-3,
    )


@both
def test_groups_are_penalised_alike_under_any_coding(penalty):
    fits = [
        smooth(f"y ~ hinge(x, n_knots=8) * {g}", DATA, penalty).predict(DATA)
        for g in ("C(g)", "C(g, Sum)")
    ]
    assert_allclose(*fits, atol=1e-6)


@both
def test_an_exact_line_stays_straight(penalty):
    assert_allclose(smooth("I(3 * x) ~ hinge(x, n_knots=9)", DATA, penalty).segments().slope, 3)


@both
def test_more_knots_than_rows(penalty):
    res = smooth("y ~ hinge(x, n_knots=40)", DATA[::15], penalty)
    assert 0 < res.df_resid < 20 and np.isfinite(res.predict(DATA)).all()


@pytest.mark.parametrize(
    "term, options, words",
    [
        ("hinge(x, n_knots=5)", {"penalty": "l1"}, "'ridge', 'lasso'"),
        ("hinge(x, n_knots=5)", {"strength": -1}, "strength=-1"),
        ("hinge(x, n_knots=5)", {"strength": np.nan}, "strength=nan"),
        ("hinge(x, n_knots=5)", {"weights": -DATA.w}, "weights"),
        ("hinge(x, n_knots=5, jump=True)", {}, "continuous"),
        ("x", {}, "no piecewise term"),
    ],
)
def test_bad_input_is_named(term, options, words):
    with pytest.raises(ValueError, match=words):
        smooth(f"y ~ {term}", DATA, **options)
