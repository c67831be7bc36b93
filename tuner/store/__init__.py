"""All the SQL, the same on SQLite and Postgres.

Callers pass a `Database` to the functions of the other modules, and get the dataclasses of
`records`. Tables (`schema`) and connections (`rows`, `sqlite`, `postgres`) stay in here.
"""
