"""Reading a design from patsy or formulaic."""

from functools import partial
from types import SimpleNamespace
from typing import Any

import numpy as np
import patsy

from ..arrays import Array
from .design import Block, Design, Factor
from .formula import Code, read_code
from .registration import PatsyTransform


def read_design(model: Any) -> Design:
    spec = getattr(model.data, "model_spec", None) or getattr(model.data, "design_info", None)
    if spec is None:
        raise TypeError(
            f"This {type(model).__name__} fit has no formula that can be read; build the model from a formula "
            "with a piecewise term, like smf.ols('y ~ hinge(x, [30])', df)."
        )
    factors, products = (_read_patsy if isinstance(spec, patsy.DesignInfo) else _read_formulaic)(spec)
    blocks, start = [], 0
    for members, codings in products:
        width = int(np.prod([codings[f].shape[1] if f in codings else f.width for f in members]))
        blocks.append(Block(members, codings, np.arange(start, start + width)))
        start += width
    if model.data.exog.shape[1] != start:
        raise TypeError(
            f"{type(model).__name__} has changed the formula's {start} columns, so its slopes cannot be read; "
            "fit a model that has one coefficient per column."
        )
    return Design(factors, blocks, list(spec.column_names))


Products = list[tuple[tuple[Factor, ...], dict[Factor, Array]]]


def _refuse_nested(code: Code) -> None:
    raise ValueError(
        f"{code.text} transforms a piecewise term, which leaves no segment slopes to read; "
        "write the term on its own, and transform x inside it."
    )


def _read_patsy(spec: Any) -> tuple[list[Factor], Products]:
    factors: dict[Any, Factor] = {}
    products: Products = []
    for subterm in (subterm for subterms in spec.term_codings.values() for subterm in subterms):
        for source in subterm.factors:
            if source not in factors:
                factors[source] = _patsy_factor(spec.factor_infos[source])
        codings = {factors[source]: coding.matrix for source, coding in subterm.contrast_matrices.items()}
        products.append((tuple(factors[source] for source in subterm.factors), codings))
    return list(factors.values()), products


def _patsy_factor(info: Any) -> Factor:
    code, term = read_code(info.factor.name()), None
    for name, transform in info.state.get("transforms", {}).items():
        if isinstance(transform, PatsyTransform):
            if not name.endswith(f"__{code.function}__") or term:
                _refuse_nested(code)
            term = transform.term
    levels = None if info.categories is None else list(info.categories)
    return Factor(code, info.num_columns or 0, levels, term, partial(_evaluate_patsy, info))


def _evaluate_patsy(info: Any, data: Any) -> Any:
    transforms = dict(info.state["transforms"])
    for name, transform in transforms.items():
        if isinstance(transform, PatsyTransform):  # have it return x, not its columns
            transforms[name] = SimpleNamespace(transform=lambda x, *_, t=transform.term, **__: t.numbers(x))
    values = info.factor.eval({**info.state, "transforms": transforms}, data)
    return values.data if isinstance(values, patsy.categorical._CategoricalBox) else values


def _read_formulaic(spec: Any) -> tuple[list[Factor], Products]:
    contrasts = {source.expr: state for source, state in spec.factor_contrasts.items()}
    factors: dict[str, Factor] = {}
    products: Products = []
    for structure in sorted(spec.structure, key=lambda structure: len(structure.term.factors)):
        scoped = structure.scoped_terms
        for source in structure.term.factors:
            if source.expr not in factors and source.eval_method.value != "literal":
                factors[source.expr] = _formulaic_factor(spec, source, contrasts.get(source.expr))
        if any(term.scale not in (None, 1) for term in scoped):
            raise ValueError(f"The term {structure.term} is scaled by a number; scale its variable instead.")
    for scoped_term in (term for structure in spec.structure for term in structure.scoped_terms):
        members = tuple(factors[part.factor.expr] for part in scoped_term.factors)
        codings = {
            member: np.asarray(contrasts[part.factor.expr].get_coding_matrix(part.reduced), dtype=float)
            for member, part in zip(members, scoped_term.factors, strict=True)
            if member.levels is not None
        }
        products.append((members, codings))
    return list(factors.values()), products


def _formulaic_factor(spec: Any, source: Any, contrast: Any) -> Factor:
    from formulaic.utils.code import format_expr, sanitize_variable_names

    expression = f"`{source.expr}`" if source.eval_method.value == "lookup" else source.expr
    code, key = read_code(expression), format_expr(sanitize_variable_names(expression, {}, {}))
    states = {name: state for name, state in spec.transform_state.items() if "term" in state and name in key}
    if states.keys() - {key} and (key not in states or any(name in code.argument for name in states)):
        _refuse_nested(code)
    term = states[key]["term"] if key in states else None
    evaluator = partial(_evaluate_formulaic, spec, expression, key)
    if contrast is not None:
        return Factor(code, 0, list(contrast.levels), None, evaluator)
    # Only the names tell how many columns a numeric factor has: "name", or "name[0]", "name[1]", ...
    suffixes = {
        name.partition(f"{source.expr}[")[2].partition("]")[0]
        for structure in spec.structure
        if source in structure.term.factors
        for name in structure.columns
    }
    return Factor(code, len(suffixes), None, term, evaluator)


def _evaluate_formulaic(spec: Any, expression: str, key: str, data: Any) -> Any:
    from formulaic.transforms import TRANSFORMS
    from formulaic.utils.stateful_transforms import stateful_eval

    state = dict(spec.transform_state)
    if "term" in state.get(key, {}):  # have it return x, not its columns
        state[key] = {"term": SimpleNamespace(columns=lambda x, t=state[key]["term"]: t.numbers(x)[:, None])}
    values = stateful_eval(expression, {**TRANSFORMS, **dict(data.items())}, None, state, spec)
    return getattr(values, "__wrapped__", values)
