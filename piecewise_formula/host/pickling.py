"""Pickling that keeps a formula's learned state.

patsy refuses to be pickled, so statsmodels evaluates the formula again on loading, with whatever its
variables then hold. Here the objects are stored as they are, and nothing is evaluated.
"""

import importlib
import io
import pickle
from types import ModuleType
from typing import Any

import patsy

from .models import lineage


def _set_state(thing: Any, state: dict[str, Any]) -> None:
    vars(thing).update(state)


class _Pickler(pickle.Pickler):
    columns: set[Any]

    def reducer_override(self, thing: Any) -> Any:
        if isinstance(thing, ModuleType):
            return importlib.import_module, (thing.__name__,)
        if isinstance(thing, patsy.EvalEnvironment):
            # The data hide a variable with a column's name, which may be anything, even unpicklable.
            # Transforms have been replaced by their learned state.
            spaces = [
                {
                    k: v
                    for k, v in space.items()
                    if k not in self.columns and not hasattr(v, "__patsy_stateful_transform__")
                }
                for space in thing._namespaces
            ]
            return patsy.EvalEnvironment, (spaces, thing.flags)
        refuses = getattr(getattr(type(thing), "__getstate__", None), "__module__", "").startswith("patsy")
        if refuses or "ModelData" in lineage(thing):
            return object.__new__, (type(thing),), vars(thing), None, None, _set_state
        return NotImplemented


def dumps(thing: Any, model: Any) -> bytes:
    buffer = io.BytesIO()
    pickler = _Pickler(buffer, pickle.HIGHEST_PROTOCOL)
    pickler.columns = set(model.data.frame)
    pickler.dump(thing)
    return buffer.getvalue()
