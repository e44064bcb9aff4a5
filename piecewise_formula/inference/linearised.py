"""The linearised design as a least-squares problem, and the dispersion of each contrast in it."""

from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from ..arrays import Array, dot, group_sums, orthonormal, residualize
from .dependence import Dependence
from .found import FoundKnots
from .robust import Dispersions, RobustVariance

# Counts are taken to be overdispersed below this p-value. Above it, the model's word stands.
_CLEAR_OVERDISPERSION = 0.01
# An exact fit has this much dispersion, relative to its squared predictor: that of rounding.
_LEAST_DISPERSION = 1e-24


@dataclass(frozen=True, eq=False)
class Linearised:
    """A model near its fit, which has `df` degrees of freedom left. Rows include the shifts."""

    found: FoundKnots
    dependence: Dependence
    df: float

    @cached_property
    def overdispersion(self) -> float | None:
        """The dispersion of counts whose model says 1, if the data clearly say more."""
        objective = self.found.problem.objective
        if self.dependence.robust or not objective.assumed.nominal or self.df <= 0:
            return None
        if objective.overdispersion_pvalue(self.found.fit, self.df) >= _CLEAR_OVERDISPERSION:
            return None
        return objective.dispersion(self.found.fit, self.df)

    @cached_property
    def _least_dispersion(self) -> float:
        fit = self.found.fit
        size = float(fit.weights @ fit.predictor**2) / len(fit.weights)
        return max(_LEAST_DISPERSION * size, np.finfo(float).tiny ** 0.5)

    @cached_property
    def pooled(self) -> tuple[float, float]:
        """The model's own dispersion, and its degrees of freedom."""
        objective = self.found.problem.objective
        if objective.assumed.known is not None:
            return objective.assumed.known, np.inf
        if objective.assumed.nominal and self.overdispersion is None:
            return 1.0, np.inf
        return max(objective.dispersion(self.found.fit, self.df), self._least_dispersion), self.df

    @cached_property
    def _whitened(self) -> tuple[Array, Array, Array]:
        """The whitened design's span and mix, and the residual that it leaves."""
        objective = self.found.problem.objective
        span, mix = orthonormal(objective.whiten(self.found.linearised_design(), self.found.fit))
        return span, mix, residualize(objective.whitened_residual(self.found.fit), span)

    @property
    def unit_root(self) -> Array:
        """A root of `unit_cov`, with a column for each parameter."""
        return self._whitened[1]

    @cached_property
    def unit_cov(self) -> Array:
        """The covariance of the whitened design, at unit dispersion."""
        mix = self._whitened[1]
        return mix.T @ mix

    def uncorrelated(self, rows: Array) -> Array:
        """Combinations of the contrasts that are uncorrelated and of unit variance, one per row."""
        directions, mix = orthonormal(rows @ self.unit_root.T)
        return self._principal_axes(directions) @ mix

    def beyond(self, smaller: Array) -> Array:
        """Uncorrelated contrasts that are all zero in the model with the `smaller` design."""
        span, _, _ = self._whitened
        whiten = partial(self.found.problem.objective.whiten, fit=self.found.fit)
        inside = orthonormal(whiten(smaller))[0] @ span.T
        outside = np.linalg.svd(inside)[2][len(inside) :]
        outside = self._principal_axes(outside) @ outside
        return outside @ span @ whiten(self.found.linearised_design()).T

    def _principal_axes(self, directions: Array) -> Array:
        """A rotation that leaves orthonormal directions uncorrelated by the sandwich too.

        How far their dispersions differ would otherwise depend on which directions were given.
        """
        if not self.dependence.robust:
            return np.eye(len(directions))
        return np.linalg.eigh(directions @ self._robust.ways[0].meat @ directions.T)[1].T

    def regression(self, rows: Array, positions: Array) -> tuple[Array, Array]:
        """How the contrasts vary with the parameters at `positions`, and a root of what is left."""
        mix = self.unit_root
        span, to_parameters = orthonormal(mix.T[positions])
        directions = rows @ mix.T
        left = residualize(directions, span)
        return directions @ span.T @ to_parameters, left

    @cached_property
    def _robust(self) -> RobustVariance:
        span, _, residual = self._whitened
        return RobustVariance(span, residual, self.dependence)

    def robust_dispersions(self, rows: Array) -> Dispersions:
        """Each contrast's dispersion by the residuals that bear on it."""
        values, df = self._robust.dispersions(rows @ self._whitened[1].T)
        return Dispersions(np.maximum(values, self._least_dispersion), df)

    def dispersions(self, rows: Array) -> Dispersions:
        """Each contrast's dispersion, as the fit would have it measured."""
        if self.dependence.robust:
            return self.robust_dispersions(rows)
        return Dispersions(*(np.full(len(rows), part) for part in self.pooled))

    @cached_property
    def _unit_scores(self) -> Array:
        span, _, residual = self._whitened
        scores = group_sums(span * residual, self.dependence.units(len(residual)))
        return scores @ scores.T

    def resampled_dispersions(self, rows: Array) -> Array:
        """Each contrast's dispersion among resamples of the units: the plain sandwich."""
        coordinates = rows @ self.unit_root.T
        squares = dot(coordinates, coordinates)
        values = dot(coordinates @ self._unit_scores, coordinates) / np.where(squares, squares, 1)
        return np.maximum(values, self._least_dispersion)

    @cached_property
    def _exact_cov(self) -> Array | None:
        return self.found.problem.objective.unwhitened_cov(
            self.found.linearised_design, self.found.fit
        )

    def curvature_factors(self, rows: Array, held: bool) -> Array:
        """Each contrast's variance over the whitened design's, with the knots free or `held`."""
        if self._exact_cov is None:
            return np.ones(len(rows))

        def variances(cov: Array) -> Array:
            if held:
                shifts = len(self.found.params) + np.flatnonzero(self.found.has_step)
                cov = cov - cov[:, shifts] @ np.linalg.pinv(cov[shifts][:, shifts]) @ cov[shifts]
            return dot(rows @ cov, rows)

        exact = variances(self._exact_cov)
        whitened = variances(self.unit_cov)
        return np.divide(
            exact, whitened, out=np.ones(len(rows)), where=(whitened > 0) & (exact > 0)
        )
