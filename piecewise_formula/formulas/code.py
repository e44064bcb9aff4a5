"""Reading and rewriting the text of formulas."""

import ast
import math
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import lru_cache

QUOTED = r"""'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*"|`[^`]*`"""
_PIECES = re.compile(rf"{QUOTED}|(?P<open>(?:[^\W\d][\w.]*\s*)?\()|(?P<close>\))")
# A name that is neither an attribute nor a keyword, or one that Q() or backticks quote.
_NAMES = re.compile(
    rf"""Q\(\s*(?P<mark>['"])(?P<quoted>.*?)(?P=mark)|`(?P<ticked>[^`]*)`|{QUOTED}"""
    r"|(?<![\w.])(?P<plain>[^\W\d]\w*+)(?!\s*=[^=])"
)
_LOG_BASES = {"log": math.e, "log2": 2.0, "log10": 10.0}


def _parse(code: str) -> ast.expr:
    """The code's tree. formulaic's `quoted names` become calls, so that they survive the trip."""

    def as_python(quoted: re.Match[str]) -> str:
        return f"_tick({quoted[0][1:-1]!r})" if quoted[0].startswith("`") else quoted[0]

    return ast.parse(f"({re.sub(QUOTED, as_python, code)}\n)", mode="eval").body


def _unparse(node: ast.expr) -> str:
    return re.sub(
        rf"_tick\(({QUOTED})\)", lambda m: f"`{ast.literal_eval(m[1])}`", ast.unparse(node)
    )


def _function(node: ast.expr) -> str:
    return ast.unparse(node.func) if isinstance(node, ast.Call) else ""


def _column(node: ast.AST) -> str | None:
    """The name of the column that the node quotes, if it does."""
    if isinstance(node, ast.Call) and _function(node) in ("Q", "_tick"):
        name = node.args[0]
        return str(name.value) if isinstance(name, ast.Constant) else None
    return None


def _variables(node: ast.AST) -> Iterator[str]:
    if isinstance(node, ast.Name):
        yield node.id
    elif (column := _column(node)) is not None:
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

    `text` is normalised. `label` is for reading: without I(), C() or quoting. `function`,
    `argument`, `keywords` and the text of `by=` describe the outermost call, if there is one.
    """

    text: str
    label: str
    variables: frozenset[str]
    function: str = ""
    argument: str = ""
    keywords: frozenset[str | None] = frozenset()
    by: str = ""


@lru_cache(maxsize=1024)
def read_code(code: str) -> Code:
    node = inner = _parse(code)
    while isinstance(inner, ast.Call) and _function(inner) in ("I", "C") and inner.args:
        inner = inner.args[0]
    text = _unparse(node)
    label = _column(inner) or _unparse(inner)
    variables = frozenset(_variables(inner))
    if not isinstance(node, ast.Call):
        return Code(text, label, variables)
    first = node.args or [keyword.value for keyword in node.keywords if keyword.arg == "x"]
    argument = _unparse(first[0]) if first else ""
    keywords = frozenset(keyword.arg for keyword in node.keywords)
    by = next((_unparse(keyword.value) for keyword in node.keywords if keyword.arg == "by"), "")
    return Code(text, label, variables, _function(node), argument, keywords, by)


def names_in(formula: str) -> set[str]:
    """The names that a formula may look up, in the data or in the caller's scope."""
    found = (
        match["plain"] or match["quoted"] or match["ticked"] for match in _NAMES.finditer(formula)
    )
    return {name for name in found if name}


def words_in(formula: str) -> set[str]:
    """All that might name a column: also the x of df.x, and of df["x"]."""
    quoted = {text[1:-1] for text in re.findall(QUOTED, formula)}
    return names_in(formula) | quoted | set(re.findall(r"\w+", re.sub(QUOTED, "", formula)))


def rewrite_calls(formula: str, rewrite: Callable[[Code], str | None]) -> str:
    """Replace each outermost call in the formula by what `rewrite` returns, unless that is None."""
    pieces = []
    copied = start = depth = 0
    for piece in _PIECES.finditer(formula):
        # Outside a call, a bracket with no name before it only groups terms.
        if piece["open"] and (depth or piece["open"] != "("):
            if not depth:
                start = piece.start()
            depth += 1
        elif piece["close"] and depth:
            depth -= 1
            new = None if depth else rewrite(read_code(formula[start : piece.end()]))
            if new is not None:
                pieces += [formula[copied:start], new]
                copied = piece.end()
    return "".join(pieces) + formula[copied:]


def replace_calls(formula: str, replacements: dict[str, str]) -> str:
    """Replace the calls whose normalised text is a key."""
    return rewrite_calls(formula, lambda call: replacements.get(call.text))


def log_base(response: str) -> float | None:
    """The base of a response that is written as a logarithm."""
    try:
        code = read_code(read_code(response).label)
    except SyntaxError:  # a column name that is not Python
        return None
    return _LOG_BASES.get(code.function.rpartition(".")[2])
