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

# The gradient vanishes where a standard deviation is zero, so no search may start nearer.
_LEAST_START = 0.05
# The optimiser stops when the loss gains less than this share, a little above its rounding.
_TOLERANCE = 1e-13


class RandomColumns(NamedTuple):
    """One group's rows and random columns.

    `correlated` has the same columns in every group. Each of `components` holds columns whose
    effects are independent and share one variance.
    """

    rows: Array
    correlated: Array
    components: Sequence[Array]


@dataclass(frozen=True, eq=False)
class RandomEffects:
    """Every group's Q and R, padded with zeros to one size.

    The columns are standardised by `mix` and `sizes`, so that all parameters are of order 1.
    `pattern` gives for each entry of F the position of its parameter, or -1 where it is zero.
    """

    directions: scipy.sparse.csr_array
    triangles: Array
    pattern: Array
    mix: Array
    sizes: Array

    @classmethod
    def of(cls, groups: Sequence[RandomColumns]) -> "RandomEffects":
        stacked = np.vstack([group.correlated for group in groups])
        n_rows = len(stacked)
        mix = orthonormal(stacked.T)[1] * np.sqrt(n_rows)
        by_component = list(zip(*(group.components for group in groups), strict=True))
        sizes = np.sqrt([sum(np.sum(z**2) for z in each) / n_rows for each in by_component])
        widths = [max(z.shape[1] for z in each) for each in by_component]
        starts = np.cumsum([len(mix), *widths])
        depth = min(starts[-1], max(len(group.rows) for group in groups))

        triangles = np.zeros((len(groups), depth, starts[-1]))
        blocks = []
        for triangle, group in zip(triangles, groups, strict=True):
            columns = np.zeros((len(group.rows), starts[-1]))
            columns[:, : len(mix)] = group.correlated @ mix.T
            for start, size, z in zip(starts, sizes, group.components, strict=False):
                columns[:, start : start + z.shape[1]] = z / size
            q, r = np.linalg.qr(columns)
            triangle[: len(r)] = r
            blocks.append(np.vstack([q.T, np.zeros((depth - len(r), len(q)))]))
        unsorted = np.argsort(np.concatenate([group.rows for group in groups]))
        directions = scipy.sparse.csr_array(scipy.sparse.block_diag(blocks))[:, unsorted]

        pattern = np.full((starts[-1], starts[-1]), -1)
        lower = np.tril_indices(len(mix))
        pattern[lower] = np.arange(len(lower[0]))
        own = np.arange(len(mix), starts[-1])
        pattern[own, own] = len(lower[0]) + np.repeat(np.arange(len(widths)), widths)
        return cls(directions, triangles, pattern, mix, sizes)

    def of_groups(self, groups: Array, rows: Array) -> "RandomEffects":
        """Those of some groups, which have these rows."""
        depth = self.triangles.shape[1]
        directions = self.directions[(depth * groups[:, None] + np.arange(depth)).ravel()][:, rows]
        return replace(self, directions=directions, triangles=self.triangles[groups])

    def factor(self, theta: Array) -> Array:
        return np.append(theta, 0)[self.pattern]

    def project(self, columns: Array) -> Array:
        """The columns' coordinates in each group's directions, shaped (groups, depth, columns)."""
        return (self.directions @ columns.T).reshape(*self.triangles.shape[:2], len(columns))

    def covariances(self, theta: Array) -> Array:
        """I + R F F' R' for each group."""
        loadings = self.triangles @ self.factor(theta)
        return loadings @ loadings.swapaxes(1, 2) + np.eye(loadings.shape[1])

    def whiten(self, columns: Array, theta: Array) -> Array:
        """The columns times the inverse symmetric root of the errors' relative covariance."""
        variances, axes = np.linalg.eigh(self.covariances(theta))
        shrink = (axes * (variances**-0.5 - 1)[:, None]) @ axes.swapaxes(1, 2)
        change = (shrink @ self.project(columns)).reshape(self.directions.shape[0], len(columns))
        return columns + (self.directions.T @ change).T

    def start(self, theta: Array | None) -> Array:
        """Where to start a search: near `theta`, or else with every variance like the errors'."""
        start = np.zeros(self.pattern.max() + 1) if theta is None else theta.copy()
        own = self.pattern.diagonal()
        start[own] = np.copysign(np.maximum(np.abs(start[own]), _LEAST_START), start[own])
        if theta is None:
            start[own] = 1
        return start

    def relative_variances(self, theta: Array) -> tuple[Array, Array]:
        """In the columns' own units: the correlated effects' covariance, and the variances."""
        n_correlated = len(self.mix)
        root = self.mix.T @ self.factor(theta)[:n_correlated, :n_correlated]
        return root @ root.T, (theta[len(theta) - len(self.sizes) :] / self.sizes) ** 2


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

    def with_term(self, columns: Callable[[], Array]) -> "MixedLikelihood":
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

    def on_rows(self, rows: Array, anchors: WeightedResponse, fit: Fit | None) -> "KnownVariances":
        assert fit is not None and fit.nuisance is not None
        effects = self.effects.of_groups(np.unique(self._group_of_row[rows]), rows)
        return KnownVariances(self.y[rows], effects, fit.nuisance, anchors)

    def whitened_on(
        self, rows: Array, columns: Array, working: WeightedResponse, fit: Fit | None
    ) -> Array:
        no_anchors = WeightedResponse(*np.empty((2, 0)))
        return self.on_rows(rows, no_anchors, fit).whiten(np.vstack([columns, self.y[rows]]))

    def like(self, original: Objective) -> "MixedLikelihood":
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
