"""smooth: many knots, with a penalty on the changes of slope."""

import numbers
import sys
from collections.abc import Mapping
from functools import partial
from typing import NamedTuple

import numpy as np
import scipy
from numpy.typing import ArrayLike
lazy import statsmodels.formula.api as smf

from ..arrays import Array, orthonormal, triangle
from ..basis import SHAPES
from ..formulas import private
from ..formulas.code import Code, rewrite_calls
from ..formulas.data import Scope
from ..formulas.design import written_formula
from ..formulas.registration import term_kind
from ..messages import check_choice
from ..models.builder import ModelBuilder
from ..models.fitted import FittedModel
from ..models.penalised import bare_results, least_squares_figures
from ..objectives.penalised import Penalised
from ..objectives.penalised_cone import PenalisedInCone
from ..results.lines import Line
from ..results.quantities import in_any_group
from ..results.reading import find_lines
from ..results.wrapper import PiecewiseResults
from ..terms.functions import heeding_shapes

Strength = float | Mapping[str, float] | None

# The power of a change of slope in each penalty.
_POWERS = {"ridge": 2, "lasso": 1}


class _Smoothed(NamedTuple):
    """The parameters and their effective number; and for each line its strength and bent knots."""

    params: Array
    df: float
    strengths: dict[str, float]
    bent: dict[Line, Array]


def smooth(
    formula: str,
    data: object,
    penalty: str = "ridge",
    *,
    strength: Strength = None,
    weights: ArrayLike | None = None,
) -> PiecewiseResults:
    """Fit a broken line with many knots, and penalise its changes of slope d.

    It minimises ``RSS / (2 n) + strength * P``, in the data's own units. Nothing else is penalised.

    Parameters
    ----------
    formula : str
        With a term like ``hinge(x, n_knots=40)``. Segments may be empty, and it may have a shape.
    data : DataFrame
    penalty : {"ridge", "lasso"}
        P is ``sum(d**2) / 2`` or ``sum(abs(d))``. The lasso keeps only the knots where the slope
        changes.
    strength : float, optional
        By default it is chosen by generalised cross-validation, and the fit does not depend on
        the units. With several terms, it may be a dict by variable, and the result's is one.
    weights : array_like or str, optional
        As in weighted least squares.

    Returns
    -------
    PiecewiseResults
        With `strength` and effective degrees of freedom. Errors and p-values are NaN. Its `formula`
        gives the same fit again in `smooth`, with the same `penalty` and `strength`.

    Examples
    --------
    >>> data = {"x": range(21), "y": [abs(x - 10) for x in range(21)]}
    >>> smooth("y ~ hinge(x, n_knots=9)", data, "lasso", strength=0.01).knots
    array([10.])
    """
    check_choice("penalty", penalty, _POWERS)
    _check_strength(strength)
    function = smf.ols if weights is None else smf.wls
    builder = ModelBuilder.of(function, formula, data, {"weights": weights}, {}, sys._getframe(1))
    formula = rewrite_calls(formula, partial(_unchecked, builder.scope))
    while True:
        with heeding_shapes():
            model = builder.build(formula).model
        lines = find_lines(FittedModel.of(bare_results(model, np.zeros(model.exog.shape[1]))))
        params, df, strengths, bent = _solve(lines, penalty, strength)
        strength = strengths if len(lines) > 1 else strengths[lines[0].name]
        if penalty == "ridge" or all(len(bent[line]) == len(line.basis.knots) for line in lines):
            break
        # Without the idle knots the problem has the same solution, and a formula that says so.
        terms = {
            factor: term.with_knots(np.intersect1d(term.basis.knots, bent[line]))
            for line in lines
            for factor, term in line.terms.items()
        }
        formula = written_formula(formula, terms)
    results = bare_results(model, params)
    vars(private.bare(results)).update(least_squares_figures(model, params, df), strength=strength)
    return PiecewiseResults(results)


def _check_strength(strength: Strength) -> None:
    if strength is None:
        return
    for one in strength.values() if isinstance(strength, Mapping) else [strength]:
        if isinstance(one, bool) or not (isinstance(one, numbers.Real) and 0 <= one < np.inf):
            raise ValueError(
                f"strength={strength!r} must be a finite number, 0 or more; None chooses it from "
                "the data."
            )


def _unchecked(scope: Scope, call: Code) -> str | None:
    """The penalty determines the segments that the data do not."""
    if term_kind(call.function, scope) and "check" not in call.keywords:
        return f"{call.text[:-1]}, check=False)"
    return None


def _changes(line: Line) -> Array:
    """The contrasts for the changes of slope, shaped (groups, knots, parameters)."""
    if line.basis.jump or any(set(term.basis.flat) - {0, -1} for term in line.terms.values()):
        raise ValueError(
            f"smooth fits continuous lines; leave jump= and inner flat segments out of {line.name}."
        )
    return np.diff(in_any_group(line).slope_rows, axis=1)


