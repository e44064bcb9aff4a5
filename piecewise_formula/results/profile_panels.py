"""The numbers behind plot_profile."""

import numpy as np

from ..report.plots import Points
from ..report.profiles import ProfilePanel
from .curves import x_label
from .lines import Line
from .uncertainty import Uncertainty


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
            x_label=f"knot in {line.title if line.axis.is_date or line.level else x_label(line)}",
            level=1 - alpha,
            duration_unit=line.axis.duration_unit,
        )
        panels.append(panel)
    return panels
