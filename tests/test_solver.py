"""The solver on arrays: what it proves, and problems at the edge of what it accepts."""

from dataclasses import replace

import numpy as np
import pytest
import statsmodels.api as sm
from samples import rss

from piecewise_formula.basis import Basis
from piecewise_formula.objectives.base import Objective
from piecewise_formula.objectives.least_squares import LeastSquares
from piecewise_formula.objectives.mixed import MixedLikelihood
from piecewise_formula.objectives.random_effects import RandomColumns
from piecewise_formula.search.constraints import KnotConstraints
from piecewise_formula.search.driver import DEFAULT_SOLVER
from piecewise_formula.search.loss import LeastSquaresLoss
from piecewise_formula.search.problem import Problem, SearchedTerm


def every_count(problem, most):
    """Under a criterion that favours no count, all are searched in full."""
    return DEFAULT_SOLVER.solve_by(problem, most, lambda solutions: np.zeros(len(solutions)))


def problem_of(
    x,
    y,
    *,
    flat=(),
    jump=False,
    intercept=True,
    given=(),
    others=(),
    multipliers=None,
    weights=None,
    objective=None,
    **limits,
):
    """A problem with one term, by default under least squares. `limits` go to its constraints."""
    ones = np.ones(len(x))
    weights = ones if weights is None else weights
    multipliers = ones[None] if multipliers is None else multipliers
    limits = {"min_size": 2, "candidates": np.unique(x) if jump else None} | limits
    basis = Basis("segment", np.array(given, float), flat, jump, limits.get("closed", "left"))
    term = SearchedTerm.of(x, multipliers, basis, KnotConstraints(x, **limits), None)
    fixed = np.reshape([*[ones] * intercept, *others], (intercept + len(others), len(x)))
    return Problem(fixed, [term], objective or LeastSquares(y, weights))


class Centred(Objective):
    """Least squares that needs no intercept, as a Cox model needs none."""

    absorbs_constant = True

    def __init__(self, y):
        self.inner = LeastSquares(y - y.mean(), np.ones(len(y)))

    def fit(self, design, start=None):
        return self.inner.fit(design - design.mean(axis=1, keepdims=True))


@pytest.mark.parametrize("n, proven", [(160, [1, 1, 1, 0]), (2000, [1, 1, 0, 0])])
def test_only_exact_optima_are_called_proven(n, proven):
    x = np.linspace(0, 10, n)
    y = np.sin(x) + np.random.default_rng(0).normal(0, 0.1, n)
    solutions = every_count(problem_of(x, y), 3)
    assert [solution.proven for solution in solutions] == proven


def test_the_working_problem_gets_the_constant_that_an_objective_absorbs():
    x = np.linspace(0, 10, 100)
    y = 50 + np.abs(x - 3.3)
    problem = replace(problem_of(x, y, intercept=False), objective=Centred(y))
    working = LeastSquaresLoss.of(problem, y, np.ones(100))
    assert working.losses(np.array([[6.0]]))[0] == pytest.approx(rss(x, y, [6.0]))
    assert DEFAULT_SOLVER.solve(problem, 1)[-1].knots == pytest.approx([3.3])


@pytest.mark.parametrize("n", [50, 1000])
@pytest.mark.parametrize("absorbed", [False, True])
@pytest.mark.parametrize("flat, jump", [((0,), False), ((-1,), False), ((0, 1, 2), True)])
def test_a_model_may_have_no_columns_without_its_knots(n, absorbed, flat, jump):
    x = np.arange(n) * 50 / n
    y = {(0,): np.maximum(x - 20, 0), (-1,): np.minimum(x, 20)}.get(flat, 1.0 * (x >= 20))
    y = y + np.random.default_rng(0).normal(0, 1e-4, n)
    problem = problem_of(x, y, flat=flat, jump=jump, intercept=False)
    if absorbed:
        problem = replace(problem, objective=Centred(y))
    solutions = every_count(problem, 2)
    assert solutions[0].loss == pytest.approx(np.sum((y - absorbed * y.mean()) ** 2))
    assert solutions[1].knots == pytest.approx([20], abs=0.2)


def test_merged_rows_keep_the_intercept():
    """Where a covariate all but repeats within ties, the scatter that is kept has few digits."""
    rng = np.random.default_rng(0)
    x = np.repeat(np.arange(40.0), 5)
    problem = problem_of(x, x.clip(0, 20), flat=(-1,))
    problem = replace(problem, fixed=np.vstack([np.sin(x) + 1e-7 * rng.normal(size=200), x**0]))
    whole = LeastSquaresLoss.of(problem, rng.normal(size=200), rng.uniform(1, 2, 200))
    assert whole.on(whole.rows.compress(np.unique(x))).scan is not None


def test_random_slopes_follow_the_knot():
    rng = np.random.default_rng(0)
    subject = np.arange(300) // 10
    x = rng.uniform(0, 10, 300)
    design = np.column_stack([np.ones(300), x, np.maximum(x - 4, 0)])
    coefficients = [0, -1, 2] + rng.normal(size=(30, 3)) * [1, 0.3, 0.6]
    y = (design * coefficients[subject]).sum(axis=1) + rng.normal(0, 0.3, 300)
    rows = [np.flatnonzero(subject == one) for one in range(30)]
    groups = [RandomColumns(own, design[own, :1], []) for own in rows]
    problem = problem_of(x, y, objective=MixedLikelihood(y, groups, around_term=(1, 0)))
    found = DEFAULT_SOLVER.solve_for(problem, 1)[-1]

    def by_statsmodels(knot):
        columns = np.column_stack([design[:, :2], np.maximum(x - knot, 0)])
        return -2 * sm.MixedLM(y, columns, subject, exog_re=columns).fit(reml=False).llf

    assert found.loss == pytest.approx(by_statsmodels(found.knots[0]), abs=0.01)
    assert found.loss <= min(by_statsmodels(found.knots[0] + shift) for shift in (-0.1, 0.1))
