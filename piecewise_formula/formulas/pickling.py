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

import patsy

from ..version import __version__
from . import private

#: The version that wrote it, and the pickle itself.
Stamped = tuple[str, bytes]


def _set_state(thing: object, state: dict[str, object]) -> None:
    vars(thing).update(state)


class _Pickler(pickle.Pickler):
    columns: Collection[str]

    def reducer_override(self, thing: object) -> Any:
        if isinstance(thing, ModuleType):
            return importlib.import_module, (thing.__name__,)
        if isinstance(thing, patsy.EvalEnvironment):
            namespaces = [
                {name: value for name, value in namespace.items() if self._needed(name, value)}
                for namespace in private.patsy_namespaces(thing)
            ]
            return patsy.EvalEnvironment, (namespaces, thing.flags)
        if private.patsy_refuses_pickling(thing) or private.changes_on_loading(thing):
            return object.__new__, (type(thing),), vars(thing), None, None, _set_state
        return NotImplemented

    def _needed(self, name: str, value: object) -> bool:
        """A column hides a variable, and a transform has given way to its learned state."""
        return name not in self.columns and not private.is_patsy_transform(value)


def dumps(thing: object, columns: Collection[str]) -> Stamped:
    """Pickle something that holds a formula on data with these columns."""
    buffer = io.BytesIO()
    pickler = _Pickler(buffer, pickle.HIGHEST_PROTOCOL)
    pickler.columns = columns
    pickler.dump(thing)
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
