"""Finding the broken lines in a fit, and refusing those that have no slopes."""

from contextlib import nullcontext

import numpy as np

from ..arrays import Array, thin
from ..formulas.design import Factor
from ..models.covariance import canonical
from ..models.fitted import FittedModel
from ..terms.axis import Axis
from ..terms.grouped import naming
from ..terms.term import Term
from .lines import Line, Linear

# Two columns are the same if they agree to this share.
_SAME = 1e-9
# So many rows are enough to show that a design has been rebuilt with other knots.
_ROWS_CHECKED = 32
# Series that are stacked one after another have nearly every row beside its neighbour in time.
_LEAST_SHARE_IN_ORDER = 0.75


def find_lines(fit: FittedModel) -> list[Line]:
    by_name: dict[str, dict[Factor, Term]] = {}
    for factor in fit.design.factors:
        if factor.term:
            by_name.setdefault(factor.subject.label, {})[factor] = factor.term
    if not by_name:
        raise ValueError(
            f"The formula {fit.formula!r} has no piecewise term; "
            "add one, like hinge(x, [30]) or segment(x, at=30)."
        )
    return [line for name, terms in by_name.items() for line in _read_lines(fit, name, terms)]


def _read_lines(fit: FittedModel, name: str, terms: dict[Factor, Term]) -> list[Line]:
    lead = next(iter(terms))
    x = fit.values(lead)
    linear = {
        factor: _linear_in(fit, factor, name, x, terms[lead].axis)
        for factor in fit.design.factors
        if factor not in terms
        and factor.codes is None
        and fit.variables_of(lead) <= fit.variables_of(factor)
    }
    moving = {*terms, *linear}
    if any(sum(factor in moving for factor in block.factors) > 1 for block in fit.design.blocks):
        raise ValueError(
            f"{name} is multiplied by itself, so there are no segment slopes; "
            "remove that interaction."
        )
    if len({term.basis.closed for term in terms.values() if term.basis.jump}) > 1:
        raise ValueError(f"The jumps in {name} disagree about closed=; give them all the same.")
    moderators = {
        factor: factor.columns(fit.values(factor)) for factor in fit.design.partners(moving)
    }
    whole = Line(fit, name, terms, linear, x, moderators, slice(None), None, {}, frozenset())
    if whole.axis.is_date and canonical(fit.adapter.covariance_name(fit.results)) == "hac":
        _check_time_order(whole)
    lines = _by_level(whole)
    for line in lines:
        if not fit.is_ours:
            _check_unchanged(line)
        with naming(line.level.value) if line.level else nullcontext():
            _check_support(line)
    return lines


def _by_level(whole: Line) -> list[Line]:
    """The line of each level of by=, or else the whole."""
    fit = whole.fit
    of_levels = frozenset(factor for factor in whole.terms if factor.level)
    levels = {factor.level.position: factor.level for factor in whole.terms if factor.level}
    if not levels:
        return [whole]
    by = levels[0].by
    if any(factor.level and factor.level.by is not by for factor in of_levels):
        raise ValueError(f"The terms in {whole.name} differ in their by=; give them all the same.")
    decided = [factor for factor in whole.still if fit.variables_of(factor) <= fit.variables_of(by)]
    values = {factor: fit.values(factor) for factor in decided}
    lines = []
    for position, level in levels.items():
        rows = np.flatnonzero(values[by] == position)
        if not len(rows):
            raise ValueError(f"The level {level.value!r} has no row in the fit; drop its rows.")
        terms = {
            f: term
            for f, term in whole.terms.items()
            if not f.level or f.level.position == position
        }
        held = {f: own[rows[:1]] for f, own in values.items() if (own[rows] == own[rows[0]]).all()}
        moderators = {factor: own[rows] for factor, own in whole.moderators.items()}
        siblings = of_levels.difference(terms)
        lines.append(
            Line(
                fit,
                whole.name,
                terms,
                whole.linear,
                whole.x[rows],
                moderators,
                rows,
                level,
                held,
                siblings,
            )
        )
    return lines


def _check_support(line: Line) -> None:
    """A term was checked before any rows were dropped."""
    weights = line.fit.adapter.weights
    used = line.x if weights is None else line.x[weights[line.rows] > 0]
    n_used = len(line.fit.exog) if weights is None else np.count_nonzero(weights)
    for factor, term in line.terms.items():
        is_own = factor.level or not line.level
        if term.check and is_own and n_used < len(term.x):
            term.check_support(used)


def _linear_in(fit: FittedModel, factor: Factor, name: str, x: Array, axis: Axis) -> Linear:
    """A factor that shares the line's variables, which must be linear in its x."""
    if factor.width == 1 and not factor.term:
        if factor.code.label == name and not axis.is_time:
            return Linear(0.0, 1.0)
        values = fit.values(factor)[:, 0]
        low = x.argmin()
        high = x.argmax()
        rate = (values[high] - values[low]) / (x[high] - x[low])
        if np.abs(values - values[low] - rate * (x - x[low])).max() <= _SAME * np.ptp(values):
            return Linear(values[low] - rate * x[low], rate)
    raise ValueError(
        f"{name} also enters the model as {factor.code.text}, which is not linear in it, so there "
        "are no segment slopes. To hold that part fixed, as for a season, put it in a column of "
        "its own; for a step use jump=True."
    )


def _check_unchanged(line: Line) -> None:
    """statsmodels rebuilds a formula on unpickling, with whatever the variables then hold."""
    design = line.fit.design
    exog = line.fit.exog
    rows = np.arange(len(exog))[line.rows]
    sample = thin(np.arange(len(rows)), _ROWS_CHECKED)
    if all(len(values) == len(rows) for values in [line.x, *line.moderators.values()]):
        values = {factor: value[sample] for factor, value in line.moderators.items()}
        values |= {factor: factor.columns(line.x[sample]) for factor in line.terms}
        columns = np.concatenate([design.positions(factor).ravel() for factor in line.terms])
        rebuilt = design.rows(values, len(sample))[:, columns]
        if (np.abs(rebuilt - exog[rows[sample]][:, columns]) <= _SAME * np.abs(rebuilt)).all():
            return
    raise ValueError(
        f"The knots or data behind {line.name} have changed since this model was fitted; fit it "
        "again. To store a fit, pickle its PiecewiseResults."
    )


def _check_time_order(line: Line) -> None:
    """HAC takes neighbouring rows to be neighbours in time."""
    rises = np.diff(line.x)
    if (rises >= 0).all() or (rises <= 0).all():
        return
    dates, ranks = np.unique(line.x, return_inverse=True)
    stacked = len(dates) <= len(ranks) / 2
    if not (stacked and np.mean(np.abs(np.diff(ranks)) == 1) >= _LEAST_SHARE_IN_ORDER):
        raise ValueError(
            f"A HAC covariance follows the order of the rows, which is not that of {line.name}; "
            "sort the data by time. For several series use cov_type='hac-panel'."
        )
