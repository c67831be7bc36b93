"""Exporting a job's model for use elsewhere: as a script that trains it again, or for MLflow."""
