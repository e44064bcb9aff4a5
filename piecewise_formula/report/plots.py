"""Drawing fitted lines. matplotlib is imported only when a plot is asked for."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, cast

import numpy as np
import pandas as pd
lazy from matplotlib.axes import Axes
lazy from matplotlib.figure import Figure

from ..arrays import Array
from .axes import Places, add_legend, axes_for, label, on_axis, plain, tick_log_axis

# matplotlib has ten colours, so more lines than that get no legend and no bands.
_N_COLOURS = 10
# The axis shows a band as far as this many times the range of the lines and points, beyond them.
_BAND_REACH = 1.0
# The share of the axis's range that is left free at each end.
_MARGIN = 0.05
# The share of the height that the bar of one group's knot intervals takes.
_KNOT_BAR = 0.012
# Beyond these, points are drawn as an image, and knots get a smaller marker.
_MANY_POINTS = 2000
_MANY_KNOTS = 12
_KNOT_INTERVAL: dict = {
    "color": "0.5",
    "alpha": 0.15,
    "linewidth": 0,
    "zorder": 0,
    "label": "knot interval",
}


class Points(NamedTuple):
    x: Places
    y: Array


class Band(NamedTuple):
    x: Places
    lower: Array
    upper: Array


@dataclass(frozen=True)
class Curve:
    """One group's line, with what belongs to it. `trends` has percent changes by their range."""

    label: str
    line: Points
    band: Band
    points: Points | None
    knots: Points
    counterfactual: Points | None
    trends: dict[str, str]
    #: The intervals of knots that are the curve's own, and not the whole panel's.
    knot_intervals: Sequence[Places] = ()


@dataclass(frozen=True)
class Panel:
    """One term's curves. Durations are drawn as multiples of `duration_unit`.

    Curves against a reference have a level of `no_effect`, and a `rug` in place of points.
    """

    curves: list[Curve]
    knot_intervals: list[Places]
    x_label: str
    y_label: str
    level: float
    note: str
    duration_unit: pd.Timedelta | None
    is_log: bool
    no_effect: float | None
    rug: Places | None
    trend_unit: str
    title: str = ""


def draw_fits(panels: list[Panel], ax: Axes | None) -> Figure:
    if ax is not None and np.array(ax, dtype=object).size != len(panels):
        raise ValueError(
            f"This figure has {len(panels)} panels, one for each piecewise term and series; pass "
            "as many axes, or plot one: res['x'].plot(ax)."
        )
    axes = axes_for(ax, len(panels))
    for index, (panel, one) in enumerate(zip(panels, axes, strict=True)):
        _draw_panel(one, panel, explains_shades=not (index and panel.title))
    return cast("Figure", axes[0].figure)


def _draw_panel(ax: Axes, panel: Panel, explains_shades: bool) -> None:
    """Among the panels of many series, only the first says what the shades mean."""
    unit = panel.duration_unit
    was_empty = not ax.has_data()
    if panel.is_log:
        ax.set_yscale("log")
    limits = _limits(panel)
    for index, curve in enumerate(panel.curves):
        _draw_curve(ax, panel, curve, index, limits)
    if panel.no_effect is not None:
        ax.axhline(panel.no_effect, color="0.4", linewidth=0.8, linestyle=":")
    if was_empty and limits[0] < limits[1]:
        ax.set_ylim(*limits)
    if panel.rug is not None:
        ticks: dict = {"color": "0.3", "alpha": 0.3, "transform": ax.get_xaxis_transform()}
        ax.vlines(on_axis(panel.rug, unit), 0, _MARGIN / 2, linewidth=0.6, **ticks)
    if panel.title:
        ax.set_title(plain(panel.title), loc="left")
    if panel.note:
        ax.set_title(panel.note, loc="right", fontsize="small", color="0.4")
    label(ax, panel.curves[0].line.x, panel.x_label, panel.y_label)
    intervals = [on_axis(interval, unit) for interval in panel.knot_intervals]
    unlisted = [] if explains_shades else [_KNOT_INTERVAL["label"], _band_name(panel)]
    shade_below_legend(ax, intervals, unlisted)
    if panel.is_log:
        tick_log_axis(ax)


