"""Every name of patsy, formulaic and statsmodels that is used here but is not public there.

tests/test_private.py checks each against the installed versions.
"""

import dis
from collections.abc import Callable, Mapping
from functools import lru_cache, partial
from types import FrameType, MethodType, SimpleNamespace
from typing import Any

import pandas as pd
import patsy
lazy from formulaic import ModelSpec
lazy from formulaic.transforms import TRANSFORMS
lazy from formulaic.utils.code import format_expr, sanitize_variable_names
lazy from formulaic.utils.stateful_transforms import stateful_eval
lazy from statsmodels.base._prediction_inference import PredictionResultsBase, PredictionResultsMean
lazy from statsmodels.base.data import ModelData
lazy from statsmodels.base.model import Model, Results
lazy from statsmodels.genmod.families.links import Link
lazy from statsmodels.regression._prediction import PredictionResults

from ..arrays import Array

#: What either engine remembers of a formula.
type Spec = patsy.DesignInfo | ModelSpec

# More factors than a formula has.
_FACTORS_KEPT = 1024

# patsy


def register_with_patsy(
    name: str, function: Callable[..., object], state: Callable[[], object]
) -> None:
    """Make a function a stateful transform that every formula can see."""
    vars(function)["__patsy_stateful_transform__"] = state
    patsy.eval._builtins_dict[name] = function


def is_patsy_transform(thing: object) -> bool:
    return hasattr(thing, "__patsy_stateful_transform__")


def patsy_is_evaluating(frame: FrameType) -> bool:
    """Whether the frame runs the code of a factor."""
    return isinstance(frame.f_locals, patsy.eval.VarLookupDict)


def patsy_data(frame: FrameType) -> object:
    """The data on which the frame evaluates a factor."""
    lookup: Any = frame.f_locals
    while isinstance(lookup, patsy.eval.VarLookupDict):
        lookup = next(one for one in lookup._dicts if not isinstance(one, dict) or one)
    return lookup


def patsy_names(frame: FrameType) -> set[str]:
    """The names that the frame's factor looks up, in the data or else outside them."""
    return {one.argval for one in dis.get_instructions(frame.f_code) if one.opname == "LOAD_NAME"}


def patsy_namespaces(environment: patsy.EvalEnvironment) -> list[Mapping[str, object]]:
    """An environment's variables, innermost first."""
    return list(environment._namespaces)


def patsy_transforms(info: patsy.FactorInfo) -> list[tuple[str, object]]:
    """A factor's stateful transforms, each with the name by which the formula calls it."""
    transforms = info.state.get("transforms", {})
    return [(_called_as(key), one) for key, one in transforms.items()]


def _called_as(key: str) -> str:
    """A transform's name, from a key like _patsy_stobj0__hinge__."""
    return key.partition("__")[2].removesuffix("__")


def prepare_factor(code: str, state: dict[str, Any], eval_env: patsy.EvalEnvironment) -> int:
    """What a factor's memorize_passes_needed does, without reading the same code twice."""
    visible = eval_env.with_outer_namespace(patsy.eval._builtins_dict).namespace
    variables = {name: visible[name] for name in _names_read(code) if name in visible}
    plan = _plan(code, frozenset(name for name in variables if is_patsy_transform(variables[name])))
    transforms = {
        key: variables[_called_as(key)].__patsy_stateful_transform__() for key in plan["transforms"]
    }
    environment = patsy.EvalEnvironment([variables], eval_env.flags)
    state.update(plan, transforms=transforms, eval_env=environment)
    return len(plan["pass_bins"])


@lru_cache(maxsize=_FACTORS_KEPT)
def _names_read(code: str) -> set[str]:
    return set(patsy.eval.ast_names(code))


@lru_cache(maxsize=_FACTORS_KEPT)
def _plan(code: str, transforms: frozenset[str]) -> dict[str, Any]:
    """The state of a factor in which these names are stateful transforms, whichever they are."""
    any_transform = SimpleNamespace(__patsy_stateful_transform__=object)
    variables = dict.fromkeys(_names_read(code)) | dict.fromkeys(transforms, any_transform)
    state: dict[str, Any] = {}
    patsy.EvalFactor(code).memorize_passes_needed(state, patsy.EvalEnvironment([variables]))
    return state


