"""What the models share that statsmodels fits by iteration, and that can be searched."""

import warnings
from collections.abc import Callable
from dataclasses import replace

import numpy as np
lazy from statsmodels.base.model import Results

from ..arrays import Array, independent_columns
from ..formulas import private
from ..messages import hushed
from ..objectives.base import Fit
from .adapter import ModelAdapter

#: What statsmodels' optimisers take, between them.
OPTIMISER_ARGUMENTS = (
    *("start_params", "method", "maxiter", "disp", "full_output", "callback", "retall"),
    *("tol", "gtol", "xtol", "ftol", "pgtol", "factr", "maxfun", "warn_convergence"),
)
# statsmodels has left the optimum if some linear predictor moves by more than this share of their
# range. Its own tolerances are a hundred times finer.
_DRIFT = 1e-3


class LikelihoodAdapter(ModelAdapter):
    searchable = True

    #: Whether statsmodels' fit copes with columns that are tied to each other.
    takes_tied_columns = False

    def start_at(self, optimum: Fit) -> Array:
        """All the model's parameters at an optimum of the objective."""
        return (
            optimum.params
            if optimum.nuisance is None
            else np.append(optimum.params, optimum.nuisance)
        )

    def fit_optimum(self, optimum: Callable[[], Fit]) -> Results:
        best = optimum()
        kept = independent_columns(self.exog.T)
        if kept.all() or (self.takes_tied_columns and not best.at_limit):
            return self.fit_from(best)
        # The tied columns get coefficients of zero, as statsmodels could not invert its Hessian.
        params = np.linalg.lstsq(self.exog[:, kept], self.exog @ best.params, rcond=None)[0]
        reduced = self.rebuilt(self.exog[:, kept])
        results = reduced.fit_from(replace(best, params=params))
        self.widen(private.bare(results), np.flatnonzero(kept))
        return results

    def fit_from(self, optimum: Fit) -> Results:
        """statsmodels' own fit from the optimum, or if that strays, its results right there.

        It strays where the optimum is on an edge, which its optimisers do not know of.
        """
        start = self.start_at(optimum)
        with hushed() as caught:
            try:
                results = self.fit(start)
                moved = self.exog @ (np.asarray(results.params) - start)[: len(optimum.params)]
                stayed = np.abs(moved).max() <= _DRIFT * max(np.ptp(optimum.predictor), _DRIFT)
            except np.linalg.LinAlgError, ValueError:
                stayed = False
        if stayed and np.isfinite(private.bare(results).cov_params()).all():
            for one in caught:
                warnings.warn_explicit(one.message, one.category, one.filename, one.lineno)
            return results
        with hushed():
            results = self.fit_in_place(start, None)
        private.bare(results).converged = results.mle_retvals["converged"] = True
        return results

    def fit_in_place(self, start: Array, original: Results | None) -> Results:
        return self.host_fit(start_params=start, method="newton", maxiter=0, disp=0)
