"""Newton's method with step halving, for likelihoods of one linear predictor.

Under *separation* some rows can be predicted perfectly, and the likelihood has no maximum. The
loss then settles while the predictor of those rows keeps moving, which is how it is told here.
"""

from abc import abstractmethod
from collections.abc import Iterator
from copy import copy
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..arrays import Array, null_space, orthonormal
from .base import Fit, Objective, WeightedResponse

_MAX_ITERATIONS = 100
# A fit has converged when no predictor moves by more than this share of the largest.
_CONVERGED = 1e-6
# A fit that has not converged by this iteration, while some mean is at its limit, is separating.
# The odds of the separated rows grow by a factor of about e with each one.
_SEPARATION_SHOWS = 25
# Under separation the steps stay above this share of the largest predictor.
_STILL_MOVING = 1e-3
# A mean is at its limit when its row carries this little information, against the best row.
AT_LIMIT = 1e-6
# A first step is taken on trust up to this size, which multiplies odds or a rate by e.
_TRUSTED_FIRST_STEP = 1.0
# A step is halved at most so often. Thirty times takes it below the test of convergence.
_MAX_HALVINGS = 30
# A step that gains less than this share of its promise has overshot, and would swing back.
_ENOUGH = 0.25
# Separated rows are those that move by this share of the fastest row's step.
_ESCAPING = 0.01
# A predictor that moves this far puts odds or a rate within 1e-8 of its limit, and no nearer,
# so that the host can still invert its information.
_FAR_ENOUGH = 18.0


class Expansion(NamedTuple):
    """The loss near a predictor: half its derivative in each row is -weights * residual."""

    residual: Array
    weights: Array
    at_limit: bool
    nuisance: Array | None = None


class _Iterate(NamedTuple):
    """One stage of the descent, with the move that would come next."""

    params: Array
    expansion: Expansion
    information: Array
    move: Array


