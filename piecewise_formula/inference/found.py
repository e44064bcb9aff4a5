"""A model at its found knots, each of which is one more parameter."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..arrays import Array, independent_columns, padded
from ..objectives.base import Fit
from ..search.parts import Parts
from ..search.problem import Problem
from .contrasts import Contrasts

# The step of a numerical derivative, as a share of the range of x. Contrasts are piecewise linear
# in a knot, so it only has to be clear of rounding.
_DIFFERENCE_STEP = 1e-7


def fit_at(problem: Problem, knots: Sequence[Array]) -> Fit:
    """The fit at knots that a search has chosen."""
    fit = problem.fit(knots)
    if fit is None:
        raise ValueError("The model does not converge at its knots; check it for separation.")
    return fit


@dataclass(frozen=True, eq=False)
class FoundKnots:
    """A problem with the `knots` of each term, given ones too, and the model's `params` there.

    Parameters are in the model's order, in which the problem's columns stand at `order`. After
    them come the shifts, one per found knot. With no terms, this is a model whose knots are known.
    """

    problem: Problem
    knots: Sequence[Array]
    order: Array
    params: Array
    known_fit: Fit | None = None

    @classmethod
    def at(cls, problem: Problem, knots: Sequence[Array]) -> FoundKnots:
        """A problem that stands for no model of statsmodels, and so keeps its own order."""
        fit = fit_at(problem, knots)
        return cls(problem, knots, np.arange(len(fit.params)), fit.params, fit)

    @cached_property
    def fit(self) -> Fit:
        """The objective's own fit, with its parameters in the problem's order."""
        return self.known_fit or fit_at(self.problem, self.knots)

    @cached_property
    def movable(self) -> list[Array]:
        """For each term, which of its knots were found."""
        return [term.movable(own) for term, own in zip(self.problem.terms, self.knots, strict=True)]

    @cached_property
    def counts(self) -> list[int]:
        return [int(movable.sum()) for movable in self.movable]

    @property
    def n_found(self) -> int:
        return sum(self.counts)

    def places(self, term: int) -> Array:
        """A term's found knots."""
        return self.knots[term][self.movable[term]]

    def positions(self, term: int) -> Array:
        """Where a term's columns are among the parameters, shaped (columns, multipliers)."""
        start, stop = self._starts[term : term + 2]
        return self.order[start:stop].reshape(-1, len(self.problem.terms[term].multipliers))

    @cached_property
    def _starts(self) -> Array:
        """Where each term's columns start, in the problem's order."""
        terms = self.problem.terms
        widths = [one.width(len(own)) for one, own in zip(terms, self.knots, strict=True)]
        return np.cumsum([len(self.problem.fixed), *widths])

    @cached_property
    def parts(self) -> Parts:
        """Each term's problem, with the others held."""
        return Parts(self.problem, self.knots, fit=self.known_fit)

    @cached_property
    def linearised_parts(self) -> Parts:
        """Each term's problem, with the others' knots linearised."""
        steps = np.split(self.steps, np.cumsum(self.counts)[:-1])
        return Parts(self.problem, self.knots, steps, self.known_fit)

    def found_in(self, term: int, sets: Array) -> Array:
        """The found knots in each of a batch of a term's sets."""
        return sets[self.problem.terms[term].movable(sets)].reshape(len(sets), -1)

    def among_found(self, term: int) -> Array:
        """Where a term's found knots are among those of all terms."""
        return sum(self.counts[:term]) + np.arange(self.counts[term])

    def shifts(self, term: int) -> Array:
        """Where a term's shifts are among the parameters."""
        return len(self.params) + self.among_found(term)

    def jumps(self, term: int) -> Array:
        """Where a term's found jumps are among the parameters, shaped (knots, multipliers)."""
        return self.positions(term)[-len(self.knots[term]) :][self.movable[term]]

    def changes(self, term: int) -> Array:
        """The changes of slope at a term's found knots, shaped (knots, multipliers)."""
        own = self.params[self.positions(term).ravel()]
        return self.problem.terms[term].changes(own, len(self.knots[term]))[self.movable[term]]

    def _splits(self, term: int) -> Array:
        return self.problem.terms[term].splits(self.knots[term])[self.movable[term]]

    @cached_property
    def held(self) -> Array:
        """Which of the model's parameters and shifts a shape holds at 0."""
        held = np.zeros(len(self.params) + self.n_found, bool)
        if self.problem.has_shape and self.fit.face is not None:
            held[self.order] = ~self.fit.face.any(axis=0)
        return held

    @cached_property
    def inequalities(self) -> Array:
        """The contrasts that shapes keep at 0 or above, on the model's parameters and shifts."""
        rows = self.problem.inequalities(self.knots)[:, np.argsort(self.order)]
        return padded(rows, self.n_found)

    def design(self) -> Array:
        """The model's columns, in its own order."""
        return self.problem.design(self.knots)[np.argsort(self.order)]

    @cached_property
    def steps(self) -> Array:
        """The column of each shift. It is zero for a knot that has no derivative to speak of.

        That is so for a jump, and beside a step that the model already has in the same gap.
        """
        steps = np.zeros((self.n_found, self.problem.fixed.shape[1]))
        for index, term in enumerate(self.problem.terms):
            if self.counts[index] and not term.basis.jump:
                own = self.among_found(index)
                steps[own] = term.derivatives(self._splits(index), self.changes(index))
        if steps.any():
            both = np.vstack([self.problem.design(self.knots), steps])
            steps[~independent_columns(self.problem.objective.identifying(both))[-len(steps) :]] = 0
        return steps

    def linearised_design(self) -> Array:
        """The model's columns, and then the steps."""
        return np.vstack([self.design(), self.steps])

    @cached_property
    def has_step(self) -> Array:
        """Which shifts have a column."""
        return np.asarray(self.steps.any(axis=1))

    def knot_rows(self) -> Array:
        """For each found knot, a contrast that is as uncertain as its place: its shift or jump."""
        rows = np.eye(self.n_found, len(self.params) + self.n_found, len(self.params))
        for index, term in enumerate(self.problem.terms):
            if term.basis.jump and self.counts[index]:
                rows[self.among_found(index), self.jumps(index)[:, 0]] = 1
        return rows

    def linearised(self, contrasts: Contrasts, reach: Array | None = None) -> Array:
        """The contrasts' rows in the linearised design.

        A derivative steps at a knot. With a `reach` for each shift, a secant takes its place.
        """
        rows = contrasts.rows_at(self.knots)
        rows = padded(rows, self.n_found)
        for part in contrasts.moving:
            own = self.shifts(part.term) - len(self.params)
            if not self.has_step[own].any():
                continue
            low, high = self._ends(part.term, None if reach is None else reach[own])
            sets = np.vstack([self._moved(part.term, high), self._moved(part.term, low)])
            at_high, at_low = part.values(sets, self.params).reshape(2, len(own), -1)
            rates = (at_high - at_low).T / (high - low)
            rows[:, self.shifts(part.term)] += rates * self.has_step[own]
        return rows

    def _ends(self, term: int, reach: Array | None) -> tuple[Array, Array]:
        """Between which places each found knot's difference quotient is taken."""
        values = self.problem.terms[term].constraints.values
        places = self.places(term)
        step = np.maximum(_DIFFERENCE_STEP * (values[-1] - values[0]), np.spacing(np.abs(places)))
        if reach is None:  # the side must be that of the step column
            backward = self._splits(term) < places
            return places - step * backward, places + step * ~backward
        lengths = np.diff(np.r_[values[0], self.knots[term], values[-1]])
        room = np.minimum(lengths[:-1], lengths[1:])[self.movable[term]]
        reach = np.maximum(np.fmin(reach, room), step)
        return places - reach, places + reach

    def _moved(self, term: int, places: Array) -> Array:
        """A set for each found knot, in which it alone is at its new place."""
        sets = np.tile(self.knots[term], (len(places), 1))
        sets[np.arange(len(places)), np.flatnonzero(self.movable[term])] = places
        return sets
