"""A term with by=: one term for each level, which is zero in the rows of the others."""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from ..arrays import Array
from ..messages import MOST_LISTED
from .axis import Axis
from .columns import as_column
from .options import KNOTS_ARGUMENT, Options
from .term import Term

# A design has a few columns for each level and a row for each of all their rows, so it grows with
# the square of the levels. This many take gigabytes.
MAX_LEVELS = 1000


@dataclass(frozen=True, eq=False)
class GroupedTerm:
    """The `terms` of the `levels`. They share their axis, their origin and all the training x.

    `codes` has the position of each training row's level, or -1. If the user has said where the
    lines meet, it `has_origin`.
    """

    terms: Sequence[Term]
    levels: list[Hashable]
    codes: Array
    has_origin: bool

    @classmethod
    def learn(cls, x: Sequence[object], by: Sequence[object], options: Options) -> GroupedTerm:
        straight = Term.straight(x, options)
        labels = pd.concat([pd.Series(as_column(chunk, "by")) for chunk in by])
        if len(labels) != len(straight.x):
            raise ValueError(
                f"by has {len(labels)} values for {len(straight.x)} rows; name a column, unquoted."
            )
        codes, found = pd.factorize(labels, sort=True)
        levels = [
            level.item() if isinstance(level, np.number | np.bool_) else level for level in found
        ]
        if not 0 < len(levels) <= MAX_LEVELS:
            raise ValueError(
                f"by has {len(levels)} levels, but the limit is 1 to {MAX_LEVELS}. To fit many "
                "series separately, pass data.groupby(...) to find_knots."
            )
        knots = _by_level(options.knots, KNOTS_ARGUMENT[options.kind], levels)
        flats = _by_level(options.flat, "flat", levels)
        terms = []
        for position, level in enumerate(levels):
            own = straight.x[codes == position]
            with naming(level):
                if np.isnan(own).all():
                    raise ValueError("x has no values that are not missing; drop those rows.")
                for_level = replace(options, knots=knots[position], flat=flats[position])
                terms.append(straight.bent(own, x[0], for_level))
        return cls(terms, levels, codes, options.origin is not None)

    @property
    def axis(self) -> Axis:
        return self.terms[0].axis

    @property
    def x(self) -> Array:
        """The training x, which is missing where the level is."""
        return np.where(self.codes < 0, np.nan, self.terms[0].x)

    def numbers(self, values: object) -> Array:
        """New values of x as floats. Each level has its own knots to round them onto."""
        every_knot = np.concatenate([term.basis.knots for term in self.terms])
        return self.terms[0].with_knots(every_knot).numbers(values)

    def columns(self, values: object, by: object) -> Array:
        """Each level's columns in turn, shaped (rows, columns) as the engines want them."""
        x = self.numbers(values)
        codes = positions_in(self.levels, as_column(by, "by"), "by")
        widths = [term.basis.width(len(term.basis.knots)) for term in self.terms]
        out = np.zeros((len(x), sum(widths)), order="F")
        blocks = np.split(out, np.cumsum(widths)[:-1], axis=1)
        for position, (term, block) in enumerate(zip(self.terms, blocks, strict=True)):
            rows = np.flatnonzero(codes == position)
            block[rows] = term.basis.columns(x[rows]).T
        out[(codes < 0) | np.isnan(x)] = np.nan
        return out

    def arguments(self, by: str) -> str:
        """The arguments after x that rebuild this term on any data. Users store this text."""

        def for_each(texts: list[str]) -> str:
            pairs = zip(map(_literal, self.levels), texts, strict=True)
            return f"{{{', '.join(f'{level!r}: {text}' for level, text in pairs)}}}"

        knots = for_each([term.written_knots() for term in self.terms])
        flats = [term.written_flat() for term in self.terms]
        flat = flats[0] if len(set(flats)) == 1 else for_each(flats)
        has_flat = any(term.basis.flat for term in self.terms)
        written = self.terms[0].arguments_with(knots, flat if has_flat else None, self.has_origin)
        return f"{written}, by={by}"


@contextmanager
def naming(level: Hashable) -> Iterator[None]:
    """Have an error about a term say which level it is about."""
    try:
        yield
    except ValueError as error:
        raise ValueError(f"In the level {level!r}: {error}") from None


def positions_in(levels: list[Hashable], values: object, name: str) -> Array:
    """Each value's position among the levels, or -1 if it is missing."""
    labels = pd.Series(values, dtype=object)
    positions = pd.Index(levels, dtype=object, tupleize_cols=False).get_indexer(labels)
    unknown = labels[(positions < 0) & labels.notna()]
    if len(unknown):
        raise ValueError(
            f"{name} has the new level {unknown.iloc[0]!r}; "
            f"the fit knows only the levels {levels[:MOST_LISTED]}."
        )
    return positions


def _literal(level: Hashable) -> Hashable:
    """What stands for a level in a formula. A date or an interval goes by its text."""
    if isinstance(level, int) or (isinstance(level, float) and np.isfinite(level)):
        return level
    return str(level)


def _by_level(value: object, name: str, levels: list[Hashable]) -> list[object]:
    """Each level's share of an argument that may be a dict."""
    if not isinstance(value, Mapping):
        return [value] * len(levels)
    keys = [level if level in value else _literal(level) for level in levels]
    for key in keys:
        if key not in value:
            raise ValueError(f"{name} has no entry for the level {key!r}; add one, if only [].")
    for key in value.keys() - set(keys):
        raise ValueError(
            f"{name} has an entry for {key!r}, but the levels of by are {levels[:MOST_LISTED]}; "
            "remove it."
        )
    return [value[key] for key in keys]
