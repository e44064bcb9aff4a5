"""The problem of one term among several, on as few rows as serve.

The levels of by= have no rows in common, and meet only in the columns that they share. All that the
other levels say about those is a quadratic, which a few *anchor* rows can stand for. So a level's
problem has its own rows and the anchors, and costs the same however many levels there are. That is
exact for least squares, and as good as the working problem for any other loss.

Cox, quantile and mixed models share more: a baseline hazard, a sparsity, variances. Those are held
at the whole fit, so only a level that has little say in them is split off.
"""

import itertools
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ..arrays import RANK_TOLERANCE, Array, dot, orthonormal, padded, residualize, triangle
from ..objectives.absorbing import Absorbing
from ..objectives.base import Fit, WeightedResponse
from ..objectives.least_squares import LeastSquares
from .problem import Problem


class Part(NamedTuple):
    """A `problem` with one term. Its fixed columns stand at `positions` among the parameters.

    Unless `rows` is None, it has only those rows, and then the `anchors`. The fixed columns at
    the `private` positions have no other rows. It `is_reference` if it alone sets a constant that
    the loss absorbs, from which the other levels' own constants are measured.
    """

    problem: Problem
    positions: Array
    rows: Array | None = None
    anchors: WeightedResponse | None = None
    private: tuple[int, ...] = ()
    is_reference: bool = False

    def share_of(self, fit: Fit) -> Fit:
        """A fit of the whole, as far as it gives this part's working problem."""
        if self.anchors is None:
            return fit
        return replace(
            fit,
            predictor=np.append(fit.predictor[self.rows], self.anchors.y),
            residual=np.append(fit.residual[self.rows], np.zeros_like(self.anchors.y)),
            weights=np.append(fit.weights[self.rows], self.anchors.weights),
        )


class Parts:
    """Each term's part, with the others held at their `knots`, and with their `steps` if any.

    Parameters are in the problem's order, and then come those of the steps.
    """

    def __init__(
        self,
        problem: Problem,
        knots: Sequence[Array],
        steps: Sequence[Array] | None = None,
        fit: Fit | None = None,
    ) -> None:
        self.problem = problem
        self.knots = list(knots)
        self.steps = steps or [problem.fixed[:0]] * len(knots)
        self.fit = fit
        self._families: dict[int, _Family] = {}

    def __getitem__(self, index: int) -> Part:
        if index not in self._split_off or self._working is None:
            return self.without([index])
        family = self.problem.family_of(index)
        if family not in self._families:
            self._families[family] = _Family(self, self.problem.families[family], self._working)
        return self._families[family].part(index)

    def with_every_column(self, index: int) -> Part:
        """A level's part, with anchors for the other levels' private columns too."""
        assert self._working is not None
        levels = self.problem.families[self.problem.family_of(index)]
        return _Family(self, levels, self._working, shares_all=True).part(index)

    def move(self, index: int, knots: Array) -> None:
        """Hold a term at new knots from now on."""
        self.knots[index] = knots
        self._families = {key: one for key, one in self._families.items() if index in one.rows}
        for family in self._families.values():
            family.summarise(index)

    def without(self, indices: Sequence[int]) -> Part:
        """On all the rows, the first of these terms beside the columns of every other."""
        problem = self.problem
        if len(self.knots) == 1:
            return Part(problem, np.arange(len(problem.fixed)))
        others = [index for index in range(len(self.knots)) if index not in indices]
        widths = [term.width(len(own)) for term, own in zip(problem.terms, self.knots, strict=True)]
        sizes = [len(problem.fixed), *widths, *map(len, self.steps)]
        owners = np.repeat(np.r_[-1, np.tile(np.arange(len(widths)), 2)], sizes)
        held = problem.holding(others, self.knots, *(self.steps[index] for index in others))
        alone = replace(held, terms=[problem.terms[indices[0]]])
        return Part(alone, np.flatnonzero(~np.isin(owners, indices)))

    @cached_property
    def _split_off(self) -> set[int]:
        """The levels that can be searched on their own rows."""
        problem = self.problem
        by_level = [each for each in problem.families.values() if problem.terms[each[0]].member]
        # Anchors know of no shape but their own levels'.
        shaped = {problem.family_of(i) for i, term in enumerate(problem.terms) if term.basis.shape}
        others = shaped | {problem.family_of(each[0]) for each in by_level}
        if problem.fixed_inequalities is not None or (shaped and len(others) > 1):
            return set()
        split_off: set[int] = set()
        for each in by_level:
            splits = problem.objective.splits([problem.terms[index].rows for index in each])
            split_off.update(itertools.compress(each, splits))
        return split_off

    @cached_property
    def _working(self) -> WeightedResponse | None:
        """The least-squares problem from which anchors are made, if there is any fit."""
        if response := self.problem.objective.as_least_squares():
            return response
        self.fit = self.fit or self.problem.fit(self.knots)
        return self.fit.working() if self.fit else None


