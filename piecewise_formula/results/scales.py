"""From the linear predictor to ratios, and to the response in its own units."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ..arrays import Array
from ..formulas.code import log_base
from ..inference.method import ContrastResult
from ..models.fitted import FittedModel

# The scales whose exponential is a ratio, and what it is a ratio of, if not of means.
_RATIOS_OF = {"log": None, "logit": "odds", "hazard": "hazards", "cloglog": "hazards"}


class LogScale(NamedTuple):
    """The predictor times `rate` is a natural log: of a mean, or of what `ratio_of` names."""

    rate: float
    ratio_of: str | None = None

    @classmethod
    def own(cls, fit: FittedModel) -> LogScale | None:
        """That of the model's link, or of a response that is written as a logarithm."""
        scale = fit.adapter.scale_name
        if scale in _RATIOS_OF:
            return cls(1.0, _RATIOS_OF[scale])
        base = log_base(fit.response_name) if scale == "identity" else None
        return None if base is None else cls(float(np.log(base)))

    @classmethod
    def of(
        cls, fit: FittedModel, asker: str, base: float | None = None, or_else: str = ""
    ) -> LogScale:
        """The model's own, or that of a response logged to `base`. `or_else` ends the error."""
        scale = fit.adapter.scale_name
        if own := cls.own(fit):
            return own
        if scale == "identity" and base is not None:
            return cls(float(np.log(base)))
        raise ValueError(
            f"{asker} needs a log scale, but {fit.response_name} is on the {scale} scale. Use a "
            f"log link, or write np.log(y) in the formula{or_else}."
        )

    @property
    def columns(self) -> dict[str, object]:
        """For a table, the column that says what its ratios are of."""
        return {"ratio_of": self.ratio_of} if self.ratio_of else {}

    def exp(self, predictor: Array) -> Array:
        with np.errstate(over="ignore"):
            return np.exp(self.rate * predictor)

    def ratios(self, result: ContrastResult) -> ContrastResult:
        value, lower, upper = map(self.exp, (result.value, result.lower, result.upper))
        return ContrastResult(value, value * self.rate * result.se, result.pvalue, lower, upper)

    def percent(self, predictor: Array) -> Array:
        with np.errstate(over="ignore"):
            return 100 * np.expm1(self.rate * predictor)


class ResponseScale(NamedTuple):
    """The `mean` at a predictor, and its `derivative`."""

    mean: Callable[[Array], Array]
    derivative: Callable[[Array], Array]
    is_linear: bool = False

    @classmethod
    def of(cls, fit: FittedModel, asker: str) -> ResponseScale:
        """A response that is written as a logarithm is taken back to its own units."""
        link = fit.adapter.link
        scale = fit.adapter.scale_name
        if scale != "identity" and link is not None:
            return cls(link.inverse, link.inverse_deriv)
        if scale != "identity":
            raise ValueError(
                f"{asker} needs fitted means, but this line is on the {scale} scale of "
                f"{fit.adapter.name}; leave it out, and read the effect at each x."
            )
        if logged := LogScale.own(fit):
            return cls(logged.exp, lambda predictor: logged.rate * logged.exp(predictor))
        return cls(np.asarray, np.ones_like, is_linear=True)
