"""Reading and rewriting the text of formulas."""

import ast
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import lru_cache

_QUOTED = r"""'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*"|`[^`]*`"""
_PIECES = re.compile(rf"{_QUOTED}|(?P<open>(?:[^\W\d][\w.]*\s*)?\()|(?P<close>\))")


def _parse(code: str) -> ast.expr:
    """The code's tree. formulaic's `quoted names` become calls, so that they survive the trip."""
    python = re.sub(_QUOTED, lambda m: f"_tick({m[0][1:-1]!r})" if m[0][0] == "`" else m[0], code)
    return ast.parse(f"({python}\n)", mode="eval").body


def _unparse(node: ast.expr) -> str:
    return re.sub(rf"_tick\(({_QUOTED})\)", lambda m: f"`{ast.literal_eval(m[1])}`", ast.unparse(node))


def _function(node: ast.expr) -> str:
    return ast.unparse(node.func) if isinstance(node, ast.Call) else ""


def _column(node: ast.expr) -> str | None:
    """The name of the column that the node quotes, if it does."""
    if isinstance(node, ast.Call) and _function(node) in ("Q", "_tick") and isinstance(node.args[0], ast.Constant):
        return str(node.args[0].value)
    return None


def _variables(node: ast.AST) -> Iterator[str]:
    if isinstance(node, ast.Name):
        yield node.id
    elif isinstance(node, ast.expr) and (column := _column(node)) is not None:
        yield column
    elif isinstance(node, ast.Attribute | ast.Subscript):
        yield ast.unparse(node)  # df.x is a variable of its own, and so is date.dt.month
    elif isinstance(node, ast.Call):
        owner = [node.func.value] if isinstance(node.func, ast.Attribute) else []
        for child in [*owner, *node.args, *node.keywords]:
            yield from _variables(child)
    else:
        for part in ast.iter_child_nodes(node):
            yield from _variables(part)


@dataclass(frozen=True)
class Code:
    """One expression of a formula.

    `text` is normalised. `label` is for reading: without I(), C() or quoting. `function`, `argument`
    and `keywords` describe the outermost call, if there is one.
    """

    text: str
    label: str
    variables: frozenset[str]
    function: str = ""
    argument: str = ""
    keywords: frozenset[str | None] = frozenset()


@lru_cache(maxsize=1024)
def read_code(code: str) -> Code:
    node = inner = _parse(code)
    while isinstance(inner, ast.Call) and _function(inner) in ("I", "C") and inner.args:
        inner = inner.args[0]
    parts = _unparse(node), _column(inner) or _unparse(inner), frozenset(_variables(inner))
    if not isinstance(node, ast.Call):
        return Code(*parts)
    first = node.args or [keyword.value for keyword in node.keywords if keyword.arg == "x"]
    keywords = frozenset(keyword.arg for keyword in node.keywords)
    return Code(*parts, _function(node), _unparse(first[0]) if first else "", keywords)


def rewrite_calls(formula: str, rewrite: Callable[[str], str | None]) -> str:
    """Replace each outermost call in the formula by `rewrite(its text)`, unless that is None."""
    pieces, copied, start, depth = [], 0, 0, 0
    for piece in _PIECES.finditer(formula):
        if piece["open"] and (depth or piece["open"] != "("):
            start, depth = start if depth else piece.start(), depth + 1
        elif piece["close"] and depth:
            depth -= 1
            if not depth and (new := rewrite(formula[start : piece.end()])) is not None:
                pieces += [formula[copied:start], new]
                copied = piece.end()
    return "".join(pieces) + formula[copied:]


def replace_calls(formula: str, replacements: dict[str, str]) -> str:
    """Replace the calls whose normalised text is a key."""
    return rewrite_calls(formula, lambda call: replacements.get(read_code(call).text))


def term_kind(code: Code) -> str | None:
    """Whether a call is to hinge or segment, under any prefix."""
    return next((kind for kind in ("hinge", "segment") if code.function.endswith(kind)), None)


def log_base(response: str) -> float | None:
    """The base of a response that is written as a logarithm."""
    try:
        code = read_code(read_code(response).label)
    except SyntaxError:  # a column name that is not Python
        return None
    bases = {"log": 2.718281828459045, "log2": 2.0, "log10": 10.0}
    return bases.get(code.function.rpartition(".")[2])