class NewtonObjective(Objective):
    """A smooth loss. `weights` are the prior weights of its rows."""

    weights: Array

    @abstractmethod
    def first_guess(self) -> WeightedResponse:
        """A working problem from which to start with no fit at hand."""

    @abstractmethod
    def safe_predictor(self) -> Array:
        """A predictor at which every mean is well inside its range."""

    @abstractmethod
    def expand(self, predictor: Array, nuisance: Array | None) -> Expansion | None:
        """The expansion, with any nuisance at its best; None if some mean is out of range."""

    @abstractmethod
    def loss(self, predictor: Array, nuisance: Array | None) -> float:
        """The loss, which is infinite if some mean is out of range."""

    def information(self, span: Array, predictor: Array, expansion: Expansion) -> Array:
        """Half the loss's second derivative in the coefficients of these columns."""
        return (span * expansion.weights) @ span.T

    def felt(self, move: Array, expansion: Expansion) -> Array:
        """A move of the predictor, less any part that changes no mean."""
        return move

    def counted(self) -> Array:
        return self.weights > 0

    def fit(self, design: Array, start: Fit | None = None) -> Fit | None:
        span, mix = orthonormal(self.identifying(design))
        with np.errstate(all="ignore"):
            fit = self._converged(span, start)
            if fit is None and start is not None:
                fit = self._converged(span, None)
        return fit and replace(fit, params=fit.params @ mix, cov=mix.T @ fit.cov @ mix)

    def cov_at(self, design: Array, predictor: Array) -> Array:
        """The inverse of the information at a predictor, which need not be the best one."""
        span, mix = orthonormal(self.identifying(design))
        expansion = self.expand(predictor, None)
        assert expansion is not None
        return mix.T @ np.linalg.inv(self.information(span, predictor, expansion)) @ mix

    def _converged(self, span: Array, start: Fit | None) -> Fit | None:
        for count, (params, expansion, information, move) in enumerate(self._descent(span, start)):
            predictor = params @ span
            step = np.abs(move).max()
            size = np.abs(predictor).max() + _CONVERGED
            if step <= _CONVERGED * size:
                loss = self.loss(predictor, expansion.nuisance)
                cov = np.linalg.inv(information)
                best = params + span @ move
                return Fit(loss, best, cov, predictor, *expansion) if np.isfinite(loss) else None
            if count >= _SEPARATION_SHOWS and expansion.at_limit and step > _STILL_MOVING * size:
                break
        return None

    def _descent(self, span: Array, start: Fit | None) -> Iterator[_Iterate]:
        """Each iterate in turn, for as long as the arithmetic holds."""
        nuisance = None if start is None else start.nuisance
        params = _regress(span, self.first_guess() if start is None else start.working())
        expansion = self.expand(params @ span, nuisance)
        if expansion is None:
            params = span @ self.safe_predictor()
            expansion = self.expand(params @ span, nuisance)
        last_step = 2 * _TRUSTED_FIRST_STEP
        for _ in range(_MAX_ITERATIONS):
            if expansion is None:
                return
            predictor = params @ span
            information = self.information(span, predictor, expansion)
            if not _positive_definite(information):
                return
            change = np.linalg.solve(information, span @ (expansion.weights * expansion.residual))
            move = change @ span
            step = np.abs(move).max()
            # While the steps shrink fast they are taken on trust, which saves the loss's cost.
            closing_in = step <= last_step / 2
            nuisance = expansion.nuisance
            promised = float(change @ information @ change)
            share = 1.0 if closing_in else self._downhill(predictor, move, nuisance, promised)
            yield _Iterate(params, expansion, information, share * move)
            following = self.expand(predictor + share * move, nuisance)
            if following is None:
                share = self._downhill(predictor, move, nuisance, promised)
                following = self.expand(predictor + share * move, nuisance)
            params = params + share * change
            expansion = following
            last_step = step

    def _downhill(
        self, predictor: Array, move: Array, nuisance: Array | None, promised: float
    ) -> float:
        """The largest of 1, 1/2, 1/4, ... of the move that gains enough of what it has promised."""
        now = self.loss(predictor, nuisance)
        allowed = now + _CONVERGED**2 * abs(now)  # rounding must not pass for a rise
        for share in 0.5 ** np.arange(_MAX_HALVINGS):
            if (
                self.loss(predictor + share * move, nuisance)
                <= allowed - _ENOUGH * share * promised
            ):
                return float(share)
        return 0.0

    def without_separated_rows(self, design: Array) -> tuple[Objective, Array] | None:
        span, mix = orthonormal(self.identifying(design))
        move = felt = np.zeros(design.shape[1])
        with np.errstate(all="ignore"):
            for count, iterate in enumerate(self._descent(span, None)):
                move = iterate.move
                felt = np.abs(self.felt(move, iterate.expansion))
                if count >= _FAR_ENOUGH:
                    break
        separated = felt > _ESCAPING * felt.max()
        remaining = copy(self)
        remaining.weights = self.weights * ~separated
        if not remaining.weights.any() or not separated.any():
            return None
        if len(null_space(remaining.identifying(design))) == len(design) - len(span):
            return None  # the other rows pin every coefficient down, so the fault lies elsewhere
        return remaining, span @ move @ mix * _FAR_ENOUGH / felt[separated].min()


def _positive_definite(matrix: Array) -> bool:
    """Whether it is so by more than rounding, which could make a solve fail."""
    if not np.isfinite(matrix).all():
        return False
    sizes = np.linalg.eigvalsh(matrix)
    return bool((sizes > len(sizes) * np.finfo(float).eps * sizes.max(initial=0)).all())


def _regress(span: Array, response: WeightedResponse) -> Array:
    """The coefficients of a weighted regression, or NaN if it has none."""
    weighted = span * response.weights
    try:
        return np.linalg.solve(weighted @ span.T, weighted @ response.y)
    except np.linalg.LinAlgError:
        return np.full(len(span), np.nan)
