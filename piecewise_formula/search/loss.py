"""The loss as a function of one term's knots, for batches of knot sets shaped (sets, K)."""

from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ..arrays import Array, distinct, dot, residualize, thin
from ..messages import progress
from ..objectives.base import Fit
from .constraints import Gaps
from .problem import Problem
from .rows import SortedRows
from .scan import Scan, scan_for


class Solved(NamedTuple):
    """For each set: the loss, the parameters of the term and of any extra columns, and the rows' scores."""

    losses: Array
    params: Array
    scores: Array


def with_knot(bases: Array, places: Array) -> Array:
    """Each base with each place, shaped (bases * places, K + 1)."""
    pairs = np.column_stack([np.repeat(bases, len(places), axis=0), np.tile(places, len(bases))])
    return np.sort(pairs, axis=1)


class KnotLoss:
    """Any objective, by a refit for each set. A set that the room does not allow has an infinite loss."""

    scan: Scan | None = None

    def __init__(self, problem: Problem, start: Fit | None) -> None:
        self.problem, self.term, self.start = problem, problem.terms[0], start
        self.values = self.term.constraints.values
        self.grid = int(np.clip(40_000 / len(self.term.x), 30, problem.objective.max_grid))
        self._fits: dict[bytes, Fit | None] = {}

    @cached_property
    def gaps(self) -> Gaps:
        return self.term.constraints.gaps(self.values)

    @cached_property
    def places(self) -> Array:
        """Where to try a knot, in order."""
        return np.union1d(self.gaps.low, self.gaps.high[-1:])

    def fit(self, knots: Array, extra: Array | None = None) -> Fit | None:
        term, objective, design = self.term, self.problem.objective, self.problem.design([knots])
        fit = objective.fit(design if extra is None else np.vstack([design, extra]), self.start)
        if fit and fit.at_limit and extra is None:
            # The slope grows without bound on the way to a separated place. The step columns show it early.
            steps = (term.x > term.splits(knots)[:, None])[:, None] * term.multipliers
            wider = design if term.basis.jump else np.vstack([design, *steps])
            return fit if objective.fit(wider, self.start) and objective.fit(design) else None
        return fit

    def solve(self, sets: Array, extra: Array | None = None) -> Solved:
        n_rows, width = len(self.term.x), self.term.width(sets.shape[1]) + (0 if extra is None else extra.shape[1])
        solved = Solved(np.full(len(sets), np.inf), np.zeros((len(sets), width)), np.zeros((len(sets), n_rows)))
        for i in np.flatnonzero(self.term.constraints.allows(sets)):
            key = sets[i].tobytes()
            if extra is None and key in self._fits:
                fit = self._fits[key]
            else:
                fit = self.fit(sets[i], None if extra is None else extra[i])
                if extra is None and len(self._fits) * n_rows < 3e6:
                    self._fits[key] = fit
            if fit:
                solved.losses[i], solved.params[i] = fit.loss, fit.params[len(self.problem.fixed) :]
                solved.scores[i] = fit.residual * fit.weights
        return solved

    def losses(self, sets: Array) -> Array:
        return np.array([self.solve(one[None]).losses[0] for one in progress(sets, "Trying knots")])

    def insertions(self, bases: Array, most: int | None = None) -> tuple[Array, Array]:
        """Each base's loss with one more knot, and its place, at up to `most` places along x."""
        places = thin(self.places, most or self.grid)
        losses = self.losses(with_knot(bases, places)).reshape(len(bases), -1)
        return losses, np.broadcast_to(places, losses.shape)


