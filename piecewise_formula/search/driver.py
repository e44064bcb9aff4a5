"""The default solver: least squares directly, and any other objective by way of least squares."""

from collections.abc import Callable

import numpy as np

from ..arrays import Array
from ..objectives.base import Objective
from .counts import Counting, Search
from .loss import LeastSquaresLoss
from .problem import Problem
from .refits import RefitSearch
from .shaped import search_on
from .solver import Criterion, Solution, Solver


class ProgrammeSolver(Solver):
    """The search that the package's docstring describes."""

    def solve(self, problem: Problem, max_knots: int) -> list[Solution]:
        search = _search_for(problem)
        search.reach(max_knots)
        return search.solutions()

    def solve_by(
        self,
        problem: Problem,
        max_knots: int,
        criterion: Criterion,
        least_reach: int = 0,
        independent: bool = True,
    ) -> list[Solution]:
        counting = Counting(_search_for(problem), criterion, least_reach, independent)
        return counting.solutions(max_knots)

    def resolver(self, problem: Problem, count: int) -> Callable[[Objective], Array]:
        response = problem.as_least_squares()
        if response is None:
            return super().resolver(problem, count)
        order = problem.terms[0].order
        root_weights = np.sqrt(response.weights[order])
        loss = LeastSquaresLoss.of(problem, *response)  # x stays, so it is sorted and scanned once

        def resolve(objective: Objective) -> Array:
            new = objective.as_least_squares()
            assert new is not None
            loss.rows = loss.rows.with_response(new.y[order] * root_weights)
            search = search_on(loss)
            search.reach(count)
            return search.best[count].knots

        return resolve


DEFAULT_SOLVER: Solver = ProgrammeSolver()


def _search_for(problem: Problem) -> Search:
    """A fresh search that suits the problem's objective."""
    response = problem.as_least_squares()
    if response is None:
        return RefitSearch(problem)
    return search_on(LeastSquaresLoss.of(problem, *response))
