"""A line in words: what it describes, where its segments lie, and their equations."""

import numpy as np

from .lines import Line
from .tables import Tables


class Equations(list[str]):
    """A list that prints one equation per line.

    Examples
    --------
    >>> Equations(["y = 2 * x  for 0 <= x < 1", "y = 2  for 1 <= x <= 3"])
    y = 2 * x  for 0 <= x < 1
    y = 2  for 1 <= x <= 3
    """

    def __repr__(self) -> str:
        return "\n".join(self)


def outcome(line: Line) -> str:
    """What the line describes."""
    response = line.fit.response_name
    scale = line.fit.adapter.scale_name
    if scale == "identity":
        return response
    if scale == "hazard":
        return f"log hazard of {response}"
    return (
        f"{scale}({response})" if response.startswith("share of ") else f"{scale}(mean {response})"
    )


def origin_of(line: Line) -> str:
    return line.axis.code(line.basis.origin).strip("'")


def ranges(line: Line) -> list[str]:
    """Each segment as inequalities, which show who owns each knot."""
    edges = line.axis.text(line.edges)
    owns_start = line.basis.closed == "left"
    written = []
    for segment in range(line.n_segments):
        after = "<=" if owns_start or segment == 0 else "<"
        before = "<" if owns_start and segment < line.n_segments - 1 else "<="
        written.append(f"{edges[segment]} {after} {line.name} {before} {edges[segment + 1]}")
    return written


def _distance(line: Line) -> str:
    """x as it stands in the equations."""
    axis = line.axis
    origin = line.basis.origin
    if axis.is_date or (axis.is_time and origin):
        return f"({axis.per}s since {origin_of(line)})"
    if axis.is_time:
        return f"({line.name} in {axis.per}s)"
    name = line.name if line.name.isidentifier() or line.name.endswith(")") else f"({line.name})"
    if not origin:
        return name
    return f"({name} {'-' if origin > 0 else '+'} {axis.code(abs(origin))})"


def equations(tables: Tables) -> list[str]:
    line = tables.line
    estimate = line.fit.estimate
    intercepts = estimate.values(tables.quantities.intercept_rows)
    slopes = estimate.values(tables.quantities.slope_rows)
    offset = " + offset" if np.any(line.fit.adapter.offset) else ""
    written = []
    for group, *of_group in zip(tables.groups.names, intercepts, slopes, strict=True):
        for where, intercept, slope in zip(ranges(line), *of_group, strict=True):
            sign = "-" if slope < 0 else "+"
            rise = f" {sign} {abs(slope):.6g} * {_distance(line)}" if slope else ""
            condition = f"{where}, {group}" if group else where
            written.append(f"{outcome(line)} = {intercept:.6g}{rise}{offset}  for {condition}")
    return written
