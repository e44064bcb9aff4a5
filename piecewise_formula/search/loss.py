"""The loss as a function of one term's knots, for batches of knot sets shaped (sets, K)."""

from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ..arrays import Array, distinct, dot, padded, residualize, thin
from ..messages import progress
from ..objectives.base import Fit
from ..objectives.cone import project
from .constraints import Gaps
from .problem import Problem
from .rows import SortedRows, in_span
from .scan import Scan, scan_for

# A grid of refits gets about this many rows in all, and at least this many places.
_GRID_ROWS = 40_000
_LEAST_GRID = 30
# Fits are remembered up to this many rows in all, which is about 70 MB.
_REMEMBERED_ROWS = 3_000_000
# Rows in one batch of solves, and in one of scans, so that the arrays stay in the cache.
_SOLVE_BATCH_ROWS = 30_000
_SCAN_BATCH_ROWS = 15_000
# A column adds nothing once this share of its squared length is left: beside the fixed columns,
# and beside the term's own, whose orthogonalisation is less accurate.
_LEFT_BY_FIXED = 1e-22
_LEFT_BY_TERM = 1e-18
# For each column. It only keeps a repeated one from making a whole batch singular.
_RIDGE = 1e-14


class Solved(NamedTuple):
    """For each set: the loss, the parameters of the term and extra columns, and the row scores."""

    losses: Array
    params: Array
    scores: Array


def with_knot(bases: Array, places: Array) -> Array:
    """Each base with each place, shaped (bases * places, K + 1)."""
    pairs = np.column_stack([np.repeat(bases, len(places), axis=0), np.tile(places, len(bases))])
    return np.sort(pairs, axis=1)


class KnotLoss:
    """Any objective, by a refit for each set. A set that is not allowed has an infinite loss.

    Each refit begins at `start`. `grid` is the number of places along x that are worth one.
    """

    scan: Scan | None = None

    def __init__(self, problem: Problem, start: Fit | None) -> None:
        self.problem = problem
        self.term = problem.terms[0]
        self.start = start
        self.values = self.term.constraints.values
        affordable = _GRID_ROWS / len(self.term.x)
        self.grid = int(np.clip(affordable, _LEAST_GRID, problem.objective.max_grid))
        self._fits: dict[bytes, Fit | None] = {}

    @cached_property
    def gaps(self) -> Gaps:
        """The intervals in which a searched knot may lie."""
        return self.term.constraints.gaps(self.values)

    @cached_property
    def places(self) -> Array:
        """Where to try a knot, in order: the ends of the gaps."""
        return np.union1d(self.gaps.low, self.gaps.high[-1:])

    def fit(self, knots: Array) -> Fit | None:
        """The fit at one set, or None if the model separates there or on the way to there."""
        key = knots.tobytes()
        if key in self._fits:
            return self._fits[key]
        fit = self.problem.fit([knots], self.start)
        if fit and fit.at_limit and self._nearly_separates(knots):
            fit = None
        if len(self._fits) * len(self.term.x) < _REMEMBERED_ROWS:
            self._fits[key] = fit
        return fit

    def known_fit(self, knots: Array) -> Fit:
        """The fit at a set that has had one. If that is forgotten and now fails, the start."""
        fit = self.fit(knots) or self.start
        assert fit is not None
        return fit

    def start_from(self, knots: Array) -> Fit:
        """The fit at a set that has had one. Later refits begin there, unless it is extreme."""
        fit = self.known_fit(knots)
        if not fit.at_limit:
            self.start = fit
        return fit

    def _nearly_separates(self, knots: Array) -> bool:
        """Whether a slope grows without bound as a knot moves on. The steps show that early."""
        term = self.term
        steps = term.basis.passed(term.x, term.splits(knots))[:, None] * term.multipliers
        extra = None if term.basis.jump else steps.reshape(-1, len(term.x))
        return not (self.problem.fit([knots], self.start, extra) and self.problem.fit([knots]))

    def solve(self, sets: Array, extra: Array | None = None) -> Solved:
        """Fit each set, beside its own `extra` columns (sets, columns, rows) if there are any."""
        n_params = self.term.width(sets.shape[1]) + (0 if extra is None else extra.shape[1])
        losses = np.full(len(sets), np.inf)
        params = np.zeros((len(sets), n_params))
        scores = np.zeros((len(sets), len(self.term.x)))
        for i in np.flatnonzero(self.term.constraints.allows(sets)):
            if extra is None:
                fit = self.fit(sets[i])
            else:
                fit = self.problem.fit([sets[i]], self.start, extra[i])
            if fit:
                losses[i] = fit.loss
                params[i] = fit.params[len(self.problem.fixed) :]
                scores[i] = fit.residual * fit.weights
        return Solved(losses, params, scores)

    def losses(self, sets: Array) -> Array:
        """The loss of each set."""
        return np.array([self.solve(one[None]).losses[0] for one in progress(sets, "Trying knots")])

    def insertions(self, bases: Array, most: int | None = None) -> tuple[Array, Array]:
        """Each base's loss with one more knot, and that knot, at up to `most` places along x."""
        places = thin(self.places, most or self.grid)
        losses = self.losses(with_knot(bases, places)).reshape(len(bases), -1)
        return losses, np.broadcast_to(places, losses.shape)


