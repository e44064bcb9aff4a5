"""Piecewise-linear (segmented) regression in statsmodels formulas.

Importing the package makes ``hinge`` and ``segment`` available in every patsy formula.
"""

from .fitting.find import find_knots
from .fitting.smoother import smooth
from .formulas.registration import hinge, register_formulaic, segment
from .inference.estimate import TestResult
from .messages import PiecewiseWarning
from .report.summary import Summary
from .results.equations import Equations
from .results.series import SeriesResults
from .results.wrapper import PiecewiseResults
from .version import __version__ as __version__

__all__ = [
    "Equations",
    "PiecewiseResults",
    "PiecewiseWarning",
    "SeriesResults",
    "Summary",
    "TestResult",
    "find_knots",
    "hinge",
    "register_formulaic",
    "segment",
    "smooth",
]