def _inequalities(line: Line) -> Array:
    """The contrasts that the line's shapes keep at 0 or above."""
    shapes = {shape for term in line.terms.values() for shape in term.basis.shape}
    if shapes and any(factor.levels is None for factor in line.moderators):
        raise ValueError(
            f"The term in {line.name} has a shape, so it can interact only with a factor."
        )
    slopes = in_any_group(line).slope_rows
    parts = [slopes[:, :0]]
    for of_slopes, of_changes in map(SHAPES.__getitem__, sorted(shapes)):
        parts += [of_slopes * slopes, of_changes * np.diff(slopes, axis=1)]
    rows = np.concatenate(parts, axis=1).reshape(-1, slopes.shape[-1])
    return rows[rows.any(axis=1)]


class _InChanges:
    """A least-squares problem in which some contrasts, the changes, replace as many parameters."""

    def __init__(self, columns: Array, y: Array, contrasts: Array) -> None:
        if len(orthonormal(contrasts)[0]) < len(contrasts):
            raise ValueError(
                "The changes of slope are tied to each other, so they cannot be penalised one by "
                "one; let the term interact with at most one factor, and make at most one end flat."
            )
        small = triangle(np.vstack([columns, y])).T  # the only pass over the rows
        pivots = scipy.linalg.qr(contrasts, mode="r", pivoting=True)[1]
        self.contrasts = contrasts
        self.replaced = pivots[: len(contrasts)]
        self.rest = np.sort(pivots[len(contrasts) :])
        self.inverse = np.linalg.inv(contrasts[:, self.replaced])
        self.y = small[-1]
        self.bends = self.inverse.T @ small[self.replaced]
        self.free = small[self.rest] - contrasts[:, self.rest].T @ self.bends

    def rows(self, rows: Array) -> tuple[Array, Array]:
        """Contrasts of the original parameters, as contrasts of the free ones and the changes."""
        of_changes = rows[:, self.replaced] @ self.inverse
        return rows[:, self.rest] - of_changes @ self.contrasts[:, self.rest], of_changes

    def params(self, changes: Array, free: Array | None) -> Array:
        """The original parameters. By default the `free` ones are the best beside the changes."""
        span, mix = orthonormal(self.free)
        params = np.empty(self.contrasts.shape[1])
        params[self.rest] = span @ (self.y - changes @ self.bends) @ mix if free is None else free
        params[self.replaced] = self.inverse @ (
            changes - self.contrasts[:, self.rest] @ params[self.rest]
        )
        return params


def _solve(lines: list[Line], penalty: str, strength: Strength) -> _Smoothed:
    columns, y = lines[0].fit.adapter.whitened
    by_line = [_changes(line) for line in lines]
    problem = _InChanges(columns, y, np.vstack([one.reshape(-1, len(columns)) for one in by_line]))

    # Each line's changes are put in units that give all of them the strength of the strongest.
    strengths = _relative_strengths(lines, penalty, strength)
    strongest = strengths.max()
    shares = strengths / strongest if strongest else np.ones(len(lines))
    sizes = [len(one) * len(line.basis.knots) for one, line in zip(by_line, lines, strict=True)]
    units = np.repeat(shares ** (1 / _POWERS[penalty]), sizes)
    penalised = Penalised.of(problem.free, problem.bends / units[:, None], problem.y, len(y))
    inequalities = np.vstack([_inequalities(line) for line in lines])
    if len(inequalities):
        of_free, of_changes = problem.rows(inequalities)
        penalised = PenalisedInCone(
            **vars(penalised),
            design=np.vstack([problem.free, problem.bends / units[:, None]]),
            response=problem.y,
            inequalities=np.hstack([of_free, of_changes / units]),
        )
    if strength is None:
        strongest = penalised.best_strength(penalty)
        strengths = shares * strongest
    shrunk = penalised.solve(penalty, strongest)

    changes = shrunk.changes / units
    bent = {}
    for line, own, contrasts in zip(
        lines, np.split(changes, np.cumsum(sizes)[:-1]), by_line, strict=True
    ):
        bent[line] = line.basis.knots[own.reshape(contrasts.shape[:2]).any(axis=0)]
    by_name = {line.name: float(one) for line, one in zip(lines, strengths, strict=True)}
    return _Smoothed(problem.params(changes, shrunk.free), shrunk.df, by_name, bent)


def _relative_strengths(lines: list[Line], penalty: str, strength: Strength) -> Array:
    if strength is None:  # lines compete on equal terms when each x is measured by its own range
        return np.array([np.ptp(line.along(line.edges)) ** _POWERS[penalty] for line in lines])
    if not isinstance(strength, Mapping):
        return np.full(len(lines), float(strength))
    names = [line.name for line in lines]
    if strength.keys() != set(names) or not all(strength.values()):
        raise ValueError(f"strength={strength!r} must give a positive number for each of {names}.")
    return np.array([strength[name] for name in names], dtype=float)
