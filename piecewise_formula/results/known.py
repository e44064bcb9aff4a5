"""Inference when the knots are known: the fit's own."""

import copy
import warnings
from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import scipy

from ..arrays import Array, orthonormal
from ..host.fit import HostFit
from ..host.lines import Contrasts, Line
from ..host.models import lineage, rebuild
from ..host.outputs import linear_prediction
from ..inference.bootstrap import Draw, flipped, resampled
from ..inference.estimate import Estimate, Readings, TestResult
from ..messages import check_choice


class Known:
    """What tables, tests and plots need to know about uncertainty."""

    n_found = 0

    def __init__(self, fit: HostFit, lines: list[Line]) -> None:
        self.fit, self.lines = fit, lines

    @cached_property
    def estimate(self) -> Estimate:
        return self.fit.estimate

    def contrasts(self, line: Line, given: Mapping[str, Any] | None = None, spanning: bool = False) -> Contrasts:
        return line.contrasts(given, spanning)

    def found(self, line: Line) -> Array:
        """Which of the line's knots were estimated."""
        return np.zeros(len(line.basis.knots), bool)

    def method(self, line: Line, asked: str | None = None) -> str:
        """How the line's intervals are made: "wald", "profile" or "bootstrap"."""
        check_choice("method", asked, [None, "profile", "wald"])
        if asked == "profile":
            raise ValueError(
                "method='profile' is for knots that find_knots placed on a continuous line, with the model's own "
                "covariance and no bootstrap; leave method out."
            )
        return asked or ("wald" if self.estimate.draws is None else "bootstrap")

    def read_slopes(self, line: Line, contrasts: Array, alpha: float, method: str | None) -> Readings:
        """Slopes and their changes, which mean the same wherever the knots are."""
        wald = self.method(line, method) == "wald"
        return (replace(self.estimate, draws=None) if wald else self.estimate).read(contrasts, alpha)

    def test_linearity(self, lines: list[Line]) -> TestResult:
        changes = [np.diff(self.contrasts(line, spanning=True).slopes, axis=1) for line in lines]
        return self.estimate.test(_stack(changes), "the slope does not change at any knot")

    def test_continuity(self, lines: list[Line]) -> TestResult:
        """By a refit with a step at each knot that has none."""
        jumps = _stack([line.jumps(line.contrasts(spanning=True)) for line in lines])
        steps = [
            (
                (line.basis.segment_of(line.x) > line.basis.segment_of(np.nextafter(knot, -np.inf)))
                * line.multipliers(factor)
            )
            for line in lines
            for factor, term in line.terms.items()
            if not term.basis.jump
            for knot in term.basis.knots
        ]
        null = "the line does not jump at any knot"
        if not steps:
            return self.estimate.test(jumps, null)
        columns = np.vstack(steps)
        estimate = self.fit.extended(columns, self.fit.fit_options()).estimate
        return estimate.test(scipy.linalg.block_diag(jumps, np.eye(len(columns))), null)

    def get_prediction(self, new: Any, **kwargs: Any) -> Any:
        if (
            self.estimate is self.fit.estimate
            and hasattr(self.fit.results, "get_prediction")
            and not self.fit.penalised
        ):
            return self.fit.results.get_prediction(new, **kwargs)
        return linear_prediction(self._predictor(), self.estimate, self._rows(new), new, kwargs)

    def _predictor(self) -> HostFit:
        return self.fit

    def _rows(self, new: Any) -> Array:
        return self.fit.exog if new is None else self.fit.design.rows(*self.fit.design.evaluate(new))

    def with_draws(self, draws: Array) -> "Known":
        other = copy.copy(self)
        cov = np.atleast_2d(np.cov(draws.T))
        other.estimate = replace(self.estimate, cov=cov, draws=draws)
        return other

    def resampler(self, rng: np.random.Generator) -> Draw:
        fit, dependence, model = self.fit, self.fit.dependence, self.fit.model
        if "RegressionModel" in lineage(model) and fit.name != "QuantReg":
            residual, inverse = model.wendog - model.wexog @ fit.params, np.linalg.pinv(model.wexog)
            return lambda: fit.params + inverse @ flipped(residual, len(inverse), dependence, rng)
        options = {k: v for k, v in fit.fit_options().items() if k not in ("cov_type", "cov_kwds", "groups")}
        rank = len(orthonormal(fit.exog.T)[0])

        def draw() -> Array | None:
            rows, labels = resampled(len(fit.exog), dependence, rng)
            if len(orthonormal(fit.exog[rows].T)[0]) < rank:
                return None
            with warnings.catch_warnings(record=True) as caught:
                warnings.simplefilter("always")
                try:
                    results = rebuild(model, fit.exog[rows], rows, labels).fit(**options)
                except np.linalg.LinAlgError:
                    return None
            trouble = {warning.category.__name__ for warning in caught} & {
                "ConvergenceWarning",
                "PerfectSeparationWarning",
            }
            params = replace(fit, results=results).params
            return None if (trouble and fit.name != "MixedLM") or not np.isfinite(params).all() else params

        return draw


def _stack(contrasts: list[Array]) -> Array:
    return np.vstack([one.reshape(-1, one.shape[-1]) for one in contrasts])
