"""The objective that belongs to each kind of statsmodels model."""

import warnings
from functools import partial
from typing import Any

import numpy as np

from ..arrays import Array
from ..objectives.base import Fit, Objective
from ..objectives.least_squares import GeneralisedLeastSquares, LeastSquares
from ..objectives.others import CheckLoss, Deviance, Likelihood
from .models import model_offset, rebuild, repeats, row_weights

SEARCHABLE = "OLS, WLS, GLS, GLM, Logit, Probit, Poisson, NegativeBinomial, QuantReg, PHReg and MixedLM"


def objective_of(model: Any, fit_options: dict[str, Any]) -> Objective:
    name, y = type(model).__name__, np.asarray(model.endog, dtype=float)
    if y.ndim != 1:
        raise ValueError(f"The response has {y.shape[1]} columns; it must be one numeric column, not text or bool.")
    if not np.isfinite(y).all():
        raise ValueError(f"The response holds {y[~np.isfinite(y)][0]}; drop those rows, or replace it with NaN.")
    weights = row_weights(model)
    weights = np.ones(len(y)) if weights is None else weights
    if name in ("OLS", "WLS"):
        return LeastSquares(y, weights)
    if name == "GLS":
        whitener = model.cholsigmainv
        if np.ndim(whitener) == 2:
            return GeneralisedLeastSquares(y, whitener)
        return LeastSquares(y, weights if whitener is None else whitener**2)
    if name in ("GLM", "Logit", "Probit", "Poisson"):
        from statsmodels.genmod import families

        # A fresh binomial family has forgotten the numbers of trials, which are in the weights.
        if name in ("Logit", "Probit") or isinstance(getattr(model, "family", None), families.Binomial):
            family = families.Binomial(getattr(model, "family", model).link, check_link=False)
        else:
            family = model.family if name == "GLM" else families.Poisson()
        counts = isinstance(family, families.Poisson | families.Binomial | families.NegativeBinomial)
        binary = isinstance(family, families.Binomial) and np.isin(y, (0, 1)).all()
        return Deviance(y, weights, model_offset(model), family, None if binary else float(counts), repeats(model))
    if name == "QuantReg":
        q = fit_options.get("q", 0.5)
        if not 0 < q < 1:
            raise ValueError(f"q={q!r} must lie strictly between 0 and 1.")
        return CheckLoss(y, q)
    if name in _MAXIMISERS:
        return Likelihood(partial(_maximise, model))
    raise TypeError(f"{name} has no objective by which to compare knots. The search works with {SEARCHABLE}.")


def _maximise(model: Any, span: Array, start: Fit | None) -> Fit | None:
    size = np.sqrt(span.shape[1])  # the optimisers expect columns of ordinary size
    params = None if start is None else span @ start.predictor / size
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            llf, params, cov, scores, weights, nuisance = _MAXIMISERS[type(model).__name__](
                rebuild(model, span.T * size), params, start and start.nuisance
            )
        except np.linalg.LinAlgError:
            return None
    if not (np.isfinite(llf) and np.isfinite(cov).all() and (cov.diagonal() > 0).all()):
        return None
    weights = np.maximum(weights, 1e-12 * weights.max())
    limit = weights.min() < 1e-6 * weights.max() and type(model).__name__ != "PHReg"
    params = params * size
    return Fit(-2 * llf, params, cov * size**2, params @ span, scores / weights, weights, limit, nuisance)


def _negative_binomial(model: Any, params: Array | None, alpha: Any) -> tuple[Any, ...]:
    width = model.exog.shape[1]
    start = None if params is None else np.append(params, np.maximum(alpha, 0.01))
    fit = model.fit(start_params=start, maxiter=300, gtol=1e-7, disp=0, skip_hessian=True)
    mean, alpha = fit.predict(), fit.params[width:]
    spread = 1 + (alpha if len(alpha) else 1) * (1 if model.loglike_method == "nb1" else mean)
    weights = mean / spread
    cov = np.linalg.inv((model.exog.T * weights) @ model.exog)
    if np.abs(model.exog @ cov @ model.score(fit.params)[:width]).max() > 0.05:
        raise np.linalg.LinAlgError("the fit is still moving, as it does under separation")
    return fit.llf, fit.params[:width], cov, (model.endog - mean) / spread, weights, alpha


def _cox(model: Any, params: Array | None, _: Any) -> tuple[Any, ...]:
    """Newton's method on the model's own derivatives. They are slow, and its `fit` takes twice as many."""
    from statsmodels.duration.hazard_regression import PHRegResults

    params = np.zeros(model.exog.shape[1]) if params is None else params
    for _ in range(20):
        cov = np.linalg.inv(-model.hessian(params))
        step = cov @ model.score(params)
        move = np.ptp(model.exog @ step)
        params = params + step / max(1, move / 5)
        if move < 0.01:
            residual = np.nan_to_num(PHRegResults(model, params, cov).martingale_residuals)
            return model.loglike(params), params, cov, residual, model.status - residual, None
    raise np.linalg.LinAlgError("the likelihood rises without end")


def _mixed(model: Any, _: Array | None, variances: Any) -> tuple[Any, ...]:
    """By maximum likelihood: restricted likelihoods of different designs cannot be compared."""
    fit = model.fit(reml=False, start_params=variances, gtol=1e-7, method=["bfgs", "nm"])
    width = model.exog.shape[1]
    try:
        residual = fit.resid
    except ValueError:  # no variance between groups, so no random effects to predict
        residual = model.endog - model.exog @ fit.fe_params
    away_from_zero = np.linalg.eigvalsh(fit.params_object.cov_re).min(initial=1) > 1e-3
    weights = np.full(len(residual), 1 / fit.scale)
    cov = np.asarray(fit.cov_params())[:width, :width]
    return (fit.llf, fit.fe_params, cov, residual * weights, weights, fit.params_object if away_from_zero else None)


_MAXIMISERS = {"NegativeBinomial": _negative_binomial, "PHReg": _cox, "MixedLM": _mixed}
