"""Groups with their own knots, and comparisons between groups."""

import pickle

import numpy as np
import pandas as pd
import pytest
import scipy
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from samples import kinked, ols

from piecewise_formula import PiecewiseResults, PiecewiseWarning, find_knots, hinge
from piecewise_formula.search import solver
from piecewise_formula.search.parts import Parts
from piecewise_formula.search.problem import Problem

KNOTS = {"a": 30, "b": 55, "c": 70}
BY = "y ~ g + segment(x, find=1, by=g)"


def grouped(n=300, seed=0, noise=2):
    df = kinked(n, seed)
    df["bend"] = (df.x - df.g.map(KNOTS)).clip(0)
    df["z"] += abs(df.x - 50) / 15
    mean = 2 + df.x - 1.5 * df.bend + 5 * (df.g == "b")
    rng = np.random.default_rng(seed + 1)
    df["events"] = rng.poisson(np.exp(2 + mean / 30 + df.z / 10))
    return df.assign(y=mean + rng.normal(0, noise, n))


@pytest.mark.parametrize("engine", ["patsy", "formulaic"])
def test_given_knots_are_hand_built_columns(engine, request):
    if engine == "formulaic":
        request.getfixturevalue("formulaic_engine")
    df = grouped()
    hand = smf.ols("y ~ g + z + g:x + g:bend", df).fit()
    res = ols(f"y ~ g + z + hinge(x, {KNOTS}, by=g)", df)
    assert_allclose(res.results.predict(df[-1:]), hand.fittedvalues[-1:])
    assert_allclose(res.get_prediction(df[:5]).conf_int(), hand.get_prediction(df[:5]).conf_int())
    assert_allclose(res.knot_table().slope_change_se, hand.bse.filter(like="bend"))
    assert_allclose(res.params["x.change0:g[b]"], hand.params["g[b]:bend"])
    assert_allclose(res.segments().intercept[2], hand.params[["Intercept", "g[T.b]"]].sum())
    assert res.formula == "y ~ g + z + hinge(x, {'a': [30], 'b': [55], 'c': [70]}, by=g)"
    assert {level: list(knots) for level, knots in res.knots.items()}["b"] == [55]
    assert list(res.segments(given={"g": "c"}).g) == ["c", "c"]


@pytest.mark.parametrize(
    "levels",
    [
        [3, 1, 2],
        [0.5, 1.5, -1],
        ["it's", 'a "b"', "{c}: ~ +"],
        pd.to_datetime(["2020-01-01", "2021-01-01", "2022-01-01"]),
        pd.Categorical(["z", "y", "x"], ["x", "y", "z", "unused"]).remove_unused_categories(),
    ],
)
def test_levels_of_any_kind_and_missing_values(levels):
    df = grouped()
    df.loc[::17, "y"] = np.nan
    df.loc[::23, "g"] = None
    want = find_knots(BY, df.dropna())
    df["h"] = pd.Series(levels).reindex(df.g.map({"a": 0, "b": 1, "c": 2})).array
    res = find_knots("y ~ g + segment(x, find=1, by=h)", df.sample(frac=1, random_state=0))
    assert_allclose([res.knots[level] for level in levels], list(want.knots.values()))
    assert_allclose(smf.ols(res.formula, df).fit().ssr, want.ssr)


def test_a_numeric_dummy_is_read_at_its_level():
    df = grouped().query("g != 'c'").assign(treated=lambda d: 1 * (d.g == "b"))
    res = find_knots("y ~ treated + segment(x, find=1, by=treated)", df)
    assert_allclose(res.segments().intercept, find_knots(BY, df).segments().intercept)


def test_knots_are_placed_and_counted_within_each_level():
    df = grouped()
    df = df[(df.g != "a") | (df.x < 50)]
    placed = ols("y ~ g + hinge(x, n_knots=1, spacing='quantile', by=g)", df).knots
    assert_allclose(np.ravel(list(placed.values())), df.groupby("g").x.median())
    df = df.assign(y=df.y + 1.5 * df.bend * (df.g == "c"))
    res = find_knots("y ~ g + z + segment(x, find='auto', by=g)", df)
    assert list(map(len, res.knots.values())) == [1, 1, 0]
    assert res.selection.loc["c"].criterion.idxmin() == 0
    assert (res.segments().slope_lower < res.segments().slope).all()


