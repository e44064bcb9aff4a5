"""The search under least squares."""

import itertools

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from samples import broken_line, enumerate_optimum, rss

from piecewise_formula import PiecewiseWarning, find_knots

doubtful = pytest.mark.filterwarnings("ignore::piecewise_formula.PiecewiseWarning")


def grid_best(template, data, *grids):
    return min(
        smf.ols(template.format(*map(float, knots)), data).fit().ssr
        for knots in itertools.product(*grids)
    )


@doubtful
@pytest.mark.parametrize("seed", range(36))
def test_small_inputs_reach_the_enumerated_optimum(seed):
    rng = np.random.default_rng(seed)
    count, size = 1 + seed % 3, 2 + (seed % 4 == 0)
    n = (40, 22, 15)[count - 1]
    x = (
        rng.permutation(np.r_[np.arange(13), rng.integers(0, 13, n - 13)])
        if seed % 5 == 0
        else rng.lognormal(size=n)
    )
    data = pd.DataFrame({"x": x, "y": np.sin(x) + rng.standard_t(3, n), "z": rng.normal(size=n)})
    others = [data.z] * (seed % 2)
    res = find_knots(f"y ~ hinge(x, find={count})" + " + z" * len(others), data, min_size=size)
    assert res.results.ssr == pytest.approx(
        enumerate_optimum(x, data.y, count, size, others), rel=1e-7
    )


@doubtful
@pytest.mark.slow
@pytest.mark.parametrize("seed", range(60))
def test_two_knots_on_few_values_are_exact(seed):
    rng = np.random.default_rng(seed)
    x = rng.lognormal(size=25)
    data = pd.DataFrame({"x": x, "y": np.sqrt(x) + 0.1 * rng.normal(size=25)})
    assert find_knots("y ~ hinge(x, find=2)", data).results.ssr == pytest.approx(
        enumerate_optimum(x, data.y, 2)
    )


@pytest.mark.parametrize(
    "knots", [[0.371], [0.2, 0.65], [0.15, 0.5, 0.52], list(np.arange(1, 11) / 11)]
)
@pytest.mark.parametrize("n", [120, 5000])
@pytest.mark.filterwarnings("ignore:.*min_size")
def test_exact_data_give_exact_knots(n, knots):
    res = find_knots(
        f"y ~ hinge(x, find={len(knots)})", broken_line(np.random.default_rng(0), n, 0, knots)
    )
    assert_allclose(res.knots, knots, atol=1e-7)


@pytest.mark.slow
@pytest.mark.parametrize(
    "knots", [[2e-5], [1 - 2e-5], [0.001, 0.999], [0.5, 0.5002], [0.0005, 0.6, 0.601]]
)
def test_a_million_rows_with_knots_at_an_edge_or_close(knots):
    rng = np.random.default_rng(0)
    data = broken_line(rng, 10**6, 1e-6, knots, rng.random(10**6))
    res = find_knots(f"y ~ hinge(x, find={len(knots)})", data)
    assert_allclose(res.knots, knots, atol=3e-6)
    assert res.results.ssr <= rss(data.x, data.y, knots) * (1 + 1e-7)


@pytest.mark.parametrize("n", [150, 3000])
@pytest.mark.parametrize("scale, shift, y_scale", [(60, 1.7e9, 1), (1e-9, 0, 1e9), (-3, 7, 1e-9)])
def test_units_order_and_index_do_not_matter(n, scale, shift, y_scale):
    data = broken_line(np.random.default_rng(1), n, 0.1, [0.3, 0.6])
    other = pd.DataFrame({"x": data.x * scale + shift, "y": data.y * y_scale}).sample(
        frac=1, random_state=0
    )
    got = find_knots("y ~ hinge(x, find=2)", other.set_axis(["same"] * n)).knots
    assert_allclose(
        np.sort((got - shift) / scale), find_knots("y ~ hinge(x, find=2)", data).knots, atol=1e-6
    )


def test_a_far_outlier_in_x(df):
    df.loc[199, ["x", "y"]] = 1e8, -0.5e8
    got = find_knots("y ~ hinge(x, find=1)", df).results.ssr
    assert got <= min(rss(df.x, df.y, [knot]) for knot in np.arange(25, 35, 0.05)) * (1 + 1e-7)


@pytest.mark.parametrize(
    "terms",
    [
        "segment(x, {}, flat='first')",
        "segment(x, {}, flat='last')",
        "0 + hinge(x, {})",
        "0 + segment(x, {}, flat='last')",
        "x + hinge(x, {}, linear=False)",
        "hinge(x, {}) * g",
        "g + hinge(x, {}):g",
        "hinge(x, {}) * z",
        "hinge(x, {}):w",
        "hinge(x, {}) + hinge(z, 0)",
    ],
)
@doubtful
def test_other_terms_beat_a_grid(df, terms):
    res = find_knots("y ~ " + terms.format("find=1"), df)
    grid = np.r_[
        np.arange(3, 98, 4.0),
        res.knots["x"][0] + [-0.1, 0.1] if "z, 0" in terms else res.knots + [-0.1, 0.1],
    ]
    assert res.results.ssr <= grid_best("y ~ " + terms, df, grid[grid < 99.5]) * (1 + 1e-9)


