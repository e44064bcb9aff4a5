"""Parameters with their covariance, and the Wald tests that follow."""

from dataclasses import dataclass, replace

import numpy as np
import scipy

from ..arrays import Array, dot

#: Traces are sized for this level. What is the same at every level is read at it.
USUAL_ALPHA = 0.05
# A contrast is estimable if no more than this share of it lies along an undetermined direction.
_LEAK = 1e-6
# A sandwich variance this far below the ordinary one has had no residuals to work with.
_VANISHED = 1e-8
# Sums of products are good to about this share of their terms.
_ROUNDING = 1e-12


@dataclass(frozen=True, repr=False)
class TestResult:
    """A hypothesis test. It prints its null hypothesis.

    Attributes
    ----------
    statistic, pvalue : float
    null, distribution : str

    Examples
    --------
    >>> data = {"x": range(8), "y": [0, 1.1, 1.9, 3, 3.1, 1.9, 1.1, 0]}
    >>> find_knots("y ~ hinge(x, find=1)", data).test_linearity().null
    'the slope does not change'
    """

    __test__ = False  # not a pytest class

    statistic: float
    pvalue: float
    null: str
    distribution: str

    def __repr__(self) -> str:
        return (
            f"Null hypothesis: {self.null}\n"
            f"Statistic: {self.statistic:.4g}, against {self.distribution}\n"
            f"p-value: {self.pvalue:.3g}"
        )


def critical(alpha: float | Array, df: float | Array) -> Array:
    """The two-sided critical value of t, which is that of z where df is infinite."""
    return -scipy.special.stdtrit(df, np.divide(alpha, 2))


def two_sided(t: Array, df: float | Array) -> Array:
    """The p-value of t."""
    return 2 * scipy.special.stdtr(df, -np.abs(t))


def estimable(rows: Array, null_space: Array) -> Array:
    """Whether each contrast is the same for all the parameters that give one fit."""
    leak = np.abs(rows @ null_space.T)
    return (leak <= _LEAK * (np.abs(rows) @ np.abs(null_space.T))).all(axis=-1)


@dataclass(frozen=True, eq=False)
class Estimate:
    """Parameters with their covariance, which has `df` degrees of freedom: infinite for z.

    `null_space` holds the directions that the data do not determine. Beside a sandwich there is
    the `ordinary_cov`.
    """

    params: Array
    cov: Array
    df: float
    null_space: Array | None = None
    ordinary_cov: Array | None = None

    def transformed(self, matrix: Array) -> Estimate:
        """The estimate of `matrix @ params`."""
        ordinary = None if self.ordinary_cov is None else matrix @ self.ordinary_cov @ matrix.T
        cov = matrix @ self.cov @ matrix.T
        return replace(self, params=matrix @ self.params, cov=cov, ordinary_cov=ordinary)

    def values(self, rows: Array) -> Array:
        """The contrasts' values, with NaN for those that the data do not determine."""
        values = rows @ self.params
        if self.null_space is None:
            return values
        return np.where(estimable(rows, self.null_space), values, np.nan)

    def errors(self, rows: Array) -> Array:
        """The contrasts' standard errors, with NaN where a sandwich is negative or has vanished."""
        used = np.flatnonzero(rows.any(axis=0))  # a level of by= has few of many parameters
        rows = rows if len(used) == len(self.params) else rows[:, used]
        cov = self.cov[used[:, None], used]
        variances = dot(rows @ cov, rows)
        if self.ordinary_cov is None:
            least = -_ROUNDING * dot(np.abs(rows) @ np.abs(cov), np.abs(rows))
        else:
            least = _VANISHED * dot(rows @ self.ordinary_cov[used[:, None], used], rows)
        return np.sqrt(np.where(variances >= least, np.maximum(variances, 0), np.nan))

    def test(self, rows: Array, null: str) -> TestResult:
        """The Wald test that all the contrasts, as far as the data determine them, are zero."""
        rows = rows[~np.isnan(self.values(rows)) & rows.any(axis=1)]
        if not len(rows):
            raise ValueError(
                f"This fit has nothing with which to test that {null}; "
                "it needs a knot where that is free."
            )
        errors = self.errors(rows)
        if not (errors > 0).all():
            raise ValueError(
                f"This fit's covariance has no positive variance with which to test that {null}; "
                "each segment needs residuals, in several clusters if there are any."
            )
        sizes, directions = np.linalg.eigh(rows @ self.cov @ rows.T / np.outer(errors, errors))
        kept = sizes > _ROUNDING * sizes[-1]
        rank = int(kept.sum())
        uncorrelated = rows @ self.params / errors @ directions[:, kept]
        chi2 = float(np.sum(uncorrelated**2 / sizes[kept]))
        if np.isinf(self.df):
            return TestResult(chi2, float(scipy.special.chdtrc(rank, chi2)), null, f"chi2({rank})")
        pvalue = float(scipy.special.fdtrc(rank, self.df, chi2 / rank))
        return TestResult(chi2 / rank, pvalue, null, f"F({rank}, {self.df:.0f})")
