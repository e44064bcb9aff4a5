"""Many series in one call give what a loop gives."""

import pickle

import numpy as np
import pandas as pd
import patsy
import pytest
import statsmodels.formula.api as smf
from pandas.testing import assert_frame_equal, assert_series_equal
from samples import autocorrelated, kinked

from piecewise_formula import PiecewiseWarning, find_knots, messages

TREND = "np.log(y + 20) ~ segment(x, find=1) + z"


@pytest.fixture
def df():
    return kinked(360).assign(late=lambda d: d.index % 2 == 1).sample(frac=1, random_state=0)


@pytest.mark.filterwarnings("ignore::piecewise_formula.PiecewiseWarning")
@pytest.mark.parametrize("options", [{}, {"sort": False}, {"as_index": False}])
@pytest.mark.parametrize("keys", [["g"], ["g", "late"]])
def test_tables_and_arguments_follow_each_series(df, keys, options):
    def clusters(groups):
        return {"fit_kwargs": {"cov_type": "cluster", "cov_kwds": {"groups": groups}}}

    grouped = df.groupby(keys, **options)
    fits = find_knots(TREND, grouped, weights=df.w.to_numpy(), subset=df.x > 5, **clusters(df.unit))
    assert len(fits) == grouped.ngroups and not fits.failures
    key, rows = list(grouped)[-1]
    alone = find_knots(TREND, rows[rows.x > 5], weights="w", **clusters("unit"))
    assert fits[key if len(keys) > 1 else key[0]].formula == alone.formula
    for name in ("segments", "knot_table", "percent_change"):
        table, want = getattr(fits, name)(0.1), getattr(alone, name)(0.1)
        assert list(table) == [*keys, *want] and tuple(table[keys].iloc[-1]) == key
        assert_frame_equal(table[list(want)][-len(want) :].reset_index(drop=True), want)
    assert list(fits.average_percent_change().iloc[-1][len(keys) :]) == pytest.approx(
        list(alone.average_percent_change())
    )
    assert list(fits.selection.n_knots[-2:]) == [0, 1]


def test_the_formula_is_parsed_once_for_all_series(df, monkeypatch):
    parsed = []
    parse = patsy.ModelDesc.from_formula
    monkeypatch.setattr(patsy.ModelDesc, "from_formula", lambda f: parsed.append(f) or parse(f))
    fits = find_knots("y ~ hinge(x, find=1) + I(z + 0.375)", df.groupby("g"))
    assert len({res.formula for res in fits.values()}) == 3
    assert len(parsed) == 2  # before it has knots, and with them


@pytest.mark.parametrize(
    "others",
    [
        "center(z) * C(late, levels=[1, 0])",
        "I(np.isin(unit, [1, 2])) + np.interp(z, [-9, 1e-05, 9.5], [1, 2, 0])",
        "Q('a, [1]') + hinge(z, [0,0.5]):w",
    ],
)
def test_each_series_has_the_model_that_its_formula_gives(df, others):
    df["a, [1]"] = df.w**2
    fits = find_knots(f"y ~ segment(I(x - 200), find=1) + {others}", df.groupby("g"))
    for key, rows in df.groupby("g"):
        plain = smf.ols(fits[key].formula, rows).fit()
        assert_series_equal(fits[key].results.params, plain.params)
        assert_series_equal(fits[key].results.predict(df), plain.predict(df))


def test_missing_keys_unused_levels_and_a_key_named_like_a_column(df):
    df["start"] = pd.Categorical(df.g.mask(df.g == "b"), ["c", "unused", "a"])
    fits = find_knots("y ~ hinge(x, find=1)", df.groupby("start", observed=False))
    assert list(fits) == ["c", "a"] and list(fits.segments().start_) == list("ccaa")
    assert fits["a"].nobs == (df.g == "a").sum()
    assert list(pickle.loads(pickle.dumps(fits))) == list(fits)


def test_a_bad_series_is_set_aside_and_warnings_are_gathered():
    rng = np.random.default_rng(0)
    series = {
        name: kinked(100).assign(y=lambda d: d.left + autocorrelated(rng, 100, 0.9))
        for name in "pq"
    }
    series |= {"fine": kinked(100), "short": kinked(3)}
    data = pd.concat(series, names=["site", None])
    with pytest.warns(PiecewiseWarning) as caught:
        fits = find_knots("y ~ hinge(x, find=1)", data.groupby("site"))
    failed, gathered = (str(warning.message) for warning in caught)
    assert "['short']" in failed and "['p', 'q']" in gathered and "autocorrelated" in gathered
    assert list(fits) == ["fine", "p", "q"] and "distinct values" in fits.failures["short"]
    with pytest.raises(KeyError, match="could not be fitted"):
        fits["short"]


def test_a_long_job_shows_its_progress_and_skips_no_series(df, monkeypatch, capsys):
    formula = "y ~ hinge(x, find=1)"
    monkeypatch.setattr(messages, "_PROGRESS_DELAY", np.inf)
    find_knots(formula, df.groupby("g"))
    assert not capsys.readouterr().err
    monkeypatch.setattr(messages, "_PROGRESS_DELAY", 0)
    assert list(find_knots(formula, df.groupby("g"))) == list("abc")
    assert "Fitting series:  33%" in capsys.readouterr().err


def test_a_fault_of_the_call_is_raised(df):
    with pytest.raises(ValueError, match="not a column"):
        find_knots("y ~ hinge(year, find=1)", df.groupby("g"))


def test_a_panel_for_each_series(df):
    fits = find_knots("y ~ hinge(x, find=1)", df.assign(g="$" + df.g + "{$").groupby("g"))
    figure = fits.plot()
    figure.canvas.draw()
    assert [axes.get_title("left") for axes in figure.axes] == [rf"\${g}{{\$" for g in "abc"]
    assert len(fits.plot(keys=["$b{$"]).axes) == 1
