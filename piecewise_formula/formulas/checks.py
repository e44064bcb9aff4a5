"""Faults in the data that an engine would hit late, at great cost, or without naming the cause."""

import pandas as pd

from ..messages import suggestion
from ..terms.columns import NUMERIC_KINDS, non_number
from .code import log_base, read_code

# Text with a level for nearly every row is numbers that failed to parse, not a factor. Fixed
# effects need two rows a level, so they stay below this share.
_MOST_LEVELS_PER_ROW = 0.8
_FEW_LEVELS = 50


def response_columns(formula: str, data: pd.DataFrame) -> list[str]:
    """The columns that the left side uses as numbers, with no code that could recode them."""
    left = formula.partition("~")[0].strip()
    if not left:
        raise ValueError(f"{formula!r} has no response; write it like 'y ~ hinge(x, ...)'.")
    code = read_code(left)
    plain = code.label in data or not code.function or log_base(left)
    return [name for name in code.variables if plain and name in data]


def check_response(name: str, column: pd.Series) -> None:
    """Refuse a text response, which an engine would expand to a column per value.

    Two values may be the successes and failures of a binomial GLM, so those pass here.
    """
    if pd.api.types.infer_dtype(column) not in NUMERIC_KINDS and column.nunique() > 2:
        raise TypeError(
            f"The response {name} must hold numbers, not values like {non_number(column)!r}; "
            "convert it with pd.to_numeric."
        )


def check_levels(name: str, column: pd.Series) -> None:
    """Refuse a covariate that would get a column for nearly every row."""
    n_levels = column.nunique()
    if n_levels > max(_FEW_LEVELS, _MOST_LEVELS_PER_ROW * len(column)):
        raise TypeError(
            f"{name} holds values like {non_number(column)!r}, so it counts as a factor, with "
            f"{n_levels} levels in {len(column)} rows; convert it with pd.to_numeric."
        )


def explained(error: Exception, data: pd.DataFrame) -> BaseException:
    """The cause of an engine's error in evaluating a factor, where that says more."""
    cause = error.__cause__
    if isinstance(cause, NameError) and cause.name:
        hint = suggestion(cause.name, data.columns)
        return ValueError(f"The formula names {cause.name!r}, which is not a column; {hint}")
    return cause if isinstance(cause, ValueError | TypeError) else error
