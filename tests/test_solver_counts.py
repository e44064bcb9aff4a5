"""Many knots, and the search for as many as the evidence supports."""

import numpy as np
import pytest
import statsmodels.api as sm
from samples import rss
from test_solver import problem_of

from piecewise_formula.objectives.base import Dispersion
from piecewise_formula.objectives.glm import Deviance
from piecewise_formula.search.driver import DEFAULT_SOLVER
from piecewise_formula.search.least_squares import LeastSquaresSearch


def zigzag(n, count, noise, seed=0):
    """An even series that turns at each of these many knots, and the knots."""
    rng = np.random.default_rng(seed)
    x = np.arange(float(n))
    knots = (np.arange(1, count + 1) + rng.uniform(-0.2, 0.2, count)) * n / (count + 1)
    heights = (-1) ** np.arange(count + 2) * rng.uniform(2.5, 3.5, count + 2)
    return x, np.interp(x, np.r_[0, knots, n], heights) + noise * rng.normal(size=n), knots


def by_bic(x, y, max_knots=200, **options):
    """The knots that BIC chooses, and the losses of all the counts that were tried."""

    def bic(solutions):
        losses = np.array([solution.loss for solution in solutions])
        return len(x) * np.log(losses) + 3 * np.log(len(x)) * np.arange(len(losses))

    solutions = DEFAULT_SOLVER.solve_by(problem_of(x, y), max_knots, bic, **options)
    return solutions[bic(solutions).argmin()].knots, [solution.loss for solution in solutions]


@pytest.mark.parametrize("independent", [False, True])
@pytest.mark.parametrize("count", [0, 2, 25])
def test_the_search_goes_as_far_as_the_evidence(count, independent):
    x, y, knots = zigzag(2000, count, 1)
    found, losses = by_bic(x, y, independent=independent)
    assert len(found) == count and rss(x, y, found) <= rss(x, y, knots) * (1 + 1e-9)
    assert count + 3 < len(losses) <= max(count + 4, 11)
    assert losses[count] == pytest.approx(rss(x, y, found))


def test_it_stops_at_the_most_knots_allowed():
    x, y, _ = zigzag(2000, 25, 1)
    assert len(by_bic(x, y, max_knots=14)[1]) == 15


@pytest.mark.parametrize("count", [3, 14])
def test_spare_knots_do_not_make_up_for_the_grid_on_precise_data(count):
    x, y, knots = zigzag(3000, count, 1e-3)
    found, losses = by_bic(x, y)
    assert found == pytest.approx(knots, abs=0.1)
    assert (np.diff(losses) <= 0).all()


def test_short_waves_pay_for_their_knots_only_all_together():
    x, y, knots = zigzag(400, 45, 0.1)
    assert by_bic(x, y)[0] == pytest.approx(knots, abs=0.5)
    assert len(by_bic(x, y, independent=False)[0]) == 0


def test_a_peak_that_is_too_narrow_for_the_survey():
    x, y, _ = zigzag(2000, 1, 1)
    y[611:614] += [6, 12, 6]
    found, losses = by_bic(x, y)
    assert len(found) == 4 and found[:3] == pytest.approx([610, 612, 614], abs=1)
    assert (np.diff(losses) <= 0).all()


@pytest.mark.slow
@pytest.mark.parametrize("n, count", [(20_000, 100), (4000, 200)])
def test_very_many_knots(n, count):
    x, y, knots = zigzag(n, count, 0.5)
    found = DEFAULT_SOLVER.solve_for(problem_of(x, y), count)[-1]
    assert found.loss == pytest.approx(rss(x, y, found.knots))
    assert found.loss <= rss(x, y, knots)


def test_many_steps_alone_beside_a_trend():
    rng = np.random.default_rng(0)
    x = np.arange(1500.0)
    knots = np.arange(1, 31) * 48 + rng.integers(-15, 15, 30)
    y = x / 100 + 2.0 * (knots.searchsorted(x, "right") % 2) + 0.1 * rng.normal(size=1500)
    problem = problem_of(x, y, jump=True, flat=tuple(range(201)), others=[x])
    assert list(DEFAULT_SOLVER.solve_for(problem, 30)[-1].knots) == list(knots)


def test_knots_that_barely_fit():
    x, y, _ = zigzag(1300, 3, 1)
    found = DEFAULT_SOLVER.solve_for(problem_of(x, y, min_size=260), 4)[-1]
    ends = np.arange(1, 5) * 260
    assert (ends - 1 <= found.knots).all() and (found.knots <= ends).all()


