"""How many knots? BIC, on evidence that is discounted for overdispersion and dependence."""

from collections.abc import Sequence
from functools import cache, cached_property
from typing import NamedTuple

import numpy as np
import scipy

from ..arrays import Array, dot, group_sums, orthonormal, residualize
from ..messages import progress
from ..objectives.base import Fit
from ..search.driver import DEFAULT_SOLVER
from ..search.parts import Parts
from ..search.problem import Problem
from ..search.solver import Solution
from .autoregression import Autoregression
from .dependence import Dependence
from .found import fit_at
from .robust import as_series

# A knot's place counts double: it is chosen among many, and one parameter lets false knots in.
_PARAMETERS_PER_PLACE = 2
# Knots must still earn this share of their penalty without the one row that helps them most.
_EARNED_WITHOUT_ONE_ROW = 0.5
# One row can take this many knots to fit: up, down and on again.
_KNOTS_FOR_A_SPIKE = 3
# Fitting shrinks the clusters' scores. The correction for that stops at this share.
_MOST_SHRINKAGE = 0.1
# A row with this little of its own residual left is fitted exactly, and has no loss to give up.
_FITTED_EXACTLY = 1e-8
# Terms settle on their counts in two rounds. This only ends a cycle.
_MAX_ROUNDS = 4


class Selection(NamedTuple):
    """One entry per number of knots. The lowest criterion wins; NaN marks what one row bought."""

    sets: list[Array]
    losses: Array
    criteria: Array


class Counts:
    """The evidence in the `solutions` of a problem with one term, which start at no found knot.

    `fits` remembers the fit at each set of knots, for later solutions to the same problem.
    """

    def __init__(
        self,
        problem: Problem,
        solutions: Sequence[Solution],
        dependence: Dependence,
        fits: dict[bytes, Fit] | None = None,
    ) -> None:
        self.problem = problem
        self.objective = problem.objective
        self.dependence = dependence
        self._fits = {} if fits is None else fits
        self.sets = [solution.knots for solution in solutions]
        self.n_obs = self.objective.n_obs(problem.fixed.shape[1])
        self.rounding = self.objective.rounding_error(solutions[0].loss)
        self.losses = np.array([solution.loss for solution in solutions])
        if self.objective.sums_squares:
            self.losses = np.maximum(self.losses, self.rounding)
        widths = np.array([problem.terms[0].width(len(knots)) for knots in self.sets])
        if not self.objective.sums_squares:  # a knot may bring variances of its own
            nuisances = [self.fit(count).nuisance for count in range(len(self.sets))]
            widths += np.array([0 if one is None else len(one) for one in nuisances])
        n_params = widths + _PARAMETERS_PER_PLACE * np.arange(len(self.sets))
        self.penalties = n_params * np.log(self.n_obs)
        self.losses_without_each_row = cache(self._losses_without_each_row)

    def fit(self, count: int) -> Fit:
        key = self.sets[count].tobytes()
        if key not in self._fits:
            self._fits[key] = fit_at(self.problem, [self.sets[count]])
        return self._fits[key]

    def dispersion(self, count: int) -> float:
        """The dispersion by maximum likelihood, at one count."""
        if self.objective.sums_squares and self.objective.assumed.known is None:
            return self.losses[count] / self.n_obs
        return max(self.objective.dispersion(self.fit(count), self.n_obs), np.finfo(float).tiny)

    def select(self) -> Selection:
        criteria = self.criteria.copy()
        for count in np.argsort(criteria):
            if not self.rests_on_one_row(count):
                break
            criteria[count] = np.nan
        return Selection(self.sets, self.losses, criteria - np.nanmin(criteria))

    @cached_property
    def criteria(self) -> Array:
        """BIC for each count, from an arbitrary zero."""
        counts = range(len(self.sets))
        dispersions = np.array([self.dispersion(count) for count in counts])
        # The logarithmic mean of two dispersions makes this n log(RSS) for least squares.
        between = dispersions[:-1] * scipy.special.exprel(np.diff(np.log(dispersions)))
        discounts = np.array([self._design_effect(count) for count in counts[1:]])
        evidence = np.append(0, np.cumsum(np.diff(self.losses) / between / discounts))
        if self.dependence.along_rows:  # each count is judged with the autoregression that suits it
            evidence += self.n_obs * np.log([self._process(count).unexplained for count in counts])
        return evidence / self.dependence.inflation + self.penalties

    def _process(self, count: int) -> Autoregression:
        """The autoregression of one count's residuals."""
        fit = self.fit(count)
        series = as_series(self.objective.whitened_residual(fit)[None], self.dependence)[0]
        return Autoregression.by_moments(series, self.dependence.lags, len(fit.params) + count)

    def _design_effect(self, count: int) -> float:
        """The sandwich variance of the bends over their ordinary variance."""
        if not self.dependence.robust or self.dependence.along_rows:
            return 1.0
        fit = self.fit(count)
        straight, bent = (
            orthonormal(self.objective.whiten(self.problem.design([knots]), fit))[0]
            for knots in (self.sets[0], self.sets[count])
        )
        n_added = len(orthonormal(np.vstack([straight, bent]))[0]) - len(straight)
        residual = self.objective.whitened_residual(fit)
        if not (n_added and residual.any()):
            return 1.0
        row_scores = residualize(bent, straight) * residual
        effect = 1.0
        for clusters in self.dependence.clusters or (np.arange(len(residual)),):
            scores = group_sums(row_scores, clusters)
            n_fitted = (len(straight) > 0) + 2 * (n_added + 1)
            shrinkage = max(1 - n_fitted / scores.shape[1], _MOST_SHRINKAGE)
            effect = max(effect, np.sum(scores**2) / n_added / np.mean(residual**2) / shrinkage)
        if self.dependence.lags:  # a bend is smooth, so it meets the spectrum near zero
            process = self._process(count)
            effect *= max(process.unexplained / process.filter.sum() ** 2, 1)
        return float(effect)

    def _losses_without_each_row(self, count: int) -> Array:
        """With the knots held. It is exact for least squares, and one Newton step for the rest."""
        fit = self.fit(count)
        span = orthonormal(self.objective.whiten(self.problem.design([self.sets[count]]), fit))[0]
        own_share = 1 - dot(span.T, span.T)
        own_share[own_share < _FITTED_EXACTLY] = np.inf
        return fit.loss - self.objective.row_losses(fit) / own_share

    def _earned(self, fewer: int, count: int, without_one_row: bool) -> float:
        """The share of their penalty that these knots earn over a smaller count."""
        gain = self.losses[fewer] - self.losses[count]
        if without_one_row:
            gain = np.min(self.losses_without_each_row(fewer) - self.losses_without_each_row(count))
        evidence = max(gain - self.rounding, 0) / self.dispersion(count)
        if self.objective.assumed.known is None:
            evidence = self.n_obs * np.log1p(evidence / self.n_obs)
        return float(evidence / (self.penalties[count] - self.penalties[fewer]))

    def rests_on_one_row(self, count: int) -> bool:
        """Whether these knots owe their lead over a slightly smaller count to a single row."""
        if self.objective.n_repeats:  # a row with a frequency is no single observation
            return False
        smaller = range(max(count - _KNOTS_FOR_A_SPIKE, 0), count)
        # A row that has bought an earlier knot is a suspect, and may pay for no part of the others.
        has_suspect = any(
            self._earned(one - 1, one, False) > 1
            and self._earned(one - 1, one, True) < _EARNED_WITHOUT_ONE_ROW
            for one in smaller[1:]
        )
        least = 1 if has_suspect else _EARNED_WITHOUT_ONE_ROW
        return any(self._earned(fewer, count, True) < least for fewer in smaller)


