"""Taking each knot out in turn, and putting it back wherever it does most good."""

import itertools
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..arrays import Array, dot, orthonormal, residualize
from ..basis import Basis
from .loss import KnotLoss, LeastSquaresLoss, best_first, local_minima, with_knot

# Keeps a knot whose columns add nothing from dividing by zero.
_LEAST_LENGTH = 1e-300
# A knot's own place is one local minimum, so this leaves it four others.
_MINIMA_PER_KNOT = 5
#: Places on a grid of refits for each of several knots, and the local minima that are kept.
PLACES_PER_KNOT = 50
_MINIMA_ON_GRID = 3
# By how many values a knot is shifted, and how many of the best shifts are kept.
_SHIFTS = np.array([-13, -8, -5, -3, -2, -1, 0, 1, 2, 4, 7, 12])
_SHIFTS_KEPT = 3
# Two neighbours go to the middle of their own gap, or of one of the three on either side.
_PAIR_SHIFTS = np.arange(-3, 4) - 0.5


class Exchanges(NamedTuple):
    """For each searched knot: the set without it, and that set's loss.

    Then, shaped (knots, places along x), the loss with a knot put back, and that knot.
    """

    bases: Array
    base_losses: Array
    losses: Array
    places: Array

    def sets_below(self, ceiling: float) -> Array:
        """The sets at each knot's best few local minima, if below this loss, best first."""
        minima = [local_minima(losses, _MINIMA_PER_KNOT) for losses in self.losses]
        base = np.repeat(np.arange(len(minima)), [len(some) for some in minima])
        place = np.concatenate(minima)
        losses = self.losses[base, place]
        order = np.argsort(losses, kind="stable")[: np.count_nonzero(losses < ceiling)]
        sets = np.column_stack([self.bases[base], self.places[base, place]])
        return np.sort(sets[order], axis=1)


def without_each(loss: KnotLoss, knots: Array) -> Array:
    """The knots less each searched one in turn."""
    searched = np.flatnonzero(loss.term.movable(knots))
    others = np.arange(len(knots)) != searched[:, None]
    return np.broadcast_to(knots, others.shape)[others].reshape(len(searched), len(knots) - 1)


def exchanges_on_grid(loss: KnotLoss, knots: Array, n_fits: int) -> Exchanges:
    """Exchanges for any loss, by about this many fits in all."""
    bases = without_each(loss, knots)
    losses, places = loss.insertions(bases, max(n_fits // len(bases), 1))
    return Exchanges(bases, loss.losses(bases), losses, places)


def insertions_on_grid(loss: KnotLoss, base: Array) -> Array:
    """The base with one more knot, at the best few local minima of a grid of refits."""
    losses, places = loss.insertions(base[None], min(loss.grid, PLACES_PER_KNOT))
    return with_knot(base[None], places[0, local_minima(losses[0], _MINIMA_ON_GRID)])


def best_shifts(loss: KnotLoss, knots: Array) -> tuple[Array, Array]:
    """The best few sets with one knot moved by a few values, and their losses.

    This finds the shallow minima that a grid steps over.
    """
    shifted = []
    for base, knot in zip(without_each(loss, knots), knots[loss.term.movable(knots)], strict=True):
        index = (loss.places.searchsorted(knot) + _SHIFTS).clip(0, len(loss.places) - 1)
        shifted.append(with_knot(base[None], loss.places[np.unique(index)]))
    sets = np.vstack(shifted)
    losses = loss.losses(sets)
    best = np.argsort(losses)[:_SHIFTS_KEPT]
    return sets[best], losses[best]


def best_pair_shifts(loss: KnotLoss, knots: Array) -> Array:
    """Sets with two neighbours moved into nearby gaps together, best first."""
    places = loss.places
    shifts = np.array(list(itertools.product(_PAIR_SHIFTS, repeat=2)))
    shifted = []
    for pair in itertools.pairwise(np.flatnonzero(loss.term.movable(knots))):
        moved = np.tile(knots, (len(shifts), 1))
        ranks = places.searchsorted(knots[list(pair)]) + shifts
        moved[:, pair] = np.interp(ranks, np.arange(len(places)), places)
        shifted.append(np.sort(moved))
    sets = np.vstack(shifted)
    return sets[best_first(loss.losses(sets))]


def exchanges_by_scan(loss: LeastSquaresLoss, knots: Array, loose: bool = False) -> Exchanges:
    """Every exchange, exactly, for the price of one fit and one pass of the scan.

    If `loose`, the line may jump at the knots that stay. That is, to first order, as if they moved
    too, so it finds an exchange that pays only once the neighbours have followed.
    """
    assert loss.scan is not None
    term = loss.term
    if loose:
        term = replace(term, basis=replace(term.basis, jump=True))
    span, mix = orthonormal(residualize(term.columns(knots), loss.rows.span))
    response = span @ loss.rows.residual
    residual = loss.rows.residual - response @ span
    contrasts = _contrasts(term.basis, len(knots))[term.movable(knots)]
    freed = _orthonormal_rows(contrasts @ mix.T)
    base_losses = residual @ residual + ((freed @ response) ** 2).sum(axis=1)

    gains, places = loss.scan.exchanges(span, residual, freed, response, loss.term.basis.jump)
    bases = without_each(loss, knots)
    losses = np.subtract(base_losses[:, None], gains, out=gains)
    losses[term.constraints.blocked(bases, loss.gaps.rank)] = np.inf
    return Exchanges(bases, base_losses, losses, places)


def _contrasts(basis: Basis, n_knots: int) -> Array:
    """For each knot, the contrasts that are zero without it: its change of slope and any step."""
    changes = np.diff(basis.slopes(n_knots), axis=0)
    if not basis.jump:
        return changes[:, None]
    steps = np.diff(basis.steps(n_knots), axis=0)
    return np.stack([changes, steps], axis=1)


def _orthonormal_rows(vectors: Array) -> Array:
    """Gram-Schmidt on each knot's one or two vectors, in place."""
    for i in range(vectors.shape[1]):
        vector = vectors[:, i]
        for earlier in vectors[:, :i].swapaxes(0, 1):
            vector -= dot(vector, earlier)[:, None] * earlier
        vector /= np.sqrt(dot(vector, vector) + _LEAST_LENGTH)[:, None]
    return vectors
