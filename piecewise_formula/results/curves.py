"""The numbers behind the plots."""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from ..arrays import Array
from ..report.plots import Band, Curve, Panel, Points, ProfilePanel
from .equations import outcome
from .lines import Line
from .quantities import Quantities
from .tables import Tables
from .uncertainty import Uncertainty

# More points than this would only blacken the plot.
_MOST_POINTS = 10_000
# A band, or a line that a link has curved, looks smooth with this many places.
_SMOOTH = 200


def _x_label(line: Line) -> str:
    if line.axis.is_date:
        return f"{line.name} (slopes per {line.axis.per})"
    return f"{line.name} ({line.axis.per}s)" if line.axis.per else line.name


def _spread(line: Line, low: float, high: float, n_places: int) -> tuple[Array, Array]:
    """Places from low to high with their segments. Each corner comes once for either side."""
    if low == high:
        return np.array([low]), line.basis.segment_of(np.array([low]))
    edges = line.edges.clip(low, high)
    lengths = np.diff(edges)
    segments = np.flatnonzero(lengths)
    counts = 2 + (n_places * lengths[segments] / (high - low)).astype(int)
    pieces = map(np.linspace, edges[segments], edges[segments + 1], counts)
    return np.concatenate(list(pieces)), np.repeat(segments, counts)


