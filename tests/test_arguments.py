"""find_knots and smooth use every argument as it is meant, or say why not."""

import tracemalloc

import numpy as np
import pandas as pd
import patsy
import polars
import pyarrow
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose

from piecewise_formula import find_knots, smooth

ONE = "y ~ hinge(x, find=1)"
POISSON = sm.families.Poisson()


def assert_same(one, other):
    for table in ("segments", "knot_table"):
        pd.testing.assert_frame_equal(getattr(one, table)(), getattr(other, table)(), rtol=1e-5)
    assert_allclose([one.df_resid, one.bic], [other.df_resid, other.bic])


@pytest.mark.parametrize("kind", ["polars", "pyarrow", "dict", "records"])
def test_any_table_is_read_and_not_the_caller_s_variables(df, kind):
    df = df[["x", "y"]]
    x, y = df.x, -df.y  # noqa: F841
    table = {
        "polars": lambda: polars.from_pandas(df),
        "pyarrow": lambda: pyarrow.table(df),
        "dict": lambda: df.to_dict("list"),
        "records": df.to_records,
    }[kind]()
    res = find_knots(ONE, table)
    assert_same(res, find_knots(ONE, df))
    assert_allclose(res.predict(table), res.results.fittedvalues)
    assert smooth("y ~ hinge(x, n_knots=9)", table).segments().slope[0] > 0


@pytest.mark.parametrize(
    "model, arguments, words",
    [
        (smf.ols, {"offset": "z"}, r"I\(y - base\)"),
        (smf.ols, {"cov_type": "HC3"}, "fit_kwargs"),
        (smf.ols, {"fit_kwargs": {"weights": "w"}}, "smf.wls"),
        (smf.ols, {"fit_kwargs": {"cov_type": "HC3", "cov_kwds": {"maxlags": 2}}}, "ignores"),
        (smf.ols, {"fit_kwargs": {"cov_type": "HAC"}}, "needs 'maxlags'"),
        (smf.ols, {"fit_kwargs": {"cov_type": "clutser"}}, "did you mean 'cluster'"),
        (smf.ols, {"minsize": 3}, "minsize"),
        (smf.ols, {"max_knots": 0}, "max_knots"),
        (smf.wls, {"weights": "ww"}, "did you mean 'w'"),
        (smf.glm, {"weights": "w"}, "var_weights"),
        (smf.glm, {"fit_kwargs": {"family": POISSON}}, "outside fit_kwargs"),
        (smf.glm, {"family": POISSON, "exposure": np.zeros(200)}, "exposure holds 0"),
        (smf.logit, {}, "from 0 to 1|unit interval"),
        (smf.quantreg, {"q": 0.9}, "fit_kwargs"),
        (smf.quantreg, {"fit_kwargs": {"cov_type": "HC3"}}, "vcov"),
        (smf.phreg, {"fit_kwargs": {"cov_type": "cluster"}}, "'groups'"),
        (smf.mixedlm, {}, "needs groups"),
    ],
)
def test_what_would_be_ignored_is_refused(df, model, arguments, words):
    with pytest.raises((TypeError, ValueError), match=words):
        find_knots(ONE, df, model, **arguments)


def test_a_series_in_another_order_is_refused(df):
    shuffled = df.z.sample(frac=1, random_state=0)
    clusters = {"cov_type": "cluster", "cov_kwds": {"groups": df.unit[::-1]}}
    for formula, options in [
        (ONE + " + shuffled", {}),
        ("y ~ hinge(shuffled, find=1)", {}),
        (ONE, {"model": smf.mixedlm, "groups": df.unit[::-1]}),
        (ONE, {"fit_kwargs": clusters}),
    ]:
        with pytest.raises(ValueError, match="another order"):
            find_knots(formula, df, **options)
    with pytest.raises(patsy.PatsyError, match="another order"):
        smf.ols("y ~ hinge(shuffled, 0)", df)
    assert len(shuffled) == len(df)


@pytest.mark.parametrize(
    "formula, model, name, arguments",
    [
        (ONE, smf.wls, "weights", {}),
        ("events ~ hinge(x, find=1)", smf.glm, "var_weights", {"family": POISSON}),
        ("events ~ hinge(x, find=1)", smf.glm, "freq_weights", {"family": POISSON}),
    ],
)
def test_rows_of_no_weight_are_no_observations(df, formula, model, name, arguments):
    kept = df.index % 3 > 0
    weighted = find_knots(formula, df, model, **{name: 1.0 * kept}, **arguments)
    assert_same(weighted, find_knots(formula, df[kept], model, **arguments))


