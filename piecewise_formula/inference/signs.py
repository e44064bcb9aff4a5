"""Intervals that stop at 0, where a shape gives a contrast its sign."""

import numpy as np

from ..arrays import Array
from ..objectives.cone import project
from .method import ContrastResult

# An end that is within this share of the other is 0, and so is such a share of a contrast.
_ROUNDING = 1e-9


def within_shape(result: ContrastResult, rows: Array, inequalities: Array) -> ContrastResult:
    """For contrasts with these rows. Those that are sums of inequalities cannot be negative."""
    lower = result.lower.copy()
    upper = result.upper.copy()
    involved = inequalities.any(axis=0)
    for index in np.flatnonzero(rows.any(axis=1) & ~rows[:, ~involved].any(axis=1)):
        row = rows[index, involved] / np.linalg.norm(rows[index])
        for sign, near, far in [(1, lower, upper), (-1, upper, lower)]:
            # The opposite of such a sum projects onto the cone's apex.
            nearest, _ = project(-sign * row, inequalities[:, involved])
            is_sum = np.linalg.norm(nearest) < _ROUNDING
            reach = min(abs(far[index]), abs(result.value[index]) or np.inf)
            if is_sum and sign * near[index] < _ROUNDING * reach:
                near[index] = 0
    return result._replace(lower=lower, upper=upper)
