"""A fit in words: its equations and the contents of its summary."""

from typing import Any

import numpy as np
import pandas as pd

from ..host.lines import Line
from ..host.models import model_offset
from ..report.summary import Summary, Table, number
from .known import Known
from .tables import Tables

_METHODS = {
    "profile": "are profile-likelihood intervals, given the number of knots",
    "wald": "are Wald intervals, given the number of knots",
    "bootstrap": "are bootstrap percentiles",
}


class Equations(list[str]):
    """A list that prints one equation per line."""

    def __repr__(self) -> str:
        return "\n".join(self)


def outcome(line: Line) -> str:
    """What the line describes."""
    response, scale = line.fit.response, line.fit.scale_name
    mean = response if response.startswith("share of ") else f"mean {response}"
    return {"identity": response, "hazard": f"log hazard of {response}"}.get(scale, f"{scale}({mean})")


def ranges(line: Line) -> list[str]:
    """Each segment as inequalities, which show who owns each knot."""
    edges, left = line.axis.text(line.edges), line.basis.closed == "left"
    last = len(edges) - 2
    return [
        f"{edges[s]} {'<=' if left or s == 0 else '<'} {line.name} {'<' if left and s < last else '<='} {edges[s + 1]}"
        for s in range(last + 1)
    ]


def _distance(line: Line) -> str:
    """x as it stands in the equations."""
    axis, origin = line.axis, line.basis.origin
    if axis.is_time:
        since = axis.code(origin).strip("'")
        return f"({axis.per}s since {since})" if axis.is_date or origin else f"({line.name} in {axis.per}s)"
    name = line.name if line.name.isidentifier() or line.name.endswith(")") else f"({line.name})"
    return f"({name} {'-' if origin > 0 else '+'} {axis.code(abs(origin))})" if origin else name


def equations(tables: Tables) -> list[str]:
    line, contrasts, estimate = tables.line, tables.contrasts, tables.inference.estimate
    written, left, distance = [], outcome(line), _distance(line)
    offset = " + offset" if np.any(model_offset(line.fit.model)) else ""
    for group, intercepts, slopes in zip(contrasts.names, contrasts.intercepts, contrasts.slopes, strict=True):
        values = estimate.read(intercepts, 0.05).value, estimate.read(slopes, 0.05).value
        for where, intercept, slope in zip(ranges(line), *values, strict=True):
            rise = f" {'-' if slope < 0 else '+'} {abs(slope):.6g} * {distance}" if slope else ""
            written.append(f"{left} = {intercept:.6g}{rise}{offset}  for {where}{group and f', {group}'}")
    return written


def _table(title: str, names: list[str], groups: list[str], columns: dict[str, list[str]]) -> Table:
    rows = [f"{group}{group and ': '}{name}" for group in groups for name in names]
    return Table(title, list(columns), [list(row) for row in zip(rows, *columns.values(), strict=True)])


def _estimates(frame: pd.DataFrame, name: str, label: str, alpha: float) -> dict[str, list[str]]:
    headings = {
        "": label,
        "_se": "std err",
        "_pvalue": "p-value",
        "_lower": f"[{alpha / 2:g}",
        "_upper": f"{1 - alpha / 2:g}]",
    }
    columns = {
        heading: [number(v, part == "_pvalue") for v in frame[name + part]] for part, heading in headings.items()
    }
    return {heading: cells for heading, cells in columns.items() if any(cells) or heading == label}


def _line_tables(tables: Tables) -> list[Table]:
    line, groups, alpha = tables.line, tables.contrasts.names, tables.alpha
    per = f", slopes per {line.axis.per}" if line.axis.per else ""
    segments, knots = tables.segments(), tables.knot_table()
    columns = {"rows": list(map(str, segments.nobs)), **_estimates(segments, "slope", "slope", alpha)}
    columns["intercept"] = list(map(number, segments.intercept))
    out = [_table(f"Segments{per}", ranges(line), groups, columns)]
    n_knots, found = len(line.basis.knots), tables.inference.found(line)
    names = [f"at {line.name} = {knot}" for knot in line.axis.text(line.edges)[1:-1]]
    if found.any():
        rows = knots[:n_knots][found]
        places = np.concatenate([line.axis.numbers(rows[name], name) for name in ("knot", "knot_lower", "knot_upper")])
        knot, lower, upper = np.reshape(line.axis.text(places), (3, -1)).tolist()
        columns = {"knot": knot, "gap from": lower, "to": upper}
        if not line.basis.jump:
            se = f"std err ({line.axis.per}s)" if line.axis.per else "std err"
            columns = {
                "knot": knot,
                se: list(map(number, rows.knot_se)),
                f"[{alpha / 2:g}": lower,
                f"{1 - alpha / 2:g}]": upper,
            }
        out.append(_table("Estimated knots", [line.name] * len(rows), [""], columns))
    if n_knots and knots.slope_change.ne(0).any():
        out.append(_table("Changes of slope", names, groups, _estimates(knots, "slope_change", "change", alpha)))
    if n_knots and line.basis.jump:
        out.append(_table("Jumps", names, groups, _estimates(knots, "jump", "jump", alpha)))
    return out


def _other_coefficients(inference: Known, alpha: float) -> list[Table]:
    design = inference.fit.design
    moving = {factor for line in inference.lines for factor in [*line.terms, *line.linear]}
    columns = [i for block in design.blocks if block.factors and not moving & set(block.factors) for i in block.columns]
    if not columns:
        return []
    readings = inference.estimate.read(np.eye(len(inference.estimate.params))[columns], alpha)
    frame = pd.DataFrame({f"c_{part}".removesuffix("_value"): values for part, values in readings._asdict().items()})
    names = [design.names[i] for i in columns]
    return [_table("Other coefficients", names, [""], _estimates(frame, "c", "coef", alpha))]


def summarize(inference: Known, lines: list[Line], alpha: float, figures: dict[str, float], strength: Any) -> Summary:
    fit, tables, notes = inference.fit, [], []
    facts = {"Response": outcome(lines[0]), "Model": fit.name, "Observations": str(len(fit.exog))}
    if not fit.penalised:
        facts["Covariance"] = str(getattr(fit.results, "cov_type", "nonrobust"))
    facts |= {name: text for name, value in figures.items() if (text := number(value))}
    if strength is not None:
        facts["Strength"] = ", ".join(map(number, strength.values() if isinstance(strength, dict) else [strength]))
    others = _other_coefficients(inference, alpha)
    for line in lines:
        tables += _line_tables(Tables(inference, line, alpha))
        rest = (
            ", with other factors at their first level and other numbers at 0"
            if others or len(inference.lines) > 1
            else ""
        )
        notes.append(f"Intercepts are at {line.name} = {line.axis.code(line.basis.origin).strip(chr(39))}{rest}.")
        if inference.found(line).any() or inference.estimate.draws is not None:
            notes.append(f"Intervals for {line.name} {_METHODS[inference.method(line)]}.")
    if inference.n_found:
        notes.append("A change at an estimated knot has no valid p-value; use test_linearity().")
    if fit.penalised:
        notes.append("The fit is penalised, so it has no standard errors.")
    return Summary("Piecewise-linear regression", facts, tables + others, notes)
