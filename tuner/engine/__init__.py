"""The search itself. NumPy and SciPy only: no I/O, no clock, no global random state."""
