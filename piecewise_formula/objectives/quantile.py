"""The check loss of quantile regression, solved exactly by the simplex method.

Some best line passes through as many rows as it has coefficients: its *vertex*. Each other row has
the *rank score* q if it is above the line, or q - 1. The vertex is the best if its own rows can
balance those with scores in between. If one cannot, the line turns about the others, away from
that row, for as long as the loss falls. The row that it then meets takes the free place. Between
neighbouring knots, that takes only a few turns.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import scipy
lazy from statsmodels.regression.quantile_regression import hall_sheather

from ..arrays import Array, dot, orthonormal, padded
from .base import Fit, Objective, WeightedResponse, is_small

# Ties could make the turns cycle. They are broken by noise of this share of a typical residual.
_TIE_BREAKER = 1e-9
# Where q times a number of rows is whole, many lines are best, and rounding would choose. The
# quantile is lowered by this share, so that the lowest of them is.
_LOWERING = 1e-7
# A rank score may be outside its range by this much, which is rounding.
_TOLERANCE = 1e-9
# The first vertex prefers rows near the start, but by no more than this factor, which keeps it
# far from singular.
_MOST_PREFERENCE = 1e4
# A cold start takes about five turns for each coefficient. This only ends a cycle.
_MOST_TURNS_EACH = 200
# An anchor's parabola becomes a polygon with corners this many standard errors apart, out to 4 on
# each side. That is within a likelihood ratio of 0.02. One is at the anchor itself, as on a flat
# bottom rounding would choose the fit.
_CORNER_SPACING = 0.25
_CORNERS = _CORNER_SPACING * np.arange(-16, 17)


@dataclass(frozen=True, eq=False)
class CheckLoss(Objective):
    """The loss of the quantile `q`.

    The working residuals are the rank scores times the *sparsity*: one over the density of the
    errors at the quantile.
    """

    y: Array
    q: float

    has_exact_curvature = False

    @cached_property
    def _noise(self) -> Array:
        """It goes by the rank of y, so that the order of the rows has next to no say."""
        noise = np.empty(len(self.y))
        noise[np.argsort(self.y)] = np.random.default_rng(0).uniform(-1, 1, len(self.y))
        return _TIE_BREAKER * noise

    def fit(self, design: Array, start: Fit | None = None) -> Fit | None:
        span, mix = orthonormal(design)
        ordinary = span @ self.y
        centred = self.y - ordinary @ span  # a large mean would take the residuals' digits
        size = np.abs(centred).mean() or 1.0
        near = centred if start is None else self.y - start.predictor
        preference = 1 / (np.abs(near) + size / _MOST_PREFERENCE)
        first = np.arange(0)
        if len(span):
            first = scipy.linalg.qr(span * preference, mode="r", pivoting=True, check_finite=False)[
                1
            ]
        solved = self._turned(span, centred + size * self._noise, first[: len(span)])
        if solved is None:
            return None

        vertex, scores = solved
        params = ordinary + np.linalg.solve(span[:, vertex].T, centred[vertex])
        predictor = params @ span
        errors = self.y - predictor
        sparsity = self._sparsity(np.delete(errors, vertex[: len(errors) - 2])) or size
        weights = np.full(len(errors), 0.5 / sparsity)
        cov = 2 * sparsity * mix.T @ mix
        loss = float(self.losses_at(predictor).sum())
        return Fit(loss, params @ mix, cov, predictor, scores * sparsity, weights)

    def _turned(self, span: Array, y: Array, vertex: Array) -> tuple[Array, Array] | None:
        """The best vertex, from this one, and every row's rank score there."""
        q = self.q * (1 - _LOWERING)
        for _ in range(_MOST_TURNS_EACH * len(span) + 1):
            # Row j of `turns` raises the line by 1 at the vertex's row j, and holds it at the rest.
            turns = np.linalg.inv(span[:, vertex])
            errors = y - y[vertex] @ turns @ span
            scores = q - (errors < 0)
            scores[vertex] = 0
            balancing = -turns @ (span @ scores)
            falls = np.maximum(balancing - q, q - 1 - balancing)
            if (falls <= _TOLERANCE).all():
                scores[vertex] = balancing
                return vertex, scores

            leaving = np.argmax(falls / np.sqrt(dot(turns, turns)))  # the steepest edge
            rise = -np.sign(balancing[leaving]) * turns[leaving] @ span
            rise[vertex] = 0
            ahead = np.flatnonzero(errors * rise > 0)
            met = ahead[np.argsort(errors[ahead] / rise[ahead])]
            # Each row that the line passes slows the fall of the loss by its own rate of approach.
            passed = np.cumsum(np.abs(rise[met])).searchsorted(falls[leaving])
            if not len(met):
                return None
            vertex[leaving] = met[min(passed, len(met) - 1)]
        return None

    @cached_property
    def _window(self) -> Array:
        """The shares between which the sparsity is measured."""
        width = hall_sheather(len(self.y), self.q)
        return np.clip([self.q - width, self.q + width], 0, 1)

    def _sparsity(self, free_errors: Array) -> float:
        """Siddiqui's difference quotient, on the errors that the fit does not force to zero."""
        ranks = np.arange(len(free_errors))
        low, high = np.interp(self._window * ranks[-1], ranks, np.sort(free_errors))
        return float((high - low) / (self._window[1] - self._window[0]))

    def splits(self, levels: Sequence[Array]) -> list[bool]:
        return [is_small(len(rows), len(self.y)) for rows in levels]

    def on_rows(self, rows: Array, anchors: WeightedResponse, fit: Fit | None) -> Objective:
        assert fit is not None
        return AnchoredCheckLoss(CheckLoss(self.y[rows], self.q), anchors, fit)

    def losses_at(self, predictor: Array) -> Array:
        errors = self.y - predictor
        return errors * (self.q - (errors < 0))

    def row_losses(self, fit: Fit) -> Array:
        return self.losses_at(fit.predictor)

    def dispersion(self, fit: Fit, df: float) -> float:
        sparsity = 0.5 / fit.weights[0]
        return self.q * (1 - self.q) * sparsity / 2