def patsy_evaluate(
    info: patsy.FactorInfo, data: object, stand_in: Callable[[object], Callable[..., object] | None]
) -> object:
    """A factor's values. `stand_in` may give a function to call in place of a transform."""
    transforms = {
        key: SimpleNamespace(transform=function) if (function := stand_in(one)) else one
        for key, one in info.state["transforms"].items()
    }
    return unboxed(info.factor.eval({**info.state, "transforms": transforms}, data))


def unboxed(values: object) -> object:
    """The values without what either engine's C() has put around them."""
    if isinstance(values, patsy.categorical._CategoricalBox):
        return values.data
    return getattr(values, "__wrapped__", values)


def patsy_refuses_pickling(thing: object) -> bool:
    getstate = getattr(type(thing), "__getstate__", None)
    return getattr(getstate, "__module__", "").startswith("patsy")


# formulaic


def mark_for_formulaic(function: Callable[..., object]) -> None:
    """Make formulaic pass the function its state, and leave its arguments' names alone."""
    vars(function).update(
        __is_stateful_transform__=True, get_required_variables=lambda *_, **__: ()
    )


def pop_formulaic_state(kwargs: dict[str, Any]) -> dict[str, Any] | None:
    """Take formulaic's own arguments out of a call. There is a state only if it is calling."""
    for name in ("_context", "_metadata", "_spec"):
        kwargs.pop(name, None)
    return kwargs.pop("_state", None)


def formulaic_state_key(expression: str) -> str:
    """The key of a call in a spec's transform_state."""
    return str(format_expr(sanitize_variable_names(expression, {}, {})))


def formulaic_evaluate(
    spec: ModelSpec, expression: str, data: pd.DataFrame, state: dict[str, object]
) -> object:
    """An expression's values, under this state of its transforms."""
    variables = {**TRANSFORMS, **dict(data.items())}
    return unboxed(stateful_eval(expression, variables, None, state, spec))


# statsmodels


def spec_of(model: Model) -> Spec | None:
    return getattr(model.data, "model_spec", None)


def attach_formula(
    model: Model, formula: str, spec: object, frame: pd.DataFrame, dropped: list[int]
) -> None:
    """Give a model that was built from arrays what from_formula would have left on it."""
    vars(model.data).update(formula=formula, model_spec=spec, frame=frame, missing_row_idx=dropped)
    model.formula = formula


def changes_on_loading(thing: object) -> bool:
    """Whether unpickling this would evaluate a formula again, or take alpha for its logarithm."""
    return isinstance(thing, ModelData) or "_transparams" in getattr(thing, "__dict__", ())


def bare(results: Results) -> Results:
    """The results without the wrapper that turns each array into a Series."""
    return getattr(results, "_results", results)


def wrapped_like(original: Results, results: Results) -> Results:
    """Bare results in the kind of wrapper that the original has, if it has one."""
    return results if bare(original) is original else type(original)(results)


def init_arguments(model: Model) -> dict[str, object]:
    """What the model has recorded of the arguments that built it."""
    bookkeeping = {"formula", "missing_idx", "hasconst", "model_spec"}
    return {
        name: value for name, value in model._get_init_kwds().items() if name not in bookkeeping
    }


def mean_prediction(
    linear: Array, variances: Array, link: Link, df: float, labels: object
) -> PredictionResultsBase:
    """A GLM's kind of prediction, from the linear predictor and its variances."""
    dist = "norm" if df == float("inf") else "t"
    on_link_scale = PredictionResults(linear, variances, 0, df, dist, labels)
    of_mean = variances * link.inverse_deriv(linear) ** 2
    return PredictionResultsMean(
        link.inverse(linear), of_mean, None, df, dist, labels, on_link_scale, link
    )


def forget_statistics(results: Results) -> None:
    """Empty the cache of what has been computed from the parameters."""
    results._cache = {}


def detached[Thing](thing: Thing) -> Thing:
    """A copy that shares the arrays but no attribute, so that later assignments leave it alone.

    copy.copy would not do: it would evaluate a formula again, and leave methods bound to the old.
    """
    twin = object.__new__(type(thing))
    for name, value in vars(thing).items():
        if isinstance(value, MethodType) and value.__self__ is thing:
            value = partial(value.__func__, twin)
        vars(twin)[name] = value.copy() if isinstance(value, dict) else value
    return twin
