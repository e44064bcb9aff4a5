"""Dates and durations as x."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from samples import kinked, ols

from piecewise_formula import find_knots, hinge, smooth

DF = kinked(100)
DATES = pd.Series(pd.date_range("2020-01-01", periods=100))
SLOPES = smf.ols("y ~ left + right", DF).fit().params[1:].to_numpy()

FORMS = {
    "seconds": lambda d: d.dt.as_unit("s"),
    "nanoseconds": lambda d: d.dt.as_unit("ns"),
    "zone": lambda d: d.dt.tz_localize("Asia/Tokyo"),
    "date": lambda d: d.dt.date,
    "objects": lambda d: d.astype(object),
    "zoned objects": lambda d: d.dt.tz_localize("Asia/Tokyo").astype(object),
    "period": lambda d: d.dt.to_period("D"),
    "arrow": lambda d: d.astype("timestamp[us][pyarrow]"),
    "arrow date": lambda d: d.dt.date.astype("date32[pyarrow]"),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_date(form):
    data = DF.assign(day=FORMS[form](DATES))
    res = ols("y ~ segment(day, at='2020-01-30', unit='week')", data)
    table = res.segments()
    assert_allclose(table.slope, 7 * SLOPES)
    assert list(table.nobs) == [29, 71] and set(table.unit) == {"week"}
    assert res.knots[0].strftime("%F %R") == "2020-01-30 00:00"
    assert_allclose(ols(res.formula, data).predict(data[50:51]), res.results.fittedvalues[50:51])
    assert_allclose(
        res.predict(pd.DataFrame({"day": ["2020-01-30"]})), res.results.fittedvalues[29]
    )
    data.loc[5, "day"] = None
    assert list(ols(res.formula, data).segments().nobs) == [28, 71]


def test_durations():
    data = DF.assign(age=pd.to_timedelta(DF.x, unit="h"))
    res = ols("y ~ hinge(age, '30h', unit='hour')", data)
    assert_allclose(res.segments().slope, SLOPES)
    assert res.knots[0] == pd.Timedelta(hours=30)
    assert_allclose(ols(res.formula, data).results.params, res.results.params)
    assert res.plot().axes[0].get_xlabel() == "age (hours)"


def test_a_knot_may_name_its_zone():
    hours = pd.date_range("2020-01-01", periods=48, freq="60min", tz="Asia/Tokyo")
    assert_allclose(hinge(hours, "2020-01-01 00:00+00:00"), hinge(hours, "2020-01-01 09:00"))


def test_a_clock_change_does_not_bend_the_line():
    hours = pd.date_range("2021-10-30", periods=72, freq="60min", tz="Europe/Paris")
    assert_allclose(hinge(hours, "2021-11-01", unit="hour")[:, 0], np.arange(72))


@pytest.mark.parametrize(
    "knot, words",
    [
        ("02/03/2020", "unclear"),
        ("soon", "not a date"),
        ("2020-02-01 00:00+01:00", "time zone"),
        ("2021", "2021-01-01"),
    ],
)
def test_bad_date_knots(knot, words):
    with pytest.raises(ValueError, match=words):
        hinge(DATES, knot)


def test_words_name_dates_and_the_unit():
    res = ols("y ~ hinge(day, '2020-01-30', unit='week')", DF.assign(day=DATES))
    assert "(weeks since 2020-01-01)  for 2020-01-01 <= day < 2020-01-30" in res.equations()[0]
    assert (
        "slopes per week" in res.summary().as_text() and "week" in res.plot().axes[0].get_xlabel()
    )


@pytest.mark.parametrize("form", ["seconds", "nanoseconds", "zone", "period"])
def test_search_on_dates_matches_numbers(form):
    data = DF.assign(day=FORMS[form](DATES))
    want = find_knots("y ~ hinge(x, find=1)", data).knot_table().iloc[0]
    res = find_knots("y ~ hinge(day, find=1)", data, bounds=("2020-01-10", None))
    got = res.knot_table().iloc[0]
    for name in ("knot", "knot_lower", "knot_upper"):
        assert (got[name] - res.segments().start[0]) / pd.Timedelta(days=1) + 1 == pytest.approx(
            want[name], abs=0.05
        )
    assert got.knot_se == pytest.approx(want.knot_se)
    assert (
        "2020-01" in res.summary().as_text()
        and len(res.plot_profile().axes) == len(res.plot().axes) == 1
    )


def test_smoothing_on_dates_matches_numbers():
    data = DF.assign(day=DATES)
    fits = [
        smooth(f"y ~ hinge({x}, n_knots=10)", data, "lasso").predict(data) for x in ("x", "day")
    ]
    assert_allclose(*fits, atol=1e-6)