class LeastSquaresLoss(KnotLoss):
    """Least squares, with whole batches solved at once.

    It uses the segment basis, whose columns stay distinct for knots that are close to each other
    or to an edge, so normal equations are safe.
    """

    grid = 200

    def __init__(self, rows: SortedRows) -> None:
        term = rows.term
        self.rows = rows
        self.start = None
        self.values = distinct(term.x)
        self.has_level = rows.has_level
        origin = term.x[0] if self.has_level else term.basis.origin
        zero_at = None if self.has_level else term.basis.zero_at
        basis = replace(term.basis, kind="segment", origin=origin, zero_at=zero_at)
        start = origin if zero_at is None else zero_at
        if basis.flat == (0,) and in_span(term.multipliers * (term.x - start), rows.span):
            basis = replace(basis, flat=())  # x + hinge(x, linear=False) is a whole line
        self.term = replace(term, basis=basis)

    @classmethod
    def of(cls, problem: Problem, y: Array, weights: Array) -> LeastSquaresLoss:
        """The loss of a weighted response, on the columns of a problem with one term."""
        return cls(SortedRows.of(problem.working_fixed, problem.terms[0], y, weights))

    def on(self, rows: SortedRows) -> LeastSquaresLoss:
        """The loss on a compression of its rows, which may have left them as they were."""
        return self if rows is self.rows else LeastSquaresLoss(rows)

    @cached_property
    def problem(self) -> Problem:  # type: ignore[override]
        return self.rows.problem()

    @cached_property
    def gaps(self) -> Gaps:
        gaps = self.term.constraints.gaps(self.term.x)
        zero_at = self.term.basis.zero_at
        return gaps if zero_at is None else gaps.split_at(zero_at)

    @cached_property
    def scan(self) -> Scan | None:  # type: ignore[override]
        """The exact scan, if this term has one."""
        return scan_for(self.rows, self.gaps, self.term.basis, self.has_level)

    def _unit_columns(self, sets: Array, extra: Array | None) -> tuple[Array, Array]:
        """The columns, free of the fixed ones and scaled to length 1, and their lengths.

        A column of which nothing is left is zero, and its length is infinite.
        """
        columns = self.term.columns(sets)
        if extra is not None:
            columns = np.concatenate([columns, extra], axis=1)
        before = dot(columns, columns)
        stacked = columns.reshape(-1, columns.shape[-1])
        columns = residualize(stacked, self.rows.span).reshape(columns.shape)
        after = dot(columns, columns)
        lengths = np.sqrt(np.where(after > _LEFT_BY_FIXED * before, after, np.inf))
        columns /= lengths[..., None]
        return columns, lengths

    def solve(self, sets: Array, extra: Array | None = None) -> Solved:
        columns, lengths = self._unit_columns(sets, extra)
        gram = columns @ columns.swapaxes(1, 2) + _RIDGE * columns.shape[1] * np.eye(
            columns.shape[1]
        )
        params = np.linalg.solve(gram, (columns @ self.rows.residual)[..., None])[..., 0]
        allowed = self.term.constraints.allows(sets)
        if self.term.basis.shape:
            params = self._in_shape(sets.shape[1], params, gram, lengths, allowed)
        # The loss is that of real residuals, so an inexact solve can never flatter a set.
        residuals = self.rows.residual - (params[:, None] @ columns)[:, 0]
        losses = np.where(allowed, dot(residuals, residuals), np.inf)
        return Solved(losses, params / lengths, residuals)

    def _in_shape(
        self, n_knots: int, params: Array, gram: Array, lengths: Array, wanted: Array
    ) -> Array:
        """The best parameters of unit columns that have the term's shape, from the free ones."""
        rows = self.term.inequalities(n_knots)
        rows = padded(rows, params.shape[1] - rows.shape[1]) / lengths[:, None]
        broken = np.flatnonzero(wanted & (dot(rows, params[:, None]) < 0).any(axis=1))
        roots = np.linalg.cholesky(gram[broken])
        inverses = np.linalg.inv(roots)
        whitened = (params[broken, None] @ roots)[:, 0]
        nearest, _ = project(whitened, rows[broken] @ inverses.swapaxes(1, 2))
        params[broken] = (nearest[:, None] @ inverses)[:, 0]
        return params

    def losses(self, sets: Array) -> Array:
        batches = _batches(sets, _SOLVE_BATCH_ROWS // self.term.multipliers.size)
        return np.concatenate([self.solve(batch).losses for batch in batches])

    def project(self, bases: Array, extra: Array | None = None) -> tuple[Array, Array]:
        """An orthonormal span of each base's columns, and the residuals that it leaves."""
        span, _ = self._unit_columns(bases, extra)
        # Gram-Schmidt across the batch. Unlike Cholesky, it cannot fail.
        for i in range(1, span.shape[1]):
            column, earlier = span[:, i], span[:, :i]
            column -= ((earlier @ column[..., None]).swapaxes(1, 2) @ earlier)[:, 0]
            left = dot(column, column)
            column /= np.sqrt(np.where(left > _LEFT_BY_TERM, left, np.inf))[:, None]
        explained = ((span @ self.rows.residual)[:, None] @ span)[:, 0]
        return span, self.rows.residual - explained

    def scanned(
        self, bases: Array, jump: bool = False, extra: Array | None = None
    ) -> tuple[Array, Array, Array]:
        """Each base's own loss, its least loss with one more knot in each gap, and that knot."""
        assert self.scan is not None
        span, residuals = self.project(bases, extra)
        gains, places = self.scan.gains(span, residuals, jump or self.term.basis.jump)
        own_losses = dot(residuals, residuals)
        losses = np.subtract(own_losses[:, None], gains, out=gains)
        if bases.shape[1]:
            losses[self.term.constraints.blocked(bases, self.gaps.rank)] = np.inf
        return own_losses, losses, places

    def insertions(self, bases: Array, most: int | None = None) -> tuple[Array, Array]:
        if self.scan is None:
            return super().insertions(bases, most)
        batches = _batches(bases, _SCAN_BATCH_ROWS // len(self.term.x))
        _, losses, places = zip(*map(self.scanned, batches), strict=True)
        return np.vstack(losses), np.vstack(places)


def best_first(losses: Array) -> Array:
    """The positions of the finite losses, lowest first."""
    return np.argsort(losses)[: np.isfinite(losses).sum()]


def local_minima(losses: Array, most: int) -> Array:
    """The positions of the lowest few local minima of a vector, best first."""
    is_minimum = np.isfinite(losses)
    is_minimum[1:] &= losses[1:] < losses[:-1]
    is_minimum[:-1] &= losses[:-1] <= losses[1:]
    minima = np.flatnonzero(is_minimum)
    return minima[np.argsort(losses[minima], kind="stable")[:most]]


def _batches(sets: Array, size: int) -> list[Array]:
    """The sets, `size` at a time, or singly if that is zero."""
    size = max(size, 1)
    return [sets[start : start + size] for start in range(0, len(sets), size)]
