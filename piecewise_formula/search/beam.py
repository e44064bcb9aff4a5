"""Several knots: keep a few good sets, grow them, and exchange their knots until nothing gains."""

import itertools
from typing import NamedTuple

import numpy as np

from ..arrays import Array, thin
from .landscape import Landscape, LeastSquaresLandscape, with_knot
from .polish import TOLERANCE, polish


class Beam(NamedTuple):
    """Knot sets with their losses, best first."""

    sets: Array
    losses: Array


class Climber:
    """The moves of the search on one landscape. `width` is how many sets it keeps."""

    def __init__(self, land: Landscape, width: int, seeds: int) -> None:
        self.land, self.width, self.seeds = land, width, seeds
        self._tried: set[bytes] = set()

    def _keys(self, sets: Array, move: bytes) -> list[bytes]:
        """Sets whose knots share the same gaps and values count as one."""
        values = self.land.values
        if self.land.bend.room.spots is None:
            sets = np.searchsorted(values, sets) + np.searchsorted(values, sets, "right")
        return [move + one.tobytes() for one in sets]

    def _untried(self, sets: Array, move: bytes) -> list[int]:
        fresh = {
            key: i for i, key in reversed(list(enumerate(self._keys(sets, move)))) if key not in self._tried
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
        sets = self.best(*beams, most=3 * self.width).sets
        sets = sets[self._untried(sets, b"polish")[: self.width]]
        return self.best(Beam(*polish(self.land, sets, to_beat))) if len(sets) else Beam(sets, np.empty(0))

    def add_one(self, bases: Array, each: int) -> Beam:
        """The `each` best local optima for one more knot, for every base."""
        if not len(bases):
            return Beam(np.empty((0, bases.shape[1] + 1)), np.empty(0))
        losses, places = self.land.insertions(bases)
        base, gap = dips(losses, each)
        return Beam(np.sort(np.column_stack([bases[base], places[base, gap]]), axis=1), losses[base, gap])

    def add_two(self, bases: Array) -> Beam:
        """Pairs that help only together: one knot on each seed, and the other at its best."""
        bases = bases[self._untried(bases, b"two")]
        found = [Beam(np.empty((0, bases.shape[1] + 2)), np.empty(0))]
        for base in bases:
            seeded = with_knot(base[None], self._seeds(base))
            seeded = seeded[self.land.bend.room.allows(seeded)]
            if len(seeded):
                losses, places = self.land.insertions(seeded, self.seeds)
                each, gap = np.arange(len(seeded)), losses.argmin(axis=1)
                sets, losses = (
                    np.sort(np.column_stack([seeded, places[each, gap]]), axis=1),
                    losses[each, gap],
                )
                kept = dips(losses[None], self.width)[1] if len(self.land.places) <= 4 * self.seeds else each
                found.append(Beam(sets[kept], losses[kept]))
        return self.best(*found, most=2 * self.width)

    def _seeds(self, base: Array) -> Array:
        """An even grid, or where that would be too coarse, the places where the line most wants to break."""
        land = self.land
        if len(land.places) <= 4 * self.seeds or not (isinstance(land, LeastSquaresLandscape) and land.scan):
            return thin(land.places, self.seeds)
        gap = dips(land.scanned(base[None], jump=True)[1], self.seeds)[1]
        return np.unique(land.gaps.low[(gap - land.bend.room.size // 2).clip(min=0)])

    def without(self, sets: Array, count: int) -> Array:
        """The sets less `count` of their searched knots: any, or neighbours if there are many."""
        fewer = []
        for one in sets:
            movable = np.flatnonzero(self.land.bend.movable(one))
            drops = [
                d for d in itertools.combinations(movable, count) if len(movable) <= 5 or d[-1] - d[0] < count
            ]
            fewer += [np.delete(one, drop) for drop in drops]
        return np.array(fewer).reshape(len(fewer), max(sets.shape[1] - count, 0))

    def grow(self, beams: list[Beam]) -> Beam:
        """The beam for one knot more than the last of these."""
        found = []
        if len(beams) != 2 or not self.land.scan:  # or else the pairs include these
            found.append(self.add_one(beams[-1].sets, self.width if len(beams) == 1 else 3))
        if len(beams) > 1 and self.seeds:
            found.append(self.add_two(beams[-2].sets[:2]))
        return self.best(*found) if len(beams) == 1 and self.land.scan else self.polished(*found)

    def improve(self, beam: Beam) -> Beam:
        for _ in range(30 if len(beam.sets) else 0):
            bases = self.without(beam.sets[: max(1, self.width // 2)], 1)
            found = [self.add_one(bases[self._untried(bases, b"one")], 2)]
            if self.seeds and len(pairs := self.without(beam.sets[:1], 2)):
                found.append(self.add_two(pairs))
            before, beam = beam.losses[0], self.best(beam, self.polished(*found, to_beat=beam.losses[0]))
            if beam.losses[0] >= before - TOLERANCE * abs(before):
                break
        return beam


def dips(losses: Array, most: int) -> tuple[Array, Array]:
    """The row and column of each row's lowest few local minima."""
    dip = np.isfinite(losses)
    dip[:, 1:] &= losses[:, 1:] < losses[:, :-1]
    dip[:, :-1] &= losses[:, :-1] <= losses[:, 1:]
    row, column = np.nonzero(dip)
    if len(losses) == 1:
        return row[:most], column[np.argsort(losses[0, column], kind="stable")[:most]]
    order = np.lexsort((losses[row, column], row))
    row, column = row[order], column[order]
    kept = np.arange(len(row)) - np.searchsorted(row, row) < most
    return row[kept], column[kept]
