"""The likelihood of a linear mixed model.

Within a group the errors have the covariance s (I + Z F F' Z'), where Z holds the group's random
columns and the *factor* F their relative standard deviations. At a fixed F the model is least
squares, so only F is searched for (Bates and others 2015). With Z = Q R, everything outside the
few directions Q is ordinary, and inside them the covariance is s (I + R F F' R').

It is the full likelihood: restricted likelihoods of different designs cannot be compared.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import scipy

from ..arrays import Array, orthonormal
from .base import Fit, Objective, WeightedResponse, is_small
from .least_squares import LeastSquares
from .random_effects import RandomColumns, RandomEffects

# The optimiser stops when the loss gains less than this share, a little above its rounding.
_TOLERANCE = 1e-13


@dataclass(frozen=True, eq=False, kw_only=True)
class MixedFit(Fit):
    """Its `nuisance` holds the parameters of F for these `effects`, and then s."""

    effects: RandomEffects

    def relative_variances(self) -> tuple[Array, Array]:
        assert self.nuisance is not None
        return self.effects.relative_variances(self.nuisance[:-1])


@dataclass(frozen=True, eq=False)
class MixedLikelihood(Objective):
    """-2 log L.

    If each group has its own slopes at the found knots, `around_term` counts the correlated columns
    that come before the searched term's, and after them.
    """

    y: Array
    groups: Sequence[RandomColumns]
    around_term: tuple[int, int] | None = None

    has_exact_curvature = False
    max_grid = 60

    @cached_property
    def effects(self) -> RandomEffects:
        return RandomEffects.of(self.groups)

    @property
    def follows_knots(self) -> bool:
        return self.around_term is not None

    def with_term(self, columns: Callable[[], Array]) -> MixedLikelihood:
        if self.around_term is None:
            return self
        n_before, n_after = self.around_term
        own = columns().T
        groups = []
        for group in self.groups:
            old = group.correlated
            parts = [old[:, :n_before], own[group.rows], old[:, old.shape[1] - n_after :]]
            groups.append(group._replace(correlated=np.hstack(parts)))
        return MixedLikelihood(self.y, groups)

    @cached_property
    def _group_of_row(self) -> Array:
        numbers = np.empty(len(self.y), int)
        for number, group in enumerate(self.groups):
            numbers[group.rows] = number
        return numbers

    def splits(self, levels: Sequence[Array]) -> list[bool]:
        n_groups = sum(len(np.unique(self._group_of_row[rows])) for rows in levels)
        are_nested = n_groups == len(self.groups)
        return [are_nested and is_small(len(rows), len(self.y)) for rows in levels]

    def on_rows(self, rows: Array, anchors: WeightedResponse, fit: Fit | None) -> KnownVariances:
        assert fit is not None and fit.nuisance is not None
        effects = self.effects.of_groups(np.unique(self._group_of_row[rows]), rows)
        return KnownVariances(self.y[rows], effects, fit.nuisance, anchors)

    def whitened_on(
        self, rows: Array, columns: Array, working: WeightedResponse, fit: Fit | None
    ) -> Array:
        no_anchors = WeightedResponse(*np.empty((2, 0)))
        return self.on_rows(rows, no_anchors, fit).whiten(np.vstack([columns, self.y[rows]]))

    def like(self, original: Objective) -> MixedLikelihood:
        assert isinstance(original, MixedLikelihood)
        return replace(self, around_term=original.around_term)

    def fit(self, design: Array, start: Fit | None = None) -> Fit | None:
        span, mix = orthonormal(design)
        ordinary = span @ self.y
        rest = self.y - ordinary @ span  # a large mean would take the digits of the sums below
        if not rest.any():
            return None
        profiled = _ProfiledLoss(self.effects, span, rest)
        nearby = None
        if (
            isinstance(start, MixedFit)
            and start.effects.pattern.shape == self.effects.pattern.shape
        ):
            nearby = np.asarray(start.nuisance)[:-1]
        best = scipy.optimize.minimize(
            profiled.with_gradient,
            self.effects.start(nearby),
            jac=True,
            method="L-BFGS-B",
            options={"ftol": _TOLERANCE},
        )
        solved = profiled.solve(best.x)
        scale = solved.squares / len(rest)
        if not (np.isfinite(best.fun) and scale > 0):
            return None
        params = ordinary + solved.params
        predictor = params @ span
        half_way = self.effects.whiten((self.y - predictor)[None], best.x)
        residual = self.effects.whiten(half_way, best.x)[0]
        cov = scale * mix.T @ np.linalg.inv(solved.information) @ mix
        weights = np.full(len(rest), 1 / scale)
        nuisance = np.append(best.x, scale)
        parts = float(best.fun), params @ mix, cov, predictor, residual, weights
        return MixedFit(*parts, nuisance=nuisance, effects=self.effects)

    def whiten(self, columns: Array, fit: Fit) -> Array:
        assert isinstance(fit, MixedFit) and fit.nuisance is not None
        return fit.effects.whiten(columns, fit.nuisance[:-1]) / np.sqrt(fit.nuisance[-1])

    def whitened_residual(self, fit: Fit) -> Array:
        return self.whiten((self.y - fit.predictor)[None], fit)[0]


class KnownVariances(Objective):
    """Least squares on some groups at a fit's `nuisance`, and after them on the `anchors`."""

    has_exact_curvature = False
    max_grid = MixedLikelihood.max_grid

    def __init__(
        self, y: Array, effects: RandomEffects, nuisance: Array, anchors: WeightedResponse
    ) -> None:
        self.effects = effects
        self.theta = nuisance[:-1]
        self.n_anchors = len(anchors.y)
        self._n_own = len(y)
        self._weights = np.append(np.full(len(y), 1 / nuisance[-1]), anchors.weights)
        whitened = self.whiten(np.append(y, anchors.y)[None])[0]
        self._ordinary = LeastSquares(whitened, np.ones(len(whitened)))

    def whiten(self, columns: Array, fit: Fit | None = None) -> Array:
        own = self.effects.whiten(columns[:, : self._n_own], self.theta)
        return np.hstack([own, columns[:, self._n_own :]]) * np.sqrt(self._weights)

    def whitened_residual(self, fit: Fit) -> Array:
        return self._ordinary.y - self.whiten(fit.predictor[None])[0]

    def fit(self, design: Array, start: Fit | None = None) -> Fit:
        white = self._ordinary.fit(self.whiten(design))
        residual = self.whiten(white.residual[None])[0] / self._weights
        predictor = white.params @ design
        return replace(white, predictor=predictor, residual=residual, weights=self._weights)


