"""patsy's reading of a formula, done once for all the series that share it.

patsy splits each factor into tokens five times over, which on a short series takes as long as
fitting it. The formulas of many series differ only in their knots. So a *template*, which has a
variable in place of each list of numbers, is read once, and each formula fills it in.
"""

import ast
import re
from collections.abc import Mapping
from functools import lru_cache
from typing import Any, NamedTuple

import patsy

from . import private
from .code import QUOTED, names_in

_NUMBER = r"-?\d+(?:\.\d+)?(?:e[-+]\d+)?"
# A list that is an argument, spaced as patsy spaces it. Quoted text is matched only to skip it.
_LISTS = re.compile(rf"{QUOTED}|(?:(?<=at=)|(?<=[,:] ))(?P<list>\[{_NUMBER}(?:, {_NUMBER})*\])")
_VARIABLES = re.compile(r"_numbers\d+_")
# Enough for the draft of a formula, and for each way of writing out its terms.
_TEMPLATES_KEPT = 64


class Parsed(NamedTuple):
    """A formula's `description`, and the names that are a whole factor and in no other."""

    description: patsy.ModelDesc
    whole_factors: set[str]


def parse(formula: str) -> Parsed:
    variables: dict[str, str] = {}

    def as_variable(match: re.Match[str]) -> str:
        text = match["list"]
        return variables.setdefault(text, f"_numbers{len(variables)}_") if text else match[0]

    template = _LISTS.sub(as_variable, formula)
    try:
        description, whole_factors = _parse_template(template)
    except patsy.PatsyError as error:
        error.origin = None if variables else error.origin  # it would quote the template
        raise
    lists = {name: text for text, name in variables.items()}
    left, right = (
        [patsy.Term([_Factor(factor, lists) for factor in term.factors]) for term in terms]
        for terms in (description.lhs_termlist, description.rhs_termlist)
    )
    return Parsed(patsy.ModelDesc(left, right), whole_factors)


@lru_cache(maxsize=_TEMPLATES_KEPT)
def _parse_template(template: str) -> Parsed:
    description = patsy.ModelDesc.from_formula(template)
    terms = description.lhs_termlist + description.rhs_termlist
    codes = {factor.code for term in terms for factor in term.factors}
    whole = set(filter(str.isidentifier, codes))
    return Parsed(description, whole - names_in(" ".join(codes - whole)))


class _Factor(patsy.EvalFactor):
    """A template's factor, which is named with its `lists` written out."""

    def __init__(self, template: patsy.EvalFactor, lists: Mapping[str, str]) -> None:
        self.template = template.code
        self.code = _VARIABLES.sub(lambda name: lists.get(name[0], name[0]), template.code)
        self.origin = patsy.Origin(self.code, 0, len(self.code)) if lists else template.origin
        self.lists = lists

    def memorize_passes_needed(self, state: dict[str, Any], eval_env: patsy.EvalEnvironment) -> int:
        lists = {name: ast.literal_eval(text) for name, text in self.lists.items()}
        return private.prepare_factor(self.template, state, eval_env.with_outer_namespace(lists))
