"""The model families, their preprocessing and metrics, and the model that a job delivers."""
