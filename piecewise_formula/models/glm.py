"""Generalised linear models."""

import numpy as np
lazy from statsmodels.base.model import Results
lazy from statsmodels.genmod import families
lazy from statsmodels.genmod.families import Family
lazy from statsmodels.genmod.families.links import Link

from ..arrays import Array
from ..formulas import private
from ..objectives.base import Dispersion, Objective
from ..objectives.glm import Deviance
from . import columns
from .adapter import Arguments
from .covariance import canonical, recorded_options
from .likelihood import OPTIMISER_ARGUMENTS, LikelihoodAdapter

_IRLS_ARGUMENTS = ("atol", "rtol", "tol_criterion", "wls_method", "attach_wls", "max_start_irls")
# A fit's scale is recognised as one of the usual estimates if it agrees to this share.
_SAME_SCALE = 1e-6


def check_range(y: Array, low: float, high: float, model: str) -> None:
    """Refuse a response that the model cannot have."""
    outside = (y < low) | (y > high)
    if outside.any():
        allowed = "at least 0" if np.isinf(high) else f"from {low:g} to {high:g}"
        raise ValueError(
            f"The response holds {y[outside][0]:g}, but in a {model} model it must be {allowed}; "
            "recode it, or choose another model."
        )


def deviance_of(
    family: Family, y: Array, weights: Array, offset: Array | float, scale: object = None
) -> Deviance:
    """A family's objective, under the `scale` of GLM.fit."""
    is_binomial = isinstance(family, families.Binomial)
    low = -np.inf if isinstance(family, families.Gaussian) else 0.0
    high = 1.0 if is_binomial else np.inf
    check_range(y, low, high, type(family).__name__)
    if isinstance(family, families.Gamma | families.InverseGaussian) and not y.all():
        raise ValueError(
            f"The response holds 0, but in a {type(family).__name__} model it must be positive; "
            "drop those rows, or use a Tweedie family."
        )
    if is_binomial:  # a fresh one has forgotten the numbers of trials, which are in the weights
        family = families.Binomial(family.link, check_link=False)

    if isinstance(scale, str):
        assumed = Dispersion(by_deviance=scale.lower() == "dev")
    elif scale is not None:
        assumed = Dispersion(known=float(scale))  # type: ignore[arg-type]
    elif is_binomial and np.isin(y, (0, 1)).all():  # single trials cannot be overdispersed
        assumed = Dispersion(known=1.0)
    else:
        assumed = Dispersion(nominal=_has_unit_scale(family))
    return Deviance(y, weights, offset, family, (low, high), assumed)


def _has_unit_scale(family: Family) -> bool:
    return isinstance(family, families.Poisson | families.Binomial | families.NegativeBinomial)


class GLMAdapter(LikelihoodAdapter, serves=("GLM",)):
    row_arguments = {
        "offset": columns.numbers,
        "exposure": columns.positive,
        "freq_weights": columns.weights,
        "var_weights": columns.weights,
    }
    other_arguments = ("family", "hasconst")
    fit_arguments = (
        "scale",
        "cov_type",
        "cov_kwds",
        "use_t",
        *OPTIMISER_ARGUMENTS,
        *_IRLS_ARGUMENTS,
    )
    remedies = {"weights": "pass them as var_weights, or as freq_weights if they count rows"}
    takes_tied_columns = True

    @classmethod
    def takes_two_columns(cls, arguments: Arguments) -> bool:
        return isinstance(arguments.get("family"), families.Binomial)

    @property
    def weights(self) -> Array:
        model = self.model
        return np.asarray(model.freq_weights * model.var_weights * model.n_trials, dtype=float)

    @property
    def n_obs(self) -> float:
        return float(self.model.freq_weights @ (self.weights > 0))

    @property
    def row_sizes(self) -> Array:
        if isinstance(self.model.family, families.Binomial):  # a share's weight is its trials
            return self.weights
        return self.model.freq_weights * (self.weights > 0)

    @property
    def merges_rows(self) -> bool:
        return not np.isin(self.model.freq_weights, (0, 1)).all()

    @property
    def estimates_scale(self) -> bool:
        scale = self.options.get("scale")
        return isinstance(scale, str) or (scale is None and not _has_unit_scale(self.model.family))

    @property
    def link(self) -> Link:
        return self.model.family.link

    def recover_options(self, results: Results) -> Arguments:
        options = recorded_options(results) | {"use_t": results.use_t, "method": results.method}
        return options | {"scale": self._recover_scale(results)}

    def _recover_scale(self, results: Results) -> str | float | None:
        """From the results, as the next fit overwrites the model's own record."""
        scale = float(results.scale)
        if scale == 1 and _has_unit_scale(self.model.family):
            return None
        for name, total in [("X2", results.pearson_chi2), ("dev", results.deviance)]:
            if abs(total / results.df_resid - scale) <= _SAME_SCALE * scale:
                return name
        return scale

    def model_arguments(self) -> Arguments:
        arguments = super().model_arguments()
        arguments["family"] = private.detached(self.model.family)  # a model writes its trials there
        return arguments

    def objective(self) -> Objective:
        scale = self.options.get("scale")
        objective = deviance_of(self.model.family, self.response, self.weights, self.offset, scale)
        objective.n_repeats = self.n_obs - np.count_nonzero(self.weights)
        return objective

    def fit_in_place(self, start: Array, original: Results | None) -> Results:
        by_irls = self.options.get("method", "irls").lower() == "irls"
        changes: Arguments = {"start_params": start, "method": "newton", "maxiter": 0}
        if by_irls and canonical(self.options.get("cov_type")) == "nonrobust":
            changes["cov_type"] = "eim"  # the expected information, as IRLS gives
        own = {name: value for name, value in self.options.items() if name not in _IRLS_ARGUMENTS}
        return type(self)(self.model, own).host_fit(**changes)
