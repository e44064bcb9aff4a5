"""How a model is fitted at fixed knots: a loss per kind of model, on arrays.

A *loss* is a residual sum of squares, a deviance, -2 log L or a sum of check losses. A difference
of two losses, divided by the *dispersion*, is a likelihood ratio.

A *design* has one row per column of the model. The *predictor* is the design times the
parameters, without any offset.

Near a fit, every loss resembles weighted least squares. That *working problem* is how the search
and the inference treat all models alike, and an objective declares as traits how far it can be
trusted. Nothing outside this package asks for an objective's type.
"""
