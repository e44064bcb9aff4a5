"""Cox's partial likelihood, from running sums over the times of events.

The working problem is that of a Poisson model, in which a row's weight is its expected number of
events. That model also stands in for a level of by= that shares its baseline with many others.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import scipy

from ..arrays import Array, group_sums
from .anchored import Anchored
from .base import Dispersion, Fit, WeightedResponse, is_small
from .newton import AT_LIMIT, Expansion, NewtonObjective
from .risk_sets import RiskSets

# A working problem has a constant for each stratum, unless it would have more than this many for
# each level of by=, as with matched sets.
_MOST_STRATA = 10


class _Hazards(NamedTuple):
    """Each row's relative hazard, and their total over the risk set of each event."""

    relative: Array
    totals: Array


@dataclass(eq=False)
class PartialLikelihood(NewtonObjective):
    """-2 log L of a proportional-hazards model. `weights` are 1, or 0 for rows left out."""

    risk_sets: RiskSets
    weights: Array
    offset: Array | float

    assumed = Dispersion(known=1.0)
    has_exact_curvature = False
    absorbs_constant = True
    max_grid = 80

    def absorbed_by_levels(self, n_rows: int) -> Array:
        strata = self.risk_sets.strata
        return 1.0 * (strata == np.arange(strata.max() + 1)[:, None])

    def splits(self, levels: Sequence[Array]) -> list[bool]:
        if self.risk_sets.strata.max() >= _MOST_STRATA * len(levels):
            return super().splits(levels)
        return [np.array_equal(*sizes) or is_small(*sizes) for sizes in map(self._sizes, levels)]

    def _sizes(self, rows: Array) -> tuple[Array, Array]:
        """In each stratum that has any of these rows: how many of them, and how many in all."""
        strata, n_own = np.unique(self.risk_sets.strata[rows], return_counts=True)
        return n_own, np.bincount(self.risk_sets.strata)[strata]

    def on_rows(self, rows: Array, anchors: WeightedResponse, fit: Fit | None) -> Anchored:
        assert fit is not None
        if np.array_equal(*self._sizes(rows)):
            offset = np.broadcast_to(self.offset, len(self.weights))[rows]
            own = PartialLikelihood(self.risk_sets.on_rows(rows), self.weights[rows], offset)
            return Anchored(own, anchors)
        expected = fit.weights[rows]
        events = np.isin(rows, self.risk_sets.events) * (expected > 0)
        return Anchored(KnownBaseline(events, expected, fit.predictor[rows]), anchors)

    def _centred(self, columns: Array, weights: Array) -> Array:
        """The columns less their means in each stratum, which the baseline hazards take up."""
        strata = self.risk_sets.strata
        totals = np.bincount(strata, weights)
        means = group_sums(columns * weights, strata) / np.where(totals > 0, totals, 1)
        return columns - means[:, strata]

    def identifying(self, design: Array) -> Array:
        counted = self.weights * (self.risk_sets.stop > self.risk_sets.first)
        # Taking out one row of each stratum, not its mean, leaves a constant exactly zero.
        strata = self.risk_sets.strata
        example = np.zeros(strata.max() + 1, int)
        example[strata[counted > 0]] = np.flatnonzero(counted)
        return (design - design[:, example[strata]]) * counted

    def felt(self, move: Array, expansion: Expansion) -> Array:
        return self._centred(move[None], expansion.weights)[0] * (expansion.weights > 0)

    def whiten(self, columns: Array, fit: Fit) -> Array:
        return self._centred(columns, fit.weights) * np.sqrt(fit.weights)

    def unwhitened_cov(self, design: Callable[[], Array], fit: Fit) -> Array:
        return self.cov_at(design(), fit.predictor)

    def row_losses(self, fit: Fit) -> Array:
        """The deviances of the Poisson model."""
        events = np.isin(np.arange(len(self.weights)), self.risk_sets.events) & (fit.weights > 0)
        return 2 * scipy.special.kl_div(events, fit.weights)

    def first_guess(self) -> WeightedResponse:
        return WeightedResponse(self.safe_predictor(), self.weights)

    def safe_predictor(self) -> Array:
        return np.zeros(len(self.weights))

    def _hazards(self, predictor: Array) -> _Hazards:
        log_hazard = predictor + self.offset
        relative = self.weights * np.exp(log_hazard - log_hazard.max())
        totals = self.risk_sets.totals(relative[None])[0]
        # The event of a row that is left out tells nothing.
        return _Hazards(relative, np.where(self.weights[self.risk_sets.events] > 0, totals, np.inf))

    def loss(self, predictor: Array, nuisance: Array | None) -> float:
        relative, totals = self._hazards(predictor)
        events = self.risk_sets.events
        chances = (relative[events] / totals)[self.weights[events] > 0]
        return float(-2 * np.log(chances).sum()) if (chances > 0).all() else np.inf

    def expand(self, predictor: Array, nuisance: Array | None) -> Expansion | None:
        relative, totals = self._hazards(predictor)
        if not (totals > 0).all():
            return None
        expected = np.maximum(relative * self.risk_sets.exposures(1 / totals[None])[0], 0)
        martingale = -expected
        martingale[self.risk_sets.events] += self.weights[self.risk_sets.events]
        residual = martingale / np.where(expected > 0, expected, np.inf)
        at_limit = relative[self.weights > 0].min() < AT_LIMIT
        return Expansion(residual, expected, at_limit)

    def information(self, span: Array, predictor: Array, expansion: Expansion) -> Array:
        relative, totals = self._hazards(predictor)
        means = self.risk_sets.totals(span * relative) / totals
        return (span * expansion.weights) @ span.T - means @ means.T

    def row_scores(self, columns: Array, predictor: Array) -> Array:
        """Each row's share of the score of each column (Lin and Wei 1989)."""
        relative, totals = self._hazards(predictor)
        risk_sets = self.risk_sets
        means = risk_sets.totals(columns * relative) / totals
        expected = columns * risk_sets.exposures(1 / totals[None])
        scores = relative * (risk_sets.exposures(means / totals) - expected)
        events = risk_sets.events
        scores[:, events] += (columns[:, events] - means) * self.weights[events]
        return scores


class KnownBaseline(NewtonObjective):
    """The Poisson model, in which rows have these `expected` events at the predictor `centre`."""

    assumed = Dispersion(known=1.0)
    max_grid = PartialLikelihood.max_grid

    def __init__(self, events: Array, expected: Array, centre: Array) -> None:
        self.events = events
        self.expected = expected
        self.centre = centre
        self.weights = 1.0 * (expected > 0)

    def first_guess(self) -> WeightedResponse:
        return WeightedResponse(self.centre, self.expected)

    def safe_predictor(self) -> Array:
        return self.centre

    def _means(self, predictor: Array) -> Array:
        return self.expected * np.exp(predictor - self.centre)

    def loss(self, predictor: Array, nuisance: Array | None) -> float:
        return float(2 * scipy.special.kl_div(self.events, self._means(predictor)).sum())

    def row_losses(self, fit: Fit) -> Array:
        return 2 * scipy.special.kl_div(self.events, fit.weights)

    def expand(self, predictor: Array, nuisance: Array | None) -> Expansion | None:
        means = self._means(predictor)
        if not np.isfinite(means).all():
            return None
        counted = predictor[self.weights > 0]
        at_limit = bool(np.ptp(counted) > -np.log(AT_LIMIT)) if len(counted) else False
        return Expansion(
            (self.events - means) / np.where(means > 0, means, np.inf), means, at_limit
        )
