"""The terms as stateful transforms of patsy and formulaic."""

import sys
from collections.abc import Callable, Hashable, Mapping
from functools import partial, reduce, wraps
from types import FrameType
from typing import Any, NoReturn, cast

import pandas as pd
lazy from formulaic.transforms import TRANSFORMS

from ..arrays import Array
from ..terms import functions
from ..terms.functions import Variables, bind, learn_known
from ..terms.options import Options
from . import private
from .data import check_row_order


def read_call(
    kind: str, args: tuple[object, ...], kwargs: dict[str, object]
) -> tuple[Variables, Options]:
    """The variables and options of a term in a formula."""
    return bind(kind, args, kwargs | {"by": private.unboxed(kwargs.get("by"))})


class PatsyTransform:
    """One call of a term in a patsy formula."""

    def __init__(self, kind: str) -> None:
        self.kind = kind
        self.chunks: list[Variables] = []
        #: If x comes from outside the data, their rows, and whether x is those very labels.
        self.rows: pd.Index | None = None
        self.is_index = False
        #: The column that such an x is a copy of, as in segment(df.x, 30).
        self.copied: Hashable | None = None

    def memorize_chunk(self, *args: object, **kwargs: object) -> None:
        variables, self.options = read_call(self.kind, args, kwargs)
        x = variables.x
        # patsy compares indexes only among factors that return one, and a term returns an array.
        caller = sys._getframe(1)
        data = private.patsy_data(caller)
        check_row_order(f"The x of {self.kind}", x, data)
        check_row_order(f"The by of {self.kind}", variables.by, data)
        if isinstance(data, pd.DataFrame) and not _reads_a_column(caller, data):
            self.rows = data.index
            self.is_index = isinstance(x, pd.Index) and x.equals(data.index)
            if isinstance(x, pd.Series) and x.equals(data.get(x.name)):
                self.copied = x.name
        self.chunks.append(variables)

    def memorize_finish(self) -> None:
        self.term = learn_known(self.chunks, self.options)
        del self.chunks, self.options

    def transform(self, x: object, *_: object, by: object = None, **__: object) -> Array:
        # The other arguments are ignored: a list of knots may have changed since the fit.
        return self.term.columns(self._for_these_rows(x, sys._getframe(1)), private.unboxed(by))

    def numbers(self, x: object, *_: object, **__: object) -> Array:
        """Stands in for `transform`, to give x in place of the columns."""
        return self.term.numbers(self._for_these_rows(x, sys._getframe(1)))

    def _for_these_rows(self, x: object, caller: FrameType) -> object:
        """An x from outside the data, like series.index, would still be the training one."""
        data = None if self.rows is None else private.patsy_data(caller)
        if not isinstance(data, pd.DataFrame) or _reads_a_column(caller, data):
            return x
        if self.is_index:
            return data.index
        has_changed = self.copied in data and not data[self.copied].equals(x)
        if data.index.equals(self.rows) and not has_changed:
            return x
        raise ValueError(
            f"The x of {self.kind} comes from outside the data, so it cannot follow new rows; "
            "make it a column, and name that in the formula."
        )


def _reads_a_column(caller: FrameType, data: pd.DataFrame) -> bool:
    """Whether a factor takes anything from the data. Q() names its column in a string."""
    names = private.patsy_names(caller)
    return "Q" in names or any(name in data for name in names)


def _formulaic_transform(
    kind: str, state: dict[str, Any], args: tuple[object, ...], kwargs: dict[str, object]
) -> Array | dict[int, Array]:
    """One call of a term in a formulaic formula."""
    if "term" not in state:
        variables, options = read_call(kind, args, kwargs)
        state["term"] = learn_known([variables], options)
    by = private.unboxed(kwargs.get("by"))
    columns = state["term"].columns(args[0] if args else kwargs["x"], by)
    return columns[:, 0] if columns.shape[1] == 1 else dict(enumerate(columns.T))


def _not_a_column(kind: str, *_: object, **__: object) -> NoReturn:
    raise ValueError(
        f"The data have no column named {kind!r}; for the piecewise term write {kind}(x, ...)."
    )


def _stateful[Function: Callable[..., Array]](function: Function) -> Function:
    """Give a term both engines' protocols, and make every patsy formula see it."""
    kind = function.__name__

    @wraps(function)
    def term(*args: object, **kwargs: object) -> object:
        state = private.pop_formulaic_state(kwargs)
        if state is not None:
            return _formulaic_transform(kind, state, args, kwargs)
        if private.patsy_is_evaluating(sys._getframe(1)):
            raise ValueError(
                f"patsy forgets the knots of module.{kind}(...), or of a lazily imported {kind}, "
                f"at prediction; write {kind}(...) with no prefix, and import it without lazy."
            )
        return function(*args, **kwargs)

    term.__module__ = __name__
    vars(term)["__array__"] = partial(_not_a_column, kind)
    private.register_with_patsy(kind, term, partial(PatsyTransform, kind))
    private.mark_for_formulaic(term)
    return cast(Function, term)


hinge = _stateful(functions.hinge)
segment = _stateful(functions.segment)

#: The names under which formulas see the terms without an import.
_REGISTERED: dict[str, object] = {"hinge": hinge, "segment": segment}


def term_kind(function: str, scope: Mapping[str, object]) -> str | None:
    """Whether the name of a function, in a formula with this scope, means hinge or segment."""
    owner, *attributes = function.split(".")
    found = scope.get(owner, _REGISTERED.get(owner))
    found = reduce(lambda thing, name: getattr(thing, name, None), attributes, found)
    return "hinge" if found is hinge else "segment" if found is segment else None


def register_formulaic(prefix: str = "") -> None:
    """Make ``hinge`` and ``segment`` work in formulaic: statsmodels' second engine, and lifelines.

    Importing the package does not do this, because formulaic lets a transform and a column of the
    same name hide each other.

    Parameters
    ----------
    prefix : str
        Put before both names, for data that have a column named ``segment`` or ``hinge``.

    Examples
    --------
    >>> import formulaic, pandas as pd
    >>> register_formulaic(prefix="pw_")
    >>> formulaic.model_matrix("pw_hinge(x, 2)", pd.DataFrame({"x": range(5)})).shape
    (5, 3)
    """
    if not (isinstance(prefix, str) and f"{prefix}hinge".isidentifier()):
        raise ValueError(f"prefix={prefix!r} must be the start of a Python name, like 'pw_'.")
    names = {f"{prefix}hinge": hinge, f"{prefix}segment": segment}
    TRANSFORMS.update(names)
    _REGISTERED.update(names)
