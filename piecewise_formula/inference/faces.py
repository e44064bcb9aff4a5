"""Intervals over the fits that have a shape.

Around each fit, the cut-off allows an ellipsoid of coefficients, and the shape a cone. A contrast
is furthest out on some face of the cone, and there it is where it would be if that face had no
edges. So each face gives its own ends, and those count that break no other inequality.
"""

import itertools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ..arrays import Array, dot

# The faces of this many inequalities are all tried. The others are the least in doubt, and stay as
# they are at the estimate, but for one at a time.
_MOST_IN_DOUBT = 6
# What is left of a variance below this share of it is rounding.
_ROUNDING = 1e-10


class Face(NamedTuple):
    """In each fit: the `excess` loss of the best point on a face, and the contrasts there.

    The inequalities have some `slack`, in standard errors, and these `covariances` with each
    contrast.
    """

    excess: Array
    values: Array
    variances: Array
    slack: Array
    covariances: Array


class Cone(NamedTuple):
    """In each fit: the inequalities' values, and their and the gradient's share of the root."""

    slack: Array
    normals: Array
    gradient: Array

    def faces(
        self, excess: Array, values: Array, roots: Array, variances: Array, centre: int
    ) -> Iterator[Face]:
        """For contrasts that have these `values` in the fits, and these `roots` of a covariance."""
        errors = np.sqrt(dot(self.normals, self.normals))
        errors[errors == 0] = np.inf
        normals = self.normals / errors[..., None]
        # From here on, all is measured from the best point with no shape.
        pulls = dot(normals, self.gradient[:, None])
        slack = self.slack / errors - pulls
        excess = excess - dot(self.gradient, self.gradient)
        values = values - dot(roots, self.gradient[:, None])

        at_estimate = self.slack[centre] / errors[centre]
        forces = np.linalg.lstsq(normals[centre].T, self.gradient[centre], rcond=None)[0]
        by_doubt = np.argsort(at_estimate + np.abs(forces))
        in_doubt, settled = np.split(by_doubt, [_MOST_IN_DOUBT])
        with_normals = roots @ normals.swapaxes(1, 2)
        among_normals = normals @ normals.swapaxes(1, 2)
        binds = np.abs(forces) > at_estimate
        for face, checked in _faces_to_try(in_doubt, settled, binds):
            inverse = np.linalg.pinv(among_normals[:, face][..., face], _ROUNDING, hermitian=True)
            loadings = with_normals[..., face] @ inverse
            pushes = dot(inverse, slack[:, None, face])
            left = variances - dot(loadings, with_normals[..., face])
            yield Face(
                excess=excess + dot(pushes, slack[:, face]),
                values=values - dot(with_normals[..., face], pushes[:, None]),
                variances=np.where(left > _ROUNDING * variances, left, 0),
                slack=(slack - dot(among_normals[..., face], pushes[:, None]))[:, checked],
                covariances=(with_normals - loadings @ among_normals[:, face])[..., checked],
            )


def _faces_to_try(in_doubt: Array, settled: Array, binds: Array) -> Iterator[tuple[Array, Array]]:
    """The inequalities that bind on each face, and those that its points might break."""
    binding = settled[binds[settled]]
    for chosen in itertools.product([False, True], repeat=len(in_doubt)):
        yield np.append(binding, in_doubt[list(chosen)]), in_doubt
    at_estimate = np.flatnonzero(binds)
    for released in binding:  # or else the interval of what it holds would be that one point
        yield at_estimate[at_estimate != released], np.append(in_doubt, released)
