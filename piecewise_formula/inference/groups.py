"""Do groups share their knots, their slopes or their whole line? Likelihood ratios after a search.

The restricted model is searched too. What it loses is compared with chi-squared, whose degrees of
freedom are the parameters that it lacks. A found knot counts for more than one, by the inflation of
its own interval, and a jump by its size (jump_gain.py). Under a robust covariance the loss is
scaled by the dispersions of the directions that the restriction takes away, as by Rao and Scott.
"""

from dataclasses import replace

import numpy as np
import scipy

from ..arrays import Array, orthonormal
from ..search.driver import DEFAULT_SOLVER
from ..search.problem import Problem, SearchedTerm
from .estimate import TestResult
from .found import FoundKnots
from .jump_gain import df_of_a_jump
from .knot_profiles import KnotProfiles
from .linearised import Linearised
from .robust import Dispersions


def contrasts_test(linearised: Linearised, rows: Array, values: Array, null: str) -> TestResult:
    """That contrasts with these values are zero, where the groups share their found knots."""
    independent = linearised.uncorrelated(rows)
    gain = float(np.sum((independent @ values) ** 2))
    return _compare(gain, linearised.dispersions(independent @ rows), len(independent), null)


def levels_test(own: Linearised, fixed: Array, own_slopes: bool, null: str) -> TestResult:
    """That the terms of a problem, one for each level, could be one term beside `fixed`.

    The levels may keep their `own_slopes`, and share only the knots.
    """
    own = _with_equal_counts(own)
    found = own.found
    problem = found.problem
    count = found.counts[0]
    pooled = Problem(fixed, [_pooled(problem, own_slopes)], problem.objective)
    solutions = DEFAULT_SOLVER.solve_for(pooled, count)
    shared = FoundKnots.at(pooled, [solutions[-1].knots])
    gain = max(shared.fit.loss - found.fit.loss, 0)

    # At the shared knots one linearised design holds the other, which shows what is restricted.
    at_shared = [shared.knots[0]] * len(problem.terms)
    apart = replace(own, found=replace(found, knots=at_shared, known_fit=shared.fit))
    measured = apart if own.dependence.robust else own  # the shared fit's loss includes the gain
    dispersions = measured.dispersions(apart.beyond(shared.linearised_design()))
    of_knots = own.dispersions(found.knot_rows()).filled(*own.pooled)
    if not len(dispersions.values):  # a jump's place has no column
        dispersions = of_knots

    df: float = len(orthonormal(found.design())[0]) - len(orthonormal(shared.design())[0])
    n_places = found.n_found - count
    if problem.terms[0].basis.jump:
        gain_of_last = solutions[-2].loss - solutions[-1].loss
        df += n_places * df_of_a_jump(problem, shared, gain_of_last, of_knots.values.mean())
    else:
        df += n_places + _excess_of_knots(own, of_knots.values)
    return _compare(gain, dispersions, df, null)


def _with_equal_counts(own: Linearised) -> Linearised:
    """Levels that chose fewer knots get as many as the others, so that the models are nested."""
    found = own.found
    count = max(found.counts)
    if min(found.counts) == count:
        return own
    if not all(term.has_room(count) for term in found.problem.terms):
        raise ValueError(
            f"Some level has {count} knots, for which another has no room; give max_knots."
        )
    solutions = DEFAULT_SOLVER.solve_terms(found.problem, [count] * len(found.counts))
    more = FoundKnots.at(found.problem, [each[-1].knots for each in solutions])
    n_added = len(more.params) + more.n_found - len(found.params) - found.n_found
    return replace(own, found=more, df=own.df - n_added)


def _pooled(problem: Problem, own_slopes: bool) -> SearchedTerm:
    """One term for all the levels."""
    lead = problem.terms[0]
    each = [term.multipliers for term in problem.terms]
    multipliers = np.vstack(each) if own_slopes else np.sum(each, axis=0)
    constraints = lead.constraints
    if constraints.candidates is not None:
        candidates = [np.asarray(term.constraints.candidates) for term in problem.terms]
        constraints = replace(constraints, candidates=np.unique(np.concatenate(candidates)))
    counted = np.broadcast_to(problem.objective.counted(), len(lead.x))
    return SearchedTerm.of(lead.x, multipliers, lead.basis, constraints, counted)


def _excess_of_knots(own: Linearised, dispersions: Array) -> float:
    """What the found knots count for, beyond one degree of freedom each."""
    found = own.found
    variances = own.unit_cov.diagonal()[len(found.params) :]
    profiles = KnotProfiles(own, np.sqrt(variances * dispersions))
    traces = [profiles.traces(term)[:count] for term, count in enumerate(found.counts)]
    return sum(trace.inflation - 1 for of_term in traces for trace in of_term)


def _compare(gain: float, dispersions: Dispersions, df: float, null: str) -> TestResult:
    """A gain in loss, against as many squares as `df` that have these dispersions."""
    values, residual_df = dispersions
    if not (len(values) and df > 0):
        raise ValueError(f"This fit has nothing with which to test that {null}.")
    statistic = gain / values.mean() / df
    # Dispersions that differ by more than their own noise leave fewer degrees of freedom.
    # That noise is the variance of the eigenvalues of a Wishart matrix.
    n_values = len(values)
    noise = (n_values - 1) * (n_values + 2) / n_values * np.mean(1 / residual_df)
    df /= 1 + max(values.var() / values.mean() ** 2 - noise, 0)
    if np.isinf(residual_df).all():
        pvalue = scipy.special.chdtrc(df, statistic * df)
        return TestResult(statistic * df, float(pvalue), null, f"chi2({df:.3g})")
    pvalue = scipy.special.fdtrc(df, residual_df.mean(), statistic)
    return TestResult(statistic, float(pvalue), null, f"F({df:.3g}, {residual_df.mean():.0f})")
