"""The model families, their preprocessing and metrics, and the model that a job delivers."""

OWN_SCORER = " (your scorer)"
"""The ending of a scorer object's name, so that it is never taken for a built-in metric."""