@pytest.mark.parametrize("n", [200, 3000])
def test_an_exact_fit_shows_that_it_has_a_knot_to_spare(n):
    x, y, _ = zigzag(n, 3, 0)
    solutions = DEFAULT_SOLVER.solve_for(problem_of(x, y), 4)
    assert solutions[3].loss < 1e-12 * solutions[0].loss


def test_clear_knots_in_a_glm_take_few_fits(monkeypatch):
    x, log_mean, knots = zigzag(1000, 2, 0)
    y = np.random.default_rng(0).poisson(np.exp(1 + log_mean / 3)).astype(float)
    family = sm.families.Poisson()
    objective = Deviance(y, np.ones(1000), 0.0, family, (0, np.inf), Dispersion(known=1.0))
    fit = Deviance.fit
    calls = []
    monkeypatch.setattr(Deviance, "fit", lambda *args: calls.append(1) or fit(*args))
    found = DEFAULT_SOLVER.solve_for(problem_of(x, y, objective=objective), 2)[-1]
    true_columns = np.column_stack([np.ones(1000), x, np.maximum(x[:, None] - knots, 0)])
    assert found.loss <= sm.GLM(y, true_columns, family).fit().deviance
    assert len(calls) < 30


def test_one_knot_less_is_no_worse_than_leaving_out_the_spare_one():
    x, y, _ = zigzag(1000, 3, 0.01)
    *_, three, four = DEFAULT_SOLVER.solve_for(problem_of(x, y), 4)
    without_one = [rss(x, y, np.delete(four.knots, j)) for j in range(4)]
    assert three.loss <= min(without_one) * (1 + 1e-6)


@pytest.mark.filterwarnings("error")
def test_places_that_no_path_reaches_do_not_overflow():
    x, y, _ = zigzag(150, 3, 1)
    problem = problem_of(x, y, flat=(0,), intercept=False, given=[80.5])
    found = DEFAULT_SOLVER.solve_for(problem, 6)[-1]
    hinges = np.maximum(x[:, None] - found.knots, 0)
    assert 80.5 in found.knots and found.loss == pytest.approx(sm.OLS(y, hinges).fit().ssr)


@pytest.mark.parametrize("seed", range(4))
def test_a_survey_that_separates_gives_way_to_a_grid(seed):
    x = np.arange(30.0)
    y = np.random.default_rng(seed).binomial(1, 0.5, 30).astype(float)
    family = sm.families.Binomial()
    objective = Deviance(y, np.ones(30), 0.0, family, (0, 1), Dispersion(known=1.0))
    found = DEFAULT_SOLVER.solve_for(problem_of(x, y, objective=objective), 1)[-1]
    columns = np.column_stack([np.ones(30), x, np.maximum(x - found.knots[0], 0)])
    assert found.loss == pytest.approx(sm.GLM(y, columns, family).fit().deviance)


def test_on_a_short_series_one_survey_and_no_hopeless_count_is_searched(monkeypatch):
    calls = []
    for name in ("survey", "settle"):
        method = getattr(LeastSquaresSearch, name)

        def counted(self, count, *rest, name=name, method=method):
            calls.append((name, count))
            method(self, count, *rest)

        monkeypatch.setattr(LeastSquaresSearch, name, counted)
    assert len(by_bic(*zigzag(30, 2, 1.2)[:2], max_knots=5)[0]) == 2
    assert [name for name, _ in calls].count("survey") == 1
    assert ("settle", 2) in calls and ("settle", 4) not in calls


def test_a_clear_pattern_sends_the_survey_straight_to_many_knots(monkeypatch):
    reaches = []
    survey = LeastSquaresSearch.survey
    monkeypatch.setattr(
        LeastSquaresSearch,
        "survey",
        lambda self, reach, hints: (reaches.append(reach), survey(self, reach, hints)),
    )
    by_bic(*zigzag(2000, 25, 1)[:2])
    assert reaches[:2] == [10, 40]


def test_a_count_that_looks_beaten_on_the_grid_may_yet_win():
    x = np.arange(30.0)
    y = np.array([31, 22, -1, 9, 26, -45, 18, -75, -35, -54, -64, -22, -93, -56, -47], float)
    y = np.append(
        y, [12, -38, -244, -314, -333, -341, -383, -367, -334, -356, -339, -322, -276, -338, -301]
    )
    found, _ = by_bic(x, y, max_knots=3)
    assert len(found) == 3
    assert rss(x, y, found) <= rss(x, y, [12.6, 15.68, 17.59])
