"""find_knots: a formula in, a fit with estimated knots out."""

import sys
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np
lazy import statsmodels.formula.api as smf

from ..arrays import Array
from ..formulas.series import GROUPED, Split
from ..inference.selection import choose
from ..messages import warn
from ..models.builder import ModelBuilder
from ..models.draft import DraftModel
from ..results.doubts import Doubts
from ..results.each import for_each
from ..results.series import SeriesResults
from ..results.uncertainty import Search
from ..results.wrapper import PiecewiseResults
from ..search.problem import Problem
from .final import FinalFit
from .limits import Limits
from .shapes import check_alone, without_idle_knots


def find_knots(
    formula: str,
    data: object,
    model: Callable[..., object] | None = None,
    *,
    min_size: float | None = None,
    bounds: object = None,
    candidates: object = None,
    max_knots: int | None = None,
    fit_kwargs: Mapping[str, object] | None = None,
    **model_kwargs: object,
) -> Any:
    """Estimate the knots of the terms that have ``find=``, and fit the model there.

    There are no starting values and no seed: the same data give the same answer. In least squares,
    one knot is the exact optimum, and so are two on up to 160 distinct values. Beyond that it is a
    heuristic.

    Parameters
    ----------
    formula : str
        With a term like ``hinge(x, find=2)`` or ``segment(x, find="auto")``. Names resolve in the
        data, then in the caller's scope.
    data : DataFrame or GroupBy
        Or anything else that statsmodels takes, like a dict of columns or a polars frame. A
        named index counts as a column. Rows with a missing value or no weight are left out.
        With ``df.groupby(...)``, each series gets a fit of its own.
    model : callable, optional
        A statsmodels formula function: ``smf.ols`` (the default, or ``smf.wls`` if there are
        weights), ``gls``, ``glm``, ``logit``, ``probit``, ``poisson``, ``negativebinomial``,
        ``quantreg``, ``phreg`` or ``mixedlm``.
    min_size : int or float, optional
        The knots, given ones too, cut the distinct x values into runs of at least this many.
        A float below 1 is a share of the distinct values. The default is 2, or 1 for a flat
        segment.
    bounds : (low, high), optional
        Where found knots may lie; None leaves a side open. For several terms, a dict by variable.
    candidates : "observed" or sequence, optional
        The only places for the estimates. For several terms, a dict by variable. Intervals ignore
        these and `min_size`, as the truth does.
    max_knots : int, optional
        The most that ``find="auto"`` may choose, up to 200. It stops sooner when the evidence does.
        The default is one for every 10 distinct x values, but 3 from 16 and 4 from 32.
    fit_kwargs : dict, optional
        Passed to the model's ``fit``, like ``cov_type`` or ``q``.
    **model_kwargs
        Passed to `model`, like ``weights``, ``family``, ``offset``, ``groups`` or ``subset``. Any
        argument with a value per row may be a column's name, ``cov_kwds["groups"]`` too. One that
        the model would ignore is refused. In ``re_formula``, the searched term stands for the same
        found knots, so that each subject has its own slopes there.

    Returns
    -------
    PiecewiseResults
        Its errors and intervals allow for the search. Those of its inner ``results`` do not.
    SeriesResults
        For a GroupBy: one of those for each series, with their tables stacked.

    Examples
    --------
    >>> data = {"x": range(10), "y": [0, 1, 2, 3, 4, 4, 3, 2, 1, 0]}
    >>> find_knots("y ~ hinge(x, find=1)", data).knots.round(6)
    array([4.5])
    """
    if model is None:
        model = smf.ols if model_kwargs.get("weights") is None else smf.wls
    split = Split.of(data) if isinstance(data, GROUPED) else None
    frame = split.frame if split else data
    builder = ModelBuilder.of(
        model, formula, frame, model_kwargs, fit_kwargs or {}, sys._getframe(1)
    )
    search = partial(_search, formula, Limits(min_size, bounds, candidates, max_knots))
    if split is None:
        return search(builder)
    series = dict(zip(split.keys, split.rows(builder.rows), strict=True))
    outcomes = for_each(series, lambda rows: search(builder.on_rows(rows)), "Fitting series")
    return SeriesResults(*outcomes, split.names)


def _search(formula: str, limits: Limits, builder: ModelBuilder) -> PiecewiseResults:
    draft = DraftModel.of(builder, formula)
    slots = draft.slots
    terms = [limits.searched_term(draft, slot) for slot in slots]
    problem, escape = _without_separation(Problem(draft.fixed(), terms, draft.adapter.objective()))
    counts = limits.counts(problem, slots)

    automatic = [i for i, slot in enumerate(slots) if slot.placeholder.options.n_to_find is None]
    solutions, chosen = choose(problem, counts, automatic, draft.adapter.dependence)
    knots = [term.tidy(own[-1].knots) for term, own in zip(terms, solutions, strict=True)]
    for index, slot in enumerate(slots):
        if slot.term.axis.is_time:  # a formula can only hold whole ticks
            knots[index] = knots[index].round()

    problem, knots, n_idle = without_idle_knots(problem, knots)
    final = FinalFit(builder, formula, slots, problem, knots, escape)
    fit, found = final.fit()
    results = PiecewiseResults._after_search(fit, Search(found, final.factors, chosen, n_idle))

    uncertainty = results._uncertainty
    messages = []
    for line in uncertainty.lines:
        if (term := uncertainty.term_of(line)) is not None:
            check_alone(line, terms[term].basis)
            default_limit = counts[term] if term in automatic and limits.max_knots is None else None
            doubts = Doubts(uncertainty, found, line, term, solutions[term])
            messages.append(doubts.first(term in automatic, default_limit))
    for message in filter(None, messages):
        warn(message)
    return results


def _without_separation(problem: Problem) -> tuple[Problem, Array]:
    """The problem without any rows that its fixed columns predict perfectly.

    A factor's level with no events has such rows. They say nothing of the knots. With the problem
    come the coefficients that take them to their limit.
    """
    objective = problem.objective
    none = np.zeros(len(problem.fixed))
    if objective.sums_squares or len(problem.fixed) < 2 - objective.absorbs_constant:
        return problem, none
    rest = None if objective.fit(problem.fixed) else objective.without_separated_rows(problem.fixed)
    if rest is None:
        return problem, none
    counted = np.asarray(rest[0].counted())
    terms = [
        one.of(one.x, one.multipliers, one.basis, one.constraints, counted, one.member)
        for one in problem.terms
    ]
    return Problem(problem.fixed, terms, rest[0]), rest[1]
