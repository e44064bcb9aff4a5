"""The numbers behind the plot of a fit."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from ..arrays import Array, thin
from ..formulas.code import read_code
from ..messages import check_choice
from ..report.plots import Band, Curve, Panel, Points
from ..terms.axis import SECONDS_PER
from .effects import baselines_of, reference_on
from .equations import outcome
from .lines import Line
from .observed import Observed
from .quantities import Quantities
from .scales import LogScale
from .tables import Tables

# A band, or a line that a link has curved, looks smooth with this many places.
_SMOOTH = 200
# The percent changes of more segments than this would crowd the legend out.
_MOST_TRENDS = 6
_SMALL_PERCENT = 0.1
# A legend or a label gives a place to this many digits, which is a tenth of a calendar year.
_LEGEND_DIGITS = 5
# So many ticks show where the data are.
_RUG = 300

_RATIO_NAMES = {"odds": "odds ratio", "hazards": "hazard ratio"}


@dataclass(frozen=True)
class View:
    """The options of `PiecewiseResults.plot` that say what to draw."""

    counterfactual: bool | None = None
    baseline: int | None = None
    reference: object = None
    exp: bool = False

    def __post_init__(self) -> None:
        check_choice("exp", self.exp, [True, False])
        check_choice("counterfactual", self.counterfactual, [None, True, False])
        if self.baseline is not None and self.counterfactual is False:
            raise ValueError("baseline= draws a counterfactual; leave counterfactual=False out.")


def x_label(line: Line) -> str:
    if line.axis.is_date:
        return f"{line.name} (slopes per {line.axis.per})"
    return f"{line.name} ({line.axis.per}s)" if line.axis.per else line.name


def _percent_text(percent: float) -> str:
    """Two decimals, as registries report trends, or two digits of a change as small as a day's."""
    return f"{percent:+.2f}%" if abs(percent) >= _SMALL_PERCENT else f"{percent:+.2g}%"


def _spread(line: Line, low: float, high: float, n_places: int) -> tuple[Array, Array]:
    """Places from low to high with their segments. Each corner comes once for either side."""
    if low == high:
        return np.array([low]), line.basis.segment_of(np.array([low]))
    edges = line.edges.clip(low, high)
    lengths = np.diff(edges)
    segments = np.flatnonzero(lengths)
    counts = 2 + (n_places * lengths[segments] / (high - low)).astype(int)
    pieces = map(np.linspace, edges[segments], edges[segments + 1], counts, strict=True)
    return np.concatenate(list(pieces)), np.repeat(segments, counts)


