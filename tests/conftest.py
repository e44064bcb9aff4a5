import os

import matplotlib
import pytest
from samples import kinked

matplotlib.use("Agg")
os.environ["OPENBLAS_NUM_THREADS"] = "1"  # the workers that start after this fill the cores


@pytest.fixture
def df():
    return kinked()


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    import matplotlib.pyplot as plt

    plt.close("all")


@pytest.fixture
def formulaic_engine(monkeypatch):
    """statsmodels under formulaic, with the terms registered, for one test."""
    import statsmodels.formula

    from piecewise_formula import register_formulaic

    if not hasattr(statsmodels.formula, "options"):
        pytest.skip("needs statsmodels 0.15")
    transforms = pytest.importorskip("formulaic.transforms").TRANSFORMS
    monkeypatch.setattr(statsmodels.formula.options, "formula_engine", "formulaic")
    register_formulaic()
    yield
    del transforms["hinge"], transforms["segment"]
