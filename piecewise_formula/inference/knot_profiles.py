"""The traces of all the found knots, and the interval that each gives its own knot."""

from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ..arrays import Array
from ..messages import progress
from ..search.loss import KnotLoss, LeastSquaresLoss
from ..search.parts import Parts
from ..search.polish import polish
from .calibration import jump_cutoff
from .estimate import USUAL_ALPHA, critical
from .found import FoundKnots
from .held import HeldKnot
from .linearised import Linearised
from .one_term import OneTerm
from .ranks import Curve, profiles_by_rank, roaming_knots
from .robust import Dispersions
from .trace import Trace, Tracer

# A trace for one cut-off also serves those up to this many times as high.
_MUCH_WIDER = 2


class KnotProfile(NamedTuple):
    """The likelihood ratio at each place of one knot, and the cut-off on the same scale."""

    places: Array
    ratios: Array
    cutoff: float


class KnotProfiles:
    """Around a model `at_estimate`, whose found knots have these standard `errors`."""

    def __init__(self, at_estimate: Linearised, errors: Array) -> None:
        self.estimated = at_estimate.found
        self.errors = errors
        #: The model at the centre of the intervals, which is usually the estimate.
        self.found = _off_the_candidates(at_estimate.found)
        is_same = self.found is at_estimate.found
        self.linearised = at_estimate if is_same else replace(at_estimate, found=self.found)
        self._traces: dict[int, list[Trace]] = {}
        self._curves: dict[int, list[Curve]] = {}

    @cached_property
    def dispersions(self) -> Dispersions:
        """Each found knot's own."""
        own = self.linearised.dispersions(self.found.knot_rows())
        return own.filled(*self.linearised.pooled)

    def _cutoff(self, term: int, j: int, alpha: float) -> float:
        """A knot's cut-off as a likelihood ratio, before any inflation."""
        df = self.dispersions.df[self.found.among_found(term)[j]]
        jump = self.found.problem.terms[term].basis.jump
        return float(jump_cutoff(alpha, df) if jump else critical(alpha, df) ** 2)

    def _widest_cutoff(self, term: int) -> float:
        """In units of loss. Under a robust covariance, a slope's may be far above its knot's."""
        if not self.linearised.dependence.robust:
            return 0.0
        rows = np.eye(len(self.found.params) + self.found.n_found)
        dispersions, df = self.linearised.dispersions(
            rows[np.append(0, self.found.positions(term))]
        )
        return float(np.fmax.reduce(dispersions * critical(USUAL_ALPHA, df) ** 2, initial=0))

    def traces(self, term: int) -> list[Trace]:
        """The trace of each of a term's found knots, and then those of weak ones that roam."""
        if term in self._traces or not self.found.counts[term]:
            return self._traces.get(term, [])
        own = self.found.among_found(term)
        one = OneTerm(self.found, term)
        dispersions = self.dispersions.values[own]
        noise = dispersions * self.linearised.curvature_factors(
            self.found.knot_rows()[own], held=False
        )
        widest = self._widest_cutoff(term)

        def trace_of(j: int, anywhere: bool = False) -> Trace:
            held = HeldKnot(one, j, self.errors[own], anywhere)
            tracer = Tracer(held, self.found.problem.terms[term].constraints)
            cutoff = dispersions[j] * self._cutoff(term, j, USUAL_ALPHA)
            cutoffs = [widest, cutoff] if widest > _MUCH_WIDER * cutoff else [cutoff]
            return tracer.trace(cutoffs, noise[j], self.linearised.pooled[1])

        traces = [trace_of(j) for j in progress(range(len(own)), "Profiling knots")]
        traces += [trace_of(j, anywhere=True) for j in roaming_knots(traces)]
        least = min(trace.least for trace in traces)
        self._traces[term] = [replace(trace, least=least) for trace in traces]
        return self._traces[term]

    @cached_property
    def spreads(self) -> Array:
        """For each found knot, the standard error that would give its interval's length."""
        knots = [(term, j) for term, count in enumerate(self.found.counts) for j in range(count)]
        lengths = [np.ptp(self.interval(term, j, USUAL_ALPHA)) for term, j in knots]
        return np.array(lengths) / (2 * critical(USUAL_ALPHA, np.inf))

    def _ratios(self, term: int, j: int, trace: Trace) -> tuple[Array, Array]:
        """Along any trace, the places of the found knot j and the likelihood ratios for it."""
        places = self.found.found_in(term, trace.fits.sets)[:, j]
        dispersion = self.dispersions.values[self.found.among_found(term)[j]]
        return places, (trace.fits.excess - trace.least) / dispersion

    def profile(self, term: int, j: int, alpha: float) -> KnotProfile:
        """That of whichever knot has the rank j among the found ones."""
        if term not in self._curves:
            traces = self.traces(term)
            sets = [self.found.found_in(term, trace.fits.sets) for trace in traces]
            self._curves[term] = profiles_by_rank(self.found.places(term), traces, sets)
        places, excess = self._curves[term][j]
        ratios = excess / self.dispersions.values[self.found.among_found(term)[j]]
        return KnotProfile(places, ratios, self._inflation(term) * self._cutoff(term, j, alpha))

    def _inflation(self, term: int) -> float:
        """A knot's rank depends on where the others are, so it is no more regular than they.

        Its interval then holds every fit that a slope's does.
        """
        if self.found.problem.terms[term].basis.jump:
            return 1.0
        return max(trace.inflation for trace in self.traces(term))

    def interval(self, term: int, j: int, alpha: float) -> tuple[float, float]:
        places, ratios, cutoff = self.profile(term, j, alpha)
        inside = [self.estimated.places(term)[j], self.found.places(term)[j]]
        position = np.flatnonzero(self.found.movable[term])[j]
        for trace in self.traces(term):
            if np.ptp(trace.fits.sets[:, position]) == 0:  # the knot is outside that one's window
                continue
            reached, their_ratios = self._ratios(term, j, trace)
            inside += list(reached[their_ratios <= cutoff])

        searched = self.found.problem.terms[term]
        values = searched.constraints.values
        if searched.basis.jump:  # it lies anywhere in a gap, and in any gap that was not ruled out
            tried = values.searchsorted(places, searched.constraints.closed)
            first, last = values.searchsorted(
                [min(inside), max(inside)], searched.constraints.closed
            )
            inside = [
                values[max(tried[tried < first], default=first - 1)],
                values[min(tried[tried > last], default=last + 1) - 1],
            ]
        else:  # the root of the ratio is nearly linear on each side
            inside += list(_crossings(places, np.sqrt(np.maximum(ratios, 0)) - np.sqrt(cutoff)))
        # Beyond the last place that has a fit, nothing rules a knot out.
        if j == 0 and ratios[0] <= cutoff:
            inside.append(values[0])
        if j == self.found.counts[term] - 1 and ratios[-1] <= cutoff:
            inside.append(values[-1])
        low, high = np.clip([min(inside), max(inside)], *searched.constraints.bounds)
        return low, high


