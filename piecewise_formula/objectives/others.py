"""Objectives beyond least squares."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import scipy

from ..arrays import Array, orthonormal
from .base import Fit, Objective


class _Orthonormal(Objective):
    def fit(self, design: Array, start: Fit | None = None) -> Fit | None:
        span, mix = orthonormal(design)
        fit = self.fit_orthonormal(span, start)
        return fit and replace(fit, params=fit.params @ mix, cov=mix.T @ fit.cov @ mix)

    def fit_orthonormal(self, span: Array, start: Fit | None) -> Fit | None:
        raise NotImplementedError


@dataclass(frozen=True, eq=False)
class Deviance(_Orthonormal):
    """A generalised linear model, by iteratively reweighted least squares on a statsmodels family."""

    y: Array
    weights: Array
    offset: Any
    family: Any
    #: The least dispersion to assume: 1 for counts, 0 where it is free, None where it is exactly 1.
    least_dispersion: float | None
    n_repeats: float = 0.0

    def fit_orthonormal(self, span: Array, start: Fit | None) -> Fit | None:
        return self._iterate(span, start) or (start and self._iterate(span, None))

    def _iterate(self, span: Array, start: Fit | None) -> Fit | None:
        link = self.family.link
        eta = link(self.family.starting_mu(self.y)) - self.offset if start is None else start.predictor
        step = np.inf
        with np.errstate(all="ignore"):
            for iteration in range(100):
                mu = link.inverse(eta + self.offset)
                rate = link.deriv(mu)
                information = 1 / (rate**2 * self.family.variance(mu))
                weights, residual = self.weights * information, (self.y - mu) * rate
                weighted = span * weights
                gram = weighted @ span.T
                if not np.isfinite(gram).all() or np.linalg.eigvalsh(gram).min(initial=1) <= 0:
                    break
                params = np.linalg.solve(gram, weighted @ (eta + residual))
                size, at_limit = np.abs(eta).max(), information.min() < 1e-6 * information.max()
                if step <= 1e-6 * size + 1e-14:
                    fit = Fit(self._deviance(eta), params, np.linalg.inv(gram), eta, residual, weights, at_limit)
                    return fit if np.isfinite(fit.loss) else None
                move = params @ span - eta
                last, step = step, np.abs(move).max()
                if iteration >= 25 and at_limit and step > 1e-3 * size:
                    break  # under separation the deviance settles, but the predictor never does
                if step > 0.5 * last:  # not closing in, so make sure that the step is downhill
                    now = self._deviance(eta)
                    move *= next((t for t in 0.5 ** np.arange(12) if self._deviance(eta + t * move) <= now), 1)
                eta = eta + move
        return None

    def _deviance(self, eta: Array) -> float:
        mu = self.family.link.inverse(eta + self.offset)
        return float(self.family.deviance(self.y, mu, var_weights=self.weights))

    def dispersion(self, fit: Fit, df: float) -> float:
        return 1.0 if self.least_dispersion is None else max(super().dispersion(fit, df), self.least_dispersion)


@dataclass(frozen=True, eq=False)
class CheckLoss(_Orthonormal):
    """Quantile regression, solved exactly as a linear programme."""

    y: Array
    q: float
    has_exact_curvature = False

    def fit_orthonormal(self, span: Array, start: Fit | None) -> Fit | None:
        centred = self.y - span @ self.y @ span
        size = np.abs(centred).mean() or 1.0
        dual = scipy.optimize.linprog(
            -centred / size,
            A_eq=span,
            b_eq=np.zeros(len(span)),
            bounds=(self.q - 1, self.q),
            method="highs-ipm" if len(self.y) > 2000 else "highs-ds",
            options={"presolve": False},
        )
        if not dual.success:
            return None
        params = span @ self.y - size * dual.eqlin.marginals
        errors = self.y - params @ span
        # The sparsity, 1 / density, from the errors that the fit does not force to zero (Hall and Sheather).
        z = scipy.special.ndtri(self.q)
        width = (1.96**2 * 1.5 * np.exp(-z * z) / (2 * np.pi) / (2 * z * z + 1) / len(errors)) ** (1 / 3)
        shares = np.clip([self.q - width, self.q + width], 0, 1)
        free = errors[np.argsort(np.abs(errors))[min(len(span), len(errors) - 2) :]]
        sparsity = float(np.ptp(np.quantile(free, shares)) / np.ptp(shares)) or size
        weights = np.full(len(errors), 0.5 / sparsity)
        cov = 2 * sparsity * np.eye(len(span))
        return Fit(float(errors @ dual.x), params, cov, params @ span, dual.x * sparsity, weights)

    def dispersion(self, fit: Fit, df: float) -> float:
        return self.q * (1 - self.q) / (4 * fit.weights[0])


@dataclass(frozen=True, eq=False)
class Likelihood(_Orthonormal):
    """A likelihood that the host maximises."""

    maximise: Callable[[Array, Fit | None], Fit | None]
    has_exact_curvature = False
    max_grid = 40

    def fit_orthonormal(self, span: Array, start: Fit | None) -> Fit | None:
        return self.maximise(span, start)

    def dispersion(self, fit: Fit, df: float) -> float:
        return 1.0
