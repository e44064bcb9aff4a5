"""Summaries and plots, made from finished tables."""
