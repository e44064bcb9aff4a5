"""The layout: imports point one way, and each host is hidden where the README says."""

import ast

import pytest
from samples import ROOT

PACKAGE = ROOT / "piecewise_formula"
SOURCES = {
    str(path.relative_to(PACKAGE)): ast.parse(path.read_text()) for path in PACKAGE.rglob("*.py")
}
LAYERS = [
    *("__main__", "__init__", "fitting"),
    *("results", "report", "models", "formulas", "terms", "inference", "search", "objectives"),
    *("basis", "messages", "arrays", "version"),
]


def layer(name):
    return LAYERS.index(name.replace("/", ".").split(".")[0])


def nodes(name, kind):
    return [node for node in ast.walk(SOURCES[name]) if isinstance(node, kind)]


@pytest.mark.parametrize("name", SOURCES)
def test_imports_point_down(name):
    to_the_top = name.count("/") + 1
    for node in nodes(name, ast.ImportFrom):
        if node.level == to_the_top and node.module:
            assert layer(node.module) > layer(name), node.module


def test_private_names_of_the_hosts_are_in_one_file():
    own = {"_asdict", "_replace", "_fields", "_getframe"}
    for name in SOURCES:
        own |= {node.name for node in nodes(name, ast.FunctionDef)}
        own |= {ast.unparse(node.target) for node in nodes(name, ast.AnnAssign)}
        stored = [node for node in nodes(name, ast.Attribute) if isinstance(node.ctx, ast.Store)]
        own |= {node.attr for node in stored if name != "formulas/private.py"}
    for name in SOURCES.keys() - {"formulas/private.py"}:
        used = {node.attr for node in nodes(name, ast.Attribute) if not node.attr.endswith("__")}
        assert not {attribute for attribute in used if attribute.startswith("_")} - own, name
        assert not [node for node in nodes(name, ast.ImportFrom) if "._" in (node.module or "")], (
            name
        )


def test_only_its_own_package_asks_for_the_type_of_a_model_or_an_objective():
    for package in ("models/", "objectives/"):
        inside = [name for name in SOURCES if name.startswith(package)]
        classes = {node.name for name in inside for node in nodes(name, ast.ClassDef)}
        for name in SOURCES.keys() - set(inside):
            for call in nodes(name, ast.Call):
                if ast.unparse(call.func) in ("isinstance", "issubclass"):
                    named = {one.id for one in ast.walk(call.args[1]) if isinstance(one, ast.Name)}
                    assert not named & classes, name
