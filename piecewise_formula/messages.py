"""What the library tells its users: warnings, argument errors and progress."""

import numbers
import sys
import warnings
from collections.abc import Collection, Hashable, Iterable
from typing import Any, TypeVar

Item = TypeVar("Item")


class PiecewiseWarning(UserWarning):
    """A statistical doubt about a piecewise fit.

    Examples
    --------
    >>> import warnings
    >>> with warnings.catch_warnings():
    ...     warnings.simplefilter("ignore", PiecewiseWarning)
    """


def warn(message: str) -> None:
    """Issue a PiecewiseWarning that points at the user's own line."""
    frame: Any = sys._getframe()
    level = 1
    while frame.f_back and frame.f_globals.get("__name__", "").startswith((__package__, "functools")):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, PiecewiseWarning, stacklevel=level)


def progress(items: Iterable[Item], label: str) -> Iterable[Item]:
    from tqdm import tqdm  # only long work pays for the import

    return tqdm(items, desc=label, delay=2, leave=False)


def check_choice(name: str, value: Any, choices: Collection[Any]) -> None:
    if not isinstance(value, Hashable) or value not in choices:
        raise ValueError(f"{name}={value!r} is not valid; use one of {', '.join(map(repr, choices))}.")


def check_count(name: str, value: Any, least: int, most: int) -> None:
    if isinstance(value, bool) or not isinstance(value, numbers.Integral):
        raise TypeError(f"{name}={value!r} must be a whole number, from {least} to {most}.")
    if not least <= int(value) <= most:
        raise ValueError(f"{name}={value} is outside the limits; use a number from {least} to {most}.")


def check_alpha(alpha: float) -> None:
    if not (isinstance(alpha, numbers.Real) and 0 < alpha < 1):
        raise ValueError(f"alpha={alpha!r} must lie between 0 and 1; 0.05 gives 95% intervals.")
