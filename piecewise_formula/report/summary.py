"""A summary as text, HTML or LaTeX. Every cell is plain text, and is escaped."""

import html
import re
import textwrap
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

_LATEX = {"<=": r"$\le$", "<": "$<$", ">": "$>$", "|": "$|$", "[": "{[}", "]": "{]}", "*": "{*}"}
_LATEX |= {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}


def number(value: float, is_pvalue: bool = False) -> str:
    """Four significant digits, and whole numbers in full. NaN is blank."""
    if np.isnan(value):
        return ""
    if is_pvalue:
        return "<0.001" if value < 0.001 else f"{value:.3f}"
    if value == np.round(value) and abs(value) < 1e9:
        return f"{value + 0.0:.0f}"
    return f"{value:.1f}" if 999.95 <= abs(value) < 1e7 else f"{value:#.4g}"


def _latex(text: str) -> str:
    return re.sub(
        r"<=|[<>|\[\]*\\~^&%$#_{}]", lambda match: _LATEX.get(match[0], "\\" + match[0]), " ".join(text.split())
    )


class Table(NamedTuple):
    """Each row starts with its name, which stands under the title."""

    title: str
    header: list[str]
    rows: list[list[str]]


@dataclass(frozen=True, repr=False)
class Summary:
    """Prints as text and renders in a notebook. `as_text`, `as_html` and `as_latex` return strings."""

    title: str
    facts: dict[str, str]
    tables: list[Table]
    notes: list[str]

    def _fact_rows(self) -> list[list[str]]:
        cells = [[f"{name}:", value] for name, value in self.facts.items()] + [["", ""]]
        half = len(cells) // 2
        return [left + right for left, right in zip(cells[:half], cells[half:], strict=False)]

    def as_text(self) -> str:
        def aligned(rows: list[list[str]], left: tuple[int, ...]) -> list[str]:
            widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
            pad = [str.ljust if i in left else str.rjust for i in range(len(widths))]
            return ["  ".join(pad[i](cell, widths[i]) for i, cell in enumerate(row)).rstrip() for row in rows]

        facts = aligned(self._fact_rows(), (0, 1, 2, 3))
        blocks = [aligned([[table.title, *table.header], *table.rows], (0,)) for table in self.tables]
        width = max(60, *(len(line) for block in [facts, *blocks] for line in block))
        lines = [self.title, "=" * width, *facts]
        for block in blocks:
            lines += ["", block[0], "-" * width, *block[1:]]
        return "\n".join([*lines, "=" * width, *(textwrap.fill(note, width) for note in self.notes)])

    def as_html(self) -> str:
        def escaped(text: str) -> str:  # a notebook would hand dollar signs to MathJax
            return html.escape(text).replace("&lt;=", "&le;").replace("$", "<span>$</span>")

        def row(cells: list[str], tag: str, left: tuple[int, ...]) -> str:
            sides = ["left" if i in left else "right" for i in range(len(cells))]
            inner = (f'<{tag} style="text-align:{s}">{escaped(c)}</{tag}>' for s, c in zip(sides, cells, strict=True))
            return f"<tr>{''.join(inner)}</tr>"

        parts = [f"<h4>{escaped(self.title)}</h4>"]
        parts.append(f"<table>{''.join(row(cells, 'td', (0, 1, 2, 3)) for cells in self._fact_rows())}</table>")
        for table in self.tables:
            head = row([table.title, *table.header], "th", (0,))
            body = "".join(row(cells, "td", (0,)) for cells in table.rows)
            parts.append(f'<table style="margin-left:0"><thead>{head}</thead><tbody>{body}</tbody></table>')
        parts.append(f"<p><small>{'<br>'.join(map(escaped, self.notes))}</small></p>")
        return "\n".join(['<div class="tex2jax_ignore mathjax_ignore">', *parts, "</div>"])

    def as_latex(self) -> str:
        def tabular(sides: str, *parts: list[list[str]]) -> str:
            blocks = ["".join(" & ".join(map(_latex, cells)) + " \\\\\n" for cells in rows) for rows in parts]
            return f"\\begin{{tabular}}{{{sides}}}\n" + "\\hline\n".join(["", *blocks, "\\end{tabular}"])

        parts = [f"\\textbf{{{_latex(self.title)}}}", tabular("llll", self._fact_rows())]
        for table in self.tables:
            parts.append(tabular("l" + "r" * len(table.header), [[table.title, *table.header]], table.rows))
        parts.append(" ".join(map(_latex, self.notes)))
        return "\\begin{center}\n" + "\n\n\\medskip\n".join(parts) + "\n\\end{center}\n"

    __repr__ = as_text
    _repr_html_ = as_html
