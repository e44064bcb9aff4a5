"""Profile intervals: everything that is true of some fit inside the cut-off."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ..arrays import Array, dot, residualize, thin
from ..objectives.base import Fit
from ..objectives.least_squares import LeastSquares
from ..search.loss import KnotLoss, LeastSquaresLoss, with_knot
from ..search.polish import polish
from ..search.problem import Problem
from ..search.rows import SortedRows
from .estimate import critical, two_sided

_SIMULATIONS = 1000
_FAR = 200  # a likelihood ratio that no polish of the other knots brings near a cut-off
_FROM_NEIGHBOUR = 0.4  # fitted to simulations with two knots, whose intervals cover 93-94% without it


@dataclass(frozen=True)
class Trace:
    """One knot's profile. At each place, `sets` holds the best knots, and `ratios` their likelihood ratio."""

    places: Array
    sets: Array
    ratios: Array
    inflation: float


class Profile:
    """The profiles of one term's searched knots. `se` holds their Wald errors, to scale the grids."""

    def __init__(self, problem: Problem, knots: Array, fit: Fit, se: Array, dispersion: float, df: float) -> None:
        self.knots, self.df, self.bend = knots, df, problem.terms[0]
        self.dispersion = max(dispersion, 1e-24 * np.mean(fit.weights * fit.predictor**2), 1e-300)
        self.n_rows, objective = len(self.bend.order), problem.objective
        self.changes = self.bend.changes(fit.params[len(problem.fixed) :], len(knots))
        self.working, self.land = None, KnotLoss(problem, fit)
        if objective.has_exact_curvature:
            rows = SortedRows.of(problem.fixed, self.bend, *fit.working())
            if self.n_rows > len(
                self.bend.constraints.values
            ):  # tied rows have no order that a simulation could rely on
                rows = rows.compress(self.bend.constraints.values)
            self.working = LeastSquaresLoss(rows.coarsen(60, knots))
            if isinstance(objective, LeastSquares) or problem.nearly_quadratic:
                self.land = self.working
        self.least = self.land.losses(knots[None])[0]
        positions = np.flatnonzero(self.bend.movable(knots)).tolist()
        self.traces = {j: self._trace(j, one) for j, one in zip(positions, se, strict=True)}

    def _trace(self, j: int, se: float) -> Trace:
        land, room, knot = self.land, self.bend.constraints, self.knots[j]
        others, size = np.delete(self.knots, j), min(land.grid // 2, 30)
        neighbours = np.r_[-np.inf, -np.inf, self.knots, np.inf, np.inf]
        reach = land.places[(land.places > neighbours[j]) & (land.places < neighbours[j + 4])]

        def evaluate(places: Array) -> tuple[Array, Array, Array]:
            places = np.unique(room.snap(places[np.isfinite(places)]))
            sets = self._resettled(with_knot(others[None], places), places)
            losses = land.losses(sets)
            near = losses < self.least + _FAR * self.dispersion
            if self.bend.movable(others).any() and near.any():
                sets[near], losses[near] = polish(land, sets[near], held=places[near], rounds=3)
            return places, sets, np.maximum(losses - self.least, 0) / self.dispersion

        first = evaluate(np.r_[thin(reach, size), knot, knot + se * np.array([-5, -3, -1.5, 1.5, 3, 5])])
        inside = np.flatnonzero((first[2] < 10) | (first[0] == knot))
        ends = first[0][np.clip([inside[0] - 1, inside[-1] + 1], 0, len(first[0]) - 1)]
        places, sets, ratios = map(
            np.concatenate, zip(first, evaluate(np.linspace(ends[0], ends[1], size + 10)), strict=True)
        )
        order = np.unique(places, return_index=True)[1]
        order = order[np.isfinite(ratios[order])]
        return Trace(places[order], sets[order], ratios[order], self._inflation(j))

    def _resettled(self, sets: Array, held: Array) -> Array:
        """The sets with the held knot's neighbours each moved to its best place, where a scan can tell."""
        each = np.arange(len(sets))
        for side in (-1, 1) if self.land.scan and len(self.knots) > 1 else ():
            position = ((sets < held[:, None]).sum(axis=1) + side).clip(0, sets.shape[1] - 1)
            rest = sets[np.arange(sets.shape[1]) != position[:, None]].reshape(len(sets), -1)
            losses, places = self.land.insertions(rest)
            moved = np.sort(np.column_stack([rest, places[each, losses.argmin(axis=1)]]), axis=1)
            free = (sets[each, position] != held) & self.bend.movable(sets[each, position])
            sets = np.where((free & np.isfinite(losses.min(axis=1)))[:, None], moved, sets)
        return sets

    def _inflation(self, j: int) -> float:
        """By how much the likelihood ratio's 95% point exceeds that of a linear parameter, by simulation.

        Both statistics come from the same draws, so most of the simulation's noise cancels.
        """
        land = self.working
        if land is None or land.scan is None:
            return 1.0
        knots, movable = self.knots[None], self.bend.movable(self.knots)
        steps = land.term.derivatives(self.bend.splits(self.knots), np.ones_like(self.changes))
        held = steps[movable & (np.arange(len(movable)) != j)][None]
        others = np.delete(knots, j, axis=1)
        (without, left), (known, residual) = land.project(others, held), land.project(knots, held)
        linear = land.project(knots, steps[movable][None])[0]
        signal = (left - residual) / np.sqrt(self.dispersion)
        if dot(signal, signal) > 1e6:
            return 1.0
        rng = np.random.default_rng(0)
        noise = residualize(rng.standard_normal((_SIMULATIONS // 2, signal.shape[1])), land.rows.span)
        noise = residualize(np.vstack([noise, -noise]), without[0])
        gains = land.scan.gains(without, signal + noise, jump=False)[0]
        best = gains[:, ~self.bend.constraints.blocked(others, land.gaps.rank)[0]].max(axis=1, initial=0)
        on_known = dot(*[noise @ known[0].T] * 2)
        drops = np.array([best - dot(*[(signal + noise) @ known[0].T] * 2), dot(*[noise @ linear[0].T] * 2) - on_known])
        if np.isfinite(self.df):
            unseen = max(self.n_rows - signal.shape[1], 0)
            drops /= np.maximum(dot(noise, noise) - on_known + 2 * rng.gamma(unseen / 2, size=len(noise)) - drops, 1e-9)
        searched, ordinary = np.quantile(drops, np.linspace(0.92, 0.98, 7), axis=1).mean(axis=0)
        return float(np.clip(searched / ordinary, 1, 3)) if ordinary > 1e-9 else 1.0

    def cutoff(self, j: int, alpha: float) -> float:
        """A knot's cut-off. Its simulation treats the neighbours as regular, so it takes on some of their excess."""
        excess = [self.traces[i].inflation - 1 for i in (j - 1, j + 1) if i in self.traces]
        return (self.traces[j].inflation + _FROM_NEIGHBOUR * max(excess, default=0)) * critical(alpha, self.df) ** 2

    def knot_interval(self, j: int, alpha: float) -> tuple[float, float]:
        trace = self.traces[j]
        cutoff = self.cutoff(j, alpha)
        ends = [self.knots[j], *np.concatenate([t.sets[t.ratios <= cutoff, j] for t in self.traces.values()])]
        if self.bend.constraints.candidates is None:
            excess, places = np.sqrt(trace.ratios) - np.sqrt(cutoff), trace.sets[:, j]
            for i in np.flatnonzero((excess[:-1] <= 0) != (excess[1:] <= 0)):
                if (places[i : i + 2] == trace.places[i : i + 2]).all():
                    ends.append(places[i] + (places[i + 1] - places[i]) * excess[i] / (excess[i] - excess[i + 1]))
        return min(ends), max(ends)

    @cached_property
    def _fits(self) -> list[tuple[Trace, float, Array, Array]]:
        """Fits along the traces: ratio, parameters, and their covariance with the other knots free."""
        problem, fits = self.land.problem, []
        bend = replace(problem.terms[0], constraints=self.bend.constraints)
        for trace in self.traces.values():
            near = trace.ratios < 15
            for i in np.r_[thin(np.flatnonzero(near), 40), thin(np.flatnonzero(~near), 8)]:
                knots = trace.sets[i]
                design = problem.design([knots])
                fit = wider = problem.objective.fit(design, self.land.start)
                free = bend.movable(knots) & (knots != trace.places[i])
                if fit and free.any():
                    changes = bend.changes(fit.params[len(problem.fixed) :], len(knots))
                    steps = bend.derivatives(bend.splits(knots), changes)[free]
                    wider = problem.objective.fit(np.vstack([design, steps]), fit) or fit
                if fit and wider:
                    fits.append((trace, trace.ratios[i], fit.params, wider.cov[: len(design), : len(design)]))
        return fits

    def ranges(self, contrasts: Array, alpha: float) -> tuple[Array, Array, Array]:
        """The p-value and the interval of contrasts that do not depend on where the knots are."""
        ratios = np.array([ratio for _, ratio, _, _ in self._fits])[:, None]
        inflation = np.array([trace.inflation for trace, *_ in self._fits])[:, None]
        values = np.array([contrasts @ params for _, _, params, _ in self._fits])
        variances = self.dispersion * np.array([dot(contrasts @ cov, contrasts) for *_, cov in self._fits])
        variances[(variances == 0) & contrasts.any(axis=1)] = np.inf  # at these knots a group's slope is free
        room = inflation * critical(alpha, self.df) ** 2 - ratios
        margin = np.sqrt(np.where(room > 0, room, np.nan) * np.maximum(variances, 0))
        with np.errstate(divide="ignore", invalid="ignore"):  # a flat slope is 0 / 0
            pvalue = two_sided(np.sqrt(np.fmin.reduce((ratios + values**2 / variances) / inflation)), self.df)
        return pvalue, np.fmin.reduce(values - margin), np.fmax.reduce(values + margin)
