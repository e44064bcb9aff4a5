"""Intervals where a knot hardly bends the line, so that the knots may change places."""

import numpy as np
import pandas as pd
import pytest
from covering import Design, Truth
from samples import broken_line, rss

from piecewise_formula import find_knots
from piecewise_formula.inference.trace import _more_places

pytestmark = pytest.mark.filterwarnings("ignore::piecewise_formula.PiecewiseWarning")


def profiles(res):
    """For each knot: its places, their likelihood ratios, and the cut-off."""
    return [
        (*axes.lines[0].get_data(), axes.lines[2].get_ydata()[0])
        for axes in res.plot_profile().axes
        if axes.lines
    ]


@pytest.mark.parametrize("seed", [3, 4])
def test_a_neighbour_goes_to_its_best_place_on_its_own_side(seed):
    data = broken_line(np.random.default_rng(seed), 40, 0.2, [0.3, 0.7])
    res = find_knots("y ~ segment(x, find=2)", data)
    grid = np.linspace(0, 1, 118)[3:-3]
    for side, (places, ratios, _) in zip([1, -1], profiles(res), strict=True):
        assert places.min() < 0.1 and places.max() > 0.9
        for place in np.linspace(0.15, 0.85, 12):
            nearest = np.abs(places - place).argmin()
            others = grid[side * (grid - places[nearest]) > 0.06]
            best = min(rss(data.x, data.y, [places[nearest], other]) for other in others)
            assert ratios[nearest] <= (best / res.ssr - 1) * 34 + 0.3


@pytest.mark.parametrize(
    "term", ["segment(x, find=2)", "segment(x, find=2) * g", "g + segment(x, find=2, by=g)"]
)
def test_a_spare_knot_may_be_on_either_side_of_a_clear_one(term):
    x = np.tile(np.linspace(0, 1, 40), 2)
    y = np.abs(x - 0.5) + np.random.default_rng(0).normal(0, 0.02, 80)
    data = pd.DataFrame({"x": x, "y": y, "g": np.repeat(["a", "b"], 40)})
    res = find_knots(f"y ~ {term}", data)
    for places, ratios, _ in profiles(res):
        assert ratios[np.abs(places - 0.5) < 0.03].min() < 10


@pytest.mark.parametrize("seed", range(2))
def test_no_polish_carries_a_neighbour_across_the_held_knot(seed):
    data = broken_line(np.random.default_rng(seed), 60, 0.3, [0.5])
    res = find_knots("y ~ segment(x, find=2, shape='increasing')", data)
    for trace in res._uncertainty.profile.profiles.traces(0):
        inner = trace.fits.at(np.abs(trace.fits.places - 0.5) < 0.35)
        assert (inner.sets[:, trace.rank] == inner.places).all()


ZIGZAG = Truth(0, (-1, 1, -1, 1), (2.5, 5, 7.5))


def zigzag(seed):
    x = np.linspace(0, 10, 100)
    return pd.DataFrame({"x": x, "y": ZIGZAG(x) + np.random.default_rng(seed).normal(0, 0.2, 100)})


def test_a_knot_that_comes_to_a_rank_brings_its_whole_interval():
    data = zigzag(0)
    three, four = (find_knots(f"y ~ segment(x, find={k})", data).knot_table() for k in (3, 4))
    # With the spare knot first or last, each true one has either of two ranks.
    for ranks in ([0, 1, 2], [1, 2, 3]):
        assert (four.knot_lower.to_numpy()[ranks] < three.knot - three.knot_se).all()
        assert (four.knot_upper.to_numpy()[ranks] > three.knot + three.knot_se).all()


def test_clear_knots_keep_their_ranks():
    table = find_knots("y ~ segment(x, find=3)", zigzag(0)).knot_table()
    assert (table.knot_upper - table.knot_lower < 4.5 * table.knot_se).all()


def test_all_knots_of_a_term_have_one_cut_off():
    res = find_knots("y ~ hinge(x, find=3)", zigzag(0))
    assert len({cutoff for *_, cutoff in profiles(res)}) == 1


def test_a_clear_knot_shares_the_cut_off_of_a_weak_one():
    data = broken_line(np.random.default_rng(0), 60, 0.05, [0.5])
    alone, beside = (profiles(find_knots(f"y ~ segment(x, find={k})", data)) for k in (1, 2))
    assert beside[0][2] == beside[1][2] > 1.2 * alone[0][2]


@pytest.mark.parametrize("seed", range(3))
def test_no_gain_of_a_linearised_knot_is_held_against_the_estimate(seed):
    data = broken_line(np.random.default_rng(seed), 60, 0.3, [0.25, 0.5, 0.75])
    res = find_knots("y ~ segment(x, find=3)", data)
    for knot, (places, ratios, _) in zip(res.knots, profiles(res), strict=True):
        assert np.interp(knot, places, ratios) < 1e-6


def test_a_bend_that_noise_could_make_has_the_cut_off_of_no_bend():
    x = np.linspace(0, 1, 60)
    noise = np.random.default_rng(0).normal(size=(60, 4000))

    def losses(*knots):
        design = np.column_stack([x**0, x, *((x - knot).clip(0) for knot in knots)])
        return np.linalg.lstsq(design, noise, rcond=None)[1]

    best = np.min([losses(knot) for knot in x[1:-1]], axis=0)
    gains = (losses() / best - 1) * 56
    res = find_knots("y ~ segment(x, find=1)", {"x": x, "y": noise[:, np.argmin(abs(gains - 6))]})
    ratios = (losses(*res.knots) / best - 1) * 56
    assert np.mean(ratios <= profiles(res)[0][2]) == pytest.approx(0.95, abs=0.01)


def test_a_narrow_core_does_not_have_the_plain_beside_it_traced_as_finely():
    tried = np.r_[np.linspace(0, 1e-4, 5), np.linspace(0.1, 1, 10)]
    heights = np.r_[2, 1, 0, 1, 2, np.full(10, 2.2)]
    more = _more_places(tried, heights)
    assert np.count_nonzero(more < 1e-4) >= 20 and np.count_nonzero(more > 1e-4) <= 30


@pytest.mark.slow
def test_intervals_cover_beside_a_weak_knot():
    def draw(rng, truth):
        x = np.linspace(0, 10, 60)
        return {"x": x, "y": truth(x) + rng.normal(0, 0.3, 60)}

    design = Design(Truth(0, (-1, 1, -1, -0.9), (2.4, 5.1, 7.7)), draw)
    assert min(share for share, _ in design.coverage(80).values()) >= 0.92
