"""statsmodels' own result objects, for estimates that it did not make."""

import copy
from typing import Any

import numpy as np

from ..arrays import Array
from ..inference.estimate import Estimate
from .fit import HostFit
from .models import bare


def penalised_results(model: Any, params: Array, df: float, strength: Any = None) -> Any:
    """statsmodels' results for a regularised fit, with figures that count `df` effective parameters."""
    from statsmodels.base.elastic_net import RegularizedResults, RegularizedResultsWrapper

    results, n = RegularizedResults(model, params), len(model.endog)
    if strength is not None:
        ssr = float(np.sum((model.wendog - model.wexog @ params) ** 2))
        with np.errstate(divide="ignore"):
            llf = model.loglike(params)
        vars(results).update(strength=strength, nobs=n, df_resid=n - df, ssr=ssr, llf=llf)
        vars(results).update(resid=model.endog - model.exog @ params, aic=2 * (df - llf), bic=np.log(n) * df - 2 * llf)
    return RegularizedResultsWrapper(results)


def linear_prediction(fit: HostFit, estimate: Estimate, rows: Array, new: Any, options: dict[str, Any]) -> Any:
    """statsmodels' prediction results for design rows, under another estimate of the fit's coefficients."""
    from statsmodels.base._prediction_inference import PredictionResultsMean
    from statsmodels.genmod.families.links import Identity

    labels = None if new is None else getattr(new, "index", None)
    if fit.penalised or not hasattr(fit.results, "get_prediction"):
        readings = estimate.read(rows, 0.05)
        dist = "norm" if np.isinf(estimate.df) else "t"
        return PredictionResultsMean(readings.value, readings.se**2, None, estimate.df, dist, labels, link=Identity())
    results = copy.copy(bare(fit.results))
    params, cov = np.array(results.params), np.array(results.cov_params())
    own = slice(fit.first, fit.first + len(estimate.params))
    params[own], cov[own, own] = estimate.params, estimate.cov
    results.params, results.cov_params_default = params, cov
    return results.get_prediction(rows, transform=False, **{"row_labels": labels} | options)
