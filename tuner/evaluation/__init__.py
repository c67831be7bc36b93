"""Cross-validating trials: one fold as the unit of work, workers to run it, and the run loop."""
