"""What the solver proves, against enumeration on hand-built columns."""

import itertools
from dataclasses import replace

import numpy as np
import pytest
from samples import enumerate_optimum, rss
from test_solver import problem_of

from piecewise_formula.search.driver import DEFAULT_SOLVER
from piecewise_formula.search.exchange import exchanges_by_scan
from piecewise_formula.search.loss import LeastSquaresLoss
from piecewise_formula.search.programme import Programme


def noisy(n, seed):
    """Sorted x, a gentle curve in heavy-tailed noise, and a covariate."""
    rng = np.random.default_rng(seed)
    x = np.sort(rng.lognormal(size=n))
    return x, np.sin(x) + rng.standard_t(3, n), rng.normal(size=n)


def least_squares(columns, y, weights=1.0):
    root = np.sqrt(weights) * np.ones(len(y))
    design = np.column_stack(columns) * root[:, None]
    return np.sum((y * root - design @ np.linalg.lstsq(design, y * root, rcond=None)[0]) ** 2)


def with_jumps(x, knots, sloped=True):
    """Columns for a separate line, or a separate level, in each segment."""
    steps = [1.0 * (x >= knot) for knot in (-np.inf, *knots)]
    return steps + [step * x for step in steps] * sloped


def cuts(n, count, size):
    """The ranks of every way to cut n values into runs of at least this size."""
    ranks = itertools.combinations(range(size, n - size + 1), count)
    return [list(one) for one in ranks if (np.diff(one) >= size).all()]


def shortened(problem, count):
    """The problem in which a flat segment needs only one value."""
    return replace(problem, terms=[problem.terms[0].with_short_flats(count)])


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(3))
def test_two_knots_on_160_values(seed):
    x, y, z = noisy(160, seed)
    found = DEFAULT_SOLVER.solve_for(problem_of(x, y, others=[z]), 2)[-1]
    assert found.proven
    assert found.loss == pytest.approx(enumerate_optimum(x, y, 2, others=[z]), rel=1e-8)


@pytest.mark.parametrize("seed", range(8))
def test_two_knots_with_ties_and_a_given_knot(seed):
    rng = np.random.default_rng(seed)
    x = np.repeat(np.arange(16.0), 12)
    y = rng.normal(size=16).cumsum().repeat(12) + rng.normal(size=len(x))
    found = DEFAULT_SOLVER.solve_for(problem_of(x, y, given=[7.5], min_size=1), 2)[-1]
    places = [place for place in np.arange(1, 14.1, 0.5) if place != 7.5]
    on_grid = (np.sort([*pair, 7.5]) for pair in itertools.combinations(places, 2))
    assert found.proven and found.loss == pytest.approx(rss(x, y, found.knots))
    assert found.loss <= min(rss(x, y, knots) for knots in on_grid) * (1 + 1e-9)


def test_two_jumps_on_160_values():
    x, y, z = noisy(160, 0)
    weights = np.exp(z / 3)
    found = DEFAULT_SOLVER.solve_for(problem_of(x, y, jump=True, others=[z], weights=weights), 2)
    losses = [least_squares([*with_jumps(x, x[one]), z], y, weights) for one in cuts(160, 2, 2)]
    assert found[-1].proven and found[-1].loss == pytest.approx(min(losses), rel=1e-7)


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("count", [1, 2, 4])
def test_steps_alone(count, seed):
    x, y, _ = noisy(16, seed)
    problem = shortened(problem_of(x, y, jump=True, flat=tuple(range(201))), None)
    losses = [least_squares(with_jumps(x, x[one], False), y) for one in cuts(16, count, 1)]
    assert DEFAULT_SOLVER.solve_for(problem, count)[-1].loss == pytest.approx(min(losses))