@pytest.mark.parametrize("n", [80, 4000])
@pytest.mark.parametrize("flat, shape", [(["first", "last"], [0, 0, 1, 1]), (1, [0, 1, 1, 0])])
def test_flat_segments(n, flat, shape):
    x = np.linspace(0, 1, n)
    data = pd.DataFrame({"x": x, "y": np.interp(x, [0, 0.31, 0.67, 1], shape)})
    assert_allclose(
        find_knots(f"y ~ segment(x, find=2, flat={flat})", data).knots, [0.31, 0.67], atol=1e-6
    )


def test_groups_share_knots_on_many_rows():
    rng = np.random.default_rng(0)
    data = broken_line(rng, 6000, 0, [0.31, 0.67], rng.random(6000)).assign(
        g=rng.integers(1, 4, 6000)
    )
    assert_allclose(
        find_knots("I(y * g) ~ hinge(x, find=2) * C(g)", data).knots, [0.31, 0.67], atol=1e-6
    )


def test_given_knots_stay(df):
    res = find_knots("y ~ hinge(x, [70], find=1)", df)
    assert res.knots[1] == 70 and res.df_resid == 195
    assert res.results.ssr <= min(rss(df.x, df.y, [knot, 70]) for knot in np.arange(3, 68, 0.1))
    assert (
        list(res.knot_table().knot_se.isna())
        == list(res.knot_table().slope_change_pvalue.notna())
        == [False, True]
    )


def test_two_variables(df):
    df["y"] += 8 * np.abs(df.z - 0.3)
    res = find_knots("y ~ hinge(x, find=1) + segment(z, find=1)", df, bounds={"z": (-1, 1)})
    grids = [
        res.knots[name][0] + step * np.arange(-2, 3) for name, step in [("x", 0.3), ("z", 0.02)]
    ]
    assert res.results.ssr <= grid_best("y ~ hinge(x, {}) + hinge(z, {})", df, *grids) * (1 + 1e-9)
    table = res.knot_table()
    assert (table.knot_lower < [30, 0.3]).all() and (table.knot_upper > [30, 0.3]).all()
    automatic = find_knots(
        "y ~ hinge(x, find='auto') + hinge(z, find='auto') + hinge(w, find='auto')", df
    )
    assert [len(knots) for knots in automatic.knots.values()] == [1, 1, 0]


@doubtful
@pytest.mark.parametrize("closed", ["left", "right"])
def test_candidates_against_enumeration(closed):
    rng = np.random.default_rng(2)
    data = pd.DataFrame({"x": np.arange(20.0), "y": rng.normal(size=20).cumsum()})
    res = find_knots(
        f"y ~ hinge(x, find=3, closed='{closed}')", data, candidates="observed", min_size=3
    )
    first = 3 if closed == "left" else 2
    sets = [k for k in itertools.combinations(range(first, first + 15), 3) if min(np.diff(k)) >= 3]
    assert list(res.knots) == list(min(sets, key=lambda knots: rss(data.x, data.y, knots)))


def test_a_list_of_candidates(df):
    assert list(find_knots("y ~ hinge(x, find=1)", df, candidates=[80, 10, 33.3, 500]).knots) == [
        33.3
    ]


def test_the_nile_drops_after_1898():
    nile = sm.datasets.nile.load_pandas().data
    for options in ("", ", flat=[0, 1]"):
        res = find_knots(f"volume ~ segment(year, find=1, jump=True{options})", nile)
        row = res.knot_table().iloc[0]
        assert row.knot == 1899  # strucchange dates the last year before it to 1895-1902
        assert 1895 <= row.knot_lower <= 1897 and 1900 <= row.knot_upper <= 1903
        assert np.isnan([row.knot_se, row.jump_pvalue]).all() and res.test_linearity().pvalue < 0.01
    assert row.jump == pytest.approx(nile.volume[28:].mean() - nile.volume[:28].mean())


def test_jumps_on_many_rows():
    x = np.arange(5000.0)
    data = pd.DataFrame({"x": x, "y": 3.0 * (x >= 1234) - 3 * (x >= 3333) + 0.1 * np.sin(x**2)})
    assert list(find_knots("y ~ hinge(x, find=2, jump=True)", data).knots) == [1234, 3333]


