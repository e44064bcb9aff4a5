"""Least squares: OLS, WLS and GLS."""

from collections.abc import Callable

import numpy as np
import pandas as pd
lazy from statsmodels.base.model import Results

from ..arrays import Array, dot
from ..formulas.data import check_row_order
from ..objectives.base import Dispersion, Fit, Objective
from ..objectives.least_squares import GeneralisedLeastSquares, LeastSquares
from . import columns
from .adapter import Arguments, ModelAdapter
from .covariance import canonical, recorded_options

_OFFSET_REMEDY = "subtract it from the response, as in 'I(y - base) ~ ...'"


def check_rank(host_rank: int | None, rank: int) -> None:
    """Refuse a fit in which the pseudo-inverse has taken a real column for rounding."""
    if host_rank is not None and host_rank < rank:
        raise ValueError(
            "The columns differ so much in size that statsmodels has dropped one, and the fit is "
            "wrong; rescale the largest or smallest variable, or give the term an origin=."
        )


class LinearAdapter(ModelAdapter, serves=("OLS",)):
    searchable = True
    records_options = True
    sums_squares = True
    other_arguments = ("hasconst",)
    fit_arguments = ("method", "cov_type", "cov_kwds", "use_t")
    sandwich_keywords = ("use_t",)
    remedies = {"offset": _OFFSET_REMEDY, "weights": "use model=smf.wls"}

    @property
    def offset(self) -> float:
        return 0.0  # OLS takes one, and ignores it

    @property
    def scale_name(self) -> str:
        return "identity"

    @property
    def whitened(self) -> tuple[Array, Array]:
        return self.model.wexog.T, self.model.wendog

    def check_solved(self, results: Results, rank: int) -> None:
        check_rank(self.model.rank, rank)

    def recover_options(self, results: Results) -> Arguments:
        return recorded_options(results) | {"use_t": results.use_t}

    def standardised(self, columns: Array) -> tuple[Array, Array]:
        # The fit is a pseudo-inverse, which only needs columns of one size.
        sizes = np.sqrt(dot(columns, columns))
        scales = 1 / np.where(sizes > 0, sizes, 1)
        return columns * scales[:, None], np.diag(scales)

    def fit(self, start: Array) -> Results:
        return self.host_fit()

    def _dispersion(self) -> Dispersion:
        if canonical(self.options.get("cov_type")) != "fixed scale":
            return Dispersion()
        return Dispersion(known=float((self.options.get("cov_kwds") or {}).get("scale", 1)))

    def objective(self) -> Objective:
        weights = np.ones(len(self.exog)) if self.weights is None else self.weights
        return LeastSquares(self.response, weights, self._dispersion())

    def fit_optimum(self, optimum: Callable[[], Fit]) -> Results:
        return self.host_fit()


class WeightedAdapter(LinearAdapter, serves=("WLS",)):
    row_arguments = {"weights": columns.weights}
    remedies = {"offset": _OFFSET_REMEDY}

    @property
    def weights(self) -> Array:
        return np.asarray(self.model.weights, dtype=float)


def _read_sigma(name: str, value: object, data: pd.DataFrame) -> Array:
    """The errors' variances, or their whole covariance."""
    if np.asarray(value).squeeze().ndim != 2:
        return columns.positive(name, value, data)
    check_row_order(name, value, data)
    sigma = np.array(value, dtype=float)
    if sigma.shape != (len(data), len(data)) or not np.isfinite(sigma).all():
        raise ValueError(
            f"{name} has shape {sigma.shape}; give a finite number for each pair of the "
            f"{len(data)} rows."
        )
    return sigma


class GeneralisedAdapter(LinearAdapter, serves=("GLS",)):
    row_arguments = {"sigma": _read_sigma}
    remedies = {"offset": _OFFSET_REMEDY, "weights": "pass their inverses as sigma"}

    @classmethod
    def on_rows(cls, arguments: Arguments, rows: Array, n_rows: int) -> Arguments:
        cut = super().on_rows(arguments, rows, n_rows)
        if np.ndim(cut.get("sigma", 0)) == 2:
            cut["sigma"] = cut["sigma"][:, rows]
        return cut

    def model_arguments(self) -> Arguments:
        arguments = super().model_arguments()
        arguments.pop("cholsigmainv", None)  # recorded as an argument, but derived from sigma
        return arguments

    def objective(self) -> Objective:
        whitener = self.model.cholsigmainv
        if whitener is None:
            return super().objective()
        if whitener.ndim == 1:
            return LeastSquares(self.response, whitener**2, self._dispersion())
        return GeneralisedLeastSquares(self.response, whitener, self._dispersion())
