"""Errors, intervals, tests and the choice of a count, on arrays.

Words
-----
A *contrast* is a row that turns the parameters into one number: a slope, a mean, an effect. Some
contrasts *move* with the knots. A knot's *shift* is a small change of its place. To first order it
is one more coefficient, of a column that is a step at the knot, and the design with those columns
is the *linearised* one. A knot's *trace* is the best fit with that knot held at many places.

Intervals after a search
------------------------
Wald intervals in the linearised design (Muggeo 2003) are too short, as the loss is far from
quadratic in a knot. So every interval is a quantity's range over all fits whose loss is within a
*cut-off* of the best (Hinkley 1971), and its p-value is the level at which that range reaches zero.
The fits are those along the traces (trace.py), each with the ellipsoid of coefficients that the
rest of the cut-off allows (profile.py). They ignore `min_size` and `candidates`, which restrict the
estimate and not the truth. The cut-off is

    inflation * t(df)**2 * dispersion.

- The *inflation* allows for a knot being no regular parameter. It is simulated, from the design
  and the fitted bend less what noise could have made (calibration.py). It tends to 1 as the bend
  gets clear. The place of a jump has a law of its own (Hansen 2000).
- The *dispersion* is the model's own, unless the fit declares a robust covariance. Then each
  contrast has its own: the one at which its ordinary variance in the linearised design equals its
  robust one (linearised.py). The usual robust variances are far too small on the residuals of a
  bent line. So unequal variances and clusters get the bias-reduced sandwich of Bell and McCaffrey
  (2002) (sandwich.py), and serial errors an autoregression fitted by restricted likelihood
  (autoregression.py).
- The *df* are Satterthwaite's: those of the chi-squared law that varies as much as the
  estimated variance does.

Knots and segments are numbered along x. A *weak* knot fits nearly as well elsewhere, where it
renumbers the others, so it is traced along all of x too (ranks.py).

All intervals take the number of knots as given. Widening them over rival counts makes some several
times longer, and still does not cover where a bend is weak.

References
----------
Bell and McCaffrey (2002). Bias reduction in standard errors for linear regression with multi-stage
    samples. Survey Methodology 28, 169-181.
Hansen (2000). Sample splitting and threshold estimation. Econometrica 68, 575-603.
Hinkley (1971). Inference in two-phase regression. JASA 66, 736-743.
Muggeo (2003). Estimating regression models with unknown break-points. Statistics in Medicine 22,
    3055-3071.
"""
