"""The notes at the foot of a summary."""

import numpy as np

from ..report.summary import number
from .equations import origin_of, ranges
from .lines import Line, by_variable
from .quantities import in_any_group
from .uncertainty import Uncertainty

# A BIC that is higher by less than this is no strong evidence: a Bayes factor under 20.
_RIVAL_CRITERION = 6


def _count_notes(uncertainty: Uncertainty, line: Line) -> list[str]:
    """What find="auto" came near to choosing."""
    term = uncertainty.term_of(line)
    if uncertainty.search is None or term not in uncertainty.search.chosen:
        return []
    sets, _, criteria = uncertainty.search.chosen[term]
    notes = []
    rivals = [
        len(knots)
        for knots, excess in zip(sets, criteria, strict=True)
        if 0 < excess < _RIVAL_CRITERION
    ]
    if rivals:
        counts = " or ".join(map(str, rivals))
        notes.append(
            f"The data would also support {counts} as the number of knots in {line.title}."
        )
    if np.isnan(criteria).any():
        notes.append(
            f"More knots in {line.title} would fit better, but only because of a single row; "
            "check it for an outlier."
        )
    return notes


def _shape_notes(uncertainty: Uncertainty, line: Line) -> list[str]:
    """What a shape has held at 0."""
    term = uncertainty.term_of(line)
    if uncertainty.search is None or term is None:
        return []
    shape = " and ".join(uncertainty.search.found.problem.terms[term].basis.shape)
    if not shape:
        return []
    quantities = in_any_group(line)
    is_free = ~np.broadcast_to(uncertainty.fit.held, len(uncertainty.fit.params))
    items = [
        *(f"the slope of segment {index} ({where})" for index, where in enumerate(ranges(line))),
        *(f"the jump at {line.name} = {knot}" for knot in line.axis.text(line.basis.knots)),
    ]
    rows = np.vstack([quantities.slopes().rows, quantities.jumps().rows])
    held = [
        item for item, row in zip(items, rows, strict=True) if row.any() and not row[is_free].any()
    ]
    notes = [f"The line in {line.title} must be {shape}."]
    if held:
        notes.append(f"That has held at 0: {'; '.join(held)}.")
    if n_idle := uncertainty.search.n_idle.get(term):
        notes.append(f"The line does not bend at {n_idle} of the knots asked for, so it has fewer.")
    return [" ".join(notes)]


def notes_on(uncertainty: Uncertainty, lines: list[Line]) -> list[str]:
    has_covariates = bool(set(lines[0].still) - {*lines[0].groupings, *lines[0].held})
    held = ", with other factors at their first level and other numbers at 0"
    notes = []
    for name, own in by_variable(lines).items():
        notes.append(f"Intercepts are at {name} = {origin_of(own[0])}{held * has_covariates}.")
        notes += [
            note
            for line in own
            for note in _count_notes(uncertainty, line) + _shape_notes(uncertainty, line)
        ]
    method = uncertainty.method()
    if uncertainty.n_found:
        notes.append(f"Intervals are {method.description}, given the number of knots.")
        notes.append("A change at an estimated knot has no valid p-value; use test_linearity().")
    elif uncertainty.bootstrap or uncertainty.has_shape:
        notes.append(f"Intervals are {method.description}.")
    if method is uncertainty.profile and uncertainty.fit.adapter.dependence.robust:
        notes.append(
            "Standard errors are those of the fit's covariance. Intervals and p-values also "
            "correct its small-sample bias."
        )
    if uncertainty.overdispersion and not uncertainty.bootstrap:
        notes.append(
            f"The counts are overdispersed, with {number(uncertainty.overdispersion)} times the "
            "model's variance. Errors and intervals allow for that."
        )
    if uncertainty.fit.penalised:
        notes.append("The fit is penalised, so it has no standard errors.")
    return notes
