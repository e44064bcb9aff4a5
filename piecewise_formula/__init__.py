"""Piecewise-linear (segmented) regression in statsmodels formulas.

Importing the package makes ``hinge`` and ``segment`` available in every patsy formula.
"""

from .find import find_knots
from .formulas.registration import hinge, register_formulaic, segment
from .messages import PiecewiseWarning
from .results.wrapper import PiecewiseResults
from .smoother import smooth
from .version import __version__ as __version__

__all__ = [
    "PiecewiseResults",
    "PiecewiseWarning",
    "find_knots",
    "hinge",
    "register_formulaic",
    "segment",
    "smooth",
]
