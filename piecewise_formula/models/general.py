"""Models that the base adapter serves, but for a fact or two about each."""

from functools import cached_property

lazy from statsmodels.base.model import Results
lazy from statsmodels.genmod.families.links import Link, Log

from ..arrays import Array
from ..inference.dependence import Dependence
from .adapter import Arguments, ModelAdapter
from .covariance import clusters_of


class SeveralOutcomesAdapter(
    ModelAdapter, serves=("MultinomialModel", "OrdinalGEE", "NominalGEE", "ConditionalMNLogit")
):
    has_one_line = False


class CountAdapter(ModelAdapter, serves=("CountModel",)):
    @property
    def link(self) -> Link | None:
        return Log()

    @property
    def scale_name(self) -> str:
        return "log"


class AlteredCountAdapter(
    CountAdapter, serves=("GenericZeroInflated", "TruncatedLFGeneric", "HurdleCountModel")
):
    """The line is the log mean of counts that are then inflated or cut off."""

    @property
    def link(self) -> None:
        return None


class OrderedAdapter(ModelAdapter, serves=("OrderedModel",)):
    @property
    def endog(self) -> Array:
        return self.model.endog  # the formula's has a column for each level

    @property
    def scale_name(self) -> str:
        return "logit" if self.model.distr.name == "logistic" else "latent"


class ConditionalLogitAdapter(ModelAdapter, serves=("ConditionalLogit",)):
    @property
    def scale_name(self) -> str:
        return "logit"

    @cached_property
    def dependence(self) -> Dependence:
        return Dependence(clusters=clusters_of(self.model.groups))


class ConditionalPoissonAdapter(ConditionalLogitAdapter, serves=("ConditionalPoisson",)):
    @property
    def scale_name(self) -> str:
        return "log"


class RobustAdapter(ModelAdapter, serves=("RLM",)):
    @property
    def scale_name(self) -> str:
        return "identity"

    def recover_options(self, results: Results) -> Arguments:
        options = {name: results.fit_options[name] for name in ("cov", "scale_est", "conv")}
        if options["scale_est"] == "fixed":
            options |= {"scale_est": "mad", "start_scale": results.scale, "update_scale": False}
        return options

    def fit(self, start: Array) -> Results:
        return self.host_fit()  # with a redescending norm, the start is part of the method
