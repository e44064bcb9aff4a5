"""What all the figures share: their axes, labels and legends."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
lazy from matplotlib import ticker
lazy from matplotlib.axes import Axes
lazy from matplotlib.dates import ConciseDateFormatter
lazy from matplotlib.legend import Legend

from ..arrays import Array

#: Places on x as users know them: numbers, dates or durations.
type Places = Array | pd.Index

_MOST_COLUMNS = 3
# Inches: a lone panel's width, that of each among several, and the height.
_LONE_WIDTH = 6.4
_PANEL_WIDTH = 4.2
_HEIGHT = 4
# A legend has up to this many columns, this gap below it, and at most this share of the height.
_LEGEND_COLUMNS = 4
_LEGEND_GAP = 0.04
_MOST_LEGEND_SHARE = 0.7
# A log axis that spans less than this factor gets even ticks, as it has too few round ones.
_NARROW_LOG_AXIS = 8
# Up to this factor it has ticks at 1, 2 and 5, and beyond it only at powers of 10.
_WIDE_LOG_AXIS = 1000


def axes_for(ax: Axes | None, count: int) -> list[Axes]:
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


def plain(text: str) -> str:
    """Keep matplotlib from reading mathematics into a name, or hiding one that starts with _."""
    return " " * text.startswith("_") + text.replace("$", r"\$")


def on_axis(x: Places, duration_unit: pd.Timedelta | None) -> Places:
    """matplotlib has an axis for dates, but none for durations."""
    return x if duration_unit is None else np.asarray(x / duration_unit)


def label(ax: Axes, x: Places, x_label: str, y_label: str) -> None:
    ax.set(xlabel=plain(x_label), ylabel=plain(y_label))
    ax.spines[["top", "right"]].set_visible(False)
    if isinstance(x, pd.DatetimeIndex):
        ax.xaxis.set_major_formatter(ConciseDateFormatter(ax.xaxis.get_major_locator(), tz=x.tz))


def tick_log_axis(ax: Axes) -> None:
    """Plain numbers at round places, as ratios and rates are read."""
    bottom, top = ax.get_ylim()
    steps = (1, 2, 5) if top < _WIDE_LOG_AXIS * bottom else (1,)
    is_narrow = top < _NARROW_LOG_AXIS * bottom
    ax.yaxis.set_major_locator(ticker.AutoLocator() if is_narrow else ticker.LogLocator(subs=steps))
    ax.yaxis.set_major_formatter("{x:g}")
    ax.yaxis.set_minor_locator(ticker.NullLocator())


def add_legend(ax: Axes, unlisted: Sequence[str]) -> float:
    """Put a legend in room of its own at the top, and give the share of the height below that."""
    handles, labels = ax.get_legend_handles_labels()
    # What every curve has, like a counterfactual, is listed once, after the curves themselves.
    last_first = dict(zip(reversed(labels), reversed(handles), strict=True))
    once_each = {name: last_first[name] for name in reversed(last_first) if name not in unlisted}
    if not once_each:
        return 1.0

    def legend(n_columns: int) -> Legend:
        style: dict = {"frameon": False, "fontsize": "small", "loc": "upper left"}
        return ax.legend(once_each.values(), once_each.keys(), ncols=n_columns, **style)

    for n_columns in range(min(len(once_each), _LEGEND_COLUMNS), 0, -1):
        extent = legend(n_columns).get_window_extent().transformed(ax.transAxes.inverted())
        if extent.x1 <= 1:
            break
    below = max(extent.y0 - _LEGEND_GAP, 1 - _MOST_LEGEND_SHARE)
    scale = ax.yaxis.get_transform()
    bottom, top = scale.transform(np.array(ax.get_ylim()))
    ax.set_ylim(*scale.inverted().transform(np.array([bottom, bottom + (top - bottom) / below])))
    return below
