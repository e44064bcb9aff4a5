"""The terms as stateful transforms of patsy and formulaic."""

import sys
from collections.abc import Callable
from functools import partial, wraps
from typing import Any, NoReturn, TypeVar, cast

import patsy

from ..arrays import Array
from ..terms import functions
from ..terms.functions import bind, learn_known

Function = TypeVar("Function", bound=Callable[..., Array])


class PatsyTransform:
    """One call of a term in a patsy formula."""

    def __init__(self, kind: str) -> None:
        self.kind = kind
        self.chunks: list[Any] = []

    def memorize_chunk(self, *args: Any, **kwargs: Any) -> None:
        x, self.options = bind(self.kind, args, kwargs)
        self.chunks.append(x)

    def memorize_finish(self) -> None:
        self.term = learn_known(self.chunks, self.options)
        del self.chunks, self.options

    def transform(self, x: Any, *_: Any, **__: Any) -> Array:
        # The other arguments are ignored: a list of knots may have changed since the fit.
        return self.term.columns(x)


def _not_a_column(kind: str, *_: Any, **__: Any) -> NoReturn:
    raise ValueError(f"The data have no column named {kind!r}; for the piecewise term write {kind}(x, ...).")


def _stateful(function: Function) -> Function:
    """Give a term both engines' protocols, and add it to the names that every patsy formula sees."""
    kind = function.__name__

    @wraps(function)
    def term(
        *args: Any, _state: Any = None, _context: Any = None, _metadata: Any = None, _spec: Any = None, **kwargs: Any
    ) -> Any:
        if _state is not None:
            if "term" not in _state:
                x, options = bind(kind, args, kwargs)
                _state["term"] = learn_known([x], options)
            columns = _state["term"].columns(args[0] if args else kwargs["x"])
            return columns[:, 0] if columns.shape[1] == 1 else dict(enumerate(columns.T))
        if isinstance(sys._getframe(1).f_locals, patsy.eval.VarLookupDict):
            raise ValueError(
                f"patsy forgets the knots of module.{kind}(...) at prediction; write {kind}(...) with no prefix."
            )
        return function(*args, **kwargs)

    term.__module__ = __name__
    vars(term).update(
        __patsy_stateful_transform__=partial(PatsyTransform, kind),
        __is_stateful_transform__=True,
        get_required_variables=lambda *_, **__: (),
        __array__=partial(_not_a_column, kind),
    )
    patsy.eval._builtins_dict[kind] = term  # patsy has no public registry
    return cast(Function, term)


hinge = _stateful(functions.hinge)
segment = _stateful(functions.segment)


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
    TRANSFORMS.update({f"{prefix}hinge": hinge, f"{prefix}segment": segment})
