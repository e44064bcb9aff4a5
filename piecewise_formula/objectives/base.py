"""The interface of an objective, and what a fit at fixed knots returns."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np

from ..arrays import Array

# A working residual grows as its weight vanishes, so weights are kept above this share of the
# largest. Below it the working response would overflow in sums of squares.
_LEAST_WORKING_WEIGHT = 1e-10
# What a level shares with the others, like a variance or a baseline hazard, can be held at their
# fit if it has less than this share of the rows. Its likelihood ratios then move by a few percent.
_SMALL_SHARE = 1 / 6


def is_small(n_own: Array | int, n_all: Array | int) -> bool:
    """Whether a level has so few of some rows that it has little say in what they all share."""
    return bool(np.all(n_own < _SMALL_SHARE * n_all))


class WeightedResponse(NamedTuple):
    """The response and weights of a least-squares problem."""

    y: Array
    weights: Array


@dataclass(frozen=True, eq=False)
class Fit:
    """A model at fixed knots.

    Near it, the loss is like weighted least squares on `predictor + residual`, and a change d of
    the parameters raises it by d' inv(cov) d. `at_limit` says that some mean is all but on the
    edge of its range. `nuisance` holds any other parameters, like variances. If a shape
    holds some contrasts at 0, `face` has the directions that are left to the parameters.
    """

    loss: float
    params: Array
    cov: Array
    predictor: Array
    residual: Array
    weights: Array
    at_limit: bool = False
    nuisance: Array | None = None
    face: Array | None = None

    def working(self) -> WeightedResponse:
        """The working least-squares problem."""
        if not self.at_limit:
            return WeightedResponse(self.predictor + self.residual, self.weights)
        raised = np.maximum(self.weights, _LEAST_WORKING_WEIGHT * self.weights.max())
        residual = self.residual * self.weights / raised
        return WeightedResponse(self.predictor + residual, raised * (self.weights > 0))


@dataclass(frozen=True)
class Dispersion:
    """What is assumed about the dispersion.

    It is `known`, or else estimated from the Pearson residuals or `by_deviance`. It is `nominal`
    where the model says 1 but the data often say more, as for counts.
    """

    known: float | None = None
    nominal: bool = False
    by_deviance: bool = False


class Objective(ABC):
    """A loss, as a function of the design."""

    #: Whether the working problem has the loss's own curvature, as well as its gradient.
    has_exact_curvature: ClassVar[bool] = True
    #: Whether the loss is a sum of squared errors, on which `with_errors` can draw new data.
    sums_squares: ClassVar[bool] = False
    #: Whether adding a constant to the predictor changes nothing, so that a design needs none.
    absorbs_constant: ClassVar[bool] = False
    #: Whether the loss is a sum over the rows, so that it `splits` in any way.
    adds_over_rows: ClassVar[bool] = False
    #: The most places on a grid that are worth a fit each.
    max_grid: ClassVar[int] = 160

    assumed = Dispersion()
    #: The observations that frequency weights add to the rows.
    n_repeats = 0.0
    #: The last rows that are no observations, but stand for other rows.
    n_anchors = 0

    @abstractmethod
    def fit(self, design: Array, start: Fit | None = None) -> Fit | None:
        """The best fit, or None if it separates or does not converge. `start` is a nearby fit."""

    @property
    def follows_knots(self) -> bool:
        """Whether the loss itself depends on the searched term's columns, `with_term`."""
        return False

    def with_term(self, columns: Callable[[], Array]) -> Objective:
        """The objective when the searched term has these columns, which few objectives ask for."""
        return self

    def like(self, original: Objective) -> Objective:
        """This objective of a resample, following the searched term as the original one does."""
        return self

    def splits(self, levels: Sequence[Array]) -> list[bool]:
        """For the rows of each level of by=, whether the loss can be taken `on_rows`."""
        return [self.adds_over_rows] * len(levels)

    def on_rows(self, rows: Array, anchors: WeightedResponse, fit: Fit | None) -> Objective:
        """The loss of some rows near a fit, plus the least-squares loss of a few more."""
        raise NotImplementedError

    def whitened_on(
        self, rows: Array, columns: Array, working: WeightedResponse, fit: Fit | None
    ) -> Array:
        """On a level's rows, some columns and then the response, as ordinary least squares."""
        return np.vstack([columns, working.y[rows]]) * np.sqrt(working.weights[rows])

    def absorbed(self, n_rows: int) -> Array:
        """Columns that the loss takes up itself, so that only its working problem needs them."""
        return np.ones((int(self.absorbs_constant), n_rows))

    def absorbed_by_levels(self, n_rows: int) -> Array:
        """Such columns as the loss no longer takes up once it is split `on_rows`."""
        return self.absorbed(n_rows)

    def counted(self) -> Array | bool:
        """Which rows have any weight in the loss."""
        return True

    def n_obs(self, n_rows: int) -> float:
        """The observations that count in the loss."""
        counted = self.counted()
        n_counted = n_rows if counted is True else np.count_nonzero(counted)
        return n_counted + self.n_repeats - self.n_anchors

    def identifying(self, design: Array) -> Array:
        """The part of the design that the loss can see."""
        counted = self.counted()
        return design if np.all(counted) else design * counted

    def row_losses(self, fit: Fit) -> Array:
        """What the loss would lose if each row in turn were fitted exactly."""
        return self.whitened_residual(fit) ** 2

    def as_least_squares(self) -> WeightedResponse | None:
        """The loss itself as a weighted least-squares problem, if it is one."""
        return None

    def whiten(self, columns: Array, fit: Fit) -> Array:
        """The columns, so transformed that their inner products are the information at the fit."""
        return columns * np.sqrt(fit.weights)

    def whitened_residual(self, fit: Fit) -> Array:
        """The Pearson residuals. Their inner product with a whitened column is its score."""
        return fit.residual * np.sqrt(fit.weights)

    def unwhitened_cov(self, design: Callable[[], Array], fit: Fit) -> Array | None:
        """The inverse information for a design at the fit, if `whiten` only comes near it."""
        return None

    def dispersion(self, fit: Fit, df: float) -> float:
        """What a difference of losses must be divided by to be a likelihood ratio."""
        if self.assumed.known is not None:
            return self.assumed.known
        if self.assumed.by_deviance or self.sums_squares:
            return fit.loss / df
        pearson = float(np.sum(self.whitened_residual(fit) ** 2)) / df
        return max(pearson, 1.0) if self.assumed.nominal else pearson

    def overdispersion_pvalue(self, fit: Fit, df: float) -> float:
        """The evidence that a nominal dispersion of 1 is too small."""
        return 1.0

    def rounding_error(self, null_loss: float) -> float:
        """The loss that rounding alone can explain, given the loss without the searched knots."""
        return 0.0

    def with_errors(self, fit: Fit, whitened_errors: Array) -> Objective:
        """The objective for a response that is the fit's predictor plus these errors."""
        raise NotImplementedError

    def without_separated_rows(self, design: Array) -> tuple[Objective, Array] | None:
        """If the design predicts some rows perfectly, the objective that gives them no weight.

        With it come the parameters that take those rows to their limit and leave the others.
        """
        return None
