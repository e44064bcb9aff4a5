"""The best fits with one knot held at each of some places."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from ..arrays import Array, padded, thin
from ..messages import progress
from ..objectives.base import Fit, Objective
from ..search.loss import KnotLoss, LeastSquaresLoss, with_knot
from ..search.problem import SearchedTerm
from ..search.rows import SortedRows
from .batch import Batch, SharedColumns
from .neighbours import polished, ranks, with_neighbours_placed
from .one_term import OneTerm
from .window import Window

# The found knots on either side that move freely while one is held.
_NEIGHBOURS = 1
# Rows are merged into cells when there are more than this many.
_MOST_UNMERGED = 400
# The cells are cut at each place that is tried, at this many even places, and at these multiples
# of each knot's standard error, within which the knots that are not held will move.
_EVEN_CUTS = 16
_NEIGHBOUR_CUTS = np.array([-6, -4, -2.5, -1.5, -0.7, 0, 0.7, 1.5, 2.5, 4, 6])
# A jump has no standard error, so it has cuts at these numbers of values from its place.
_CUTS_BESIDE_JUMP = np.arange(-3, 4)
# Numbers in one batch of columns, which is about 8 MB.
_BATCH = 1_000_000


class HeldFits(NamedTuple):
    """For each place: the set of knots, its loss less that at the centre, and as in `Batch`.

    Where a shape holds a fit back, half the loss has these `gradients` in the parameters.
    """

    places: Array
    sets: Array
    excess: Array
    params: Array
    roots: Array
    gradients: Array

    def at(self, index: Array) -> HeldFits:
        return HeldFits(*(part[index] for part in self))


class Whitened(NamedTuple):
    """A term on some rows, the fixed columns there, and what must still be done to its own."""

    term: SearchedTerm
    shared: SharedColumns
    whiten: Callable[[Array], Array]
    rows: SortedRows | None = None


class HeldKnot:
    """Fits with the found knot j of a term held. Its found knots have these standard `errors`.

    `knots`, `places`, `changes`, `has_step` and `errors` are those of the knot's window. That is
    the whole term if the knot may go `anywhere`, and pass other knots on the way.
    """

    def __init__(self, one: OneTerm, j: int, errors: Array, anywhere: bool = False) -> None:
        found = one.found
        self.one = one
        self.rank = j
        self.anywhere = anywhere
        self._near = np.abs(np.arange(len(errors)) - j) <= _NEIGHBOURS
        needs_whole_term = found.problem.objective.follows_knots or one.term.basis.shape
        if anywhere or needs_whole_term:
            self._near[:] = True
        self.window = Window.around(found.knots[one.index], found.movable[one.index], self._near)
        self.knots = self.window.knots[self.window.live]
        self.knot = found.places(one.index)[j]
        self.others = self.knots[self.knots != self.knot]
        errors = np.where(np.isnan(errors), 0, errors)
        self.error = errors[j]
        self.places = found.places(one.index)[self._near]
        self.changes = found.changes(one.index)[self._near]
        self.has_step = found.has_step[found.among_found(one.index)][self._near]
        self.errors = errors[self._near]
        self._moves = self.window.moves(one.term.basis)
        self._last: Whitened | None = None

    @property
    def positions(self) -> Array:
        """Where the parameters of its fits are among the model's."""
        columns = self.one.found.positions(self.one.index)
        shifts = self.one.found.shifts(self.one.index)
        outside = [self.one.positions, columns[~self._moves].ravel(), shifts[~self._near]]
        return np.concatenate([*outside, columns[self._moves].ravel(), shifts[self._near]])

    def _with_outside(self, fixed: Array, whole: SearchedTerm) -> Array:
        """The fixed columns, and the term's own columns and steps from outside the window."""
        if self.window.is_whole:
            return fixed
        found = self.one.found
        index = self.one.index
        columns = whole.columns(self.window.knots)[~self._moves.repeat(len(whole.multipliers))]
        splits = whole.splits(self.window.knots)[found.movable[index]]
        changes = found.changes(index) * found.has_step[found.among_found(index), None]
        return np.vstack([fixed, columns, whole.derivatives(splits, changes)[~self._near]])

    @cached_property
    def _true_loss(self) -> KnotLoss:
        whole = self.one.problem
        fixed = self._with_outside(whole.fixed, self.one.term)
        problem = replace(whole, fixed=fixed, terms=[self.window.term(self.one.term)])
        return KnotLoss(problem, self.one.fit)

    def _merged(self, rows: SortedRows, places: Array) -> SortedRows:
        """The rows in a few cells. They are exact for the knot at any of the places."""
        if len(rows.residual) <= _MOST_UNMERGED:
            return rows
        knots = self.window.knots
        near = self.places[:, None] + self.errors[:, None] * _NEIGHBOUR_CUTS
        values = rows.term.constraints.values
        if rows.term.basis.jump:  # inside a cell, it could move for nothing
            beside = values.searchsorted(self.places)[:, None] + _CUTS_BESIDE_JUMP
            near = values[beside.clip(0, len(values) - 1)]
        even = thin(values, _EVEN_CUTS)
        # A value that lies on a knot may belong to either side of it.
        just_after = np.nextafter(
            np.append(knots, places) if rows.term.basis.jump else knots, np.inf
        )
        return rows.compress(np.concatenate([places, knots, near.ravel(), even, just_after]))

    def whitened(self, places: Array) -> Whitened:
        """The problem as ordinary least squares near the centre, for the knot at these places."""
        if not self.one.by_least_squares:
            return self._whitened_in_full
        rows = self._merged(self.one.working.rows, places)
        if self._last is None or self._last.rows is not rows:  # few rows are never merged
            fixed = self._with_outside(rows.fixed @ rows.span, rows.term)
            shared = SharedColumns(fixed, rows.explained @ rows.span + rows.residual)
            self._last = Whitened(self.window.term(rows.term), shared, np.asarray, rows)
        return self._last

    @cached_property
    def _whitened_in_full(self) -> Whitened:
        problem = self._true_loss.problem
        fit = self.one.fit
        whiten = partial(_whiten_batch, problem.objective, fit)
        shared = SharedColumns(whiten(problem.fixed), problem.objective.whitened_residual(fit))
        return Whitened(problem.terms[0], shared, whiten)

    def fits(self, places: Array, whitened: Whitened, dispersion: float) -> HeldFits:
        """At each of the places where there is a fit, the knot's own first."""
        places = np.append(self.knot, places[places != self.knot])
        sets = with_knot(self.others[None], places)
        if len(self.places) > 1:
            working = self._working_loss(whitened, places)
            sets[1:] = self._settled(working, sets, places, dispersion)[1:]
        allowed = self.one.term.constraints.allows(self.window.expanded(sets))
        places = places[allowed]
        sets = sets[allowed]

        size = len(sets) * whitened.term.width(sets.shape[1]) * len(whitened.term.x)
        batches = np.array_split(np.arange(len(sets)), min(1 + size // _BATCH, len(sets)))
        solved = [self._solve(whitened, sets[some], places[some], dispersion) for some in batches]
        losses, params, roots = (np.concatenate(part) for part in zip(*solved, strict=True))
        gradients = np.zeros_like(params)
        if self.one.term.basis.shape or not self.one.by_least_squares:
            # The batch is free, and only near the loss. It has given the roots.
            loss = self._true_loss
            if whitened.rows:
                problem = whitened.rows.problem()
                loss = KnotLoss(problem, problem.fit([self.knots]))
            for i, knots in enumerate(progress(sets, "Profiling a knot")):
                fit = loss.fit(knots) if i or whitened.rows else self._fit_at_centre
                losses[i] = fit.loss if fit else np.inf
                params[i, : -len(self.places)] = fit.params if fit else 0
                if fit and fit.face is not None:
                    scores = loss.problem.design([knots]) @ (fit.weights * fit.residual)
                    gradients[i, : len(scores)] = -scores
        excess = losses - losses[0]
        if not self.window.is_whole:  # a linearised knot can jump, so no true fit need gain as much
            excess = np.maximum(excess, 0)
        fits = HeldFits(places, self.window.expanded(sets), excess, params, roots, gradients)
        return fits.at(np.isfinite(losses))

    @cached_property
    def _fit_at_centre(self) -> Fit:
        found = self.one.found
        if len(found.knots) == 1 and self.window.is_whole:
            return found.fit
        fit = self._true_loss.problem.fit([self.knots], self.one.fit)
        if fit is not None:
            return fit
        # The other knots' steps separate the data, so no other place will have a fit either.
        params = padded(found.params, found.n_found)[self.positions]
        return replace(self.one.fit, params=params[: -len(self.places)])

    def _solve(self, whitened: Whitened, sets: Array, held: Array, dispersion: float) -> Batch:
        """The fits, with a step for each live knot that is found and not held."""
        term = whitened.term
        movable = term.movable(sets)
        shape = len(sets), len(self.places)
        free = (sets[movable].reshape(shape) != held[:, None]) & self.has_step
        steps = np.zeros((*shape, len(term.x)))
        room = np.zeros(shape)
        if free.any():
            splits = term.splits(sets)[movable].reshape(shape)
            steps = whitened.whiten(term.derivatives(splits, self.changes * free[..., None]))
            # A knot that could well pass its neighbours is not linear. Its own trace covers it.
            rooms = self._room(np.vstack([self.knots, sets]))
            # Nor is one that has done so. Contrasts have their derivatives at the centre.
            strayed = np.abs(sets[movable].reshape(shape) - self.places) > rooms[0]
            room = np.where(strayed, 0, rooms[1:])
        own = whitened.whiten(term.columns(sets))
        return whitened.shared.solve(own, steps, room / np.sqrt(dispersion))

    def _room(self, sets: Array) -> Array:
        """How far each live found knot of each set is from the nearest other knot, or edge."""
        term = self.one.term
        low, high = term.constraints.values[[0, -1]].clip(self.window.low, self.window.high)
        lengths = np.diff(sets, prepend=low, append=high)
        nearest = np.minimum(lengths[:, :-1], lengths[:, 1:])
        return nearest[term.movable(sets)].reshape(len(sets), -1)

    def _working_loss(self, whitened: Whitened, places: Array) -> LeastSquaresLoss:
        """The least-squares problem in which to move the neighbours."""
        if self.window.is_whole:
            whole = self.one.working
            return whole.on(whitened.rows or self._merged(whole.rows, places))
        return self._window_loss.on(self._merged(self._window_loss.rows, places))

    @cached_property
    def _window_loss(self) -> LeastSquaresLoss:
        term = self.window.alone(self.one.term)
        return LeastSquaresLoss(SortedRows.of(term.multipliers, term, *self.one.partial_response))

    def _settled(
        self, working: LeastSquaresLoss, sets: Array, held: Array, dispersion: float
    ) -> Array:
        """The sets with the knots that are not held at their best. The first is the centre."""
        keeps_rank = not self.anywhere
        moved = with_neighbours_placed(working, self.others, self.knot, held, keeps_rank)
        is_rough = self.one.term.member or not self.one.problem.objective.has_exact_curvature
        if working.scan and len(self.places) == 2 and not is_rough:  # the scan is then exact
            return moved
        moved = polished(working, moved, held, dispersion, keeps_rank)
        if not is_rough:
            return moved
        # The move may then be for the worse.
        loss = self._true_loss
        may_stay = (ranks(loss, sets, held) == self.places.searchsorted(self.knot)) | self.anywhere
        may_stay[may_stay] = loss.losses(sets[may_stay]) <= loss.losses(moved[may_stay])
        return polished(
            loss, np.where(may_stay[:, None], sets, moved), held, dispersion, keeps_rank
        )


def _whiten_batch(objective: Objective, fit: Fit, columns: Array) -> Array:
    return objective.whiten(columns.reshape(-1, columns.shape[-1]), fit).reshape(columns.shape)
