"""Which places the dynamic programme gets to choose from."""

import numpy as np

from ..arrays import Array, thin
from .constraints import KnotConstraints
from .rows import SortedRows

# For this many places even in rank there is one even in x, for knots where the data are sparse.
_PLACES_PER_EVEN_X = 4
# Places to a gap, where there are few gaps. The polish goes the rest of the way.
_MOST_PER_GAP = 4
# Values on each side of a focus that are all places. Knots around a spike need two.
_BESIDE_FOCUS = 2


def even_places(constraints: KnotConstraints, n_places: int) -> Array:
    """About this many places, even in rank, and closer together toward both edges."""
    edges = np.array(constraints.limits)
    first, last = constraints.values.searchsorted(edges)
    per_gap = min(n_places // (last - first + 1), _MOST_PER_GAP)
    if constraints.candidates is not None:
        even = thin(constraints.usable_candidates, n_places)
    elif per_gap:
        return _at_ranks(
            constraints, np.arange((first - 1) * per_gap, last * per_gap + 1) / per_gap
        )
    else:
        in_rank = _at_ranks(constraints, np.linspace(first, last, n_places).round())
        in_x = np.linspace(*constraints.limits, n_places // _PLACES_PER_EVEN_X)
        even = np.append(in_rank, in_x)
    # A short first or last segment can fit a few odd rows.
    return np.union1d(even, places_around(constraints, edges, (last - first) / n_places))


def places_around(constraints: KnotConstraints, foci: Array, reach: float = 0) -> Array:
    """The values next to each focus, and ever sparser ones out to `reach` values away."""
    n_doublings = int(np.log2(max(reach / _BESIDE_FOCUS, 1)))
    distances = np.append(np.arange(_BESIDE_FOCUS), _BESIDE_FOCUS * 2 ** np.arange(n_doublings + 1))
    ranks = constraints.values.searchsorted(foci)[:, None] + np.append(-distances, distances)
    return _at_ranks(constraints, ranks.ravel())


def spikes(rows: SortedRows, most: int) -> Array:
    """The x of the rows that stand furthest from both neighbours. Knots can gather around one."""
    rise = np.diff(rows.residual)
    height = rise[:-1] * -rise[1:]
    if len(height) <= most:
        return rows.term.x[1:-1]
    return rows.term.x[1 + np.argpartition(height, -most)[-most:]]


def _at_ranks(constraints: KnotConstraints, ranks: Array) -> Array:
    """The allowed places nearest to these positions among the values, which may be fractions."""
    values = constraints.values
    ranks = ranks.clip(0, len(values) - 1)
    low = values[np.floor(ranks).astype(int)]
    high = values[np.ceil(ranks).astype(int)]
    return np.unique(constraints.snap(low + (high - low) * (ranks % 1)))
