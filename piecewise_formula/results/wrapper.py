"""PiecewiseResults: the public face of a fit."""

import pickle
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from ..host import pickling
from ..host.build import written_formula
from ..host.fit import HostFit
from ..host.formula import read_code
from ..host.lines import Line
from ..host.models import repeats
from ..host.reading import find_lines
from ..inference.bootstrap import collect
from ..inference.estimate import TestResult
from ..messages import check_alpha, check_count
from ..report.plots import draw_fits, draw_profiles
from ..report.summary import Summary
from .curves import fit_panel, profile_panels
from .doubts import warn_of_repeated_x
from .known import Known
from .searched import Search, Searched
from .tables import Tables
from .wording import Equations, equations, summarize

Given = Mapping[str, Any] | None
MAX_RESAMPLES = 100_000


class PiecewiseResults:
    """The segments of a fitted statsmodels formula model that has a `hinge` or `segment` term.

    It changes nothing in the fit. Errors, intervals and p-values follow the fit's own covariance and
    its choice of t or z; for GLMs they are on the link scale. With several piecewise terms,
    ``res["x"]`` is the view of one, and the tables stack them under a ``term`` column.

    Parameters
    ----------
    fit
        The result of ``smf.ols(...).fit()``, or of any other model with one linear predictor.

    Examples
    --------
    The members' examples use these names too.

    >>> import numpy as np, pandas as pd, statsmodels.formula.api as smf
    >>> from piecewise_formula import PiecewiseResults, find_knots, smooth
    >>> df = pd.DataFrame({"x": np.arange(1.0, 101)})
    >>> df["y"] = 10 + df.x - 1.2 * (df.x - 30).clip(0) + np.sin(df.x**2)
    >>> res = PiecewiseResults(smf.ols("y ~ hinge(x, 30)", df).fit())
    >>> res.segments().slope.round(1).tolist()
    [1.0, -0.2]
    """

    def __init__(self, fit: Any) -> None:
        host = HostFit.of(fit)
        self._lines = find_lines(host)
        self._inference = Known(host, self._lines)
        for line in self._lines:
            warn_of_repeated_x(host, line)

    @classmethod
    def _after_search(cls, fit: Any, search: Search) -> tuple["PiecewiseResults", Searched]:
        results = cls(fit)
        results._inference = searched = Searched(results._inference.fit, results._lines, search)
        return results, searched

    def _with(self, **changes: Any) -> "PiecewiseResults":
        other = object.__new__(type(self))
        vars(other).update(vars(self), **changes)
        return other

    def __getitem__(self, name: str) -> "PiecewiseResults":
        lines = [line for line in self._lines if line.name == name]
        lines = lines or [
            line for line in self._lines if name in read_code(next(iter(line.terms)).code.argument).variables
        ]
        if len(lines) != 1:
            raise KeyError(
                f"{name!r} does not name one piecewise term; use one of {[line.name for line in self._lines]}."
            )
        return self._with(_lines=lines)

    def __getstate__(self) -> bytes:
        return pickling.dumps(vars(self), self.results.model)

    def __setstate__(self, state: bytes) -> None:
        vars(self).update(pickle.loads(state))

    def __repr__(self) -> str:
        return f"<PiecewiseResults: {self.formula}>"

    def _repr_html_(self) -> str:
        return self.summary().as_html()

    @property
    def results(self) -> Any:
        """The statsmodels fit. After a search, it treats the knots as known.

        Examples
        --------
        >>> res.results.nobs
        100.0
        """
        return self._inference.fit.results

    @property
    def knots(self) -> Any:
        """The sorted knots: an array, or an index of times. With several terms, a dict by variable.

        Examples
        --------
        >>> res.knots
        array([30.])
        """
        knots = {line.name: line.axis.labels(line.basis.knots) for line in self._lines}
        return knots if len(knots) > 1 else knots.popitem()[1]

    @property
    def formula(self) -> str:
        """The formula with its knots written out. It refits the same model, and is its lasting form.

        Examples
        --------
        >>> PiecewiseResults(smf.ols("y ~ hinge(x, n_knots=2)", df).fit()).formula
        'y ~ hinge(x, [34, 67])'
        """
        terms = {factor: term for line in self._inference.lines for factor, term in line.terms.items()}
        return written_formula(self.results.model.formula, terms)

    @property
    def df_resid(self) -> float:
        """The fit's residual degrees of freedom, less one per estimated knot.

        Examples
        --------
        >>> res.df_resid, find_knots("y ~ hinge(x, find=1)", df).df_resid
        (97.0, 96.0)
        """
        return self._inference.fit.figure("df_resid") - self._inference.n_found

    @property
    def aic(self) -> float:
        """The fit's AIC, with one more parameter per estimated knot; NaN if the model has none.

        Examples
        --------
        >>> res.aic == float(res.results.aic)
        True
        """
        return self._inference.fit.figure("aic") + 2 * self._inference.n_found

    @property
    def bic(self) -> float:
        """The fit's BIC, with one more parameter per estimated knot; NaN if the model has none.

        Examples
        --------
        >>> res.bic > res.aic
        True
        """
        fit = self._inference.fit
        return fit.figure("bic") + float(np.log(len(fit.exog) + repeats(fit.model))) * self._inference.n_found

    @property
    def strength(self) -> Any:
        """The strength of the penalty after `smooth`, or else None.

        Examples
        --------
        >>> smooth("y ~ hinge(x, n_knots=20)", df).strength > 0
        True
        """
        return getattr(self.results, "strength", None)

    @property
    def selection(self) -> pd.DataFrame | None:
        """After a search, the evidence for each number of knots; or else None.

        ``loss`` is the residual sum of squares, deviance or other objective. ``criterion`` is BIC less
        its lowest value, with three parameters per knot and allowing for overdispersion and dependence.

        Examples
        --------
        >>> int(find_knots("y ~ hinge(x, find='auto')", df).selection.criterion.idxmin())
        1
        """
        searched, frames = self._inference, {}
        for line in self._lines:
            if isinstance(searched, Searched) and (one := searched.placed_in(line)):
                sets, losses, criteria = searched.selection(one)
                knots = [line.axis.labels(knots).tolist() for knots in sets]
                index = pd.Index([len(knots) for knots in sets], name="n_knots")
                frames[line.name] = pd.DataFrame({"loss": losses, "criterion": criteria, "knots": knots}, index)
        return pd.concat(frames, names=["term"]) if len(frames) > 1 else next(iter(frames.values()), None)

    def _stack(self, table: Callable[[Tables], pd.DataFrame], *options: Any) -> pd.DataFrame:
        frames = {line.name: table(Tables(self._inference, line, *options)) for line in self._lines}
        if len(frames) == 1:
            return frames.popitem()[1]
        return pd.concat(frames, names=["term"]).reset_index("term").reset_index(drop=True)

    def _only_line(self, asker: str) -> Line:
        if len(self._lines) > 1:
            raise ValueError(f"{asker} is for one term; choose it first, as in res[{self._lines[0].name!r}].{asker}.")
        return self._lines[0]

    def segments(self, alpha: float = 0.05, given: Given = None, method: str | None = None) -> pd.DataFrame:
        """The slope and the intercept of each segment.

        Parameters
        ----------
        alpha : float
            0.05 gives 95% intervals.
        given : dict, optional
            Values, or lists of values, for other variables. By default, factors that interact with the
            term get rows for each level, other factors are at their first level, and numbers at 0.
        method : {"profile", "wald"}, optional
            After a search, the default is a profile interval, or Wald with a robust covariance.

        Returns
        -------
        DataFrame
            ``segment, start, end, nobs, slope, slope_se, slope_pvalue, slope_lower, slope_upper,
            intercept, intercept_se``, and ``unit`` for dates. The intercept is read at the term's origin.

        Examples
        --------
        >>> res.segments()[["start", "end", "nobs"]]
           start    end  nobs
        0    1.0   30.0    29
        1   30.0  100.0    71
        """
        return self._stack(Tables.segments, alpha, given, method)

    def knot_table(self, alpha: float = 0.05, given: Given = None, method: str | None = None) -> pd.DataFrame:
        """What happens at each knot.

        Parameters
        ----------
        alpha, given, method
            As in `segments`.

        Returns
        -------
        DataFrame
            ``knot``; ``slope_change`` and any ``jump``, each with ``_se, _pvalue, _lower, _upper``.
            Estimated knots have ``knot_se, knot_lower, knot_upper`` and no p-values. An estimated jump
            has no ``knot_se``, and its interval is the gap between two x values.

        Examples
        --------
        >>> res.knot_table().slope_change.round(1).tolist()
        [-1.2]
        """
        return self._stack(Tables.knot_table, alpha, given, method)

    def equations(self, given: Given = None) -> list[str]:
        """Each segment's line as text, with its range. `given` is as in `segments`.

        Examples
        --------
        >>> res.equations()
        y = ... + ... * x  for 1 <= x < 30
        y = ... - ... * x  for 30 <= x <= 100
        """
        return Equations(text for line in self._lines for text in equations(Tables(self._inference, line, given=given)))

    def effect(self, x: Any, alpha: float = 0.05, exp: bool = False, given: Given = None) -> pd.DataFrame:
        """The fit minus the previous segment's line extended: the effect in an interrupted time series.

        Parameters
        ----------
        x : scalar or sequence
            Where to measure it. In the first segment it is 0.
        exp : bool
            Give ratios, for a model on a log scale. A ``ratio_of`` column says if they are of odds or hazards.
        alpha, given
            As in `segments`.

        Returns
        -------
        DataFrame
            ``effect`` with ``_se, _pvalue, _lower, _upper``.

        Examples
        --------
        >>> res.effect([30, 38]).effect.round().tolist()
        [0.0, -10.0]
        """
        return Tables(self._inference, self._only_line("effect(...)"), alpha, given).effect(x, exp)

    def percent_change(self, alpha: float = 0.05, base: float | None = None, given: Given = None) -> pd.DataFrame:
        """Each segment's percent change per unit of x, ``100 * (exp(slope) - 1)``.

        It needs a log link or a response written as a log, and for dates a `unit`. For logit and Cox
        models, a ``ratio_of`` column says that the change is in the odds or the hazards.

        Parameters
        ----------
        base : float, optional
            Declares that the response was logged beforehand, to this base.
        alpha, given
            As in `segments`.

        Examples
        --------
        >>> logged = PiecewiseResults(smf.ols("np.log(y) ~ hinge(x, 30)", df).fit())
        >>> logged.percent_change().percent_change.round().tolist()
        [4.0, -1.0]
        """
        return self._stack(lambda tables: tables.percent_change(base), alpha, given)

    def average_percent_change(
        self, start: Any = None, end: Any = None, alpha: float = 0.05, base: float | None = None, given: Given = None
    ) -> Any:
        """The percent change of the mean slope, with each segment weighted by its length. Jumps do not count.

        Parameters
        ----------
        start, end : scalar, optional
            The stretch of x, by default all of it.
        alpha, base, given
            As in `percent_change`.

        Returns
        -------
        Series, or DataFrame with a row per group
            ``percent_change, percent_change_lower, percent_change_upper``.

        Examples
        --------
        >>> logged = PiecewiseResults(smf.ols("np.log(y) ~ hinge(x, 30)", df).fit())
        >>> round(logged.average_percent_change(start=30)["percent_change"])
        -1
        """
        tables = Tables(self._inference, self._only_line("average_percent_change()"), alpha, given)
        frame = tables.average_percent_change(start, end, base)
        if tables.contrasts.labels:
            return frame
        of = f" of {frame.pop('ratio_of').iloc[0]}" if "ratio_of" in frame else ""
        return frame.iloc[0].rename(f"average percent change{of}")

    def predict(self, new: Any = None, **kwargs: Any) -> Any:
        """Predictions for new data, as in statsmodels. The end segments extend beyond the data.

        Examples
        --------
        >>> res.predict(pd.DataFrame({"x": [30, 110]})).round().tolist()
        [40.0, 24.0]
        """
        return self.results.predict(exog=new, **kwargs)

    def get_prediction(self, new: Any = None, **kwargs: Any) -> Any:
        """Predictions with their errors, as in statsmodels. They allow for any estimated knots.

        Examples
        --------
        >>> res.get_prediction(pd.DataFrame({"x": [30]})).summary_frame()["mean"].round().tolist()
        [40.0]
        """
        return self._inference.get_prediction(new, **kwargs)

    def _unpenalised(self, asker: str) -> Known:
        if self._inference.fit.penalised:
            raise ValueError(f"{asker} is not valid for a penalised fit; use find_knots, or an ordinary fit.")
        return self._inference

    def test_continuity(self) -> TestResult:
        """Test that the line does not jump at any knot. It is refused at estimated knots.

        Examples
        --------
        >>> res.test_continuity().pvalue > 0.05
        True
        """
        return self._unpenalised("test_continuity").test_continuity(self._lines)

    def test_linearity(self) -> TestResult:
        """Test that the slope does not change. After a search, the test allows for it.

        Examples
        --------
        >>> res.test_linearity()
        Null hypothesis: the slope does not change at any knot
        Statistic: ..., against F(1, 97)
        p-value: ...
        """
        return self._unpenalised("test_linearity").test_linearity(self._lines)

    def bootstrap(self, n_resamples: int = 999, rng: Any = None) -> "PiecewiseResults":
        """The same fit, with errors and intervals from resampling. Estimated knots are searched for each time.

        Least squares keeps x and the weights, and flips the signs of residuals. Other models resample rows.
        Both keep the fit's clusters together, or blocks of rows if its covariance is HAC.

        Parameters
        ----------
        n_resamples : int
            Up to 100,000.
        rng : int or numpy.random.Generator, optional
            For repeatable results.

        Examples
        --------
        >>> res.bootstrap(199, rng=0).segments().slope_se.round(2).tolist()
        [0.01, 0.0]
        """
        check_count("n_resamples", n_resamples, 2, MAX_RESAMPLES)
        inference = self._unpenalised("bootstrap")
        if repeats(self.results.model):
            raise ValueError("bootstrap resamples rows, which freq_weights merges; repeat each row instead.")
        draws = collect(inference.resampler(np.random.default_rng(rng)), n_resamples)
        return self._with(_inference=inference.with_draws(draws))

    def summary(self, alpha: float = 0.05) -> Summary:
        """The fit in tables. It prints, renders in a notebook, and has ``as_text``, ``as_html`` and ``as_latex``.

        Examples
        --------
        >>> "30 <= x <= 100" in res.summary().as_text()
        True
        """
        figures = {"Residual df": self.df_resid, "R-squared": self._inference.fit.figure("rsquared")}
        figures |= {"AIC": self.aic, "BIC": self.bic}
        return summarize(self._inference, self._lines, alpha, figures, self.strength)

    def plot(
        self, ax: Any = None, *, alpha: float = 0.05, given: Given = None, counterfactual: bool | None = None
    ) -> Any:
        """Draw the data and the line, with its band and its knots, on the scale of the response.

        With covariates or an offset, the line is at their means and the points are partial residuals.

        Parameters
        ----------
        ax : matplotlib Axes, optional
            One per piecewise term.
        counterfactual : bool, optional
            Extend each segment's line over the next one. The default is to do so for jumps.
        alpha, given
            As in `segments`.

        Returns
        -------
        matplotlib Figure

        Examples
        --------
        >>> res.plot().axes[0].get_xlabel()
        'x'
        """
        tables = [Tables(self._inference, line, alpha, given) for line in self._lines]
        return draw_fits([fit_panel(one, counterfactual) for one in tables], ax)

    def plot_profile(self, ax: Any = None, *, alpha: float = 0.05) -> Any:
        """After a search, draw how the fit worsens as each knot moves, with the cut-off of its interval.

        Returns
        -------
        matplotlib Figure

        Examples
        --------
        >>> len(find_knots("y ~ hinge(x, find=1)", df).plot_profile().axes)
        1
        """
        check_alpha(alpha)
        searched = self._inference
        if not isinstance(searched, Searched) or not any(searched.found(line).any() for line in self._lines):
            raise ValueError("plot_profile needs estimated knots; use find_knots with find=1 or more.")
        return draw_profiles([panel for line in self._lines for panel in profile_panels(searched, line, alpha)], ax)
