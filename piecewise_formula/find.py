"""find_knots: a formula in, a fit with estimated knots out."""

import numbers
import sys
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from .host.build import Builder, Probe, Probed, check_lengths
from .host.fit import dependence_of, quiet_options, row_weights
from .host.formula import read_code
from .host.likelihoods import objective_of
from .inference.dependence import Dependence
from .inference.selection import Selection, select
from .messages import check_choice, check_count
from .results.doubts import warn_of_doubts
from .results.searched import Search
from .results.wrapper import PiecewiseResults
from .search.driver import Found, search, search_term
from .search.objectives import Deviance
from .search.problem import Bend, Problem
from .search.room import Room
from .terms.term import MAX_FOUND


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

    There are no starting values and no seed: the same data give the same answer. One knot in least
    squares is the exact optimum. For more knots, or other models, the search is a heuristic.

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
    if model is None:
        import statsmodels.formula.api as smf

        model = smf.ols if model_kwargs.get("weights") is None else smf.wls
    builder = Builder.of(model, formula, data, model_kwargs, sys._getframe(1))
    check_lengths(builder)
    probed = Probed.of(builder, formula)
    if "weights" in model_kwargs and row_weights(probed.model) is None:
        raise ValueError(
            f"{type(probed.model).__name__} ignores weights; use model=smf.wls, or a GLM's var_weights."
        )
    options = quiet_options(probed.model) | dict(fit_kwargs or {})
    bends = [_bend(probed, probe, min_size, bounds, candidates) for probe in probed.probes]
    if len({_name(probe) for probe in probed.probes}) < len(bends):
        raise ValueError("Two terms search on one variable; use one term, and ask it for all the knots.")
    problem = Problem(probed.fixed(), bends, objective_of(probed.model, options))
    counts = [
        _count(problem, bend, probe, max_knots) for bend, probe in zip(bends, probed.probes, strict=True)
    ]
    automatic = [i for i, probe in enumerate(probed.probes) if probe.options and probe.options.find == "auto"]
    dependence = dependence_of(probed.model, options.get("cov_type"), options.get("cov_kwds"))
    found, selections = _choose(problem, counts, automatic, dependence)
    knots = [bend.tidy(knots) for bend, knots in zip(bends, found.knots, strict=True)]
    knots = [
        k.round() if probe.term.axis.is_time else k for k, probe in zip(knots, probed.probes, strict=True)
    ]
    calls = [read_code(probe.written(k)).text for probe, k in zip(probed.probes, knots, strict=True)]
    final = builder(probed.formula(formula, knots))
    outcome = Search(problem, knots, calls, options, selections)
    results, searched = PiecewiseResults._after_search(_fit(final, outcome), outcome)
    warn_of_doubts(searched, found.beams, {i: counts[i] for i in automatic if max_knots is None})
    return results


def _name(probe: Probe) -> str:
    return read_code(probe.code.argument).label


def _for_term(name: str, value: Any, probed: Probed, probe: Probe) -> Any:
    """One term's share of an argument that may be a dict by variable."""
    names = [_name(one) for one in probed.probes]
    if isinstance(value, Mapping):
        if unknown := value.keys() - set(names):
            raise ValueError(f"{name} names {unknown.pop()!r}, but the searched variables are {names}.")
        return value.get(_name(probe))
    if len(names) > 1 and not isinstance(value, str | None):
        raise ValueError(f"With several searched terms, give {name} as a dict with keys from {names}.")
    return value


