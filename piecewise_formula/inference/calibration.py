"""How far the cut-off must rise because a knot is no regular parameter."""

import numpy as np
import scipy

from ..arrays import Array, orthonormal_beyond, residualize
from .estimate import critical
from .noise import simulate_noise

#: The size of a found jump is biased away from zero. This inflation made it cover 95-98% for jumps
#: of 1 to 4 standard deviations. It serves every contrast of a line with found jumps.
JUMP_INFLATION = 1.3

_N_DRAWS = 1000
# Averaging quantiles around 0.95 steadies their ratio.
_LEVELS = np.linspace(0.92, 0.98, 7)
_RANKS = (_LEVELS * (_N_DRAWS - 1)).round().astype(int)
# Beyond this likelihood ratio for the bend, a knot is regular to three digits.
_CLEAR_BEND = 1e6
# A search finds a bend of up to about this likelihood ratio in noise alone, so the simulated one is
# that much weaker than the fitted. Otherwise a knot that hardly exists is covered only 92%.
_FROM_NOISE = 6.0
# The worst case is no bend at all, and the best of all places then stays below 3 times chi-squared.
_MOST_INFLATION = 3.0


def jump_cutoff(alpha: float, df: Array) -> Array:
    """The cut-off for the place of a jump: 7.35 at 5%, if the dispersion is known.

    On each side the best rival place gains a chi-squared with two degrees of freedom.
    """
    log_tail = np.log1p(-np.sqrt(1 - alpha))
    return (
        -2 * log_tail * scipy.special.exprel(-2 * log_tail / df)
    )  # twice the quantile of F(2, df)


def knot_inflation(base: Array, hinges: Array, step: Array, signal: Array, df: float) -> float:
    """The 95% point of a knot's likelihood ratio, over that of a regular parameter.

    All columns are whitened. `base` spans the model without the knot, and `hinges` (places,
    multipliers, rows) are the knot's columns at its true place and then at its rivals. `signal` is
    the fitted bend at unit dispersion, and `step` its derivative. Both statistics come from the
    same draws, so most of the simulation's noise cancels.
    """
    signal = residualize(signal, base)
    strength = float(signal @ signal)
    if not strength < _CLEAR_BEND:
        return 1.0
    signal = signal * np.sqrt(1 - _FROM_NOISE / max(strength, _FROM_NOISE))
    spans = orthonormal_beyond(hinges, base)
    width = spans.shape[1]
    regular = orthonormal_beyond(step[None, None], np.vstack([base, spans[0]]))[0]
    directions = np.vstack([spans.reshape(-1, len(step)), regular])
    noise = simulate_noise(directions, df + width + 1, _N_DRAWS)

    seen = noise.products[:-1].reshape(len(spans), width, -1) + (spans @ signal)[..., None]
    gains = np.einsum("pwd,pwd->pd", seen, seen)
    ratios = np.array([gains.max(axis=0) - gains[0], noise.products[-1] ** 2])
    if np.isfinite(df):  # what the knot gains is lost to the estimate of the dispersion
        at_truth = noise.mean_squares * (df + width + 1) - np.sum(
            noise.products[:width] ** 2, axis=0
        )
        ratios /= np.maximum(at_truth - ratios, np.finfo(float).eps) / df
    searched, ordinary = np.sort(ratios)[:, _RANKS].mean(axis=1)
    if not regular.any():  # at the edge of the data a knot has no derivative of its own
        ordinary = np.mean(critical(1 - _LEVELS, df) ** 2)
    return float(np.clip(searched / ordinary, 1, _MOST_INFLATION))
