"""A formula evaluated on data, with the rows that are left.

This is the first half of statsmodels' from_formula. It is done here so that one list of rows
serves every argument of every model, and because on small data from_formula's detours through
pandas take longer than a search.
"""

from collections import ChainMap
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from types import ModuleType

import numpy as np
import pandas as pd
import patsy
lazy from statsmodels.formula import options
lazy from statsmodels.formula.formulatools import handle_formula_data

from ..arrays import Array
from .checks import check_levels, check_response, explained, response_columns
from .code import names_in
from .data import Scope
from .parsing import parse
from .private import Spec


@dataclass(frozen=True, eq=False)
class Matrices:
    """Both sides of a formula, shaped (rows, columns), and which of the data's rows are `kept`."""

    endog: Array
    exog: Array
    endog_names: list[str]
    spec: Spec
    kept: Array

    def on_rows(self, wanted: Array) -> Matrices:
        """Only those of the data's rows that are also `wanted`."""
        own = wanted[self.kept]
        if own.all():
            return self
        return replace(self, endog=self.endog[own], exog=self.exog[own], kept=self.kept & wanted)

    def without(self, terms: Collection[str]) -> Matrices:
        """Without the columns of these terms, as from_formula's drop_cols has it."""
        names = list(self.spec.column_names)
        if not set(terms) & set(names):
            return self
        if isinstance(self.spec, patsy.DesignInfo):
            spec = self.spec.subset([name for name in self.spec.term_names if name not in terms])
        else:
            dropped = {"1" if name == "Intercept" else name for name in terms}
            spec = self.spec.subset([term for term in self.spec.terms if str(term) not in dropped])
        columns = [names.index(name) for name in spec.column_names]
        return replace(self, exog=self.exog[:, columns], spec=spec)


def evaluate(formula: str, data: pd.DataFrame, scope: Scope) -> Matrices:
    """Evaluate a formula with statsmodels' current engine, and drop rows with a missing value."""
    engine = _with_formulaic if options.formula_engine == "formulaic" else _with_patsy
    columns = _columns(formula, data)
    try:
        return engine(formula, data, columns, scope)
    except Exception as error:
        raise explained(error, data) from None


def _columns(formula: str, data: pd.DataFrame) -> dict[str, pd.Series]:
    """The columns that the formula names, checked, and with NaN for a missing number."""
    columns = {name: data[name] for name in names_in(formula) if name in data}
    responses = response_columns(formula, data)
    for name, column in columns.items():
        if isinstance(column, pd.DataFrame):
            raise ValueError(f"The data have several columns named {name!r}; rename all but one.")
        if name in responses and column.dtype.kind not in "iuf":
            check_response(name, column)
            if column.dtype == object and pd.api.types.infer_dtype(column) not in (
                "string",
                "boolean",
            ):
                columns[name] = pd.to_numeric(column)
        elif (
            not isinstance(column.dtype, np.dtype) and column.dtype.kind in "iuf" and column.hasnans
        ):
            columns[name] = column.astype(float)
    return columns


def _with_formulaic(
    formula: str, data: pd.DataFrame, columns: Mapping[str, pd.Series], scope: Scope
) -> Matrices:
    (endog, exog), missing, spec = handle_formula_data(data.assign(**columns), None, formula, scope)
    kept = np.ones(len(data), bool) if missing is None else ~np.asarray(missing)
    return Matrices(endog.to_numpy(float), exog.to_numpy(float), list(endog), spec, kept)


def _with_patsy(
    formula: str, data: pd.DataFrame, columns: Mapping[str, pd.Series], scope: Scope
) -> Matrices:
    description, whole_factors = parse(formula)
    quick = {name: _quick(name, columns[name]) for name in whole_factors & columns.keys()}
    response = formula.partition("~")[0].strip()
    if response in quick:  # a plain column needs no trip through Python's parser
        looked_up = patsy.Term([patsy.LookupFactor(response)])
        description = patsy.ModelDesc([looked_up], description.rhs_termlist)
    source: Mapping[str, object] = {**columns, **quick}
    if "Q" in formula:  # it may ask for any column
        source = ChainMap(dict(source), data)
    if not all(
        callable(one) or isinstance(one, ModuleType | int | float) for one in scope.values()
    ):
        source = data.assign(**columns)  # given a frame, patsy checks other variables' indexes
    missing = _DropMissing()
    endog, exog = patsy.dmatrices(description, source, patsy.EvalEnvironment([scope]), missing)
    if len(missing.kept) != len(data):
        raise ValueError(
            f"The formula's variables have {len(missing.kept)} rows, but the data have "
            f"{len(data)}; put them in the data."
        )
    names = endog.design_info.column_names
    return Matrices(np.asarray(endog), np.asarray(exog), names, exog.design_info, missing.kept)


def _quick(name: str, column: pd.Series) -> pd.Series | pd.Categorical | Array:
    """The column in the form that patsy reads fastest."""
    if column.dtype in (float, int):
        return column.to_numpy()
    if column.dtype.kind == "O" and not isinstance(column.dtype, pd.CategoricalDtype):
        check_levels(name, column)
    is_text = pd.api.types.infer_dtype(column) == "string"
    return pd.Categorical(column.to_numpy(object)) if is_text else column


class _DropMissing(patsy.NAAction):
    """Drops the rows that have a missing value, and notes which are `kept`."""

    def is_numerical_NA(self, values: Array) -> Array:
        missing = np.isnan(np.asarray(values))
        return missing.any(axis=1) if missing.any() else np.zeros(len(missing), bool)

    def handle_NA(self, values: list[Array], is_NAs: list[Array], origins: object) -> list[Array]:
        self.kept = ~np.logical_or.reduce(is_NAs)
        return values if self.kept.all() else [value[self.kept] for value in values]
