"""What a level gains by placing a jump itself, when all the levels truly share its place.

On each side of that place the loss is a random walk, with a step for each value of x. The larger
the jump, the further the walk overshoots, by Siegmund's approximation. So a small
jump gains 3 on average, and a large one nothing. One that hardly shows may also go anywhere else.
"""

import numpy as np
import scipy

from ..search.problem import Problem
from .found import FoundKnots

# These three hold a test's size, in simulations of jumps of 0.5 to 5 standard deviations in 2 to 4
# levels. The gain is often 0, so its tail is that of a chi-squared law with a mean this much
# higher.
_LONGER_TAIL = 1.2
# A jump that strays gains this for each of its coefficients. That falls by a factor of e for each
# time the second in the level's likelihood ratio for the jump.
_GAIN_OF_STRAYING = 1.75
_RATIO_THAT_SETTLES = 10.0


def df_of_a_jump(levels: Problem, shared: FoundKnots, gain: float, dispersion: float) -> float:
    """From the fit in which the levels have `shared` jumps, of which the last makes this `gain`."""
    term = shared.problem.terms[0]
    n_knots = len(shared.knots[0])
    jumps = shared.params[shared.jumps(0)] @ term.multipliers
    n_values = sum(len(level.constraints.values) for level in levels.terms)
    size = np.sqrt(np.mean(jumps**2 @ shared.fit.weights) / n_values / dispersion)

    n_coefficients = term.basis.width(n_knots) - term.basis.width(n_knots - 1)
    ratio = (gain / dispersion - n_coefficients * len(term.multipliers)) / len(levels.terms)
    straying = _GAIN_OF_STRAYING * n_coefficients * np.exp(-max(ratio, 0) / _RATIO_THAT_SETTLES)
    return float(_LONGER_TAIL * _gain_of_walk(size) + straying)


def _gain_of_walk(size: float) -> float:
    """About the mean best gain on either side, for a jump of this many standard deviations."""
    if not size:
        return 3.0
    half = size / 2
    below = scipy.special.ndtr(half)
    overshoot = (below - 0.5) / (half * (half * below + scipy.stats.norm.pdf(half)))
    return float(4 * overshoot - overshoot**2)
