"""Finding the broken lines in a fit, and refusing those that have no slopes."""

import numpy as np

from ..arrays import Array, thin
from ..formulas.design import Factor
from ..models.covariance import canonical
from ..models.fitted import FittedModel
from ..terms.axis import Axis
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
    return [_read_line(fit, name, terms) for name, terms in by_name.items()]


def _read_line(fit: FittedModel, name: str, terms: dict[Factor, Term]) -> Line:
    lead = next(iter(terms))
    x = fit.values(lead)
    linear = {
        factor: _linear_in(fit, factor, name, x, terms[lead].axis)
        for factor in fit.design.factors
        if factor not in terms and fit.variables_of(lead) <= fit.variables_of(factor)
    }
    moving = [*terms, *linear]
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
    line = Line(fit, name, terms, linear, x, moderators)
    if not fit.is_ours:
        _check_unchanged(line)
    if line.axis.is_date and canonical(fit.adapter.covariance_name(fit.results)) == "hac":
        _check_time_order(line)

    weights = fit.adapter.weights
    used = x if weights is None else x[weights > 0]
    for term in terms.values():
        if term.check and len(used) < len(term.x):  # it was checked before any rows were dropped
            term.check_support(used)
    return line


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
    sample = thin(np.arange(len(exog)), _ROWS_CHECKED)
    if all(len(values) == len(exog) for values in [line.x, *line.moderators.values()]):
        values = {factor: value[sample] for factor, value in line.moderators.items()}
        values |= {factor: factor.columns(line.x[sample]) for factor in line.terms}
        columns = np.concatenate([design.positions(factor).ravel() for factor in line.terms])
        rebuilt = design.rows(values, len(sample))[:, columns]
        if (np.abs(rebuilt - exog[sample][:, columns]) <= _SAME * np.abs(rebuilt)).all():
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
