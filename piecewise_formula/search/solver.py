"""The interface of a solver, and the search for several terms by turns."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..arrays import Array
from ..messages import progress
from ..objectives.base import Objective
from .parts import Parts
from .polish import TOLERANCE
from .problem import Problem

# Terms that take turns settle in a few rounds. This only ends a slow drift along a ridge.
_MAX_ROUNDS = 30
# A part that is only near the loss can always gain this likelihood ratio, as its anchors shift.
_BLUR = 0.005


class Solution(NamedTuple):
    """The best knots that a solver found for one count, given ones too, and their loss."""

    knots: Array
    loss: float
    proven: bool = False


#: Scores the solutions for 0, 1, ... searched knots, on the scale of BIC. The lowest wins.
type Criterion = Callable[[list[Solution]], Array]


class NoFit(ValueError):
    """The model cannot be fitted at any of the knots."""


class Solver(ABC):
    """A way to find the knots of a problem that has one searched term."""

    @abstractmethod
    def solve(self, problem: Problem, max_knots: int) -> list[Solution]:
        """The solutions for 0, 1, ... `max_knots` searched knots, or as far as there are any.

        Only the last count is searched in full.
        """

    @abstractmethod
    def solve_by(
        self,
        problem: Problem,
        max_knots: int,
        criterion: Criterion,
        least_reach: int = 0,
        independent: bool = True,
    ) -> list[Solution]:
        """The solutions from 0 knots to well past the criterion's best count, or to `max_knots`.

        They go at least to `least_reach`. The counts that the criterion might choose are searched
        in full. It is called several times, mostly on solutions that it has seen before. Unless the
        errors are `independent`, a pattern in the residuals is no reason to try more knots.
        """

    def solve_for(self, problem: Problem, count: int) -> list[Solution]:
        """The solutions up to a count that must be reached."""
        solutions = self.solve(problem, count)
        if len(solutions) <= count:
            raise NoFit(
                "At every place for the knots the model separates or fails to converge; "
                "ask for fewer knots."
            )
        return solutions

    def resolver(self, problem: Problem, count: int) -> Callable[[Objective], Array]:
        """A function that finds the knots again for a new response on the same rows and weights."""

        def resolve(objective: Objective) -> Array:
            return self.solve_for(replace(problem, objective=objective), count)[-1].knots

        return resolve

    def solve_terms(self, problem: Problem, counts: Sequence[int]) -> list[list[Solution]]:
        """Each term's solutions up to its count, with the other terms held at their last."""
        if len(counts) == 1:
            return [self.solve_for(problem, counts[0])]
        forward = range(len(counts))
        if len(problem.families) == 1:
            return self._take_turns(problem, counts, forward)  # levels hardly compete

        def loss(run: list[list[Solution]]) -> float:
            fit = problem.fit([solutions[-1].knots for solutions in run])
            return fit.loss if fit else np.inf

        return min(
            (self._take_turns(problem, counts, way) for way in (forward, forward[::-1])), key=loss
        )

    def _take_turns(
        self, problem: Problem, counts: Sequence[int], turns: range, split: bool = True
    ) -> list[list[Solution]]:
        """Search one term at a time, in this order, until none gains. Levels may be `split` off."""
        knots = [term.basis.knots for term in problem.terms]
        best: list[list[Solution]] = [[] for _ in counts]
        waiting = list(turns)
        fit = None
        for _ in range(_MAX_ROUNDS):
            parts = Parts(problem, knots, fit=fit)
            before = list(best)
            gained = []
            for index in progress(waiting, "Searching terms"):
                alone = (parts[index] if split else parts.without([index])).problem
                solutions = self.solve_for(alone, counts[index])
                now = alone.fit([knots[index]]) if best[index] else None
                gain = (now.loss if now else np.inf) - solutions[-1].loss
                blur = alone.objective.rounding_error(solutions[0].loss)
                if parts.fit:
                    blur = _BLUR * problem.objective.dispersion(parts.fit, len(parts.fit.weights))
                if gain > TOLERANCE * abs(solutions[-1].loss) + blur:
                    gained.append(index)
                if gain > 0:
                    best[index] = solutions
                    knots[index] = solutions[-1].knots
                    parts.move(index, knots[index])
            if not gained:
                break
            if parts.fit:  # the parts were only near the loss, so their gains may be false
                last, fit = fit, problem.fit(knots, parts.fit)
                if fit is None:  # the whole model separates where no part does
                    return self._take_turns(problem, counts, turns, split=False)
                if last and fit.loss >= last.loss:
                    return before
            # A level that has stood still once will hardly feel what the others do next.
            waiting = [i for i in waiting if i in gained or problem.terms[i].member is None]
        return best
