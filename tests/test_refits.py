"""A refit keeps the whole model, or is refused by name. Nothing later changes a result."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from samples import kinked
from statsmodels.discrete.conditional_models import ConditionalLogit
from statsmodels.discrete.truncated_model import TruncatedLFPoisson

from piecewise_formula import PiecewiseResults, find_knots

pytestmark = pytest.mark.filterwarnings("ignore:.*(converge|boundary|Hessian|Dropped)")

DF = kinked(240).assign(step=lambda d: 1.0 * (d.x >= 30), half=np.arange(240) // 20 % 2)
POISSON = sm.families.Poisson()
TIGHT = {"disp": 0, "method": "newton", "maxiter": 200}


class OwnGLM(sm.GLM):
    def __init__(self, endog, exog, **kwargs):
        super().__init__(endog, exog, **kwargs)


FITS = {
    "constrained": lambda t: smf.glm(f"y ~ z + {t}", DF).fit_constrained("z = 1"),
    "scale": lambda t: smf.glm(f"y ~ {t}", DF).fit(scale=30.0),
    "scale by deviance": lambda t: smf.glm(f"spread ~ {t}", DF, family=POISSON).fit(scale="dev"),
    "fixed scale": lambda t: smf.ols(f"y ~ {t}", DF).fit(
        cov_type="fixed_scale", cov_kwds={"scale": 4}
    ),
    "scaling factor": lambda t: smf.glm(f"events ~ {t}", DF, family=POISSON).fit(
        cov_type="HC0", cov_kwds={"scaling_factor": 4.0}
    ),
    "panels by time": lambda t: smf.ols(f"y ~ {t}", DF).fit(
        cov_type="hac-panel", cov_kwds={"time": DF.unit.to_numpy(), "maxlags": 2}
    ),
    "gee scale": lambda t: smf.gee(f"spread ~ {t}", "unit", DF, family=POISSON).fit(
        cov_type="naive", scale="X2"
    ),
    "quantile options": lambda t: smf.quantreg(f"y ~ {t}", DF).fit(
        q=0.3, vcov="iid", kernel="gau", bandwidth="bofinger"
    ),
    "variance components": lambda t: smf.mixedlm(
        f"clustered ~ {t}", DF, groups="unit", re_formula="1", vc_formula={"half": "0 + C(half)"}
    ).fit(),
    "subclass": lambda t: OwnGLM.from_formula(
        f"events ~ {t}", DF, family=POISSON, exposure=DF.w
    ).fit(),
    "conditional logit": lambda t: ConditionalLogit.from_formula(
        f"hit ~ 0 + {t}", DF, groups=DF.unit
    ).fit(**TIGHT),
    "truncated": lambda t: TruncatedLFPoisson.from_formula(
        f"events ~ {t}", DF[DF.events > 1], truncation=1
    ).fit(**TIGHT),
    "cox clusters": lambda t: smf.phreg(f"time ~ {t}", DF).fit(groups=DF.unit.to_numpy()),
}


@pytest.mark.parametrize("fit", FITS.values(), ids=FITS)
def test_continuity_is_that_of_the_same_fit_with_a_step(fit):
    want = fit("left + right + step")
    got = PiecewiseResults(fit("hinge(x, 30)")).test_continuity()
    position = list(want.model.data.param_names).index("step")
    assert got.pvalue == pytest.approx(np.asarray(want.pvalues)[position], rel=0.02)


@pytest.mark.parametrize(
    "name", ["constrained", "variance components", "subclass", "conditional logit", "truncated"]
)
def test_the_bootstrap_is_of_the_same_model(name):
    res = PiecewiseResults(FITS[name]("hinge(x, 30)"))
    table, resampled = res.segments(), res.bootstrap(15, rng=0).segments()
    assert ((resampled.slope_lower < table.slope) & (table.slope < resampled.slope_upper)).all()
    assert (resampled.slope_se / table.slope_se).between(0.4, 2.5).all()


def test_a_fit_with_no_covariance_is_refused_with_a_remedy():
    fit = smf.poisson("events ~ hinge(x, 30)", DF).fit(method="nm", skip_hessian=True, disp=0)
    with pytest.raises(ValueError, match="no covariance.* another method="):
        PiecewiseResults(fit).segments()


def test_what_cannot_be_kept_is_refused_with_another_way():
    stopped = smf.logit("hit ~ hinge(x, 30)", DF).fit(disp=0, maxiter=1)
    with pytest.raises(ValueError, match="not converged.*jump=True"):
        PiecewiseResults(stopped).test_continuity()
    with pytest.raises(ValueError, match="resample the rows yourself"):
        PiecewiseResults(stopped).bootstrap()


@pytest.mark.parametrize(
    "model, first",
    [
        (lambda: smf.glm("spread ~ hinge(x, 30)", DF, family=POISSON), {"scale": "X2"}),
        (lambda: smf.phreg("time ~ hinge(x, 30)", DF), {"groups": DF.unit.to_numpy()}),
        (lambda: smf.mixedlm("clustered ~ hinge(x, 30)", DF, groups="unit"), {"reml": False}),
    ],
)
def test_a_later_fit_changes_no_result(model, first):
    def read(res):
        return res.summary().as_text(), res.test_continuity().pvalue

    want = read(PiecewiseResults(model().fit(**first)))
    shared = model()
    res = PiecewiseResults(shared.fit(**first))
    shared.fit()
    assert read(res) == want


def test_the_wrapper_outlives_remove_data():
    for res in (
        PiecewiseResults(smf.ols("y ~ hinge(x, 30)", DF).fit()),
        find_knots("events ~ hinge(x, find=1)", DF, smf.glm, family=POISSON),
    ):
        res.results.remove_data()
        assert len(res.get_prediction().summary_frame()) == len(DF)
        assert "Segments" in res.summary().as_text() and res.test_linearity().pvalue < 0.01
        with pytest.raises(ValueError, match="wrap it before"):
            PiecewiseResults(res.results)


@pytest.mark.parametrize("index", [DF.index, ["same"] * len(DF)])
def test_gee_with_a_missing_row(index):
    data = DF.assign(y=DF.y.mask(DF.index == 3)).set_axis(index)
    fit = smf.gee("y ~ segment(x, at=30)", "unit", data).fit()
    table = PiecewiseResults(fit).segments()
    assert_allclose(table.slope_se, fit.bse[1:])
    assert list(table.nobs) == [(DF.x < 30).sum() - 1, (DF.x >= 30).sum()]


def test_bic_is_that_of_the_likelihood():
    weights = np.arange(len(DF)) % 3
    merged = smf.glm("events ~ hinge(x, 30)", DF, family=POISSON, freq_weights=weights).fit()
    assert PiecewiseResults(merged).bic == pytest.approx(3 * np.log(weights.sum()) - 2 * merged.llf)
    gee = smf.gee("events ~ hinge(x, 30)", "unit", DF, family=POISSON).fit()
    assert PiecewiseResults(gee).bic == pytest.approx(3 * np.log(len(DF)) - 2 * gee.llf)


def test_a_penalised_prediction_is_on_the_response_scale():
    fit = smf.logit("hit ~ hinge(x, 30)", DF).fit_regularized(alpha=0.01, disp=0)
    frame = PiecewiseResults(fit).get_prediction(DF[:5]).summary_frame()
    pd.testing.assert_series_equal(frame["mean"], fit.predict(DF[:5]), check_names=False)
