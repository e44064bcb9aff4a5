"""statsmodels' predictions, under another estimate of the coefficients."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import scipy
lazy from statsmodels.base.model import Results
lazy from statsmodels.genmod.families.links import Identity

from ..arrays import Array
from ..formulas import private
from ..inference.estimate import Estimate
from .adapter import Arguments
from .fitted import FittedModel
lazy from ..formulas.private import PredictionResultsBase

# A field's type is read when its class is made, but an alias leaves the import lazy.
type _Results = PredictionResultsBase


class Predicted(NamedTuple):
    """statsmodels' `results`: `to_mean` of the `linear` predictor, if there is such a map."""

    results: _Results
    linear: Array
    to_mean: Callable[[Array], Array] | None


class Predictor:
    """Predicts as the fit's own get_prediction would, or by the link if it has none."""

    def __init__(self, fit: FittedModel) -> None:
        self.fit = fit
        self.has_own = hasattr(fit.results, "get_prediction") and not fit.penalised

    def of_fitted_rows(self) -> Arguments:
        """The fitted rows' weights, or their offset and exposure, which statsmodels leaves out."""
        model = self.fit.adapter.model
        if self.fit.adapter.sums_squares and not self.fit.penalised:
            return {"weights": self.fit.adapter.weights}
        if not np.any(self.fit.adapter.offset):
            return {}
        options = {name: getattr(model, name, None) for name in ("offset", "exposure")}
        if options["exposure"] is not None:
            options["exposure"] = np.exp(options["exposure"])
        return {name: value for name, value in options.items() if value is not None}

    def predict(
        self, rows: Array, estimate: Estimate, scale: float | None, options: Arguments
    ) -> Predicted:
        """At design rows for the estimate's parameters. A `scale` replaces that of the errors."""
        adapter = self.fit.adapter
        offset = options.get("offset")
        linear = rows @ estimate.params + (0 if offset is None else np.asarray(offset))
        if options.get("exposure") is not None:
            linear += np.log(np.asarray(options["exposure"]))
        to_mean = adapter.link.inverse if adapter.link else np.asarray
        if not self.has_own:
            return Predicted(self._by_link(rows, linear, estimate, options), linear, to_mean)

        # statsmodels refuses weights for as many rows as columns, so they are applied here.
        weights = options.pop("weights", None) if adapter.sums_squares else None
        results = self._with(estimate, rows, scale).get_prediction(**options)
        if weights is not None:
            results.var_resid = results.var_resid / np.asarray(weights)
        which = options.get("which") or "mean"
        is_plain = not options.get("average") and (adapter.link or adapter.scale_name == "identity")
        by_which = {"mean": to_mean, "linear": np.asarray} if is_plain else {}
        return Predicted(results, linear, by_which.get(which))

    def _with(self, estimate: Estimate, rows: Array, scale: float | None) -> Results:
        """A copy of the results on these rows, with the estimate for its coefficients."""
        own = self.fit.coefficients
        results = private.detached(self.fit.results)
        results.model = private.detached(results.model)
        # They stand in for the fitted rows, as statsmodels does not always heed transform=False.
        results.model.exog = rows
        results.model.weights = None
        vars(results.model).setdefault("link", self.fit.adapter.link)  # or else it warns
        params = np.asarray(results.params)
        cov = np.asarray(results.cov_params())
        before = slice(own.start)
        after = slice(own.stop, None)
        results.params = np.r_[params[before], estimate.params, params[after]]
        if len(estimate.params) == own.stop - own.start:
            cov = cov.copy()
            cov[own, own] = estimate.cov
        else:
            cov = scipy.linalg.block_diag(cov[before, before], estimate.cov, cov[after, after])
        results.cov_params_default = cov
        results.use_t = bool(np.isfinite(estimate.df))
        results.df_resid = estimate.df
        if scale is not None:
            results.scale = scale
        return results

    def _by_link(
        self, rows: Array, linear: Array, estimate: Estimate, options: Arguments
    ) -> PredictionResultsBase:
        for name in options.keys() - {"offset", "exposure", "row_labels"}:
            raise TypeError(f"get_prediction does not use {name}= for this fit; leave it out.")
        link = self.fit.adapter.link or Identity()
        variances = estimate.errors(rows) ** 2
        return private.mean_prediction(linear, variances, link, estimate.df, options["row_labels"])
