"""Drawing. matplotlib is imported only when a plot is asked for."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple, TypeAlias, cast

import numpy as np
import pandas as pd

from ..arrays import Array

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

#: Places on x as users know them: numbers, dates or durations.
Places: TypeAlias = Array | pd.Index

# matplotlib has ten colours, so more lines than that get no legend and no bands.
_N_COLOURS = 10
_MOST_COLUMNS = 3
# Inches: a lone panel's width, that of each among several, and the height.
_LONE_WIDTH = 6.4
_PANEL_WIDTH = 4.2
_HEIGHT = 4
# Beyond these, points are drawn as an image, and knots get a smaller marker.
_MANY_POINTS = 2000
_MANY_KNOTS = 12
# A profile's axis is linear up to the first, and turns logarithmic if it rises above the second.
_LINEAR_RATIOS = 10
_STEEP_PROFILE = 40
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
    """One group's line, with what belongs to it."""

    label: str
    line: Points
    band: Band
    points: Points | None
    knots: Points
    counterfactual: Points | None


@dataclass(frozen=True)
class Panel:
    """One term's curves. Durations are drawn as multiples of `duration_unit`."""

    curves: list[Curve]
    knot_intervals: list[Places]
    x_label: str
    y_label: str
    level: float
    note: str
    duration_unit: pd.Timedelta | None


@dataclass(frozen=True)
class ProfilePanel:
    """One knot's profile."""

    profile: Points
    estimate: Points
    cutoff: float
    interval: Places
    x_label: str
    level: float
    duration_unit: pd.Timedelta | None


