"""Effects summed over the fitted rows, as contrasts: cases averted, or a ratio of totals."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial, reduce
from operator import add
from typing import NamedTuple

import numpy as np

from ..arrays import Array
from ..inference.contrasts import Contrasts, Function
from .quantities import Quantities, at_values
from .scales import ResponseScale

# Means in one batch of fits, which is about 8 MB.
_BATCH = 1_000_000


class _Total(NamedTuple):
    """Sums of means, the contrasts that change as they do near the fit, and the sums in any fit."""

    values: Array
    tangents: Contrasts
    in_fits: list[Function]

    def __add__(self, other: _Total) -> _Total:  # type: ignore[override]
        return _Total(
            self.values + other.values, self.tangents + other.tangents, self.in_fits + other.in_fits
        )


class Cumulative:
    """The `fitted` and the `counterfactual` total of each group's rows, up to each x.

    Each x has its baseline segment in `before`, and the rows count from that segment's end. With
    `leeway` for a knot, they also count where it might truly lie, as they add nothing to a
    difference until it does.
    """

    def __init__(self, quantities: Quantities, x: Array, before: Array, leeway: Array) -> None:
        self.quantities = quantities
        self.line = line = quantities.line
        self.scale = ResponseScale.of(line.fit, "cumulative=True")
        self._x = x
        self._before = before
        self._leeway = np.append(leeway, False)
        self._values = {
            factor: line.fit.values(factor)[line.rows] for factor in [*line.still, *line.moving]
        }
        self._cells = line.cells(line.moderators, len(line.x))
        parts = [
            self._totals(group, baseline)
            for group in range(len(quantities.groups))
            for baseline in np.unique(before)
        ]
        self.fitted, self.counterfactual = (reduce(add, each) for each in zip(*parts, strict=True))

    def difference(self) -> Contrasts:
        """The fitted total less the counterfactual one, on a scale that is linear."""
        return self.fitted.tangents - self.counterfactual.tangents

    def logs(self) -> list[Contrasts]:
        """The logarithms of both totals, near the fit. An empty total counts as 1."""
        logs = []
        for values, tangents, in_fits in (self.fitted, self.counterfactual):
            if (values < 0).any():
                raise ValueError(
                    "A total is negative, so the totals have no ratio; leave exp=True out."
                )
            values = np.where(values > 0, values, 1)
            relative = tangents.times(1 / values)
            constants = np.log(values) - relative.rows @ self.line.fit.params
            linear = replace(relative, constants=constants)
            logs.append(replace(linear, remainders=[partial(_remainder, linear, in_fits)]))
        return logs

    def _rows(self, group: int, baseline: int) -> Array:
        """The group's rows that follow the baseline, in order of x."""
        line = self.line
        counted = line.basis.segment_of(line.x) > baseline
        if self._leeway[baseline]:  # the first half may belong to the segment before
            counted |= line.x > (
                line.edges[baseline : baseline + 2].mean() if baseline else -np.inf
            )
        counted &= (self._cells == self.quantities.groups.cells[group]) & (line.x <= self._x.max())
        rows = np.flatnonzero(counted)
        return rows[np.argsort(line.x[rows], kind="stable")]

    def _totals(self, group: int, baseline: int) -> tuple[_Total, _Total]:
        """One group's totals at the x that have this baseline, with zeros for all the others."""
        line = self.line
        fit = line.fit
        rows = self._rows(group, baseline)
        stops = np.zeros((len(self.quantities.groups), len(self._x)), int)
        stops[group] = line.x[rows].searchsorted(self._x, "right") * (self._before == baseline)
        offset = np.broadcast_to(fit.adapter.offset, len(fit.exog))[line.rows][rows]
        sizes = fit.adapter.row_sizes[line.rows][rows]
        starts = np.union1d(0, stops)
        starts = starts[starts < len(rows)]

        def running_sums(by_row: Array) -> Array:
            none = np.zeros((*by_row.shape[:-1], 1))
            pieces = np.add.reduceat(by_row, starts, axis=-1)
            sums = np.concatenate([none, pieces], axis=-1).cumsum(axis=-1)
            return sums[..., starts.searchsorted(stops.ravel())]

        def total(predictors: Contrasts) -> _Total:
            predictor = predictors.rows @ fit.params + offset
            tangents = predictors.times(sizes * self.scale.derivative(predictor))
            means = sizes * self.scale.mean(predictor)

            def in_fits(knots: Sequence[Array], params: Array) -> Array:
                sums = []
                for some in np.array_split(
                    np.arange(len(params)), min(1 + len(params) * len(rows) // _BATCH, len(params))
                ):
                    at = predictors.values_at([sets[some] for sets in knots], params[some])
                    sums.append(running_sums(sizes * self.scale.mean(at + offset)))
                return np.concatenate(sums)

            return _Total(running_sums(means), tangents.combined(running_sums), [in_fits])

        values = {factor: value[rows] for factor, value in self._values.items()}
        extended = {factor: line.own_segments(factor)[baseline] for factor in line.terms}
        searched = self.quantities.searched
        return (
            total(at_values(fit.design, values, searched)),
            total(at_values(fit.design, values, searched, extended)),
        )


def _remainder(
    linear: Contrasts, in_fits: list[Function], knots: Sequence[Array], params: Array
) -> Array:
    """The logarithms of some totals, less their linear part. It is 0 where there is none."""
    with np.errstate(all="ignore"):
        logs = np.log(sum(total(knots, params) for total in in_fits))
    return np.where(np.isfinite(logs), logs - linear.values_at(knots, params), 0)
