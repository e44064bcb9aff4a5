"""Differences of totals, like cases averted, which are not linear in the parameters.

The logarithm of a total is nearly a contrast. So an end of the interval is first found in the
ellipsoid of those logarithms that the covariance gives. The tangent there is a true contrast, and
the fit's own interval method says how far that can go.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import reduce
from operator import add

import numpy as np

from ..arrays import Array, dot
from .contrasts import Contrasts
from .estimate import critical
from .method import ContrastResult, IntervalMethod, Wald

# Each round halves the distance to the end, so this many leave six digits.
_ROUNDS = 20
# A total that could be e to this power times larger has no useful bound, and would overflow.
_FURTHEST = 30


class Totals:
    """Sums of totals with these `signs`. Each total is given by its `logs`, one for each sum."""

    def __init__(
        self, logs: Sequence[Contrasts], signs: Sequence[int], method: IntervalMethod, wald: Wald
    ) -> None:
        self.logs = logs
        self.signs = np.array(signs)
        self.method = method
        rows = np.stack([wald.rows(one) for one in logs], axis=1)
        constants = [np.broadcast_to(one.constants, len(rows)) for one in logs]
        self.centre = wald.estimate.values(rows) + np.transpose(constants)
        self.cov = rows @ method.estimate.cov @ rows.swapaxes(1, 2)

    def result(self, alpha: float) -> ContrastResult:
        reach = critical(alpha, self.method.estimate.df)
        at_centre, at_lower, at_upper = (
            self.method.contrasts(self._tangent(point), alpha)
            for point in (self.centre, self._extreme(-reach), self._extreme(reach))
        )
        pvalue = at_centre.pvalue
        if len(self.logs) == 2:  # then the sum is zero just where the logarithms are equal
            pvalue = self.method.contrasts(self.logs[0] - self.logs[1], alpha).pvalue
        return at_centre._replace(
            pvalue=pvalue,
            lower=np.minimum(at_lower.lower, at_centre.value),
            upper=np.maximum(at_upper.upper, at_centre.value),
        )

    def _tangent(self, point: Array) -> Contrasts:
        """The contrast that agrees with each sum, and with its slope, at these logarithms."""
        slopes = self.signs * np.exp(point)
        tangent = reduce(add, map(Contrasts.times, self.logs, slopes.T, strict=True))
        return replace(tangent, constants=tangent.constants + dot(slopes, 1 - point))

    def _extreme(self, reach: Array) -> Array:
        """The logarithms, this many standard errors out, at which each sum is furthest."""
        point = self.centre
        for _ in range(_ROUNDS):
            slopes = self.signs * np.exp(point)
            pull = dot(self.cov, slopes[:, None])
            variance = dot(pull, slopes)[:, None]
            step = reach * pull / np.sqrt(np.where(variance > 0, variance, np.inf))
            point = (point + self.centre + step.clip(-_FURTHEST, _FURTHEST)) / 2
        return point