def _off_the_candidates(found: FoundKnots) -> FoundKnots:
    """The model at the best knots nearby, where the search was kept to candidates."""
    terms = list(found.problem.terms)
    parts = Parts(found.problem, found.knots, fit=found.known_fit)
    knots = parts.knots
    for index, term in enumerate(found.problem.terms):
        if term.constraints.candidates is None or term.basis.jump or not found.counts[index]:
            continue
        anywhere = replace(term.constraints, candidates=None)
        terms[index] = replace(term, constraints=anywhere)
        part = parts[index]
        alone = replace(part.problem, terms=[replace(part.problem.terms[0], constraints=anywhere)])
        response = alone.as_least_squares()
        loss = (
            KnotLoss(alone, part.share_of(found.fit))
            if response is None
            else LeastSquaresLoss.of(alone, *response)
        )
        parts.move(index, polish(loss, knots[index][None])[0][0])
    if terms == list(found.problem.terms):
        return found
    problem = replace(found.problem, terms=terms)
    fit = problem.fit(knots, found.fit) or found.fit
    return FoundKnots(problem, knots, found.order, fit.params[np.argsort(found.order)], fit)


def _crossings(places: Array, heights: Array) -> Array:
    """Where a broken line through these points crosses zero."""
    before = np.flatnonzero((heights[:-1] <= 0) != (heights[1:] <= 0))
    shares = heights[before] / (heights[before] - heights[before + 1])
    return places[before] + shares * np.diff(places)[before]
