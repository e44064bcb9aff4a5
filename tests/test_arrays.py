"""The shared linear algebra, on either side of its shortcut for many columns."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from piecewise_formula.arrays import (
    coordinates,
    independent_columns,
    inner_products,
    null_space,
    orthonormal,
)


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


@pytest.mark.parametrize("tied", [False, True])
def test_dummies_take_a_shortcut_to_the_same_span(tied):
    rng = np.random.default_rng(0)
    levels = rng.permutation(400) % 50
    dummies = (levels == np.arange(1 - tied, 50)[:, None]) * rng.uniform(1, 2, 50)[levels]
    design = np.vstack([np.ones(400), dummies, 2000 + rng.normal(size=(2, 400))])
    span, mix = orthonormal(design)
    assert_allclose(span @ span.T, np.eye(52), atol=1e-11)
    assert_allclose(mix @ design, span, atol=1e-9)
    assert_allclose(coordinates(design, span) @ span, design, atol=1e-9)
    assert_allclose(inner_products(design), design @ design.T)
    assert len(null_space(design)) == tied
