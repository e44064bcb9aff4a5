"""The shared linear algebra, on either side of its shortcut for many columns."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from piecewise_formula.arrays import independent_columns, null_space, orthonormal


@pytest.mark.parametrize("width", [5, 60])
@pytest.mark.parametrize("gap", [1, 0.02, 1e-6, 0])
def test_a_span_is_orthonormal_however_close_two_columns_are(width, gap):
    rng = np.random.default_rng(0)
    design = rng.normal(size=(width, 300)) * np.logspace(-6, 6, width)[:, None]
    design[-1] = 1e6 * design[0] + gap * rng.normal(size=300)
    span, mix = orthonormal(design)
    rank = width - (gap == 0)
    assert_allclose(span @ span.T, np.eye(rank), atol=1e-11)
    assert_allclose(mix @ design, span, atol=1e-8)
    assert len(null_space(design)) == width - rank
    assert list(independent_columns(design)) == [True] * (width - 1) + [gap != 0]
