"""Warnings about a model or a search that a user should look at twice."""

from dataclasses import replace

import numpy as np

from ..host.build import written_formula
from ..host.fit import HostFit
from ..host.lines import Line
from ..inference.dependence import autoregression
from ..inference.selection import pearson, rounding_error
from ..messages import warn
from ..objectives.least_squares import LeastSquares
from ..search.solver import Solution
from .searched import Placed, Searched

# A knot adds two parameters, and this is the 95% point of chi-squared with two degrees of freedom.
_LEAST_GAIN = 5.99


def warn_of_repeated_x(fit: HostFit, line: Line) -> None:
    """In x + hinge(x, 30) the pseudo-inverse splits the first slope between two equal columns."""
    with_line = [factor for factor, term in line.terms.items() if not term.basis.flat]
    repeats = with_line if line.linear else with_line[1:]
    if repeats and len(fit.estimate.unseen):
        trimmed = {f: replace(t := line.terms[f], basis=replace(t.basis, kind="hinge", flat=(0,))) for f in repeats}
        warn(
            f"{line.name} enters this model twice, as a piecewise term already includes it. The slopes here are "
            f"right, but fit.summary() splits them. To make it right too, fit "
            f"{written_formula(fit.model.formula, trimmed)!r}."
        )


def warn_of_doubts(searched: Searched, beams: list[list[Solution]], most: dict[int, int]) -> None:
    """`most` holds the default limit of each term that chose its own count."""
    for line in searched.lines:
        one = searched.placed_in(line)
        if one is None:
            continue
        count = int(one.bend.movable(one.knots).sum())
        automatic = one.index in searched.search.selections
        if count and not automatic and _gains_little(searched, beams[one.index]):
            warn(
                f"The data do not identify {count} knot{'s' * (count > 1)} in {line.name}: the fit is hardly better "
                "than with one fewer, so a place is arbitrary. See test_linearity(), or try find='auto'."
            )
        elif count:
            _warn_of_limits(line, one)
        if count > 2 and count == most.get(one.index):
            warn(
                f"find='auto' chose {count} knots in {line.name}, the most that it tried; raise max_knots to try more."
            )
        if automatic and searched.fit.dependence.kind in ("independent", "unequal"):
            _warn_of_autocorrelation(searched, line, one, beams[one.index])


def _gains_little(searched: Searched, beams: list[Solution]) -> bool:
    objective = searched.search.problem.objective
    before, loss = beams[-2].loss, beams[-1].loss
    df = max(searched.fit.results.df_resid - searched.n_found, 1)
    if isinstance(objective, LeastSquares):
        return bool(before - loss < _LEAST_GAIN * loss / df + rounding_error(objective, beams[0].loss))
    return bool(before - loss <= _LEAST_GAIN * objective.dispersion(searched.own_fit, df) + 1e-12)


def _warn_of_limits(line: Line, one: Placed) -> None:
    room, knots = one.bend.constraints, one.knots
    (earliest, latest), (least, most) = room.slack(knots), room.ranks(knots)
    first, last = np.append(0, earliest[:-1]) + room.min_size, np.append(latest[1:], len(room.values)) - room.min_size
    cramped = (least <= first) | (most >= last)
    on_bound = np.isin(knots, room.bounds if room.candidates is None else room.usable_candidates[[0, -1]]) & ~cramped
    for j in np.flatnonzero((on_bound | cramped) & one.bend.movable(knots))[:1]:
        limit = (
            "the edge of its bounds or candidates" if on_bound[j] else f"the limit that min_size={room.min_size} sets"
        )
        warn(
            f"The knot at {line.name} = {line.axis.text(knots)[j]} lies on {limit}, so the best fit may be beyond "
            "it. Look at plot_profile(), and check for an outlier or a jump there."
        )


def _warn_of_autocorrelation(searched: Searched, line: Line, one: Placed, beams: list[Solution]) -> None:
    objective, order = searched.search.problem.objective, one.bend.order
    if not objective.has_exact_curvature or (
        isinstance(objective, LeastSquares) and beams[-1].loss <= rounding_error(objective, beams[0].loss)
    ):
        return
    residual, values = pearson(searched.own_fit)[order], one.bend.constraints.values
    if len(values) < len(order):  # tied rows have no order
        cells = np.searchsorted(values, one.bend.x[order])
        residual = np.bincount(cells, residual) / np.sqrt(np.bincount(cells))
    rho = autoregression(residual, 1)[0][0]
    if rho > max(2.5 / np.sqrt(len(residual)), 0.1):
        lags = int(np.ceil(4 * (len(residual) / 100) ** (2 / 9)))
        remedy = {"cov_type": "HAC", "cov_kwds": {"maxlags": lags}}
        warn(
            f"The residuals are autocorrelated along {line.name} ({rho:.2f} at lag 1), which makes false knots likely. "
            f"For a time series, sort by time and pass fit_kwargs={remedy}."
        )
