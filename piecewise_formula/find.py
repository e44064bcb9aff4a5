"""find_knots: a formula in, a fit with estimated knots out."""

import sys
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from .constraints import bend_for, count_for, searched_name
from .host.build import Builder
from .host.formula import read_code
from .host.likelihoods import objective_of
from .host.models import dependence_of, quiet_options, row_weights
from .host.probe import Probed
from .inference.dependence import Dependence
from .inference.selection import Selection, select
from .objectives.others import Deviance
from .results.doubts import warn_of_doubts
from .results.searched import Search
from .results.wrapper import PiecewiseResults
from .search.driver import DEFAULT_SOLVER
from .search.problem import Problem
from .search.solver import Solution


def find_knots(
    formula: str,
    data: Any,
    model: Callable[..., Any] | None = None,
    *,
    min_size: float = 2,
    bounds: Any = None,
    candidates: Any = None,
    max_knots: int | None = None,
    fit_kwargs: Mapping[str, Any] | None = None,
    **model_kwargs: Any,
) -> PiecewiseResults:
    """Estimate the knots of the terms that have ``find=``, and fit the model there.

    There are no starting values and no seed: the same data give the same answer. In least squares, one
    knot is the exact optimum, and so are two on up to 160 distinct values. Beyond that it is a heuristic.

    Parameters
    ----------
    formula : str
        With a term like ``hinge(x, find=2)`` or ``segment(x, find="auto")``. Names resolve in the
        data, then in the caller's scope.
    data : DataFrame
    model : callable, optional
        A statsmodels formula function: ``smf.ols`` (the default, or ``smf.wls`` if there are weights),
        ``gls``, ``glm``, ``logit``, ``probit``, ``poisson``, ``negativebinomial``, ``quantreg``,
        ``phreg`` or ``mixedlm``.
    min_size : int or float
        The knots, given ones too, cut the distinct x values into runs of at least this many.
        A float below 1 is a share of the distinct values.
    bounds : (low, high), optional
        Where searched knots may lie; None leaves a side open. For several terms, a dict by variable.
    candidates : "observed" or sequence, optional
        The only places for searched knots. For several terms, a dict by variable.
    max_knots : int, optional
        The most that ``find="auto"`` tries. The default grows with the number of distinct x values:
        3 for 30, 5 for 100, and 10 from 2,048.
    fit_kwargs : dict, optional
        Passed to the model's ``fit``, like ``cov_type`` or ``q``.
    **model_kwargs
        Passed to `model`, like ``weights``, ``family``, ``offset``, ``groups`` or ``subset``.

    Returns
    -------
    PiecewiseResults
        Its errors and intervals allow for the search. Those of its inner ``results`` do not.

    Examples
    --------
    >>> data = {"x": range(10), "y": [0, 1, 2, 3, 4, 4, 3, 2, 1, 0]}
    >>> find_knots("y ~ hinge(x, find=1)", data).knots.round(6)
    array([4.5])
    """
    model_kwargs = {name: value for name, value in model_kwargs.items() if value is not None}
    if model is None:
        import statsmodels.formula.api as smf

        model = smf.wls if "weights" in model_kwargs else smf.ols
    builder = Builder.of(model, formula, data, model_kwargs, sys._getframe(1))
    probed = Probed.of(builder, formula)
    if "weights" in model_kwargs and row_weights(probed.model) is None:
        raise ValueError(f"{type(probed.model).__name__} ignores weights; use model=smf.wls, or a GLM's var_weights.")
    options = quiet_options(probed.model) | dict(fit_kwargs or {})
    bends = [bend_for(probed, probe, min_size, bounds, candidates) for probe in probed.probes]
    if len({searched_name(probe) for probe in probed.probes}) < len(bends):
        raise ValueError("Two terms search on one variable; use one term, and ask it for all the knots.")
    problem = Problem(probed.fixed(), bends, objective_of(probed.model, options))
    counts = [count_for(problem, bend, probe, max_knots) for bend, probe in zip(bends, probed.probes, strict=True)]
    automatic = [i for i, probe in enumerate(probed.probes) if probe.options and probe.options.find == "auto"]
    dependence = dependence_of(probed.model, options.get("cov_type"), options.get("cov_kwds"))
    found, selections = _choose(problem, counts, automatic, dependence)
    knots = [bend.tidy(knots) for bend, knots in zip(bends, [one[-1].knots for one in found], strict=True)]
    knots = [k.round() if probe.term.axis.is_time else k for k, probe in zip(knots, probed.probes, strict=True)]
    calls = [read_code(probe.written(k)).text for probe, k in zip(probed.probes, knots, strict=True)]
    final = builder(probed.formula(formula, knots))
    outcome = Search(problem, knots, calls, options, selections)
    results, searched = PiecewiseResults._after_search(_fit(final, outcome), outcome)
    warn_of_doubts(searched, found, {i: counts[i] for i in automatic if max_knots is None})
    return results


def _choose(
    problem: Problem, counts: list[int], automatic: list[int], dependence: Dependence
) -> tuple[list[list[Solution]], dict[int, Selection]]:
    """Search, and let each automatic term pick its count with the others held, until none changes."""
    chosen = [0 if i in automatic else count for i, count in enumerate(counts)]
    selections: dict[int, Selection] = {}
    alone = len(counts) == 1 and bool(automatic)
    found = [[Solution(problem.terms[0].basis.knots, 0)]] if alone else DEFAULT_SOLVER.solve_terms(problem, chosen)
    for _ in range(4):
        before = list(chosen)
        for i in automatic:
            one = problem.only(i, [each[-1].knots for each in found])
            beams = DEFAULT_SOLVER.solve(one, counts[i], every_count=True)
            selections[i] = select(one, beams, dependence)
            best = int(selections[i].criteria.argmin())
            chosen[i] = best
            found[i] = beams[: chosen[i] + 1]
        if alone or chosen == before:
            break
        found = DEFAULT_SOLVER.solve_terms(problem, chosen)
    return found, selections


def _fit(model: Any, outcome: Search) -> Any:
    """The ordinary fit. Optimisers that often stop short are started at the search's own answer."""
    options = {name: dict(value) if isinstance(value, dict) else value for name, value in outcome.options.items()}
    if type(model).__name__ == "NegativeBinomial" or (
        isinstance(outcome.problem.objective, Deviance) and type(model).__name__ != "GLM"
    ):
        fit = outcome.problem.fit(outcome.knots)
        assert fit is not None
        params = np.linalg.lstsq(model.exog, fit.predictor, rcond=None)[0]
        options.setdefault("start_params", params if fit.nuisance is None else np.append(params, fit.nuisance))
        if fit.nuisance is not None and (fit.nuisance > 1e-3).all():  # unlike BFGS, it does not mind the units
            options.setdefault("method", "newton")
    return model.fit(**options)
