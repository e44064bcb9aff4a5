"""Which interval method reads a fit, and on what estimate."""

from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from ..arrays import Array, null_space, padded
from ..formulas.design import Factor
from ..inference.contrasts import Contrasts
from ..inference.estimate import Estimate, estimable
from ..inference.found import FoundKnots
from ..inference.linearised import Linearised
from ..inference.method import ContrastResult, IntervalMethod, KnotResult, Wald
from ..inference.profile import Profile
from ..inference.selection import Counts, Selection, by_criterion
from ..inference.signs import within_shape
from ..messages import check_choice
from ..models.fitted import FittedModel
from ..models.refit import Refitter
from ..search.solver import Solution
from .lines import Line
from .quantities import in_any_group


@dataclass(frozen=True, eq=False)
class Search:
    """A finished search, with each term's factor in the final fit.

    `chosen` holds, by term, the evidence on which find="auto" chose its count. `n_idle` holds
    how many of its knots a shape has left with nothing to do.
    """

    found: FoundKnots
    factors: Sequence[Factor]
    chosen: dict[int, Selection] = field(default_factory=dict)
    n_idle: dict[int, int] = field(default_factory=dict)


class Uncertainty:
    """What tables, tests and plots need to know of a fit, its lines, and any search behind it."""

    def __init__(self, fit: FittedModel, lines: list[Line], search: Search | None = None) -> None:
        self.fit = fit
        self.lines = lines
        self.search = search
        self.searched = search.factors if search else ()
        self.n_found = search.found.n_found if search else 0
        self.has_shape = bool(search and search.found.problem.has_shape)
        self.bootstrap: IntervalMethod | None = None
        self._selections = dict(search.chosen) if search else {}

    def with_bootstrap(self, bootstrap: IntervalMethod) -> Uncertainty:
        other = copy(self)
        other.bootstrap = bootstrap
        return other

    def term_of(self, line: Line) -> int | None:
        """The line's searched term, if it has one."""
        return next((i for i, factor in enumerate(self.searched) if factor in line.terms), None)

    def found(self, line: Line) -> Array:
        """Which of the line's knots were estimated."""
        term = self.term_of(line)
        if self.search is None or term is None:
            return np.zeros(len(line.basis.knots), bool)
        return np.isin(line.basis.knots, self.search.found.places(term))

    @cached_property
    def df(self) -> float:
        """The observations, less the coefficients that they determine and the found knots."""
        estimate = self.fit.estimate
        n_undetermined = 0 if estimate.null_space is None else len(estimate.null_space)
        n_undetermined += self.fit.n_held
        return float(self.fit.adapter.n_obs - len(estimate.params) + n_undetermined - self.n_found)

    # Methods

    @property
    def _has_searched(self) -> bool:
        """Whether the data had any say in the knots, if only to choose none, or in a shape."""
        return bool(self.search and (self.n_found or self.search.chosen or self.has_shape))

    @cached_property
    def linearised(self) -> Linearised:
        """After a search, the model near its fit."""
        assert self.search is not None
        return Linearised(self.search.found, self.fit.adapter.dependence, self.df)

    @property
    def overdispersion(self) -> float | None:
        """The dispersion that the intervals allow for, where the fit itself does not."""
        return self.linearised.overdispersion if self._has_searched else None

    @cached_property
    def wald(self) -> Wald:
        """The fit's own kind of covariance, which after a search counts the knots as parameters."""
        if self.search is None or not self.n_found:
            return Wald(
                self.fit.estimate, self.search.found if self.search and self.has_shape else None
            )
        found = self.search.found
        own = self.fit.estimate
        assert own.null_space is not None
        params = padded(own.params, found.n_found)
        undetermined = padded(own.null_space, found.n_found)
        is_ordinary = self.fit.adapter.sums_squares and not self.fit.adapter.dependence.robust
        if is_ordinary and not self.fit.n_held:
            dispersion = self.linearised.pooled[0] if self.df > 0 else np.nan
            df = self.df if np.isfinite(own.df) else np.inf
            return Wald(
                Estimate(params, dispersion * self.linearised.unit_cov, df, undetermined), found
            )
        if found.has_step.any():
            own = Refitter(self.fit).extended(found.steps[found.has_step], in_place=True)
        kept = np.append(np.ones(len(found.params), bool), found.has_step)
        return Wald(
            replace(own.transformed(np.eye(len(params))[:, kept]), null_space=undetermined), found
        )

    @cached_property
    def _dispersed(self) -> Wald:
        """Wald's method, allowing for any overdispersion."""
        if self.overdispersion is None:
            return self.wald
        estimate = self.wald.estimate
        return Wald(
            replace(estimate, cov=self.overdispersion * estimate.cov, df=self.df), self.wald.found
        )

    @cached_property
    def profile(self) -> Profile | None:
        """The profile method, unless there was no search or it has left no residuals."""
        if not (self._has_searched and self.df > 0):
            return None
        if not (self.n_found or self.has_shape or self.fit.adapter.dependence.robust):
            return None
        return Profile(self._dispersed, self.linearised)

    def method(self, asked: str | None = None) -> IntervalMethod:
        """The method that the user has asked for by name, or else the best one."""
        check_choice("method", asked, [None, "profile", "wald"])
        if asked == "wald":
            return (
                self.wald
                if self.bootstrap is None
                else Wald(self.bootstrap.estimate, self.wald.found)
            )
        if asked == "profile" and (self.bootstrap or not self.profile):
            raise ValueError(
                "method='profile' is for knots that find_knots has placed, with no bootstrap; "
                "leave method out."
            )
        return self.bootstrap or self.profile or self._dispersed

    def knots(self, line: Line, alpha: float, asked: str | None = None) -> KnotResult:
        """The errors and intervals of all a line's knots, with NaN for the given ones."""
        found = self.found(line)
        parts = np.full((len(KnotResult._fields), len(found)), np.nan)
        term = self.term_of(line)
        if term is not None and found.any():
            parts[:, found] = self.method(asked).knots(term, alpha)
        return KnotResult(*parts)

    def shifts(self, line: Line) -> Array:
        """Where each of a line's knots has its shift among the parameters, or -1 if nowhere."""
        shifts = np.full(len(line.basis.knots), -1)
        term = self.term_of(line)
        if self.search and term is not None:
            shifts[self.found(line)] = self.search.found.shifts(term)
        return shifts

    def read(self, contrasts: Contrasts, alpha: float, asked: str | None = None) -> ContrastResult:
        """The contrasts' results, without the p-values that the search has spoilt."""
        result = self.method(asked).contrasts(contrasts, alpha)
        result.pvalue[self.is_spoilt(contrasts)] = np.nan
        if self.search and self.has_shape and not np.any(contrasts.constants):
            inequalities = self.search.found.inequalities[:, : contrasts.rows.shape[1]]
            return within_shape(result, contrasts.rows, inequalities)
        return result

    def is_spoilt(self, contrasts: Contrasts) -> Array:
        """Which contrasts would be zero if nothing happened at the found knots.

        The search has made those look their best, so their p-values are too small.
        """
        if not self.n_found:
            return np.zeros(len(contrasts.rows), bool)
        involved, unbent = self._without_found_knots
        spoilt = estimable(contrasts.rows[:, involved], unbent)
        return spoilt & ~contrasts.rows[:, ~involved].any(axis=1) & (contrasts.constants == 0)

    @cached_property
    def _without_found_knots(self) -> tuple[Array, Array]:
        """The parameters behind changes at found knots, and their directions that make none."""
        changes = []
        for line in self.lines:
            quantities = in_any_group(line)
            found = np.tile(self.found(line), len(quantities.groups))
            changes.append(quantities.changes().rows[found])
            if line.basis.jump:
                changes.append(quantities.jumps().rows[found])
        rows = np.vstack(changes)
        involved = np.asarray(rows.any(axis=0))
        return involved, null_space(rows[:, involved].T)

    def selection(self, term: int) -> Selection:
        """The evidence for each count of a searched term, up to the highest that was tried."""
        assert self.search is not None
        if term not in self._selections:
            found = self.search.found
            part = found.parts[term]
            knots = found.knots[term]
            count = found.counts[term]
            dependence = self.fit.adapter.dependence.of_part(part)
            solutions, _ = by_criterion(part.problem, count, dependence, least_reach=count)
            loss = (part.problem.fit([knots], part.share_of(found.fit)) or found.fit).loss
            solutions[count:] = [Solution(knots, loss)]
            self._selections[term] = Counts(part.problem, solutions, dependence).select()
        return self._selections[term]
