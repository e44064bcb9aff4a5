"""The interface of an interval method, and Wald's."""

from abc import ABC, abstractmethod
from functools import cached_property
from typing import ClassVar, NamedTuple

import numpy as np

from ..arrays import Array
from .contrasts import Contrasts
from .estimate import Estimate, critical, two_sided
from .found import FoundKnots


class ContrastResult(NamedTuple):
    """One entry per contrast in each. What the data cannot determine is NaN."""

    value: Array
    se: Array
    pvalue: Array
    lower: Array
    upper: Array


class KnotResult(NamedTuple):
    """One entry per found knot in each."""

    se: Array
    lower: Array
    upper: Array


class IntervalMethod(ABC):
    """A way to measure uncertainty. Its `estimate` has the parameters, and then any shifts."""

    #: What users call it, and how a summary describes its intervals.
    name: ClassVar[str]
    description: ClassVar[str]

    estimate: Estimate
    #: How many fits it consults for each contrast, so that callers can size their batches.
    n_fits = 1
    #: The smallest level at which its intervals still mean something.
    least_alpha = 1e-15

    @abstractmethod
    def contrasts(self, contrasts: Contrasts, alpha: float) -> ContrastResult:
        """The values, with their errors, p-values and intervals."""

    @abstractmethod
    def knots(self, term: int, alpha: float) -> KnotResult:
        """The errors and intervals of a searched term's found knots."""


class Wald(IntervalMethod):
    """Intervals from the covariance alone. After a search it is that of the linearised design."""

    name = "wald"
    description = "Wald intervals"

    def __init__(self, estimate: Estimate, found: FoundKnots | None = None) -> None:
        self.estimate = estimate
        self.found = found

    def rows(self, contrasts: Contrasts) -> Array:
        """The contrasts as rows on the estimate's parameters."""
        return contrasts.rows if self.found is None else self.found.linearised(contrasts)

    def contrasts(self, contrasts: Contrasts, alpha: float) -> ContrastResult:
        rows = self.rows(contrasts)
        value = self.estimate.values(rows) + contrasts.constants
        se = np.where(np.isnan(value), np.nan, self.estimate.errors(rows))
        # What the model holds at a value, like a flat slope, cannot be tested.
        pvalue = two_sided(value / np.where(se > 0, se, np.nan), self.estimate.df)
        margin = critical(alpha, self.estimate.df) * se
        return ContrastResult(value, se, pvalue, value - margin, value + margin)

    @cached_property
    def shift_errors(self) -> Array:
        """The standard error of every found knot, which is NaN for one that has no step."""
        if self.found is None:
            return np.empty(0)
        shifts = np.eye(len(self.estimate.params))[len(self.found.params) :]
        return np.where(self.found.has_step, self.estimate.errors(shifts), np.nan)

    def knots(self, term: int, alpha: float) -> KnotResult:
        assert self.found is not None
        se = self.shift_errors[self.found.among_found(term)]
        margin = critical(alpha, self.estimate.df) * se
        places = self.found.places(term)
        return KnotResult(se, places - margin, places + margin)
