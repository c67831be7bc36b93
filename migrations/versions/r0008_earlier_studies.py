"""What a study keeps of the earlier studies that it learns from, and its trust in each."""

import sqlalchemy as sa
from alembic import op

revision = "0008"
down_revision = "0007"


def upgrade() -> None:
    op.add_column(
        "tuner_jobs", sa.Column("learned_from", sa.Text, nullable=False, server_default="[]")
    )
    op.create_table(
        "tuner_earlier_studies",
        sa.Column(
            "job_id",
            sa.Integer,
            sa.ForeignKey("tuner_jobs.id", ondelete="CASCADE"),
            primary_key=True,
        ),
        sa.Column("place", sa.Integer, primary_key=True),
        sa.Column("content", sa.Text, nullable=False),
    )