def by_criterion(
    problem: Problem, most: int, dependence: Dependence, least_reach: int = 0
) -> tuple[list[Solution], Counts]:
    """One term's solutions for as long as the evidence goes on, and that evidence."""
    fits: dict[bytes, Fit] = {}
    seen: dict[tuple[float, ...], Counts] = {}

    def evidence(solutions: list[Solution]) -> Counts:
        losses = tuple(solution.loss for solution in solutions)
        if losses not in seen:
            seen[losses] = Counts(problem, solutions, dependence, fits)
        return seen[losses]

    solutions = DEFAULT_SOLVER.solve_by(
        problem, most, lambda some: evidence(some).criteria, least_reach, not dependence.robust
    )
    return solutions, evidence(solutions)


def choose(
    problem: Problem, counts: Sequence[int], automatic: Sequence[int], dependence: Dependence
) -> tuple[list[list[Solution]], dict[int, Selection]]:
    """Each term's solutions up to its count, and the evidence for those that are `automatic`.

    These take turns to choose a count up to theirs, with the others held, until none changes.
    """
    chosen = [0 if index in automatic else count for index, count in enumerate(counts)]
    if len(counts) == len(automatic) == 1:
        found = [[Solution(problem.terms[0].basis.knots, np.inf)]]
    else:
        found = DEFAULT_SOLVER.solve_terms(problem, chosen)
    selections = {}
    for _ in range(_MAX_ROUNDS):
        before = list(chosen)
        parts = Parts(problem, [solutions[-1].knots for solutions in found])
        for index in progress(automatic, "Counting each term's knots"):
            part = parts[index]
            solutions, evidence = by_criterion(
                part.problem, counts[index], dependence.of_part(part)
            )
            selections[index] = evidence.select()
            chosen[index] = int(np.nanargmin(selections[index].criteria))
            found[index] = solutions[: chosen[index] + 1]
            parts.move(index, found[index][-1].knots)
        if len(counts) == 1 or chosen == before:
            break
        found = DEFAULT_SOLVER.solve_terms(problem, chosen)
    return found, selections
