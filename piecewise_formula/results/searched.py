"""Inference after a search: each estimated knot is one more parameter, and an irregular one."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from ..arrays import Array, orthonormal
from ..host.design import Factor
from ..host.fit import HostFit
from ..host.likelihoods import objective_of
from ..host.lines import Contrasts, Line
from ..host.models import lineage, rebuild, row_weights
from ..host.probe import column_order
from ..inference.bootstrap import Draw, resampled, wild_searches
from ..inference.estimate import Estimate, Readings, TestResult
from ..inference.linearity import sup_test
from ..inference.profile import Profile
from ..inference.selection import Selection, select
from ..objectives.base import Fit
from ..objectives.least_squares import GeneralisedLeastSquares, LeastSquares
from ..search.driver import DEFAULT_SOLVER
from ..search.problem import Problem, SearchedTerm
from ..search.solver import NoFit, Solution
from .known import Known


@dataclass(frozen=True, eq=False)
class Search:
    """A finished search. `calls` holds each term's text in the formula, and `options` went to `fit`."""

    problem: Problem
    knots: list[Array]
    calls: list[str]
    options: dict[str, Any]
    selections: dict[int, Selection]


@dataclass(frozen=True, eq=False)
class Placed:
    """One searched term, as it stands in the final fit."""

    index: int
    factor: Factor
    bend: SearchedTerm
    knots: Array
    params: Array

    @cached_property
    def moves(self) -> Array:
        """The knots that have a derivative. A jump has none."""
        return self.bend.movable(self.knots) & (not self.bend.basis.jump)

    @cached_property
    def _changes(self) -> Array:
        return self.bend.changes(self.params, len(self.knots))

    @cached_property
    def units(self) -> Array:
        """A knot's parameter is its shift times this, which keeps its column as large as the others."""
        sizes = np.abs(self._changes[self.moves]).max(axis=1, initial=0)
        return np.where(sizes > 0, sizes, 1)

    def steps(self, bend: SearchedTerm) -> Array:
        """The columns of the knots' parameters, in the rows of a bend."""
        return bend.derivatives(self.bend.splits(self.knots), self._changes)[self.moves] / self.units[:, None]


