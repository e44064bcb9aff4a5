"""Several knots: keep a few good sets, grow them, and exchange their knots until nothing gains."""

import itertools
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from ..arrays import Array, thin
from .loss import KnotLoss, LeastSquaresLoss, with_knot
from .pairs import inner_pairs
from .polish import ROUNDS, TOLERANCE, polish

# How many places to either side two neighbours are shifted in search of a shallow minimum.
_NUDGES = np.array([-9, -6, -4, -3, -2, -1, 0, 1, 2, 3, 5, 8])
# With more values, neighbouring minima differ by next to nothing.
_DENSE_VALUES = 5000
# Up to this many knots, the pair moves reach every basin.
_FEW_KNOTS = 3
# A polish seldom gains more than this likelihood ratio.
_POLISH_GAIN = 12
# Seeds where the line most wants to jump, and even seeds for a triple.
_JUMP_SEEDS = 8
_TRIPLE_SEEDS = 30
# Up to this many knots any pair is exchanged, and beyond it only neighbours.
_ANY_PAIR_KNOTS = 5
# Exchanges settle in a few rounds. This only ends a slow drift.
_MAX_ROUNDS = 30
# A count this far above the least BIC has no support.
_BIC_MARGIN = 10


class Beam(NamedTuple):
    """Knot sets with their losses, best first."""

    sets: Array
    losses: Array


