"""Every model that can be searched, through one harness. The references are statsmodels' own."""

import pickle
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from samples import kinked

from piecewise_formula import PiecewiseResults, find_knots
from piecewise_formula.models.adapter import ModelAdapter

pytestmark = pytest.mark.filterwarnings("ignore:.*(converge|boundary|Hessian|Maximum number)")

DF = kinked(160).assign(period=np.arange(160) // 4, panel=np.arange(160) // 10)
families = sm.families


@dataclass
class Model:
    """`columns` maps the arguments that have a value per row to their columns."""

    response: str
    function: object
    columns: dict = field(default_factory=dict)
    arguments: dict = field(default_factory=dict)
    options: dict = field(default_factory=dict)

    def search(self, data, **options):
        formula = f"{self.response} ~ segment(x, find=1) + z"
        given = self.columns | self.arguments
        return find_knots(formula, data, self.function, fit_kwargs=self.options | options, **given)

    def by_hand(self, right, data, **options):
        given = {name: data[column] for name, column in self.columns.items()} | self.arguments
        model = self.function(f"{self.response} ~ {right}", data, **given)
        return model.fit(**self.options | options)


NEWTON = {"disp": 0, "method": "newton", "maxiter": 100}
MODELS = {
    "OLS": Model("y", smf.ols),
    "WLS": Model("y", smf.wls, {"weights": "w"}),
    "GLS": Model("y", smf.gls, {"sigma": "w"}),
    "GLM": Model("events", smf.glm, {"offset": "small"}, {"family": families.Poisson()}),
    "GLM trials": Model("wins + I(20 - wins)", smf.glm, arguments={"family": families.Binomial()}),
    "GLM gamma": Model(
        "time", smf.glm, {"var_weights": "w"}, {"family": families.Gamma(families.links.Log())}
    ),
    "Logit": Model("hit", smf.logit, options=NEWTON),
    "Probit": Model("hit", smf.probit, {"offset": "small"}, options=NEWTON),
    "Poisson": Model("events", smf.poisson, {"offset": "small"}, options=NEWTON),
    "NegativeBinomial": Model(
        "spread", smf.negativebinomial, {"exposure": "w"}, options={"disp": 0}
    ),
    "QuantReg": Model("y", smf.quantreg, options={"q": 0.7}),
    "PHReg": Model("time", smf.phreg, {"status": "died", "strata": "g"}, {"ties": "efron"}),
    "MixedLM": Model("clustered", smf.mixedlm, {"groups": "unit"}),
}
DF["small"] = np.log(DF.w) / 20
COVARIANCES = {
    "HC0": {},
    "HAC": {"maxlags": 3},
    "cluster": {"groups": DF.unit.to_numpy()},
    "hac-panel": {"groups": DF.panel.to_numpy(), "maxlags": 2},
    "hac-groupsum": {"time": DF.period.to_numpy(), "maxlags": 2},
}
every_model = pytest.mark.parametrize("model", MODELS.values(), ids=MODELS)


def numbers(res):
    slopes = res.segments()[["slope", "slope_se", "slope_lower", "slope_upper"]]
    return slopes.to_numpy(), res.knot_table()[["knot", "knot_lower", "knot_upper"]].to_numpy()


def coefficient(fit, name, part="params"):
    return np.asarray(getattr(fit, part))[list(fit.model.data.param_names).index(name)]


def with_columns(res):
    """The data with the found line's columns, and the step of its knot."""
    knot = res.knots[0]
    return DF.assign(
        left=DF.x.clip(upper=knot), right=(DF.x - knot).clip(0), step=1.0 * (DF.x > knot)
    )


def test_every_searchable_adapter_is_here():
    searchable = {name for name, adapter in ModelAdapter.registry.items() if adapter.searchable}
    assert searchable == {name.split()[0] for name in MODELS}


@every_model
def test_the_stored_formula_refits_the_same_model(model):
    res = model.search(DF)
    want = model.by_hand("left + right + z", with_columns(res))
    errors = [coefficient(want, name, "bse") for name in ("left", "right")]
    slopes = [coefficient(want, name) for name in ("left", "right")]
    assert np.abs((res.segments().slope - slopes) / errors).max() < 0.01
    again = PiecewiseResults(model.by_hand(res.formula.split("~")[1], DF))
    assert np.abs((again.segments().slope - slopes) / errors).max() < 0.01
    assert_allclose(PiecewiseResults(res.results).segments().slope_se, errors, rtol=0.02)


@every_model
def test_dropped_rows_and_their_order_change_nothing(model):
    holes = DF.copy()
    for row, column in enumerate(["x", "z", model.response.split()[0], *model.columns.values()]):
        holes[column] = holes[column].mask(holes.index == 7 + 20 * row)
    want = numbers(model.search(DF.loc[holes.dropna().index]))
    messy = holes.sample(frac=1, random_state=0).set_axis(["same"] * len(DF))
    for got, wanted in zip(numbers(model.search(messy)), want, strict=True):
        assert_allclose(got, wanted, rtol=2e-3)


@every_model
@pytest.mark.parametrize("shift, scale", [(2000, 1), (0, 1e4), (-1, 1e-3)])
def test_the_units_of_x_change_nothing(model, shift, scale):
    slopes, knots = numbers(model.search(DF))
    moved_slopes, moved_knots = numbers(model.search(DF.assign(x=shift + scale * DF.x)))
    assert_allclose(moved_slopes * scale, slopes, atol=0.02 * slopes[:, 1].min())
    assert_allclose((moved_knots - shift) / scale, knots, atol=0.01 * np.ptp(knots))


@pytest.mark.parametrize("cov_type", COVARIANCES)
@pytest.mark.parametrize(
    "name", ["OLS", "WLS", "GLS", "GLM", "Logit", "Poisson", "NegativeBinomial"]
)
def test_each_covariance_gives_the_errors_of_the_design_with_a_step(name, cov_type):
    model = MODELS[name]

    def options():
        return {"cov_type": cov_type, "cov_kwds": dict(COVARIANCES[cov_type])}

    res = model.search(DF, **options())
    held = {}
    if "LS" not in name:  # on a value of x the step has a gain of its own, which must not be taken
        start = np.insert(np.asarray(res.results.params), 4, 0)
        held = {"start_params": start, "maxiter": 0, "method": "newton"}
    want = model.by_hand("left + right + z + step", with_columns(res), **options(), **held)
    assert_allclose(res.segments().slope_se, want.bse[["left", "right"]], rtol=5e-3)
    table = res.segments()
    assert (table.slope_upper - table.slope_lower > 3 * table.slope_se).all()
    assert 0 <= res.test_linearity().pvalue < 0.2


@every_model
def test_predictions_agree_with_the_fit(model):
    res = model.search(DF.set_axis(DF.index + 500))
    frame = res.get_prediction().summary_frame()
    expected = res.results.predict()
    assert list(frame.index) == list(DF.index + 500)
    assert_allclose(frame.iloc[:, 0], getattr(expected, "predicted_values", expected))
    assert ((frame.iloc[:, 2] < frame.iloc[:, 0]) & (frame.iloc[:, 0] < frame.iloc[:, 3])).all()

    new = pd.DataFrame({"x": [10, np.nan, 80], "z": 0.5}, index=list("abc"))
    frame = res.get_prediction(new).summary_frame()
    expected = res.predict(new.dropna())
    assert list(frame.index) == ["a", "c"]
    assert_allclose(frame.iloc[:, 0], getattr(expected, "predicted_values", expected))


@every_model
def test_it_pickles_resamples_and_draws(model):
    res = model.search(DF)
    loaded = pickle.loads(pickle.dumps(res))
    assert loaded.summary().as_text() == res.summary().as_text()
    assert np.isfinite(loaded.plot().axes[0].lines[0].get_ydata()).all()
    assert len(loaded.plot_profile().axes) == 1
    assert np.isfinite(loaded.bootstrap(3, rng=0).segments().slope_se).all()
