"""Linear mixed models."""

from functools import cached_property
from typing import cast

import numpy as np
import scipy
lazy from statsmodels.base.model import Model, Results
lazy from statsmodels.regression.mixed_linear_model import MixedLMParams

from ..arrays import Array
from ..formulas import private
from ..formulas.checks import explained
from ..inference.dependence import Dependence
from ..objectives.base import Fit
from ..objectives.mixed import MixedFit, MixedLikelihood
from ..objectives.random_effects import RandomColumns, RandomEffects
from . import columns
from .adapter import SEARCHED, Arguments, Source
from .covariance import clusters_of
from .likelihood import LikelihoodAdapter

# statsmodels inverts the random effects' covariance, so a start must be this far from singular,
# relative to the errors' variance and the size of the column.
_LEAST_VARIANCE = 1e-6


class MixedAdapter(LikelihoodAdapter, serves=("MixedLM",)):
    row_arguments = {"groups": columns.labels}
    other_arguments = ("re_formula", "vc_formula", "use_sparse", "use_sqrt")
    required_arguments = ("groups",)
    formula_arguments = ("re_formula", "vc_formula")
    fit_arguments = (
        "reml",
        "method",
        "start_params",
        "full_output",
        "maxiter",
        "disp",
        "gtol",
        "tol",
    )
    remedies = {
        "exog_re": "write them as re_formula",
        **dict.fromkeys(["free", "fe_pen", "cov_pen"], "search without it, and refit res.formula"),
    }

    @classmethod
    def construct(
        cls, model_class: type, endog: Array, exog: Array, arguments: Arguments, source: Source
    ) -> Model:
        """from_formula makes the random part, beside a fixed part that is then replaced."""
        rows = source.data[source.kept].reset_index(drop=True)
        groups = source.names.get("groups", "Group")
        rows = rows.assign(**{groups: arguments["groups"], "_response_": 0.0, SEARCHED: 1.0})
        try:
            random = model_class.from_formula(  # type: ignore[attr-defined]
                "_response_ ~ 1", rows, **arguments | {"groups": groups, "eval_env": source.scope}
            )
        except Exception as error:
            raise explained(error, source.data) from None
        model = model_class(endog, exog, **cls(random, {}).model_arguments())
        model.data.param_names = model.exog_names + random.data.param_names[1:]
        for name in vars(random.data).keys() & {
            "exog_re_names",
            "exog_re_names_full",
            "vcomp_names",
        }:
            setattr(model.data, name, getattr(random.data, name))
        return model

    @property
    def scale_name(self) -> str:
        return "identity"

    @cached_property
    def dependence(self) -> Dependence:
        return Dependence(clusters=clusters_of(self.model.groups))

    def statistic(self, results: Results, name: str) -> float:
        self.model.reml = getattr(results, "reml", True)  # the likelihood asks the model
        return super().statistic(results, name)

    def facts(self) -> dict[str, str]:
        return {"Subjects": str(self.model.n_groups)}

    def variance_components(self, results: Results) -> dict[str, float]:
        names = [*(self.model.data.exog_re_names or ()), *self.model.exog_vc.names, "Residual"]
        variances = np.r_[np.diagonal(results.cov_re), results.vcomp, results.scale]
        return dict(zip(names, variances, strict=True))

    def recover_options(self, results: Results) -> Arguments:
        return {"reml": results.reml}

    def unrepeatable(self, results: Results) -> str | None:
        parts = {"free": results.freepat, "cov_pen": results.cov_pen, "fe_pen": self.model.fe_pen}
        return next((name for name, part in parts.items() if part is not None), None)

    def resampled_arguments(self, rows: Array, clusters: Array) -> Arguments:
        """The variance components are listed by group, in the order of the sorted labels."""
        components = private.detached(self.model.exog_vc)
        positions = np.unique(self.model.groups, return_inverse=True)[1]
        drawn = positions[rows[np.unique(clusters, return_index=True)[1]]]
        components.mats = [[each[group] for group in drawn] for each in components.mats]
        components.colnames = [[each[group] for group in drawn] for each in components.colnames]
        return super().resampled_arguments(rows, clusters) | {"exog_vc": components}

    def objective(self) -> MixedLikelihood:
        model = self.model
        correlated = np.empty((len(self.exog), 0)) if model.exog_re is None else model.exog_re
        groups = []
        for position, label in enumerate(model.group_labels):
            rows = np.array(model.row_indices[label])
            parts = [each[position] for each in model.exog_vc.mats]
            parts = [part.toarray() if scipy.sparse.issparse(part) else part for part in parts]
            groups.append(RandomColumns(rows, correlated[rows], parts))
        return MixedLikelihood(self.response, groups, self._around_term())

    def _around_term(self) -> tuple[int, int] | None:
        """How many random columns come before and after the searched term, if it is among them."""
        names = self.model.data.exog_re_names or []
        others = [*names, *(name for each in self.model.exog_vc.colnames for name in each[0])]
        if (
            any(SEARCHED in name and name != SEARCHED for name in others)
            or SEARCHED in others[len(names) :]
        ):
            raise ValueError(
                "A searched term can have random effects only as a term of its own in re_formula."
            )
        if SEARCHED not in names:
            return None
        return names.index(SEARCHED), len(names) - names.index(SEARCHED) - 1

    @cached_property
    def _effects(self) -> RandomEffects:
        return self.objective().effects

    def fit(self, start: Array) -> Results:
        return self.host_fit()

    def _start(self, cov_re: Array, vcomp: Array) -> MixedLMParams:
        """A start for statsmodels, at these variances relative to the errors'."""
        mix = self._effects.mix
        return MixedLMParams.from_components(
            fe_params=np.ones(self.exog.shape[1]),
            cov_re=cov_re + _LEAST_VARIANCE * mix.T @ mix,
            vcomp=vcomp + _LEAST_VARIANCE / self._effects.sizes**2,
        )

    def fit_from(self, optimum: Fit) -> Results:
        """The search compares full likelihoods, so a restricted fit has a little way to go."""
        start = self._start(*cast(MixedFit, optimum).relative_variances())
        return self.host_fit(start_params=self.options.get("start_params", start))

    def fit_in_place(self, start: Array, original: Results | None) -> Results:
        """With the variances held at the original's."""
        assert original is not None
        held = self._start(original.cov_re_unscaled, original.vcomp / original.scale)
        free = private.detached(held)
        free.cov_re = np.zeros_like(held.cov_re)
        free.vcomp = np.zeros_like(held.vcomp)
        return self.host_fit(start_params=held, free=free, method="bfgs")

    def widen(self, results: Results, positions: Array) -> None:
        super().widen(results, positions)
        width = self.exog.shape[1]
        results.params_object = private.detached(results.params_object)
        results.k_fe = results.params_object.k_fe = width
        results.fe_params = results.params_object.fe_params = results.params[:width]