def test_shared_covariates_give_the_joint_optimum_and_its_errors():
    df = grouped().assign(y=lambda d: d.y + 2 * d.z)
    res = find_knots(f"{BY} + z", df)
    dummies = pd.get_dummies(df.g).to_numpy(float)

    def mean(_, *params):
        own = np.reshape(params[4:10], (3, 2))
        lines = [hinge(df.x, k) @ [a, b - a] for (a, b), k in zip(own, params[10:], strict=True)]
        return res.results.model.exog[:, [0, 1, 2, -1]] @ params[:4] + np.sum(dummies.T * lines, 0)

    names = list(res.params.index)
    order = [*names[:3], "z", *names[3:9], *names[10:]]
    params, cov = scipy.optimize.curve_fit(mean, df.x, df.y, res.params[order] * 1.001)
    assert res.ssr <= np.sum((df.y - mean(None, *params)) ** 2) * (1 + 1e-9)
    assert_allclose(res.bse[order], np.sqrt(cov.diagonal()), rtol=1e-3)


@pytest.mark.parametrize("response, model", [("y", smf.ols), ("events", smf.poisson)])
def test_anchors_give_what_all_the_rows_would(monkeypatch, response, model):
    def read():
        res = find_knots(f"{response} ~ g + z + segment(x, find=1, by=g)", grouped(), model)
        versus = res.effect(80, reference=10, versus={"g": "a"})
        return res.conf_int().to_numpy(), versus[["effect_lower", "effect_upper"]].to_numpy()

    quick = read()
    monkeypatch.setattr(Parts, "_working", None)
    for got, want in zip(quick, read(), strict=True):
        assert_allclose((got - want) / np.diff(want), 0, atol=0.02)


def eight_levels(n=100):
    rng = np.random.default_rng(3)
    g = np.repeat(np.arange(8), n)
    df = pd.DataFrame({"g": g, "x": rng.uniform(0, 10, 8 * n), "z": rng.normal(size=8 * n)})
    mean = rng.normal(0, 0.3, 8)[g] + df.z / 2 - abs(df.x - rng.uniform(4, 6, 8)[g])
    df["subject"] = df.index // 5
    df["y"] = mean + rng.normal(0, 0.5, 8 * n) + rng.normal(0, 0.5, 8 * n)[df.subject]
    df["time"] = np.ceil(20 * rng.exponential(np.exp(-mean)))
    return df.assign(died=rng.binomial(1, 0.9, 8 * n), sex=df.index % 2, visit=df.index % 5)


COX = {"status": "died", "ties": "efron"}


@pytest.mark.slow
@pytest.mark.parametrize(
    "start, model, arguments",
    [
        ("time ~ C(g)", smf.phreg, COX | {"strata": "sex"}),
        ("time ~ 1", smf.phreg, COX | {"strata": "g"}),
        ("y ~ C(g)", smf.quantreg, {"fit_kwargs": {"q": 0.7}}),
        ("y ~ C(g)", smf.mixedlm, {"groups": "subject"}),
    ],
)
def test_what_many_levels_share_can_be_held(monkeypatch, start, model, arguments):
    def read():
        formula = f"{start} + z + segment(x, find=1, by=g)"
        res = find_knots(formula, eight_levels(), model, **arguments)
        heights = res.knot_table(versus={"g": 2})[["height_lower", "height_upper"]]
        return res._uncertainty.search.found, np.vstack([res.conf_int(), heights])

    found, got = read()
    assert found.parts[3].problem.fixed.shape[1] < 105
    monkeypatch.setattr(Parts, "_working", None)
    on_all_rows, want = read()
    dispersion = found.problem.objective.dispersion(found.fit, 800)
    assert found.fit.loss < on_all_rows.fit.loss + 0.1 * dispersion
    errors = np.abs(got - want) / np.diff(want)
    assert errors.max() < 0.15 and errors.mean() < 0.015


@pytest.mark.parametrize(
    "response, model, arguments, n_large",
    [
        ("y", smf.mixedlm, {"groups": "visit"}, 0),
        ("y", smf.quantreg, {}, 300),
        ("time", smf.phreg, COX, 300),
    ],
)
def test_a_level_with_a_say_in_what_is_shared_keeps_all_the_rows(
    response, model, arguments, n_large
):
    df = eight_levels()
    df.loc[:n_large, "g"] = 0
    res = find_knots(f"{response} ~ C(g) + segment(x, [5], find=0, by=g)", df, model, **arguments)
    parts = res._uncertainty.search.found.parts
    assert parts[0].rows is None and (parts[4].rows is None) == (not n_large)


