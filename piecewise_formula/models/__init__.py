"""statsmodels: an adapter per kind of model.

An adapter says which arguments its model takes, what its objective and dependence are, and how to
fit it again on other columns or rows. Nothing else in the library asks for a model's class.

To add a model, add a file here with a subclass of `ModelAdapter` that names the class it `serves`.
Every file of this package is imported, so it registers itself. A model with no adapter of its own
gets the base class, which reads and refits it but cannot search it.

What a finished fit was given is not all recorded in its results, and the next `fit()` overwrites
what the model holds. So a fit is copied when it is wrapped, and before any refit the recovered
options must prove themselves, by giving the fit's own numbers again.
"""

import importlib
import pkgutil

for _module in pkgutil.iter_modules(__path__):
    importlib.import_module(f"{__name__}.{_module.name}")
