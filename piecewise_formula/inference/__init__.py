"""Errors, intervals, tests and resampling, on arrays."""
