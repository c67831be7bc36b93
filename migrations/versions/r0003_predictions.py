"""Out-of-fold predictions, from which a job's blend is chosen."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    op.create_table(
        "tuner_predictions",
        sa.Column(
            "job_id",
            sa.Integer,
            sa.ForeignKey("tuner_jobs.id", ondelete="CASCADE"),
            primary_key=True,
        ),
        sa.Column("number", sa.Integer, primary_key=True),
        sa.Column("content", sa.LargeBinary, nullable=False),
    )
