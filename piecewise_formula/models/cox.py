"""Cox's proportional-hazards model.

statsmodels loops over the events in Python, fails on tied columns, and gives a clustered
covariance of NaN if any row is censored before the first event. So fits are made by the
objective, and only handed to statsmodels' results.
"""

from collections.abc import Callable
from functools import cached_property

import numpy as np
import pandas as pd
lazy from statsmodels.base.model import Results
lazy from statsmodels.duration.hazard_regression import PHRegResults

from ..arrays import Array, group_sums
from ..inference.dependence import Dependence
from ..objectives.base import Fit
from ..objectives.cox import PartialLikelihood
from ..objectives.risk_sets import RiskSets
from . import columns
from .adapter import Arguments, ModelAdapter
from .covariance import clusters_of
from .likelihood import OPTIMISER_ARGUMENTS


class CoxAdapter(ModelAdapter, serves=("PHReg",)):
    searchable = True
    row_arguments = {
        "status": columns.zero_or_one,
        "entry": columns.numbers,
        "strata": columns.labels,
        "offset": columns.numbers,
    }
    other_arguments = ("ties",)
    # A converged solution meets whatever the optimiser is told.
    fit_arguments = ("groups", *OPTIMISER_ARGUMENTS)
    row_options = ("groups",)
    remedies = dict.fromkeys(
        ["cov_type", "cov_kwds"], "give its clusters as fit_kwargs={'groups': ...}"
    )
    dropped_terms = ("Intercept",)

    @property
    def scale_name(self) -> str:
        return "hazard"

    @cached_property
    def dependence(self) -> Dependence:
        groups = self.options.get("groups")
        return Dependence() if groups is None else Dependence(True, clusters_of(groups))

    def covariance_name(self, results: Results) -> str:
        return "nonrobust" if results.groups is None else "cluster"

    def recover_options(self, results: Results) -> Arguments:
        return {"groups": results.groups}

    def identifying(self, columns: Array) -> Array:
        return self.objective().identifying(columns)

    def objective(self, efron: bool | None = None) -> PartialLikelihood:
        model = self.model
        n_rows = len(self.exog)
        if not model.status.any():
            raise ValueError("status holds no event, so there is nothing to fit; 1 marks an event.")
        entry = np.zeros(n_rows) if model.entry is None else model.entry
        strata = np.zeros(n_rows, int) if model.strata is None else pd.factorize(model.strata)[0]
        efron = model.ties == "efron" if efron is None else efron
        risk_sets = RiskSets.of(self.response, model.status == 1, entry, strata, efron)
        return PartialLikelihood(risk_sets, np.ones(n_rows), self.offset)

    def fit(self, start: Array) -> Results:
        optimum = self.objective().fit(self.exog.T)
        if optimum is None:
            raise np.linalg.LinAlgError("The partial likelihood has no maximum.")
        return self.fit_in_place(optimum.params, None)

    def fit_optimum(self, optimum: Callable[[], Fit]) -> Results:
        return self.fit_in_place(optimum().params, None)

    def fit_in_place(self, start: Array, original: Results | None) -> Results:
        predictor = self.exog @ start
        cov = self.objective().cov_at(self.exog.T, predictor)
        self.model.groups = self.options.get("groups")
        if self.dependence.clusters:
            # statsmodels' scores are Breslow's under either rule for ties.
            scores = self.objective(efron=False).row_scores(self.exog.T, predictor)
            influence = cov @ group_sums(scores, self.dependence.clusters[0])
            cov = influence @ influence.T
        return PHRegResults(self.model, start, cov)
