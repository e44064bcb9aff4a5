"""Each kind of statsmodels model, against the same fit on hand-built columns."""

import warnings

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from samples import kinked
from statsmodels.miscmodels.ordinal_model import OrderedModel
from statsmodels.othermod.betareg import BetaModel

from piecewise_formula import PiecewiseResults

pytestmark = pytest.mark.filterwarnings("ignore:.*(converge|boundary|Hessian|optimization)")

DF = kinked(300).assign(
    share=lambda d: (d.wins + 0.5) / 21,
    grade=lambda d: pd.qcut(d.y + 9 * d.z, 3),
    zeros=lambda d: d.events * (d.z < 1),
    step=lambda d: 1.0 * (d.x >= 30),
)
POISSON, NEWTON = sm.families.Poisson(), {"disp": 0, "method": "newton", "maxiter": 200}
BFGS = {"disp": 0, "method": "bfgs", "maxiter": 2000, "gtol": 1e-8}
SIGMA = 0.5 ** np.abs(np.subtract.outer(np.arange(300), np.arange(300)))

FITS = {
    "ols": lambda t: smf.ols(f"y ~ {t} + z", DF).fit(),
    "hc3": lambda t: smf.ols(f"y ~ {t}", DF).fit(cov_type="HC3"),
    "robustcov": lambda t: smf.ols(f"y ~ {t}", DF).fit().get_robustcov_results("HC1"),
    "hac": lambda t: smf.ols(f"y ~ {t}", DF).fit(cov_type="HAC", cov_kwds={"maxlags": 3}),
    "cluster": lambda t: smf.ols(f"y ~ {t}", DF).fit(
        cov_type="cluster", cov_kwds={"groups": DF.unit}, use_t=True
    ),
    "wls": lambda t: smf.wls(f"y ~ {t}", DF, weights=DF.w).fit(),
    "gls": lambda t: smf.gls(f"y ~ {t}", DF, sigma=SIGMA).fit(),
    "glsar": lambda t: smf.glsar(f"y ~ {t}", DF, rho=0.3).fit(),
    "glm": lambda t: smf.glm(f"events ~ {t}", DF, family=POISSON, exposure=DF.w).fit(scale="X2"),
    "binomial": lambda t: smf.glm(
        f"wins + I(20 - wins) ~ {t}", DF, family=sm.families.Binomial()
    ).fit(),
    "logit": lambda t: smf.logit(f"hit ~ {t}", DF).fit(disp=0),
    "probit": lambda t: smf.probit(f"hit ~ {t}", DF).fit(disp=0, cov_type="HC0"),
    "poisson": lambda t: smf.poisson(f"events ~ {t}", DF, offset=np.log(DF.w)).fit(disp=0),
    "negativebinomial": lambda t: smf.negativebinomial(f"spread ~ {t}", DF).fit(**BFGS),
    "zero-inflated": lambda t: sm.ZeroInflatedPoisson.from_formula(f"zeros ~ {t}", DF).fit(**BFGS),
    "beta": lambda t: BetaModel.from_formula(f"share ~ {t}", DF).fit(**BFGS),
    "ordered": lambda t: OrderedModel.from_formula(f"grade ~ {t}", DF, distr="logit").fit(**BFGS),
    "rlm": lambda t: smf.rlm(f"y ~ {t}", DF, M=sm.robust.norms.TukeyBiweight()).fit(),
    "quantreg": lambda t: smf.quantreg(f"y ~ {t}", DF).fit(q=0.7),
    "gee": lambda t: smf.gee(
        f"clustered ~ {t}", "unit", DF, cov_struct=sm.cov_struct.Exchangeable()
    ).fit(),
    "mixed": lambda t: smf.mixedlm(f"clustered ~ {t}", DF, groups="unit").fit(),
    "cox": lambda t: smf.phreg(f"time ~ {t} + z", DF, status=DF.died, ties="efron").fit(),
}


def rows(fit, *names):
    return [list(fit.model.data.param_names).index(name) for name in names]


