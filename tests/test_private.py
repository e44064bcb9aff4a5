"""Contracts: what formulas/private.py and the adapters assume of the hosts."""

import pickle
import sys

import formulaic
import numpy as np
import patsy
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from statsmodels.base import covtype

from piecewise_formula import PiecewiseResults
from piecewise_formula.formulas import pickling, private
from piecewise_formula.models.adapter import ModelAdapter
from piecewise_formula.models.covariance import KEYWORDS, canonical


def factor_info(formula, data):
    return next(iter(patsy.dmatrix(formula, data).design_info.factor_infos.values()))


def test_a_registered_function_is_a_transform_that_any_formula_sees(df, monkeypatch):
    monkeypatch.setattr(patsy.eval, "_builtins_dict", dict(patsy.eval._builtins_dict))
    private.register_with_patsy("centred", lambda x: x, patsy.state.Center)
    spec = patsy.dmatrix("0 + centred(x)", df, eval_env=patsy.EvalEnvironment([{}])).design_info
    assert_allclose(patsy.dmatrix(spec, {"x": [0]}), -df.x.mean())
    assert private.is_patsy_transform(patsy.center) and not private.is_patsy_transform(np.log)


def test_a_factor_s_frame_shows_that_patsy_evaluates_and_on_what(df):
    seen = []

    def spy(x):
        frame = sys._getframe(1)
        seen.append(private.patsy_is_evaluating(frame) and private.patsy_data(frame))
        return x

    patsy.dmatrix("spy(x)", df)
    spy(0)
    assert seen[0] is df and seen[-1] is False


def test_an_environment_lists_its_namespaces_innermost_first():
    environment = patsy.EvalEnvironment([{"a": 1}]).with_outer_namespace({"a": 2})
    assert private.patsy_namespaces(environment) == [{"a": 1}, {"a": 2}]


def test_a_factor_s_transforms_can_be_named_and_replaced(df):
    info = factor_info("center(x)", df)
    ((name, transform),) = private.patsy_transforms(info)
    assert name == "center" and isinstance(transform, patsy.state.Center)
    assert_allclose(private.patsy_evaluate(info, df, lambda _: None), df.x - df.x.mean())
    assert_allclose(private.patsy_evaluate(info, df, lambda _: np.negative), -df.x)
    assert list(private.patsy_evaluate(factor_info("C(g)", df), df, lambda _: None)) == list(df.g)


@pytest.mark.parametrize("code", ["x", "np.log(x + k)", "center(standardize(x)) + hinge(x, k)"])
def test_a_prepared_factor_has_the_state_that_patsy_would_give_it(code):
    def comparable(state):
        kinds = {key: type(transform) for key, transform in state["transforms"].items()}
        return state | {
            "transforms": kinds,
            "eval_env": private.patsy_namespaces(state["eval_env"]),
        }

    environment = patsy.EvalEnvironment([{"np": np, "k": 3, "unused": 0}])
    want, first, second = {}, {}, {}
    n_passes = patsy.EvalFactor(code).memorize_passes_needed(want, environment)
    for state in (first, second):
        assert private.prepare_factor(code, state, environment) == n_passes
        assert comparable(state) == comparable(want)
    assert not {*first["transforms"].values()} & {*second["transforms"].values()}


def test_what_cannot_be_pickled_as_it_is(df):
    model = smf.ols("y ~ x", df)
    with pytest.raises(NotImplementedError):
        pickle.dumps(factor_info("x", df))
    assert private.patsy_refuses_pickling(factor_info("x", df))
    assert private.changes_on_loading(model.data) and not private.patsy_refuses_pickling(model)


def test_formulaic_passes_and_keeps_a_marked_function_s_state(df):

    def first(x, **kwargs):
        state = private.pop_formulaic_state(kwargs)
        assert not kwargs
        return x - state.setdefault("first", x.iloc[0])

    private.mark_for_formulaic(first)
    data = df.rename(columns={"x": "a b"})
    spec = formulaic.model_matrix("first( `a b` )", data, context={"first": first}).model_spec
    assert spec.transform_state[private.formulaic_state_key("first( `a b` )")] == {"first": 1}
    spec = formulaic.model_matrix("center(x)", df).model_spec
    values = private.formulaic_evaluate(spec, "center(x)", df[:2], dict(spec.transform_state))
    assert_allclose(values, df.x[:2] - df.x.mean())


def test_a_model_from_arrays_can_be_given_a_formula(df):
    df.loc[4, "y"] = np.nan
    want = smf.ols("y ~ center(x)", df)
    model = sm.OLS(want.data.orig_endog, want.data.orig_exog)
    private.attach_formula(model, want.formula, private.spec_of(want), df, [4])
    assert want.data.missing_row_idx == [4] and private.spec_of(sm.OLS(df.x, df.z)) is None
    assert_allclose(model.fit().predict(df[:3]), want.fit().predict(df[:3]))


def test_a_scope_can_be_passed_to_from_formula(df):
    model = smf.ols("y ~ half(x)", df, eval_env={"half": lambda x: x / 2})
    assert_allclose(model.exog[:, 1], df.x / 2)


def test_a_model_records_its_arguments_with_the_exposure_unlogged(df):
    model = smf.glm("events ~ x", df, family=sm.families.Poisson(), exposure=df.w)
    arguments = private.init_arguments(model)
    assert_allclose([arguments["exposure"], np.exp(model.exposure)], [df.w, df.w])
    assert sm.GLM(model.endog, model.exog, **arguments).fit().llf == pytest.approx(model.fit().llf)


def test_bare_results_have_arrays_and_a_cache(df):
    results = private.bare(smf.ols("y ~ x", df).fit())
    before = results.fittedvalues
    twin = private.detached(results)
    twin.params = 2 * results.params
    private.forget_statistics(twin)
    assert type(before) is np.ndarray
    assert_allclose([twin.fittedvalues, results.fittedvalues], [2 * before, before])


def test_a_prediction_can_be_made_from_its_parts():
    link = sm.families.links.Log()
    frame = private.mean_prediction(
        np.ones(1), np.full(1, 4.0), link, np.inf, ["a"]
    ).summary_frame()
    assert_allclose(
        frame.loc["a"], np.exp([1, 1 + np.log(2), 1 - 2 * 1.959964, 1 + 2 * 1.959964]), rtol=1e-6
    )


def test_covariances_have_the_spellings_that_statsmodels_has():
    for spelling in ("nw-panel", "nw-groupsum", "hac-panel", "hac-groupsum"):
        assert canonical(spelling) == covtype.normalize_cov_type(spelling) in KEYWORDS


def test_every_adapter_serves_a_class_of_statsmodels():
    import statsmodels.discrete.truncated_model  # noqa: F401
    import statsmodels.miscmodels.ordinal_model  # noqa: F401

    def descendants(kind):
        return {kind.__name__}.union(*map(descendants, kind.__subclasses__()))

    assert ModelAdapter.registry.keys() <= descendants(sm.OLS.__mro__[-2])


@pytest.mark.parametrize("state", [b"an unstamped pickle", ("9.9", b"")])
def test_a_pickle_from_another_version_says_so(state):
    with pytest.raises(pickle.UnpicklingError, match=f"this is version {pickling.__version__}"):
        object.__new__(PiecewiseResults).__setstate__(state)