class _Family:
    """The levels of one term. Each has a *summary*: what its rows say of the shared columns."""

    def __init__(
        self, parts: Parts, levels: list[int], working: WeightedResponse, shares_all: bool = False
    ) -> None:
        self.parts = parts
        self.working = working
        self.rows = {index: parts.problem.terms[index].rows for index in levels}
        self.whole = parts.without(levels)
        fixed = self.whole.problem.fixed
        absorbed = parts.problem.objective.absorbed_by_levels(fixed.shape[1])
        self.fixed = np.vstack([fixed, absorbed]) if len(absorbed) else fixed
        self.used = {index: self.fixed[:, rows].any(axis=1) for index, rows in self.rows.items()}
        self.shared = (np.sum(list(self.used.values()), axis=0) > 1) | shares_all
        self.summaries: dict[int, Array] = {}
        for index in self.rows:
            self.summarise(index)

    def summarise(self, index: int) -> None:
        """Take all that is a level's own out of the shared columns and the response."""
        parts = self.parts
        rows = self.rows[index]
        fixed = self.fixed
        term = parts.problem.terms[index]
        term = replace(term, x=term.x[rows], multipliers=term.multipliers[:, rows])
        private = fixed[np.ix_(self.used[index] & ~self.shared, rows)]
        columns = term.columns(parts.knots[index])
        if term.basis.shape:  # what it holds on its own rows, it is taken to hold throughout
            objective = LeastSquares(self.working.y[rows], self.working.weights[rows])
            alone = Problem(fixed[np.ix_(self.used[index], rows)], [term], objective)
            fit = alone.fit([parts.knots[index]])
            if fit and fit.face is not None:
                columns = fit.face[:, len(alone.fixed) :] @ columns
        own = np.vstack([private, columns, parts.steps[index][:, rows]])
        both = np.vstack([own, fixed[np.ix_(self.shared, rows)]])
        whitened = parts.problem.objective.whitened_on(rows, both, self.working, parts.fit)
        common = whitened[len(own) :]
        left = residualize(common, orthonormal(whitened[: len(own)])[0])
        left[dot(left, left) <= RANK_TOLERANCE**2 * dot(common, common)] = 0
        self.summaries[index] = triangle(left)

    def part(self, index: int) -> Part:
        rows = self.rows[index]
        others = [summary for other, summary in self.summaries.items() if other != index]
        stacked = np.vstack([np.empty((0, self.shared.sum() + 1)), *others]).T
        # An anchor weighs as much as all the rows, so that its values are of the size of theirs.
        weight = self.working.weights.sum()
        anchored = stacked @ orthonormal(stacked[:-1])[0].T / np.sqrt(weight)
        n_anchors = anchored.shape[1]
        anchors = WeightedResponse(anchored[-1], np.full(n_anchors, weight))

        kept = self.used[index] | self.shared
        fixed = padded(self.fixed[np.ix_(kept, rows)], n_anchors)
        fixed[self.shared[kept], len(rows) :] = anchored[:-1]
        term = self.parts.problem.terms[index]
        term = replace(
            term,
            x=np.append(term.x[rows], np.full(n_anchors, term.constraints.values[-1])),
            multipliers=padded(term.multipliers[:, rows], n_anchors),
            order=np.append(rows.searchsorted(term.order), len(rows) + np.arange(n_anchors)),
            member=None,
        )
        objective = self.parts.problem.objective.on_rows(rows, anchors, self.parts.fit)
        positions = self.whole.positions[kept[: len(self.whole.positions)]]
        fixed, absorbed = np.split(fixed, [len(positions)])
        is_shared, absorbed_is_shared = np.split(self.shared[kept], [len(positions)])
        if len(absorbed):
            objective = Absorbing(objective, absorbed)
        n_anchored = len(orthonormal(absorbed[:, len(rows) :])[0])
        return Part(
            Problem(fixed, [term], objective),
            positions,
            rows,
            anchors,
            private=tuple(positions[~is_shared]),
            is_reference=n_anchored < absorbed_is_shared.sum(),
        )
