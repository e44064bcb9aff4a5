"""The data as points beside a line: as they are, as partial residuals, or as binned shares."""

from collections.abc import Callable

import numpy as np

from ..arrays import Array
from .lines import Line
from .scales import LogScale

# More points than this would only blacken the plot.
_MOST_POINTS = 10_000
# From this many rows, zeros and ones are two bars that show nothing.
_MANY_BINARY_ROWS = 100
# A bin has about this many rows, which gives a share to within 0.1, or more to keep the bins few.
_ROWS_PER_BIN = 25
_MOST_BINS = 25


class Observed:
    """The response in a line's fitted rows."""

    def __init__(self, line: Line) -> None:
        self.line = line
        adapter = line.fit.adapter
        self.y = adapter.response[line.rows]
        self.offset = np.broadcast_to(adapter.offset, len(adapter.exog))[line.rows]
        self.predictor = (adapter.exog @ line.fit.params)[line.rows]
        self.link = adapter.link if adapter.scale_name != "identity" else None
        self.to_mean: Callable[[Array], Array] = self.link.inverse if self.link else np.asarray
        self.sizes = adapter.row_sizes[line.rows]
        self.is_binary = bool(np.isin(adapter.response, (0, 1)).all())
        self.is_binned = self.is_binary and len(adapter.exog) >= _MANY_BINARY_ROWS
        self.shown = np.flatnonzero(self.sizes)
        self.note = "points are shares in bins" * self.is_binned
        if len(self.shown) > _MOST_POINTS and not self.is_binned:
            # A fixed sample, unlike a stride, cannot fall in step with a season.
            rng = np.random.default_rng(0)
            self.note = f"{_MOST_POINTS:,} of {len(self.shown):,} rows shown"
            self.shown = np.sort(rng.choice(self.shown, _MOST_POINTS, replace=False))

    def is_adjusted(self, as_rates: bool = False) -> bool:
        """Whether the points are partial residuals. A single binary row's would mean little."""
        line = self.line
        if self.link and self.is_binary and not self.is_binned:
            return False
        own = line.moving | line.siblings | {*line.groupings, *line.held}
        has_covariates = any(not own.issuperset(block.factors) for block in line.fit.design.blocks)
        return has_covariates or bool(np.ptp(line.fit.adapter.offset) and not as_rates)

    def points(
        self, wanted: Array, line_at: Callable[[Array], Array], log_scale: LogScale | None
    ) -> tuple[Array, Array]:
        """The x and y of the `wanted` rows, beside a line that has this linear predictor."""
        fit = self.line.fit
        rows = self.shown[wanted[self.shown]]
        x = self.line.x[rows]
        y = self.y[rows]
        usual_offset = np.mean(fit.adapter.offset)
        if self.is_adjusted():
            fitted = self.to_mean(self.predictor[rows] + self.offset[rows])
            drawn = self.to_mean(line_at(x) + usual_offset)
            is_multiplied = log_scale and fit.adapter.scale_name == "log"
            y = y / fitted * drawn if is_multiplied else y - fitted + drawn
        if self.is_binned:
            x, y = _binned(x, y, self.sizes[rows])
        if log_scale is None:
            return x, y
        if self.link is None:
            return x, log_scale.exp(y)
        # A count of 0, or a share of 0 or 1, has no place on a log axis.
        inside = (y > 0) & ((y < 1) | (log_scale.ratio_of is None))
        return x[inside], log_scale.exp(self.link(y[inside]) - usual_offset)


def _binned(x: Array, y: Array, sizes: Array) -> tuple[Array, Array]:
    """The means in bins of about equal size. Tied rows stay together."""
    if not len(x):
        return x, y
    n_bins = np.clip(len(x) // _ROWS_PER_BIN, 1, _MOST_BINS)
    edges = np.quantile(x, np.arange(1, n_bins) / n_bins)
    bins = np.unique(edges.searchsorted(x), return_inverse=True)[1]
    totals = np.bincount(bins, sizes)
    return np.bincount(bins, sizes * x) / totals, np.bincount(bins, sizes * y) / totals
