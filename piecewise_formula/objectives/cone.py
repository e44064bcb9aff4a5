"""The best fit whose parameters keep some contrasts at 0 or above.

Those parameters form a cone, and the best lie on one of its *faces*, where some of the contrasts
are exactly 0. In least squares, one non-negative regression says which (Lawson and Hanson 1974).
Any other loss repeats that on its working problem, until the face stays the same.
"""

from dataclasses import replace

import numpy as np
import scipy

from ..arrays import Array, dot, null_space, orthonormal
from .base import Fit, Objective

# Faces settle in two or three rounds. This only ends a cycle.
_MAX_ROUNDS = 20
# A contrast that is below 0 by this share of its terms is 0.
_ROUNDING = 1e-10


def project(point: Array, normals: Array) -> tuple[Array, Array]:
    """The nearest point at which `normals @ point` is nowhere negative, and which of those bind.

    Both may have leading axes, for a batch.
    """
    lengths = np.sqrt(dot(normals, normals))
    units = normals / np.where(lengths > 0, lengths, 1)[..., None]
    pushes = np.empty(lengths.shape)
    for each in np.ndindex(point.shape[:-1]):
        pushes[each] = scipy.optimize.nnls(units[each].T, -point[each])[0]
    return point + (pushes[..., None, :] @ units)[..., 0, :], pushes > 0


def face_of(binding: Array) -> Array:
    """The directions in the parameters that keep these contrasts at 0, one per row."""
    involved = np.asarray(binding.any(axis=0))
    free = null_space(binding[:, involved].T)
    directions = np.zeros((len(free), len(involved)))
    directions[:, involved] = free
    return np.vstack([np.eye(len(involved))[~involved], directions])


def fit_in_cone(
    objective: Objective, design: Array, inequalities: Array, start: Fit | None
) -> Fit | None:
    """The best fit at which no `inequalities @ params` is negative."""

    def on_face(binding: Array, near: Fit | None) -> Fit | None:
        if not binding.any():
            return objective.fit(design, near)
        face = face_of(inequalities[binding])
        fit = objective.fit(face @ design, near)
        return fit and replace(
            fit, params=fit.params @ face, cov=face.T @ fit.cov @ face, face=face
        )

    def broken(fit: Fit) -> Array:
        return inequalities @ fit.params < -_ROUNDING * np.abs(inequalities) @ np.abs(fit.params)

    if not len(inequalities):
        return objective.fit(design, start)
    # The free model may separate where the shaped one does not, so the first guess holds all it
    # can.
    fit = start or on_face(np.ones(len(inequalities), bool), None)
    tried: dict[bytes, Fit | None] = {}
    while fit and len(tried) < _MAX_ROUNDS:
        span, mix = orthonormal(objective.whiten(design, fit))
        response = objective.whiten(fit.predictor[None], fit)[0] + objective.whitened_residual(fit)
        _, binding = project(span @ response, inequalities @ mix.T)
        if binding.tobytes() in tried:
            break
        key = binding.tobytes()
        fit = on_face(binding, fit)
        while fit and (broken(fit) & ~binding).any():  # the working problem was not near enough
            binding = binding | broken(fit)
            fit = on_face(binding, fit)
        tried[key] = fit
        if objective.as_least_squares():  # it is its own working problem
            break
    return fit and min(filter(None, tried.values()), key=lambda one: one.loss)