@pytest.mark.slow
def test_levels_do_not_go_on_chasing_their_anchors(monkeypatch):
    def searches():
        rounds = []
        monkeypatch.setattr(solver, "progress", lambda each, _: rounds.append(len(each)) or each)
        find_knots("y ~ C(g) + z + segment(x, find=1, by=g)", eight_levels(30), smf.quantreg)
        return rounds

    usual = searches()
    monkeypatch.setattr(solver, "_BLUR", 0)
    for_any_gain = searches()
    assert sum(usual) < sum(for_any_gain) and len(for_any_gain) < 10


def test_levels_are_searched_on_all_rows_if_their_parts_lead_to_no_fit(monkeypatch):
    formula = "y ~ C(g) + segment(x, find=1, by=g)"
    df = eight_levels(20)
    fit = Problem.fit
    has_failed = []

    def failing_once(problem, knots, *others):
        if len(knots) == 8 and len(knots[0]) and not has_failed:
            return has_failed.append(True)
        return fit(problem, knots, *others)

    monkeypatch.setattr(Problem, "fit", failing_once)
    got = find_knots(formula, df, smf.mixedlm, groups="subject").formula
    monkeypatch.setattr(Parts, "_working", None)
    assert has_failed and got == find_knots(formula, df, smf.mixedlm, groups="subject").formula


def test_a_level_s_problem_does_not_grow_with_the_levels():
    df = grouped(2000).assign(g=np.arange(2000) % 40)
    res = find_knots("y ~ C(g) + z + segment(x, [50], find=0, by=g)", df)
    assert res._uncertainty.search.found.parts[7].problem.fixed.shape == (3, 52)


@pytest.mark.parametrize(
    "change, words",
    [
        (
            lambda df: ols("y ~ g + hinge(x, {'a': 30, 'b': 40}, by=g)", df),
            "no entry for the level 'c'",
        ),
        (lambda df: ols(f"y ~ g + hinge(x, {KNOTS | {'d': 9}}, by=g)", df), "entry for 'd'"),
        (lambda df: ols(f"y ~ g + hinge(x, {KNOTS | {'b': 500}}, by=g)", df), "level 'b'.*inside"),
        (lambda df: ols(f"y ~ g + hinge(x, {KNOTS})", df), "by="),
        (lambda df: ols("y ~ g + hinge(x, 30, by='g')", df), "unquoted"),
        (lambda df: find_knots(BY, df.assign(g=df.g.mask(df.index < 3, "few"))), "g = few"),
        (lambda df: find_knots(BY, df.assign(y=df.y.mask(df.g == "b"))), "level 'b'"),
        (
            lambda df: find_knots("y ~ C(g != 'a') + hinge(x, find=1, by=g)", df).get_prediction(
                {"x": 1, "g": "new"}
            ),
            "'new'",
        ),
        (lambda df: find_knots(BY, df).segments(versus={"g": "new"}), "'new'"),
        (lambda df: find_knots(BY, df).segments(versus="a"), "write it like {'g': 'a'}"),
        (lambda df: ols("y ~ hinge(x, 30)", df).segments(versus={"g": "a"}), "give it by="),
        (
            lambda df: ols("y ~ g + hinge(x, {'a': [], 'b': 9, 'c': 9}, by=g)", df).segments(
                versus={"g": "a"}
            ),
            "one by one",
        ),
        (lambda df: ols("y ~ hinge(x, 30)", df).test_groups(), "needs groups"),
        (lambda df: ols("y ~ hinge(x, 30) * g", df).test_groups("knots"), "search with by="),
    ],
)
@pytest.mark.filterwarnings("ignore::piecewise_formula.PiecewiseWarning")
def test_errors_name_the_level_or_the_remedy(change, words):
    with pytest.raises(Exception, match=words):
        change(grouped())


def test_lines_that_must_meet_get_a_warning_unless_that_is_meant():
    df = grouped()
    with pytest.warns(PiecewiseWarning, match=r"meet at the origin.*C\(g\)"):
        ols("y ~ z + hinge(x, 30, by=g)", df)
    for meant in ("origin=0", "zero_at=1"):
        ols(ols(f"y ~ hinge(x, 30, by=g, {meant})", df).formula, df)


