"""Who is at risk of each event, and running sums over them.

A *slot* is one distinct event time in one stratum. Slots are ordered by stratum and then by time,
so each row is at risk in one unbroken run of them.
"""

from dataclasses import dataclass

import numpy as np
import scipy

from ..arrays import Array, SparseArray, group_sums


@dataclass(frozen=True, eq=False)
class RiskSets:
    """Who is at risk of each event.

    Row i is at risk in the slots from `first[i]` up to, but not in, `stop[i]`. `events` holds the
    rows that end in an event, and `slots` their slots. `tied_share` is Efron's correction: the
    share of the tied events that have already left when each one happens.
    """

    strata: Array
    first: Array
    stop: Array
    events: Array
    slots: Array
    tied_share: Array
    changes: SparseArray

    @classmethod
    def of(cls, time: Array, status: Array, entry: Array, strata: Array, efron: bool) -> RiskSets:
        """From each row's times, and its stratum as a number from 0."""
        times = np.union1d(time, entry)
        exits = strata * len(times) + np.searchsorted(times, time)
        entries = strata * len(times) + np.searchsorted(times, entry)
        events = np.flatnonzero(status)
        events = events[np.argsort(exits[events], kind="stable")]
        keys, starts, slots, sizes = np.unique(
            exits[events], return_index=True, return_inverse=True, return_counts=True
        )
        first = np.searchsorted(keys, entries)
        stop = np.searchsorted(keys, exits, "right")
        tied_share = efron * (np.arange(len(events)) - starts[slots]) / sizes[slots]
        rows = np.arange(len(time))
        changes = scipy.sparse.csr_array(
            (np.repeat([1.0, -1.0], len(rows)), (np.r_[stop, first], np.r_[rows, rows])),
            shape=(len(keys) + 1, len(rows)),
        )
        return cls(strata, first, stop, events, slots, tied_share, changes)

    def on_rows(self, rows: Array) -> RiskSets:
        """Those of some whole strata. Slots serve as times."""
        strata = np.unique(self.strata[rows], return_inverse=True)[1]
        status = np.isin(rows, self.events)
        efron = bool(self.tied_share.any())
        return self.of(self.stop[rows], status, self.first[rows] + 1, strata, efron)

    def totals(self, columns: Array) -> Array:
        """The columns summed over the risk set of each event, shaped (columns, events)."""
        # Summing back from the last time adds small risk sets first, which keeps their digits.
        at_risk = np.cumsum((self.changes @ columns.T)[:0:-1], axis=0)[::-1].T[:, self.slots]
        if not self.tied_share.any():
            return at_risk
        tied = group_sums(columns[:, self.events], self.slots)[:, self.slots]
        return at_risk - self.tied_share * tied

    def exposures(self, increments: Array) -> Array:
        """Increments (columns, events), summed for each row over the events while at risk."""
        running = np.cumsum(group_sums(increments, self.slots), axis=1)
        running = np.hstack([np.zeros((len(running), 1)), running])
        exposures = running[:, self.stop] - running[:, self.first]
        if self.tied_share.any():
            missed = group_sums(increments * self.tied_share, self.slots)
            exposures[:, self.events] -= missed[:, self.slots]
        return exposures
