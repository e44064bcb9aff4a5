"""statsmodels' `cov_type` and `cov_kwds`: their spellings, and the dependence that they declare."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
lazy from statsmodels.base.model import Results

from ..arrays import Array
from ..formulas.data import check_row_order
from ..inference.dependence import Dependence, usual_lags
from ..messages import suggestion
from .columns import labels

_SPELLINGS = {"nw-panel": "hac-panel", "nw-groupsum": "hac-groupsum", "fixed_scale": "fixed scale"}
_KERNEL = ("maxlags", "kernel", "weights_func", "use_correction")
_CLUSTER = ("groups", "use_correction", "df_correction")
#: Each covariance, with the keywords that statsmodels reads. It ignores any other.
KEYWORDS = {
    "nonrobust": (),
    "eim": (),
    "fixed scale": ("scale",),
    **dict.fromkeys(["hc0", "hc1", "hc2", "hc3"], ()),
    "hac": _KERNEL,
    **dict.fromkeys(["cluster", "cluster-crv3", "cluster-jk"], _CLUSTER),
    "hac-panel": (*_KERNEL, "groups", "time", "df_correction"),
    "hac-groupsum": (*_KERNEL, "time", "df_correction"),
}
_NEEDS = {"hac": ["maxlags"], "hac-panel": ["maxlags"], "hac-groupsum": ["maxlags", "time"]}
#: The keywords that have a value per row.
ROW_KEYWORDS = ("groups", "time")

# Panels are safe to treat as clusters, whatever goes on inside them. Fewer than this leave a t
# quantile so large that they are better treated as stretches of one series.
_FEWEST_PANELS = 10


def canonical(cov_type: object) -> str:
    """One spelling for each covariance."""
    name = str(cov_type or "nonrobust").lower()
    return _SPELLINGS.get(name, name)


def check_covariance(options: Mapping[str, Any], also: tuple[str, ...]) -> None:
    """Refuse keywords that the covariance would ignore or lacks. A sandwich takes `also` these."""
    cov_type = options.get("cov_type", "nonrobust")
    name = canonical(cov_type)
    if name not in KEYWORDS:
        raise ValueError(f"cov_type={cov_type!r} is not known; {suggestion(name, KEYWORDS)}")
    given = options.get("cov_kwds") or {}
    known = (*KEYWORDS[name], *(() if name in ("nonrobust", "eim") else also))
    for keyword in given.keys() - set(known):
        remedy = suggestion(keyword, known) if known else "choose a cov_type that uses it."
        raise ValueError(f"cov_type={cov_type!r} ignores {keyword!r} in cov_kwds; {remedy}")
    needed = ["groups"] if name.startswith("cluster") else _NEEDS.get(name, [])
    if name == "hac-panel" and "time" not in given:
        needed = [*needed, "groups"]
    for keyword in set(needed) - given.keys():
        raise ValueError(f"cov_type={cov_type!r} needs {keyword!r} in cov_kwds; add it.")


def read_labels(name: str, value: object, data: pd.DataFrame) -> Array:
    """Clusters or periods as whole numbers, with NaN where missing, and a column for each way.

    Whole numbers are kept as they are, since the gaps between periods count.
    """
    check_row_order(name, value, data)
    ways: list[object] = [value]
    if isinstance(value, list | tuple) and len(value) <= 2 < len(data):
        ways = list(value)
    elif np.ndim(value) == 2:  # type: ignore[arg-type]
        ways = list(np.asarray(value).T)
    columns = []
    for way in ways:
        values = labels(name, way, data)
        if values.dtype.kind not in "iu":
            codes = pd.factorize(values, sort=True)[0]
            values = np.where(codes < 0, np.nan, codes)
        columns.append(values - np.nanmin(values))
    return columns[0] if len(columns) == 1 else np.column_stack(columns)


def recorded_options(results: Results) -> dict[str, object]:
    """The `cov_type` and `cov_kwds` that gave these results."""
    cov_type = getattr(results, "cov_type", "nonrobust")
    if canonical(cov_type) == "nonrobust":
        return {}
    recorded = {**results.cov_kwds, "df_correction": results.cov_kwds.get("adjust_df")}
    wanted = (*KEYWORDS.get(canonical(cov_type), ()), "scaling_factor")
    keywords = {name: recorded[name] for name in wanted if recorded.get(name) is not None}
    keywords |= {name: np.array(keywords[name]) for name in ROW_KEYWORDS if name in keywords}
    return {"cov_type": cov_type, "cov_kwds": keywords}


def clusters_of(groups: object) -> tuple[Array, ...]:
    """Each way of clustering as numbers from 0, with the fewest clusters first."""
    table = np.asarray(groups)
    ways = [pd.factorize(way)[0] for way in table.reshape(len(table), -1).T]
    return tuple(sorted(ways, key=np.max))


def dependence_of(options: Mapping[str, Any], n_rows: int) -> Dependence:
    """What a fit with these options assumes about its errors."""
    name = canonical(options.get("cov_type"))
    keywords = options.get("cov_kwds") or {}
    inflation = float(keywords.get("scaling_factor") or 1)
    if name in ("nonrobust", "eim", "fixed scale"):
        return Dependence()
    if name.startswith("cluster"):
        return Dependence(True, clusters_of(keywords["groups"]), inflation=inflation)
    if name.startswith("hc"):
        return Dependence(True, inflation=inflation)
    lags = usual_lags(n_rows) if keywords["maxlags"] is None else int(keywords["maxlags"])
    if name == "hac-groupsum":
        periods = np.unique(keywords["time"], return_inverse=True)[1]
        return Dependence(True, (periods,), lags, inflation)
    if name == "hac-panel" and (panels := _panels(keywords))[-1] + 1 >= _FEWEST_PANELS:
        return Dependence(True, (panels,), inflation=inflation)
    return Dependence(True, lags=lags, inflation=inflation)


def _panels(keywords: Mapping[str, Any]) -> Array:
    """As statsmodels finds them: a new one starts where the group changes, or time goes back."""
    if keywords.get("groups") is not None:
        groups = np.asarray(keywords["groups"])
        starts = groups[1:] != groups[:-1]
    else:
        time = np.asarray(keywords["time"])
        starts = time[1:] < time[:-1]
    return np.append(0, np.cumsum(starts))
