"""PiecewiseResults: the public face of a fit."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
lazy from matplotlib.axes import Axes
lazy from matplotlib.figure import Figure
lazy from statsmodels.base.model import Results

from ..formulas import pickling
from ..formulas.design import written_formula
from ..inference.estimate import USUAL_ALPHA, TestResult
from ..messages import check_alpha, check_count
from ..models.fitted import FittedModel
from ..report.plots import Panel, draw_fits
from ..report.profiles import draw_profiles
from ..report.summary import Summary
from . import hypotheses, prediction, resamples
from .curves import View, fit_panel
from .effects import Effects
from .equations import Equations, equations
from .formula_doubts import warn_of_meeting_lines, warn_of_repeated_x
from .group_tests import compare_groups
from .groups import Given, lines_given
from .lines import Line, by_variable
from .new_data import as_new_data
from .profile_panels import profile_panels
from .reading import find_lines
from .regression import RegressionMembers
from .summary import summarize
from .tables import Tables, selection_table, stacked
from .uncertainty import Search, Uncertainty
from .versus import Versus
lazy from ..formulas.private import PredictionResultsBase

# A hundred times what percentiles need.
MAX_RESAMPLES = 100_000


class PiecewiseResults(RegressionMembers):
    """The segments of a fitted statsmodels formula model that has a `hinge` or `segment` term.

    It changes nothing in the fit. Errors, intervals and p-values follow the fit's own covariance
    and its choice of t or z; for GLMs they are on the link scale. With several piecewise terms,
    ``res["x"]`` is the view of one, and the tables stack them under a ``term`` column.

    Like a statsmodels result, it has `params`, `bse`, `conf_int` and `t_test`, and the inner fit's
    ``nobs``, ``resid``, ``fittedvalues``, ``rsquared``, ``llf`` and their kin.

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

    def __init__(self, fit: Results) -> None:
        self._read(FittedModel.of(fit), None)

    def _read(self, fit: FittedModel, search: Search | None) -> None:
        self._lines = find_lines(fit)
        self._uncertainty = Uncertainty(fit, self._lines, search)
        for lines in by_variable(self._lines).values():
            warn_of_repeated_x(lines)
            warn_of_meeting_lines(lines)

    @classmethod
    def _after_search(cls, fit: FittedModel, search: Search) -> PiecewiseResults:
        results = object.__new__(cls)
        results._read(fit, search)
        return results

    def _with(self, lines: list[Line], uncertainty: Uncertainty) -> PiecewiseResults:
        other = object.__new__(type(self))
        other._lines = lines
        other._uncertainty = uncertainty
        return other

    def __getitem__(self, name: str) -> PiecewiseResults:
        named = [line for line in self._lines if line.name == name]
        using = [line for line in self._lines if name in next(iter(line.terms)).subject.variables]
        if len(by_variable(named or using)) != 1:
            names = list(by_variable(self._lines))
            raise KeyError(f"{name!r} does not name one piecewise term; use one of {names}.")
        return self._with(named or using, self._uncertainty)

    def __getstate__(self) -> pickling.Stamped:
        state = {"_lines": self._lines, "_uncertainty": self._uncertainty}
        return pickling.dumps(state, self._fit.formula, self._fit.frame.columns)

    def __setstate__(self, state: pickling.Stamped) -> None:
        vars(self).update(pickling.loads(state))

    def __repr__(self) -> str:
        return f"<PiecewiseResults: {self.formula}>"

    def _repr_html_(self) -> str:
        return self.summary().as_html()

    @property
    def results(self) -> Results:
        """The statsmodels fit. After a search, it treats the knots as known.

        Examples
        --------
        >>> res.results.nobs
        100.0
        """
        return self._fit.original

    @property
    def knots(self) -> Any:
        """The sorted knots: an array, or an index of times.

        With ``by=`` they are a dict by level, and with several terms a dict by variable.

        Examples
        --------
        >>> res.knots
        array([30.])
        """
        knots: dict[str, Any] = {}
        for line in self._lines:
            own = line.axis.labels(line.basis.knots)
            knots[line.name] = (
                knots.get(line.name, {}) | {line.level.value: own} if line.level else own
            )
        return knots if len(knots) > 1 else knots.popitem()[1]

    @property
    def formula(self) -> str:
        """The formula with its knots written out, which is the model's lasting form.

        With the same data and arguments it gives the same fit. After `smooth`, those arguments
        include the penalty: ``smooth(res.formula, data, penalty, strength=res.strength)``.

        Examples
        --------
        >>> PiecewiseResults(smf.ols("y ~ hinge(x, n_knots=2)", df).fit()).formula
        'y ~ hinge(x, [34, 67])'
        """
        terms = {f: term for line in self._uncertainty.lines for f, term in line.terms.items()}
        return written_formula(self._fit.formula, terms)

    @property
    def strength(self) -> float | dict[str, float] | None:
        """The strength of the penalty after `smooth`, or else None.

        Examples
        --------
        >>> smooth("y ~ hinge(x, n_knots=20)", df).strength > 0
        True
        """
        return getattr(self._fit.results, "strength", None)

    @property
    def selection(self) -> pd.DataFrame | None:
        """After a search, the evidence for each number of knots; or else None.

        ``loss`` is the residual sum of squares, deviance or other objective. ``criterion`` is BIC
        less its lowest value, with three parameters per knot, and allowing for overdispersion and
        dependence. It is NaN for a count that would win only because of one row. A count whose
        criterion is above 10 has no chance, and its knots are only roughly placed.

        Examples
        --------
        >>> int(find_knots("y ~ hinge(x, find='auto')", df).selection.criterion.idxmin())
        1
        """
        return selection_table(self._uncertainty, self._lines)

    def _tables(
        self, alpha: float, given: Given, method: str | None = None, versus: Versus = None
    ) -> list[Tables]:
        lines = lines_given(self._lines, given)
        each = [Tables(self._uncertainty, line, alpha, given, method, versus) for line in lines]
        return [tables for tables in each if len(tables.groups)]  # a control has none of its own

    def _stack(self, table: Callable[[Tables], pd.DataFrame], each: list[Tables]) -> pd.DataFrame:
        if not each:
            raise ValueError("No group is left to compare with the one in versus=; widen given=.")
        frames = [table(tables) for tables in each]
        if len(by_variable(self._lines)) > 1:
            for frame, tables in zip(frames, each, strict=True):
                frame.insert(0, "term", tables.line.name, allow_duplicates=True)
        return stacked(frames)

    def _check_one_term(self, asker: str) -> None:
        if len(by_variable(self._lines)) > 1:
            example = f"res[{self._lines[0].name!r}].{asker}"
            raise ValueError(f"{asker} is for one term; choose it first, as in {example}.")

    def segments(
        self,
        alpha: float = 0.05,
        given: Given = None,
        method: str | None = None,
        *,
        versus: Versus = None,
    ) -> pd.DataFrame:
        """The slope and the intercept of each segment.

        Parameters
        ----------
        alpha : float
            0.05 gives 95% intervals.
        given : dict, optional
            Values, or lists of values, for other variables. By default, factors that interact with
            the term get rows for each level, other factors are at their first level, and numbers
            are at 0.
        method : {"profile", "wald"}, optional
            After a search, the default is "profile". "wald" takes the fit's covariance as it is, as
            R's segmented does, and its intervals are too short.
        versus : dict, optional
            A control, like ``{"g": "a"}``. Each other group's slopes and intercepts then have the
            control's taken off. Its ranges and rows stay its own.

        Returns
        -------
        DataFrame
            ``segment, start, end, nobs, slope, slope_se, slope_pvalue, slope_lower, slope_upper,
            intercept, intercept_se``, and ``unit`` for dates. The intercept is read at the term's
            origin. A slope has no bound if its segment could shrink to nothing.

        Examples
        --------
        >>> res.segments()[["start", "end", "nobs"]]
           start    end  nobs
        0    1.0   30.0    29
        1   30.0  100.0    71
        """
        return self._stack(Tables.segments, self._tables(alpha, given, method, versus))

    def knot_table(
        self,
        alpha: float = 0.05,
        given: Given = None,
        method: str | None = None,
        *,
        versus: Versus = None,
    ) -> pd.DataFrame:
        """What happens at each knot.

        Parameters
        ----------
        alpha, given, method, versus
            As in `segments`. With `versus`, the knots of ``by=`` become distances from the
            control's, and knots that the groups share stay where they are.

        Returns
        -------
        DataFrame
            ``knot``; ``slope_change`` and any ``jump``, each with ``_se, _pvalue, _lower, _upper``.
            Estimated knots have ``knot_se, knot_lower, knot_upper`` and no p-values. An estimated
            jump has no ``knot_se``, and so no Wald interval. ``height``, with ``_se, _lower,
            _upper``, is the line's value at the knot: a plateau or a peak.

        Examples
        --------
        >>> res.knot_table().slope_change.round(1).tolist()
        [-1.2]
        """
        return self._stack(Tables.knot_table, self._tables(alpha, given, method, versus))

    def equations(self, given: Given = None) -> Equations:
        """Each segment's line as text, with its range. `given` is as in `segments`.

        Examples
        --------
        >>> res.equations()
        y = ... + ... * x  for 1 <= x < 30
        y = ... - ... * x  for 30 <= x <= 100
        """
        each = self._tables(USUAL_ALPHA, given)
        return Equations(text for tables in each for text in equations(tables))

    def effect(
        self,
        x: ArrayLike,
        alpha: float = 0.05,
        exp: bool = False,
        given: Given = None,
        *,
        reference: object = None,
        baseline: int | None = None,
        cumulative: bool = False,
        versus: Versus = None,
    ) -> pd.DataFrame:
        """The fit at x, against a reference value or against what an earlier trend would give.

        For dose and response, give a `reference`. Without one, it is the fit less the previous
        segment's line extended, as in an interrupted time series.

        Parameters
        ----------
        x : scalar or sequence
            Where to measure it.
        exp : bool
            Give ratios, for a model on a log scale. A ``ratio_of`` column says if they are of odds
            or hazards.
        reference : scalar, optional
            The value of x to compare with, which may lie outside the data by up to their range.
            With `exp`, that gives odds, rate or hazard ratios.
        baseline : int, optional
            The segment whose line is extended, in place of the previous one. For an intervention
            that is phased in over several segments, it is 0.
        cumulative : bool
            Sum the fitted less the counterfactual response over the fitted rows, from the
            baseline's end up to x: the cases averted, if negative. Binomial rows count their
            trials, and a response written as a log counts in its own units. With `exp`, it is the
            ratio of the two sums, over the rows that follow the knot as estimated.
        alpha, given, versus
            As in `segments`.

        Returns
        -------
        DataFrame
            ``effect`` with ``_se, _pvalue, _lower, _upper``, and its ``reference`` or ``baseline``.

        Examples
        --------
        >>> res.effect([30, 38]).effect.round().tolist()
        [0.0, -10.0]
        >>> res.effect([10, 30], reference=20).effect.round().tolist()
        [-10.0, 10.0]
        """
        self._check_one_term("effect(...)")
        return self._stack(
            lambda tables: Effects(tables, exp, reference, baseline, cumulative).table(x),
            self._tables(alpha, given, versus=versus),
        )

    def percent_change(
        self,
        alpha: float = 0.05,
        base: float | None = None,
        given: Given = None,
        *,
        versus: Versus = None,
    ) -> pd.DataFrame:
        """Each segment's percent change per unit of x, ``100 * (exp(slope) - 1)``.

        It needs a log link or a response written as a log, and for dates a `unit`. For logit
        and Cox models, a ``ratio_of`` column says that the change is in the odds or the hazards.

        Parameters
        ----------
        base : float, optional
            Declares that the response was logged beforehand, to this base.
        alpha, given, versus
            As in `segments`. With `versus`, it is the percent change of the ratio to the control.

        Examples
        --------
        >>> logged = PiecewiseResults(smf.ols("np.log(y) ~ hinge(x, 30)", df).fit())
        >>> logged.percent_change().percent_change.round().tolist()
        [4.0, -1.0]
        """
        return self._stack(
            lambda tables: tables.percent_change(base), self._tables(alpha, given, versus=versus)
        )

    def average_percent_change(
        self,
        start: ArrayLike | None = None,
        end: ArrayLike | None = None,
        alpha: float = 0.05,
        base: float | None = None,
        given: Given = None,
        *,
        versus: Versus = None,
    ) -> pd.Series | pd.DataFrame:
        """The percent change of the mean slope, with segments weighted by length, and no jumps.

        Parameters
        ----------
        start, end : scalar, optional
            The stretch of x, by default all of it.
        alpha, base, given, versus
            As in `percent_change`.

        Returns
        -------
        Series, or DataFrame with a row per group
            ``percent_change``, with ``_lower, _upper, _pvalue``.

        Examples
        --------
        >>> logged = PiecewiseResults(smf.ols("np.log(y) ~ hinge(x, 30)", df).fit())
        >>> round(logged.average_percent_change(start=30)["percent_change"])
        -1
        """
        self._check_one_term("average_percent_change()")
        each = self._tables(alpha, given, versus=versus)
        frame = self._stack(lambda tables: tables.average_percent_change(start, end, base), each)
        if each[0].groups.labels:
            return frame
        of = f" of {frame.pop('ratio_of').iloc[0]}" if "ratio_of" in frame else ""
        return frame.iloc[0].rename(f"average percent change{of}")

    def predict(self, new: object = None, **kwargs: object) -> Any:
        """Predictions for new data, as in statsmodels. The end segments extend beyond the data.

        Where x is the only variable, `new` may be its values alone. A named index counts as a
        column.

        Examples
        --------
        >>> res.predict([30, 110]).round().tolist()
        [40.0, 24.0]
        """
        if new is not None and kwargs.get("transform", True):
            new = as_new_data(new, self._uncertainty.lines)
        return self._fit.results.predict(exog=new, **kwargs)

    def get_prediction(self, new: object = None, **kwargs: object) -> PredictionResultsBase:
        """Predictions with their errors, as in statsmodels. They allow for any found knots.

        With no new data they are for the fitted rows, with those rows' weights and exposure.

        Examples
        --------
        >>> res.get_prediction(pd.DataFrame({"x": [30]})).summary_frame()["mean"].round().tolist()
        [40.0]
        """
        return prediction.get_prediction(self._uncertainty, new, kwargs)

    def _unpenalised(self, asker: str) -> Uncertainty:
        if self._fit.penalised:
            raise ValueError(
                f"{asker} is not valid for a penalised fit; use find_knots, or an ordinary fit."
            )
        return self._uncertainty

    def test_continuity(self) -> TestResult:
        """Test that the line does not jump at any knot. It is refused at estimated knots.

        Examples
        --------
        >>> res.test_continuity().pvalue > 0.05
        True
        """
        return hypotheses.continuity(self._unpenalised("test_continuity"), self._lines)

    def test_linearity(self) -> TestResult:
        """Test that the slope does not change. After a search, the test allows for it.

        Examples
        --------
        >>> res.test_linearity()
        Null hypothesis: the slope does not change at any knot
        Statistic: ..., against F(1, 97)
        p-value: ...
        """
        return hypotheses.linearity(self._unpenalised("test_linearity"), self._lines)

    def test_groups(self, what: str = "lines") -> TestResult:
        """Test that the groups of a term agree. After a search, the test allows for it.

        The groups are the levels of ``by=``, or else those of the factors that interact with it.

        Parameters
        ----------
        what : {"lines", "slopes", "knots"}
            That the lines are identical; that they are parallel; or that they have the same
            knots, which is for those that ``by=`` has found. If levels chose different numbers of
            knots, each is given the largest.

        Examples
        --------
        >>> both = pd.concat([df.assign(g="a"), df.assign(g="b", y=df.y[::-1].to_numpy())])
        >>> find_knots("y ~ g + hinge(x, find=1, by=g)", both).test_groups("knots").pvalue < 0.001
        True
        """
        self._check_one_term("test_groups(...)")
        return compare_groups(self._unpenalised("test_groups"), self._lines, what)

    def bootstrap(
        self, n_resamples: int = 999, rng: int | np.random.Generator | None = None
    ) -> PiecewiseResults:
        """The same fit, with errors and intervals from resampling, and from repeating any search.

        Least squares keeps x and the weights, and multiplies the residuals by random numbers. Other
        models resample rows. Both keep the fit's clusters together, or blocks of rows under HAC.
        The percentiles are widened for small samples, and data that are too few are refused.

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
        uncertainty = self._unpenalised("bootstrap")
        method = resamples.bootstrap(uncertainty, n_resamples, np.random.default_rng(rng))
        return self._with(self._lines, uncertainty.with_bootstrap(method))

    def summary(self, alpha: float = 0.05) -> Summary:
        """The fit in tables, which print, and render in a notebook.

        The result has ``as_text``, ``as_html`` and ``as_latex``.

        Examples
        --------
        >>> "30 <= x <= 100" in res.summary().as_text()
        True
        """
        figures = {
            "Residual df": self.df_resid,
            "R-squared": self._fit.statistic("rsquared"),
            "AIC": self.aic,
            "BIC": self.bic,
        }
        return summarize(self._uncertainty, self._lines, alpha, figures, self.strength)

    def plot(
        self,
        ax: Axes | None = None,
        *,
        alpha: float = 0.05,
        given: Given = None,
        counterfactual: bool | None = None,
        baseline: int | None = None,
        reference: object = None,
        exp: bool = False,
    ) -> Figure:
        """Draw the data and the line, with its band and its knots, on the scale of the response.

        With covariates or an offset, the line is at their means, and the points are partial
        residuals. Many binary points are drawn as shares, in bins of x.

        Parameters
        ----------
        ax : matplotlib Axes, optional
            One per piecewise term.
        counterfactual : bool, optional
            Extend each segment's line over the next one. The default is to do so for jumps.
        baseline : int, optional
            Extend this segment's line over all the later ones instead.
        reference : scalar, optional
            Draw the line against its value at this x, as `effect` gives it. A Cox model always
            has a reference, by default the median.
        exp : bool
            Use a log axis: for ratios against the reference, or else for a response on a log
            scale in its own units, with each segment's percent change.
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
        return draw_fits(
            self._panels(alpha, given, View(counterfactual, baseline, reference, exp)), ax
        )

    def _panels(self, alpha: float, given: Given, view: View) -> list[Panel]:
        if view.reference is not None:
            self._check_one_term("plot(reference=...)")
        each = self._tables(alpha, given)
        names = by_variable(self._lines)
        return [fit_panel([one for one in each if one.line.name == name], view) for name in names]

    def plot_profile(self, ax: Axes | None = None, *, alpha: float = 0.05) -> Figure:
        """After a search, draw how the fit worsens as each knot moves, with its cut-off.

        Returns
        -------
        matplotlib Figure

        Examples
        --------
        >>> len(find_knots("y ~ hinge(x, find=1)", df).plot_profile().axes)
        1
        """
        check_alpha(alpha)
        uncertainty = self._uncertainty
        panels = [one for line in self._lines for one in profile_panels(uncertainty, line, alpha)]
        if not panels:
            raise ValueError(
                "plot_profile needs estimated knots, and more rows than parameters; "
                "use find_knots with find=1 or more."
            )
        return draw_profiles(panels, ax)
