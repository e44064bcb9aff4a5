"""Placing two knots together where the errors are correlated.

The working problem has a weight per row, so it misjudges the curvature that a mixed model or a
known covariance gives. On whitened columns the curvature is right. Running sums no longer apply,
but one matrix of inner products serves for every pair of places on a grid.
"""

import itertools

import numpy as np

from ..arrays import Array, dot, orthonormal, residualize, thin
from ..objectives.base import Fit
from .loss import KnotLoss, local_minima, with_knot

# The grid has this many places, or as many as make this many entries in their columns.
_MOST_PLACES = 150
_MOST_ENTRIES = 3_000_000
# Pairs of knots that are further apart than this in the order seldom need to move together.
_MOST_APART = 2
# The local minima that each pair of knots contributes.
_MINIMA_PER_PAIR = 3
# Two columns that leave less than this share of their squared area are one.
_COLLINEAR = 1e-9


def whitened_pairs(loss: KnotLoss, knots: Array, fit: Fit) -> Array:
    """Sets with two knots placed anew, best first by the expansion about the fit at `knots`.

    One more knot must add one column to the model, wherever it lies.
    """
    term = loss.term
    objective = loss.problem.objective
    constraints = term.constraints
    places = thin(loss.places, min(_MOST_PLACES, max(_MOST_ENTRIES // len(term.x), loss.grid)))
    hinges = objective.whiten(term.columns(places[:, None])[:, -1], fit)
    response = objective.whiten(fit.predictor[None], fit)[0] + objective.whitened_residual(fit)
    least_rank, most_rank = constraints.ranks(places)
    too_close = most_rank - least_rank[:, None] < constraints.min_size

    sets, losses = [], []
    searched = np.flatnonzero(term.movable(knots))
    for first, second in itertools.combinations(range(len(searched)), 2):
        if second - first > _MOST_APART:
            continue
        base = np.delete(knots, searched[[first, second]])
        span, _ = orthonormal(objective.whiten(loss.problem.design([base]), fit))
        residual = residualize(response, span)
        by_pair = residual @ residual - _pair_gains(residualize(hinges, span), residual)
        no_room = ~constraints.allows(with_knot(base[None], places))
        by_pair[too_close | no_room | no_room[:, None]] = np.inf
        for left in local_minima(by_pair.min(axis=1), _MINIMA_PER_PAIR):
            right = by_pair[left].argmin()
            sets.append(np.sort(np.append(base, places[[left, right]])))
            losses.append(by_pair[left, right])
    return np.reshape(sets, (len(sets), len(knots)))[np.argsort(losses)]


def _pair_gains(columns: Array, residual: Array) -> Array:
    """What each two of the columns explain together."""
    gram = columns @ columns.T
    squares = dot(columns, columns)
    scores = columns @ residual
    areas = np.outer(squares, squares)
    determinant = areas - gram**2
    crossed = np.outer(scores**2, squares)
    explained = crossed + crossed.T - 2 * np.outer(scores, scores) * gram
    return explained / np.where(determinant > _COLLINEAR * areas, determinant, np.inf)
