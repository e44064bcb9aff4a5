"""Pickling that keeps a formula's learned state.

patsy refuses to be pickled, so statsmodels evaluates the formula again on loading, with whatever
its variables then hold. Here the objects are stored as they are, and nothing is evaluated.
"""

import importlib
import io
import pickle
from collections.abc import Collection
from types import ModuleType
from typing import Any

import pandas as pd
import patsy

from ..version import __version__
from . import private
from .code import words_in
from .data import as_frame

#: The version that wrote it, and the pickle itself.
Stamped = tuple[str, bytes]


def _set_state(thing: object, state: dict[str, object]) -> None:
    vars(thing).update(state)


class _Pickler(pickle.Pickler):
    """For something that holds this `formula`, on data with these `columns`."""

    def __init__(self, buffer: io.BytesIO, formula: str, columns: Collection[str]) -> None:
        super().__init__(buffer, pickle.HIGHEST_PROTOCOL)
        self.columns = columns
        self.used = words_in(formula)
        self._trimmed: dict[int, tuple[pd.DataFrame, pd.DataFrame]] = {}

    def reducer_override(self, thing: object) -> Any:
        if isinstance(thing, ModuleType):
            return importlib.import_module, (thing.__name__,)
        if isinstance(thing, patsy.EvalEnvironment):
            namespaces = [
                {
                    name: self._trim(value)
                    for name, value in namespace.items()
                    if self._needed(name, value)
                }
                for namespace in private.patsy_namespaces(thing)
            ]
            return patsy.EvalEnvironment, (namespaces, thing.flags)
        if private.patsy_refuses_pickling(thing) or private.changes_on_loading(thing):
            state = dict(vars(thing))
            if state.get("frame") is not None:
                state["frame"] = self._trim(as_frame(state["frame"]))
            return object.__new__, (type(thing),), state, None, None, _set_state
        return NotImplemented

    def _trim(self, value: object) -> object:
        """A frame without the columns that the formula does not use, which may be private."""
        if not isinstance(value, pd.DataFrame):
            return value
        if id(value) not in self._trimmed:
            used = [str(name) in self.used for name in value.columns]
            self._trimmed[id(value)] = value, value.loc[:, used]  # the first keeps its id taken
        return self._trimmed[id(value)][1]

    def _needed(self, name: str, value: object) -> bool:
        """A column hides a variable, and a transform has given way to its learned state."""
        return name not in self.columns and not private.is_patsy_transform(value)


def dumps(thing: object, formula: str, columns: Collection[str]) -> Stamped:
    """Pickle something that holds this formula, on data with these columns."""
    buffer = io.BytesIO()
    _Pickler(buffer, formula, columns).dump(thing)
    return __version__, buffer.getvalue()


def loads(stamped: Stamped | bytes) -> Any:
    """Load what this version has pickled. Version 0.1.0 wrote no stamp."""
    version, payload = stamped if isinstance(stamped, tuple) else ("0.1.0", stamped)
    if version != __version__:
        raise pickle.UnpicklingError(
            f"This pickle was written by piecewise_formula version {version}, and this is version "
            f"{__version__}. Pickles are for one version: fit the model again, or load it under "
            f"{version} and keep res.formula, which every later version reads."
        )
    return pickle.loads(payload)
