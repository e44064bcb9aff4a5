"""smooth: many knots, with a penalty on the changes of slope."""

import numbers
import sys
from collections.abc import Mapping
from typing import Any

import numpy as np
import scipy

from .arrays import Array, orthonormal, triangle
from .host.build import Builder, written_formula
from .host.fit import HostFit
from .host.formula import read_code, rewrite_calls, term_kind
from .host.lines import Line
from .host.models import row_weights
from .host.outputs import penalised_results
from .host.reading import find_lines
from .messages import check_choice
from .penalties import Penalised
from .results.wrapper import PiecewiseResults


def smooth(
    formula: str, data: Any, penalty: str = "ridge", *, strength: Any = None, weights: Any = None
) -> PiecewiseResults:
    """Fit a broken line with many knots, and penalise its changes of slope d.

    It minimises ``RSS / (2 n) + strength * P``, in the data's own units. Nothing else is penalised.

    Parameters
    ----------
    formula : str
        With a term like ``hinge(x, n_knots=40)``. Segments may be empty.
    data : DataFrame
    penalty : {"ridge", "lasso"}
        P is ``sum(d**2) / 2`` or ``sum(abs(d))``. The lasso keeps only the knots where the slope changes.
    strength : float, optional
        By default it is chosen by generalised cross-validation, and the fit does not depend on the
        units. With several terms, it may be a dict by variable, and the result's is one.
    weights : array_like, optional
        As in weighted least squares.

    Returns
    -------
    PiecewiseResults
        With `strength` and effective degrees of freedom. Errors and p-values are NaN.

    Examples
    --------
    >>> data = {"x": range(21), "y": [abs(x - 10) for x in range(21)]}
    >>> smooth("y ~ hinge(x, n_knots=9)", data, "lasso", strength=0.01).knots
    array([10.])
    """
    import statsmodels.formula.api as smf

    check_choice("penalty", penalty, ["ridge", "lasso"])
    for one in strength.values() if isinstance(strength, Mapping) else [0 if strength is None else strength]:
        if isinstance(one, bool) or not (isinstance(one, numbers.Real) and 0 <= float(one) < np.inf):
            raise ValueError(
                f"strength={strength!r} must be a finite number, 0 or more; None chooses it from the data."
            )
    function, arguments = (smf.ols, {}) if weights is None else (smf.wls, {"weights": weights})
    builder = Builder.of(function, formula, data, arguments, sys._getframe(1))
    formula = rewrite_calls(formula, _unchecked)
    while True:
        model = builder(formula)
        lines = find_lines(HostFit.of(penalised_results(model, np.zeros(model.exog.shape[1]), 0)))
        params, df, strengths, changes = _solve(lines, penalty, strength)
        strength = strengths if len(lines) > 1 else strengths[lines[0].name]
        bent = {line: line.basis.knots[moved] for line, moved in zip(lines, changes, strict=True)}
        if penalty == "ridge" or all(moved.all() for moved in changes):
            return PiecewiseResults(penalised_results(model, params, df, strength))
        # The same problem without the idle knots has the same solution, and a formula that says so.
        kept = {
            f: t.with_knots(np.intersect1d(t.basis.knots, bent[line])) for line in lines for f, t in line.terms.items()
        }
        formula = written_formula(formula, kept)


def _unchecked(call: str) -> str | None:
    """The penalty determines the segments that the data do not."""
    code = read_code(call)
    return f"{code.text[:-1]}, check=False)" if term_kind(code) and "check" not in code.keywords else None


def _changes(line: Line) -> Array:
    """The contrasts for the changes of slope, shaped (groups, knots, parameters)."""
    if line.basis.jump or any(set(term.basis.flat) - {0, -1} for term in line.terms.values()):
        raise ValueError(f"smooth fits continuous lines; leave jump= and inner flat segments out of {line.name}.")
    return np.diff(line.contrasts(spanning=True).slopes, axis=1)


def _solve(lines: list[Line], penalty: str, strength: Any) -> tuple[Array, float, dict[str, float], list[Array]]:
    """The parameters, their degrees of freedom, each line's strength, and which of its knots bend."""
    model, per_line = lines[0].fit.model, [_changes(line) for line in lines]
    if model.endog.ndim != 1 or not np.isfinite(model.endog).all():
        raise ValueError("The response must be one numeric column with no infinite values; drop or recode them.")
    contrasts = np.vstack([changes.reshape(-1, model.exog.shape[1]) for changes in per_line])
    if len(orthonormal(contrasts)[0]) < len(contrasts):
        raise ValueError(
            "The changes of slope are tied to each other, so they cannot be penalised one by one; let the term "
            "interact with at most one factor, and make at most one end flat."
        )
    # One pass over the rows. Then the changes replace as many parameters, which are solved for last.
    small = triangle(np.vstack([model.wexog.T, model.wendog])).T
    pivots = scipy.linalg.qr(contrasts, mode="r", pivoting=True)[1]
    replaced, rest = pivots[: len(contrasts)], np.sort(pivots[len(contrasts) :])
    inverse = np.linalg.inv(contrasts[:, replaced])
    bends = inverse.T @ small[replaced]
    free = small[rest] - contrasts[:, rest].T @ bends

    power = 2 if penalty == "ridge" else 1
    if strength is None:  # lines compete on equal terms when each x is measured by its own range
        relative = np.array([np.ptp(line.along(line.edges[[0, -1]])) ** power for line in lines])
    else:
        relative = _relative(lines, strength)
    level = float(relative.max())
    sizes = [changes.shape[0] * changes.shape[1] for changes in per_line]
    units = np.repeat((relative / level if level else relative + 1) ** (1 / power), sizes)
    weights = row_weights(model)
    n_rows = len(model.endog) if weights is None else int(np.count_nonzero(weights))
    problem = Penalised.of(free, bends / units[:, None], small[-1], n_rows)
    chosen = problem.best_strength(penalty) if strength is None else level
    solution = getattr(problem, penalty)(chosen)
    changes = solution.changes / units

    span, mix = orthonormal(free)
    params = np.empty(model.exog.shape[1])
    params[rest] = span @ (small[-1] - changes @ bends) @ mix
    params[replaced] = inverse @ (changes - contrasts[:, rest] @ params[rest])
    strengths = relative * (chosen / level) if strength is None else relative
    moved = [
        np.count_nonzero(part.reshape(one.shape[:2]), axis=0) > 0
        for part, one in zip(np.split(changes, np.cumsum(sizes)[:-1]), per_line, strict=True)
    ]
    return params, solution.df, {line.name: float(s) for line, s in zip(lines, strengths, strict=True)}, moved


def _relative(lines: list[Line], strength: Any) -> Array:
    names = [line.name for line in lines]
    if not isinstance(strength, Mapping):
        return np.full(len(lines), float(strength))
    if strength.keys() != set(names) or not all(strength.values()):
        raise ValueError(f"strength={strength!r} must give a positive number for each of {names}.")
    return np.array([strength[name] for name in names], dtype=float)
