"""Each objective on arrays against statsmodels' likelihood, and ordinary data that are hard."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from samples import kinked
from scipy import optimize

from piecewise_formula import PiecewiseResults, find_knots
from piecewise_formula.models.adapter import ModelAdapter
from piecewise_formula.objectives.base import WeightedResponse
from piecewise_formula.objectives.glm import Deviance
from piecewise_formula.objectives.quantile import CheckLoss

pytestmark = pytest.mark.filterwarnings("ignore:.*(converge|boundary|Hessian|domain|singular)")

DF = kinked(200).assign(half=np.arange(200) // 20 % 2)
DF["rounded"] = np.ceil(20 * DF.time) + 1
DF["entered"] = DF.rounded * (DF.z > 0) / 3
ONE = "y ~ hinge(x, find=1)"
families = sm.families


def optimum(model, **options):
    return ModelAdapter.for_class(type(model))(model, options).objective().fit(model.exog.T)


@pytest.mark.parametrize("ties", ["breslow", "efron"])
@pytest.mark.parametrize("arguments", [{}, {"strata": "g"}, {"entry": "entered", "offset": "z"}])
def test_cox(ties, arguments):
    model = smf.phreg("rounded ~ left + right", DF, status="died", ties=ties, **arguments)
    want, got = model.fit(), optimum(model)
    assert got.loss == pytest.approx(-2 * want.llf)
    assert_allclose(got.params, want.params, rtol=1e-5)
    assert_allclose(got.cov, want.cov_params(), rtol=1e-4)


@pytest.mark.parametrize("method", ["nb1", "nb2", "geometric"])
def test_negative_binomial(method):
    model = smf.negativebinomial("spread ~ left + right", DF, exposure=DF.w, loglike_method=method)
    want = model.fit(disp=0, maxiter=500, gtol=1e-8)
    assert optimum(model).loss == pytest.approx(-2 * want.llf, abs=1e-4)


@pytest.mark.parametrize(
    "arguments", [{}, {"re_formula": "~z"}, {"re_formula": "1", "vc_formula": {"h": "0 + C(half)"}}]
)
def test_mixed(arguments):
    data = DF.assign(y=DF.clustered + DF.z * (DF.unit % 5) + 3 * DF.half * (DF.unit % 3 - 1))
    model = smf.mixedlm("y ~ left + right", data, groups="unit", **arguments)
    assert optimum(model).loss == pytest.approx(-2 * model.fit(reml=False).llf, abs=1e-3)


@pytest.mark.parametrize("q", [0.1, 0.5])
def test_quantile(q):
    model = smf.quantreg("y ~ left + right + z", DF)
    errors = model.fit(q=q).resid
    assert optimum(model, q=q).loss == pytest.approx(errors @ (q - (errors < 0)), rel=1e-6)


@pytest.mark.parametrize("size", [2, 2000, 1e6])
@pytest.mark.parametrize("excess", [1e-9, 0.05])
@pytest.mark.filterwarnings("ignore::piecewise_formula.PiecewiseWarning")
def test_negative_binomial_counts_of_any_size(size, excess):
    rng, x = np.random.default_rng(0), np.linspace(0, 10, 80)
    mean = size * np.exp(0.3 * x - 0.6 * np.maximum(x - 6, 0))
    data = {"x": x, "y": rng.poisson(mean * rng.gamma(1 / excess, excess, 80))}
    res = find_knots(ONE, data, smf.negativebinomial)
    table = res.segments()
    assert (np.abs(table.slope - [0.3, -0.3]) < 3.5 * table.slope_se).all()
    assert res.results.params["alpha"] == pytest.approx(excess, abs=0.05)


def test_cox_strata_may_have_any_labels():
    codes = pd.factorize(DF.g)[0]
    unused = pd.Categorical(DF.g, categories=["none", "c", "b", "a"])
    tables = [
        find_knots(
            "time ~ hinge(x, find=1)", DF, smf.phreg, status="died", strata=strata
        ).segments()
        for strata in (codes, codes + 1, "g", unused)
    ]
    for table in tables[1:]:
        pd.testing.assert_frame_equal(table, tables[0], rtol=1e-4)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("name", ["log-binomial", "inverse Gaussian"])
@pytest.mark.filterwarnings("ignore::piecewise_formula.PiecewiseWarning")
def test_links_that_can_leave_their_range(name, seed):
    rng, x = np.random.default_rng(seed), np.linspace(0, 10, 300)
    if name == "log-binomial":
        family = families.Binomial(families.links.Log())
        y = rng.binomial(1, np.exp(-0.1 - 0.35 * np.abs(x - 6)))
    else:
        family = families.InverseGaussian()
        y = rng.wald((0.05 + 0.2 * np.abs(x - 6)) ** -0.5, 30)
    res = find_knots(ONE, {"x": x, "y": y}, smf.glm, family=family)
    truth = family.deviance(
        y,
        np.exp(-0.1 - 0.35 * np.abs(x - 6))
        if name == "log-binomial"
        else (0.05 + 0.2 * np.abs(x - 6)) ** -0.5,
    )
    assert res.results.deviance <= truth and abs(res.knots[0] - 6) < 1
    assert np.isfinite(res.knot_table()[["knot_se", "knot_lower", "knot_upper"]]).all(axis=None)


@pytest.mark.parametrize("level", ["a", "c"])
@pytest.mark.parametrize(
    "response, events, model, arguments",
    [
        ("events", "events", smf.glm, {"family": families.Poisson()}),
        ("events", "events", smf.poisson, {}),
        ("hit", "hit", smf.logit, {}),
        ("time", "died", smf.phreg, {"status": "died"}),
    ],
)
def test_a_level_with_no_events_says_nothing_of_the_knots(
    level, response, events, model, arguments
):
    data = DF.assign(**{events: DF[events] * (DF.g != level)})
    formula = f"{response} ~ hinge(x, find=1) + g"
    with_level, without = (
        find_knots(formula, d, model, **arguments) for d in (data, data[data.g != level])
    )
    assert_allclose(with_level.knots, without.knots, atol=1e-2)
    columns = ["slope", "slope_se", "slope_lower", "slope_upper"]
    assert_allclose(
        with_level.segments()[columns], without.segments()[columns], rtol=0.05, atol=1e-3
    )
    assert "g[T.b]" in with_level.summary().as_text()


def test_a_line_from_the_origin_to_a_plateau():
    data = DF.assign(y=DF.left + DF.z)
    res = find_knots("y ~ 0 + segment(x, find=1, flat='last')", data)
    row = res.knot_table().iloc[0]
    assert row.knot_lower < 30 < row.knot_upper and res.test_linearity().pvalue < 1e-9
    assert len(find_knots("y ~ 0 + segment(x, find='auto', flat='last')", data).knots) == 1


@pytest.mark.filterwarnings("ignore::piecewise_formula.PiecewiseWarning")
def test_small_cox_and_mixed_models_can_be_tested():
    cox = find_knots("time ~ hinge(x, find=1)", DF[::8], smf.phreg, status="died")
    mixed = find_knots("clustered ~ hinge(x, find=1)", DF[DF.unit < 3], smf.mixedlm, groups="unit")
    assert 0 < cox.test_linearity().pvalue < 1 and mixed.test_linearity().pvalue < 0.001


def test_of_many_best_quantile_lines_the_lowest_is_taken():
    levels = np.eye(4).repeat(10, axis=1)
    y = np.random.default_rng(0).normal(size=40)
    fifth = np.sort(y.reshape(4, 10))[:, 4]
    assert_allclose(CheckLoss(y, 0.5).fit(levels).params, fifth)


@pytest.mark.parametrize("q", [0.5, 0.7])
def test_what_only_an_anchor_bears_on_stays_at_it(q):
    own = CheckLoss(DF.y.to_numpy(), q)
    anchors = WeightedResponse(np.array([3.0]), np.array([2.0]))
    anchored = own.on_rows(np.arange(200), anchors, own.fit(np.ones((1, 200))))
    fit = anchored.fit(np.eye(2).repeat([200, 1], axis=1))
    assert fit.params[1] == pytest.approx(3)


def test_a_quantile_line_does_not_depend_on_the_size_of_y():
    plain, small = (find_knots(ONE, DF.assign(y=DF.y * unit), smf.quantreg) for unit in (1, 1e-7))
    columns = ["slope", "slope_se", "slope_lower", "slope_upper"]
    assert_allclose(small.segments()[columns] * 1e7, plain.segments()[columns], rtol=1e-4)
    with pytest.raises(ValueError, match="stopped short"):
        fit = smf.quantreg("I(y * 1e-9) ~ hinge(x, 30)", DF).fit(q=0.9)
        PiecewiseResults(fit).segments()


@pytest.mark.parametrize("seed", range(12))
def test_the_simplex_against_a_linear_programme(seed):
    """Even x, whole-number responses and repeated rows all make ties."""
    rng = np.random.default_rng(seed)
    n, q = [8, 40, 300][seed % 3], [0.5, 0.1, 0.75, 0.5][seed % 4]
    x = np.arange(n) // (1 + seed % 2 * 2)
    design = np.vstack(
        [x**0, x, np.maximum(x - x[n // 2], 0), rng.integers(2, size=(seed // 2, n))]
    )
    y = [rng.poisson(2, n), rng.standard_cauchy(n), 1e6 + x][seed // 4].astype(float)
    dual = optimize.linprog(-y, A_eq=design, b_eq=np.zeros(len(design)), bounds=(q - 1, q))
    objective = CheckLoss(y, q)
    for start in (None, objective.fit(design[:2].astype(float))):
        errors = y - objective.fit(design.astype(float), start).params @ design
        assert errors @ (q - (errors < 0)) == pytest.approx(-dual.fun, abs=1e-6)


def test_a_first_step_that_overshoots_is_cut_back():
    rng = np.random.default_rng([3, 16])
    x = rng.random(100)
    data = {"x": x, "y": rng.exponential(np.exp(-3 * x))}
    model = smf.phreg(f"y ~ hinge(x, {np.sort(x)[-2]})", data)
    assert optimum(model).loss == pytest.approx(
        -2 * model.fit(method="bfgs", maxiter=999).llf, abs=1e-3
    )


def test_steps_that_swing_from_side_to_side_are_cut_back():
    rng = np.random.default_rng(0)
    x = rng.uniform(0, 10, 160)
    y = rng.exponential(np.exp(0.8 * abs(x - 5)))
    family = sm.families.Gamma(sm.families.links.Log())
    design = np.array([np.ones(160), x])
    fit = Deviance(y, np.ones(160), 0.0, family, (0, np.inf)).fit(design)
    assert_allclose(design @ (y / np.exp(fit.params @ design) - 1), 0, atol=1e-2)
