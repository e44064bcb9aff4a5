"""A summary as text, HTML or LaTeX. Every cell is plain text, and is escaped."""

import html
import re
import textwrap
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

_SMALLEST_PVALUE = 0.001
# Whole numbers are written in full below the first. Between the other two, four significant digits
# would need an exponent or a bare point, so one decimal is kept.
_LARGEST_WHOLE = 1e9
_ONE_DECIMAL = (999.95, 1e7)
_LEAST_WIDTH = 60

_LATEX_SPECIALS = re.compile(r"<=|[<>|\[\]*\\~^&%$#_{}]")
# The other specials only need a backslash.
_LATEX = {
    "<=": r"$\le$",
    "<": "$<$",
    ">": "$>$",
    "|": "$|$",
    "[": "{[}",
    "]": "{]}",
    "*": "{*}",
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
}

_Rows = list[list[str]]


def number(value: float, is_pvalue: bool = False) -> str:
    """Four significant digits, and whole numbers in full. NaN is blank."""
    if np.isnan(value):
        return ""
    if is_pvalue:
        return f"<{_SMALLEST_PVALUE}" if value < _SMALLEST_PVALUE else f"{value:.3f}"
    if value == np.round(value) and abs(value) < _LARGEST_WHOLE:
        return f"{value + 0.0:.0f}"
    return f"{value:.1f}" if _ONE_DECIMAL[0] <= abs(value) < _ONE_DECIMAL[1] else f"{value:#.4g}"


class Table(NamedTuple):
    """Each row starts with its name, which stands under the title."""

    title: str
    header: list[str]
    rows: _Rows


@dataclass(frozen=True, repr=False)
class Summary:
    """Prints as text, and renders in a notebook. Its `as_` methods return strings.

    Examples
    --------
    >>> data = {"x": range(8), "y": [0, 1.1, 1.9, 3, 3.1, 1.9, 1.1, 0]}
    >>> find_knots("y ~ hinge(x, find=1)", data).summary().facts["Observations"]
    '8'
    """

    title: str
    facts: dict[str, str]
    tables: list[Table]
    notes: list[str]

    def _fact_rows(self) -> _Rows:
        """The facts, two to a row."""
        cells = [[f"{name}:", value] for name, value in self.facts.items()] + [["", ""]]
        half = len(cells) // 2
        return [left + right for left, right in zip(cells[:half], cells[half:], strict=False)]

    def as_text(self) -> str:
        facts = _aligned(self._fact_rows(), n_left=4)
        blocks = [_aligned([[one.title, *one.header], *one.rows], n_left=1) for one in self.tables]
        width = max(_LEAST_WIDTH, *(len(line) for block in [facts, *blocks] for line in block))
        lines = [self.title, "=" * width, *facts]
        for heading, *body in blocks:
            lines += ["", heading, "-" * width, *body]
        lines.append("=" * width)
        return "\n".join([*lines, *(textwrap.fill(note, width) for note in self.notes)])

    def as_html(self) -> str:
        parts = [f"<h4>{_html(self.title)}</h4>"]
        parts.append(f"<table>{_html_rows(self._fact_rows(), 'td', n_left=4)}</table>")
        for table in self.tables:
            head = _html_rows([[table.title, *table.header]], "th", n_left=1)
            body = _html_rows(table.rows, "td", n_left=1)
            parts.append(
                f'<table style="margin-left:0"><thead>{head}</thead><tbody>{body}</tbody></table>'
            )
        parts.append(f"<p><small>{'<br>'.join(map(_html, self.notes))}</small></p>")
        return "\n".join(['<div class="tex2jax_ignore mathjax_ignore">', *parts, "</div>"])

    def as_latex(self) -> str:
        parts = [f"\\textbf{{{_latex(self.title)}}}", _tabular("llll", self._fact_rows())]
        for table in self.tables:
            sides = "l" + "r" * len(table.header)
            parts.append(_tabular(sides, [[table.title, *table.header]], table.rows))
        parts.append(" ".join(map(_latex, self.notes)))
        return "\\begin{center}\n" + "\n\n\\medskip\n".join(parts) + "\n\\end{center}\n"

    __repr__ = as_text
    _repr_html_ = as_html


def _aligned(rows: _Rows, n_left: int) -> list[str]:
    """Rows of text in columns, of which the first few are set left and the others right."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]

    def padded(index: int, cell: str) -> str:
        return cell.ljust(widths[index]) if index < n_left else cell.rjust(widths[index])

    return ["  ".join(padded(*cell) for cell in enumerate(row)).rstrip() for row in rows]


def _html(text: str) -> str:
    # A notebook would hand a pair of dollar signs to MathJax.
    return html.escape(text).replace("&lt;=", "&le;").replace("$", "<span>$</span>")


def _html_rows(rows: _Rows, tag: str, n_left: int) -> str:
    def cell(index: int, text: str) -> str:
        side = "left" if index < n_left else "right"
        return f'<{tag} style="text-align:{side}">{_html(text)}</{tag}>'

    return "".join(f"<tr>{''.join(cell(*one) for one in enumerate(row))}</tr>" for row in rows)


def _latex(text: str) -> str:
    one_line = " ".join(text.split())
    return _LATEX_SPECIALS.sub(lambda match: _LATEX.get(match[0], "\\" + match[0]), one_line)


def _tabular(sides: str, *parts: _Rows) -> str:
    """A table with a rule around each part."""
    blocks = ["".join(" & ".join(map(_latex, row)) + " \\\\\n" for row in rows) for rows in parts]
    return f"\\begin{{tabular}}{{{sides}}}\n" + "\\hline\n".join(["", *blocks, "\\end{tabular}"])
