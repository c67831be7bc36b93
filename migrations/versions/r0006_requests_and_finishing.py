"""One table for the Idempotency-Keys of all requests, and a mark for a job that is being finished.

The keys that were kept beside jobs, tables and releases move into the new table.
"""

import sqlalchemy as sa
from alembic import op

from tuner.store.rows import lookup_key
from tuner.store.schema import Now

revision = "0006"
down_revision = "0005"

_OLD_KEYS = sa.text(
    "SELECT 'datasets', key, id FROM tuner_datasets WHERE key IS NOT NULL "
    "UNION SELECT 'jobs', key, id FROM tuner_jobs WHERE key LIKE 'request:%' "
    "UNION SELECT 'job ' || id, last_request, 0 FROM tuner_jobs WHERE last_request IS NOT NULL "
    "UNION SELECT 'model ' || name, withdrawal_key, 0 FROM tuner_releases "
    "WHERE withdrawal_key IS NOT NULL"
)


def upgrade() -> None:
    requests = op.create_table(
        "tuner_requests",
        sa.Column("subject", sa.Text, primary_key=True),
        sa.Column("key", sa.Text, primary_key=True),
        sa.Column("digest", sa.Text),
        sa.Column("result", sa.Integer, nullable=False),
        sa.Column("created_at", sa.Double, nullable=False, index=True),
    )
    connection = op.get_bind()
    old_keys = [
        {"subject": lookup_key("subject", subject), "key": key, "result": result}
        for subject, key, result in connection.execute(_OLD_KEYS)
    ]
    if old_keys:
        connection.execute(requests.insert().values(created_at=Now()), old_keys)
    op.execute("UPDATE tuner_jobs SET key = NULL WHERE key LIKE 'request:%'")
    op.drop_index("ix_tuner_datasets_key", "tuner_datasets")
    op.drop_column("tuner_datasets", "key")
    op.drop_column("tuner_jobs", "last_request")
    op.drop_column("tuner_releases", "withdrawal_key")
    op.add_column("tuner_jobs", sa.Column("finish_reason", sa.Text))