def test_a_controlled_interrupted_time_series():
    df = grouped().assign(step=lambda d: 1.0 * (d.x >= 30))
    family = sm.families.Poisson()
    res = PiecewiseResults(
        smf.glm("events ~ segment(x, 30, jump=True) * g", df, family=family).fit()
    )
    hand = smf.glm("events ~ (x + right + step) * C(g, Treatment('b'))", df, family=family).fit()
    of_c = np.array([name.endswith("[T.c]") for name in hand.params.index])

    def want(x=0, right=0, step=0):
        row = np.zeros(len(of_c))
        row[of_c] = 0, x, right, step
        return hand.t_test(row).conf_int()[0]

    def ends(table, name):
        assert set(table.g) == {"a", "c"} and set(table.versus) == {"b"}
        return table.query("g == 'c'")[[f"{name}_lower", f"{name}_upper"]].iloc[-1].to_numpy(float)

    versus = {"versus": {"g": "b"}}
    assert_allclose(
        ends(res.effect(50, exp=True, **versus), "effect"), np.exp(want(0, 20, 1)), 1e-5
    )
    assert_allclose(ends(res.knot_table(**versus), "jump"), want(step=1), 1e-5)
    assert_allclose(ends(res.segments(**versus), "slope"), want(1, 1), 1e-5)
    assert_allclose(
        ends(res.percent_change(**versus), "percent_change"), 100 * np.expm1(want(1, 1)), 1e-5
    )
    average = res.average_percent_change(20, 40, **versus)
    assert_allclose(ends(average, "percent_change"), 100 * np.expm1(want(1, 0.5)), 1e-5)
    for exp, combine in [(False, np.subtract), (True, np.divide)]:
        each = res.effect(50, cumulative=True, exp=exp).effect
        got = res.effect(50, cumulative=True, exp=exp, **versus)
        assert_allclose(got.effect, combine(each[[0, 2]], each[1]))
        assert ((got.effect_lower < got.effect) & (got.effect < got.effect_upper)).all()


def test_own_knots_against_a_control():
    res = find_knots(BY, grouped(3000))
    own, table = res.knot_table(), res.knot_table(versus={"g": "a"})
    assert_allclose(table.knot, own.knot[1:] - own.knot[0])
    assert_allclose(table.knot_se, np.hypot(own.knot_se[1:], own.knot_se[0]))
    assert_allclose(table.knot_upper - table.knot_lower, 2 * 1.96 * table.knot_se, rtol=0.1)
    slopes = res.segments(versus={"g": "a"})
    assert_allclose(slopes.slope_upper - slopes.slope_lower, 2 * 1.96 * slopes.slope_se, rtol=0.1)


@pytest.mark.parametrize("terms", ["segment(x, 30) * g", "g + segment(x, 30, by=g)"])
def test_at_known_knots_groups_are_compared_by_f_tests(df, terms):
    res = ols(f"y ~ {terms}", df)
    for what, smaller in [("slopes", "left + right + g"), ("lines", "left + right")]:
        want = res.results.compare_f_test(smf.ols(f"y ~ {smaller}", df).fit())
        assert_allclose(res.test_groups(what).pvalue, want[1])


def test_after_a_search_the_smaller_model_is_searched_too():
    df = kinked(3000)
    res = find_knots(BY, df)
    smaller = {"knots": " * g", "slopes": " + g", "lines": ""}
    for (what, rest), n_fewer in zip(smaller.items(), [2, 6, 8], strict=True):
        gain = find_knots(f"y ~ segment(x, find=1){rest}", df).ssr - res.ssr
        want = scipy.stats.f.sf(gain / n_fewer / res.scale, n_fewer, res.df_resid)
        assert res.test_groups(what).pvalue == pytest.approx(want, abs=0.03)
    assert find_knots(BY, grouped()).test_groups("knots").pvalue < 1e-9


def numerator_df(test):
    return float(test.distribution.partition("(")[2].partition(",")[0])


def test_the_gain_is_measured_against_the_larger_model_s_variance():
    df = grouped(60)
    res = find_knots(BY, df)
    gain = find_knots("y ~ segment(x, find=1)", df).ssr - res.ssr
    test = res.test_groups("lines")
    assert test.statistic * numerator_df(test) == pytest.approx(gain / res.scale, rel=0.01)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::piecewise_formula.PiecewiseWarning")