class Searched(Known):
    def __init__(self, fit: HostFit, lines: list[Line], outcome: Search) -> None:
        super().__init__(fit, lines)
        self.search = outcome
        factors = [next(f for f in fit.design.factors if f.code.text == call) for call in outcome.calls]
        self.columns, params = column_order(fit.design, factors), fit.params
        self.placed = [
            Placed(i, factor, outcome.problem.terms[i], outcome.knots[i], params[self.columns[i + 1]])
            for i, factor in enumerate(factors)
        ]
        self.n_found = sum(int(one.bend.movable(one.knots).sum()) for one in self.placed)
        self._profiles: dict[int, Profile] = {}

    def placed_in(self, line: Line) -> Placed | None:
        return next((one for one in self.placed if one.factor in line.terms), None)

    def _slots(self, one: Placed) -> Array:
        """Where the term's knots are among the parameters."""
        before = sum(other.moves.sum() for other in self.placed[: one.index])
        return len(self.fit.params) + before + np.arange(one.moves.sum())

    @cached_property
    def own_fit(self) -> Fit:
        fit = self.search.problem.fit(self.search.knots)
        assert fit is not None  # the search has fitted it
        return fit

    @cached_property
    def _extended(self) -> HostFit:
        steps = np.vstack([one.steps(one.bend) for one in self.placed])
        return self.fit.extended(steps, self.search.options, iterate=False) if len(steps) else self.fit

    @cached_property
    def estimate(self) -> Estimate:
        """From the design with a step column per knot. The steps' own coefficients are zero at this fit."""
        wider, results = self._extended.estimate, self.fit.results
        estimate = replace(wider, params=np.pad(self.fit.params, (0, len(wider.params) - len(self.fit.params))))
        if (
            isinstance(self.search.problem.objective, LeastSquares | GeneralisedLeastSquares)
            and results.cov_type == "nonrobust"
        ):
            df = results.df_resid - self.n_found
            scale = results.ssr / df if df > 0 else np.nan
            cov = scale * np.asarray(self._extended.results.normalized_cov_params)
            return replace(estimate, cov=cov, df=df if results.use_t else np.inf)
        return estimate

    def contrasts(self, line: Line, given: Mapping[str, Any] | None = None, spanning: bool = False) -> Contrasts:
        plain = line.contrasts(given, spanning)
        extra = [(0, 0), (0, 0), (0, len(self.estimate.params) - len(self.fit.params))]
        intercepts = np.pad(plain.intercepts, extra)
        if one := self.placed_in(line):
            changes = np.diff(plain.slopes, axis=1) @ self.fit.params / line.basis.scale
            positions = np.searchsorted(line.basis.knots, one.knots[one.moves])
            for j, slot, unit in zip(positions, self._slots(one), one.units, strict=True):
                intercepts[:, j + 1 :, slot] = -changes[:, j, None] / unit
        return replace(plain, intercepts=intercepts, slopes=np.pad(plain.slopes, extra))

    def found(self, line: Line) -> Array:
        one = self.placed_in(line)
        return np.isin(line.basis.knots, one.knots[one.bend.movable(one.knots)] if one else [])

    def method(self, line: Line, asked: str | None = None) -> str:
        one = self.placed_in(line)
        possible = one and one.moves.any() and self.estimate.draws is None and np.isfinite(self.estimate.cov).all()
        if possible and (asked == "profile" or (asked is None and self._own_errors)):
            return "profile"
        return super().method(line, asked)

    @property
    def _own_errors(self) -> bool:
        return not self.fit.dependence.robust

    def profile(self, one: Placed) -> Profile:
        if one.index not in self._profiles:
            others = [other.steps(other.bend) for other in self.placed if other is not one]
            problem = self.search.problem.only(one.index, self.search.knots, *others)
            fit = (problem.fit([one.knots], self.own_fit) if others else None) or self.own_fit
            results, objective = self.fit.results, problem.objective
            if self.fit.name == "GLM" or getattr(results, "cov_type", "") == "fixed scale":
                dispersion = float(self._extended.results.scale)
            elif "DiscreteModel" in lineage(self.fit.model):
                dispersion = 1.0
            else:
                dispersion = objective.dispersion(self.own_fit, max(results.df_resid - self.n_found, 1))
            se = np.sqrt(self.estimate.cov.diagonal()[self._slots(one)]) / one.units
            se = se if len(se) else np.full(one.bend.movable(one.knots).sum(), np.nan)
            self._profiles[one.index] = Profile(problem, one.knots, fit, se, dispersion, self.estimate.df)
        return self._profiles[one.index]

    def read_slopes(self, line: Line, contrasts: Array, alpha: float, method: str | None) -> Readings:
        one = self.placed_in(line)
        if one is None or self.method(line, method) != "profile":
            return super().read_slopes(line, contrasts, alpha, "wald" if one is None and method else method)
        readings, profile = self.estimate.read(contrasts, alpha), self.profile(one)
        # The term's own columns come last in its problem, after any steps of the other terms.
        own = self.columns[one.index + 1]
        held = np.concatenate([columns for columns in self.columns if columns is not own])
        n_steps = len(self.estimate.params) - len(self.fit.params) - one.moves.sum()
        laid_out = np.hstack([contrasts[:, held], np.zeros((len(contrasts), n_steps)), contrasts[:, own]])
        pvalue, lower, upper = (part + 0 * readings.value for part in profile.ranges(laid_out, alpha))
        return readings._replace(pvalue=pvalue, lower=lower, upper=upper)

    def read_knots(self, line: Line, alpha: float, method: str | None) -> tuple[Array, Array, Array]:
        """The error and the interval of each of the line's knots. Given knots have NaN."""
        out, one = np.full((3, len(line.basis.knots)), np.nan), self.placed_in(line)
        if one and one.bend.basis.jump:  # all that the data can say is which gap it is in
            values = one.bend.constraints.values
            after = np.searchsorted(values, line.basis.knots[self.found(line)], one.bend.constraints.closed)
            out[1:, self.found(line)] = values[after - 1], values[after]
        elif one and one.moves.any():
            shifts = np.eye(len(self.estimate.params))[self._slots(one)] / one.units[:, None]
            profiled = self.method(line, method) == "profile"
            readings = Known.read_slopes(self, line, shifts, alpha, "wald" if profiled else method)
            ends = one.knots[one.moves] + np.array([readings.lower, readings.upper])
            if profiled:
                ends = np.transpose([self.profile(one).knot_interval(j, alpha) for j in self.profile(one).traces])
            out[:, self.found(line)] = readings.se, *ends
        return out[0], out[1], out[2]

    def selection(self, one: Placed) -> Selection:
        if one.index not in self.search.selections:
            problem = self.search.problem.only(one.index, self.search.knots)
            beams = DEFAULT_SOLVER.solve(problem, int(one.bend.movable(one.knots).sum()), every_count=True)
            beams[-1] = Solution(one.knots, self.own_fit.loss)
            self.search.selections[one.index] = select(problem, beams, self.fit.dependence)
        return self.search.selections[one.index]

    def test_linearity(self, lines: list[Line]) -> TestResult:
        tested = [one for line in lines if (one := self.placed_in(line))]
        if not tested:
            return super().test_linearity(lines)
        problem = self.search.problem
        held = [one.bend.columns(one.knots) for one in self.placed if one not in tested]
        problem = replace(problem, fixed=np.vstack([problem.fixed, *held]), terms=[one.bend for one in tested])
        null = (
            "the line neither bends nor jumps"
            if any(b.basis.jump for b in problem.terms)
            else "the slope does not change"
        )
        given = sum(len(line.basis.knots) - self.found(line).sum() for line in lines)
        return sup_test(
            problem, self.own_fit, self.fit.dependence, null + (", except at the given knots" if given else "")
        )

    def test_continuity(self, lines: list[Line]) -> TestResult:
        if self.n_found:
            raise ValueError(
                "A test for a jump is not valid at knots that were placed to fit these data. Compare the bic of "
                "searches with and without jump=True, or test at knots that were chosen beforehand."
            )
        return super().test_continuity(lines)

    def _predictor(self) -> HostFit:
        return self._extended

    def _rows(self, new: Any) -> Array:
        if new is None:
            return self._extended.exog
        design = self.fit.design
        xs = {one.factor: one.factor.evaluate(new) for one in self.placed}
        values, n_rows = design.evaluate(new)
        steps = [
            one.steps(replace(one.bend, x=xs[one.factor], multipliers=design.multipliers(one.factor, values, n_rows)))
            for one in self.placed
            if one.moves.any()
        ]
        return np.hstack([design.rows(values, n_rows), *(step.T for step in steps)])

    def resampler(self, rng: np.random.Generator) -> Draw:
        problem, dependence = self.search.problem, self.fit.dependence
        unsorted = np.argsort(np.concatenate(self.columns))

        def as_draw(params: Array, knots: list[Array]) -> Array:
            shifts = [
                (new[one.bend.movable(new)] - one.knots[one.moves]) * one.units
                for one, new in zip(self.placed, knots, strict=True)
                if one.moves.any()
            ]
            return np.concatenate([params[unsorted], *shifts])

        if isinstance(problem.objective, LeastSquares | GeneralisedLeastSquares):
            searches = wild_searches(problem, self.search.knots, dependence, rng)
            return lambda: as_draw(*next(searches))
        counts = [int(one.bend.movable(one.knots).sum()) for one in self.placed]
        rank = len(orthonormal(problem.design(self.search.knots))[0])

        def draw() -> Array | None:
            rows, labels = resampled(len(self.fit.exog), dependence, rng)
            model = rebuild(self.fit.model, self.fit.exog[rows], rows, labels)
            bends = [
                SearchedTerm.of(b.x[rows], b.multipliers[:, rows], b.basis, b.constraints, row_weights(model))
                for b in problem.terms
            ]
            again = Problem(problem.fixed[:, rows], bends, objective_of(model, self.search.options))
            if not all(bend.has_room(count) for bend, count in zip(bends, counts, strict=True)):
                return None
            try:
                knots = [each[-1].knots for each in DEFAULT_SOLVER.solve_terms(again, counts)]
            except NoFit:
                return None
            fit = again.fit(knots)
            return as_draw(fit.params, knots) if fit and len(orthonormal(again.design(knots))[0]) == rank else None

        return draw
