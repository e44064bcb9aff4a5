"""SeriesResults: a fit for each of many series."""

from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from copy import copy
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
lazy from matplotlib.axes import Axes
lazy from matplotlib.figure import Figure

from ..inference.estimate import USUAL_ALPHA
from ..messages import MOST_LISTED
from ..report.plots import draw_fits
from .curves import View
from .each import for_each
from .groups import Given
from .tables import stacked
from .wrapper import PiecewiseResults

# This many panels already make a figure 10 feet tall.
MAX_PANELS = 100
# A fit keeps what its first table has worked out, which doubles its size. More than these do not.
_MOST_KEPT = 1000


class SeriesResults(Mapping[Hashable, PiecewiseResults]):
    """What `find_knots` returns for a GroupBy. It maps each key to its `PiecewiseResults`.

    The tables take the arguments of a single fit's, and stack them, with the keys as columns.

    Attributes
    ----------
    failures : dict
        For each series that could not be fitted, the message that says why.

    Examples
    --------
    >>> import numpy as np, pandas as pd
    >>> df = pd.DataFrame({"x": np.tile(np.arange(20.0), 2), "site": np.repeat(["a", "b"], 20)})
    >>> df["y"] = abs(df.x - np.repeat([6, 12], 20)) + 0.1 * np.sin(df.x**2)
    >>> fits = find_knots("y ~ hinge(x, find=1)", df.groupby("site"))
    >>> fits.knot_table()[["site", "knot"]].round()
      site  knot
    0    a   6.0
    1    b  12.0
    >>> fits["b"].formula
    'y ~ hinge(x, [1...])'
    """

    def __init__(
        self,
        fits: Mapping[Hashable, PiecewiseResults],
        failures: Mapping[Hashable, str],
        names: Sequence[str],
    ) -> None:
        self._fits = dict(fits)
        self._names = list(names)
        self.failures = dict(failures)

    def __getitem__(self, key: Hashable) -> PiecewiseResults:
        if key in self.failures:
            raise KeyError(f"The series {key!r} could not be fitted: {self.failures[key]}")
        if key not in self._fits:
            raise KeyError(f"{key!r} is no series; use one of {list(self)[:MOST_LISTED]}.")
        return self._fits[key]

    def __iter__(self) -> Iterator[Hashable]:
        return iter(self._fits)

    def __len__(self) -> int:
        return len(self._fits)

    def __repr__(self) -> str:
        by = ", ".join(map(str, self._names))
        return f"<SeriesResults: {len(self)} series by {by}, and {len(self.failures)} failures>"

    def _parts(self, key: Any) -> tuple[Hashable, ...]:
        return key if len(self._names) > 1 else (key,)

    def _stack(self, table: Callable[[PiecewiseResults], pd.DataFrame]) -> pd.DataFrame:
        def without_keeping(res: PiecewiseResults) -> pd.DataFrame:
            return table(res._with(res._lines, copy(res._uncertainty)))

        job = table if len(self) <= _MOST_KEPT else without_keeping
        frames = for_each(self._fits, job, "Making tables").made
        whole = stacked(list(frames.values()))
        names = [f"{name}_" if name in whole else name for name in self._names]
        keys = pd.DataFrame(map(self._parts, frames), columns=names)
        repeated = keys.iloc[np.repeat(np.arange(len(keys)), list(map(len, frames.values())))]
        return pd.concat([repeated.reset_index(drop=True), whole], axis=1)

    def segments(self, *args: Any, **kwargs: Any) -> pd.DataFrame:
        """Every series' `PiecewiseResults.segments`."""
        return self._stack(lambda res: res.segments(*args, **kwargs))

    def knot_table(self, *args: Any, **kwargs: Any) -> pd.DataFrame:
        """Every series' `PiecewiseResults.knot_table`."""
        return self._stack(lambda res: res.knot_table(*args, **kwargs))

    def effect(self, *args: Any, **kwargs: Any) -> pd.DataFrame:
        """Every series' `PiecewiseResults.effect`."""
        return self._stack(lambda res: res.effect(*args, **kwargs))

    def percent_change(self, *args: Any, **kwargs: Any) -> pd.DataFrame:
        """Every series' `PiecewiseResults.percent_change`."""
        return self._stack(lambda res: res.percent_change(*args, **kwargs))

    def average_percent_change(self, *args: Any, **kwargs: Any) -> pd.DataFrame:
        """Every series' `PiecewiseResults.average_percent_change`."""

        def as_rows(res: PiecewiseResults) -> pd.DataFrame:
            average = res.average_percent_change(*args, **kwargs)
            return average if isinstance(average, pd.DataFrame) else pd.DataFrame([dict(average)])

        return self._stack(as_rows)

    @property
    def selection(self) -> pd.DataFrame:
        """Every series' `PiecewiseResults.selection`, with ``n_knots`` as a column."""
        return self._stack(lambda res: pd.DataFrame(res.selection).reset_index())

    def plot(
        self,
        ax: Axes | None = None,
        *,
        keys: Sequence[Hashable] | None = None,
        alpha: float = USUAL_ALPHA,
        given: Given = None,
        counterfactual: bool | None = None,
        baseline: int | None = None,
        reference: object = None,
        exp: bool = False,
    ) -> Figure:
        """Draw a panel for each series, or for those with these `keys`, up to 100.

        The other arguments are those of `PiecewiseResults.plot`, with one axes for each panel.
        """
        fits = self._fits if keys is None else {key: self[key] for key in keys}
        if not 0 < len(fits) <= MAX_PANELS:
            raise ValueError(
                f"A figure takes 1 to {MAX_PANELS} series, not {len(fits)}; choose some, as in "
                "plot(keys=list(fits)[:12])."
            )
        view = View(counterfactual, baseline, reference, exp)
        drawn = for_each(fits, lambda res: res._panels(alpha, given, view), "Drawing").made
        panels = [
            replace(panel, title=", ".join(map(str, self._parts(key))))
            for key, own in drawn.items()
            for panel in own
        ]
        return draw_fits(panels, ax)
