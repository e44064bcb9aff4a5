"""The two functions that formulas call."""

import inspect
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, NamedTuple

from numpy.typing import ArrayLike

from ..arrays import Array
from .grouped import GroupedTerm
from .options import Options
from .term import Term

Flat = str | int | Sequence[str | int] | None


_HEEDS_SHAPES = ContextVar("heeds_shapes", default=False)


class Variables(NamedTuple):
    """The arguments of a term that have a value per row."""

    x: object
    by: object = None


def hinge(
    x: ArrayLike,
    knots: ArrayLike | Mapping[Any, ArrayLike] | None = None,
    *,
    n_knots: int | None = None,
    spacing: str = "even",
    find: int | str | None = None,
    by: ArrayLike | None = None,
    jump: bool = False,
    closed: str = "left",
    linear: bool = True,
    shape: str | Sequence[str] | None = None,
    unit: str | None = None,
    origin: ArrayLike | None = None,
    zero_at: ArrayLike | None = None,
    check: bool = True,
) -> Array:
    """A broken line in x. Its coefficients are the first slope, then each change of slope.

    The columns are ``x, max(x - k1, 0), max(x - k2, 0), ...``. In a formula the term remembers
    its knots, and predictions outside the training range extend the end segments.

    Parameters
    ----------
    x : array_like
        Numbers, dates or durations. Missing values give missing rows.
    knots : scalar or sequence, optional
        Where the slope changes, in any order. A lone number is a place, never a count.
        For dates and durations write strings, like ``"2020-03-01"`` or ``"36h"``.
    n_knots : int, optional
        Place this many knots from the training data instead, up to 1,000.
    spacing : {"even", "quantile"}
        How `n_knots` are placed: evenly over the range of x, or at quantiles of its rows.
    find : int or "auto", optional
        Knots to estimate, on top of the given ones, up to 200. Only `find_knots` accepts it.
    by : array_like, optional
        Give each level its own knots and slopes, as in ``y ~ g + hinge(x, find=1, by=g)``. The
        given knots may then be a dict by level. `n_knots` and `find` apply to each level.
    jump : bool
        Add a step column per knot. Its coefficient is the gap between the two lines there.
    closed : {"left", "right"}
        Whether an x equal to a knot starts the new segment (default) or ends the old one.
    linear : bool
        False leaves out the x column, for the spelling ``x + hinge(x, 30, linear=False)``.
    shape : {"increasing", "decreasing", "convex", "concave"}, or a list of these, optional
        Ask for the best fit that has this shape. Only `find_knots` and `smooth` accept it. Jumps
        must rise or fall with the line, and a convex or concave line has none.
    unit : {"second", "minute", "hour", "day", "week", "month", "quarter", "year"}, optional
        For dates and durations, what a slope is per. The default is a day. A year is 365.25 days.
    origin : scalar, optional
        Where x is counted from, and so where intercepts are read. The default is 0, but the
        smallest training value for dates and for numbers too far from 0 for statsmodels to solve.
    zero_at : scalar, optional
        Make every column 0 at this x, on whichever side of the knots it lies. ``y ~ 0 + ...`` then
        passes through zero there, and ``I(y - 6) ~ 0 + ...`` through 6.
    check : bool
        False skips the check that the data determine every segment.

    Returns
    -------
    ndarray
        The columns, one row per value of x.

    Examples
    --------
    >>> hinge([0, 1, 2, 3, 4], 2).T
    array([[0., 1., 2., 3., 4.],
           [0., 0., 0., 1., 2.]])
    """
    return _columns("hinge", locals())


def segment(
    x: ArrayLike,
    at: ArrayLike | Mapping[Any, ArrayLike] | None = None,
    *,
    n_knots: int | None = None,
    spacing: str = "even",
    find: int | str | None = None,
    by: ArrayLike | None = None,
    jump: bool = False,
    closed: str = "left",
    flat: Flat | Mapping[Any, Flat] = None,
    shape: str | Sequence[str] | None = None,
    unit: str | None = None,
    origin: ArrayLike | None = None,
    zero_at: ArrayLike | None = None,
    check: bool = True,
) -> Array:
    """A broken line in x. Its coefficients are the slopes of the segments.

    The columns are ``min(x, k1), clip(x, k1, k2) - k1, ..., max(x - kK, 0)``.
    The fit is that of `hinge`.

    Parameters
    ----------
    x : array_like
        Numbers, dates or durations.
    at : scalar or sequence, optional
        The knots, as `knots` in `hinge`.
    flat : "first", "last", "all", int or a list of these, optional
        The segments whose slope is zero, counted from 0: a hockey stick or a plateau.
        With ``jump=True``, "all" gives steps alone, in any number. With `by`, it may be a dict.
    n_knots, spacing, find, by, jump, closed, shape, unit, origin, zero_at, check
        As in `hinge`.

    Returns
    -------
    ndarray
        The columns, one row per value of x.

    Examples
    --------
    >>> segment([0, 1, 2, 3, 4], at=2).T
    array([[0., 1., 2., 2., 2.],
           [0., 0., 0., 1., 2.]])
    """
    return _columns("segment", locals())


_SIGNATURES = {"hinge": inspect.signature(hinge), "segment": inspect.signature(segment)}


def bind(kind: str, args: Sequence[object], kwargs: dict[str, object]) -> tuple[Variables, Options]:
    """The variables and the options of a call that a formula makes."""
    try:
        bound = _SIGNATURES[kind].bind(*args, **kwargs)
    except TypeError as error:
        names = ", ".join(_SIGNATURES[kind].parameters)
        message = f"{kind}: {error}. It takes {names}; several knots go in one list."
        raise TypeError(message) from None
    bound.apply_defaults()
    return Variables(bound.arguments["x"], bound.arguments["by"]), Options.of(kind, bound.arguments)


def learn(chunks: Sequence[Variables], options: Options) -> Term | GroupedTerm:
    """Learn a term from its variables, which may come a few rows at a time."""
    x, by = zip(*chunks, strict=True)
    return Term.learn(x, options) if by[0] is None else GroupedTerm.learn(x, by, options)


def learn_known(chunks: Sequence[Variables], options: Options) -> Term | GroupedTerm:
    """Learn a term outside find_knots."""
    if options.find is not None:
        raise ValueError(
            f"find={options.find!r} asks for a search, which only find_knots(formula, data) "
            "makes; call that, or give the knots."
        )
    if options.shape and not _HEEDS_SHAPES.get():
        raise ValueError(
            "shape= restricts the coefficients, which a plain fit cannot do; call "
            "find_knots(formula, data), with find=0 for given knots, or smooth(formula, data)."
        )
    return learn(chunks, options)


@contextmanager
def heeding_shapes() -> Iterator[None]:
    """Let terms have a shape, for a caller that will see to it."""
    token = _HEEDS_SHAPES.set(True)
    try:
        yield
    finally:
        _HEEDS_SHAPES.reset(token)


def _columns(kind: str, arguments: dict[str, Any]) -> Array:
    variables = Variables(arguments["x"], arguments["by"])
    return learn_known([variables], Options.of(kind, arguments)).columns(*variables)
