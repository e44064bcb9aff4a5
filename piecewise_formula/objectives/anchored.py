"""A likelihood on some rows, beside a few least-squares rows that stand for all the others."""

from dataclasses import replace

import numpy as np

from ..arrays import Array, padded
from .base import Fit, WeightedResponse
from .newton import Expansion, NewtonObjective


class Anchored(NewtonObjective):
    """The loss of the `own` rows, and after them the weighted squares of the `anchors`."""

    def __init__(self, own: NewtonObjective, anchors: WeightedResponse) -> None:
        self.own = own
        self.anchors = anchors
        self.weights = np.append(own.weights, anchors.weights)
        self.assumed = own.assumed
        self.n_repeats = own.n_repeats
        self.n_anchors = len(anchors.y)
        self._first = slice(len(own.weights))
        self._last = slice(len(own.weights), None)
        vars(self).update(has_exact_curvature=own.has_exact_curvature, max_grid=own.max_grid)

    def first_guess(self) -> WeightedResponse:
        return WeightedResponse(*map(np.append, self.own.first_guess(), self.anchors, strict=True))

    def safe_predictor(self) -> Array:
        return np.append(self.own.safe_predictor(), self.anchors.y)

    def expand(self, predictor: Array, nuisance: Array | None) -> Expansion | None:
        own = self.own.expand(predictor[self._first], nuisance)
        return own and own._replace(
            residual=np.append(own.residual, self.anchors.y - predictor[self._last]),
            weights=np.append(own.weights, self.anchors.weights),
        )

    def loss(self, predictor: Array, nuisance: Array | None) -> float:
        squares = self.anchors.weights @ (self.anchors.y - predictor[self._last]) ** 2
        return self.own.loss(predictor[self._first], nuisance) + float(squares)

    def identifying(self, design: Array) -> Array:
        return np.hstack([self.own.identifying(design[:, self._first]), design[:, self._last]])

    def information(self, span: Array, predictor: Array, expansion: Expansion) -> Array:
        own = expansion._replace(weights=expansion.weights[self._first])
        of_own = self.own.information(span[:, self._first], predictor[self._first], own)
        return of_own + (span[:, self._last] * self.anchors.weights) @ span[:, self._last].T

    def row_losses(self, fit: Fit) -> Array:
        own = replace(fit, predictor=fit.predictor[self._first], weights=fit.weights[self._first])
        return padded(self.own.row_losses(own), self.n_anchors)
