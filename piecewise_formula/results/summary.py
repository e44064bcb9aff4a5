"""The contents of a fit's summary."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np
import pandas as pd

from ..formulas.design import Block
from ..inference.method import ContrastResult
from ..models.fitted import FittedModel
from ..report.summary import Summary, Table, number
from .coefficients import Coefficients
from .equations import outcome, ranges
from .lines import Line, by_variable
from .notes import notes_on
from .tables import Tables
from .uncertainty import Uncertainty

# Beyond this many digits of the range of x, the knot of an exact fit shows only rounding.
_MOST_DIGITS = 9
# A factor with more coefficients than this, which are two years of months, gets a single line.
_MOST_LEVELS_SHOWN = 24

_Cells = dict[str, list[str]]


def _table(title: str, names: list[str], columns: _Cells) -> Table:
    return Table(
        title, list(columns), [list(row) for row in zip(names, *columns.values(), strict=True)]
    )


def _interval_headings(alpha: float) -> tuple[str, str]:
    return f"[{alpha / 2:g}", f"{1 - alpha / 2:g}]"


def _cells(result: ContrastResult, label: str, alpha: float) -> _Cells:
    """The results as text, without the columns that are blank."""
    headings = [label, "std err", "p-value", *_interval_headings(alpha)]
    columns = {
        heading: [number(value, is_pvalue=heading == "p-value") for value in values]
        for heading, values in zip(headings, result, strict=True)
    }
    return {heading: cells for heading, cells in columns.items() if any(cells) or heading == label}


def _result(frame: pd.DataFrame, name: str) -> ContrastResult:
    return ContrastResult(
        frame[name], *(frame[f"{name}_{part}"] for part in ContrastResult._fields[1:])
    )


def _found_knots(each: Sequence[Tables]) -> Table:
    line = each[0].line
    names = []
    parts = []
    for tables in each:
        found = tables.uncertainty.found(tables.line)
        names += [tables.line.title] * found.sum()
        parts.append(np.array([tables.line.basis.knots, *tables.knots()])[:, found])
    values, se, lower, upper = np.hstack(parts)
    # They are written together, so that all get the digits that tell them apart.
    places = np.concatenate([values, lower, upper])
    places = places.round(_MOST_DIGITS - int(np.log10(np.ptp(line.edges))))
    knots, *ends = np.reshape(line.axis.text(places), (3, -1)).tolist()
    columns = {"knot": knots}
    if np.isfinite(se).any():
        heading = f"std err ({line.axis.per}s)" if line.axis.per else "std err"
        columns[heading] = [number(error / line.basis.scale) for error in se]
    if np.isfinite(lower).any():
        columns |= zip(_interval_headings(each[0].alpha), ends, strict=True)
    return _table("Estimated knots", names, columns)


def _variable_tables(each: Sequence[Tables]) -> list[Table]:
    """The tables of one variable, from those of each of its lines."""
    line = each[0].line
    alpha = each[0].alpha

    def named(items: Callable[[Line], list[str]]) -> list[str]:
        return [
            f"{group}: {item}" if group else item
            for tables in each
            for group in tables.groups.names
            for item in items(tables.line)
        ]

    def at_knots(line: Line) -> list[str]:
        return [f"at {line.name} = {knot}" for knot in line.axis.text(line.edges)[1:-1]]

    segments = pd.concat([tables.segments() for tables in each])
    columns = {"rows": list(map(str, segments.nobs))}
    columns |= _cells(_result(segments, "slope"), "slope", alpha)
    columns["intercept"] = list(map(number, segments.intercept))
    title = f"Segments, slopes per {line.axis.per}" if line.axis.per else "Segments"
    out = [_table(title, named(ranges), columns)]
    knots = named(at_knots)
    if not knots:
        return out
    if any(tables.uncertainty.found(tables.line).any() for tables in each):
        out.append(_found_knots(each))
    changes = ContrastResult(*np.hstack([tables.changes() for tables in each]))
    if changes.value.any():
        out.append(_table("Changes of slope", knots, _cells(changes, "change", alpha)))
    if line.basis.jump:
        jumps = ContrastResult(*np.hstack([tables.jumps() for tables in each]))
        out.append(_table("Jumps", knots, _cells(jumps, "jump", alpha)))
    return out


def _coefficient_tables(uncertainty: Uncertainty, alpha: float) -> list[Table]:
    """Every coefficient that the lines' own tables do not show."""
    fit = uncertainty.fit
    coefficients = Coefficients(uncertainty)
    moving = {factor for line in uncertainty.lines for factor in line.moving}
    others = []
    moderated = []
    for block in fit.design.blocks:
        if block.factors and not moving & set(block.factors):
            others.append(block)
        elif sum(factor.levels is None for factor in block.factors) > 1:
            moderated.append(block)  # the lines are shown where the number is 0
    tables = [
        _block_table(title, blocks, coefficients, alpha)
        for title, blocks in [("Interactions", moderated), ("Other coefficients", others)]
        if blocks
    ]
    if len(coefficients.extras) and not fit.adapter.variance_components(fit.results):
        names = [coefficients.names[index] for index in coefficients.extras]
        cells = _cells(coefficients.of_extras(alpha), "coef", alpha)
        tables.append(_table("Other parameters", names, cells))
    return tables


def _block_table(
    title: str, blocks: list[Block], coefficients: Coefficients, alpha: float
) -> Table:
    folded = [
        block for block in blocks if block.codings and len(block.columns) > _MOST_LEVELS_SHOWN
    ]
    columns = [column for block in blocks if block not in folded for column in block.columns]
    cells: _Cells = {"coef": []}
    if columns:
        rows = np.eye(len(coefficients.own))[columns]
        cells = _cells(coefficients.of_formula(rows, alpha), "coef", alpha)
    names = [coefficients.names[index] for index in coefficients.own[columns]]
    table = _table(title, names, cells)
    for block in folded:
        name = ":".join(factor.code.text for factor in block.factors)
        table.rows.append([f"{name}: {len(block.columns)} not shown", *[""] * len(cells)])
    return table


def _random_effects(fit: FittedModel) -> list[Table]:
    variances = fit.adapter.variance_components(fit.results)
    if not variances:
        return []
    columns = {
        "variance": [number(variance) for variance in variances.values()],
        "std dev": [number(np.sqrt(variance)) for variance in variances.values()],
    }
    return [_table("Variance components", list(variances), columns)]


def summarize(
    uncertainty: Uncertainty,
    lines: list[Line],
    alpha: float,
    figures: Mapping[str, float],
    strength: float | Mapping[str, float] | None,
) -> Summary:
    fit = uncertainty.fit
    facts = {
        "Response": outcome(lines[0]),
        "Model": fit.adapter.name,
        "Observations": number(fit.adapter.n_obs),
    }
    facts |= fit.adapter.facts()
    if not fit.penalised:
        facts["Covariance"] = fit.adapter.covariance_name(fit.results)
    facts |= {name: text for name, value in figures.items() if (text := number(value))}
    if strength is not None:
        strengths = strength.values() if isinstance(strength, Mapping) else [strength]
        facts["Strength"] = ", ".join(map(number, strengths))
    tables = [
        table
        for own in by_variable(lines).values()
        for table in _variable_tables([Tables(uncertainty, line, alpha) for line in own])
    ]
    others = _coefficient_tables(uncertainty, alpha)
    notes = notes_on(uncertainty, lines)
    return Summary(
        "Piecewise-linear regression", facts, tables + others + _random_effects(fit), notes
    )
