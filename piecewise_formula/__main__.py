"""A demo: at what age does household income peak?"""

import statsmodels.api as sm

from . import find_knots

voters = sm.datasets.anes96.load_pandas().data
print(find_knots("income ~ segment(age, find=1)", voters).summary())
