import os

import matplotlib
import matplotlib.pyplot as plt
import pytest
import statsmodels.formula
from formulaic.transforms import TRANSFORMS
from samples import kinked

from piecewise_formula import register_formulaic

matplotlib.use("Agg")
os.environ["OPENBLAS_NUM_THREADS"] = "1"  # the workers that start after this fill the cores


@pytest.fixture
def df():
    return kinked()


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    plt.close("all")


@pytest.fixture
def formulaic_engine(monkeypatch):
    """statsmodels under formulaic, with the terms registered, for one test."""
    monkeypatch.setattr(statsmodels.formula.options, "formula_engine", "formulaic")
    register_formulaic()
    yield
    del TRANSFORMS["hinge"], TRANSFORMS["segment"]
