"""All of a fit's parameters in one list, as a regression table has them."""

from functools import cached_property, partial

import numpy as np
import patsy
import scipy
lazy from statsmodels.stats.contrast import ContrastResults

from ..arrays import Array
from ..inference.contrasts import Contrasts
from ..inference.estimate import USUAL_ALPHA
from ..inference.method import ContrastResult, Wald
from ..inference.sums import Sum
from ..messages import MOST_LISTED, check_alpha
from .names import coefficient_names, knot_name
from .uncertainty import Uncertainty


class Coefficients:
    """The model's parameters in its own order, and then the found knots.

    Among the first, the formula's are at `own`. The others, like a negative binomial's alpha, are
    the `extras`. They are all but independent of the knots, and keep the fit's own errors.
    """

    def __init__(self, uncertainty: Uncertainty) -> None:
        self.uncertainty = uncertainty
        self.method = uncertainty.method()
        fit = uncertainty.fit
        self.names = list(fit.adapter.model.data.param_names)[: len(fit.results.params)]
        self.own = np.arange(len(self.names))[fit.coefficients]
        self.extras = np.delete(np.arange(len(self.names)), self.own)
        self.knots = len(self.names) + np.arange(uncertainty.n_found)
        self.names[fit.coefficients] = coefficient_names(uncertainty.lines)
        searched = {uncertainty.term_of(line): line for line in uncertainty.lines}
        self._lines = {
            term: searched[term]
            for term in range(len(uncertainty.searched))
            if uncertainty.found(searched[term]).any()
        }
        for line in self._lines.values():
            self.names += [
                knot_name(line, j) for j in np.flatnonzero(uncertainty.found(line)).tolist()
            ]

    def of_formula(self, rows: Array, alpha: float, constants: Array | float = 0) -> ContrastResult:
        return self.uncertainty.read(Contrasts(rows, constants=constants), alpha)

    def of_extras(self, alpha: float) -> ContrastResult:
        if not len(self.extras):
            return ContrastResult(*np.empty((len(ContrastResult._fields), 0)))
        whole = self.uncertainty.fit.whole_estimate
        return Wald(whole).contrasts(Contrasts(np.eye(len(whole.params))[self.extras]), alpha)

    def _of_knots(self, alpha: float) -> ContrastResult:
        """Times are counted from the origin, in the unit that slopes are per."""
        parts = [np.empty((len(ContrastResult._fields), 0))]
        for term, line in self._lines.items():
            se, lower, upper = self.method.knots(term, alpha)
            places = np.array([line.basis.knots[self.uncertainty.found(line)], lower, upper])
            value, lower, upper = line.along(places) if line.axis.is_time else places
            parts.append(np.array([value, se / line.basis.scale, se * np.nan, lower, upper]))
        return ContrastResult(*np.hstack(parts))

    def table(self, alpha: float) -> ContrastResult:
        check_alpha(alpha)
        table = np.empty((len(ContrastResult._fields), len(self.names)))
        table[:, self.own] = self.of_formula(np.eye(len(self.own)), alpha)
        table[:, self.extras] = self.of_extras(alpha)
        table[:, self.knots] = self._of_knots(alpha)
        return ContrastResult(*table)

    @cached_property
    def usual(self) -> ContrastResult:
        return self.table(USUAL_ALPHA)

    @cached_property
    def cov(self) -> Array:
        """It has the table's errors. What has none has NaN throughout."""
        fit = self.uncertainty.fit
        cov = np.zeros((len(self.names), len(self.names)))
        if len(self.extras):
            cov = scipy.linalg.block_diag(fit.whole_estimate.cov, np.eye(len(self.knots)))
        if self.method.estimate is not fit.estimate or not len(self.extras):
            measured = np.append(self.own, self.knots)
            cov[measured] = cov[:, measured] = 0
            cov[np.ix_(measured, measured)] = self.method.estimate.cov
        variances = cov.diagonal()
        factors = self.usual.se / np.sqrt(np.where(variances > 0, variances, np.inf))
        return cov * np.outer(factors, factors)

    def t_test(self, hypotheses: object) -> ContrastResults:
        """statsmodels' own kind of result, with this library's p-values and intervals."""
        try:
            constraint = patsy.DesignInfo(self.names).linear_constraint(hypotheses)
        except (patsy.PatsyError, ValueError) as error:
            raise ValueError(
                f"t_test cannot read {hypotheses!r}; write it like 'a = b', or give a weight for "
                f"each of {self.names[:MOST_LISTED]}."
            ) from error
        rows = constraint.coefs
        nulls = constraint.constants.ravel()
        read = partial(self._less_nulls, rows, nulls)
        value, se, pvalue, *_ = read(USUAL_ALPHA)
        t = np.where(np.isnan(pvalue), np.nan, value / np.where(se > 0, se, np.nan))
        df = self.method.estimate.df
        law = {"t": t} if np.isfinite(df) else {"statistic": t, "distribution": "norm"}
        test = ContrastResults(effect=value + nulls, sd=se, df_denom=df, **law)
        test.pvalue = pvalue.squeeze()

        def conf_int(alpha: float = USUAL_ALPHA) -> Array:
            check_alpha(alpha)
            return np.column_stack(read(alpha)[-2:]) + nulls[:, None]

        test.conf_int = conf_int
        return test

    def _less_nulls(self, rows: Array, nulls: Array, alpha: float) -> ContrastResult:
        """Combinations of any of the parameters, less their values under the null hypothesis."""
        table = np.array(self.of_formula(rows[:, self.own], alpha, -nulls))
        for index in np.flatnonzero(np.delete(rows, self.own, axis=1).any(axis=1)):
            total = self._sum(rows[index])
            pvalue = total.pvalue(nulls[index], self.method.least_alpha)
            value, *ends = np.array([total.value, *total.interval(alpha)]) - nulls[index]
            table[:, index] = value, total.se, pvalue, *ends
        return ContrastResult(*table)

    def _sum(self, row: Array) -> Sum:
        """A row as parts: its contrast of the formula's coefficients, and each other parameter."""
        others = np.append(self.extras, self.knots)
        used = np.append(True, row[others] != 0)

        def read(alpha: float) -> ContrastResult:
            contrast = self.of_formula(row[None, self.own], alpha)
            parts = np.hstack([contrast, self.of_extras(alpha), self._of_knots(alpha)])
            return ContrastResult(*parts[:, used])

        loadings = np.zeros((1 + len(others), len(row)))
        loadings[0, self.own] = row[self.own]
        loadings[np.arange(len(others)) + 1, others] = 1
        loadings = loadings[used]
        cov = loadings @ np.nan_to_num(self.cov) @ loadings.T
        value, se, *_ = read(USUAL_ALPHA)
        cov[np.isnan(se), np.isnan(se)] = np.nan
        return Sum(value, np.append(1, row[others])[used], cov, lambda alpha: read(alpha)[-2:])
