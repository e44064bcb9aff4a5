"""What a fit assumes about its errors."""

from dataclasses import dataclass, replace

import numpy as np

from ..arrays import Array
from ..search.parts import Part


@dataclass(frozen=True, eq=False)
class Dependence:
    """It is `robust` if the fit distrusts the variances and independence that its loss implies.

    Each of `clusters` numbers the rows' clusters from 0, and the way with the fewest comes first.
    Clusters that are not robust are part of the loss, as in a mixed model. With `lags`, errors are
    correlated along the rows, or along the clusters if there are any. The user has multiplied every
    variance by `inflation`.
    """

    robust: bool = False
    clusters: tuple[Array, ...] = ()
    lags: int = 0
    inflation: float = 1.0

    @property
    def along_rows(self) -> bool:
        """Whether the rows are one time series."""
        return self.lags > 0 and not self.clusters

    def of_part(self, part: Part) -> Dependence:
        """On the rows of a part. Its anchors make one more cluster."""
        if part.anchors is None:
            return self
        ways = [
            np.pad(way[part.rows], (0, len(part.anchors.y)), constant_values=way.max() + 1)
            for way in self.clusters
        ]
        return replace(self, clusters=tuple(np.unique(way, return_inverse=True)[1] for way in ways))

    def units(self, n_rows: int) -> Array:
        """Labels from 0 for the rows that a resample must keep together."""
        units = self.clusters[0] if self.clusters else np.arange(n_rows)
        if not self.lags:
            return units
        # Blocks as long as they are many lose the least, between dependence and randomness.
        return units // round(np.sqrt(units.max() + 1))


def usual_lags(n_rows: int) -> int:
    """Newey and West's rule of thumb, which is statsmodels' default."""
    return int(4 * (n_rows / 100) ** (2 / 9))
