"""One searched term of a fitted model, free to go wherever its knots could truly be."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from ..objectives.base import WeightedResponse
from ..search.loss import LeastSquaresLoss
from ..search.problem import Problem, SearchedTerm
from .found import FoundKnots


def relaxed(term: SearchedTerm) -> SearchedTerm:
    """The term with only the constraints that bind the truth: its bounds."""
    constraints = term.constraints
    candidates = constraints.values if term.basis.jump else None
    loose = replace(constraints, min_size=term.basis.least_size, candidates=candidates)
    return replace(term, constraints=loose)


class OneTerm:
    """The problem for the term `index`, with the other terms linearised, and no min_size.

    Its fixed columns have the model's parameters at `positions`, and `fit` is on its rows. Those at
    the `private` ones belong to its level of by= alone.
    """

    def __init__(self, found: FoundKnots, index: int) -> None:
        part = found.linearised_parts[index]
        if part.is_reference:  # its knots move every other level's constant
            part = found.linearised_parts.with_every_column(index)
        problem = part.problem
        self.found = found
        self.fit = part.share_of(found.fit)
        self.index = index
        self.term = relaxed(problem.terms[0])
        shifts = len(found.params) + np.arange(found.n_found)
        in_the_model = np.append(found.order, shifts)
        self.positions = in_the_model[part.positions]
        self.private = in_the_model[list(part.private)]
        fixed = problem.fixed
        if found.held[self.positions].any():  # the other terms keep the slopes that they hold
            fixed = fixed[~found.held[self.positions]]
            self.positions = self.positions[~found.held[self.positions]]
        self.problem = Problem(fixed, [self.term], problem.objective)
        is_least_squares = self.problem.as_least_squares() is not None
        self.by_least_squares = is_least_squares or problem.nearly_quadratic

    @cached_property
    def working(self) -> LeastSquaresLoss:
        """The working problem at the fit."""
        return LeastSquaresLoss.of(self.problem, *self.fit.working())

    @cached_property
    def partial_response(self) -> WeightedResponse:
        """The working response, less all that the other columns explain."""
        found = self.found
        y, weights = self.fit.working()
        params = found.params[found.positions(self.index).ravel()]
        own = params @ self.term.columns(found.knots[self.index])
        return WeightedResponse(y - self.fit.predictor + own, weights)
