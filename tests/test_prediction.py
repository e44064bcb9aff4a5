"""get_prediction after a search takes what statsmodels' own does."""

import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from samples import kinked

from piecewise_formula import PiecewiseResults, find_knots

DF = kinked(2000)
ONE = "y ~ hinge(x, find=1)"
POISSON = {"model": smf.glm, "family": sm.families.Poisson()}


@pytest.mark.parametrize("new", [DF.x[3:4], DF.iloc[3], {"x": DF.x[3]}, {"x": [DF.x[3]]}, DF[3:4]])
def test_new_data_in_any_form(new):
    res = find_knots(ONE, DF)
    assert_allclose(
        [res.get_prediction(new).predicted, res.predict(new)], [res.results.fittedvalues[3:4]] * 2
    )


def test_weights_set_the_scatter_of_a_new_row():
    res = find_knots(ONE, DF, weights=100 * DF.w)
    assert_allclose(res.get_prediction().var_resid, res.results.ssr / 1996 / (100 * DF.w))
    as_many_as_columns = res.get_prediction(DF[:4], weights=[1, 2, 3, 4])
    assert_allclose(as_many_as_columns.var_resid, res.results.ssr / 1996 / np.arange(1, 5))


def test_exposure_follows_the_rows():
    res = find_knots("events ~ hinge(x, find=1)", DF, **POISSON, exposure=1 + DF.w / 20)
    for one in (res, PiecewiseResults(res.results)):
        assert_allclose(one.get_prediction().predicted, res.results.fittedvalues)
    new = pd.DataFrame({"x": [10, np.nan, 50]})
    exposed = res.get_prediction(new, exposure=[2, 3, 4]).summary_frame()
    assert_allclose(exposed, res.get_prediction(new).summary_frame().mul([2, 4], axis=0))


@pytest.mark.parametrize(
    "model, options",
    [
        (POISSON, {"which": "linear"}),
        (POISSON, {"which": "mean", "average": True}),
        ({"model": smf.poisson}, {}),
        ({"model": smf.poisson}, {"which": "prob", "y_values": np.arange(3), "average": True}),
    ],
)
def test_the_host_s_options_with_the_errors_of_the_design_with_a_step(model, options):
    res = find_knots("events ~ hinge(x, find=1)", DF, **model)
    data = DF.assign(step=1.0 * (DF.x > res.knots[0]))
    arguments = {name: value for name, value in model.items() if name != "model"}
    start = np.append(res.results.params, 0)
    want = model["model"](f"{res.formula} + step", data, **arguments).fit(start, disp=0)
    got, wanted = (
        one.get_prediction(data[::400], **options).summary_frame() for one in (res, want)
    )
    assert list(got) == list(wanted)
    assert_allclose(got, wanted, rtol=0.01)


def test_a_prediction_pickles():
    prediction = find_knots(ONE, DF).get_prediction(DF[:3])
    assert_allclose(pickle.loads(pickle.dumps(prediction)).conf_int(), prediction.conf_int())


@pytest.mark.parametrize(
    "new, options, words",
    [
        (DF[:0], {}, "no complete row"),
        (DF[["z"]], {}, "names 'x'"),
        (np.ones((1, 3)), {"transform": False}, "res.results"),
    ],
)
def test_what_cannot_be_predicted_is_refused(new, options, words):
    with pytest.raises(ValueError, match=words):
        find_knots(ONE, DF).get_prediction(new, **options)


@pytest.mark.parametrize("new", [[20, 60], (20, 60), np.array([[20], [60]]), pd.Series([20, 60])])
def test_one_variable_needs_no_frame(new):
    res = find_knots("y ~ hinge(x / 10, find=1)", DF)
    want = res.predict({"x": [20, 60]})
    assert_allclose([res.predict(new), res.get_prediction(new).predicted], [want] * 2)
    assert_allclose(res.predict(20), want[0])


def test_values_alone_are_refused_beside_a_covariate():
    with pytest.raises(TypeError, match="uses x, z.*DataFrame"):
        find_knots(f"{ONE} + z", DF).predict([20, 60])


def test_values_of_another_column_are_not_taken_for_x():
    res = find_knots(ONE, DF)
    assert_allclose(res.predict(DF.x[:3].rename("future")), res.predict()[:3])
    with pytest.raises(ValueError, match="values are of z, but the model uses x"):
        res.predict(DF.z[:3])


def test_a_column_from_outside_the_data_is_refused_once_it_changes():
    fit = smf.ols("y ~ segment(DF.x, at=30)", DF).fit()
    assert_allclose(fit.predict(DF), fit.fittedvalues)
    with pytest.raises(Exception, match="make it a column"):
        fit.predict(DF.assign(x=5.0))


def monthly():
    return DF[::40].set_index(pd.date_range("2020-01-01", periods=50, freq="MS"))


def test_a_named_index_is_a_column():
    series = monthly().rename_axis("date")
    res = find_knots("y ~ hinge(date, find=1)", series)
    want = find_knots("y ~ hinge(date, find=1)", series.reset_index()).predict(series.index[-2:])
    assert_allclose(res.predict(series[-2:]), want)
    assert_allclose(res.predict("2024-02-01"), want[1])
    assert "date" not in series


@pytest.mark.parametrize("n_new", [50, 3])
def test_an_index_as_x_follows_the_new_data(n_new):
    series = monthly()
    later = series.shift(12, freq="MS")[:n_new]
    fit = smf.ols("y ~ segment(series.index, at='2021-03-01')", series).fit()
    by_column = smf.ols("y ~ segment(date, at='2021-03-01')", series.assign(date=series.index))
    want = by_column.fit().predict({"date": later.index})
    res = pickle.loads(pickle.dumps(PiecewiseResults(fit)))
    assert_allclose([fit.predict(later), res.predict(later), res.predict(later.index)], [want] * 3)
    found = find_knots("y ~ segment(series.index, find=1)", series)
    assert_allclose(found.get_prediction(later).predicted[:3], found.predict()[12:15])


def test_any_other_x_from_outside_the_data_is_refused_for_new_rows():
    series = monthly()
    fit = smf.ols("y ~ segment(series.index.year, at=2022)", series).fit()
    assert_allclose(fit.predict(series), fit.fittedvalues)
    with pytest.raises(Exception, match="make it a column"):
        fit.predict(series.shift(12, freq="MS"))
