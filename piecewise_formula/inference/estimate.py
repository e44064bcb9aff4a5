"""Linear contrasts of parameters, with errors, intervals and tests."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import scipy

from ..arrays import Array, dot, triangle


class Readings(NamedTuple):
    """One entry per contrast in each."""

    value: Array
    se: Array
    pvalue: Array
    lower: Array
    upper: Array


@dataclass(frozen=True, repr=False)
class TestResult:
    """A hypothesis test. It prints its null hypothesis.

    Attributes
    ----------
    statistic, pvalue : float
    null, distribution : str
    """

    __test__ = False  # not a pytest class

    statistic: float
    pvalue: float
    null: str
    distribution: str

    def __repr__(self) -> str:
        return (
            f"Null hypothesis: {self.null}\n"
            f"Statistic: {self.statistic:.4g}, against {self.distribution}\np-value: {self.pvalue:.3g}"
        )


def critical(alpha: float, df: float) -> float:
    """The two-sided critical value of t, or of z where df is infinite."""
    return -(scipy.special.ndtri(alpha / 2) if np.isinf(df) else scipy.special.stdtrit(df, alpha / 2))


def two_sided(t: Array, df: float) -> Array:
    return 2 * (scipy.special.ndtr(-np.abs(t)) if np.isinf(df) else scipy.special.stdtr(df, -np.abs(t)))


def null_space(design: Array) -> Array:
    """Directions in the parameters that leave the fit unchanged, one per row."""
    gram = design @ design.T
    norms = np.sqrt(gram.diagonal())
    norms = np.where(norms > 0, norms, 1)
    if np.linalg.eigvalsh(gram / np.outer(norms, norms)).min(initial=1) > 1e-10:
        return np.empty((0, len(design)))
    _, sizes, directions = np.linalg.svd(triangle(design) / norms)  # the Gram matrix cannot tell small from zero
    directions = directions[np.count_nonzero(sizes > 1e-12) :]
    return np.where(np.abs(directions) > 1e-9, directions, 0) / norms


@dataclass(frozen=True, eq=False)
class Estimate:
    """Parameters with their covariance.

    `df` is infinite for z. `unseen` holds the directions that the data do not determine. With
    bootstrap `draws`, intervals are their percentiles.
    """

    params: Array
    cov: Array
    df: float
    unseen: Array
    draws: Array | None = None

    def estimable(self, contrasts: Array) -> Array:
        leak, size = np.abs(contrasts @ self.unseen.T), np.abs(contrasts) @ np.abs(self.unseen.T)
        return (leak <= 1e-6 * size).all(axis=-1)

    def read(self, contrasts: Array, alpha: float) -> Readings:
        """Each row of contrasts. What the data cannot determine is NaN."""
        value = np.where(self.estimable(contrasts), contrasts @ self.params, np.nan)
        se = np.sqrt(np.maximum(dot(contrasts @ self.cov, contrasts), 0)) + 0 * value
        if self.draws is None:
            with np.errstate(divide="ignore", invalid="ignore"):  # a flat slope is 0 / 0
                pvalue = two_sided(value / se, self.df)
            margin = critical(alpha, self.df) * se
            return Readings(value, se, pvalue, value - margin, value + margin)
        draws = self.draws @ contrasts.T
        lower, upper = np.quantile(draws, [alpha / 2, 1 - alpha / 2], axis=0, method="weibull") + 0 * value
        tail = np.minimum((draws <= 0).sum(axis=0), (draws >= 0).sum(axis=0))
        pvalue = np.where(se > 0, np.minimum(2 * (tail + 1) / (len(draws) + 1), 1), np.nan)
        return Readings(value, se, pvalue, lower, upper)

    def test(self, contrasts: Array, null: str) -> TestResult:
        """The Wald test that all the contrasts, as far as the data determine them, are zero."""
        contrasts = contrasts[self.estimable(contrasts) & contrasts.any(axis=1)]
        if not len(contrasts):
            raise ValueError(
                f"This fit has nothing with which to test that {null}; it needs a knot where that is free."
            )
        cov = contrasts @ self.cov @ contrasts.T
        se = np.sqrt(cov.diagonal())
        sizes, directions = np.linalg.eigh(cov / np.outer(se, se))
        kept = sizes > 1e-12 * sizes[-1]
        rank = int(kept.sum())
        chi2 = float(((contrasts @ self.params / se @ directions[:, kept]) ** 2 / sizes[kept]).sum())
        if np.isinf(self.df):
            return TestResult(chi2, float(scipy.special.chdtrc(rank, chi2)), null, f"chi2({rank})")
        pvalue = float(scipy.special.fdtrc(rank, self.df, chi2 / rank))
        return TestResult(chi2 / rank, pvalue, null, f"F({rank}, {self.df:.0f})")
