"""hinge and segment: their columns, their state, and the data that they take or refuse."""

import datetime
import decimal

import numpy as np
import pandas as pd
import patsy
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose, assert_array_equal
from samples import ols

import piecewise_formula
from piecewise_formula import PiecewiseResults, hinge, segment

X = np.arange(8.0)


@pytest.mark.parametrize(
    "got, want",
    [
        (hinge(X, [5, 2]), [X, (X - 2).clip(0), (X - 5).clip(0)]),
        (segment(X, at={2, 5}), [X.clip(max=2), X.clip(2, 5) - 2, (X - 5).clip(0)]),
        (hinge(X, 2, linear=False), [(X - 2).clip(0)]),
        (hinge(X, []), [X]),
        (hinge(X, 2, origin=1), [X - 1, (X - 2).clip(0)]),
        (hinge(X, 3, jump=True), [X, (X - 3).clip(0), X >= 3]),
        (hinge(X, 3, jump=True, closed="right"), [X, (X - 3).clip(0), X > 3]),
        (segment(X, [2, 5], flat=["first", "last"]), [X.clip(2, 5) - 2]),
        (segment(X, [2, 5], flat=1), [X.clip(max=2), (X - 5).clip(0)]),
        (hinge(X**2, n_knots=1), [X**2, (X**2 - 24.5).clip(0)]),
        (hinge(X**2, n_knots=1, spacing="quantile"), [X**2, (X**2 - 12.5).clip(0)]),
    ],
)
def test_columns(got, want):
    assert_array_equal(got, np.column_stack(want))


@pytest.mark.parametrize("seed", range(15))
def test_both_terms_give_one_continuous_fit_in_any_order_and_units(seed):
    rng = np.random.default_rng(seed)
    x, knots = (
        rng.uniform(0, 10, 80),
        np.sort(rng.choice(np.arange(1.0, 10), rng.integers(1, 4), replace=False)),
    )
    y = np.sin(x) + rng.normal(size=80)
    design = np.column_stack([np.ones(80), x, np.maximum(x[:, None] - knots, 0)])
    params = np.linalg.lstsq(design, y, rcond=None)[0]
    scale = 10.0 ** rng.integers(-8, 9)
    shift, order = scale * rng.choice([0, -5, 2000, 1e7]), rng.permutation(80)
    data = pd.DataFrame({"x": x * scale + shift, "y": y}).iloc[order]
    moved = (knots * scale + shift).tolist()
    for term in ("hinge", "segment"):
        res = ols(f"y ~ {term}(x, {moved})", data)
        assert_allclose(res.predict(data), (design @ params)[order], atol=1e-6)
        assert_allclose(res.segments().slope * scale, np.cumsum(params[1:]), atol=1e-6)
        sides = [
            res.predict(pd.DataFrame({"x": np.add(moved, 1e-7 * scale * side)})) for side in (-1, 1)
        ]
        assert_allclose(*sides, atol=1e-5)


@pytest.mark.parametrize(
    "term", ["hinge(x, n_knots=3)", "segment(x, n_knots=2, spacing='quantile', jump=True)"]
)
def test_state_survives_chunks_single_rows_and_new_ranges(df, term):
    whole = patsy.dmatrix(term, df)
    chunked = patsy.incr_dbuilder(term, lambda: iter([df[:1], df[1:150], df[150:]]))
    for design in (whole.design_info, chunked):
        assert_allclose(patsy.build_design_matrices([design], df)[0], whole)
        assert_allclose(patsy.build_design_matrices([design], {"x": df.x[120]})[0], whole[[120]])
        beyond = np.asarray(patsy.build_design_matrices([design], {"x": [99, 100, 101]})[0])
        assert_allclose(np.diff(beyond, 2, axis=0), 0, atol=1e-12)


@pytest.mark.parametrize(
    "dtype",
    ["uint8", "int64", "Int64", "Float64", "float32", "object", "int64[pyarrow]", "decimal"],
)
def test_any_numeric_dtype(dtype):
    x = pd.Series(range(8))
    assert_array_equal(
        hinge(x.map(decimal.Decimal) if dtype == "decimal" else x.astype(dtype), 3), hinge(X, 3)
    )


def test_float32_values_stay_on_their_knot():
    x = np.arange(12) / 10
    assert_array_equal(hinge(x.astype("float32"), 0.7, jump=True)[:, 2], x >= 0.7)


@pytest.mark.parametrize("missing", [np.nan, None, pd.NA])
def test_missing_values_drop_rows(df, missing):
    holed = df.astype({"x": object})
    holed.loc[[3, 150], "x"] = missing
    res = ols("y ~ hinge(x, 30, jump=True)", holed)
    assert_allclose(
        res.segments().slope, ols("y ~ hinge(x, 30, jump=True)", df.drop([3, 150])).segments().slope
    )
    assert res.segments().nobs.sum() == 198


