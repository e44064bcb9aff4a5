"""One searched term of a fitted model, free to go wherever its knots could truly be."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from ..objectives.base import WeightedResponse
from ..search.problem import SearchedTerm
from ..search.rows import SortedRows
from .found import FoundKnots


def relaxed(term: SearchedTerm) -> SearchedTerm:
    """The term with only the constraints that bind the truth: its bounds."""
    constraints = term.constraints
    if not term.basis.jump:
        return replace(term, constraints=replace(constraints, min_size=1, candidates=None))
    least = 1 if term.basis.flat else 2  # a line of its own needs two values
    return replace(
        term, constraints=replace(constraints, min_size=least, candidates=constraints.values)
    )


class OneTerm:
    """The problem for the term `index`, with the other terms linearised, and no min_size.

    Its fixed columns have the model's parameters at `positions`.
    """

    def __init__(self, found: FoundKnots, index: int) -> None:
        others = [other for other in range(len(found.knots)) if other != index]
        steps = [found.steps[found.among_found(other)] for other in others]
        problem = found.problem.only(index, found.knots, *steps)
        self.found = found
        self.index = index
        self.term = relaxed(problem.terms[0])
        self.problem = replace(problem, terms=[self.term])
        self.positions = np.concatenate(
            [
                found.order[: len(found.problem.fixed)],
                *(found.positions(other).ravel() for other in others),
                *(found.shifts(other) for other in others),
            ]
        )
        is_least_squares = problem.objective.as_least_squares() is not None
        self.by_least_squares = is_least_squares or problem.nearly_quadratic

    @cached_property
    def rows(self) -> SortedRows:
        """The working problem at the fit."""
        return SortedRows.of(self.problem.working_fixed, self.term, *self.found.fit.working())

    @cached_property
    def partial_response(self) -> WeightedResponse:
        """The working response, less all that the other columns explain."""
        found = self.found
        y, weights = found.fit.working()
        params = found.params[found.positions(self.index).ravel()]
        own = params @ self.term.columns(found.knots[self.index])
        return WeightedResponse(y - found.fit.predictor + own, weights)
