"""Warnings about a search that a user should look at twice."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ..arrays import Array
from ..inference.dependence import usual_lags
from ..inference.found import FoundKnots
from ..inference.one_term import relaxed
from ..inference.selection import Counts
from ..search.constraints import KnotConstraints
from ..search.driver import DEFAULT_SOLVER
from ..search.parts import Part
from ..search.problem import SearchedTerm
from ..search.solver import Solution
from .lines import Line
from .uncertainty import Uncertainty

# The 95% points of chi-squared: for a knot's two parameters, and for its place alone.
_GAIN_OF_A_KNOT = 5.99
_GAIN_OF_A_PLACE = 3.84
# Autocorrelation is worth a warning beyond this many standard errors, and this size. It then
# widens a slope's interval by a tenth or more.
_CLEAR_AUTOCORRELATION = 2.5
_LEAST_AUTOCORRELATION = 0.1
# With few knots, the default limit is set by the data, which could hardly support more.
_FEW_KNOTS = 2


@dataclass(frozen=True, eq=False)
class Doubts:
    """About the searched `term` of a line, whose `solutions` run up to the count that it has."""

    uncertainty: Uncertainty
    found: FoundKnots
    line: Line
    term: int
    solutions: Sequence[Solution]

    def first(self, is_automatic: bool, default_limit: int | None) -> str | None:
        """The first doubt that holds. A misplaced knot would explain the later ones."""
        count = self.found.counts[self.term]
        if self.uncertainty.search and self.term in self.uncertainty.search.n_idle:
            count = 0  # the solutions are for more knots than are left
        doubts: list[Callable[[], str | None]] = []
        if count and not is_automatic:
            doubts.append(self._unidentified)
        if count:
            doubts += [self._against_min_size, self._against_bounds, self._confounded]
        if count and not is_automatic:
            doubts.append(self._one_row)
        if count > _FEW_KNOTS and count == default_limit:
            doubts.append(self._at_most)
        doubts.append(self._autocorrelated)
        return next(filter(None, (doubt() for doubt in doubts)), None)

    @property
    def _searched(self) -> SearchedTerm:
        return self.found.problem.terms[self.term]

    @cached_property
    def _part(self) -> Part:
        return self.found.parts[self.term]

    @property
    def _loss(self) -> float:
        return self.solutions[-1].loss

    @cached_property
    def _rounding(self) -> float:
        return self.found.problem.objective.rounding_error(self.solutions[0].loss)

    def _beats(self, worse: float, better: float, ratio: float) -> bool:
        """Whether one loss is below another by more than this likelihood ratio."""
        objective = self.found.problem.objective
        n_obs = self.uncertainty.fit.adapter.n_obs
        df = max(n_obs - len(self.found.params) - self.found.n_found, 1)
        if objective.sums_squares and objective.assumed.known is None:
            # The loss of a level of by= may be that of its own rows alone.
            is_alone = self._searched.member and self._part.anchors
            share = len(self._searched.order) / n_obs if is_alone else 1
            dispersion = better / (df * share)
        else:
            dispersion = objective.dispersion(self.found.fit, df)
        return bool(worse - better > ratio * dispersion + self._rounding)

    def _name(self, which: Array) -> str:
        """The first of some of the term's knots."""
        knots = self.line.axis.text(self.found.knots[self.term])
        level = self.line.title.removeprefix(self.line.name)
        return f"{self.line.name} = {knots[which.argmax()]}{level}"

    def _unidentified(self) -> str | None:
        if self._beats(self.solutions[-2].loss, self._loss, _GAIN_OF_A_KNOT):
            return None
        count = self.found.counts[self.term]
        return (
            f"The data do not identify {count} knot{'s' * (count > 1)} in {self.line.title}: the "
            "fit is hardly better than with one fewer, so a place is arbitrary. See "
            "test_linearity(), or try find='auto'."
        )

    def _at_most(self) -> str:
        return (
            f"find='auto' chose {self.found.counts[self.term]} knots in {self.line.title}, the "
            "most that it tried; raise max_knots to try more."
        )

    @cached_property
    def _cramped(self) -> Array:
        """Which found knots have a run of the least size on one side."""
        constraints = self._searched.constraints
        knots = self.found.knots[self.term]
        earliest, latest = constraints.slack(knots)
        least, most = constraints.ranks(knots)
        first = np.append(0, earliest[:-1]) + constraints.min_size
        last = np.append(latest[1:], len(constraints.values)) - constraints.min_size
        return ((least <= first) | (most >= last)) & self.found.movable[self.term]

    def _better_under(self, constraints: KnotConstraints, which: Array) -> Array | None:
        """The knots that were found, if some of them fit clearly better under other constraints."""
        problem = self._part.problem
        term = problem.terms[0]
        staying = replace(term.basis, knots=self.found.knots[self.term][~which])
        looser = replace(problem, terms=[replace(term, basis=staying, constraints=constraints)])
        best = DEFAULT_SOLVER.solve(looser, int(which.sum()))[-1]
        # A level's loss depends on where the others stood when it was searched.
        now = problem.fit([self.found.knots[self.term]]) if self._searched.member else None
        if not self._beats(now.loss if now else self._loss, best.loss, _GAIN_OF_A_PLACE):
            return None
        return best.knots[self._searched.movable(best.knots)]

    def _on_limit(self, which: Array, limit: str) -> str:
        return (
            f"The knot at {self._name(which)} lies on {limit}, and the fit is clearly better "
            "beyond it. Look at plot_profile(), and check for an outlier or a jump there."
        )

    def _against_min_size(self) -> str | None:
        if not self._cramped.any():
            return None
        loosest = self._searched.with_short_flats(self.found.counts[self.term]).constraints
        loosest = replace(loosest, min_size=relaxed(self._searched).constraints.min_size)
        if self._better_under(loosest, self._cramped) is None:
            return None
        size = self._searched.constraints.min_size
        return self._on_limit(self._cramped, f"the limit that min_size={size} sets")

    def _against_bounds(self) -> str | None:
        constraints = self._searched.constraints
        low, high = constraints.bounds
        if constraints.candidates is not None:
            low, high = constraints.usable_candidates[[0, -1]]
        knots = self.found.knots[self.term]
        at_end = ((knots == low) | (knots == high)) & ~self._cramped
        at_end &= self.found.movable[self.term]
        if not at_end.any():
            return None
        anywhere = constraints.values if self._searched.basis.jump else None
        unbounded = replace(constraints, bounds=(-np.inf, np.inf), candidates=anywhere)
        better = self._better_under(unbounded, self.found.movable[self.term])
        if better is None or ((low <= better) & (better <= high)).all():
            return None
        return self._on_limit(at_end, "the edge of its bounds or candidates")

    def _one_row(self) -> str | None:
        if not self._cramped.any() or self._loss <= self._rounding:
            return None
        dependence = self.uncertainty.fit.adapter.dependence.of_part(self._part)
        counts = Counts(self._part.problem, self.solutions[-2:], dependence)
        if not counts.rests_on_one_row(1):
            return None
        return (
            f"The knot at {self._name(self._cramped)} owes its place to a single row; "
            "check that row for an outlier."
        )

    def _confounded(self) -> str | None:
        """Beside a step of the model's own, a knot fits the same anywhere in its gap."""
        found = self.found
        has_covariates = len(found.problem.fixed) > 1 - found.problem.objective.absorbs_constant
        if self._searched.basis.jump or not (has_covariates or len(found.knots) > 1):
            return None
        confounded = found.movable[self.term].copy()
        confounded[confounded] = ~found.has_step[found.among_found(self.term)]
        confounded &= ~self._cramped
        if not confounded.any():
            return None
        return (
            f"The knot at {self._name(confounded)} is confounded with a step that the model "
            "already has there, so it has no standard error, and that step's coefficient depends "
            "on its place. If the line changes with the step, give the knot, with jump=True in "
            "place of the step."
        )

    def _autocorrelated(self) -> str | None:
        adapter = self.uncertainty.fit.adapter
        objective = self.found.problem.objective
        is_declared = adapter.dependence.lags or adapter.dependence.clusters
        if is_declared or not objective.has_exact_curvature or self._loss <= self._rounding:
            return None
        if adapter.sums_squares:  # the host has all that is needed, which saves a fit
            columns, y = adapter.whitened
            residual = y.copy()
            residual[self.line.rows] -= self.found.params @ columns[:, self.line.rows]
        else:
            residual = objective.whitened_residual(self.found.fit)
        along = {self.line.title: self._along_x(residual)}
        rises = np.diff(adapter.response[self.line.rows])
        if (rises > 0).any() and (rises < 0).any():  # cases are often listed before controls
            along["the rows"] = residual[self.line.rows]
        for name, series in along.items():
            rho = series[1:] @ series[:-1] / (series @ series or 1)
            if rho > max(_CLEAR_AUTOCORRELATION / np.sqrt(len(series)), _LEAST_AUTOCORRELATION):
                remedy = {"cov_type": "HAC", "cov_kwds": {"maxlags": usual_lags(len(series)) + 1}}
                return (
                    f"The residuals are autocorrelated along {name} ({rho:.2f} at lag 1), so "
                    "intervals are too short and false knots likely. For a time series, sort by "
                    f"time and pass fit_kwargs={remedy}; otherwise the model may lack a knot."
                )
        return None

    def _along_x(self, residual: Array) -> Array:
        """The residuals in order of x. Tied rows have no order, so they are pooled."""
        searched = self._searched
        ordered = residual[searched.order]
        if len(searched.constraints.values) == len(ordered):
            return ordered
        ties = np.searchsorted(searched.constraints.values, searched.x[searched.order])
        return np.bincount(ties, ordered) / np.sqrt(np.bincount(ties))
