"""A demo: when did the rise of CO2 at Mauna Loa speed up?"""

import statsmodels.api as sm

from . import find_knots

weekly = sm.datasets.co2.load_pandas().data
yearly = weekly.groupby(weekly.index.year.rename("year")).mean().reset_index()
serial_errors = {"cov_type": "HAC", "cov_kwds": {"maxlags": 4}}
print(find_knots("co2 ~ segment(year, find=1)", yearly, fit_kwargs=serial_errors).summary())
