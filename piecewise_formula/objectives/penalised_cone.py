"""Ridge and lasso for a line that must have a shape.

Both are solved through their duals, which are bounded least squares: a push of at least 0 for each
inequality, and for the lasso a pull within its strength for each change of slope.
"""

from dataclasses import dataclass

import numpy as np
import scipy

from ..arrays import Array, dot, orthonormal, padded
from .cone import face_of, project
from .penalised import Penalised, Shrunk

# Knots in a gap of x can trade places at no cost. This trace of ridge makes the fit unique.
_TIE_BREAKER = 1e-7
# A pull is at its bound if it is within this share of it.
_ROUNDING = 1e-9
# The solver frees or bounds each variable once or twice. This only ends a cycle.
_MOST_STEPS = 20


@dataclass(frozen=True, eq=False)
class PenalisedInCone(Penalised):
    """With the whole `design` and its `response`, as the inequalities bear on the free columns.

    The parameters are the free ones, and then the changes.
    """

    design: Array
    response: Array
    inequalities: Array

    def solve(self, penalty: str, strength: float) -> Shrunk:
        is_change = np.arange(len(self.design)) >= len(self.design) - len(self.columns)
        changes = np.eye(len(self.design))[is_change]
        weight = self.n_rows * strength
        ridge = _TIE_BREAKER**2 * dot(self.columns, self.columns).max(initial=0)
        ridge += weight * (penalty == "ridge")
        augmented = np.hstack([self.design, np.sqrt(ridge) * changes.T])
        response = padded(self.response, len(changes))
        span, mix = orthonormal(augmented)
        if penalty == "ridge" or not weight:
            point, binding = project(span @ response, self.inequalities @ mix.T)
            zero = self.inequalities[binding]
        else:
            point, zero = self._lasso_point(span @ response, mix, changes, weight)

        # On the face, what is held is exactly 0, and the degrees of freedom are those of its fit.
        face = face_of(zero)
        inside, to_face = orthonormal(face @ augmented)
        params = inside @ (point @ span) @ to_face @ face
        df = float(np.sum(inside[:, : len(self.response)] ** 2))
        residual = self.response - params @ self.design
        return Shrunk(params[is_change], df, float(residual @ residual), params[~is_change])

    def _lasso_point(
        self, point: Array, mix: Array, changes: Array, weight: float
    ) -> tuple[Array, Array]:
        """The lasso's solution in an orthonormal span, and the contrasts that are 0 there."""
        rows = np.vstack([changes, self.inequalities])
        normals = rows @ mix.T
        size = np.linalg.norm(point) or 1.0
        lengths = np.sqrt(dot(normals, normals))
        lengths[lengths == 0] = 1
        is_change = np.arange(len(rows)) < len(changes)
        upper = np.where(is_change, weight * lengths / size, np.inf)
        lower = np.where(is_change, -upper, 0)
        units = normals / lengths[:, None]
        pushes = scipy.optimize.lsq_linear(
            units.T,
            -point / size,
            (lower, upper),
            "bvls",
            tol=np.finfo(float).eps,
            max_iter=_MOST_STEPS * len(rows),
        ).x
        is_inside = (pushes > lower * (1 - _ROUNDING)) & (pushes < upper * (1 - _ROUNDING))
        return point + size * pushes @ units, rows[is_inside]
