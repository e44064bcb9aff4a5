"""What the library tells its users: warnings, argument errors and progress."""

import difflib
import numbers
import operator
import sys
import time
import warnings
from collections.abc import Collection, Hashable, Iterable, Iterator
from contextlib import contextmanager

import numpy as np
lazy from tqdm import tqdm

# Work that ends within this many seconds shows no progress bar.
_PROGRESS_DELAY = 2
# A message lists no more than this many names.
MOST_LISTED = 20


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
    ours = (f"{__package__}.", "functools")
    frame = sys._getframe()
    level = 1
    while frame.f_back and frame.f_globals.get("__name__", "").startswith(ours):
        frame = frame.f_back
        level += 1
    warnings.warn(message, PiecewiseWarning, stacklevel=level)


@contextmanager
def hushed() -> Iterator[list[warnings.WarningMessage]]:
    """Collect the warnings of work that the user did not ask for, in place of showing them."""
    with warnings.catch_warnings(record=True) as caught, np.errstate(all="ignore"):
        warnings.simplefilter("always")
        yield caught


def progress[Item](items: Iterable[Item], label: str) -> Iterator[Item]:
    """The items, with a progress bar if they take long. Making one outlasts many a loop."""
    start = time.monotonic()
    total = operator.length_hint(items) or None
    remaining = iter(items)
    for n_done, item in enumerate(remaining, 1):
        yield item
        if time.monotonic() - start > _PROGRESS_DELAY and n_done != total:
            yield from tqdm(remaining, label, total, leave=False, initial=n_done)


def suggestion(name: str, known: Iterable[object]) -> str:
    """The end of a message about an unknown name: the nearest known one, or a list."""
    names = [str(one) for one in known]
    if close := difflib.get_close_matches(name, names, n=1):
        return f"did you mean {close[0]!r}?"
    return f"use one of {names[:MOST_LISTED]}."


def check_choice(name: str, value: object, choices: Collection[object]) -> None:
    if not isinstance(value, Hashable) or value not in choices:
        listed = ", ".join(map(repr, choices))
        raise ValueError(f"{name}={value!r} is not valid; use one of {listed}.")


def check_count(name: str, value: object, least: int, most: int) -> None:
    if isinstance(value, bool) or not isinstance(value, numbers.Integral):
        raise TypeError(f"{name}={value!r} must be a whole number, from {least} to {most}.")
    if not least <= int(value) <= most:
        raise ValueError(
            f"{name}={value} is outside the limits; use a number from {least} to {most}."
        )


def check_alpha(alpha: float) -> None:
    if not (isinstance(alpha, numbers.Real) and 0 < alpha < 1):
        raise ValueError(f"alpha={alpha!r} must lie between 0 and 1; 0.05 gives 95% intervals.")