def test_the_data_are_left_alone(df):
    before = df.copy()
    ols("y ~ hinge(x, 30, origin=10)", df).summary()
    pd.testing.assert_frame_equal(df, before)


@pytest.mark.parametrize(
    "call, words",
    [
        (lambda: hinge(X, 9), "knot 9 is not strictly inside"),
        (lambda: hinge(X, 0), "knot 0 is not strictly inside"),
        (lambda: hinge(X, [3, 3]), "knot 3 is repeated"),
        (lambda: hinge(X, [3, np.nan]), "NaN"),
        (lambda: hinge(X, [3.2, 3.5, 3.8]), "3.2 to 3.5"),
        (lambda: hinge(X, [3, 4], jump=True), "3 to 4"),
        (lambda: hinge(X), "needs knots"),
        (lambda: hinge(X, 3, n_knots=2), "conflict"),
        (lambda: hinge(X, 3, spacing="quantile"), "n_knots"),
        (lambda: hinge(X, n_knots=10**9), "0 to 1000"),
        (lambda: hinge(X, range(10**9)), "limit is 1000"),
        (lambda: hinge(X, n_knots=2.5), "whole number"),
        (lambda: hinge(X, find=1), "find_knots"),
        (lambda: hinge(X, "3"), "is text"),
        (lambda: hinge(X, True), "boolean"),
        (lambda: hinge(X, 3, closed="both"), "'left', 'right'"),
        (lambda: hinge(X, 3, jump="yes"), "jump='yes'"),
        (lambda: hinge(X, 3, unit="year"), "x holds numbers"),
        (lambda: segment(X, 3, flat=2), "flat=2"),
        (lambda: segment(X, 3, flat=[0, 1]), "no change of slope"),
        (lambda: hinge(X.astype(str), 3), "pd.to_numeric"),
        (lambda: hinge(pd.Series([1, "two", 3.0]), 2), "'two'"),
        (lambda: hinge(pd.Categorical(X), 3), "categorical"),
        (lambda: hinge(X > 3, 0.5), "boolean"),
        (lambda: hinge(np.append(X, np.inf), 3), "inf"),
        (lambda: hinge(X * np.nan, 3), "no values"),
        (lambda: hinge(np.ones((4, 2)), 3), "single column"),
        (lambda: hinge(1.7e18 + X * 1e15, 1.703e18), "rescale"),
        (lambda: hinge(np.r_[[0] * 20, 1:5], n_knots=3, spacing="quantile"), "ties"),
        (lambda: hinge([datetime.date(2020, 1, d) for d in range(1, 9)], 2020), "needs dates"),
    ],
)
def test_bad_input_is_named(call, words):
    with pytest.raises((ValueError, TypeError), match=words):
        call()


def test_the_support_check_agrees_with_the_rank():
    rng, refused = np.random.default_rng(0), 0
    for _ in range(300):
        x = np.r_[0, 12, rng.integers(0, 13, rng.integers(0, 8))].astype(float)
        knots, jump = (
            rng.choice(np.arange(1, 24) / 2, rng.integers(1, 5), replace=False),
            bool(rng.random() < 0.3),
        )
        design = np.column_stack([np.ones(len(x)), hinge(x, knots, jump=jump, check=False)])
        if np.linalg.matrix_rank(design) == design.shape[1]:
            hinge(x, knots, jump=jump)
        else:
            refused += 1
            with pytest.raises(ValueError, match="too few distinct"):
                hinge(x, knots, jump=jump)
    assert 50 < refused < 250


def test_segments_are_checked_again_after_rows_are_dropped(df):
    df.loc[df.x > 30, "y"] = np.nan
    with pytest.raises(ValueError, match="knot 30"):
        ols("y ~ hinge(x, 30)", df)


@pytest.mark.parametrize(
    "terms, words",
    [
        ("segment", "no column named 'segment'"),
        ("pw.hinge(x, 30)", "no prefix"),
        ("hinge(x, 10, 20)", "one list"),
    ],
)
def test_formula_mistakes(df, terms, words):
    pw = piecewise_formula  # noqa: F841
    with pytest.raises((ValueError, patsy.PatsyError), match=words):
        smf.ols(f"y ~ {terms}", df)


def test_a_column_named_segment(df):
    table = ols("y ~ segment(x, at=30) * segment", df.rename(columns={"g": "segment"})).segments()
    assert list(table.segment_) == list("aabbcc") and list(table.segment) == [0, 1] * 3


def test_epoch_seconds_are_counted_from_the_first(df):
    res = PiecewiseResults(smf.ols("y ~ hinge(t, 1.7e9 + 30)", df.assign(t=df.x + 1.7e9)).fit())
    want = smf.ols("y ~ I(left - 1) + right", df).fit().params
    assert_allclose([res.segments().intercept[0], *res.segments().slope], want, rtol=1e-6)
    assert "(t - 1700000001)" in res.equations()[0] and "origin=1700000001" in res.formula
