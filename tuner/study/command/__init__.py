"""A user's command as the function that a study optimises, for `tuner run`."""
