"""After a search, statsmodels' fit at the search's own optimum."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property, partial

import numpy as np

from ..arrays import Array, padded
from ..formulas import private
from ..formulas.code import read_code, replace_calls
from ..formulas.design import Design, Factor
from ..formulas.engines import read_design
from ..formulas.placeholder import PlaceholderTerm
from ..inference.found import FoundKnots, fit_at
from ..models.adapter import ModelAdapter
from ..models.builder import ModelBuilder
from ..models.draft import Slot
from ..models.fitted import FittedModel
from ..objectives.base import Fit
from ..search.problem import Problem
from .shapes import free_term, lasting_terms


class FinalFit:
    """The model with its `knots` written out, and the factor that each searched term has become.

    `escape` holds the fixed columns' coefficients that take separated rows to their limit.
    """

    def __init__(
        self,
        builder: ModelBuilder,
        formula: str,
        slots: Sequence[Slot],
        problem: Problem,
        knots: list[Array],
        escape: Array,
    ) -> None:
        self.builder = builder
        self.formula = formula
        self.problem = problem
        self.knots = knots
        self.escape = escape
        self.terms = list(
            map(free_term, [slot.term for slot in slots], problem.terms, knots, strict=True)
        )
        self.members: dict[PlaceholderTerm, list[int]] = {}
        for index, slot in enumerate(slots):
            self.members.setdefault(slot.placeholder, []).append(index)
        calls = {
            one: [one.written([self.terms[i] for i in own])] for one, own in self.members.items()
        }
        self.adapter, self.design, self.factors = self._build(calls)
        self.order = self.design.searched_last(self.factors)

    def _build(
        self, calls: dict[PlaceholderTerm, list[str]]
    ) -> tuple[ModelAdapter, Design, list[Factor]]:
        """The model with some calls for each searched term, and their factors, level by level."""
        sums = {
            one.code.text: own[0] if len(own) == 1 else f"({' + '.join(own)})"
            for one, own in calls.items()
        }
        rewrite = partial(replace_calls, replacements=sums)
        adapter = self.builder.rewritten(rewrite).build(rewrite(self.formula))
        design = read_design(private.spec_of(adapter.model))
        factors = []
        for own in calls.values():
            texts = [read_code(call).text for call in own]
            by_call = [[f for f in design.factors if f.code.text == text] for text in texts]
            factors += [factor for level in zip(*by_call, strict=True) for factor in level]
        return adapter, design, factors

    @cached_property
    def _optimum(self) -> Fit:
        """It is worked out only on demand, as least squares has no need of it."""
        return fit_at(self.problem, self.knots)

    def _fitted(self, adapter: ModelAdapter, design: Design, sources: Array) -> FittedModel:
        """The fit of a model whose columns are those of the problem at `sources`."""

        def optimum() -> Fit:
            best = self._optimum
            params = best.params + padded(self.escape, len(best.params) - len(self.escape))
            return replace(
                best, params=params[sources], at_limit=best.at_limit or bool(self.escape.any())
            )

        return FittedModel.of(adapter.fit_optimum(optimum), adapter.options, design)

    def fit(self) -> tuple[FittedModel, FoundKnots]:
        face = self._optimum.face if self.problem.has_shape else None
        if face is None or face.any(axis=0).all():
            fit = self._fitted(self.adapter, self.design, np.argsort(self.order))
        else:
            fit = self._fit_without(np.count_nonzero(face, axis=0) == 0)
        known = vars(self).get("_optimum")
        return fit, FoundKnots(self.problem, self.knots, self.order, fit.params, known)

    def _fit_without(self, held: Array) -> FittedModel:
        """The fit without the columns that a shape holds at 0, read as if it had them."""
        starts = np.cumsum(
            [len(self.problem.fixed), *(self.design.positions(f).size for f in self.factors)]
        )
        by_term = np.split(held, starts[:-1])[1:]
        calls = {}
        for placeholder, own in self.members.items():
            levels = [self.terms[index] for index in own]
            parts = [levels]
            if any(by_term[index].any() for index in own):
                parts = lasting_terms(levels, [by_term[index] for index in own])
            calls[placeholder] = list(map(placeholder.written, parts))
        adapter, design, factors = self._build(calls)
        sources = np.flatnonzero(~held)[np.argsort(design.searched_last(factors))]
        return self._fitted(adapter, design, sources).widened(
            self.adapter, self.design, self.order[sources]
        )
