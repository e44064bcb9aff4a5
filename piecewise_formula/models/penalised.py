"""statsmodels' results for a penalised fit that it did not make itself."""

import numpy as np
lazy from statsmodels.base.elastic_net import RegularizedResults, RegularizedResultsWrapper
lazy from statsmodels.base.model import Model, Results

from ..arrays import Array


def bare_results(model: Model, params: Array) -> Results:
    """Results that have these parameters and nothing else."""
    return RegularizedResultsWrapper(RegularizedResults(model, params))


def least_squares_figures(model: Model, params: Array, df: float) -> dict[str, object]:
    """The figures of a least-squares fit that has `df` effective parameters."""
    n_rows = len(model.endog)
    with np.errstate(divide="ignore"):  # an exact fit has an infinite likelihood
        llf = model.loglike(params)
    return {
        "nobs": n_rows,
        "df_resid": n_rows - df,
        "resid": model.endog - model.exog @ params,
        "ssr": float(np.sum((model.wendog - model.wexog @ params) ** 2)),
        "llf": llf,
        "aic": 2 * df - 2 * llf,
        "bic": np.log(n_rows) * df - 2 * llf,
    }