@dataclass
class Climber:
    """The moves of the search on one loss.

    It keeps `width` sets, and starts pairs from `n_seeds` places. With few `rounds` of polish, it
    leaves the last digits to another.
    """

    loss: KnotLoss
    width: int
    n_seeds: int
    rounds: int = ROUNDS
    _tried: set[bytes] = field(default_factory=set)

    @property
    def rough(self) -> bool:
        return self.rounds < ROUNDS

    @property
    def _scanner(self) -> LeastSquaresLoss | None:
        """The loss, if it can scan every gap at once."""
        return self.loss if isinstance(self.loss, LeastSquaresLoss) and self.loss.scan else None

    def _keys(self, sets: Array, move: bytes) -> list[bytes]:
        """Sets whose knots share the same gaps and values count as one."""
        values = self.loss.values
        if self.loss.term.constraints.candidates is None:
            sets = np.searchsorted(values, sets) + np.searchsorted(values, sets, "right")
        return [move + one.tobytes() for one in sets]

    def _untried(self, sets: Array, move: bytes) -> list[int]:
        fresh = {
            key: i
            for i, key in reversed(list(enumerate(self._keys(sets, move))))
            if key not in self._tried
        }
        self._tried.update(fresh)
        return sorted(fresh.values())

    def best(self, *beams: Beam, most: int | None = None) -> Beam:
        sets, losses = (
            np.vstack([beam.sets for beam in beams]),
            np.concatenate([beam.losses for beam in beams]),
        )
        order = np.argsort(losses, kind="stable")[: np.isfinite(losses).sum()]
        firsts = dict(zip(self._keys(sets[order[::-1]], b""), order[::-1], strict=True))
        kept = np.array(sorted(firsts.values(), key=losses.__getitem__)[: most or self.width], int)
        return Beam(sets[kept], losses[kept])

    def polished(self, *beams: Beam, to_beat: float = np.inf) -> Beam:
        sets, losses = self.best(*beams, most=3 * self.width)
        if self._scanner and sets.shape[1] <= _FEW_KNOTS:
            # A set that is far behind is not worth a polish.
            sets = sets[losses <= to_beat * (1 + _POLISH_GAIN / len(self.loss.term.order))]
        sets = sets[self._untried(sets, b"polish")[: self.width]]
        if not len(sets):
            return Beam(sets, np.empty(0))
        return self.best(Beam(*polish(self.loss, sets, to_beat, rounds=self.rounds)))

    def add_one(self, bases: Array, each: int) -> Beam:
        """The `each` best local optima for one more knot, for every base."""
        if not len(bases):
            return Beam(np.empty((0, bases.shape[1] + 1)), np.empty(0))
        losses, places = self.loss.insertions(bases)
        base, gap = local_minima(losses, each)
        return Beam(
            np.sort(np.column_stack([bases[base], places[base, gap]]), axis=1), losses[base, gap]
        )

    def _paired(self, seeded: Array) -> list[Beam]:
        """The local minima among sets whose newest knot runs along x, each with one more."""
        seeded = seeded[self.loss.term.constraints.allows(seeded)]
        if not len(seeded):
            return []
        losses, places = self.loss.insertions(seeded, self.n_seeds)
        gap = losses.argmin(axis=1)
        kept = local_minima(losses.min(axis=1)[None], 3 * self.width)[1]
        sets = np.column_stack([seeded[kept], places[kept, gap[kept]]])
        return [Beam(np.sort(sets, axis=1), losses[kept, gap[kept]])]

    def add_two(self, bases: Array) -> list[Beam]:
        """Pairs that help only together: one knot on each seed, and the other at its best.

        The seeds are an even grid and, if that skips any, places where the line wants to jump.
        """
        loss, bases = self.loss, bases[self._untried(bases, b"two") if self.n_seeds else []]
        if not len(bases):
            return []
        grid = thin(loss.places, self.n_seeds)
        seeds = [grid] * len(bases)
        if len(grid) < len(loss.places) and self._scanner:
            base, gap = local_minima(self._scanner.scanned(bases, jump=True)[1], _JUMP_SEEDS)
            before = loss.gaps.low[
                (gap[:, None] - loss.term.constraints.min_size // 2 + [0, 1]).clip(
                    0, len(loss.gaps.low) - 1
                )
            ]
            seeds = [np.union1d(grid, before[base == i]) for i in range(len(bases))]
        found = self._paired(
            np.vstack([with_knot(one[None], some) for one, some in zip(bases, seeds, strict=True)])
        )
        if len(grid) == len(loss.places):  # only pairs inside gaps are left
            found += self._inner_pairs(bases[0], np.arange(len(loss.gaps.low)))
        return found

    def _inner_pairs(self, base: Array, among: Array) -> list[Beam]:
        loss = self._scanner
        if not loss or loss.term.constraints.candidates is not None:
            return []
        return [self.best(Beam(*inner_pairs(loss, base, among)), most=1)]

    def add_three(self, base: Array) -> list[Beam]:
        """One knot on each seed, and two close ones that act as the best jump."""
        loss, constraints = self._scanner, self.loss.term.constraints
        if not loss or loss.term.basis.jump:
            return []
        seeded = with_knot(base[None], thin(loss.places, min(self.n_seeds, _TRIPLE_SEEDS)))
        losses = loss.scanned(seeded, jump=True)[1]
        kept = np.argsort(losses.min(axis=1))[: self.width // 2]
        gap, margin = losses[kept].argmin(axis=1), (constraints.min_size - 1) // 2
        pair = (
            loss.gaps.low.take(gap - margin, mode="clip"),
            loss.gaps.high.take(gap + margin, mode="clip"),
        )
        sets = np.sort(np.column_stack([seeded[kept], *pair]), axis=1)
        return [Beam(sets, np.where(constraints.allows(sets), losses[kept, gap], np.inf))]

    def nudge(self, knots: Array) -> list[Beam]:
        """Shallow optima hide close by, where two neighbours must shift together."""
        loss, movable = self.loss, np.flatnonzero(self.loss.term.movable(knots))
        useful = (
            self._scanner
            and not self.rough
            and len(movable) > 1
            and self.n_seeds < len(loss.places)
        )
        if not useful or not self._untried(knots[None], b"nudge"):
            return []
        near = (np.searchsorted(loss.places, knots)[:, None] + _NUDGES).clip(
            0, len(loss.places) - 1
        )
        pairs = [list(pair) for pair in itertools.pairwise(movable)]
        found = self._paired(
            np.vstack(
                [with_knot(np.delete(knots, p)[None], loss.places[near[p[0]]]) for p in pairs]
            )
        )
        if len(movable) == 2 and len(loss.term.constraints.values) < _DENSE_VALUES:
            among = np.unique(
                (near[movable, :1] + np.arange(2, 15)).clip(max=len(loss.gaps.low) - 1)
            )
            found += self._inner_pairs(np.delete(knots, movable), among)
        return found

    def without(self, sets: Array, count: int) -> Array:
        """The sets less `count` of their searched knots: any, or neighbours if there are many."""
        fewer = []
        for one in sets:
            movable = np.flatnonzero(self.loss.term.movable(one))
            drops = [
                d
                for d in itertools.combinations(movable, count)
                if len(movable) <= _ANY_PAIR_KNOTS or d[-1] - d[0] < count
            ]
            fewer += [np.delete(one, drop) for drop in drops]
        return np.array(fewer).reshape(len(fewer), max(sets.shape[1] - count, 0))

    def grow(self, beams: list[Beam]) -> Beam:
        """The beam for one knot more than the last of these."""
        found = []
        if len(beams) != 2 or not self.loss.scan:  # or else the pairs include these
            found.append(self.add_one(beams[-1].sets, self.width if len(beams) == 1 else 3))
        if len(beams) > 1:
            found += self.add_two(beams[-2].sets[: max(1, self.width // 6)])
        if len(beams) > 2 and self.n_seeds and not self.rough:
            found += self.add_three(beams[-3].sets[0])
        if not found:
            return self.add_one(beams[-1].sets[:0], 1)
        return self.best(*found) if len(beams) == 1 and self._scanner else self.polished(*found)

    def exhaustive(self, count: int) -> bool:
        """Whether growing to this many knots tries everything."""
        return bool(self._scanner) and (
            count == 1 or (count == 2 and self.n_seeds >= len(self.loss.places))
        )

    def improve(self, beam: Beam) -> Beam:
        for _ in range(_MAX_ROUNDS if len(beam.sets) else 0):
            bases = self.without(beam.sets[: max(1, self.width // 2)], 1)
            found = [self.add_one(bases[self._untried(bases, b"one")], 2)]
            found += self.add_two(self.without(beam.sets[:1], 2)) + self.nudge(beam.sets[0])
            before, beam = (
                beam.losses[0],
                self.best(beam, self.polished(*found, to_beat=beam.losses[0])),
            )
            if beam.losses[0] >= before - abs(before) * (
                0.5 / len(self.loss.term.order) if self.rough else TOLERANCE
            ):
                break
        return beam


def overfitted(beams: list[Beam], dispersion: float, n_rows: float) -> bool:
    """Whether BIC has long since passed its best count, so that a quick search will do."""
    losses = np.array([beam.losses[0] for beam in beams])
    criteria = losses + 3 * np.log(n_rows) * dispersion * np.arange(len(beams))
    return len(beams) > 3 and criteria[-1] > criteria.min() + _BIC_MARGIN * dispersion


def local_minima(losses: Array, most: int) -> tuple[Array, Array]:
    """The row and column of each row's lowest few local minima."""
    is_minimum = np.isfinite(losses)
    is_minimum[:, 1:] &= losses[:, 1:] < losses[:, :-1]
    is_minimum[:, :-1] &= losses[:, :-1] <= losses[:, 1:]
    row, column = np.nonzero(is_minimum)
    if len(losses) == 1:
        return row[:most], column[np.argsort(losses[0, column], kind="stable")[:most]]
    order = np.lexsort((losses[row, column], row))
    row, column = row[order], column[order]
    kept = np.arange(len(row)) - np.searchsorted(row, row) < most
    return row[kept], column[kept]
