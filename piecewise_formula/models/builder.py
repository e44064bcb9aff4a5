"""Building statsmodels models on the user's behalf.

One list of rows serves the formula and every argument. A row is left out if it is outside
`subset`, misses any value, or has no weight.
"""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from types import FrameType

import numpy as np
import pandas as pd

from ..arrays import Array
from ..formulas import private
from ..formulas.code import names_in
from ..formulas.data import Scope, as_frame, scope_for, take_rows, with_index_as_columns
from ..formulas.matrices import Matrices, evaluate
from ..messages import check_choice
from . import columns
from .adapter import Arguments, ModelAdapter, Source
from .arguments import check_arguments, searchable_class
from .covariance import ROW_KEYWORDS, read_labels


@dataclass(frozen=True, eq=False)
class ModelBuilder:
    """A model class with its data, its arguments, and the options for its `fit`.

    `names` holds the arguments that were given as the name of a column. `rows` has each row's
    position in the user's data.
    """

    model_class: type
    data: pd.DataFrame
    scope: Scope
    arguments: Arguments
    options: Arguments
    names: dict[str, str]
    drop_cols: tuple[str, ...]
    may_drop: bool
    rows: Array

    @classmethod
    def of(
        cls,
        model: Callable[..., object],
        formula: str,
        data: object,
        arguments: Mapping[str, object],
        options: Mapping[str, object],
        caller: FrameType,
    ) -> ModelBuilder:
        if not isinstance(formula, str) or "~" not in formula:
            raise TypeError(f"formula={formula!r} must be a string like 'y ~ hinge(x, ...)'.")
        model_class, given = searchable_class(model, _without_none(arguments))
        check_arguments(model_class, given, _without_none(options))
        adapter = ModelAdapter.for_class(model_class)
        frame = with_index_as_columns(as_frame(data))

        subset = given.pop("subset", None)
        missing = given.pop("missing", "drop")
        check_choice("missing", missing, ["drop", "raise", "none"])
        drop_cols = (*adapter.dropped_terms, *given.pop("drop_cols", ()))
        formulas = " ".join([formula, *_formulas_among(adapter, given)])
        scope = scope_for(names_in(formulas), frame, given.pop("eval_env", None), caller)
        names = {
            k: v for k, v in given.items() if k in adapter.row_arguments and isinstance(v, str)
        }
        for name in given.keys() & adapter.row_arguments.keys():
            given[name] = adapter.row_arguments[name](name, given[name], frame)
            _check_length(name, given[name], len(frame))
        read = _change_labels(
            adapter, _without_none(options), lambda k, v: read_labels(k, v, frame)
        )
        builder = cls(
            model_class,
            frame,
            scope,
            given,
            read,
            names,
            drop_cols,
            missing == "drop",
            np.arange(len(frame)),
        )
        if subset is None:
            return builder
        return builder.on_rows(pd.Series(builder.rows, index=frame.index).loc[subset].to_numpy())

    @property
    def adapter(self) -> type[ModelAdapter]:
        return ModelAdapter.for_class(self.model_class)

    def on_rows(self, rows: Array) -> ModelBuilder:
        """The model for some rows of its data."""
        n_rows = len(self.data)
        return replace(
            self,
            rows=self.rows[rows],
            data=self.data.take(rows),
            scope={name: take_rows(value, rows, n_rows) for name, value in self.scope.items()},
            arguments=self.adapter.on_rows(self.arguments, rows, n_rows),
            options=_change_labels(
                self.adapter, self.options, lambda _, v: take_rows(v, rows, n_rows)
            ),
        )

    def rewritten(self, rewrite: Callable[[str], str]) -> ModelBuilder:
        """With each argument that is a formula, or a dict of them, rewritten."""
        changes: Arguments = {}
        for name in self.arguments.keys() & set(self.adapter.formula_arguments):
            value = self.arguments[name]
            is_dict = isinstance(value, Mapping)
            changes[name] = {k: rewrite(v) for k, v in value.items()} if is_dict else rewrite(value)
        return replace(self, arguments=self.arguments | changes) if changes else self

    def build(self, formula: str) -> ModelAdapter:
        """The model for a formula, as its from_formula would give it."""
        matrices = self.matrices(formula, {})
        if not matrices.exog.shape[1]:
            raise ValueError(
                f"The best line is flat throughout, which leaves {formula!r} with no coefficient "
                "to estimate. Add an intercept or a covariate, or ask for a free line with find=1."
            )
        dropped = np.flatnonzero(~matrices.kept)
        index = self.data.index.delete(dropped) if len(dropped) else self.data.index
        # Column by column is how pandas holds a frame, and how the solvers want a design.
        endog = pd.DataFrame(
            np.asfortranarray(matrices.endog), index, matrices.endog_names, copy=False
        )
        exog = pd.DataFrame(
            np.asfortranarray(matrices.exog), index, matrices.spec.column_names, copy=False
        )
        built = self.adapted(matrices, endog, exog)
        private.attach_formula(built.model, formula, matrices.spec, self.data, dropped.tolist())
        return built

    def adapted(
        self, matrices: Matrices, endog: Array, exog: Array, **changes: object
    ) -> ModelAdapter:
        """The model for these matrices, in whichever form it is to hold them."""
        n_rows = len(self.data)
        rows = np.flatnonzero(matrices.kept)

        def fitted(name: str, labels: Array) -> Array:
            if len(labels) != len(rows):  # statsmodels itself wants only those of the fitted rows
                _check_length(name, labels, n_rows)
                labels = labels[rows]
            return labels.astype(int)

        arguments = self.arguments
        if len(rows) < n_rows:
            arguments = self.adapter.on_rows(arguments, rows, n_rows)
        source = Source(self.data, matrices.kept, self.scope, self.names)
        model = self.adapter.construct(self.model_class, endog, exog, arguments | changes, source)
        return self.adapter(model, _change_labels(self.adapter, self.options, fitted))

    def matrices(self, formula: str, functions: Scope) -> Matrices:
        """The formula's matrices on the rows that count. It may also call these `functions`."""
        matrices = evaluate(formula, self.data, self.scope | functions).without(self.drop_cols)
        matrices = matrices.on_rows(self._complete())
        if not (self.may_drop or matrices.kept.all()):
            row = self.data.index[np.argmin(matrices.kept)]
            raise ValueError(f"Row {row!r} has a missing value; drop it, or pass missing='drop'.")
        self._check_response(matrices)
        matrices = matrices.on_rows(self._weighted(matrices))
        if not matrices.kept.any():
            raise ValueError(
                "Every row has a missing value; check the columns that the model uses."
            )
        _check_finite(matrices.endog, ["The response"] * matrices.endog.shape[1])
        _check_finite(matrices.exog, matrices.spec.column_names)
        return matrices

    def _complete(self) -> Array:
        """The rows that miss no argument's value."""
        n_rows = len(self.data)
        per_row = [
            self.arguments[name] for name in self.arguments.keys() & self.adapter.row_arguments
        ]
        _change_labels(self.adapter, self.options, lambda _, labels: per_row.append(labels))
        named = names_in(" ".join(_formulas_among(self.adapter, self.arguments)))
        per_row += [self.data[name].to_numpy() for name in named if name in self.data]
        complete = np.ones(n_rows, bool)
        for values in per_row:
            if len(values) == n_rows:
                complete &= pd.notna(values).reshape(n_rows, -1).all(axis=1)
        return complete

    def _weighted(self, matrices: Matrices) -> Array:
        """The rows that have some weight, and some trials."""
        weighted = np.ones(len(self.data), bool)
        for name, reader in self.adapter.row_arguments.items():
            if reader is columns.weights and name in self.arguments:
                weighted &= self.arguments[name] > 0
        if matrices.endog.shape[1] == 2:
            weighted[matrices.kept] &= matrices.endog.any(axis=1)
        return weighted

    def _check_response(self, matrices: Matrices) -> None:
        names = matrices.endog_names
        if len(names) > 1 + self.adapter.takes_two_columns(self.arguments):
            raise TypeError(
                f"The response has {len(names)} columns, {', '.join(names[:2])}, but must be one "
                "column of numbers. Recode text or True and False as 0 and 1; for successes and "
                "failures use smf.glm with a Binomial family."
            )


