"""The members that PiecewiseResults shares with any statsmodels result."""

from copy import copy
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
lazy from statsmodels.base.model import Model
lazy from statsmodels.stats.contrast import ContrastResults

from ..arrays import Array
from ..formulas import private
from ..models.fitted import FittedModel
from .coefficients import Coefficients
from .uncertainty import Uncertainty

# What the inner fit has right, whether or not its knots were found.
_UNAFFECTED = (
    *("nobs", "fittedvalues", "mu", "family", "converged", "cov_type", "use_t"),
    *("resid", "wresid", "resid_response", "resid_deviance", "resid_dev", "resid_working"),
    *("llf", "llnull", "llr", "deviance", "null_deviance", "pearson_chi2"),
    *("rsquared", "prsquared", "pseudo_rsquared", "ssr", "ess", "centered_tss", "uncentered_tss"),
    *("cov_re", "vcomp", "random_effects"),
)
# What it has right only if they were all given.
_AT_KNOWN_KNOTS = ("fvalue", "f_pvalue", "llr_pvalue", "resid_pearson", "mse_model")
# What depends on the degrees of freedom, and is corrected for the found knots.
_CORRECTED = ("df_model", "rsquared_adj", "mse_resid", "scale")


class RegressionMembers:
    """Parameters with their errors, and the figures of the fit."""

    _uncertainty: Uncertainty

    @property
    def _fit(self) -> FittedModel:
        return self._uncertainty.fit

    @cached_property
    def _coefficients(self) -> Coefficients:
        return Coefficients(self._uncertainty)

    def _by_name(self, values: Array) -> pd.Series:
        return pd.Series(values, self._coefficients.names, copy=True)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or hasattr(type(self), name):  # a property has failed
            return object.__getattribute__(self, name)
        inner = private.wrapped_like(self._fit.original, self._fit.narrow)
        if name == "nobs" and not hasattr(inner, name):
            return self._fit.adapter.n_obs
        if name in self._passed_on():
            return self._corrected(name, copy(getattr(inner, name)))
        hint = ""
        if name in dir(inner):
            hint = f"; res.results.{name} has it, but takes the knots as known"
        raise AttributeError(f"PiecewiseResults has no {name!r}{hint}.")

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *set(self._passed_on()) & set(dir(self._fit.narrow))]

    def _passed_on(self) -> tuple[str, ...]:
        return (*_UNAFFECTED, *_CORRECTED, *(() if self._uncertainty.n_found else _AT_KNOWN_KNOTS))

    def _corrected(self, name: str, value: Any) -> Any:
        """A figure of the inner fit, with each found knot as one more parameter."""
        n_found = self._uncertainty.n_found
        if name not in _CORRECTED or not n_found:
            return value
        if name == "df_model":
            return value + n_found
        factor = 1 + n_found / self.df_resid if self.df_resid > 0 else np.nan
        if name == "rsquared_adj":
            return 1 - (1 - value) * factor
        return (
            value if name == "scale" and not self._fit.adapter.estimates_scale else value * factor
        )

    @property
    def model(self) -> Model:
        """A copy of the statsmodels model with the names of `params`, which `summary_col` reads.

        To fit it again, use ``res.results.model``.

        Examples
        --------
        >>> from statsmodels.iolib.summary2 import summary_col
        >>> "x.knot0" in summary_col([res, find_knots("y ~ hinge(x, find=1)", df)]).as_text()
        True
        """
        model = private.detached(self._fit.adapter.model)
        model.data = private.detached(model.data)
        model.data.param_names = list(self._coefficients.names)
        return model

    @property
    def params(self) -> pd.Series:
        """The coefficients, and then any estimated knots.

        A `segment` term has ``x.slope0, x.slope1, ...``, and a `hinge` has ``x.slope0, x.change0,
        ...``. Jumps are ``x.jump0, ...``, and knots ``x.knot0, ...``. A knot in time is counted
        from the term's origin, in its unit. What the data do not determine is NaN.

        Examples
        --------
        >>> list(find_knots("y ~ hinge(x, find=1)", df).params.index)
        ['Intercept', 'x.slope0', 'x.change0', 'x.knot0']
        """
        return self._by_name(self._coefficients.usual.value)

    @property
    def bse(self) -> pd.Series:
        """The standard errors of `params`, which allow for any search.

        Examples
        --------
        >>> res.bse.round(2).tolist()
        [0.24, 0.01, 0.01]
        """
        return self._by_name(self._coefficients.usual.se)

    @property
    def tvalues(self) -> pd.Series:
        """`params` over `bse`, wherever there is a p-value.

        Examples
        --------
        >>> bool(res.tvalues["x.change0"] < -50)
        True
        """
        return (self.params / self.bse).where(self.pvalues.notna())

    @property
    def pvalues(self) -> pd.Series:
        """The p-values that agree with `conf_int`. An estimated knot and its changes have none.

        Examples
        --------
        >>> find_knots("y ~ hinge(x, find=1)", df).pvalues.isna().tolist()
        [False, False, True, True]
        """
        return self._by_name(self._coefficients.usual.pvalue)

    def conf_int(self, alpha: float = 0.05) -> pd.DataFrame:
        """The intervals of `params`, in columns 0 and 1. They are those of the tables.

        Examples
        --------
        >>> res.conf_int().loc["x.slope0"].round(1).tolist()
        [1.0, 1.0]
        """
        *_, lower, upper = self._coefficients.table(alpha)
        return pd.DataFrame({0: lower, 1: upper}, self._coefficients.names)

    def cov_params(self) -> pd.DataFrame:
        """The covariance of `params`. After a search, intervals made from it are too short.

        Examples
        --------
        >>> np.allclose(np.diag(res.cov_params()), res.bse**2)
        True
        """
        names = self._coefficients.names
        return pd.DataFrame(self._coefficients.cov, names, names, copy=True)

    def t_test(self, r_matrix: object) -> ContrastResults:
        """Test combinations of `params`, written as in statsmodels, with the tables' intervals.

        Whether an estimated knot changes the slope has no p-value here; use `test_linearity`.

        Examples
        --------
        >>> res.t_test("x.slope0 + x.change0 = 0").effect.round(1)
        array([-0.2])
        >>> bool(find_knots("y ~ hinge(x, find=1)", df).t_test("x.knot0 = 35").pvalue < 0.001)
        True
        """
        return self._coefficients.t_test(r_matrix)

    @property
    def df_resid(self) -> float:
        """The fit's residual degrees of freedom, less one per estimated knot.

        Examples
        --------
        >>> res.df_resid, find_knots("y ~ hinge(x, find=1)", df).df_resid
        (97.0, 96.0)
        """
        return self._fit.statistic("df_resid") - self._uncertainty.n_found

    @property
    def aic(self) -> float:
        """The fit's AIC, with one more parameter per estimated knot; NaN if the model has none.

        Examples
        --------
        >>> res.aic == float(res.results.aic)
        True
        """
        return self._fit.statistic("aic") + 2 * self._uncertainty.n_found

    @property
    def bic(self) -> float:
        """The fit's BIC, with one more parameter per estimated knot; NaN if the model has none.

        Examples
        --------
        >>> res.bic > res.aic
        True
        """
        per_knot = float(np.log(self._fit.adapter.n_obs))
        return self._fit.statistic("bic") + per_knot * self._uncertainty.n_found
