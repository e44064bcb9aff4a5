"""Checking that a model will use every argument that it is given."""

from collections.abc import Callable
from functools import partial

from ..messages import suggestion
from .adapter import Arguments, ModelAdapter
from .covariance import check_covariance

#: Arguments of from_formula itself, which serve every model.
FORMULA_ARGUMENTS = ("subset", "missing", "eval_env", "drop_cols")


def searchable_class(model: Callable[..., object], arguments: Arguments) -> tuple[type, Arguments]:
    """The class behind a formula function, and the arguments with any that are bound to it."""
    if isinstance(model, partial):
        return searchable_class(model.func, model.keywords | arguments)
    model_class = getattr(model, "__self__", model)
    if not (isinstance(model_class, type) and hasattr(model_class, "from_formula")):
        raise TypeError(f"model={model!r} must be a statsmodels formula function, like smf.glm.")
    adapter = ModelAdapter.for_class(model_class)
    if not (adapter.searchable and adapter.knows_exactly(model_class)):
        names = [name for name, one in ModelAdapter.registry.items() if one.searchable]
        raise TypeError(
            f"{model_class.__name__} has no objective by which to compare knots. Search with the "
            f"nearest of {', '.join(names)}, and fit res.formula with {model_class.__name__}."
        )
    return model_class, arguments


def check_arguments(model_class: type, arguments: Arguments, options: Arguments) -> None:
    """Refuse what statsmodels would ignore, and say where it belongs."""
    adapter = ModelAdapter.for_class(model_class)
    name = model_class.__name__
    for_model = (*adapter.row_arguments, *adapter.other_arguments, *FORMULA_ARGUMENTS)
    for_fit = adapter.fit_arguments
    for argument in arguments:
        if argument in for_fit and argument not in for_model:
            raise TypeError(f"{argument} belongs to fit(); pass fit_kwargs={{{argument!r}: ...}}.")
        if argument not in for_model:
            raise TypeError(
                f"{name} does not use {argument}=; {_remedy(adapter, argument, for_model)}"
            )
    for option in options:
        if option in for_model and option not in for_fit:
            raise TypeError(f"{option} belongs to the model; pass {option}= outside fit_kwargs.")
        if option not in for_fit:
            raise TypeError(
                f"{name}.fit does not use {option!r}; {_remedy(adapter, option, for_fit)}"
            )
    for argument in adapter.required_arguments:
        if argument not in arguments:
            raise TypeError(f"{name} needs {argument}=; give a column's name, or a value per row.")
    check_covariance(options, adapter.sandwich_keywords)


def _remedy(adapter: type[ModelAdapter], name: str, known: tuple[str, ...]) -> str:
    return f"{adapter.remedies[name]}." if name in adapter.remedies else suggestion(name, known)
