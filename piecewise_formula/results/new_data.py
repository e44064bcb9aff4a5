"""What users pass to predict, as a frame."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from ..formulas.code import names_in
from ..formulas.data import as_frame, with_index_as_columns
from ..terms.columns import as_column
from .lines import Line


def as_new_data(new: object, lines: Sequence[Line]) -> pd.DataFrame:
    """New data as a frame. Where x is the only variable, they may be its values alone."""
    fit = lines[0].fit
    of_terms = {name for line in lines for term in line.terms for name in term.subject.variables}
    in_formula = names_in(fit.formula.partition("~")[2])
    names = sorted(name for name in in_formula if name in fit.frame or name in of_terms)
    if isinstance(new, pd.Series) and new.index.isin(names).any():  # it is one row
        frame = new.to_frame().T.infer_objects()
    elif isinstance(new, pd.Series) and new.name in names:
        frame = new.to_frame()
    elif isinstance(new, pd.Series) and names and new.name in fit.frame:
        raise ValueError(
            f"The new values are of {new.name}, but the model uses {', '.join(names)}; pass a "
            "DataFrame, or rename them."
        )
    elif _is_table(new):
        frame = as_frame(new, "new")
    else:
        frame = _of_one_variable(new, names, lines[0])
    return with_index_as_columns(frame)


def _is_table(new: object) -> bool:
    if isinstance(new, list | tuple):
        return bool(new) and isinstance(new[0], Mapping)
    if isinstance(new, np.ndarray):
        return new.dtype.names is not None
    return isinstance(new, Mapping) or hasattr(new, "columns")


def _of_one_variable(values: object, names: list[str], line: Line) -> pd.DataFrame:
    column = as_column(values, "new") if len(names) <= 1 else None
    if column is None:
        raise TypeError(
            f"The model uses {', '.join(names)}, so values alone do not say where to predict; "
            "pass a DataFrame, or a dict with each of those."
        )
    if line.axis.is_time and line.name in (names or [line.name]):  # times may be written as text
        index = column.index if isinstance(column, pd.Series) else None
        column = pd.Series(line.axis.labels(line.axis.numbers(column, "new")), index)
    # A formula that names no column reads the index, as in segment(series.index, ...).
    return pd.DataFrame({names[0]: column}) if names else pd.DataFrame(index=np.asarray(column))
