"""Generalised estimating equations, which can be read and refitted but not searched."""

from functools import cached_property

import numpy as np
lazy from statsmodels.base.model import Results
lazy from statsmodels.genmod.families.links import Link

from ..arrays import Array
from ..formulas import private
from ..formulas.engines import read_design
from ..inference.dependence import Dependence
from .adapter import Arguments, ModelAdapter
from .covariance import clusters_of


class GEEAdapter(ModelAdapter, serves=("GEE",)):
    @property
    def weights(self) -> Array | None:
        return None if self.model.weights is None else np.asarray(self.model.weights, dtype=float)

    @property
    def link(self) -> Link:
        return self.model.family.link

    @cached_property
    def dependence(self) -> Dependence:
        return Dependence(True, clusters_of(self.model.groups))

    def fitted_rows(self, n_rows: int) -> Array | slice:
        """GEE keeps no list of the rows that it dropped, so they are matched up in order."""
        if n_rows == len(self.exog):
            return slice(None)
        frame = self.model.data.frame
        labels = self.model.data.row_labels
        if frame.index.is_unique:
            return frame.index.get_indexer(labels)
        design = read_design(private.spec_of(self.model))
        values, complete = design.evaluate(frame)
        rows = design.rows({f: f.columns(value) for f, value in values.items()}, complete.sum())
        left = zip(np.flatnonzero(complete), frame.index[complete], rows, strict=True)
        return np.array(
            [
                next(at for at, label, row in left if label == own and np.allclose(row, fitted))
                for own, fitted in zip(labels, self.exog, strict=True)
            ]
        )

    def ordinary_cov(self, results: Results) -> Array | None:
        return None if results.cov_type == "naive" else results.cov_naive

    def recover_options(self, results: Results) -> Arguments:
        model = self.model
        recorded = ("cov_type", "ctol", "maxiter", "params_niter", "first_dep_update")
        options = {name: getattr(results, name) for name in recorded}
        options |= {"scale": model.scaletype, "scaling_factor": model.scaling_factor}
        if model.ddof_scale != self.exog.shape[1]:
            options["ddof_scale"] = model.ddof_scale
        return options

    def unrepeatable(self, results: Results) -> str | None:
        return None if self.model.constraint is None else "constraint"

    def model_arguments(self) -> Arguments:
        arguments = super().model_arguments()
        for name in ("family", "cov_struct"):  # a model writes into both
            arguments[name] = private.detached(arguments[name])
        # The default times are listed group by group, which need not be the order of the rows.
        default = np.concatenate([np.arange(len(y)) for y in self.model.endog_li])
        if np.array_equal(np.ravel(arguments["time"]), default):
            del arguments["time"]
        return arguments
