"""Stored jobs: the queue, who owns a job, and what the command line and REST show of it."""
