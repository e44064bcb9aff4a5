"""Is there a knot? The best of many places is compared with the best that noise would give.

It is a score test, so only the model without the searched knots is fitted.
"""

import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import scipy

from ..arrays import Array, crowded, group_sums, orthonormal, orthonormal_beyond, residualize, thin
from ..search.problem import Problem, SearchedTerm
from .autoregression import Autoregression, RestrictedLikelihood
from .dependence import Dependence
from .estimate import TestResult
from .noise import simulate_noise
from .robust import serial_factor

# The draws of the simulation: as many as keep their numbers below the first, within limits.
_NUMBERS_DRAWN = 6e6
_DRAWS = (999, 9999)
# The places that are tried: as many as keep the work below this many numbers, within limits.
_NUMBERS = 2e7
_PLACES = (24, 100)
# The simulation grows with the cube of the places times the multipliers. So where these are many,
# the places are cut down to keep that product below the first, but not below the second.
_MOST_DIRECTIONS = 600
_FEWEST_PLACES = 6
# Near the edges a few rows decide, and unless the errors are normal neither is their score. This
# share of the rows is kept clear at each end, but this many rows if a fifth of them allows.
_TRIMMED_SHARE = 0.05
_TRIMMED_ROWS = 10
_MOST_TRIMMED_SHARE = 0.2
# A residual with this share of the predictor's sum of squares is rounding.
_EXACT_FIT = 1e-24
# Autocorrelation that a straight line leaves is believed up to this many standard errors above
# that which the bent line leaves. The rest is the bend.
_BELIEVED = 2


class _Scores(NamedTuple):
    """Each rival's orthonormal span, and a residual that would be white noise with no knot.

    The noise has `df` dimensions, or infinitely many if its variance is known to be 1.
    """

    spans: Sequence[Array]
    residual: Array
    df: float


def sup_test(
    problem: Problem, bent: Callable[[], Array], dependence: Dependence, null: str
) -> TestResult:
    """Test a problem's given knots against one more in any term. `bent` gives the fitted design."""
    objective = problem.objective
    design = problem.design([term.basis.knots for term in problem.terms])
    fit = objective.fit(design)
    if fit is None:
        raise ValueError("The model does not converge without the found knots, so it has no test.")
    span = orthonormal(objective.whiten(design, fit))[0]
    residual = residualize(objective.whitened_residual(fit), span)
    if residual @ residual <= _EXACT_FIT * fit.weights @ fit.predictor**2:
        return TestResult(0.0, 1.0, null, "an exact fit with no knot")

    most = int(np.clip(_NUMBERS / (design.size + len(residual)), *_PLACES)) // len(problem.terms)
    most = max(most, _FEWEST_PLACES)
    to_the_edges = objective.sums_squares and not dependence.robust
    rivals = (
        objective.whiten(columns, fit)
        for term in problem.terms
        for columns in _rivals(term, most, to_the_edges)
    )
    df = objective.n_obs(len(residual)) - len(span)
    whitened_bent = objective.whiten(bent(), fit) if dependence.lags else span
    if dependence.along_rows:
        process = _serial_process(span, whitened_bent, residual, dependence.lags)
        span = orthonormal(process.innovations(span))[0]
        residual = residualize(process.innovations(residual), span)
        rivals = (process.innovations(columns) for columns in rivals)
        df -= len(process.partials)
    added = (orthonormal_beyond(columns, span) for columns in rivals)
    scores = _Scores([axes[axes.any(axis=1)] for axes in added], residual, df)

    if dependence.robust and not dependence.along_rows:
        discount = dependence.inflation * _serial_discount(scores, whitened_bent, dependence)
        ways = dependence.clusters or (np.arange(len(residual)),)
        tests = [_compare(_by_unit(scores, units), discount, null) for units in ways]
        return max(tests, key=lambda test: test.pvalue)
    if objective.assumed.known is not None and not dependence.robust:
        scores = _Scores(scores.spans, residual / np.sqrt(objective.assumed.known), np.inf)
    return _compare(scores, dependence.inflation, null)


