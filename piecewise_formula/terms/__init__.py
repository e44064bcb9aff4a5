"""The terms ``hinge`` and ``segment``: their arguments, and what they learn from the data.

Whatever x holds, a term turns it into floats once, by its `Axis`. Nothing below this package sees
a pandas type, a date or a missing value that is not NaN.
"""
