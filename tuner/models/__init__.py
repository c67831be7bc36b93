"""The model catalogue, its preprocessing, and the model that a job delivers."""