def test_subset_cuts_sigma(df):
    sigma = 0.2 ** np.abs(np.subtract.outer(df.index.values, df.index.values))
    kept = (df.x < 80).to_numpy()
    cut = find_knots(ONE, df[kept], smf.gls, sigma=sigma[kept][:, kept])
    assert_same(find_knots(ONE, df, smf.gls, sigma=sigma, subset=kept), cut)


def test_clusters_may_be_named_and_follow_dropped_rows(df):
    df["label"] = "unit " + df.unit.astype(str)
    df.loc[3, "y"], df.loc[50, "label"] = np.nan, None
    clean = df.dropna()

    def search(data, groups):
        return find_knots(
            ONE, data, fit_kwargs={"cov_type": "cluster", "cov_kwds": {"groups": groups}}
        )

    assert_same(search(df, "label"), search(clean, clean.unit.to_numpy()))


@pytest.mark.filterwarnings("ignore:.*(converge|boundary|Hessian|singular)")
def test_a_random_effects_formula_sees_the_caller_s_names(df):
    formula = "clustered ~ hinge(x, find=1)"
    inline = find_knots(formula, df, smf.mixedlm, groups="unit", re_formula="~np.log(w)")
    stored = find_knots(
        formula, df.assign(v=np.log(df.w)), smf.mixedlm, groups="unit", re_formula="~v"
    )
    assert_allclose(inline.segments().slope_se, stored.segments().slope_se)


def test_eval_env_is_the_scope(df):
    want = find_knots(ONE, df).knots
    scope = {"half": lambda x: x / 2}
    for eval_env in (scope, patsy.EvalEnvironment([scope])):
        assert_allclose(
            2 * find_knots("y ~ hinge(half(x), find=1)", df, eval_env=eval_env).knots, want
        )


def test_a_user_s_function_is_no_term(df):
    def market_segment(values, find=0):
        return values > find

    assert len(smooth("y ~ hinge(x, n_knots=9) + market_segment(z)", df).knots) == 9
    assert len(find_knots(ONE + " + market_segment(z, find=1)", df).knots) == 1


@pytest.mark.parametrize("formula", ["text ~ hinge(x, find=1)", "x ~ hinge(x, find=1) + text"])
def test_text_is_refused_before_it_is_expanded(formula):
    data = pd.DataFrame({"x": np.arange(3000), "text": [f"{i},5" for i in range(3000)]})
    tracemalloc.start()
    with pytest.raises(TypeError, match=r"\d,5"):
        find_knots(formula, data)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * 3000**2 / 10


def test_errors_name_their_cause(df):
    with pytest.raises(TypeError, match="<LOD"):
        find_knots(ONE, df.assign(x=df.x.astype(str).mask(df.index == 9, "<LOD")))
    with pytest.raises(ValueError, match="did you mean 'left'"):
        find_knots("y ~ hinge(leftt, find=1)", df)


def test_one_term_written_twice_does_not_share_a_knot_in_silence(df):
    df["a"], df["b"] = 1.0 * (df.g == "a"), 1.0 * (df.g != "a")
    with pytest.raises(ValueError, match="share their knots"):
        find_knots("y ~ segment(x, find=1):a + segment(x, find=1):b", df)
    assert len(find_knots("y ~ segment(x, find=1):(a + b)", df).knots) == 1


@pytest.mark.parametrize("penalty", ["ridge", "lasso"])
def test_a_smooth_s_formula_refits_it_with_its_strength(df, penalty):
    res = smooth("y ~ hinge(x, n_knots=20)", df, penalty)
    again = smooth(res.formula, df, penalty, strength=res.strength)
    assert_allclose(again.predict(df), res.predict(df), atol=1e-6)


@pytest.mark.parametrize("model, level", [(smf.ols, "- 1"), (smf.poisson, "- 1"), (smf.phreg, "")])
def test_a_search_that_leaves_no_coefficient_says_so(model, level):
    data = {"x": np.arange(60.0), "y": np.tile([1, 2, 0, 1], 15)}
    response = {smf.ols: "I(y - 1)", smf.poisson: "y", smf.phreg: "I(y + 1)"}[model]
    with pytest.raises(ValueError, match="flat throughout"):
        find_knots(f"{response} ~ segment(x, find='auto', flat='first') {level}", data, model)
