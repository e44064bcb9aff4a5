"""How a fit's errors may depend on each other, and what undoes it."""

from dataclasses import dataclass

import numpy as np
import scipy

from ..arrays import Array


@dataclass(frozen=True, eq=False)
class Dependence:
    """`kind` is "independent", "unequal" (in variance), "cluster" or "serial".

    It is `modelled` where the likelihood itself allows for it, as in a mixed model.
    """

    kind: str
    groups: Array | None = None
    lags: int = 0
    modelled: bool = False

    @property
    def robust(self) -> bool:
        """Whether the objective alone would overstate the evidence."""
        return self.kind != "independent" and not self.modelled

    def totals(self, scores: Array) -> Array:
        """Scores (columns, rows), summed within each independent unit."""
        if self.groups is None:
            return scores
        return np.array([np.bincount(self.groups, column) for column in scores])

    def units(self, n_rows: int, rng: np.random.Generator) -> Array:
        """Labels, from 0, for the rows that a resample must keep together."""
        if self.groups is not None:
            return self.groups
        length = min(max(self.lags + 1, round(n_rows**0.5)), n_rows // 2) if self.kind == "serial" else 1
        return (np.arange(n_rows) + rng.integers(length)) // length


def autoregression(series: Array, most: int) -> tuple[Array, float]:
    """Yule-Walker coefficients, of the order from 1 to `most` that BIC picks, and the variance share they leave."""
    n = len(series)
    most = max(1, min(most, n // 10))
    moments = np.array([series[: n - lag] @ series[lag:] for lag in range(most + 1)])
    if moments[0] == 0:
        return np.zeros(1), 1.0
    fits = [scipy.linalg.solve_toeplitz(moments[:order], moments[1 : order + 1]) for order in range(1, most + 1)]
    left = np.array([1 - fit @ moments[1 : len(fit) + 1] / moments[0] for fit in fits])
    best = np.argmin(n * np.log(left) + np.arange(most) * np.log(n))
    return fits[best], left[best]


def prewhiten(columns: Array, coefficients: Array) -> Array:
    """The innovations of an autoregression, along the last axis."""
    order, n = len(coefficients), columns.shape[-1]
    return columns[..., order:] - sum(c * columns[..., order - lag : n - lag] for lag, c in enumerate(coefficients, 1))
