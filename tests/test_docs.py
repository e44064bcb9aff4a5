"""The docstrings' examples, the README's, the demo and the notebooks."""

import doctest
import inspect
import re
import runpy

import nbclient
import nbformat
import pytest
from samples import ROOT

import piecewise_formula
from piecewise_formula import PiecewiseResults

README = (ROOT / "README.md").read_text()
MEMBERS = [name for name in dir(PiecewiseResults) if not name.startswith("_")]


def run_examples(thing, names):
    """Run a docstring's examples, and return the names that they leave."""
    test = doctest.DocTestParser().get_doctest(inspect.getdoc(thing), names, repr(thing), None, 0)
    outcome = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS).run(test, clear_globs=False)
    assert outcome.attempted and not outcome.failed
    return test.globs


@pytest.mark.parametrize("name", piecewise_formula.__all__)
def test_public_names(name):
    run_examples(getattr(piecewise_formula, name), dict(vars(piecewise_formula)))


@pytest.mark.parametrize("name", MEMBERS)
def test_members(name):
    run_examples(getattr(PiecewiseResults, name), run_examples(PiecewiseResults, {}))


@pytest.mark.slow
def test_the_readme_runs_and_prints_what_it_shows(capsys):
    names = {}
    for code, shown in re.findall(
        r"```python\n(.*?)```(?:\n\n```text\n(.*?)```)?", README, re.DOTALL
    ):
        exec(code, names)
        printed = capsys.readouterr().out
        assert not shown or printed.split() == shown.split()
    tables = README.split("## Tasks")[1].split("\n## ")[0]
    tasks = re.findall(r"\| `(.*)` \|$", tables, re.MULTILINE)
    assert len(tasks) > 30
    for code in tasks:
        exec(code, dict(names))


def test_the_readme_s_links_lead_somewhere():
    assert all((ROOT / link).exists() for link in re.findall(r"\]\(([^#)]+)", README))


def test_the_demo(capsys):
    runpy.run_module("piecewise_formula", run_name="__main__")
    assert "Estimated knots" in capsys.readouterr().out


@pytest.mark.slow
@pytest.mark.parametrize(
    "path", sorted((ROOT / "notebooks").glob("*.ipynb")), ids=lambda path: path.stem
)
def test_notebooks_run_without_a_warning(path):
    notebook = nbformat.read(path, as_version=4)
    assert any(cell.get("outputs") for cell in notebook.cells)
    nbclient.NotebookClient(notebook, resources={"metadata": {"path": path.parent}}).execute()
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    assert not [output for output in outputs if "Warning" in output.get("text", "")]
