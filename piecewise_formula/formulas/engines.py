"""Reading a design from patsy's or formulaic's spec."""

import math
from collections.abc import Callable
from functools import partial
from types import SimpleNamespace
from typing import NamedTuple, NoReturn

import numpy as np
import pandas as pd
import patsy
lazy from formulaic import ModelSpec
lazy from formulaic.parser.types import Factor as FormulaicFactor

from ..arrays import Array
from ..terms.grouped import GroupedTerm
from . import private
from .code import Code, read_code
from .design import Block, Design, Factor
from .levels import Grouped, with_levels
from .registration import PatsyTransform


class _Product(NamedTuple):
    """A block that does not yet know its columns."""

    factors: tuple[Factor, ...]
    codings: dict[Factor, Array]


def read_design(spec: private.Spec) -> Design:
    read = _read_patsy if isinstance(spec, patsy.DesignInfo) else _read_formulaic
    grouped: dict[Factor, Grouped] = {}
    factors, products = read(spec, grouped)
    blocks = []
    start = 0
    for members, codings in products:
        widths = [codings[one].shape[1] if one in codings else one.width for one in members]
        stop = start + math.prod(widths)
        blocks.append(Block(members, codings, np.arange(start, stop)))
        start = stop
    return with_levels(Design(factors, blocks, list(spec.column_names)), grouped)


def _column_names(name: str, width: int) -> tuple[str, ...]:
    return (name,) if width == 1 else tuple(f"{name}[{index}]" for index in range(width))


def _refuse_nested(code: Code) -> NoReturn:
    raise ValueError(
        f"{code.text} transforms a piecewise term, which leaves no segment slopes to read; "
        "write the term on its own, and transform x inside it."
    )


def _read_patsy(
    spec: patsy.DesignInfo, grouped: dict[Factor, Grouped]
) -> tuple[list[Factor], list[_Product]]:
    subterms = [subterm for subterms in spec.term_codings.values() for subterm in subterms]
    sources = dict.fromkeys(source for subterm in subterms for source in subterm.factors)
    factors = {source: _patsy_factor(spec.factor_infos[source], grouped) for source in sources}
    products = [
        _Product(
            tuple(factors[source] for source in subterm.factors),
            {factors[source]: one.matrix for source, one in subterm.contrast_matrices.items()},
        )
        for subterm in subterms
    ]
    return list(factors.values()), products


def _patsy_factor(info: patsy.FactorInfo, grouped: dict[Factor, Grouped]) -> Factor:
    """The factor. One with by= is also noted among the `grouped`."""
    code = read_code(info.factor.name())
    term = None
    for function, transform in private.patsy_transforms(info):
        if isinstance(transform, PatsyTransform):
            if term or function != code.function:
                _refuse_nested(code)
            term = transform.term
    levels = None if info.categories is None else list(info.categories)
    evaluator = partial(private.patsy_evaluate, info, stand_in=_x_in_place_of_columns)
    width = info.num_columns or 0
    names = _column_names(info.factor.name(), width)
    if not isinstance(term, GroupedTerm):
        return Factor(code, width, levels, term, evaluator, names)
    factor = Factor(code, width, None, None, evaluator, names)
    grouped[factor] = Grouped(term, partial(evaluator, stand_in=_by_in_place_of_columns))
    return factor


def _x_in_place_of_columns(transform: object) -> Callable[..., Array] | None:
    return transform.numbers if isinstance(transform, PatsyTransform) else None


def _by_in_place_of_columns(transform: object) -> Callable[..., object] | None:
    return (lambda *_, by, **__: by) if isinstance(transform, PatsyTransform) else None


def _read_formulaic(
    spec: ModelSpec, grouped: dict[Factor, Grouped]
) -> tuple[list[Factor], list[_Product]]:
    contrasts = {source.expr: state for source, state in spec.factor_contrasts.items()}
    factors: dict[str, Factor] = {}
    for structure in sorted(spec.structure, key=lambda structure: len(structure.term.factors)):
        if any(term.scale not in (None, 1) for term in structure.scoped_terms):
            raise ValueError(
                f"The term {structure.term} is scaled by a number; scale its variable."
            )
        for source in structure.term.factors:
            if source.expr not in factors and source.eval_method.value != "literal":
                levels = list(contrasts[source.expr].levels) if source.expr in contrasts else None
                factors[source.expr] = _formulaic_factor(spec, source, levels, grouped)
    products = []
    for scoped_term in (term for structure in spec.structure for term in structure.scoped_terms):
        codings = {
            factors[name]: np.asarray(contrasts[name].get_coding_matrix(part.reduced), dtype=float)
            for part in scoped_term.factors
            if (name := part.factor.expr) in contrasts
        }
        members = tuple(factors[part.factor.expr] for part in scoped_term.factors)
        products.append(_Product(members, codings))
    return list(factors.values()), products


def _formulaic_factor(
    spec: ModelSpec, source: FormulaicFactor, levels: list | None, grouped: dict[Factor, Grouped]
) -> Factor:
    expression = f"`{source.expr}`" if source.eval_method.value == "lookup" else source.expr
    code = read_code(expression)
    key = private.formulaic_state_key(expression)
    calls = {
        call for call, state in spec.transform_state.items() if "term" in state and call in key
    }
    if calls - {key} and (key not in calls or any(call in code.argument for call in calls)):
        _refuse_nested(code)
    evaluator = partial(_evaluate_formulaic, spec, expression, key)
    if levels is not None:
        return Factor(code, 0, levels, None, evaluator)
    # Only the names tell how many columns a numeric factor has: "name", or "name[0]", ...
    suffixes = {
        name.partition(f"{source.expr}[")[2].partition("]")[0]
        for structure in spec.structure
        if source in structure.term.factors
        for name in structure.columns
    }
    term = spec.transform_state[key]["term"] if key in calls else None
    width = len(suffixes)
    names = _column_names(source.expr, width)
    if not isinstance(term, GroupedTerm):
        return Factor(code, width, None, term, evaluator, names)
    factor = Factor(code, width, None, None, evaluator, names)
    grouped[factor] = Grouped(term, partial(evaluator, gives_by=True))
    return factor


def _evaluate_formulaic(
    spec: ModelSpec, expression: str, key: str, data: pd.DataFrame, gives_by: bool = False
) -> object:
    state = dict(spec.transform_state)
    if term := state.get(key, {}).get("term"):

        def in_place_of_columns(x: object, by: object) -> Array:
            return (np.asarray(by, object) if gives_by else term.numbers(x))[:, None]

        state[key] = {"term": SimpleNamespace(columns=in_place_of_columns)}
    return private.formulaic_evaluate(spec, expression, data, state)
