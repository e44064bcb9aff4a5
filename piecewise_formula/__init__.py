"""Piecewise-linear (segmented) regression in statsmodels formulas.

Importing the package makes ``hinge`` and ``segment`` available in every patsy formula.
"""

from .find import find_knots
from .host.registration import hinge, register_formulaic, segment
from .messages import PiecewiseWarning
from .results.wrapper import PiecewiseResults
from .smoother import smooth

__all__ = ["PiecewiseResults", "PiecewiseWarning", "find_knots", "hinge", "register_formulaic", "segment", "smooth"]
