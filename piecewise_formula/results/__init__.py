"""The wrapper and its tables.

A *line* is all that moves with one variable (lines.py). A *group* is one setting of the other
variables (groups.py). Every number in a table or a plot is a contrast of a line in a group
(quantities.py), read by the fit's interval method (uncertainty.py). So a new number needs only a
new contrast, and a new table only a method in tables.py.
"""
