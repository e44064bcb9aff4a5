"""The terms as stateful transforms of patsy and formulaic."""

import sys
from collections.abc import Callable, Mapping
from functools import partial, reduce, wraps
from typing import Any, NoReturn, TypeVar, cast

from ..arrays import Array
from ..terms import functions
from ..terms.functions import bind, learn_known
from . import private
from .data import check_row_order

Function = TypeVar("Function", bound=Callable[..., Array])


class PatsyTransform:
    """One call of a term in a patsy formula."""

    def __init__(self, kind: str) -> None:
        self.kind = kind
        self.chunks: list[object] = []

    def memorize_chunk(self, *args: object, **kwargs: object) -> None:
        x, self.options = bind(self.kind, args, kwargs)
        # patsy compares indexes only among factors that return one, and a term returns an array.
        check_row_order(f"The x of {self.kind}", x, private.patsy_data(sys._getframe(1)))
        self.chunks.append(x)

    def memorize_finish(self) -> None:
        self.term = learn_known(self.chunks, self.options)
        del self.chunks, self.options

    def transform(self, x: object, *_: object, **__: object) -> Array:
        # The other arguments are ignored: a list of knots may have changed since the fit.
        return self.term.columns(x)


def _formulaic_transform(
    kind: str, state: dict[str, Any], args: tuple[object, ...], kwargs: dict[str, object]
) -> Array | dict[int, Array]:
    """One call of a term in a formulaic formula."""
    if "term" not in state:
        x, options = bind(kind, args, kwargs)
        state["term"] = learn_known([x], options)
    columns = state["term"].columns(args[0] if args else kwargs["x"])
    return columns[:, 0] if columns.shape[1] == 1 else dict(enumerate(columns.T))


def _not_a_column(kind: str, *_: object, **__: object) -> NoReturn:
    raise ValueError(
        f"The data have no column named {kind!r}; for the piecewise term write {kind}(x, ...)."
    )


def _stateful(function: Function) -> Function:
    """Give a term both engines' protocols, and make every patsy formula see it."""
    kind = function.__name__

    @wraps(function)
    def term(*args: object, **kwargs: object) -> object:
        state = private.pop_formulaic_state(kwargs)
        if state is not None:
            return _formulaic_transform(kind, state, args, kwargs)
        if private.patsy_is_evaluating(sys._getframe(1)):
            raise ValueError(
                f"patsy forgets the knots of module.{kind}(...) at prediction; "
                f"write {kind}(...) with no prefix."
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
    from formulaic.transforms import TRANSFORMS

    if not (isinstance(prefix, str) and f"{prefix}hinge".isidentifier()):
        raise ValueError(f"prefix={prefix!r} must be the start of a Python name, like 'pw_'.")
    names = {f"{prefix}hinge": hinge, f"{prefix}segment": segment}
    TRANSFORMS.update(names)
    _REGISTERED.update(names)
