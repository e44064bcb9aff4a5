"""The interface of a model adapter. As it stands, it reads and refits any statsmodels model."""

import inspect
from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
import pandas as pd
lazy from statsmodels.base.model import Model, Results
lazy from statsmodels.genmod.families.links import Link

from ..arrays import Array, orthonormal
from ..formulas import private
from ..formulas.data import Scope, take_rows
from ..inference.dependence import Dependence
from ..objectives.base import Fit, Objective
from .columns import Reader
from .covariance import dependence_of, recorded_options

#: Keyword arguments of a statsmodels model, or of its `fit`.
Arguments = dict[str, Any]

#: In a draft, an argument that is a formula has this column in place of the searched term.
SEARCHED = "_searched_"

# statsmodels' default of 35 iterations often stops a quasi-Newton method short.
_MAX_ITERATIONS = 500


class Source(NamedTuple):
    """Where a model's rows come from, for an argument that is itself a formula.

    `names` holds the arguments that were given as the name of a column.
    """

    data: pd.DataFrame
    kept: Array
    scope: Scope
    names: dict[str, str]


class ModelAdapter:
    """A statsmodels model, with the `options` for its `fit`."""

    #: The adapter for each statsmodels class, by its name, so that none has to be imported.
    registry: ClassVar[dict[str, type[ModelAdapter]]] = {}

    # What the model is.

    #: Whether it has an `objective`, so that its knots can be searched for.
    searchable: ClassVar[bool] = False
    #: Whether it has one linear predictor, and so one line.
    has_one_line: ClassVar[bool] = True
    #: Whether its results record every option, so that a refit needs no proof.
    records_options: ClassVar[bool] = False
    #: Whether its fit is least squares on `whitened` columns.
    sums_squares: ClassVar[bool] = False

    # What find_knots may pass on.

    #: The model's arguments that have a value per row, each with its reader.
    row_arguments: ClassVar[Mapping[str, Reader]] = {}
    #: Its other arguments, those that it cannot do without, and those that are formulas.
    other_arguments: ClassVar[tuple[str, ...]] = ()
    required_arguments: ClassVar[tuple[str, ...]] = ()
    formula_arguments: ClassVar[tuple[str, ...]] = ()
    #: The arguments of `fit`, and those among them that have a value per row.
    fit_arguments: ClassVar[tuple[str, ...]] = ()
    row_options: ClassVar[tuple[str, ...]] = ()
    #: Keywords that any of its sandwich covariances takes.
    sandwich_keywords: ClassVar[tuple[str, ...]] = ("scaling_factor",)
    #: For arguments that it would ignore, what to write in their place.
    remedies: ClassVar[Mapping[str, str]] = {}
    #: Terms that its from_formula leaves out.
    dropped_terms: ClassVar[tuple[str, ...]] = ()

    def __init_subclass__(cls, serves: tuple[str, ...] = ()) -> None:
        ModelAdapter.registry.update(dict.fromkeys(serves, cls))

    def __init__(self, model: Model, options: Arguments) -> None:
        self.model = model
        self.options = options

    @staticmethod
    def for_class(model_class: type) -> type[ModelAdapter]:
        """The adapter of the nearest statsmodels class among a class's ancestors."""
        for ancestor in model_class.__mro__:
            if _is_hosts(ancestor) and ancestor.__name__ in ModelAdapter.registry:
                return ModelAdapter.registry[ancestor.__name__]
        return ModelAdapter

    @classmethod
    def knows_exactly(cls, model_class: type) -> bool:
        """Whether the adapter serves this very class, and not a subclass with ways of its own."""
        return _is_hosts(model_class) and cls.registry.get(model_class.__name__) is cls

    # Building

    @classmethod
    def construct(
        cls, model_class: type, endog: Array, exog: Array, arguments: Arguments, source: Source
    ) -> Model:
        """The model, as its from_formula would build it from these matrices."""
        return model_class(endog, exog, **arguments)

    @classmethod
    def takes_two_columns(cls, arguments: Arguments) -> bool:
        """Whether the response may be successes and failures."""
        return False

    @classmethod
    def on_rows(cls, arguments: Arguments, rows: Array, n_rows: int) -> Arguments:
        """The arguments for some of the rows."""
        return {name: take_rows(value, rows, n_rows) for name, value in arguments.items()}

    # Reading

    @property
    def name(self) -> str:
        return type(self.model).__name__

    @property
    def exog(self) -> Array:
        """The formula's columns, shaped (rows, columns). A model may hold fewer itself."""
        return self.model.data.exog

    @property
    def endog(self) -> Array:
        """The response, as the model's constructor takes it."""
        return self.model.data.endog

    @property
    def response(self) -> Array:
        """The response of each row, as one number."""
        own = self.model.endog
        return np.asarray(own if len(own) == len(self.exog) else self.model.data.endog, dtype=float)

    @property
    def weights(self) -> Array | None:
        """The weights that the user gave, if any."""
        return None

    @property
    def whitened(self) -> tuple[Array, Array]:
        """If it `sums_squares`, the columns (columns, rows) and response of an ordinary fit."""
        raise NotImplementedError

    @property
    def n_obs(self) -> float:
        """The observations, of which a row may stand for several or for none."""
        return len(self.exog) if self.weights is None else int(np.count_nonzero(self.weights))

    @property
    def row_sizes(self) -> Array:
        """What each row's mean is multiplied by in a total: its trials or its frequency, or 0."""
        return np.ones(len(self.exog)) if self.weights is None else 1.0 * (self.weights > 0)

    @property
    def merges_rows(self) -> bool:
        """Whether some row stands for several observations."""
        return False

    @property
    def estimates_scale(self) -> bool:
        """Whether the fit's scale is a sum of squares over the residual degrees of freedom."""
        return self.sums_squares

    @property
    def offset(self) -> Array | float:
        """The offset plus the log of the exposure."""
        parts = (getattr(self.model, name, None) for name in ("offset", "exposure"))
        return sum(np.asarray(part) for part in parts if part is not None)

    @property
    def link(self) -> Link | None:
        """The link, where the mean is its inverse at the linear predictor."""
        return getattr(self.model, "link", None)

    @property
    def scale_name(self) -> str:
        """What the linear predictor measures: identity, log, logit, hazard, ..."""
        return type(self.link).__name__.lower() if self.link else "linear predictor"

    @cached_property
    def dependence(self) -> Dependence:
        """What the fit assumes about its errors."""
        return dependence_of(self.options, len(self.exog))

    def identifying(self, columns: Array) -> Array:
        """The part of the columns (columns, rows) that the fit can see."""
        return (
            columns if self.weights is None or self.weights.all() else columns * (self.weights > 0)
        )

    def fitted_rows(self, n_rows: int) -> Array | slice:
        """Which of the rows that the formula saw are in the fit."""
        dropped = getattr(self.model.data, "missing_row_idx", [])
        return np.delete(np.arange(n_rows), dropped) if len(dropped) else slice(None)

    def statistic(self, results: Results, name: str) -> float:
        """A figure of the fit, like its "aic", or NaN if this model has none."""
        try:
            return float(getattr(results, name, np.nan))
        except NotImplementedError:
            return np.nan

    def facts(self) -> dict[str, str]:
        """What a summary should say of this kind of model, beside its observations."""
        return {}

    def variance_components(self, results: Results) -> dict[str, float]:
        """The variances of any random effects, by name, and then that of the errors."""
        return {}

    def covariance_name(self, results: Results) -> str:
        return str(getattr(results, "cov_type", "nonrobust"))

    def ordinary_cov(self, results: Results) -> Array | None:
        """Beside a sandwich covariance, the one that the model itself implies."""
        unscaled = getattr(results, "normalized_cov_params", None)
        if unscaled is None or not recorded_options(results):
            return None
        return np.asarray(unscaled) * results.scale

    def check_solved(self, results: Results, rank: int) -> None:
        """Refuse a fit that statsmodels has got wrong in silence. Its design has this rank."""

    # Fitting again

    def recover_options(self, results: Results) -> Arguments:
        """The options that gave these results, as far as they can be told."""
        options = recorded_options(results) | {"maxiter": _MAX_ITERATIONS, "disp": 0}
        if results.use_t:
            options["use_t"] = results.use_t
        if optimiser := getattr(results, "mle_settings", {}).get("optimizer"):
            options["method"] = optimiser
        return options

    def unrepeatable(self, results: Results) -> str | None:
        """The name of a part of the fit that no refit can keep, if there is one."""
        return None

    def model_arguments(self) -> Arguments:
        """The arguments that built the model: those that it has recorded, or kept by name."""
        named = list(inspect.signature(type(self.model).__init__).parameters)[3:]
        arguments = {name: getattr(self.model, name, None) for name in named}
        arguments |= private.init_arguments(self.model)
        arguments.pop("missing", None)
        return {name: value for name, value in arguments.items() if value is not None}

    def resampled_arguments(self, rows: Array, clusters: Array) -> Arguments:
        """The model's arguments for a resample, in which each draw of a cluster is a new one."""
        arguments = self.on_rows(self.model_arguments(), rows, len(self.exog))
        return arguments | ({"groups": clusters} if "groups" in arguments else {})

    def rebuilt(self, exog: Array) -> Self:
        """The same model on other columns."""
        model = type(self.model)(self.endog, exog, **self.model_arguments())
        return type(self)(model, self.options)

    def resampled(self, exog: Array, rows: Array, clusters: Array) -> Self:
        """The same model on a resample, whose columns `exog` holds. It needs no sandwich."""
        arguments = self.resampled_arguments(rows, clusters)
        model = type(self.model)(self.endog[rows], exog, **arguments)
        sandwich = ("cov_type", "cov_kwds", *self.row_options)
        return type(self)(model, {k: v for k, v in self.options.items() if k not in sandwich})

    def standardised(self, columns: Array) -> tuple[Array, Array]:
        """Columns that give the same fit and suit any optimiser, and the `mix` that makes them."""
        span, mix = orthonormal(self.identifying(columns))
        size = np.sqrt(span.shape[1])
        return mix @ columns * size, mix * size

    def fit(self, start: Array) -> Results:
        """Fit the model, from these values of all its parameters."""
        return self.host_fit(start_params=start)

    def host_fit(self, **changes: object) -> Results:
        """statsmodels' own fit, with some options changed."""
        options: Arguments = self.options | changes
        if options.get("cov_kwds"):
            options["cov_kwds"] = dict(options["cov_kwds"])  # statsmodels pops from it
        return self.model.fit(**options)

    def widen(self, results: Results, positions: Array) -> None:
        """Make the bare results of a fit on the columns at these positions those of this model."""
        width = self.exog.shape[1]
        n_extra = len(results.params) - len(positions)
        embedding = np.eye(width + n_extra)[np.append(positions, width + np.arange(n_extra))]
        for name, value in vars(results.model).items():  # what fit() has left on the model
            vars(self.model).setdefault(name, value)
        results.model = self.model
        results.params = results.params @ embedding
        for name in ("normalized_cov_params", "cov_params_default"):
            if getattr(results, name, None) is not None:
                setattr(results, name, embedding.T @ getattr(results, name) @ embedding)
        private.forget_statistics(results)

    # Searching, for an adapter that is `searchable`

    def objective(self) -> Objective:
        """The loss by which knots are compared."""
        raise NotImplementedError

    def fit_optimum(self, optimum: Callable[[], Fit]) -> Results:
        """statsmodels' results at the objective's optimum, which is worked out on demand."""
        raise NotImplementedError

    def fit_in_place(self, start: Array, original: Results) -> Results:
        """The results at these parameters, which are those of the `original` on more columns."""
        return self.fit(start)


def _is_hosts(model_class: type) -> bool:
    return model_class.__module__.startswith("statsmodels.")
