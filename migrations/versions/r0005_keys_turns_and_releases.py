"""Keys and their sessions, the fair queue, and published models."""

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    op.add_column("tuner_datasets", sa.Column("uploaded_by", sa.Text))
    op.add_column("tuner_jobs", sa.Column("started_by", sa.Text))
    op.add_column("tuner_jobs", sa.Column("turn_at", sa.Double))
    for name in ("priority", "model_version"):
        op.add_column("tuner_jobs", sa.Column(name, sa.Integer, nullable=False, server_default="0"))
    op.create_table(
        "tuner_shares",
        sa.Column("person", sa.Text, primary_key=True),
        sa.Column("seconds", sa.Double, nullable=False),
    )
    op.create_table(
        "tuner_keys",
        sa.Column("id", sa.Integer, primary_key=True),
        sa.Column("name", sa.Text, nullable=False),
        sa.Column("role", sa.Text, nullable=False),
        sa.Column("digest", sa.Text, nullable=False, index=True),
        sa.Column("created_at", sa.Double, nullable=False),
        sa.Column("revoked_at", sa.Double),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "tuner_sessions",
        sa.Column("digest", sa.Text, primary_key=True),
        sa.Column("key_id", sa.Integer, sa.ForeignKey("tuner_keys.id")),
        sa.Column("expires_at", sa.Double, nullable=False),
    )
    op.create_table(
        "tuner_releases",
        sa.Column("id", sa.Integer, primary_key=True),
        sa.Column("name", sa.Text, nullable=False, index=True),
        sa.Column("job_id", sa.Integer, nullable=False, index=True),
        sa.Column("model_version", sa.Integer, nullable=False),
        sa.Column("published_by", sa.Text),
        sa.Column("published_at", sa.Double, nullable=False),
        sa.Column("withdrawn_at", sa.Double),
        sa.Column("withdrawal_key", sa.Text),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "tuner_release_parts",
        sa.Column(
            "whole_id",
            sa.Integer,
            sa.ForeignKey("tuner_releases.id", ondelete="CASCADE"),
            primary_key=True,
        ),
        sa.Column("part", sa.Integer, primary_key=True),
        sa.Column("content", sa.LargeBinary, nullable=False),
    )
