"""SQLAlchemy tables, and the few transactions on them. The same on SQLite and Postgres."""
