"""Finding the broken lines in a fit, and refusing those that have no slopes."""

import numpy as np

from ..arrays import Array, thin
from ..terms.axis import Axis
from ..terms.term import Term
from .design import Factor
from .fit import HostFit
from .lines import Line, label_of, variables_of
from .models import row_weights


def find_lines(fit: HostFit) -> list[Line]:
    by_name: dict[str, dict[Factor, Term]] = {}
    for factor in fit.design.factors:
        if factor.term:
            by_name.setdefault(label_of(factor), {})[factor] = factor.term
    if not by_name:
        raise ValueError(
            f"The formula {fit.model.formula!r} has no piecewise term; add one, like hinge(x, [30]) or "
            "segment(x, at=30)."
        )
    return [_read_line(fit, name, terms) for name, terms in by_name.items()]


def _read_line(fit: HostFit, name: str, terms: dict[Factor, Term]) -> Line:
    lead = next(iter(terms))
    x, variables = fit.values(lead), variables_of(fit, lead)
    linear = {
        factor: _linear_in(fit, factor, name, x, terms[lead].axis)
        for factor in fit.design.factors
        if factor not in terms and variables <= variables_of(fit, factor)
    }
    moving = [*terms, *linear]
    if any(sum(factor in moving for factor in block.factors) > 1 for block in fit.design.blocks):
        raise ValueError(f"{name} is multiplied by itself, so there are no segment slopes; remove that interaction.")
    if len({term.basis.closed for term in terms.values() if term.basis.jump}) > 1:
        raise ValueError(f"The jumps in {name} disagree about closed=; give them all the same.")
    values = {factor: fit.values(factor) for factor in fit.design.partners(moving)}
    moderators = {factor: factor.columns(value) for factor, value in values.items()}
    line = Line(fit, name, terms, linear, x, moderators)
    _check_unchanged(line)
    weights = row_weights(fit.model)
    used = x if weights is None else x[weights > 0]
    for term in terms.values():
        if term.check and len(used) < len(term.x):  # the term was checked before any rows were dropped
            term.check_support(used)
    return line


def _linear_in(fit: HostFit, factor: Factor, name: str, x: Array, axis: Axis) -> tuple[float, float]:
    """The constant and rate of a factor that shares the line's variables. It must be linear in x."""
    if factor.width == 1 and not factor.term:
        if factor.code.label == name and not axis.is_time:
            return 0.0, 1.0
        values, low, high = fit.values(factor)[:, 0], x.argmin(), x.argmax()
        rate = (values[high] - values[low]) / (x[high] - x[low])
        if np.abs(values - values[low] - rate * (x - x[low])).max() <= 1e-9 * np.ptp(values):
            return values[low] - rate * x[low], rate
    raise ValueError(
        f"{name} also enters the model as {factor.code.text}, which is not linear in it, so there are no segment "
        "slopes. To hold that part fixed, as for a season, put it in a column of its own; for a step use jump=True."
    )


def _check_unchanged(line: Line) -> None:
    """statsmodels rebuilds a formula when it unpickles a fit, with whatever the variables then hold."""
    design, exog = line.fit.design, line.fit.exog
    sample = thin(np.arange(len(exog)), 32)
    if all(len(values) == len(exog) for values in [line.x, *line.moderators.values()]):
        values = {factor: value[sample] for factor, value in line.moderators.items()}
        values |= {factor: factor.columns(line.x[sample]) for factor in line.terms}
        columns = np.concatenate([design.positions(factor).ravel() for factor in line.terms])
        fitted = exog[sample][:, columns]
        if (np.abs(design.rows(values, len(sample))[:, columns] - fitted) <= 1e-9 * np.abs(fitted)).all():
            return
    raise ValueError(
        f"The knots or data behind {line.name} have changed since this model was fitted; fit it again. "
        "To store a fit, pickle its PiecewiseResults."
    )
