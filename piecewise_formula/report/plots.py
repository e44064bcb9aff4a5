"""Drawing. matplotlib is imported only when a plot is asked for."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ..arrays import Array

_MOST_IN_LEGEND = 10


@dataclass(frozen=True)
class Curve:
    """One group's line. Each part starts with its x values."""

    label: str
    line: tuple[Any, Array]
    band: tuple[Any, Array, Array]
    points: tuple[Any, Array] | None
    knots: tuple[Any, Array]
    counterfactual: tuple[Any, Array] | None


@dataclass(frozen=True)
class Panel:
    curves: list[Curve]
    knot_intervals: list[Any]
    x_label: str
    y_label: str
    level: float
    note: str
    duration_unit: Any


@dataclass(frozen=True)
class ProfilePanel:
    places: Any
    ratios: Array
    knot: Any
    cutoff: float | None
    interval: Any
    x_label: str
    level: float
    duration_unit: Any


def _axes(ax: Any, count: int) -> list[Any]:
    if ax is not None:
        return list(np.ravel(ax)) * (count if np.size(ax) == 1 else 1)
    try:
        import matplotlib.pyplot as plt
    except ImportError as error:
        raise ImportError("Plots need matplotlib; install it, or this package's extra [plot].") from error
    columns = min(count, 3)
    rows = -(-count // columns)
    figure = plt.figure(figsize=(6.4 if count == 1 else 4.2 * columns, 4 * rows), layout="constrained")
    return [figure.add_subplot(rows, columns, i + 1) for i in range(count)]


def _plain(text: str) -> str:
    """Keep matplotlib from reading mathematics into a name, or hiding one that starts with an underscore."""
    return " " * text.startswith("_") + text.replace("$", r"\$")


def _place(x: Any, duration_unit: Any) -> Any:
    """matplotlib has an axis for dates, but none for durations."""
    return x if duration_unit is None else np.asarray(x / duration_unit)


def _finish(ax: Any, x: Any, x_label: str, y_label: str) -> None:
    ax.set(xlabel=_plain(x_label), ylabel=_plain(y_label))
    ax.spines[["top", "right"]].set_visible(False)
    if x.dtype.kind == "M":
        from matplotlib.dates import ConciseDateFormatter

        ax.xaxis.set_major_formatter(ConciseDateFormatter(ax.xaxis.get_major_locator(), tz=x.tz))
    entries = dict(zip(*ax.get_legend_handles_labels()[::-1], strict=True))
    if entries:
        ax.legend(entries.values(), entries.keys(), frameon=False, fontsize="small")


def draw_fits(panels: list[Panel], ax: Any) -> Any:
    if ax is not None and np.size(ax) != len(panels):
        raise ValueError(
            f"This fit has {len(panels)} piecewise terms; pass as many axes, or plot one: res['x'].plot(ax)."
        )
    axes = _axes(ax, len(panels))
    for panel, one in zip(panels, axes, strict=True):
        _draw_fit(panel, one)
    return axes[0].figure


def _draw_fit(panel: Panel, ax: Any) -> None:
    def at(part: tuple[Any, ...]) -> tuple[Any, ...]:
        return _place(part[0], panel.duration_unit), *part[1:]

    n_points = sum(len(curve.points[1]) for curve in panel.curves if curve.points)
    dots = {"s": np.clip(4000 / (n_points + 1), 3, 16), "alpha": np.clip(20 / (n_points + 1) ** 0.5, 0.2, 0.6)}
    few, alone = len(panel.curves) <= _MOST_IN_LEGEND, len(panel.curves) == 1
    for i, curve in enumerate(panel.curves):
        colour = f"C{i % 10}"
        if curve.points:
            shade = "0.45" if alone else colour
            ax.scatter(*at(curve.points), color=shade, linewidths=0, rasterized=n_points > 2000, **dots)
        label = _plain(curve.label) if few and curve.label else None
        ax.plot(*at(curve.line), color=colour, linewidth=2 if few else 1, label=label, zorder=3)
        if few and np.isfinite(curve.band[1]).any():
            label = f"{100 * panel.level:g}% band" if alone and (panel.knot_intervals or curve.counterfactual) else None
            ax.fill_between(*at(curve.band), color=colour, alpha=0.2, linewidth=0, label=label)
        if curve.counterfactual:
            label = "counterfactual" if few and not i else None
            ax.plot(*at(curve.counterfactual), color=colour, linestyle="--", linewidth=1.3, label=label)
        size = 7 if few and len(curve.knots[1]) <= 12 else 4
        ax.plot(*at(curve.knots), "D", color=colour, markeredgecolor="black", markersize=size, zorder=4)
    for interval in panel.knot_intervals:
        span = _place(interval, panel.duration_unit)
        ax.axvspan(span[0], span[1], color="0.5", alpha=0.15, linewidth=0, zorder=0, label="knot interval")
    if panel.note:
        ax.set_title(panel.note, loc="right", fontsize="small", color="0.4")
    _finish(ax, panel.curves[0].line[0], panel.x_label, panel.y_label)


def draw_profiles(panels: list[ProfilePanel], ax: Any) -> Any:
    if ax is not None and np.size(ax) not in (1, len(panels)):
        raise ValueError(f"There are {len(panels)} estimated knots; pass one axes, or one for each.")
    axes = _axes(ax, len(panels))
    for panel, one in zip(panels, axes, strict=True):
        places = _place(panel.places, panel.duration_unit)
        one.plot(places, panel.ratios, color="C0")
        one.plot(_place(panel.knot, panel.duration_unit), [0], "D", color="C0", markeredgecolor="black")
        if panel.cutoff is not None:
            span = _place(panel.interval, panel.duration_unit)
            one.axhline(panel.cutoff, color="C3", linestyle="--", label=f"{100 * panel.level:g}% cut-off")
            one.axvspan(span[0], span[1], color="0.5", alpha=0.15, linewidth=0, label="knot interval")
        if panel.ratios.max() > 40:  # keep the dip readable beside a steep wall
            one.set_yscale("symlog", linthresh=10, linscale=2)
            ticks = np.r_[0:10:2, 10.0 ** np.arange(1, np.log10(panel.ratios.max()))]
            one.set_yticks(ticks, [f"{tick:,.0f}" for tick in ticks])
            one.set_ylim(bottom=-0.5)
        _finish(one, panel.places, panel.x_label, "likelihood ratio against the best fit")
    return axes[0].figure
