"""Fitting a model again, with more columns or on a resample, and with nothing else changed."""

from dataclasses import replace

import numpy as np
lazy from statsmodels.base.model import Results

from ..arrays import Array, null_space, orthonormal
from ..formulas import private
from ..inference.estimate import Estimate
from ..messages import hushed
from .adapter import ModelAdapter
from .fitted import FittedModel, read_estimate

# A refit has the fit's options if it comes this close to it: the coefficients in standard errors,
# and the standard errors as a share. Both leave room for an optimiser's loose tolerance.
_SAME_COEFFICIENTS = 0.1
_SAME_ERRORS = 0.01
_FAILED_FIT = ("ConvergenceWarning", "PerfectSeparationWarning", "IterationLimitWarning")


class NotRepeatable(ValueError):
    """A fit cannot be made again. The message names what would be lost."""


class Refitter:
    """Makes a fit again. Creating one proves that this keeps the whole model."""

    def __init__(self, fit: FittedModel) -> None:
        self.fit = fit
        self.adapter = fit.adapter
        self.constraints = getattr(fit.results, "constraints", None)
        if fit.is_ours:
            return
        if lost := fit.adapter.unrepeatable(fit.results):
            raise NotRepeatable(f"its {lost}= cannot be carried over")
        # A constrained fit hands its options to an inner one, and keeps only that one's numbers.
        recorded = private.bare(getattr(fit.results, "results_constrained", fit.results))
        self.adapter = type(fit.adapter)(fit.adapter.model, fit.adapter.recover_options(recorded))
        exact = self.adapter.knows_exactly(type(self.adapter.model))
        if not (exact and self.adapter.records_options):
            self._prove()

    def _prove(self) -> None:
        own = self.fit.estimate
        contrasts = np.eye(len(own.params))
        if own.null_space is not None and len(own.null_space):
            contrasts = orthonormal(self.adapter.identifying(self.fit.exog.T))[0] @ self.fit.exog
        try:
            again = self.extended(np.empty((0, len(self.fit.exog))))
        except (TypeError, ValueError, np.linalg.LinAlgError) as error:
            raise NotRepeatable(f"{self.adapter.name} cannot be built again ({error})") from error
        errors = own.errors(contrasts)
        moved = np.abs(contrasts @ (again.params - own.params)) > _SAME_COEFFICIENTS * errors
        rescaled = np.abs(again.errors(contrasts) - errors) > _SAME_ERRORS * errors
        if ((moved | rescaled) & (errors > 0)).any():
            raise NotRepeatable(
                f"fitting this {self.adapter.name} again gives other numbers: it had not "
                "converged, or it had an option that its results do not record"
            )

    def extended(self, extra: Array, in_place: bool = False) -> Estimate:
        """The fit with `extra` columns (columns, rows) after the formula's.

        `in_place` asks only for the covariance, with the extra coefficients at zero.
        """
        columns = np.ascontiguousarray(np.vstack([self.fit.exog.T, extra]))
        columns[np.flatnonzero(self.fit.held)] = 0
        standard, mix = self.adapter.standardised(columns)
        mix[:, np.flatnonzero(self.fit.held)] = 0
        with hushed():
            twin = self.adapter.rebuilt(standard.T)
            results = self._fit(twin, mix, self.fit.exog, in_place)
            own = slice(self.fit.first, self.fit.first + len(mix))
            estimate = read_estimate(twin, results, own).transformed(mix.T)
        if in_place:
            params = np.append(self.fit.params, np.zeros(len(extra)))
            return replace(estimate, params=params)
        return replace(estimate, null_space=null_space(self.adapter.identifying(columns)))

    def resampled(self, rows: Array, clusters: Array) -> Array | None:
        """The coefficients on a resample, unless it cannot determine them."""
        exog = self.fit.exog[rows]
        span, mix = orthonormal(exog.T)
        if len(span) < len(orthonormal(self.fit.exog.T)[0]):
            return None
        size = np.sqrt(len(rows))
        with hushed() as caught:
            try:
                twin = self.adapter.resampled(span.T * size, rows, clusters)
                results = self._fit(twin, mix * size, exog, in_place=False)
            except ValueError, np.linalg.LinAlgError:
                return None
        complained = any(warning.category.__name__ in _FAILED_FIT for warning in caught)
        inner = getattr(results, "results_constrained", results)  # the outer takes no steps
        if not getattr(inner, "converged", not complained):
            return None
        params = results.params[self.fit.first : self.fit.first + len(mix)] @ mix * size
        return params if np.isfinite(params).all() else None

    def _fit(self, twin: ModelAdapter, mix: Array, exog: Array, in_place: bool) -> Results:
        """Fit the twin, whose columns are `mix` times the fit's own `exog` and any extra ones."""
        own = self.fit.coefficients
        params = np.asarray(self.fit.results.params)
        start = params
        if not twin.sums_squares:
            seen = twin.identifying(np.vstack([twin.exog.T, exog @ self.fit.params]))
            coefficients = np.linalg.lstsq(seen[:-1].T, seen[-1], rcond=None)[0]
            start = np.r_[params[: own.start], coefficients, params[own.stop :]]
        if self.constraints is not None:
            matrix = self.constraints.coefs @ mix.T[: self.constraints.coefs.shape[1]]
            constraints = (matrix, np.ravel(self.constraints.constants))
            return private.bare(twin.model.fit_constrained(constraints, **twin.options))
        return private.bare(
            twin.fit_in_place(start, self.fit.results) if in_place else twin.fit(start)
        )
