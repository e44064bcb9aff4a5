"""Is there a knot? The best of many places is compared with the best that noise would give."""

import itertools
from collections.abc import Iterator, Sequence

import numpy as np
import scipy

from ..arrays import Array, orthonormal, residualize, thin
from ..objectives.base import Fit, Objective
from ..objectives.least_squares import LeastSquares
from ..objectives.others import CheckLoss
from ..search.problem import Problem, SearchedTerm
from .dependence import Dependence, autoregression, prewhiten
from .estimate import TestResult
from .selection import pearson

_SIMULATIONS = 9999


def sup_test(problem: Problem, fitted: Fit, dependence: Dependence, null: str) -> TestResult:
    """Test a problem's given knots against one searched knot more, in any of its terms."""
    objective, design = problem.objective, problem.design([bend.basis.knots for bend in problem.terms])
    by_scores = objective.has_exact_curvature or isinstance(objective, CheckLoss)
    exact = isinstance(objective, LeastSquares) and not dependence.robust
    most = int(np.clip(2e7 / design.size, 24, 100)) if by_scores else 12
    rivals = (columns for bend in problem.terms for columns in _rivals(bend, most // len(problem.terms), exact))
    if not by_scores:
        return _compare(*_by_wald(objective, design, list(rivals), fitted), null=null)
    fit = objective.fit(design)
    if fit is None:
        raise ValueError("The model without the searched knots does not converge, so they cannot be tested.")
    order, root = problem.terms[0].order, np.sqrt(fit.weights)
    serial = _serial_coefficients(fit, fitted, order, dependence.lags) if dependence.kind == "serial" else None

    def whiten(columns: Array) -> Array:
        return columns * root if serial is None else prewhiten((columns * root)[..., order], serial)

    span = orthonormal(whiten(design))[0]
    residual = residualize(whiten(fit.residual), span)
    if residual @ residual <= 1e-24 * np.sum(whiten(fit.predictor) ** 2):
        return TestResult(0.0, 1.0, null, "an exact fit with no knot")
    spans = [_beyond(whiten(columns), span) for columns in rivals]
    if dependence.kind in ("unequal", "cluster"):
        # Each unit's score is one observation: the sandwich test is the regression of ones on the scores.
        spans = [orthonormal(dependence.totals(one * residual))[0] for one in spans]
        n_units = spans[0].shape[1]
        return _compare(spans, np.ones(n_units), n_units, null=null)
    n_free = len(order) - (0 if serial is None else len(serial)) + objective.n_repeats - len(span)
    return _compare(spans, residual, n_free, null=null)


def _serial_coefficients(straight: Fit, bent: Fit, order: Array, lags: int) -> Array:
    """The errors' autoregression, between too little from the bent fit and too much from the straight one.

    A false knot soaks up autocorrelation, and a true one that is left out looks like it.
    """
    coefficients, n = autoregression(pearson(bent)[order], lags)[0], len(order)
    total, ceiling = coefficients.sum(), autoregression(pearson(straight)[order], lags)[0].sum()
    raised = np.clip(ceiling, total, total + 2.5 * np.sqrt(max(1 - total**2, 0) / n))
    raised += (len(straight.params) * (1 + raised) + 3 * raised) / n  # the first-order bias of the estimate
    coefficients[0] += max(min(raised, 0.995) - total, 0)
    return coefficients


def _rivals(bend: SearchedTerm, most: int, to_the_edges: bool) -> Iterator[Array]:
    """The term's columns with one more knot, at places that crowd toward the edges."""
    gaps, given = bend.constraints.gaps(bend.constraints.values), bend.basis.knots
    places = np.union1d(gaps.low, gaps.high[-1:])
    if not to_the_edges:  # there a few rows decide, and their score is far from normal
        trim = min(max(len(bend.order) // 20, 10), len(bend.order) // 5)
        low, high = bend.x[bend.order[[trim, -1 - trim]]]
        inner = places[(places >= low) & (places <= high)]
        places = inner if len(inner) else places
    if len(places) > most:
        places = places[
            np.unique(((1 - np.cos(np.linspace(0, np.pi, most))) / 2 * (len(places) - 1)).round().astype(int))
        ]
    # With flat segments, one knot may not be enough to free a slope.
    count = next(k for k in itertools.count(1) if bend.width(len(given) + k) > bend.width(len(given)))
    for extra in itertools.combinations(thin(places, most if count == 1 else int((2 * most) ** (1 / count))), count):
        knots = np.sort(np.append(given, extra))
        if bend.constraints.allows(knots):
            yield bend.columns(knots)


def _beyond(columns: Array, span: Array) -> Array:
    """An orthonormal basis of what the columns add to the span."""
    left = residualize(columns, span) / np.maximum(np.linalg.norm(columns, axis=1), 1e-300)[:, None]
    sizes, directions = np.linalg.eigh(left @ left.T)
    kept = sizes > max(1e-13 * sizes[-1], 1e-24)
    return (directions[:, kept] / np.sqrt(sizes[kept])).T @ left


def _by_wald(
    objective: Objective, design: Array, rivals: list[Array], start: Fit
) -> tuple[list[Array], Array, float, float]:
    """One fit with all the places at once, as the small least-squares problem that has its information."""
    everything = orthonormal(np.vstack([design, *rivals]))[0]
    df = everything.shape[1] - len(everything)
    fit = objective.fit(everything, start) if df > 0 else None
    if fit is None:
        raise ValueError("The test needs a fit with a dozen knots, and these data are too few for one.")
    root = np.linalg.cholesky(np.linalg.inv(fit.cov))
    span = orthonormal(design @ everything.T @ root)[0]
    spans = [_beyond(columns @ everything.T @ root, span) for columns in rivals]
    residual = residualize(fit.params @ root, span)
    return spans, residual, len(residual) - len(span) + df, objective.dispersion(fit, df) * df


def _compare(spans: Sequence[Array], residual: Array, df: float, unseen: float = 0.0, *, null: str) -> TestResult:
    """The largest share of the residual that any one span explains, against that for white noise.

    The residual has `df` dimensions, and `unseen` is its sum of squares in those that are not passed.
    """
    spans = [span for span in spans if len(span)]
    width = max((len(span) for span in spans), default=df)
    if width >= df:
        raise ValueError("There are too few rows or clusters to test for a knot.")
    stacked, starts = np.vstack(spans), np.cumsum([0] + [len(span) for span in spans[:-1]])
    share = min(np.add.reduceat((stacked @ residual) ** 2, starts).max() / (residual @ residual + unseen), 1 - 1e-16)
    sizes, directions = np.linalg.eigh(stacked @ stacked.T)
    kept = (sizes > 1e-11 * sizes[-1]) & (np.arange(len(sizes)) >= len(sizes) - df)
    sizes, directions = sizes[kept], directions[:, kept]
    # The symmetric root is the one that the order of the rows cannot change.
    rng = np.random.default_rng(0)
    noise = rng.standard_normal((_SIMULATIONS, len(stacked))) @ directions
    totals = (noise**2).sum(axis=1) + 2 * rng.gamma((df - len(sizes)) / 2, size=_SIMULATIONS)
    shares = np.add.reduceat(((directions * np.sqrt(sizes)) @ noise.T) ** 2, starts).max(axis=0) / totals
    statistic = share / (1 - share) * (df - width) / width
    bonferroni = len(spans) * scipy.special.fdtrc(width, df - width, statistic)  # reaches below the simulation
    pvalue = min((1 + np.count_nonzero(shares >= share)) / (1 + _SIMULATIONS), bonferroni)
    return TestResult(float(statistic), float(pvalue), null, f"the largest F of {len(spans)} places, simulated")