def _without_none(arguments: Mapping[str, object]) -> Arguments:
    return {name: value for name, value in arguments.items() if value is not None}


def _formulas_among(adapter: type[ModelAdapter], arguments: Arguments) -> Iterator[str]:
    for name in arguments.keys() & set(adapter.formula_arguments):
        value = arguments[name]
        yield from value.values() if isinstance(value, Mapping) else [value]


def _change_labels(
    adapter: type[ModelAdapter], options: Arguments, change: Callable[[str, Array], object]
) -> Arguments:
    """The options of `fit`, with `change` applied to each that has a label per row."""
    changed = options | {k: change(k, options[k]) for k in adapter.row_options if k in options}
    if keywords := _without_none(options.get("cov_kwds") or {}):
        per_row = {
            k: change(f"cov_kwds[{k!r}]", keywords[k]) for k in ROW_KEYWORDS if k in keywords
        }
        changed["cov_kwds"] = dict(options["cov_kwds"]) | per_row
    return changed


def _check_length(name: str, values: Array, n_rows: int) -> None:
    if len(values) != n_rows:
        raise ValueError(f"{name} has {len(values)} values for {n_rows} rows; give one for each.")


def _check_finite(matrix: Array, names: list[str]) -> None:
    if not np.isfinite(matrix).all():
        row, column = np.argwhere(~np.isfinite(matrix))[0]
        raise ValueError(
            f"{names[column]} holds {matrix[row, column]}; drop those rows, or replace it with NaN."
        )
