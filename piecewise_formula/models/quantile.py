"""Quantile regression.

statsmodels iterates to an absolute tolerance, so with years as x, or a small y, it stops short of
the optimum in silence. Here the coefficients are the exact ones of the objective, and their
covariance is statsmodels' formula at them.
"""

import itertools
from collections.abc import Callable

import numpy as np
import scipy
lazy from statsmodels.base.model import Results
lazy from statsmodels.regression import quantile_regression as host
lazy from statsmodels.regression.linear_model import RegressionResultsWrapper
lazy from statsmodels.regression.quantile_regression import QuantRegResults

from ..arrays import Array, orthonormal
from ..messages import check_choice
from ..objectives.base import Fit
from ..objectives.quantile import CheckLoss
from .adapter import Arguments, ModelAdapter
from .linear import check_rank

_CHOICES = {
    "vcov": ("robust", "iid"),
    "kernel": ("epa", "biw", "cos", "gau", "par"),
    "bandwidth": ("hsheather", "bofinger", "chamberlain"),
}
# The interquartile range of a normal law, in standard deviations, as statsmodels rounds it.
_NORMAL_IQR = 1.34
# NumPy's pseudo-inverse drops what is smaller than this share of the largest singular value.
_PINV_CUTOFF = 1e-15
# A fit has stopped short if the optimum is better by this likelihood ratio: half a standard error.
_SHORT_OF_OPTIMUM = 0.25


class QuantileAdapter(ModelAdapter, serves=("QuantReg",)):
    searchable = True
    other_arguments = ("hasconst",)
    # An exact solution meets any max_iter and p_tol.
    fit_arguments = ("q", *_CHOICES, "max_iter", "p_tol")
    remedies = dict.fromkeys(
        ["cov_type", "cov_kwds"], "its covariances are vcov='robust' and 'iid' in fit_kwargs"
    )

    @property
    def scale_name(self) -> str:
        return "identity"

    def objective(self) -> CheckLoss:
        q = self.options.get("q", 0.5)
        if not 0 < q < 1:
            raise ValueError(f"q={q!r} must lie strictly between 0 and 1.")
        for name in self.options.keys() & _CHOICES.keys():
            check_choice(name, self.options[name], _CHOICES[name])
        return CheckLoss(self.response, q)

    def check_solved(self, results: Results, rank: int) -> None:
        if not hasattr(results, "history"):  # it has not been through statsmodels' iteration
            return
        # It inverts X'X, and so runs out of digits twice as soon as least squares does.
        sizes = np.linalg.eigvalsh(self.exog.T @ self.exog)
        check_rank(int(np.sum(sizes > _PINV_CUTOFF * sizes[-1])), rank)
        errors = self.response - self.exog @ results.params
        q = results.q
        scores = orthonormal(self.exog.T)[0] @ (q - (errors < 0))
        if (
            scores @ scores / (q * (1 - q)) < _SHORT_OF_OPTIMUM
        ):  # near enough, with no need to solve
            return
        objective = CheckLoss(self.response, q)
        best = objective.fit(self.exog.T)
        excess = errors @ (q - (errors < 0)) - (best.loss if best else np.inf)
        if best and excess > _SHORT_OF_OPTIMUM * objective.dispersion(best, len(errors)):
            raise ValueError(
                "statsmodels has stopped short of the best quantile line, as it does when x is far "
                "from 0 or y is small; give the term an origin=, or rescale y, and fit again. "
                "find_knots with find=0 in the term solves it exactly."
            )

    def recover_options(self, results: Results) -> Arguments:
        """The results record none of the choices, so each is tried against their errors."""
        errors = self.response - self.exog @ results.params
        recorded = np.asarray(results.cov_params()).diagonal()

        def mismatch(options: Arguments) -> float:
            cov = type(self)(self.model, options)._covariance(errors, errors > 0)[0]
            return float(np.nan_to_num(np.abs(cov.diagonal() - recorded).sum(), nan=np.inf))

        every = itertools.product(*_CHOICES.values())
        return min(
            (dict(zip(_CHOICES, one, strict=True), q=results.q) for one in every), key=mismatch
        )

    def _covariance(self, errors: Array, above: Array) -> tuple[Array, float, float]:
        """The covariance, the sparsity and the kernel's width (Greene 2008, pp. 407-408)."""
        q = self.options.get("q", 0.5)
        vcov, kernel, rule = (self.options.get(name, each[0]) for name, each in _CHOICES.items())
        rules = {"hsheather": host.hall_sheather, "bofinger": host.bofinger}
        share = rules.get(rule, host.chamberlain)(len(errors), q)
        spread = min(np.std(self.response), scipy.stats.iqr(errors) / _NORMAL_IQR)
        width = spread * (scipy.special.ndtri(q + share) - scipy.special.ndtri(q - share))
        span, mix = orthonormal(self.exog.T)
        variances = np.where(above, q**2, (1 - q) ** 2) if vcov == "robust" else q * (1 - q)
        with np.errstate(all="ignore"):  # an exact fit has no width
            sparsity = width / np.mean(host.kernels[kernel](errors / width))
            return sparsity**2 * mix.T @ (span * variances) @ span.T @ mix, sparsity, width

    def fit(self, start: Array) -> Results:
        optimum = self.objective().fit(self.exog.T)
        if optimum is None:
            raise np.linalg.LinAlgError("The simplex method has found no best line.")
        return self.fit_optimum(lambda: optimum)

    def fit_in_place(self, start: Array, original: Results) -> Results:
        return self._results(start, original.above_line)

    def fit_optimum(self, optimum: Callable[[], Fit]) -> Results:
        best = optimum()
        # A row on the line counts as above it if its rank score is positive, as it does in the
        # limit of statsmodels' iteration.
        return self._results(best.params, best.residual > 0)

    def _results(self, params: Array, above: Array) -> Results:
        cov, sparsity, width = self._covariance(self.response - self.exog @ params, above)
        results = QuantRegResults(self.model, params, normalized_cov_params=cov)
        q = self.options.get("q", 0.5)
        vars(results).update(q=q, sparsity=sparsity, bandwidth=width, above_line=above)
        return RegressionResultsWrapper(results)
