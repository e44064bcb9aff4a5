"""The wrapper around a fit, and the tables that it gives."""