class _Solved(NamedTuple):
    """Generalised least squares at one F."""

    params: Array
    information: Array
    squares: float
    precisions: Array


class _ProfiledLoss:
    """The loss as a function of F alone, for one design."""

    def __init__(self, effects: RandomEffects, span: Array, y: Array) -> None:
        self.effects = effects
        self.n_rows = len(y)
        columns = np.vstack([span, y])
        self.inside = effects.project(columns)
        self.flat = self.inside.reshape(-1, len(columns))
        self.outside = columns @ columns.T - self.flat.T @ self.flat

    def solve(self, theta: Array) -> _Solved:
        precisions = np.linalg.inv(self.effects.covariances(theta))
        gram = self.outside + self.flat.T @ (precisions @ self.inside).reshape(self.flat.shape)
        information = gram[:-1, :-1]
        params = np.linalg.solve(information, gram[:-1, -1])
        return _Solved(params, information, gram[-1, -1] - gram[-1, :-1] @ params, precisions)

    def with_gradient(self, theta: Array) -> tuple[float, Array]:
        params, _, squares, precisions = self.solve(theta)
        scale = max(squares / self.n_rows, np.finfo(float).tiny)
        loss = self.n_rows * (np.log(2 * np.pi * scale) + 1)
        loss -= np.linalg.slogdet(precisions)[1].sum()

        triangles = self.effects.triangles
        weighted = precisions @ triangles
        residual = self.inside @ np.append(-params, 1)
        pulls = (residual[:, None] @ weighted)[:, 0]
        by_covariance = (
            np.tensordot(triangles, weighted, ([0, 1], [0, 1])) - pulls.T @ pulls / scale
        )
        by_factor = 2 * by_covariance @ self.effects.factor(theta)
        used = self.effects.pattern >= 0
        return float(loss), np.bincount(self.effects.pattern[used], by_factor[used])
