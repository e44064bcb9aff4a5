"""Drawing how the fit worsens as a knot moves."""

from dataclasses import dataclass
from typing import cast

import numpy as np
import pandas as pd
lazy from matplotlib.axes import Axes
lazy from matplotlib.figure import Figure

from .axes import Places, axes_for, label, on_axis
from .plots import Points, shade_below_legend

# A profile's axis is linear up to the first, and turns logarithmic if it rises above the second.
_LINEAR_RATIOS = 10
_STEEP_PROFILE = 40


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


def draw_profiles(panels: list[ProfilePanel], ax: Axes | None) -> Figure:
    if ax is not None and np.array(ax, dtype=object).size not in (1, len(panels)):
        raise ValueError(
            f"There are {len(panels)} estimated knots; pass one axes, or one for each."
        )
    axes = axes_for(ax, len(panels))
    for panel, one in zip(panels, axes, strict=True):
        _draw_profile(one, panel)
    return cast("Figure", axes[0].figure)


def _draw_profile(ax: Axes, panel: ProfilePanel) -> None:
    unit = panel.duration_unit
    places, ratios = panel.profile
    ax.plot(on_axis(places, unit), ratios, color="C0")
    ax.plot(on_axis(panel.estimate.x, unit), panel.estimate.y, "D", color="C0", mec="black")
    ax.axhline(panel.cutoff, color="C3", linestyle="--", label=f"{100 * panel.level:g}% cut-off")
    if ratios.max() > _STEEP_PROFILE and ratios.min() > -1:  # keep the dip readable beside a wall
        ax.set_yscale("symlog", linthresh=_LINEAR_RATIOS, linscale=2)
        ticks = np.r_[0:_LINEAR_RATIOS:2, 10.0 ** np.arange(1, np.log10(ratios.max()))]
        ax.set_yticks(ticks, [f"{tick:,.0f}" for tick in ticks])
        ax.set_ylim(bottom=min(ratios.min(), 0) - 0.5)
    label(ax, places, panel.x_label, "likelihood ratio against the best fit")
    shade_below_legend(ax, [on_axis(panel.interval, unit)])