class FitPlot:
    """One line among its data, with other covariates at their means."""

    def __init__(self, tables: Tables, counterfactual: bool | None) -> None:
        self.tables = tables
        self.line = line = tables.line
        self.counterfactual = line.basis.jump if counterfactual is None else counterfactual
        adapter = line.fit.adapter
        self.is_linked = adapter.link is not None and adapter.scale_name != "identity"
        self.has_points = self.is_linked or adapter.scale_name == "identity"
        self.to_mean: Callable[[Array], Array] = (
            adapter.link.inverse if adapter.link else np.asarray
        )
        self.offset = float(np.mean(adapter.offset))
        self.cells = line.cells(line.moderators, len(line.x))
        # A fixed sample, unlike a stride, cannot fall in step with a season.
        rng = np.random.default_rng(0)
        self.shown = np.sort(rng.choice(len(line.x), min(len(line.x), _MOST_POINTS), replace=False))

    @cached_property
    def to_typical(self) -> Array:
        """What moves the other covariates from where the tables hold them to their means."""
        fit = self.line.fit
        given = (self.tables.given or {}).keys()
        named = {factor for factor in fit.design.factors if factor.subject.variables & given}
        staying = self.line.moving | self.line.moderators.keys() | named
        held = self.tables.quantities.intercept_rows[0, 0]
        shift = np.zeros(len(held))
        for block in fit.design.blocks:
            if block.factors and not staying & set(block.factors):
                shift[block.columns] = fit.exog[:, block.columns].mean(axis=0) - held[block.columns]
        return shift

    @cached_property
    def is_adjusted(self) -> bool:
        """Whether the points are partial residuals. A binary response's would mean little."""
        line = self.line
        if not self.has_points:
            return False
        if self.is_linked and np.isin(line.fit.adapter.response[self.shown], (0, 1)).all():
            return False
        own = line.moving | set(line.groupings)
        has_covariates = any(not own.issuperset(block.factors) for block in line.fit.design.blocks)
        return has_covariates or bool(np.ptp(line.fit.adapter.offset))

    def mean(self, group: int, x: Array, segments: Array) -> Array:
        """The lines of these segments at x, on the scale of the response."""
        estimate = self.line.fit.estimate
        intercepts = estimate.values(self.tables.quantities.intercept_rows[group] + self.to_typical)
        slopes = estimate.values(self.tables.quantities.slope_rows[group])
        return self.to_mean(
            intercepts[segments] + slopes[segments] * self.line.along(x) + self.offset
        )

    def _path(self, x: Array, segments: Array, y: Array, broken: bool) -> Points:
        """The places as one path, with a gap at each corner if it is `broken`."""
        corners = np.flatnonzero(np.diff(segments)) + 1
        if broken:
            x = np.insert(x, corners, x[corners])
            return Points(self.line.axis.labels(x), np.insert(y, corners, np.nan))
        return Points(self.line.axis.labels(np.delete(x, corners)), np.delete(y, corners))

    def _band(self, group: int, x: Array, segments: Array) -> Band:
        tables = self.tables
        # A corner is held for both sides, so one of them must be nudged into its own segment.
        side = np.sign(segments - self.line.basis.segment_of(x))
        inside = np.where(side, np.nextafter(x, np.where(side > 0, np.inf, -np.inf)), x)
        alone = Quantities(self.line, tables.groups.only(group), tables.uncertainty.searched)
        result = tables.method.contrasts(alone.heights(inside, self.to_typical), tables.alpha)
        with np.errstate(over="ignore"):
            ends = (self.to_mean(end + self.offset) for end in (result.lower, result.upper))
            return Band(self.line.axis.labels(x), *ends)

    def _points(self, group: int) -> Points | None:
        cells = self.tables.groups.cells
        if not self.has_points or cells[group] in cells[:group]:
            return None
        fit = self.line.fit
        rows = self.shown[self.cells[self.shown] == cells[group]]
        x = self.line.x[rows]
        y = fit.adapter.response[rows]
        if self.is_adjusted:
            offset = np.broadcast_to(fit.adapter.offset, len(self.cells))[rows]
            fitted = self.to_mean(fit.exog[rows] @ fit.params + offset)
            y = y - fitted + self.mean(group, x, self.line.basis.segment_of(x))
        return Points(self.line.axis.labels(x), y)

    def curve(self, group: int, low: float, high: float) -> Curve:
        """One group's line, over the range of its own data."""
        line = self.line
        dense = _spread(line, low, high, _SMOOTH)
        x, segments = dense if self.is_linked else _spread(line, low, high, 0)
        knots = line.basis.knots[(line.basis.knots >= low) & (line.basis.knots <= high)]
        extended = None
        if self.counterfactual:
            later = segments > 0
            before = self.mean(group, x[later], segments[later] - 1)
            extended = self._path(x[later], segments[later], before, broken=True)
        return Curve(
            label=self.tables.groups.names[group],
            line=self._path(x, segments, self.mean(group, x, segments), line.basis.jump),
            band=self._band(group, *dense),
            points=self._points(group),
            knots=Points(
                line.axis.labels(knots), self.mean(group, knots, line.basis.segment_of(knots))
            ),
            counterfactual=extended,
        )

    def panel(self) -> Panel:
        line = self.line
        lows = np.full(len(line.counts), np.inf)
        highs = -lows
        np.minimum.at(lows, self.cells, line.x)
        np.maximum.at(highs, self.cells, line.x)
        cells = enumerate(self.tables.groups.cells)
        curves = [
            self.curve(group, lows[cell], highs[cell])
            for group, cell in cells
            if np.isfinite(lows[cell])
        ]

        knots = self.tables.knots()
        ends = np.column_stack([knots.lower, knots.upper]).clip(line.edges[0], line.edges[-1])
        y_label = line.fit.response_name if self.has_points else outcome(line)
        is_sampled = self.has_points and len(self.shown) < len(line.x)
        return Panel(
            curves=curves,
            knot_intervals=[line.axis.labels(pair) for pair in ends if np.isfinite(pair).all()],
            x_label=_x_label(line),
            y_label=f"{y_label}, adjusted" if self.is_adjusted else y_label,
            level=1 - self.tables.alpha,
            note=f"{len(self.shown):,} of {len(line.x):,} rows shown" if is_sampled else "",
            duration_unit=line.axis.duration_unit,
        )


def profile_panels(uncertainty: Uncertainty, line: Line, alpha: float) -> list[ProfilePanel]:
    """One for each of the line's found knots."""
    term = uncertainty.term_of(line)
    profile = uncertainty.profile
    if term is None or profile is None or not uncertainty.found(line).any():
        return []
    intervals = profile.knots(term, alpha)
    labels = line.axis.labels
    panels = []
    for j, knot in enumerate(line.basis.knots[uncertainty.found(line)]):
        places, ratios, cutoff = profile.profiles.profile(term, j, alpha)
        panel = ProfilePanel(
            profile=Points(labels(places), ratios),
            estimate=Points(labels(np.array([knot])), np.interp([knot], places, ratios)),
            cutoff=cutoff,
            interval=labels(np.array([intervals.lower[j], intervals.upper[j]])),
            x_label=f"knot in {line.name if line.axis.is_date else _x_label(line)}",
            level=1 - alpha,
            duration_unit=line.axis.duration_unit,
        )
        panels.append(panel)
    return panels
