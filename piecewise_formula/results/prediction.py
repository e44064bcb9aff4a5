"""Predictions in statsmodels' own objects, with this library's errors and intervals."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ..arrays import Array
from ..formulas import pickling
from ..formulas.data import take_rows
from ..formulas.design import Factor
from ..inference.contrasts import Contrasts
from ..inference.method import IntervalMethod, Wald
from ..messages import check_alpha
from ..models.adapter import Arguments
from ..models.prediction import Predictor
from .new_data import as_new_data
from .quantities import at_values
from .uncertainty import Uncertainty
lazy from ..formulas.private import PredictionResultsBase

# Numbers in one batch of rows, over all the fits that are consulted, which is about 16 MB.
_BATCH = 2_000_000


@dataclass(frozen=True, eq=False)
class _Rows:
    """Rows to predict at, by each factor's values."""

    uncertainty: Uncertainty
    values: dict[Factor, Array]

    def __getstate__(self) -> pickling.Stamped:
        fit = self.uncertainty.fit
        return pickling.dumps(vars(self), fit.formula, fit.frame.columns)

    def __setstate__(self, state: pickling.Stamped) -> None:
        vars(self).update(pickling.loads(state))

    def batches(self, method: IntervalMethod, read: Callable[[Contrasts], Array]) -> Array:
        """What `read` makes of the rows' contrasts, a batch at a time."""
        design = self.uncertainty.fit.design
        n_rows = len(next(iter(self.values.values())))
        size = max(_BATCH // (method.n_fits * len(method.estimate.params)), 1)
        parts = []
        for start in range(0, n_rows, size):
            values = {factor: value[start : start + size] for factor, value in self.values.items()}
            parts.append(read(at_values(design, values, self.uncertainty.searched)))
        return np.concatenate(parts)

    def margins(self, alpha: float) -> Array:
        """How far the linear predictor's interval reaches to either side, shaped (rows, 2)."""
        method = self.uncertainty.method()

        def read(contrasts: Contrasts) -> Array:
            result = method.contrasts(contrasts, alpha)
            return np.column_stack([result.lower, result.upper]) - result.value[:, None]

        return self.batches(method, read)


class _Intervals:
    """Stands in for the `conf_int` of statsmodels' prediction, which its summary calls too."""

    def __init__(
        self,
        host: PredictionResultsBase,
        linear: Array,
        to_mean: Callable[[Array], Array],
        rows: _Rows,
    ) -> None:
        self.host = host
        self.linear = linear
        self.to_mean = to_mean
        self.rows = rows
        self.margins: dict[float, Array] = {}

    def __call__(self, *args: object, **kwargs: object) -> Array:
        wald = type(self.host).conf_int
        call = inspect.signature(wald).bind(self.host, *args, **kwargs)
        call.apply_defaults()
        alpha = call.arguments["alpha"]
        check_alpha(alpha)
        if call.arguments.get("method", "endpoint") != "endpoint":
            return wald(self.host, *args, **kwargs)
        if alpha not in self.margins:
            self.margins[alpha] = self.rows.margins(alpha)
        margins = self.margins[alpha]
        if call.arguments.get("obs"):  # a new row's error is independent of the fit's
            quantile = self.host.dist.ppf(1 - alpha / 2, *self.host.dist_args)
            scatter = quantile * np.sqrt(np.reshape(self.host.var_resid, (-1, 1)))
            margins = np.hypot(margins, scatter) * [-1, 1]
        return np.sort(self.to_mean(self.linear[:, None] + margins), axis=1)


def get_prediction(uncertainty: Uncertainty, new: object, options: Arguments) -> Any:
    fit = uncertainty.fit
    method = uncertainty.method()
    predictor = Predictor(fit)
    is_fits_own = isinstance(method, Wald) and method.estimate is fit.estimate
    if new is None:
        options = predictor.of_fitted_rows() | options
    if is_fits_own and predictor.has_own:
        if new is not None and options.get("transform", True):
            new = as_new_data(new, uncertainty.lines)
        return fit.results.get_prediction(new, **options)

    if not options.pop("transform", True):
        raise ValueError(
            "transform=False gives columns, which cannot follow the knots or resamples; pass the "
            "variables themselves, or use res.results.get_prediction."
        )
    if new is None:
        values = {factor: fit.values(factor) for factor in fit.design.factors}
        labels = fit.adapter.model.data.row_labels
    else:
        frame = as_new_data(new, uncertainty.lines)
        values, complete = fit.design.evaluate(frame)
        if not complete.any():
            raise ValueError("The new data have no complete row; fill in what is missing.")
        labels = frame.index[complete]
        options = {name: _on_rows(value, complete) for name, value in options.items()}
    rows = _Rows(uncertainty, values)
    exog = rows.batches(uncertainty.wald, uncertainty.wald.rows)
    options = {"row_labels": labels} | options
    scale = (
        uncertainty.linearised.pooled[0]
        if uncertainty.n_found and fit.adapter.sums_squares
        else None
    )
    predicted = predictor.predict(exog, method.estimate, scale, options)
    if predicted.to_mean is not None and not isinstance(method, Wald):
        predicted.results.conf_int = _Intervals(
            predicted.results, predicted.linear, predicted.to_mean, rows
        )
    return predicted.results


def _on_rows(value: object, complete: Array) -> object:
    """An option for the complete rows, if it has a value for each row."""
    if isinstance(value, list | pd.Series):
        value = np.asarray(value)
    return take_rows(value, np.flatnonzero(complete), len(complete))
