"""A likelihood on some rows, beside a few least-squares rows that stand for all the others."""

from dataclasses import replace

import numpy as np

from ..arrays import Array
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
        return WeightedResponse(*map(np.append, self.own.first_guess(), self.anchors))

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

    def row_losses(self, fit: Fit) -> Array:
        own = self.own.row_losses(replace(fit, predictor=fit.predictor[self._first]))
        return np.append(own, np.zeros(self.n_anchors))