def test_weak_knots_count_for_more_than_one_parameter():
    rejected = []
    for seed in range(250):
        x = np.tile(np.linspace(0, 10, 25), 4)
        y = 0.4 * np.maximum(x - 5, 0) + np.random.default_rng(seed).normal(0, 0.5, 100)
        res = find_knots(BY, pd.DataFrame({"x": x, "y": y, "g": np.repeat(list("abcd"), 25)}))
        rejected.append(res.test_groups("knots").pvalue < 0.05)
    assert 0.02 <= np.mean(rejected) <= 0.075


def level_pair(seed, jump=5):
    x = np.tile(np.linspace(0, 10, 30), 2)
    y = jump * (x > 4.4) + np.random.default_rng(seed).normal(size=60)
    return pd.DataFrame({"x": x, "y": y, "g": np.repeat(["a", "b"], 30)})


@pytest.mark.filterwarnings("ignore::piecewise_formula.PiecewiseWarning")
@pytest.mark.parametrize("cov_type", ["nonrobust", "HC3"])
def test_weak_jumps_at_one_place_are_seldom_told_apart(cov_type):
    formula = "y ~ g + segment(x, find=1, jump=True, by=g)"
    fits = (
        find_knots(formula, level_pair(seed, 2), fit_kwargs={"cov_type": cov_type})
        for seed in range(50)
    )
    assert sum(res.test_groups("knots").pvalue < 0.05 for res in fits) <= 5


@pytest.mark.parametrize("jump", [0.5, 1])
def test_a_jump_s_place_counts_for_what_its_random_walk_gains(jump):
    rng = np.random.default_rng(0)
    walks = np.cumsum(2 * jump * rng.normal(size=(4000, 2, 200)) - jump**2, axis=2)
    mean_gain = walks.max(axis=(1, 2), initial=0).mean()
    x = np.tile(np.arange(4000), 2)
    df = pd.DataFrame({"x": x, "g": np.repeat(["a", "b"], 4000)})
    df["y"] = jump * (x >= 1800) + rng.normal(size=8000)
    res = find_knots("y ~ g + segment(x, find=1, jump=True, by=g)", df)
    assert 1.1 < numerator_df(res.test_groups("knots")) / mean_gain < 1.4


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::piecewise_formula.PiecewiseWarning")
def test_jumps_that_hardly_show_count_for_more():
    formula = "y ~ g + segment(x, find=1, jump=True, by=g)"
    fits = (find_knots(formula, level_pair(seed, 1)) for seed in range(200))
    assert 0.02 <= np.mean([res.test_groups("lines").pvalue < 0.05 for res in fits]) <= 0.075


def test_one_noisy_level_leaves_one_degree_of_freedom():
    """Of the two contrasts among three knots, that with the noisy level is nearly all the gain."""
    df = kinked(3000)
    noise = np.random.default_rng(1).normal(0, np.where(df.g == "a", 3, 0.3))
    res = find_knots(BY, df.assign(y=abs(df.x - 50) + noise), fit_kwargs={"cov_type": "HC3"})
    assert numerator_df(res.test_groups("knots")) == pytest.approx(1, abs=0.15)


@pytest.mark.parametrize("formula", [BY, "y ~ segment(x, find=1) * g"])
def test_a_robust_test_is_the_same_in_any_order_of_rows_and_levels(formula):
    df = kinked(300)
    df["y"] = abs(df.x - 50) + np.random.default_rng(1).normal(0, np.where(df.g == "a", 6, 1))
    reordered = df[::-1].assign(g=df.g.replace("a", "d"))
    tests = [
        find_knots(formula, data, fit_kwargs={"cov_type": "HC3"}).test_groups("lines")
        for data in (df, reordered)
    ]
    assert tests[0].pvalue == pytest.approx(tests[1].pvalue, rel=1e-4)


def test_each_level_has_its_line_its_rows_and_its_pickle():
    res = pickle.loads(pickle.dumps(find_knots(BY, grouped())))
    lines = [line for line in res.plot().axes[0].lines if line.get_label().startswith("g = ")]
    assert_allclose([line.get_xdata()[1] for line in lines], res.knot_table().knot)
    assert "x for g = c" in res.summary().as_text() and len(res.equations()) == 6
    assert len(res.plot_profile().axes) == 3
