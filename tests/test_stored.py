"""The stored format, version 1: formulas as 0.1.0 wrote them still mean the same columns."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose

from piecewise_formula import PiecewiseResults

X = np.arange(40.0)
DF = pd.DataFrame({"x": X, "y": np.sin(X), "a b": X, "epoch": 1.7e9 + X})
DF["day"] = pd.Timestamp("2020-01-01") + pd.to_timedelta(X, "D")
DF["wait"] = pd.to_timedelta(X, "h")
AFTER = np.maximum(X - 12, 0)
STORED = {
    "y ~ hinge(x, [12])": [X, AFTER],
    "y ~ x + hinge(x, [12], linear=False)": [X, AFTER],
    "y ~ hinge(Q('a b'), [12], origin=5, check=False)": [X - 5, AFTER],
    "y ~ hinge(epoch, [1700000012], origin=1700000000)": [X, AFTER],
    "y ~ segment(x, at=[12, 30.5], flat=['first', 'last'])": [AFTER.clip(max=18.5)],
    "y ~ segment(x, at=[12], flat=['first', 'last'], jump=True, closed='right')": [X > 12],
    "y ~ hinge(day, ['2020-01-13'], unit='week', origin='2020-01-01')": [X / 7, AFTER / 7],
    "y ~ hinge(wait, ['0 days 12:00:00'], unit='hour')": [X, AFTER],
}


@pytest.mark.parametrize("formula", STORED)
def test_it_gives_its_columns_and_is_written_again(formula):
    fit = smf.ols(formula, DF).fit()
    assert_allclose(fit.model.exog[:, 1:], np.transpose(STORED[formula]))
    assert PiecewiseResults(fit).formula == formula
