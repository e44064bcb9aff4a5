"""statsmodels' discrete models: Logit, Probit, Poisson and NegativeBinomial."""

from typing import ClassVar

import numpy as np
lazy from statsmodels.base.model import Results
lazy from statsmodels.genmod import families

from ..arrays import Array
from ..objectives.base import Fit, Objective
from ..objectives.negative_binomial import NegativeBinomial
from . import columns
from .general import CountAdapter
from .glm import check_range, deviance_of
from .likelihood import OPTIMISER_ARGUMENTS, LikelihoodAdapter

_VARIANCE_POWERS = {"nb1": 1, "nb2": 2, "geometric": 2}


class BinaryAdapter(LikelihoodAdapter, serves=("Logit", "Probit")):
    row_arguments = {"offset": columns.numbers}
    other_arguments: ClassVar[tuple[str, ...]] = ("check_rank", "hasconst")
    fit_arguments = ("cov_type", "cov_kwds", "use_t", *OPTIMISER_ARGUMENTS)
    remedies = dict.fromkeys(
        ["weights", "var_weights", "freq_weights", "scale"], "use model=smf.glm"
    )

    def host_fit(self, **changes: object) -> Results:
        return super().host_fit(**{"disp": self.options.get("disp", 0)} | changes)

    def objective(self) -> Objective:
        family = families.Binomial(self.link, check_link=False)
        return deviance_of(family, self.response, np.ones(len(self.exog)), self.offset)


class PoissonAdapter(CountAdapter, BinaryAdapter, serves=("Poisson",)):
    row_arguments = {"offset": columns.numbers, "exposure": columns.positive}

    def objective(self) -> Objective:
        return deviance_of(families.Poisson(), self.response, np.ones(len(self.exog)), self.offset)


class NegativeBinomialAdapter(PoissonAdapter, serves=("NegativeBinomial",)):
    other_arguments = ("loglike_method", "check_rank", "hasconst")

    def objective(self) -> Objective:
        check_range(self.response, 0, np.inf, self.name)
        method = self.model.loglike_method
        return NegativeBinomial(
            y=self.response,
            weights=np.ones(len(self.exog)),
            offset=self.offset,
            power=_VARIANCE_POWERS[method],
            fixed_alpha=1.0 if method == "geometric" else None,
        )

    def fit(self, start: Array) -> Results:
        # Unlike the default, BFGS, Newton's method minds neither the units nor large counts.
        return self.host_fit(start_params=start, method=self.options.get("method", "newton"))

    def start_at(self, optimum: Fit) -> Array:
        return super().start_at(optimum)[: self.exog.shape[1] + self.model.k_extra]
