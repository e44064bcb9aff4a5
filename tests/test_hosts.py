"""What the library relies on in patsy, formulaic and statsmodels: engines, pickles and imports."""

import copy
import pickle
import subprocess
import sys

import formulaic
import numpy as np
import pandas as pd
import patsy
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from samples import ols

from piecewise_formula import PiecewiseResults, find_knots, hinge, register_formulaic, smooth
from piecewise_formula.formulas.code import replace_calls
from piecewise_formula.formulas.engines import read_design
from piecewise_formula.formulas.private import spec_of

FORMULAS = [
    "y ~ hinge(x, n_knots=2) * C(g, Sum) * z",
    "y ~ 0 + g:segment(x, [30, 60], jump=True) + bs(z, df=4):g + w",
    "y ~ hinge(center(x), 0, linear=False) + hinge(z, 0):hinge(w, 1)",
]


def run(code, **options):
    return subprocess.run(
        [sys.executable, "-c", code], capture_output=True, check=True, **options
    ).stdout


@pytest.mark.parametrize("engine", ["patsy", "formulaic"])
@pytest.mark.parametrize("formula", FORMULAS)
def test_our_design_rows_are_the_engine_s(df, formula, engine, request):
    if engine == "formulaic":
        request.getfixturevalue("formulaic_engine")
    model = smf.ols(formula, df)
    design = read_design(spec_of(model))
    values, _ = design.evaluate(df[50:60])
    columns = {factor: factor.columns(value) for factor, value in values.items()}
    assert_allclose(design.rows(columns, 10), model.exog[50:60])


def test_both_engines_agree(df, request):
    df.loc[7, "x"] = np.nan
    df["a b"] = df.x

    def answers(x):
        fits = [
            ols(f"y ~ segment({x}, n_knots=2, jump=True) * g + np.log(w)", df),
            find_knots(f"y ~ hinge({x}, find=1) * g + z", df),
            smooth(f"y ~ hinge({x}, n_knots=9)", df, "lasso"),
        ]
        tables = [res.segments().select_dtypes("number") for res in fits]
        tables += [
            pickle.loads(pickle.dumps(res)).get_prediction(df[100:103]).summary_frame()
            for res in fits
        ]
        return [*tables, fits[0].segments(given={"w": 2}).intercept]

    want = answers("x")
    request.getfixturevalue("formulaic_engine")
    for x in ("x", "`a b`"):
        for got, expected in zip(answers(x), want, strict=True):
            assert_allclose(got, expected, rtol=1e-5, atol=1e-9)


def test_lifelines(df, formulaic_engine):
    lifelines = pytest.importorskip("lifelines")
    ours, want = (
        lifelines.CoxPHFitter().fit(df, "time", "died", formula=terms)
        for terms in ("segment(x, n_knots=1)", "np.minimum(x, 50.5) + np.maximum(x - 50.5, 0)")
    )
    assert_allclose(
        ours.predict_log_partial_hazard(df[:5]), want.predict_log_partial_hazard(df[:5]), rtol=1e-5
    )


def test_a_prefix_leaves_columns_visible(df):
    register_formulaic("pw_")
    matrix = formulaic.model_matrix("0 + pw_segment(x, 30) + segment", df.assign(segment=df.z))
    assert_allclose(matrix, df[["left", "right", "z"]])
    assert_allclose(formulaic.model_matrix("0 + hinge(x, 30)", df), hinge(df.x, 30))


@pytest.mark.slow
def test_importing_loads_nothing_heavy():
    heavy = {"statsmodels", "matplotlib", "formulaic", "scipy.sparse", "scipy.linalg", "tqdm"}
    code = f"import sys, piecewise_formula; print(*{heavy} & set(sys.modules))"
    assert run(code).strip() == b""


LAZY_SCRIPT = """
lazy from patsy import center
lazy from piecewise_formula import find_knots, hinge
import statsmodels.formula.api as smf

df = {"x": range(20), "y": [abs(x - 7.5) + x % 2 for x in range(20)], "z": [0, 1] * 10}
res = find_knots("y ~ hinge(x, find=1) + center(z)", df)
print(res.predict({"x": [0], "z": [0]}).round(3).tolist())
try:
    smf.ols("y ~ hinge(x, 7)", df)
except Exception as error:
    print(error)
"""


