"""The best jumps on a grid, where each segment has a regression of its own.

The programme takes a term's multipliers for separate series. That is right for groups, but only
rough for a numeric moderator. After a jump no height is carried over, so here each segment can have
its true loss.
"""

import numpy as np

from ..arrays import Array, orthonormal, thin
from .loss import LeastSquaresLoss

#: The work grows with the cube of the multipliers. More than this are nearly always groups.
MOST_MULTIPLIERS = 5

# The work also grows with the square of the places.
_MOST_PLACES = 250

# This share of a column's whole sum of squares keeps a short segment's regression determined.
_RIDGE = 1e-11


def best_partition(loss: LeastSquaresLoss, reference: Array, places: Array) -> Array:
    """As many knots as the `reference` has, at whose fit the covariates are held."""
    term = loss.term
    places = np.union1d(thin(places, _MOST_PLACES), reference)
    sloped, flat = _segment_losses(loss, reference, places)

    # Edges are the places, between the two ends of the data.
    given = term.basis.knots
    ranks = np.r_[0, term.constraints.ranks(places)[0], len(term.constraints.values)]
    edges = np.r_[-np.inf, places, np.inf]
    sizes = ranks - ranks[:, None]
    sizes[given.searchsorted(edges[:, None], "right") < given.searchsorted(edges)] = 0

    has_slope = term.basis.sloped(len(reference))
    least = np.where(np.isneginf(edges), 0, np.inf)
    starts = []
    for segment in range(len(reference) + 1):
        run = -1 if segment == len(reference) else segment
        totals = least[:, None] + (sloped if segment in has_slope else flat)
        totals[sizes < term.constraints.least_size(run)] = np.inf
        starts.append(totals.argmin(axis=0))
        least = totals.min(axis=0)

    path = [len(edges) - 1]
    for start in reversed(starts[1:]):
        path.append(start[path[-1]])
    return edges[path[:0:-1]] if np.isfinite(least[-1]) else reference


def _segment_losses(loss: LeastSquaresLoss, reference: Array, places: Array) -> Array:
    """From each edge to each later one, with a slope and without: shaped (2, edges, edges)."""
    term = loss.term
    solved = loss.solve(reference[None])
    response = solved.scores[0] + solved.params[0] @ term.columns(reference)
    levels = orthonormal(term.multipliers)[0]
    slopes = levels * (term.x - term.x.mean()) / np.ptp(term.x)
    columns = np.vstack([levels, slopes, response / (np.linalg.norm(response) or 1)])

    splits = np.r_[0, term.x.searchsorted(places, term.constraints.closed), len(term.x)]
    cells = [cell @ cell.T for cell in np.split(columns, splits[:-1], axis=1)]
    running = np.cumsum(cells, axis=0)
    first, last = np.triu_indices(len(splits), 1)
    roots = np.linalg.cholesky(running[last] - running[first] + _RIDGE * np.eye(len(columns)))

    # The root's last row holds what each column explains in turn, and then what is left.
    losses = np.full((2, len(splits), len(splits)), np.inf)
    losses[0, first, last] = roots[:, -1, -1] ** 2
    losses[1, first, last] = np.sum(roots[:, -1, len(levels) :] ** 2, axis=1)
    return losses
