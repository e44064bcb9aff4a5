"""The best fits with one knot held at some places, wherever a knot could truly be."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from ..arrays import Array, thin
from ..messages import progress
from ..objectives.base import Fit, Objective
from ..search.loss import KnotLoss, LeastSquaresLoss, with_knot
from ..search.polish import polish
from ..search.problem import Problem, SearchedTerm
from ..search.rows import SortedRows
from .batch import Batch, SharedColumns
from .found import FoundKnots

# Rows are merged into cells when there are more than this many.
_MOST_UNMERGED = 400
# The cells are cut at each place that is tried, at this many even places, and at these multiples
# of each knot's standard error, within which the knots that are not held will move.
_EVEN_CUTS = 16
_NEIGHBOUR_CUTS = np.array([-6, -4, -2.5, -1.5, -0.7, 0, 0.7, 1.5, 2.5, 4, 6])
_OTHER_CUTS = np.array([-1.5, 0, 1.5])
# No move of the other knots brings a likelihood ratio this large near a cut-off.
_HOPELESS = 200
# The other knots start near their best places, so that a few steps settle them.
_POLISH_ROUNDS = 3
# Numbers in one batch of columns, which is about 8 MB.
_BATCH = 1_000_000


class HeldFits(NamedTuple):
    """For each place: the set of knots, its loss less that at the centre, and as in `Batch`."""

    places: Array
    sets: Array
    excess: Array
    params: Array
    roots: Array

    def at(self, index: Array) -> "HeldFits":
        return HeldFits(*(part[index] for part in self))


class Whitened(NamedTuple):
    """A term on some rows, the fixed columns there, and what must still be done to its own."""

    term: SearchedTerm
    shared: SharedColumns
    whiten: Callable[[Array], Array]
    rows: SortedRows | None = None


def relaxed(term: SearchedTerm) -> SearchedTerm:
    """The term with only the constraints that bind the truth: its bounds."""
    constraints = term.constraints
    if not term.basis.jump:
        return replace(term, constraints=replace(constraints, min_size=1, candidates=None))
    least = 1 if term.basis.flat else 2  # a line of its own needs two values
    return replace(
        term, constraints=replace(constraints, min_size=least, candidates=constraints.values)
    )


def one_term(found: FoundKnots, index: int) -> tuple[Problem, Array]:
    """The problem for one term, with the others linearised, and its parameters' positions."""
    others = [other for other in range(len(found.knots)) if other != index]
    steps = [found.steps[found.among_found(other)] for other in others]
    positions = [
        found.order[: len(found.problem.fixed)],
        *(found.positions(other).ravel() for other in others),
        *(found.shifts(other) for other in others),
        found.positions(index).ravel(),
        found.shifts(index),
    ]
    return found.problem.only(index, found.knots, *steps), np.concatenate(positions)


