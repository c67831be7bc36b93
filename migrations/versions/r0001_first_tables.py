"""The first release's schema. No database is upgraded to it, since a new one gets the newest."""

revision = "0001"
down_revision = None
