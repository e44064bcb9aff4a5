"""The robust variances against their definitions, in dense algebra."""

import numpy as np
import pytest
import scipy
from covering import arma
from numpy.testing import assert_allclose

from piecewise_formula.arrays import orthonormal, residualize
from piecewise_formula.inference.autoregression import (
    Autoregression,
    RestrictedLikelihood,
    SerialFactor,
)
from piecewise_formula.inference.calibration import jump_cutoff
from piecewise_formula.inference.dependence import Dependence
from piecewise_formula.inference.robust import RobustVariance
from piecewise_formula.inference.sandwich import Sandwich

N = 60
X = np.linspace(0, 1, N)
SPAN = orthonormal(np.array([X**0, X, np.maximum(X - 0.8, 0), np.sin(40 * X)]))[0]
DIRECTIONS = orthonormal(np.random.default_rng(0).normal(size=(3, 4)))[0]


def correlations(process):
    """The errors' covariance at unit innovations, from their moving-average weights."""
    weights = scipy.signal.lfilter([1], process.filter, np.eye(1, 5000)[0])
    return scipy.linalg.toeplitz([weights[: 5000 - lag] @ weights[lag:] for lag in range(N)])


@pytest.mark.parametrize("clusters", [None, np.arange(N) % 7, np.sqrt(np.arange(N)).astype(int)])
def test_the_sandwich_is_bell_and_mccaffrey_s(clusters):
    residual = residualize(np.random.default_rng(1).normal(size=N) * (1 + X), SPAN)
    sandwich = Sandwich(SPAN, residual, clusters)
    maker = np.eye(N) - SPAN.T @ SPAN
    labels = np.arange(N) if clusters is None else clusters
    for direction in DIRECTIONS:
        scores = []
        for rows in (labels == label for label in np.unique(labels)):
            adjustment = scipy.linalg.fractional_matrix_power(maker[rows][:, rows], -0.5).real
            scores.append(direction @ SPAN[:, rows] @ adjustment @ maker[rows])
        scores = np.array(scores)
        sizes = np.linalg.eigvalsh(scores @ scores.T)
        assert sandwich.variances(direction[None]) == pytest.approx(
            np.sum((scores @ residual) ** 2)
        )
        assert sandwich.df(direction[None]) == pytest.approx(sizes.sum() ** 2 / np.sum(sizes**2))


def test_a_row_that_is_fitted_exactly_gets_the_variance_of_the_others():
    span = orthonormal(np.array([X == 1, X < 1], dtype=float))[0]
    residual = residualize(np.random.default_rng(2).normal(size=N), span)
    alone = span @ (X == 1)
    assert Sandwich(span, residual, None).variances(alone[None]) == pytest.approx(
        residual.var() * N / (N - 2)
    )


def test_two_way_clusters_never_give_less_than_either_way():
    rng, rows = np.random.default_rng(3), np.arange(N)
    ways = rows % 6, rows // 10
    for _ in range(20):
        residual = residualize(rng.normal(size=N), SPAN)
        both = RobustVariance(SPAN, residual, Dependence(True, ways)).dispersions(DIRECTIONS).values
        assert all(
            (both >= Sandwich(SPAN, residual, way).variances(DIRECTIONS) - 1e-12).all()
            for way in ways
        )


def test_innovations_are_white():
    process = Autoregression(np.array([0.7, -0.4, 0.2]))
    whitener = process.innovations(np.eye(N)).T
    assert_allclose(whitener @ correlations(process) @ whitener.T, np.eye(N), atol=1e-9)


@pytest.mark.parametrize("ar", [[0.6], [1.1, -0.6]])
def test_the_autoregression_maximises_the_restricted_likelihood(ar):
    series = arma(np.random.default_rng(4), N, ar)
    best = RestrictedLikelihood(SPAN, series, 4).best
    contrasts = scipy.linalg.null_space(SPAN).T

    def loss(partials):
        cov = contrasts @ correlations(Autoregression(partials)) @ contrasts.T
        squares = series @ contrasts.T @ np.linalg.solve(cov, contrasts @ series)
        return len(cov) * np.log(squares) + np.linalg.slogdet(cov)[1]

    assert len(best.partials) == len(ar)
    assert_allclose(best.partials, scipy.optimize.fmin(loss, best.partials, disp=0), atol=2e-3)


@pytest.mark.parametrize("rho, tolerance", [(0.4, 1e-7), (0.95, 1e-3)])
def test_the_serial_factor_is_the_variance_under_that_process(rho, tolerance):
    residual = residualize(arma(np.random.default_rng(5), N, [rho]), SPAN)
    serial = SerialFactor(SPAN, residual, 3)
    cov = correlations(serial.process)
    contrasts = scipy.linalg.null_space(SPAN).T
    left = contrasts @ residual
    scale = left @ np.linalg.solve(contrasts @ cov @ contrasts.T, left) / (residual @ residual)
    influence = DIRECTIONS @ SPAN
    want = scale * (influence @ cov @ influence.T).diagonal()
    assert_allclose(serial.factors(DIRECTIONS)[0], want, rtol=tolerance)


def test_the_cut_off_for_a_jump_is_hansen_s():
    published = {0.2: 4.50, 0.1: 5.94, 0.05: 7.35, 0.01: 10.59}
    assert_allclose(
        [jump_cutoff(alpha, np.inf) for alpha in published], list(published.values()), atol=0.005
    )
    assert jump_cutoff(0.05, 10) == pytest.approx(2 * scipy.stats.f.ppf(np.sqrt(0.95), 2, 10))