class HeldKnots:
    """Fits of the term `index`, around its knots in `found`, whose standard errors are `errors`."""

    def __init__(self, found: FoundKnots, index: int, errors: Array) -> None:
        problem, self.positions = one_term(found, index)
        self.problem = replace(problem, terms=[relaxed(problem.terms[0])])
        self.term = self.problem.terms[0]
        self.found = found
        self.knots = found.knots[index]
        self.places = found.places(index)
        self.changes = found.changes(index)
        self.has_step = found.has_step[found.among_found(index)]
        self.errors = np.nan_to_num(errors)
        is_least_squares = problem.objective.as_least_squares() is not None
        self.by_least_squares = is_least_squares or problem.nearly_quadratic

    @cached_property
    def _rows(self) -> SortedRows:
        return SortedRows.of(self.problem.working_fixed, self.term, *self.found.fit.working())

    @cached_property
    def _true_loss(self) -> KnotLoss:
        return KnotLoss(self.problem, self.found.fit)

    def _merged(self, j: int, places: Array) -> SortedRows:
        """The working problem on few rows. It is exact for a knot at any of the places."""
        if len(self.term.order) <= _MOST_UNMERGED:
            return self._rows
        near = slice(max(j - 1, 0), j + 2)
        cuts = [
            places,
            self.knots,
            thin(self.term.constraints.values, _EVEN_CUTS),
            (self.places[near, None] + self.errors[near, None] * _NEIGHBOUR_CUTS).ravel(),
            (self.places[:, None] + self.errors[:, None] * _OTHER_CUTS).ravel(),
        ]
        if self.term.basis.jump:  # a value on the knot must be free to go to either side
            cuts += [np.nextafter(places, np.inf), np.nextafter(self.knots, np.inf)]
        return self._rows.compress(np.concatenate(cuts))

    def whitened(self, j: int, places: Array) -> Whitened:
        """The problem as ordinary least squares near the centre, for the knot j at these places."""
        if not self.by_least_squares:
            return self._whitened_in_full
        rows = self._merged(j, places)
        shared = SharedColumns(rows.fixed @ rows.span, rows.explained @ rows.span + rows.residual)
        return Whitened(rows.term, shared, np.asarray, rows)

    @cached_property
    def _whitened_in_full(self) -> Whitened:
        objective = self.problem.objective
        fit = self.found.fit
        shared = SharedColumns(
            objective.whiten(self.problem.fixed, fit), objective.whitened_residual(fit)
        )
        return Whitened(self.term, shared, partial(_whiten_batch, objective, fit))

    def fits(self, j: int, places: Array, whitened: Whitened, dispersion: float) -> HeldFits:
        """With the found knot j at each of the places where there is a fit, its own first."""
        places = np.append(self.places[j], places[places != self.places[j]])
        sets = with_knot(self.knots[self.knots != self.places[j]][None], places)
        if len(self.places) > 1:
            rows = whitened.rows or self._merged(j, places)
            sets[1:] = self._settled(LeastSquaresLoss(rows), sets, places, dispersion)[1:]
        allowed = self.term.constraints.allows(sets)
        places = places[allowed]
        sets = sets[allowed]

        size = len(sets) * self.term.width(sets.shape[1]) * len(whitened.term.x)
        batches = np.array_split(np.arange(len(sets)), min(1 + size // _BATCH, len(sets)))
        solved = [self._solve(whitened, sets[some], places[some], dispersion) for some in batches]
        losses, params, roots = (np.concatenate(part) for part in zip(*solved, strict=True))
        if not self.by_least_squares:
            for i, knots in enumerate(progress(sets, "Profiling a knot")):
                fit = self._true_loss.fit(knots) if i else self._fit_at_centre
                losses[i] = fit.loss if fit else np.inf
                params[i, : -len(self.places)] = fit.params if fit else 0
        fits = HeldFits(places, sets, losses - losses[0], params, roots)
        return fits.at(np.isfinite(losses))

    @cached_property
    def _fit_at_centre(self) -> Fit:
        if len(self.found.knots) == 1:
            return self.found.fit
        fit = self.problem.fit([self.knots], self.found.fit)
        if fit is not None:
            return fit
        # The other terms' steps separate the data, so no other place will have a fit either.
        params = np.pad(self.found.params, (0, self.found.n_found))[self.positions]
        return replace(self.found.fit, params=params[: -len(self.places)])

    def _solve(self, whitened: Whitened, sets: Array, held: Array, dispersion: float) -> Batch:
        """The fits, with a step for each found knot that is not held."""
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
            values = term.constraints.values
            lengths = np.diff(sets, prepend=values[0], append=values[-1])
            room = np.minimum(lengths[:, :-1], lengths[:, 1:])[movable].reshape(shape)
        own = whitened.whiten(term.columns(sets))
        return whitened.shared.solve(own, steps, room / np.sqrt(dispersion))

    def _settled(
        self, working: LeastSquaresLoss, sets: Array, held: Array, dispersion: float
    ) -> Array:
        """The sets with the knots that are not held at their best. The first is the centre."""
        least = working.losses(sets[:1])[0]
        if working.scan:
            for side in (-1, 1):
                sets = _with_neighbour_placed(working, sets, held, side)
        near = working.losses(sets) < least + _HOPELESS * dispersion
        sets = sets.copy()
        sets[near] = polish(working, sets[near], held=held[near], rounds=_POLISH_ROUNDS)[0]
        if not self.problem.objective.has_exact_curvature:
            sets[near] = polish(self._true_loss, sets[near], held=held[near], rounds=1)[0]
        return sets


def _whiten_batch(objective: Objective, fit: Fit, columns: Array) -> Array:
    return objective.whiten(columns.reshape(-1, columns.shape[-1]), fit).reshape(columns.shape)


def _with_neighbour_placed(loss: LeastSquaresLoss, sets: Array, held: Array, side: int) -> Array:
    """The sets with the knot to one side of the held one moved to its best place, by the scan."""
    each = np.arange(len(sets))
    position = ((sets < held[:, None]).sum(axis=1) + side).clip(0, sets.shape[1] - 1)
    neighbours = sets[each, position]
    rest = sets[np.arange(sets.shape[1]) != position[:, None]].reshape(len(sets), -1)
    losses, places = loss.insertions(rest)
    moved = np.sort(np.column_stack([rest, places[each, losses.argmin(axis=1)]]), axis=1)
    free = (neighbours != held) & loss.term.movable(neighbours) & np.isfinite(losses.min(axis=1))
    return np.where(free[:, None], moved, sets)
