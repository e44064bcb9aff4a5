"""patsy and formulaic: registering the terms, evaluating formulas, and reading and rewriting them.

A *factor* is one expression of a formula, like ``hinge(x, 30)`` or ``C(g)``. A *block* is the
columns that are a product of factors. A *spec* is an engine's own record of a design, which
`engines` reads into one form for both. Every name that a host has not made public is in `private`.
"""
