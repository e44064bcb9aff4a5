"""What statsmodels models hold, in one form for all their classes."""

import copy
import inspect
from typing import Any

import numpy as np
import pandas as pd

from ..arrays import Array
from ..inference.dependence import Dependence

PER_ROW = {"weights", "offset", "exposure", "freq_weights", "var_weights", "groups", "time", "dep_data"}

PER_ROW |= {"status", "entry", "strata", "exog_re", "exog_infl", "exog_precision"}


def lineage(thing: Any) -> set[str]:
    """The names of an object's classes. Names let the package be imported without statsmodels."""
    return {cls.__name__ for cls in type(thing).__mro__}


def bare(results: Any) -> Any:
    """The results without the wrapper that turns each array into a Series."""
    return getattr(results, "_results", results)


def fitted_rows(model: Any, n_rows: int) -> Any:
    """Which rows of the formula's data were not dropped as missing."""
    dropped = getattr(model.data, "missing_row_idx", [])
    return np.delete(np.arange(n_rows), dropped) if len(dropped) else slice(None)


def row_weights(model: Any) -> Array | None:
    """The weights that the user gave, if any."""
    classes = lineage(model)
    if "GLM" in classes and "GEE" not in classes:
        weights = model.freq_weights * model.var_weights * model.n_trials
    else:
        weights = model.weights if classes & {"WLS", "GEE"} and "OLS" not in classes else None
    return None if weights is None else np.array(weights, dtype=float)


def repeats(model: Any) -> float:
    """The observations that frequency weights add to the rows."""
    counts = getattr(model, "freq_weights", None)
    return 0.0 if counts is None else float(counts.sum() - np.count_nonzero(counts))


def model_offset(model: Any) -> Any:
    """The offset plus the log of the exposure, or 0."""
    parts = (getattr(model, name, None) for name in ("offset", "exposure"))
    return sum(np.asarray(part) for part in parts if part is not None and "OLS" not in lineage(model))


def dependence_of(model: Any, cov_type: Any, cov_kwds: Any) -> Dependence:
    """What a model, fitted with this covariance, assumes about its errors."""
    kind, options = str(cov_type).lower(), cov_kwds or {}
    groups = options.get("time" if kind == "hac-groupsum" else "groups")
    groups = getattr(model, "groups", None) if groups is None else groups
    if groups is not None:
        if len(model.endog) not in np.shape(groups):
            raise ValueError(
                f"There are {len(groups)} groups for {len(model.endog)} fitted rows; drop missing rows first."
            )
        ways = np.asarray(groups).reshape(len(groups), -1)
        labels = [pd.factorize(way)[0] for way in (ways.T if len(ways) == len(model.endog) else ways)]
        return Dependence("cluster", min(labels, key=np.max), modelled="MixedLM" in lineage(model))
    if kind.startswith("hac"):
        return Dependence("serial", lags=int(options.get("maxlags") or 1))
    return Dependence("unequal" if kind.startswith("hc") else "independent")


def rebuild(model: Any, exog: Array, rows: Array | None = None, groups: Array | None = None) -> Any:
    """The same kind of model on other columns, and perhaps on resampled rows with new group labels."""
    known = model._get_init_kwds()
    options = {}
    for name in list(inspect.signature(type(model).__init__).parameters)[3:]:
        value = known[name] if name in known else getattr(model, name, None)
        if value is not None and name not in ("missing", "hasconst", "constraint"):
            options[name] = np.asarray(value)[rows] if rows is not None and name in PER_ROW else value
    options.update({name: copy.deepcopy(options[name]) for name in options.keys() & {"family", "cov_struct"}})
    if groups is not None and "groups" in options:
        options["groups"] = groups
    endog = model.data.endog if "GLM" in lineage(model) else model.endog  # keeps both binomial columns
    return type(model)(endog if rows is None else endog[rows], exog, **options)


def quiet_options(model: Any) -> dict[str, Any]:
    return {"disp": 0} if lineage(model) & {"DiscreteModel", "GenericLikelihoodModel"} else {}
