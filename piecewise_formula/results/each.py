"""One job for each of many series. A series that fails is set aside, and warnings are gathered."""

import re
from collections.abc import Callable, Hashable, Mapping
from typing import NamedTuple

import patsy

from ..messages import hushed, progress, warn

# A warning names this many of its series.
_MOST_NAMED = 10
# Warnings are of one kind if they start with this many of the same letters.
_LETTERS_OF_A_KIND = 24


class Outcomes[Made](NamedTuple):
    """By series: what was `made`, or the message of what went wrong."""

    made: dict[Hashable, Made]
    failures: dict[Hashable, str]


def for_each[Given, Made](
    series: Mapping[Hashable, Given], job: Callable[[Given], Made], label: str
) -> Outcomes[Made]:
    """If no series succeeds, the fault is hardly theirs, and the first error is raised."""
    outcomes: Outcomes[Made] = Outcomes({}, {})
    first_error = None
    by_kind: dict[str, dict[Hashable, str]] = {}
    for key in progress(series, label):
        with hushed() as caught:
            try:
                outcomes.made[key] = job(series[key])
            except (ValueError, TypeError, patsy.PatsyError) as error:
                first_error = first_error or error
                outcomes.failures[key] = str(error)
                continue
        for warning in caught:
            if not issubclass(warning.category, DeprecationWarning | PendingDeprecationWarning):
                message = str(warning.message)
                kind = re.sub(r"[^a-z]", "", message)[:_LETTERS_OF_A_KIND]
                by_kind.setdefault(kind, {}).setdefault(key, message)
    if first_error and not outcomes.made:
        raise first_error
    if outcomes.failures:
        warn(f"{_naming(outcomes.failures)} failed, and are left out. {_first(outcomes.failures)}")
    for messages in by_kind.values():
        warn(f"{_naming(messages)} have a warning. {_first(messages)}")
    return outcomes


def _naming(messages: Mapping[Hashable, str]) -> str:
    names = [repr(key) for key in list(messages)[:_MOST_NAMED]]
    more = len(messages) - len(names)
    return f"The series [{', '.join(names)}{f', and {more} more' * bool(more)}]"


def _first(messages: Mapping[Hashable, str]) -> str:
    key, message = next(iter(messages.items()))
    return f"For {key!r}: {message}"