def _serial_process(straight: Array, bent: Array, residual: Array, lags: int) -> Autoregression:
    """The errors' autoregression, between too little from the bent fit and too much from the other.

    A false knot soaks up autocorrelation, and a true one that is left out looks like it.
    """
    if np.allclose(residualize(residual, orthonormal(bent)[0]) / np.linalg.norm(residual), 0):
        return Autoregression(np.zeros(1))
    partials = RestrictedLikelihood(bent, residual, lags).best.partials
    ceiling = RestrictedLikelihood(straight, residual, 1).best.partials[0]
    error = np.sqrt((1 - partials[0] ** 2) / len(residual))
    first = np.clip(ceiling, partials[0], partials[0] + _BELIEVED * error)
    return Autoregression(np.append(first, partials[1:]))


def _serial_discount(scores: _Scores, bent: Array, dependence: Dependence) -> float:
    """By how much serial correlation between periods multiplies the variance of a bend."""
    span = orthonormal(bent)[0]
    serial = serial_factor(span, residualize(scores.residual, span), dependence)
    if serial is None:
        return 1.0
    middle = scores.spans[len(scores.spans) // 2]
    return float(serial.factors(middle @ span.T)[0].max(initial=1))


def _by_unit(scores: _Scores, units: Array) -> _Scores:
    """Each unit's score is one observation: the sandwich test regresses ones on the scores."""
    spans = [orthonormal(group_sums(span * scores.residual, units))[0] for span in scores.spans]
    n_units = units.max() + 1
    return _Scores(spans, np.ones(n_units), n_units)


def _rivals(term: SearchedTerm, most: int, to_the_edges: bool) -> Iterator[Array]:
    """The term's columns with one more knot, at places that crowd toward the edges."""
    constraints = term.constraints
    gaps = constraints.gaps(constraints.values)
    places = np.union1d(gaps.low, gaps.high[-1:])
    if not to_the_edges:
        n_rows = len(term.order)
        trim = int(min(max(_TRIMMED_SHARE * n_rows, _TRIMMED_ROWS), _MOST_TRIMMED_SHARE * n_rows))
        low, high = term.x[term.order[[trim, -1 - trim]]]
        inner = places[(places >= low) & (places <= high)]
        places = inner if len(inner) else places
    most = min(most, max(_MOST_DIRECTIONS // len(term.multipliers), _FEWEST_PLACES))
    places = crowded(places, most)

    # With flat segments, one knot may not be enough to free a slope.
    given = term.basis.knots
    count = next(
        k for k in itertools.count(1) if term.width(len(given) + k) > term.width(len(given))
    )
    if count > 1:
        places = thin(places, int((2 * most) ** (1 / count)))
    for extra in itertools.combinations(places, count):
        knots = np.sort(np.append(given, extra))
        if constraints.allows(knots):
            yield term.columns(knots)


def _compare(scores: _Scores, discount: float, null: str) -> TestResult:
    """The most of the residual that any one span explains, over `discount`, against white noise."""
    spans = [span for span in scores.spans if len(span)]
    df = scores.df
    width = max(map(len, spans), default=df)
    if width >= df:
        raise ValueError("There are too few rows or clusters to test for a knot.")
    stacked = np.vstack(spans)
    starts = np.cumsum([0, *map(len, spans[:-1])])
    explained = np.add.reduceat((stacked @ scores.residual) ** 2, starts).max() / discount
    n_draws = int(np.clip(_NUMBERS_DRAWN / len(stacked), *_DRAWS))
    noise = simulate_noise(stacked, df, n_draws)
    by_chance = np.add.reduceat(noise.products**2, starts).max(axis=0) / noise.mean_squares

    if np.isinf(df):
        name = "chi2"
        statistic = explained
        at_one_place = scipy.special.chdtrc(width, statistic)
    else:
        name = "F"
        share = min(explained / (scores.residual @ scores.residual), np.nextafter(1, 0))
        explained = share * df
        statistic = share / (1 - share) * (df - width) / width
        at_one_place = scipy.special.fdtrc(width, df - width, statistic)
    simulated = (1 + np.count_nonzero(by_chance >= explained)) / (1 + n_draws)
    pvalue = min(simulated, len(spans) * at_one_place)  # Bonferroni reaches below the simulation
    distribution = f"the largest {name} of {len(spans)} places, simulated"
    return TestResult(float(statistic), float(pvalue), null, distribution)
