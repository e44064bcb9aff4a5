"""What a fitted statsmodels model says, in one form for all its classes."""

import copy
import warnings
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from ..arrays import Array, fingerprint
from ..inference.dependence import Dependence
from ..inference.estimate import Estimate, null_space
from .design import Design, Factor
from .engines import read_design
from .formula import read_code
from .models import bare, dependence_of, fitted_rows, lineage, quiet_options, rebuild, row_weights

_SEVERAL_OUTCOMES = {"MultinomialModel", "OrdinalGEE", "NominalGEE", "ConditionalMNLogit"}
_LINKS_BY_CLASS = {
    "PHReg": "hazard",
    "Logit": "logit",
    "ConditionalLogit": "logit",
    "Probit": "probit",
    "CountModel": "log",
    "ConditionalPoisson": "log",
    "RegressionModel": "identity",
    "RLM": "identity",
    "MixedLM": "identity",
}


@dataclass(frozen=True, eq=False)
class HostFit:
    """A statsmodels fit. The formula's coefficients start at position `first` among its parameters."""

    results: Any
    design: Design
    first: int

    @classmethod
    def of(cls, results: Any) -> "HostFit":
        if not (hasattr(results, "model") and hasattr(bare(results), "params") and hasattr(results.model, "data")):
            raise TypeError(f"Expected a fitted statsmodels model, not {type(results).__name__}; call .fit() first.")
        model = results.model
        if lineage(model) & _SEVERAL_OUTCOMES or np.ndim(bare(results).params) != 1:
            raise TypeError(
                f"This {type(model).__name__} fit has several sets of coefficients, so it has no single line; "
                "fit one outcome at a time."
            )
        if model.data.exog is None:
            raise ValueError("This fit has lost its data; wrap it before calling remove_data().")
        design = read_design(model)
        names = list(model.data.param_names)
        firsts = [i for i in range(len(names)) if names[i : i + len(design.names)] == design.names]
        if not firsts:
            raise TypeError(f"The coefficients of {type(model).__name__} do not match its formula's columns.")
        return cls(results, design, firsts[0])

    @property
    def model(self) -> Any:
        return self.results.model

    @property
    def exog(self) -> Array:
        return self.model.data.exog

    @property
    def name(self) -> str:
        return type(self.model).__name__

    @property
    def params(self) -> Array:
        return np.array(bare(self.results).params)[self.first : self.first + self.exog.shape[1]]

    @property
    def penalised(self) -> bool:
        inner = bare(self.results)
        return type(inner).__name__.startswith(("Regularized", "L1")) or getattr(inner, "regularized", False)

    @property
    def link(self) -> Any:
        """The link object, for models whose mean is its inverse at the linear predictor."""
        if lineage(self.model) & {"GenericZeroInflated", "TruncatedLFGeneric", "HurdleCountModel"}:
            return None
        return getattr(getattr(self.model, "family", self.model), "link", None)

    @property
    def scale_name(self) -> str:
        """What the linear predictor measures: identity, log, logit, hazard, ..."""
        classes = lineage(self.model)
        if "OrderedModel" in classes:
            return "logit" if self.model.distr.name == "logistic" else "latent"
        known = (link for name, link in _LINKS_BY_CLASS.items() if name in classes)
        return next(known, type(self.link).__name__.lower() if self.link else "linear predictor")

    @property
    def response(self) -> str:
        names = self.model.endog_names
        if isinstance(names, str):
            return read_code(names).label if names.startswith(("Q(", "I(")) else names
        return f"share of {names[0]}"

    def figure(self, name: str) -> float:
        """A statistic of the fit, or NaN if this model has none."""
        name = "bic_llf" if name == "bic" and self.name == "GLM" else name  # 0.14's bic is from the deviance
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                return float(getattr(self.results, name, np.nan))
        except NotImplementedError:
            return np.nan

    @cached_property
    def estimate(self) -> Estimate:
        params = self.params
        if self.penalised:
            return Estimate(params, np.full((len(params),) * 2, np.nan), np.inf, np.empty((0, len(params))))
        kept = slice(self.first, self.first + len(params))
        cov = np.asarray(bare(self.results).cov_params())[kept, kept]
        df = getattr(self.results, "df_resid_inference", self.results.df_resid) if self.results.use_t else np.inf
        weights = row_weights(self.model)
        used = self.exog if weights is None or weights.all() else self.exog[weights > 0]
        if "PHReg" in lineage(self.model):  # the baseline hazard takes up any constant
            used = used - used[0]
        unseen = null_space(used.T)
        rank = getattr(self.model, "rank", None)
        if self.name == "QuantReg":  # it inverts X'X, and so runs out of digits twice as soon
            rank = np.linalg.matrix_rank(used.T @ used, tol=1e-15 * np.linalg.norm(used, 2) ** 2)
        if rank is not None and rank < len(params) - len(unseen):
            raise ValueError(
                "The columns differ so much in size that statsmodels has dropped one, and the fit is wrong; "
                "rescale the largest or smallest variable, or give the term an origin=, and fit again."
            )
        return Estimate(params, cov, df, unseen)

    @cached_property
    def dependence(self) -> Dependence:
        return dependence_of(
            self.model, getattr(self.results, "cov_type", None), getattr(self.results, "cov_kwds", None)
        )

    def values(self, factor: Factor) -> Array:
        """A factor in the fitted rows: from the design where it shows there, as the user's data may change."""
        if factor.term:
            return factor.term.x[fitted_rows(self.model, len(factor.term.x))]
        for block in self.design.blocks:
            if block.factors == (factor,):
                columns = self.exog[:, block.columns]
                if factor.levels is None:
                    return columns
                keys = fingerprint(block.codings[factor])
                order = np.argsort(keys)
                if (np.diff(keys[order]) > 1e-9).all():
                    return order[np.searchsorted((keys[order][1:] + keys[order][:-1]) / 2, fingerprint(columns))]
        values = factor.evaluate(self.model.data.frame)
        return values[fitted_rows(self.model, len(values))]

    def fit_options(self) -> dict[str, Any]:
        """The arguments of `fit` that gave these results."""
        results, classes = self.results, lineage(self.model)
        options = quiet_options(self.model)
        if "QuantReg" in classes:
            return {"q": results.q}
        if "MixedLM" in classes:
            return {"reml": self.model.reml}
        if "PHReg" in classes:
            return {"groups": self.model.groups}
        if "RLM" in classes:
            options = {name: results.fit_options[name] for name in ("cov", "scale_est")}
            fixed = {"scale_est": "mad", "start_scale": results.scale, "update_scale": False}
            return options | (fixed if options["scale_est"] == "fixed" else {})
        if "GEE" in classes:
            return {"cov_type": results.cov_type}
        if "GLM" in classes:
            options["scale"] = self.model.scaletype
        elif options:
            options["maxiter"] = 500
        if getattr(results, "cov_type", "nonrobust") != "nonrobust":
            kept = results.cov_kwds.keys() & {"maxlags", "groups", "time", "use_correction", "weights_func", "scale"}
            cov_kwds = {name: results.cov_kwds[name] for name in kept}
            if "groups" in kept or "time" in kept:
                cov_kwds["df_correction"] = results.cov_kwds["adjust_df"]
            options.update(cov_type=results.cov_type, cov_kwds=cov_kwds)
        if classes & {"RegressionModel", "GLM", "DiscreteModel"}:
            options["use_t"] = results.use_t
        return options

    def extended(self, columns: Array, options: dict[str, Any], iterate: bool = True) -> "HostFit":
        """The fit with more columns after the formula's. Unless `iterate`, likelihoods stay at this fit."""
        model, options = rebuild(self.model, np.hstack([self.exog, columns.T])), dict(options)
        if "cov_kwds" in options:
            options["cov_kwds"] = copy.copy(options["cov_kwds"])  # statsmodels pops from it
        if not lineage(model) & {"RegressionModel", "RLM", "MixedLM", "GEE"}:
            end = self.first + self.exog.shape[1]
            options["start_params"] = np.insert(np.asarray(self.results.params), end, np.zeros(len(columns)))
            if not iterate:
                options.update(maxiter=int(self.name == "GLM"), method="IRLS" if self.name == "GLM" else "newton")
        with warnings.catch_warnings():
            if not iterate:
                warnings.simplefilter("ignore")
            return replace(self, results=model.fit(**options))