@pytest.mark.parametrize("name", FITS)
def test_slopes_errors_and_intervals(name):
    want, res = FITS[name]("left + right"), PiecewiseResults(FITS[name]("hinge(x, 30)"))
    got, at = res.segments(alpha=0.1), rows(want, "left", "right")
    assert_allclose(got.slope, np.asarray(want.params)[at], rtol=2e-3)
    assert_allclose(got.slope_se, np.asarray(want.bse)[at], rtol=2e-3)
    assert_allclose(
        got[["slope_lower", "slope_upper"]], np.asarray(want.conf_int(0.1))[at], rtol=3e-3
    )
    assert_allclose(
        np.log(got.slope_pvalue + 1e-300), np.log(np.asarray(want.pvalues)[at] + 1e-300), rtol=1e-2
    )
    assert "30 <= x <= 100" in res.summary().as_text()
    assert np.isfinite(res.plot().axes[0].lines[0].get_ydata()).all()


@pytest.mark.parametrize("name", FITS)
def test_continuity_refits_the_same_kind_of_model(name):
    want = FITS[name]("left + right + step")
    got = PiecewiseResults(FITS[name]("hinge(x, 30)")).test_continuity()
    assert got.pvalue == pytest.approx(np.asarray(want.pvalues)[rows(want, "step")[0]], rel=1e-2)


@pytest.mark.parametrize(
    "name", ["ols", "wls", "glm", "logit", "negativebinomial", "rlm", "gee", "mixed", "cox"]
)
def test_predictions(name):
    new = DF[["x", "z", "left", "right"]][::60]
    want, res = FITS[name]("left + right"), PiecewiseResults(FITS[name]("hinge(x, 30)"))
    expected, frame = want.predict(exog=new), res.get_prediction(new).summary_frame()
    assert_allclose(frame.iloc[:, 0], getattr(expected, "predicted_values", expected), rtol=1e-3)
    assert (frame.iloc[:, 2] < frame.iloc[:, 0]).all() and (
        frame.iloc[:, 0] < frame.iloc[:, 3]
    ).all()


@pytest.mark.parametrize(
    "name", ["wls", "gls", "glsar", "cluster", "binomial", "poisson", "rlm", "gee", "cox"]
)
def test_bootstrap_errors_are_near_the_fit_s(name):
    res = PiecewiseResults(FITS[name]("hinge(x, 30)"))
    ratio = res.bootstrap(40, rng=0).segments().slope_se / res.segments().slope_se
    assert ratio.between(0.55, 1.7).all()


@pytest.mark.parametrize(
    "fit",
    [
        lambda: smf.ols("y ~ hinge(x, 30)", DF).fit_regularized(alpha=0.01),
        lambda: smf.logit("hit ~ hinge(x, 30)", DF).fit_regularized(alpha=0.01, disp=0),
    ],
)
def test_regularised_fits_have_slopes_and_no_errors(fit):
    res = PiecewiseResults(fit())
    assert_allclose(res.segments().slope, np.cumsum(np.asarray(res.results.params)[1:]))
    assert res.segments().slope_se.isna().all() and "penalised" in res.summary().as_text()
    with pytest.raises(ValueError, match="penalised"):
        res.test_linearity()


@pytest.mark.parametrize(
    "fit, words",
    [
        (lambda: smf.mnlogit("I(unit % 3) ~ hinge(x, 30)", DF).fit(disp=0), "MNLogit"),
        (lambda: smf.ols("y ~ hinge(x, 30)", DF), r"\.fit\(\)"),
        (lambda: sm.OLS(DF.y, DF.x).fit(), "no formula"),
        (lambda: smf.ols("y ~ x", DF).fit(), "no piecewise term"),
        (lambda: smf.ols("y ~ hinge(x, 30) + I(x**2)", DF).fit(), "no segment slopes"),
        (lambda: smf.ols("y ~ hinge(x, 30) * x", DF).fit(), "no segment slopes"),
        (lambda: smf.ols("y ~ center(hinge(x, 30))", DF).fit(), "no segment slopes"),
        (lambda: smf.quantreg("y ~ hinge(I(x * 1e6), 3e7)", DF).fit(), "rescale"),
        (lambda: smf.ols("y ~ hinge(x, 30) + I(z * 1e18)", DF).fit(), "rescale"),
    ],
)
def test_what_cannot_be_read_is_refused(fit, words):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        fit = fit()
    with pytest.raises((TypeError, ValueError), match=words):
        PiecewiseResults(fit).segments()
