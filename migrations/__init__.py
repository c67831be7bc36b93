"""Alembic migrations, installed as `tuner.migrations` and applied when a database is opened."""