@pytest.mark.filterwarnings("ignore:The residuals are autocorrelated")
def test_weights_missing_rows_and_subsets(df):
    df["copies"] = np.arange(200) % 3
    want = find_knots(
        "y ~ hinge(x, find=1)",
        df.loc[df.index.repeat(df.copies)].query("x < 90").drop([10, 20, 40]),
    ).knots
    df.loc[10, "x"], df.loc[20, "y"], df.loc[40, "copies"] = np.nan, np.nan, np.nan
    for options in ({}, {"model": smf.wls, "missing": "drop"}):
        res = find_knots(
            "y ~ hinge(x, find=1)", df, weights=df.copies, subset=~(df.x >= 90), **options
        )
        assert_allclose(res.knots, want)


def test_names_resolve_in_the_caller_s_scope(df):
    def halve(x):
        return x / 2

    count, segment = 1, "not the term"  # noqa: F841
    got = find_knots("y ~ segment(halve(x), find=count)", df).knots
    assert_allclose(2 * got, find_knots("y ~ hinge(x, find=1)", df).knots)


def test_the_global_random_state_is_untouched(df):
    before = np.random.get_state()[1].copy()  # noqa: NPY002
    res = find_knots("y ~ hinge(x, find=1)", df)
    res.summary(), res.test_linearity(), res.bootstrap(5), res.plot()
    assert (np.random.get_state()[1] == before).all()  # noqa: NPY002


@pytest.mark.parametrize(
    "term, options, words",
    [
        ("hinge(x, 30)", {}, "find="),
        ("hinge(x, find=201)", {}, "0 to 200"),
        ("hinge(x, find='many')", {}, "'auto'"),
        ("hinge(unit, find=10)", {}, "22 distinct"),
        ("hinge(x, find=1)", {"min_size": 0.6}, "240 distinct"),
        ("hinge(x, find=1)", {"min_size": 0}, "min_size=0"),
        ("hinge(x, find=1)", {"bounds": (200, 300)}, "no room"),
        ("hinge(x, find=3)", {"bounds": (30, 30.6)}, "no room"),
        ("hinge(x, find=1)", {"bounds": (60, 20)}, "in that order"),
        ("hinge(x, find=1)", {"bounds": {"z": (0, 1)}}, "'z'"),
        ("hinge(x, find=2)", {"candidates": [30]}, "no room"),
        ("hinge(x, find=1)", {"candidates": []}, "no room"),
        ("hinge(x, find=1)", {"candidates": "all"}, "'observed'"),
        ("hinge(x, [30, 30.1], find=1)", {}, "given knots"),
        ("hinge(x, find=1)", {"weights": -np.ones(200)}, "weights holds -1"),
        ("hinge(x, find=1)", {"weights": np.zeros(200)}, "no positive"),
        ("hinge(x, find=1)", {"weights": np.ones(3)}, "3 values"),
        ("hinge(x, find=1)", {"weights": "w", "model": smf.ols}, "smf.wls"),
        ("hinge(x, find=1)", {"weights": pd.Series(np.ones(200))[::-1]}, "another order"),
        ("hinge(x, find=1)", {"model": smf.rlm}, "RLM"),
        ("hinge(x, find=1) + segment(x, find=1)", {}, "one variable"),
        ("hinge(x, find=1):hinge(z, find=1)", {}, "interact"),
        ("hinge(g, find=1)", {}, "must hold numbers"),
    ],
)
@pytest.mark.filterwarnings("ignore:Weights are not supported")
def test_bad_input_is_named(df, term, options, words):
    with pytest.raises((ValueError, TypeError), match=words):
        find_knots(f"y ~ {term}", df, **options)


def test_find_needs_find_knots(df):
    with pytest.raises(ValueError, match="find_knots"):
        smf.ols("y ~ hinge(x, find=1)", df)


@pytest.mark.parametrize(
    "response, count, options, words",
    [
        ("I(2 * x)", 1, {}, "do not identify"),
        ("I(0 * x)", 2, {}, "do not identify"),
        ("I(0 * x + 7)", 1, {}, "do not identify"),
        ("right", 2, {}, "do not identify"),
        ("I(z + 40 * (x == 100))", 1, {}, "outlier"),
        ("y", 1, {"bounds": (40, 60)}, "bounds"),
        ("y", 1, {"min_size": 0.4}, "min_size=80"),
        ("y", 1, {"min_size": 0.4, "candidates": "observed"}, "min_size=80"),
    ],
)
def test_doubtful_knots_are_reported(df, response, count, options, words):
    with pytest.warns(PiecewiseWarning, match=words) as caught:
        res = find_knots(f"{response} ~ hinge(x, find={count})", df, **options)
    assert caught[0].filename == __file__
    assert len(res.knots) == count and "Estimated knots" in res.summary().as_text()
