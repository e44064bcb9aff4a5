"""`find_knots` and `smooth`: a formula in, results out.

A search (find.py) evaluates the formula once with *placeholders* for the searched terms, which
gives its arrays. The user's limits (limits.py) become constraints on the knots. Once those are
found, and any shape has had its say (shapes.py), they are written into the formula, and statsmodels
fits that (final.py).
"""