def _bend(probed: Probed, probe: Probe, min_size: Any, bounds: Any, candidates: Any) -> Bend:
    basis, axis, x = probe.term.basis, probe.term.axis, probed.x(probe)
    if not len(x):
        raise ValueError("Every row has a missing value; check the columns that the formula uses.")
    bend = Bend.of(
        x, probed.multipliers(probe), basis, Room(x, 1, closed=basis.closed), row_weights(probed.model)
    )
    values = bend.room.values
    if isinstance(min_size, numbers.Real) and 0 < min_size < 1:
        min_size = max(2, int(np.ceil(float(min_size) * len(values) - 1e-9)))
    check_count("min_size", min_size, 2 if basis.jump and not basis.flat else 1, sys.maxsize)
    low, high = -np.inf, np.inf
    if (bounds := _for_term("bounds", bounds, probed, probe)) is not None:
        if np.ndim(bounds) != 1 or len(bounds) != 2:
            raise ValueError(f"bounds={bounds!r} must be a pair (low, high).")
        low, high = (
            open_end if end is None else axis.numbers(end, "bounds")[0]
            for end, open_end in zip(bounds, (low, high), strict=True)
        )
        if not low <= high:
            raise ValueError(
                f"bounds={bounds!r} must be (low, high), in that order; None leaves a side open."
            )
    candidates = _for_term("candidates", candidates, probed, probe)
    spots = values if basis.jump else None  # a jump is known only to a gap, so it goes on the gap's end
    if isinstance(candidates, str):
        check_choice("candidates", candidates, ["observed"])
        spots = values
    elif candidates is not None:
        spots = np.unique(axis.numbers(candidates, "candidates"))
        if not np.isfinite(spots).all():
            raise ValueError("candidates holds NaN or an infinite value; remove it.")
    return replace(bend, room=replace(bend.room, size=int(min_size), bounds=(low, high), spots=spots))


def _count(problem: Problem, bend: Bend, probe: Probe, max_knots: int | None) -> int:
    """The knots to search for, or with find="auto" the most to try."""
    assert probe.options is not None
    room, given, wanted = bend.room, bend.basis.knots, probe.options.find or 0
    if max_knots is not None:
        check_count("max_knots", max_knots, 0, MAX_FOUND)
    if not room.allows(given):
        raise ValueError(
            f"The given knots [{', '.join(map(probe.term.axis.code, given))}] leave fewer than min_size={room.size} "
            f"distinct values of {_name(probe)} in a segment; move them, or lower min_size."
        )
    if wanted == "auto":
        most = int(np.clip(np.log2(len(room.values)) - 1, 1, 10)) if max_knots is None else max_knots
        spare = [
            k
            for k in range(most + 1)
            if len(problem.fixed) + bend.width(len(given) + k) + k + 2 < len(bend.order)
        ]
        return len(room.pack(given, max(spare, default=0))) - len(given)
    if not bend.has_room(wanted):
        needed = room.size * (len(given) + wanted + 1)
        if len(room.values) < needed:
            raise ValueError(
                f"find={wanted} with min_size={room.size} needs {needed} distinct values of {_name(probe)}, but there "
                f"are {len(room.values)}; ask for fewer knots, or lower min_size."
            )
        raise ValueError(
            f"The bounds, candidates and given knots leave no room for find={wanted} with min_size={room.size} in "
            f"{_name(probe)}, which runs from {' to '.join(map(probe.term.axis.code, room.values[[0, -1]]))}; "
            "widen them, or ask for fewer knots."
        )
    return wanted


def _choose(
    problem: Problem, counts: list[int], automatic: list[int], dependence: Dependence
) -> tuple[Found, dict[int, Selection]]:
    """Search, and let each automatic term pick its count with the others held, until none changes."""
    chosen = [0 if i in automatic else count for i, count in enumerate(counts)]
    selections: dict[int, Selection] = {}
    alone = len(counts) == 1 and bool(automatic)
    found = Found([problem.bends[0].basis.knots], [[]]) if alone else search(problem, chosen)
    for _ in range(4):
        before = list(chosen)
        for i in automatic:
            one = problem.only(i, found.knots)
            beams = search_term(one, counts[i], every=True)
            selections[i] = select(one, beams, dependence)
            best = int(selections[i].criteria.argmin())
            found.knots[i] = selections[i].sets[best]
            chosen[i] = len(found.knots[i]) - len(problem.bends[i].basis.knots)
            found.beams[i] = beams[: chosen[i] + 1]
        if alone or chosen == before:
            break
        found = search(problem, chosen)
    return found, selections


def _fit(model: Any, outcome: Search) -> Any:
    """The ordinary fit. Optimisers that often stop short are started at the search's own answer."""
    options = {
        name: dict(value) if isinstance(value, dict) else value for name, value in outcome.options.items()
    }
    if type(model).__name__ == "NegativeBinomial" or (
        isinstance(outcome.problem.objective, Deviance) and type(model).__name__ != "GLM"
    ):
        fit = outcome.problem.fit(outcome.knots)
        assert fit is not None
        params = np.linalg.lstsq(model.exog, fit.predictor, rcond=None)[0]
        options.setdefault(
            "start_params", params if fit.nuisance is None else np.append(params, fit.nuisance)
        )
    return model.fit(**options)
