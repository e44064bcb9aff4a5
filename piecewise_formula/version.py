"""The package's version. Pickles carry it, so raise it whenever a stored class changes."""

__version__ = "0.2.1"