@pytest.mark.slow
def test_names_that_were_imported_lazily():
    """It needs a new process, as a module that is loaded already is never imported lazily."""
    printed = run(LAZY_SCRIPT).decode()
    assert printed.startswith("[7.5]") and "without lazy" in printed


def test_later_changes_change_no_table(df):
    knots = [30]
    fit = smf.ols("y ~ hinge(x, knots) * g * z", df).fit()
    before, new = PiecewiseResults(fit).segments(), df[:5].copy()
    predicted, knots[0] = fit.predict(new), 60
    df.loc[:, ["x", "z", "y"]] *= 2
    df["g"] = "a"
    res = PiecewiseResults(fit)
    for one in (res, copy.deepcopy(res), pickle.loads(pickle.dumps(res))):
        pd.testing.assert_frame_equal(one.segments(), before)
        assert_allclose(one.predict(new), predicted)
        assert one.formula == "y ~ hinge(x, [30]) * g * z"


KNOTS = [30]


def test_old_coefficients_never_meet_new_knots(df, monkeypatch):
    stored = pickle.dumps(smf.ols("y ~ hinge(x, KNOTS)", df).fit())
    monkeypatch.setitem(globals(), "KNOTS", [60])
    with pytest.raises(ValueError, match="have changed"):
        PiecewiseResults(pickle.loads(stored))


@pytest.mark.slow
def test_pickles_load_in_a_fresh_process(df):
    knots = [np.log(30)]  # noqa: F841
    fits = [
        PiecewiseResults(smf.ols("y ~ hinge(np.log(x), knots) + C(g, Sum) + center(z)", df).fit()),
        find_knots("hit ~ hinge(x, find=1)", df, model=smf.logit),
        smooth("y ~ hinge(x, n_knots=9)", df),
    ]
    code = (
        "import pickle, sys; fits, df = pickle.load(sys.stdin.buffer);"
        "pickle.dump([(f.results.predict(df), f.segments()) for f in fits], sys.stdout.buffer)"
    )
    for res, (predicted, table) in zip(
        fits, pickle.loads(run(code, input=pickle.dumps((fits, df)))), strict=True
    ):
        assert_allclose(predicted, res.predict(df))
        pd.testing.assert_frame_equal(table, res.segments())


def test_the_written_formula_rebuilds_on_other_rows(df):
    res = ols("y ~ hinge(x, n_knots=2, check=False)", df)
    assert_allclose(patsy.dmatrices(res.formula, df[:3])[1], res.results.model.exog[:3])


def test_rewriting_leaves_quoted_text_alone():
    formula = "y ~ Q('f( x )') + (f( x ):g) + h(f(x))"
    assert replace_calls(formula, {"f(x)": "new(x)"}) == "y ~ Q('f( x )') + (new(x):g) + h(f(x))"


@pytest.mark.parametrize("weighted", [False, True])
def test_the_shortcut_gives_from_formula_s_own_model(df, weighted):
    df = df.set_axis(pd.date_range("2020", periods=200)).astype(
        {"g": "string" if weighted else object}
    )
    df.iloc[3, 0], df.iloc[9, 3], df.iloc[20, 5] = np.nan, np.nan, np.nan
    model, options = (smf.wls, {"weights": df.w}) if weighted else (smf.ols, {})
    got = find_knots("y ~ hinge(x, find=1) + g + np.abs(z) + unit", df, model, **options).results
    want = model(got.model.formula, df, **options).fit()
    assert str(got.summary().tables[1]) == str(want.summary().tables[1])
    # Some processors round a sum by where its array lies in memory.
    assert (got.rsquared, got.aic) == pytest.approx((want.rsquared, want.aic), rel=1e-14)
    assert got.model.endog_names == "y"
    assert got.model.data.missing_row_idx == want.model.data.missing_row_idx
    assert vars(got.model.data).keys() == vars(want.model.data).keys()
    pd.testing.assert_series_equal(got.resid, want.resid, check_freq=False)
    pd.testing.assert_series_equal(pickle.loads(pickle.dumps(got)).predict(df), want.predict(df))
    pd.testing.assert_frame_equal(sm.stats.anova_lm(got, typ=2), sm.stats.anova_lm(want, typ=2))