def _axes(ax: "Axes | None", count: int) -> list["Axes"]:
    """The user's axes, or those of a new figure."""
    if ax is not None:
        given = list(np.array(ax, dtype=object).ravel())
        return given * count if len(given) == 1 else given
    try:
        import matplotlib.pyplot as plt
    except ImportError as error:
        message = "Plots need matplotlib; install it, or this package's extra [plot]."
        raise ImportError(message) from error
    n_columns = min(count, _MOST_COLUMNS)
    n_rows = -(-count // n_columns)
    width = _LONE_WIDTH if count == 1 else _PANEL_WIDTH * n_columns
    figure = plt.figure(figsize=(width, _HEIGHT * n_rows), layout="constrained")
    return [figure.add_subplot(n_rows, n_columns, i + 1) for i in range(count)]


def _plain(text: str) -> str:
    """Keep matplotlib from reading mathematics into a name, or hiding one that starts with _."""
    return " " * text.startswith("_") + text.replace("$", r"\$")


def _on_axis(x: Places, duration_unit: pd.Timedelta | None) -> Places:
    """matplotlib has an axis for dates, but none for durations."""
    return x if duration_unit is None else np.asarray(x / duration_unit)


def _finish(ax: "Axes", x: Places, x_label: str, y_label: str) -> None:
    ax.set(xlabel=_plain(x_label), ylabel=_plain(y_label))
    ax.spines[["top", "right"]].set_visible(False)
    if isinstance(x, pd.DatetimeIndex):
        from matplotlib.dates import ConciseDateFormatter

        ax.xaxis.set_major_formatter(ConciseDateFormatter(ax.xaxis.get_major_locator(), tz=x.tz))
    handles, labels = ax.get_legend_handles_labels()
    once_each = dict(zip(labels, handles, strict=True))
    if once_each:
        ax.legend(once_each.values(), once_each.keys(), frameon=False, fontsize="small")


def draw_fits(panels: list[Panel], ax: "Axes | None") -> "Figure":
    if ax is not None and np.array(ax, dtype=object).size != len(panels):
        raise ValueError(
            f"This fit has {len(panels)} piecewise terms; pass as many axes, or plot one: "
            "res['x'].plot(ax)."
        )
    axes = _axes(ax, len(panels))
    for panel, one in zip(panels, axes, strict=True):
        for index, curve in enumerate(panel.curves):
            _draw_curve(one, panel, curve, index)
        for interval in panel.knot_intervals:
            one.axvspan(*_on_axis(interval, panel.duration_unit), **_KNOT_INTERVAL)
        if panel.note:
            one.set_title(panel.note, loc="right", fontsize="small", color="0.4")
        _finish(one, panel.curves[0].line.x, panel.x_label, panel.y_label)
    return cast("Figure", axes[0].figure)


def _draw_curve(ax: "Axes", panel: Panel, curve: Curve, index: int) -> None:
    def placed(part: Points | Band) -> tuple[Places, ...]:
        return _on_axis(part.x, panel.duration_unit), *part[1:]

    colour = f"C{index % _N_COLOURS}"
    few = len(panel.curves) <= _N_COLOURS
    alone = len(panel.curves) == 1
    if curve.points:
        n_points = sum(len(one.points.y) for one in panel.curves if one.points)
        ax.scatter(*placed(curve.points), color="0.45" if alone else colour, **_dots(n_points))
    label = _plain(curve.label) if few and curve.label else None
    ax.plot(*placed(curve.line), color=colour, linewidth=2 if few else 1, label=label, zorder=3)
    if few and np.isfinite(curve.band.lower).any():
        has_legend = alone and (panel.knot_intervals or curve.counterfactual)
        label = f"{100 * panel.level:g}% band" if has_legend else None
        x, lower, upper = placed(curve.band)
        ax.fill_between(x, lower, upper, color=colour, alpha=0.2, linewidth=0, label=label)
    if curve.counterfactual:
        label = "counterfactual" if few and not index else None
        ax.plot(*placed(curve.counterfactual), "--", color=colour, linewidth=1.3, label=label)
    size = 7 if few and len(curve.knots.y) <= _MANY_KNOTS else 4
    ax.plot(*placed(curve.knots), "D", color=colour, mec="black", markersize=size, zorder=4)


def _dots(n_points: int) -> dict:
    """The style of points, which get smaller and fainter as they get more."""
    return {
        "s": np.clip(4000 / (n_points + 1), 3, 16),
        "alpha": np.clip(20 / np.sqrt(n_points + 1), 0.2, 0.6),
        "linewidths": 0,
        "rasterized": n_points > _MANY_POINTS,
    }


def draw_profiles(panels: list[ProfilePanel], ax: "Axes | None") -> "Figure":
    if ax is not None and np.array(ax, dtype=object).size not in (1, len(panels)):
        raise ValueError(
            f"There are {len(panels)} estimated knots; pass one axes, or one for each."
        )
    axes = _axes(ax, len(panels))
    for panel, one in zip(panels, axes, strict=True):
        _draw_profile(one, panel)
    return cast("Figure", axes[0].figure)


def _draw_profile(ax: "Axes", panel: ProfilePanel) -> None:
    unit = panel.duration_unit
    places, ratios = panel.profile
    ax.plot(_on_axis(places, unit), ratios, color="C0")
    ax.plot(_on_axis(panel.estimate.x, unit), panel.estimate.y, "D", color="C0", mec="black")
    ax.axhline(panel.cutoff, color="C3", linestyle="--", label=f"{100 * panel.level:g}% cut-off")
    ax.axvspan(*_on_axis(panel.interval, unit), **_KNOT_INTERVAL)
    if ratios.max() > _STEEP_PROFILE and ratios.min() > -1:  # keep the dip readable beside a wall
        ax.set_yscale("symlog", linthresh=_LINEAR_RATIOS, linscale=2)
        ticks = np.r_[0:_LINEAR_RATIOS:2, 10.0 ** np.arange(1, np.log10(ratios.max()))]
        ax.set_yticks(ticks, [f"{tick:,.0f}" for tick in ticks])
        ax.set_ylim(bottom=min(ratios.min(), 0) - 0.5)
    _finish(ax, places, panel.x_label, "likelihood ratio against the best fit")
