"""The search under any other objective: least squares proposes, and refits decide."""

from ..arrays import Array
from ..messages import progress
from .counts import Search
from .exchange import insertions_on_grid
from .loss import KnotLoss, LeastSquaresLoss
from .polish import polish
from .problem import Problem
from .refit_climb import RefitClimb
from .shaped import search_on
from .slide import slide
from .solver import NoFit, Solution


class RefitSearch(Search):
    """Near a fit, the loss is like its working least-squares problem, which is quick to search."""

    def __init__(self, problem: Problem) -> None:
        term = problem.terms[0]
        fit = problem.fit([term.basis.knots])
        if fit is None:
            raise NoFit(
                "The model does not converge even without the searched knots; "
                "check it for separation."
            )
        super().__init__(KnotLoss(problem, fit))
        self.objective = problem.objective
        self.offer(self.given, fit.loss, proven=True)

    def survey(self, reach: int, hints: Array) -> None:
        if not reach:
            return
        assert self.loss.start is not None
        working = LeastSquaresLoss.of(self.loss.problem, *self.loss.start.working())
        search = search_on(working)
        search.survey(reach, hints)
        for count in progress(range(1, reach + 1), "Fitting knots"):
            if count in search.best:
                self.offer_best(self.loss, search.best[count].knots[None])
            if count not in self.best:  # the model separates there, so try elsewhere
                self.offer_best(
                    self.loss, insertions_on_grid(self.loss, self.best[count - 1].knots)
                )
            if count not in self.best:
                break
            self.loss.start_from(self.best[count].knots)

    def sharpen(self, count: int) -> None:
        self.loss.start_from(self.best[count].knots)
        sets, losses = polish(self.loss, self.best[count].knots[None])
        self.offer(sets[0], losses[0])

    def settle(self, count: int) -> None:
        if count in self.best:
            best = RefitClimb(self.loss, self.best[count], self.best[count - 1]).run()
            self.offer(best.knots, best.loss)
            if self.objective.follows_knots:
                self.offer_best(self.loss, slide(self.loss, best.knots)[None])

    def residuals(self, solution: Solution) -> Array:
        fit = self.loss.known_fit(solution.knots)
        return self.objective.whitened_residual(fit)[self.term.order]
