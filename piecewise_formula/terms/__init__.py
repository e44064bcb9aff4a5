"""The terms ``hinge`` and ``segment``, and what they learn from the data."""