class AnchoredCheckLoss(Objective):
    """The loss of the `own` rows, and after them the weighted squares of the `anchors`.

    The simplex method sees each anchor as many rows. The sparsity is that of the `whole` fit.
    """

    has_exact_curvature = False

    def __init__(self, own: CheckLoss, anchors: WeightedResponse, whole: Fit) -> None:
        self.own = own
        self.anchors = anchors
        self.n_anchors = len(anchors.y)
        self._n_own = len(own.y)
        self._weights = np.append(np.full(len(own.y), whole.weights[0]), anchors.weights)
        errors = np.sqrt(own.dispersion(whole, np.inf) / anchors.weights)[:, None]
        # Rows of alternating sign make the polygon symmetric, whatever the quantile.
        signs = (-1.0) ** np.arange(len(_CORNERS))
        signs[[0, -1]] /= 2
        self._sizes = 2 * anchors.weights[:, None] * errors * _CORNER_SPACING * signs
        corners = self._sizes * (anchors.y[:, None] + errors * _CORNERS)
        self._simplex = CheckLoss(np.append(own.y, corners), own.q)

    def _with_corners(self, columns: Array) -> Array:
        corners = columns[:, self._n_own :, None] * self._sizes
        return np.hstack([columns[:, : self._n_own], corners.reshape(len(columns), -1)])

    def fit(self, design: Array, start: Fit | None = None) -> Fit | None:
        near = start and replace(start, predictor=self._with_corners(start.predictor[None])[0])
        fit = self._simplex.fit(self._with_corners(design), near)
        if fit is None:
            return None
        predictor = fit.params @ design
        own, at_anchors = np.split(predictor, [self._n_own])
        misses = self.anchors.y - at_anchors
        loss = self.own.losses_at(own).sum() + self.anchors.weights @ misses**2
        residual = (fit.residual * fit.weights)[: self._n_own] / self._weights[0]
        mix = orthonormal(design * np.sqrt(self._weights))[1]
        residual = np.append(residual, misses)
        return Fit(float(loss), fit.params, mix.T @ mix, predictor, residual, self._weights)

    def row_losses(self, fit: Fit) -> Array:
        return padded(self.own.losses_at(fit.predictor[: self._n_own]), self.n_anchors)

    def dispersion(self, fit: Fit, df: float) -> float:
        return self.own.dispersion(fit, df)
