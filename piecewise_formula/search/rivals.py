"""The best few sets of one count, as a search goes on."""

import numpy as np

from ..arrays import Array
from .constraints import KnotConstraints
from .polish import TOLERANCE


class Rivals:
    """Sets and their losses, best first. Sets whose knots share their gaps count as one."""

    def __init__(self, constraints: KnotConstraints, n_knots: int) -> None:
        self.constraints = constraints
        self.sets = np.empty((0, n_knots))
        self.losses = np.empty(0)
        self._tried: set[bytes] = set()

    @property
    def least(self) -> float:
        """The lowest loss, which is infinite until there is a set."""
        return float(self.losses.min(initial=np.inf))

    def within(self, margin: float, most: int) -> Array:
        """The best sets, up to this margin above the lowest loss."""
        return self.sets[self.losses <= self.least + margin][:most]

    def add(self, sets: Array, losses: Array) -> bool:
        """Take in more sets, and say whether one of them is clearly the best so far."""
        least = self.least
        sets = np.vstack([self.sets, sets])
        losses = np.append(self.losses, losses)
        order = np.argsort(losses, kind="stable")[: np.isfinite(losses).sum()]
        best_of_kind: dict[bytes, int] = {}
        for key, index in zip(self._keys(sets[order]), order, strict=True):
            best_of_kind.setdefault(key, index)
        kept = list(best_of_kind.values())
        self.sets = sets[kept]
        self.losses = losses[kept]
        self._tried.update(best_of_kind)
        return bool(kept) and self.least + TOLERANCE * abs(self.least) < least

    def clear(self) -> None:
        """Forget the sets, since their losses no longer compare, but not that they were tried."""
        self.sets = self.sets[:0]
        self.losses = self.losses[:0]

    def untried(self, sets: Array, most: int) -> Array:
        """The first few of these sets that are new. From now on they count as tried."""
        fresh: list[int] = []
        for index, key in enumerate(self._keys(sets)):
            if key not in self._tried and len(fresh) < most:
                self._tried.add(key)
                fresh.append(index)
        return sets[fresh]

    def _keys(self, sets: Array) -> list[bytes]:
        """For each set, which gap or value each knot is in, or else which candidate it is on."""
        values = self.constraints.values
        if self.constraints.candidates is None:
            sets = values.searchsorted(sets) + values.searchsorted(sets, "right")
        return [one.tobytes() for one in sets]