@pytest.mark.parametrize("seed", range(10))
@pytest.mark.parametrize("count", [1, 2])
@pytest.mark.parametrize("end", [0, -1])
def test_a_flat_end_may_hold_one_value(end, count, seed):
    x = np.arange(9.0)
    y = np.random.default_rng(seed).normal(size=9).cumsum()
    found = DEFAULT_SOLVER.solve_for(shortened(problem_of(x, y, flat=(end,)), count), count)[-1]
    away, knots = (x, found.knots) if end == 0 else (8 - x, 8 - found.knots)

    def loss_at(knots):
        return least_squares([np.ones(9), *(np.maximum(away - knot, 0) for knot in knots)], y)

    pairs = itertools.combinations(np.arange(0.1, 7, 0.2), count)
    allowed = [one for one in pairs if (np.diff(np.ceil(one)) >= 2).all()]
    assert found.proven and found.loss == pytest.approx(loss_at(knots))
    assert found.loss <= min(map(loss_at, allowed)) * (1 + 1e-9)
    assert knots.min() > 0 and knots.max() <= 7


def test_a_plateau_may_start_in_the_last_gap():
    x = np.repeat([0.0, 50, 100, 150, 200], 4)
    problem = problem_of(x, np.minimum(x, 175), flat=(-1,))
    assert DEFAULT_SOLVER.solve_for(shortened(problem, 1), 1)[-1].knots == pytest.approx([175])
    assert DEFAULT_SOLVER.solve_for(problem, 1)[-1].knots == pytest.approx([150])


def test_a_flat_middle_may_hold_one_value():
    x = np.arange(11.0)
    problem = problem_of(x, np.interp(x, [0, 4.6, 5.3, 10], [0, 5, 5, -3]), flat=(1,))
    assert DEFAULT_SOLVER.solve_for(shortened(problem, 2), 2)[-1].knots == pytest.approx([4.6, 5.3])
    assert not problem.terms[0].constraints.allows(np.array([4.6, 5.3]))


@pytest.mark.parametrize("closed", ["left", "right"])
@pytest.mark.parametrize("size", [2, 3, 5])
def test_both_ends_of_the_observed_grid_are_alike(size, closed):
    x = np.arange(20.0)
    problem = problem_of(x, x, min_size=size, candidates=x, closed=closed)
    usable = problem.terms[0].constraints.usable_candidates
    assert list(usable) == list(range(size - 1, 21 - size))


@pytest.mark.parametrize("seed", range(5))
def test_the_programme_is_exact_on_its_grid_where_the_line_may_jump(seed):
    x, y, _ = noisy(18, seed)
    loss = LeastSquaresLoss.of(problem_of(x, y, jump=True), y, np.ones(18))
    programme = Programme(loss, x[[4, 9, 13]], x[2:-1], probes=())
    for count in (1, 2, 3):
        least = min(least_squares(with_jumps(x, x[one]), y) for one in cuts(18, count, 2))
        assert least_squares(with_jumps(x, programme.best(count, 1)[0]), y) == pytest.approx(least)


def test_exchanges_by_scan_are_the_losses_of_their_sets():
    x, y, z = noisy(30, 1)
    loss = LeastSquaresLoss.of(problem_of(x, y, given=[x[15]], others=[z]), y, np.ones(30))
    exchanges = exchanges_by_scan(loss, x[[6, 15, 23]])
    assert exchanges.bases.tolist() == [[x[15], x[23]], [x[6], x[15]]]
    for base, base_loss, losses, places in zip(*exchanges, strict=True):
        allowed = np.isfinite(losses)
        by_hand = [rss(x, y, [*base, place], [z]) for place in places[allowed]]
        assert base_loss == pytest.approx(rss(x, y, base, [z]))
        assert allowed.sum() > 15 and losses[allowed] == pytest.approx(by_hand)


@pytest.mark.parametrize("every_level", [False, True])
def test_one_knot_beside_many_dummies(every_level):
    x, y, z = noisy(120, 2)
    dummies = np.eye(40)[np.arange(120) % 40].T[1 - every_level :]
    others = [z, *dummies, np.arange(120) % 3 == 0]
    problem = problem_of(x, y, others=others)
    found = DEFAULT_SOLVER.solve_for(problem, 1)[-1]
    assert found.loss == pytest.approx(enumerate_optimum(x, y, 1, others=others))

    rows = LeastSquaresLoss.of(problem, y, np.ones(120)).rows
    assert len(rows.span) == np.linalg.matrix_rank(problem.fixed)
    assert rows.problem().fixed == pytest.approx(problem.fixed)
