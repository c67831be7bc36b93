"""All the SQL, the same on SQLite and Postgres.

Callers pass a `Database` to the functions of `jobs`, `trials`, `files`, `leases` and `studies`, and
get the dataclasses of `records`. Tables (`schema`) and connections (`rows`) stay in here.
"""
