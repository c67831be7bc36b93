"""A job's own table of test rows, and the predictions for its verdict's rows."""

import sqlalchemy as sa
from alembic import op

revision = "0007"
down_revision = "0006"


def upgrade() -> None:
    # Alembic would add the foreign key in a second step, which SQLite does not have.
    op.execute(
        "ALTER TABLE tuner_jobs ADD COLUMN test_dataset_id INTEGER REFERENCES tuner_datasets (id)"
    )
    op.create_index("ix_tuner_jobs_test_dataset_id", "tuner_jobs", ["test_dataset_id"])
    op.create_table(
        "tuner_held_out_parts",
        sa.Column(
            "whole_id",
            sa.Integer,
            sa.ForeignKey("tuner_jobs.id", ondelete="CASCADE"),
            primary_key=True,
        ),
        sa.Column("part", sa.Integer, primary_key=True),
        sa.Column("content", sa.LargeBinary, nullable=False),
    )
