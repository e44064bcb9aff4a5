"""Moving knots by their loss alone, where the objective itself moves with them.

The polish follows the fitted mean. With random slopes a knot also shifts the covariance, so the
polish stops short of the minimum.
"""

import numpy as np
import scipy

from ..arrays import Array
from .loss import KnotLoss

# A knot slides by up to this share of the distance to its neighbours, and settles to this share.
_REACH = 0.2
_PRECISION = 1e-4
# Knots pull on each other so little that a second round settles them.
_ROUNDS = 2


def slide(loss: KnotLoss, knots: Array) -> Array:
    """The knots, each moved in turn to the nearby minimum of the loss, by Brent's method."""
    constraints = loss.term.constraints
    movable = np.flatnonzero(loss.term.movable(knots))
    if constraints.candidates is not None:
        return knots

    def moved(j: int, place: float) -> Array:
        return np.where(np.arange(len(knots)) == j, place, knots)

    for j in np.tile(movable, min(len(movable), _ROUNDS)).tolist():
        before, knot, after = np.r_[loss.values[0], knots, loss.values[-1]][j : j + 3]
        bounds = knot + _REACH * (np.array([before, after]) - knot)
        with np.errstate(invalid="ignore"):  # a set that is not allowed has an infinite loss
            best = scipy.optimize.minimize_scalar(
                lambda place, j=j: loss.losses(moved(j, place)[None])[0],
                bounds=bounds.clip(*constraints.limits),
                options={"xatol": _PRECISION * (after - before)},
            )
        if best.fun < loss.losses(knots[None])[0]:
            knots = moved(j, best.x)
    return knots