class FitPlot:
    """One line among its data, with other covariates at their means, or against a reference."""

    def __init__(self, tables: Tables, view: View) -> None:
        self.tables = tables
        self.view = view
        self.line = line = tables.line
        adapter = line.fit.adapter
        self.log_scale = LogScale.of(line.fit, "exp=True") if view.exp else None
        self.reference = None if view.reference is None else reference_on(line, view.reference)
        if self.reference is None and adapter.scale_name == "hazard":  # it has no level of its own
            self.reference = float(np.median(line.fit.values(next(iter(line.terms)))))
        is_linked = adapter.link is not None and adapter.scale_name != "identity"
        self.is_curved = view.exp or (is_linked and self.reference is None)
        has_response = is_linked or adapter.scale_name == "identity"
        self.observed = Observed(line) if has_response and self.reference is None else None
        self.cells = line.cells(line.moderators, len(line.x))

    @cached_property
    def to_typical(self) -> Array:
        """What moves the other covariates from where the tables hold them to their means."""
        fit = self.line.fit
        given = (self.tables.given or {}).keys()
        named = {factor for factor in fit.design.factors if factor.subject.variables & given}
        staying = self.line.moving | self.line.moderators.keys() | self.line.held.keys() | named
        held = self.tables.quantities.intercept_rows[0, 0]
        shift = np.zeros(len(held))
        for block in fit.design.blocks:
            if block.factors and not staying & set(block.factors):
                shift[block.columns] = fit.exog[:, block.columns].mean(axis=0) - held[block.columns]
        return shift

    def _shown(self, predictor: Array) -> Array:
        """A linear predictor, on the scale of the plot."""
        adapter = self.line.fit.adapter
        if self.log_scale:
            return self.log_scale.exp(predictor)
        if self.reference is not None:
            return predictor
        with np.errstate(over="ignore"):
            return (adapter.link.inverse if adapter.link else np.asarray)(
                predictor + np.mean(adapter.offset)
            )

    def _predictor(self, group: int, x: Array, segments: Array | None = None) -> Array:
        """The line at x, or the lines of these segments."""
        estimate = self.line.fit.estimate
        quantities = self.tables.quantities
        shift = self.to_typical
        if self.reference is not None:
            shift = -quantities.heights(np.array([self.reference])).rows[group]
        intercepts = estimate.values(quantities.intercept_rows[group] + shift)
        slopes = estimate.values(quantities.slope_rows[group])
        segments = self.line.basis.segment_of(x) if segments is None else segments
        return intercepts[segments] + slopes[segments] * self.line.along(x)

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
        alone = Quantities(self.line, tables.groups.only([group]), tables.uncertainty.searched)
        if self.reference is None:
            contrasts = alone.heights(inside, self.to_typical)
        else:
            contrasts = alone.against(inside, self.reference)
        result = tables.method.contrasts(contrasts, tables.alpha)
        return Band(self.line.axis.labels(x), self._shown(result.lower), self._shown(result.upper))

    def _points(self, group: int) -> Points | None:
        cells = self.tables.groups.cells
        if self.observed is None or cells[group] in cells[:group]:
            return None
        in_group = self.cells == cells[group]
        x, y = self.observed.points(in_group, partial(self._predictor, group), self.log_scale)
        return Points(self.line.axis.labels(x), y)

    def _counterfactual(self, group: int, x: Array, segments: Array) -> Points | None:
        line = self.line
        baseline = self.view.baseline
        before = baselines_of(line, segments, baseline)
        by_default = line.basis.jump or baseline is not None
        if not (by_default if self.view.counterfactual is None else self.view.counterfactual):
            return None
        later = segments > before
        y = self._shown(self._predictor(group, x[later], before[later]))
        return self._path(x[later], segments[later], y, broken=baseline is None)

    def _trends(self, group: int, low: float, high: float) -> dict[str, str]:
        """On a log axis of the response, each segment's range and percent change."""
        line = self.line
        if not self.log_scale or self.reference is not None or line.n_segments > _MOST_TRENDS:
            return {}
        slopes = line.fit.estimate.values(self.tables.quantities.slope_rows[group])
        edges = line.edges.clip(low, high)
        ends = line.axis.text(edges, digits=_LEGEND_DIGITS)
        return {
            f"{ends[segment]} to {ends[segment + 1]}": _percent_text(percent)
            for segment, percent in enumerate(self.log_scale.percent(slopes))
            if edges[segment] < edges[segment + 1]
        }

    def curve(self, group: int, low: float, high: float) -> Curve:
        """One group's line, over the range of its own data."""
        line = self.line
        x, segments = _spread(line, low, high, _SMOOTH if self.is_curved else 0)
        y = self._shown(self._predictor(group, x, segments))
        knots = line.basis.knots[(line.basis.knots >= low) & (line.basis.knots <= high)]
        return Curve(
            label=self.tables.groups.names[group],
            line=self._path(x, segments, y, line.basis.jump),
            band=self._band(group, *self._band_places(low, high)),
            points=self._points(group),
            knots=Points(line.axis.labels(knots), self._shown(self._predictor(group, knots))),
            counterfactual=self._counterfactual(group, x, segments),
            trends=self._trends(group, low, high),
        )

    def _band_places(self, low: float, high: float) -> tuple[Array, Array]:
        """A band closes at its reference, so that is one of its places."""
        x, segments = _spread(self.line, low, high, _SMOOTH)
        if self.reference is None or not low < self.reference < high or self.reference in x:
            return x, segments
        at = x.searchsorted(self.reference)
        return np.insert(x, at, self.reference), np.insert(segments, at, segments[at])

    def _y_label(self) -> str:
        line = self.line
        ratio_of = self.log_scale.ratio_of if self.log_scale else None
        response = line.fit.response_name
        if self.log_scale and line.fit.adapter.scale_name == "identity":
            response = read_code(read_code(read_code(response).label).argument).label
        if self.reference is not None:
            compared = _RATIO_NAMES.get(ratio_of or "", f"ratio of {response}")
            place = line.axis.text(np.array([self.reference]), digits=_LEGEND_DIGITS)[0]
            return f"{compared if self.log_scale else outcome(line)}, against {line.name} = {place}"
        if self.observed is None:
            return f"exp({outcome(line)})" if self.log_scale else outcome(line)
        if ratio_of:
            response = f"{ratio_of} of {response}"
        elif self.log_scale and np.any(line.fit.adapter.offset):
            response = f"rate of {response}"
        return f"{response}, adjusted" if self.observed.is_adjusted(self.view.exp) else response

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
        intervals = [line.axis.labels(pair) for pair in ends if np.isfinite(pair).all()]
        if line.level:
            curves = [replace(curve, knot_intervals=intervals) for curve in curves]
        has_reference = self.reference is not None
        return Panel(
            curves=curves,
            knot_intervals=[] if line.level else intervals,
            x_label=x_label(line),
            y_label=self._y_label(),
            level=1 - self.tables.alpha,
            note=self.observed.note if self.observed else "",
            duration_unit=line.axis.duration_unit,
            is_log=self.view.exp,
            no_effect=float(self.view.exp) if has_reference else None,
            rug=line.axis.labels(thin(np.sort(line.fit.values(next(iter(line.terms)))), _RUG))
            if has_reference
            else None,
            trend_unit=line.axis.per or (line.name if line.name.lower() in SECONDS_PER else "unit"),
        )


def fit_panel(tables: Sequence[Tables], view: View) -> Panel:
    """The panel of one variable, with the curves of all its lines."""
    panels = [FitPlot(one, view).panel() for one in tables]
    return replace(panels[0], curves=[curve for panel in panels for curve in panel.curves])
