"""The variance of a contrast under any declared dependence, with its degrees of freedom."""

from typing import NamedTuple

import numpy as np

from ..arrays import Array, dot, group_sums, orthonormal, residualize
from .autoregression import SerialFactor
from .dependence import Dependence
from .sandwich import Sandwich

# With fewer degrees of freedom than this, a series says nothing of its autocorrelation.
_LEAST_SERIAL_DF = 4


class Dispersions(NamedTuple):
    """For each contrast, its variance over what unit dispersion would give, and that ratio's df."""

    values: Array
    df: Array

    def filled(self, value: float, df: float) -> Dispersions:
        """With these in place of any that are NaN."""
        missing = np.isnan(self.values)
        return Dispersions(np.where(missing, value, self.values), np.where(missing, df, self.df))


def as_series(columns: Array, dependence: Dependence) -> Array:
    """The columns along time: as they are, or summed within periods to keep their variance."""
    if not dependence.clusters:
        return columns
    periods = dependence.clusters[0]
    return group_sums(columns, periods) / np.sqrt(np.bincount(periods))


def serial_factor(span: Array, residual: Array, dependence: Dependence) -> SerialFactor | None:
    """The effect of serial correlation, if there is any to declare and enough to measure it by."""
    if not dependence.lags:
        return None
    columns = as_series(span, dependence)
    series = as_series(residual[None], dependence)[0]
    fitted = orthonormal(columns)[0]
    if len(series) - len(fitted) < _LEAST_SERIAL_DF or not residualize(series, fitted).any():
        return None
    return SerialFactor(columns, series, dependence.lags)


class RobustVariance:
    """For contrasts given by their coordinates in the orthonormal `span` of a whitened design."""

    def __init__(self, span: Array, residual: Array, dependence: Dependence) -> None:
        self.inflation = dependence.inflation
        self.serial = serial_factor(span, residual, dependence)
        if self.serial and dependence.along_rows:
            # Innovations show where the variance is large with less noise than residuals do.
            innovations = self.serial.process.innovations(residual)
            residual = innovations * np.linalg.norm(residual) / np.linalg.norm(innovations)
        ways = dependence.clusters or (None,)
        self.ways = [Sandwich(span, residual, clusters) for clusters in ways]
        self.overlap = None
        if len(dependence.clusters) == 2:
            cells = np.unique(np.column_stack(dependence.clusters), axis=0, return_inverse=True)[1]
            self.overlap = Sandwich(span, residual, cells.ravel())

    def dispersions(self, coordinates: Array) -> Dispersions:
        """They are NaN for a contrast of length zero."""
        lengths = np.sqrt(dot(coordinates, coordinates))
        directions = coordinates / np.where(lengths > 0, lengths, np.nan)[:, None]
        by_way = np.array([way.variances(directions) for way in self.ways])
        values = by_way.max(axis=0)
        if self.overlap:  # the two-way sum may be too small, or negative
            values = np.maximum(values, by_way.sum(axis=0) - self.overlap.variances(directions))
        df = np.min([way.df(directions) for way in self.ways], axis=0)
        if self.serial:
            factors, log_variances = self.serial.factors(directions)
            values *= factors
            # The logarithm of a chi-squared has a variance of about 2 / (df - 1).
            df = 1 / (1 / df + log_variances / (log_variances + 2))
        return Dispersions(values * self.inflation, np.maximum(df, 1))
