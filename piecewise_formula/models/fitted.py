"""What a fitted statsmodels model says, in one form for all its classes."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
lazy from statsmodels.base.model import Results

from ..arrays import Array, fingerprint, null_space
from ..formulas import private
from ..formulas.code import read_code
from ..formulas.data import as_frame
from ..formulas.design import Design, Factor
from ..formulas.engines import read_design
from ..inference.estimate import Estimate
from ..messages import hushed
from .adapter import Arguments, ModelAdapter

# A field's type is read when its class is made, but an alias leaves the import lazy.
type _Results = Results

# Levels whose codings have fingerprints this far apart can be told from the design alone.
_DISTINCT_CODES = 1e-9


@dataclass(frozen=True, eq=False)
class FittedModel:
    """A statsmodels fit, of which the user's own object is the `original`.

    `results` and the adapter's model are copies, which nothing that happens to the original can
    change. The formula's coefficients start at position `first` among the parameters. The
    adapter has the fit's options only if the library itself has made the fit: if it `is_ours`.

    Where a shape has `held` some coefficients at 0, the original and its `formula` lack their
    columns, and the copies have them.
    """

    original: _Results
    results: _Results
    adapter: ModelAdapter
    design: Design
    first: int
    is_ours: bool
    formula: str
    held: Array | bool = False
    _narrow: _Results | None = None

    @classmethod
    def of(
        cls, original: Results, options: Arguments | None = None, design: Design | None = None
    ) -> FittedModel:
        """The library gives the `options` and `design` of a fit that it has made itself."""
        _check_readable(original)
        results = private.detached(private.bare(original))
        model = results.model = private.detached(original.model)
        model.data = private.detached(model.data)
        model.data.frame = as_frame(model.data.frame)
        adapter = ModelAdapter.for_class(type(model))(model, options or {})
        design = design or read_design(private.spec_of(model))
        width = len(design.names)
        names = list(model.data.param_names)
        starts = [
            start for start in range(len(names)) if names[start : start + width] == design.names
        ]
        if not starts or adapter.exog.shape[1] != width:
            raise TypeError(
                f"{adapter.name} has changed the formula's {width} columns, so its slopes cannot "
                "be read; fit a model that has one coefficient per column."
            )
        return cls(
            original, results, adapter, design, starts[0], options is not None, str(model.formula)
        )

    def widened(self, adapter: ModelAdapter, design: Design, positions: Array) -> FittedModel:
        """As a fit of a model that has more columns, among which its own are at `positions`."""
        results = private.detached(self.results)
        adapter.widen(results, positions)
        held = ~np.isin(np.arange(len(design.names)), positions)
        return replace(
            self, results=results, adapter=adapter, design=design, held=held, _narrow=self.results
        )

    @property
    def n_held(self) -> int:
        return int(np.count_nonzero(self.held))

    @property
    def narrow(self) -> Results:
        """The copy of the results that has only the original's columns."""
        return self._narrow or self.results

    @property
    def frame(self) -> pd.DataFrame:
        return self.adapter.model.data.frame

    @property
    def exog(self) -> Array:
        return self.adapter.exog

    @property
    def coefficients(self) -> slice:
        """Where the formula's coefficients are among the parameters."""
        return slice(self.first, self.first + self.exog.shape[1])

    @property
    def params(self) -> Array:
        return np.array(self.results.params)[self.coefficients]

    @property
    def penalised(self) -> bool:
        by_class = type(self.results).__name__.startswith(("Regularized", "L1"))
        return by_class or getattr(self.results, "regularized", False)

    @property
    def response_name(self) -> str:
        names = self.adapter.model.endog_names
        if isinstance(names, str):
            return read_code(names).label if names.startswith(("Q(", "I(")) else names
        return f"share of {names[0]}"

    def statistic(self, name: str) -> float:
        """A figure of the fit, like its "aic", or NaN if this model has none."""
        with hushed():
            return type(self.adapter)(self.narrow.model, self.adapter.options).statistic(
                self.narrow, name
            )

    @cached_property
    def estimate(self) -> Estimate:
        """The formula's coefficients, with the fit's own covariance."""
        params = self.params
        if self.penalised:
            return _without_errors(params)
        undetermined = null_space(self.adapter.identifying(self.exog.T))
        rank = len(params) - len(undetermined) - self.n_held
        self.adapter.check_solved(self.results, rank)
        return read_estimate(self.adapter, self.results, self.coefficients, undetermined)

    @cached_property
    def whole_estimate(self) -> Estimate:
        """All the model's parameters, with the fit's own covariance."""
        if self.penalised:
            return _without_errors(np.array(self.results.params))
        with hushed():
            return read_estimate(self.adapter, self.results, slice(None))

    def variables_of(self, factor: Factor) -> set[str]:
        """The columns that a factor depends on, or failing any, the variables."""
        names = set(factor.subject.variables)
        return {name for name in names if name in self.frame} or names

    def values(self, factor: Factor) -> Array:
        """A factor's values in the fitted rows.

        The user's data may have changed since, so they are read from the design where possible.
        """
        if factor.term:
            return factor.term.x[self.adapter.fitted_rows(len(factor.term.x))]
        if factor.codes is not None:
            return factor.codes[self.adapter.fitted_rows(len(factor.codes))]
        for block in self.design.blocks:
            if block.factors != (factor,):
                continue
            columns = self.exog[:, block.columns]
            if factor.levels is None:
                return columns
            codes = fingerprint(block.codings[factor])
            order = np.argsort(codes)
            if (np.diff(codes[order]) > _DISTINCT_CODES).all():
                midpoints = (codes[order][1:] + codes[order][:-1]) / 2
                return order[np.searchsorted(midpoints, fingerprint(columns))]
        values = factor.evaluate(self.frame)
        return values[self.adapter.fitted_rows(len(values))]


def _without_errors(params: Array) -> Estimate:
    return Estimate(params, np.full((len(params), len(params)), np.nan), np.inf)


def read_estimate(
    adapter: ModelAdapter, results: Results, own: slice, undetermined: Array | None = None
) -> Estimate:
    """Some of the parameters of bare results, with their covariance and degrees of freedom."""
    df = getattr(results, "df_resid_inference", results.df_resid) if results.use_t else np.inf
    try:
        cov = np.asarray(results.cov_params())
    except ValueError as error:
        raise ValueError(
            "statsmodels gave this fit no covariance, as when it has not converged. Fit it again "
            "with another method= or start_params=, or with x in smaller numbers."
        ) from error
    ordinary = adapter.ordinary_cov(results)
    return Estimate(
        params=np.array(results.params)[own],
        cov=cov[own, own],
        df=df,
        null_space=undetermined,
        ordinary_cov=None if ordinary is None else ordinary[own, own],
    )


def _check_readable(results: Results) -> None:
    model = getattr(results, "model", None)
    if not (hasattr(model, "data") and hasattr(private.bare(results), "params")):
        raise TypeError(
            f"Expected a fitted statsmodels model, not {type(results).__name__}; call .fit() first."
        )
    name = type(model).__name__
    if (
        not ModelAdapter.for_class(type(model)).has_one_line
        or private.bare(results).params.ndim != 1
    ):
        raise TypeError(
            f"This {name} fit has several sets of coefficients, so it has no single line; "
            "fit one outcome at a time."
        )
    if results.model.data.exog is None:
        raise ValueError("This fit has lost its data; wrap it before calling remove_data().")
    if private.spec_of(model) is None:
        raise TypeError(
            f"This {name} fit has no formula that can be read; build the model from a formula with "
            "a piecewise term, like smf.ols('y ~ hinge(x, [30])', df)."
        )