def shade_below_legend(ax: Axes, intervals: list[Places], unlisted: Sequence[str] = ()) -> None:
    """Add the legend, and shade the knots' intervals up to it."""
    if intervals:
        entry = ax.axvspan(*intervals[0], **_KNOT_INTERVAL)
    below = add_legend(ax, unlisted)
    if intervals:
        entry.remove()
    for low, high in intervals:
        ax.axvspan(low, high, ymax=below, **_KNOT_INTERVAL)


def _limits(panel: Panel) -> Array:
    """The range of y. It fits the lines and points, and the bands unless they dwarf those."""
    scale, unscale = (np.log, np.exp) if panel.is_log else (np.positive, np.positive)

    def extent(parts: list[Array]) -> Array:
        with np.errstate(divide="ignore"):
            values = scale(np.concatenate(parts))
        values = values[np.isfinite(values)]
        return np.array([values.min(), values.max()] if len(values) else [0.0, 0.0])

    curves = panel.curves
    drawn = [
        part.y for one in curves for part in (one.line, one.points, one.counterfactual) if part
    ]
    low, high = extent(drawn)
    reach = _BAND_REACH * (high - low) or np.inf
    bands = [end for one in curves for end in (one.band.lower, one.band.upper)]
    low, high = extent(drawn + bands).clip(low - reach, high + reach)
    return unscale(np.array([low, high]) + _MARGIN * (high - low) * np.array([-1, 1]))


def _draw_curve(ax: Axes, panel: Panel, curve: Curve, index: int, limits: Array) -> None:
    def placed(part: Points | Band) -> tuple[Places, ...]:
        return on_axis(part.x, panel.duration_unit), *part[1:]

    colour = f"C{index % _N_COLOURS}"
    few = len(panel.curves) <= _N_COLOURS
    alone = len(panel.curves) == 1
    if curve.points:
        n_points = sum(len(one.points.y) for one in panel.curves if one.points)
        ax.scatter(*placed(curve.points), color="0.45" if alone else colour, **_dots(n_points))
    name = plain(_legend_entry(panel, curve)) if few else ""
    ax.plot(*placed(curve.line), color=colour, linewidth=2 if few else 1, label=name, zorder=3)
    if few and np.isfinite(curve.band.lower).any():
        has_legend = alone and (panel.knot_intervals or curve.counterfactual or curve.trends)
        name = _band_name(panel) if has_legend else ""
        x, *ends = placed(curve.band)
        lower, upper = np.clip(ends, *limits)
        ax.fill_between(x, lower, upper, color=colour, alpha=0.2, linewidth=0, label=name)
    if curve.counterfactual:
        name = "counterfactual" if few else ""
        ax.plot(*placed(curve.counterfactual), "--", color=colour, linewidth=1.3, label=name)
    for interval in curve.knot_intervals if few else ():
        low, high = on_axis(interval, panel.duration_unit)
        ax.axvspan(
            low,
            high,
            ymin=index * _KNOT_BAR,
            ymax=(index + 1) * _KNOT_BAR,
            color=colour,
            alpha=0.5,
            linewidth=0,
            label=_KNOT_INTERVAL["label"],
        )
    size = 7 if few and len(curve.knots.y) <= _MANY_KNOTS else 4
    ax.plot(*placed(curve.knots), "D", color=colour, mec="black", markersize=size, zorder=4)


def _band_name(panel: Panel) -> str:
    return f"{100 * panel.level:g}% band"


def _legend_entry(panel: Panel, curve: Curve) -> str:
    """The group, with any percent changes. A lone curve has room for their ranges too."""
    if not curve.trends:
        return curve.label
    if len(panel.curves) > 1:
        return f"{curve.label}: {', '.join(curve.trends.values())} per {panel.trend_unit}"
    trends = [f"{where}: {change} per {panel.trend_unit}" for where, change in curve.trends.items()]
    return "\n".join(filter(None, [curve.label, *trends]))


def _dots(n_points: int) -> dict:
    """The style of points, which get smaller and fainter as they get more."""
    return {
        "s": np.clip(4000 / (n_points + 1), 3, 16),
        "alpha": np.clip(20 / np.sqrt(n_points + 1), 0.2, 0.6),
        "linewidths": 0,
        "rasterized": n_points > _MANY_POINTS,
    }
