"""Autoregressions for the errors of a regression.

Residuals are less autocorrelated than the errors, most of all at the low frequencies that decide
the variance of a slope. The restricted likelihood allows for that. It is maximised over the
partial autocorrelations, on Fisher's scale, where it is nearly quadratic.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy
lazy from statsmodels.tsa.stattools import levinson_durbin

from ..arrays import Array, dot, orthonormal, residualize

# An order needs this many rows for each coefficient, and none is higher than a year of months.
_ROWS_PER_ORDER = 10
_HIGHEST_ORDER = 12
# A partial autocorrelation stays within 0.998, where the spectrum below is still resolved.
_FISHER_LIMIT = 3.5
_LEAST_FREQUENCIES = 8192
# Errors that remember for longer than the series cannot be told from the line, whose level would
# then have no bound. So a series is taken to be at least this many times as long as their memory.
_SHORTEST_SERIES = 2
# The step of a numerical second derivative, on Fisher's scale.
_DIFFERENCE_STEP = 0.02
# The optimiser stops when the likelihood's slope is this small, far inside its standard error.
_FLAT_ENOUGH = 0.01
# No partial autocorrelation is taken to have a standard error above 1 on Fisher's scale.
_LEAST_INFORMATION = 1.0


@dataclass(frozen=True, eq=False)
class Autoregression:
    """A stationary autoregression, by its partial autocorrelations."""

    partials: Array

    @classmethod
    def by_moments(cls, series: Array, lags: int, n_fitted: int) -> Autoregression:
        """Yule and Walker's estimate from residuals, of the order up to `lags` that BIC picks."""
        n = len(series)
        most = max(1, min(lags, n // _ROWS_PER_ORDER, _HIGHEST_ORDER))
        moments = np.array([series[: n - lag] @ series[lag:] for lag in range(most + 1)])
        if moments[0] == 0:
            return cls(np.zeros(1))
        partials = levinson_durbin(moments, most, isacov=True)[2][1:]
        # Each smooth column that has been fitted lowers a partial autocorrelation by about 1 / n.
        unbiased = np.clip(partials + n_fitted / n, *np.tanh([-_FISHER_LIMIT, _FISHER_LIMIT]))
        criteria = np.cumsum(n * np.log1p(-(unbiased**2)) + np.log(n))
        return cls(partials[: criteria.argmin() + 1])

    @cached_property
    def filter(self) -> Array:
        """The weights of the present and of each lag in an innovation, by Levinson's recursion."""
        weights = np.zeros(len(self.partials) + 1)
        weights[0] = 1
        for order, partial in enumerate(self.partials, 1):
            weights[: order + 1] -= partial * weights[order::-1]
        return weights

    @property
    def unexplained(self) -> float:
        """The innovations' share of the variance."""
        return float(np.prod(1 - self.partials**2))

    def innovations(self, columns: Array) -> Array:
        """What the past does not predict, along the last axis. Early rows have less past."""
        order = len(self.partials)
        n = columns.shape[-1]
        out = np.empty_like(columns)
        lagged = (columns[..., order - lag : n - lag] for lag in range(order + 1))
        out[..., order:] = sum(
            weight * one for weight, one in zip(self.filter, lagged, strict=True)
        )
        for row in range(order):
            shorter = Autoregression(self.partials[:row])
            rescale = np.sqrt(self.unexplained / shorter.unexplained)
            out[..., row] = columns[..., row::-1] @ shorter.filter * rescale
        return out


class RestrictedLikelihood:
    """The restricted likelihood of an autoregression, for a series with these columns fitted."""

    def __init__(self, columns: Array, series: Array, lags: int) -> None:
        span = orthonormal(columns)[0]
        residual = residualize(series, span)
        n = len(series)
        self.df = n - len(span)
        self._limit = min(
            np.arctanh(1 - _SHORTEST_SERIES / max(n, 2 * _SHORTEST_SERIES)), _FISHER_LIMIT
        )
        self.mean_square = float(residual @ residual) / self.df
        self._start = Autoregression.by_moments(residual, lags, len(span))
        # Sums of squares of innovations are quadratic in the filter, first rows included.
        both = np.vstack([span, residual / np.sqrt(self.mean_square)])
        orders = range(len(self._start.partials) + 1)
        self._products = np.array(
            [[both[:, i : n - j] @ both[:, j : n - i].T for j in orders] for i in orders]
        )

    def _whitened_lengths(self, process: Autoregression) -> Array:
        """The squared length of each column and of the series, given the columns before it."""
        gram = np.tensordot(np.outer(process.filter, process.filter), self._products)
        return np.linalg.cholesky(gram).diagonal() ** 2

    def _loss(self, fisher: Array) -> float:
        """Minus the log likelihood, with the innovations' variance at its best."""
        process = Autoregression(np.tanh(fisher))
        lengths = self._whitened_lengths(process)
        log_shares = np.log1p(-(process.partials**2))
        log_determinant = -np.arange(1, len(fisher) + 1) @ log_shares
        fit = self.df * np.log(lengths[-1]) + np.log(lengths[:-1]).sum()
        return float(fit + log_determinant) / 2

    def innovation_variance(self, process: Autoregression) -> float:
        return float(self._whitened_lengths(process)[-1]) * self.mean_square / self.df

    @cached_property
    def _peak(self) -> Array:
        start = np.arctanh(self._start.partials).clip(-self._limit, self._limit)
        limits = [(-self._limit, self._limit)] * len(start)
        options = {"gtol": _FLAT_ENOUGH}
        return scipy.optimize.minimize(self._loss, start, bounds=limits, options=options).x

    @property
    def best(self) -> Autoregression:
        return Autoregression(np.tanh(self._peak))

    def rivals(self) -> list[tuple[Autoregression, Autoregression]]:
        """The processes one standard error to either side of the best, along each main axis."""
        steps = _DIFFERENCE_STEP * np.eye(len(self._peak))

        def curvature(one: Array, other: Array) -> float:
            along = self._loss(self._peak + one + other) + self._loss(self._peak - one - other)
            across = self._loss(self._peak + one - other) + self._loss(self._peak - one + other)
            return (along - across) / (2 * _DIFFERENCE_STEP) ** 2

        def process(shift: Array) -> Autoregression:
            return Autoregression(np.tanh(np.clip(self._peak + shift, -self._limit, self._limit)))

        sizes, axes = np.linalg.eigh([[curvature(one, other) for other in steps] for one in steps])
        shifts = (axes / np.sqrt(np.maximum(sizes, _LEAST_INFORMATION))).T
        return [(process(-shift), process(shift)) for shift in shifts]


class SerialFactor:
    """By how much serial correlation multiplies the variance of combinations of some columns."""

    def __init__(self, columns: Array, series: Array, lags: int) -> None:
        likelihood = RestrictedLikelihood(columns, series, lags)
        self.process = likelihood.best
        # Padding keeps the end of the series from wrapping round to its start.
        length = scipy.fft.next_fast_len(max(2 * len(series), _LEAST_FREQUENCIES), real=True)
        waves = scipy.fft.rfft(columns, length)
        counted = np.where(2 * np.arange(waves.shape[1]) % length == 0, 1, 2) / length

        def covariance(process: Autoregression) -> Array:
            gain = np.abs(scipy.fft.rfft(process.filter, length)) ** 2
            spectrum = likelihood.innovation_variance(process) / gain
            return ((waves * (counted * spectrum)) @ waves.conj().T).real

        self._independent = likelihood.mean_square * columns @ columns.T
        self._best = covariance(self.process)
        self._rivals = [(covariance(low), covariance(high)) for low, high in likelihood.rivals()]

    def factors(self, directions: Array) -> tuple[Array, Array]:
        """The factor of each combination, and the variance of its logarithm."""

        def ratio(above: Array, below: Array) -> Array:
            upper, lower = (dot(directions @ one, directions) for one in (above, below))
            return np.divide(upper, lower, out=np.ones_like(upper), where=(upper > 0) & (lower > 0))

        spread = sum((np.log(ratio(high, low)) / 2) ** 2 for low, high in self._rivals)
        return ratio(self._best, self._independent), np.asarray(spread)