class LeastSquaresLoss(KnotLoss):
    """Least squares, with whole batches solved at once.

    It uses the segment basis, whose columns stay distinct for knots that are close to each other or
    to an edge, so normal equations are safe.
    """

    grid = 200

    def __init__(self, rows: SortedRows) -> None:
        self.rows, self.start = rows, None
        term = rows.term
        self.level = rows.spans(term.multipliers)
        basis = replace(term.basis, kind="segment", origin=term.x[0] if self.level else term.basis.origin)
        if basis.flat == (0,) and rows.spans(term.multipliers * (term.x - basis.origin)):
            basis = replace(basis, flat=())  # x + hinge(x, linear=False)
        self.term = replace(term, basis=basis)
        self.values = distinct(term.x)

    @classmethod
    def of(cls, problem: Problem, y: Array, weights: Array) -> "LeastSquaresLoss":
        return cls(SortedRows.of(problem.fixed, problem.terms[0], y, weights))

    @cached_property
    def problem(self) -> Problem:  # type: ignore[override]
        return self.rows.problem()

    @cached_property
    def gaps(self) -> Gaps:
        return self.term.constraints.gaps(self.term.x)

    @cached_property
    def scan(self) -> Scan | None:  # type: ignore[override]
        return scan_for(self.rows, self.gaps, self.term.basis.flat, self.level)

    def _unit_columns(self, sets: Array, extra: Array | None) -> tuple[Array, Array]:
        """The columns, free of the fixed ones and of length 1 (or 0 if nothing is left), and their lengths."""
        columns = self.term.columns(sets)
        if extra is not None:
            columns = np.concatenate([columns, extra], axis=1)
        before = dot(columns, columns)
        columns = residualize(columns.reshape(-1, columns.shape[-1]), self.rows.span).reshape(columns.shape)
        after = dot(columns, columns)
        norms = np.sqrt(np.where(after > 1e-22 * before, after, np.inf))
        columns /= norms[..., None]
        return columns, norms

    def solve(self, sets: Array, extra: Array | None = None) -> Solved:
        columns, norms = self._unit_columns(sets, extra)
        # The ridge only keeps a repeated column from stopping the batch. The loss is that of real residuals.
        gram = columns @ columns.swapaxes(1, 2) + 1e-14 * np.eye(columns.shape[1])
        params = np.linalg.solve(gram, (columns @ self.rows.residual)[..., None])[..., 0]
        residuals = self.rows.residual - (params[:, None] @ columns)[:, 0]
        return Solved(
            np.where(self.term.constraints.allows(sets), dot(residuals, residuals), np.inf), params / norms, residuals
        )

    def losses(self, sets: Array) -> Array:
        size = max(1, 30_000 // self.term.multipliers.size)
        return np.concatenate([self.solve(sets[i : i + size]).losses for i in range(0, len(sets), size)])

    def project(self, bases: Array, extra: Array | None = None) -> tuple[Array, Array]:
        """An orthonormal span of each base's columns, and the residuals that it leaves."""
        span = self._unit_columns(bases, extra)[0]
        for i in range(1, span.shape[1]):  # Gram-Schmidt across the batch; unlike Cholesky, it cannot fail
            column, earlier = span[:, i], span[:, :i]
            column -= ((earlier @ column[..., None]).swapaxes(1, 2) @ earlier)[:, 0]
            length = dot(column, column)
            column /= np.sqrt(np.where(length > 1e-18, length, np.inf))[:, None]
        return span, self.rows.residual - ((span @ self.rows.residual)[:, None] @ span)[:, 0]

    def scanned(self, bases: Array, jump: bool = False, extra: Array | None = None) -> tuple[Array, Array, Array]:
        """Each base's own loss, and in every gap the loss with one more knot at its best place, and that place."""
        assert self.scan is not None
        span, residuals = self.project(bases, extra)
        gains, places = self.scan.gains(span, residuals, jump or self.term.basis.jump)
        before = dot(residuals, residuals)
        losses = np.subtract(before[:, None], gains, out=gains)
        if bases.shape[1]:
            losses[self.term.constraints.blocked(bases, self.gaps.rank)] = np.inf
        return before, losses, places

    def inner_pairs(self, base: Array, among: Array) -> tuple[Array, Array]:
        """Every local optimum of two more knots that both lie strictly inside some of these gaps, and its loss.

        With a free jump in one gap, a scan places the other knot. If that works both ways round, the lines meet
        in both gaps.
        """
        low, high = self.gaps.low[among], self.gaps.high[among]
        middles = (low + high) / 2
        seeded, steps = with_knot(base[None], middles), (self.term.x > middles[:, None, None]) * self.term.multipliers
        losses, places = (part[:, among] for part in self.scanned(seeded, extra=steps)[1:])
        inside = (low < places) & (places < high) & np.isfinite(losses) & self.term.constraints.allows(seeded)[:, None]
        first, second = np.nonzero(np.triu(inside & inside.T, 1))
        sets = np.column_stack([np.tile(base, (len(first), 1)), places[second, first], places[first, second]])
        return np.sort(sets, axis=1), losses[first, second]

    def insertions(self, bases: Array, most: int | None = None) -> tuple[Array, Array]:
        if self.scan is None:
            return super().insertions(bases, most)
        size = max(1, 15_000 // len(self.term.x))
        _, losses, places = zip(*(self.scanned(bases[i : i + size]) for i in range(0, len(bases), size)), strict=True)
        return np.vstack(losses), np.vstack(places)
