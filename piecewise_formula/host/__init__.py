"""The only readers of patsy, formulaic and statsmodels internals."""
