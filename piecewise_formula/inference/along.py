"""Contrasts in the fits of a trace, and how far each can go inside a cut-off."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..arrays import Array, dot, padded
from .contrasts import Contrasts
from .faces import Cone, Face
from .linearised import Linearised
from .trace import Trace

# A fit at which a contrast has this many times its usual variance sets no bound on it.
_UNBOUNDED = 1e8
# Less than this share of a standard error is rounding.
_ROUNDING = 1e-7
# The step of a numerical derivative, in standard errors at unit dispersion.
_STEP = 1e-4


class Extent(NamedTuple):
    """The ends of each contrast, and the least likelihood ratio at which it reaches zero."""

    lower: Array
    upper: Array
    to_zero: Array


@dataclass(frozen=True, eq=False)
class Along:
    """The contrasts at `which` in some `fits`, with their variances at unit dispersion.

    They have their `usual` variances at the centre.
    """

    which: Array
    fits: Face
    usual: Array
    inflation: float
    #: For each fit and contrast, whether it is known to set no bound.
    unbounded: Array | bool = False

    def extent(self, scales: Array, factors: Array, cutoff: Array, signs: Array) -> Extent:
        """Over all the fits. Losses count per `scales`, and variances also times the `factors`."""
        fits = self.fits
        ratios = fits.excess[:, None] / scales
        variances = fits.variances * factors * scales
        margins = np.sqrt(np.where(ratios <= cutoff, cutoff - ratios, np.nan) * variances)
        moves = np.array([-margins, margins])
        ends = np.where(self._keeps_shape(moves, scales), fits.values + moves, np.nan)
        outward = np.array([-np.inf, np.inf])[:, None, None]
        unbounded = self.unbounded | (fits.variances > _UNBOUNDED * self.usual) & (self.usual > 0)
        ends = np.where(unbounded & (np.sign(ends) == np.sign(outward)), outward, ends)

        # The interval holds zero as soon as some fit inside it is at zero, or beyond.
        short = np.maximum(fits.values * signs, 0)
        short[short <= _ROUNDING * np.sqrt(self.usual * scales)] = 0
        with np.errstate(divide="ignore"):
            extra = np.divide(short**2, variances, out=np.zeros_like(short), where=short > 0)
        to_zero = np.where(self._keeps_shape(-signs * short, scales), ratios + extra, np.inf)
        return Extent(np.fmin.reduce(ends[0]), np.fmax.reduce(ends[1]), to_zero.min(axis=0))

    def _keeps_shape(self, moves: Array, scales: Array) -> Array | bool:
        """Whether each contrast can move so far, by the cheapest way, and break no inequality."""
        fits = self.fits
        if not fits.slack.size:
            return True
        steps = moves / np.where(fits.variances > 0, fits.variances, np.inf)
        slack = fits.slack[:, None] + steps[..., None] * fits.covariances
        return np.asarray((slack >= -_ROUNDING * np.sqrt(scales)[:, None]).all(axis=-1))


class TraceReader:
    """Reads some contrasts, which have these `rows` in the model at the centre."""

    def __init__(self, centre: Linearised, contrasts: Contrasts, rows: Array) -> None:
        self.centre = centre
        self.found = centre.found
        self.contrasts = contrasts
        self.rows = rows
        self.params = padded(self.found.params, self.found.n_found)
        self.constants = np.broadcast_to(contrasts.constants, len(rows))

    def at_centre(self, which: Array) -> Iterator[Along]:
        found = self.found
        rows = self.rows[which]
        values = (rows @ self.params + self.constants[which])[None]
        root = self.centre.unit_root
        roots = (rows @ root.T)[None]
        cone = None
        if found.problem.has_shape:
            scores = found.design() @ (found.fit.weights * found.fit.residual)
            gradient = -root[:, : len(scores)] @ scores
            rows = found.inequalities
            cone = Cone((rows @ self.params)[None], (rows @ root.T)[None], gradient[None])
        return _on_faces(which, np.zeros(1), values, roots, dot(roots, roots), cone, 0, 1.0)

    def along(self, term: int, trace: Trace, which: Array) -> Iterator[Along]:
        fits = trace.fits
        rows, constants, variances = self._within(trace, self._moved(term, fits.sets, which))
        values = (rows @ fits.params[..., None])[..., 0] + constants + self.constants[which]
        own, shared = _roots(trace, rows)
        if self.contrasts.remainders:
            remainders, slopes = self._remainders(term, trace)
            values += remainders[:, which]
            own += slopes[:, which]
        variances = np.maximum(variances + dot(own, own) + dot(shared, shared), 0)
        cone = None
        if self.found.problem.terms[term].basis.shape:
            normals = self.found.inequalities
            normals = normals[normals[:, self.found.positions(term).ravel()].any(axis=1)]
            normals = normals[None, :, trace.positions]
            # The shape bears on the term's own columns alone, so the shared root has no part in it.
            gradient = dot(fits.roots, fits.gradients[:, None])
            cone = Cone(dot(normals, fits.params[:, None]), _roots(trace, normals)[0], gradient)
        excess = fits.excess - trace.least
        return _on_faces(which, excess, values, own, variances, cone, trace.centre, trace.inflation)

    def _moved(self, term: int, sets: Array, which: Array) -> Array:
        """The rows at each set, shaped (sets or 1, contrasts, parameters)."""
        parts = [part for part in self.contrasts.moving if part.term == term]
        rows = np.tile(self.rows[which], (len(sets) if parts else 1, 1, 1))
        for part in parts:
            changes = part.rows(np.vstack([self.found.knots[term], sets]), which)
            rows[..., part.positions] += changes[1:] - changes[0]
        return rows

    def _within(self, trace: Trace, rows: Array) -> tuple[Array, Array | float, Array | float]:
        """The rows on the trace's own parameters, and what any others add to value and variance.

        The other levels of by= follow the fixed columns that they share with this one.
        """
        inside = rows[..., trace.positions]
        outside = rows[0].copy()
        outside[:, trace.positions] = 0
        if not outside.any():
            return inside, 0.0, 0.0
        fixed = trace.positions[: trace.shared_root.shape[1]]
        among = np.flatnonzero(~np.isin(fixed, trace.private))
        loadings, left = self.centre.regression(outside, fixed[among])
        # What is left has nothing to do with this level, but for a constant that the loss absorbs.
        of_private = rows[0][:, trace.private] @ self.centre.unit_root.T[trace.private]
        inside[..., among] += loadings
        constants = outside @ self.params - loadings @ self.params[fixed[among]]
        return inside, constants, dot(left, left + 2 * of_private)

    def _remainders(self, term: int, trace: Trace) -> tuple[Array, Array]:
        """Their sum in each of the trace's fits, and its slope along each of that fit's roots."""
        fits = trace.fits
        knots = [np.tile(own, (len(fits.sets), 1)) for own in self.found.knots]
        knots[term] = fits.sets

        def moved_by(change: Array | float) -> Array:
            params = np.tile(self.params, (len(fits.sets), 1))
            params[:, trace.positions] = fits.params + change
            coefficients = params[:, : len(self.found.params)]
            return np.sum([one(knots, coefficients) for one in self.contrasts.remainders], axis=0)

        in_fits = moved_by(0.0)
        roots = fits.roots.swapaxes(0, 1)
        moved = [moved_by(_STEP * root) if root.any() else in_fits for root in roots]
        return in_fits, (np.stack(moved, axis=-1) - in_fits[..., None]) / _STEP


def _roots(trace: Trace, rows: Array) -> tuple[Array, Array]:
    """The contrasts' share of each fit's own root of the covariance, and of the shared one."""
    on_fixed = rows[..., : trace.shared_root.shape[1]]
    if (on_fixed == on_fixed[:1]).all():  # as nearly always, which saves a product for each fit
        on_fixed = on_fixed[:1]
    return rows @ trace.fits.roots.swapaxes(1, 2), on_fixed @ trace.shared_root.T


def _on_faces(
    which: Array,
    excess: Array,
    values: Array,
    roots: Array,
    variances: Array,
    cone: Cone | None,
    centre: int,
    inflation: float,
) -> Iterator[Along]:
    """The contrasts as they are, or under a shape on each face of its cone."""
    faces: Iterable[Face] = [Face(excess, values, variances, np.empty(0), np.empty(0))]
    if cone is not None and cone.slack.size:
        faces = cone.faces(excess, values, roots, variances, centre)
    return (Along(which, face, variances[centre], inflation) for face in faces)
