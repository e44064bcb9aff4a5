"""A pandas GroupBy, as one frame with a number for each row's series."""

from collections.abc import Hashable
from typing import NamedTuple

import numpy as np
import pandas as pd
from pandas.core.groupby import DataFrameGroupBy, SeriesGroupBy

from ..arrays import Array

GROUPED = (DataFrameGroupBy, SeriesGroupBy)


class Split(NamedTuple):
    """The series have these `keys`, with a part for each of the `names`. A row in none has -1."""

    frame: pd.DataFrame
    names: list[str]
    keys: list[Hashable]
    numbers: Array

    @classmethod
    def of(cls, grouped: DataFrameGroupBy) -> Split:
        sizes = grouped.size()
        if isinstance(sizes, pd.DataFrame):  # as_index=False
            sizes = sizes.set_index(list(sizes.columns[:-1])).iloc[:, 0]
        index = sizes.index[sizes > 0]
        if not len(index):
            raise ValueError("The data hold no series; check the columns that they are grouped by.")
        names = [f"series{i or ''}" if name is None else name for i, name in enumerate(index.names)]
        numbers = pd.factorize(grouped.ngroup(), sort=True)[0]
        return cls(pd.DataFrame(grouped.obj), names, index.tolist(), numbers)

    def rows(self, among: Array) -> list[Array]:
        """For each series, where its rows are among some of the frame's."""
        numbers = self.numbers[among]
        order = np.argsort(numbers, kind="stable")
        return np.split(order, numbers[order].searchsorted(np.arange(len(self.keys))))[1:]
