"""Learning curves, several objectives, and notes on a trial."""

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    for column in ("scores", "curve", "notes"):
        op.add_column("tuner_trials", sa.Column(column, sa.Text))
    op.create_table(
        "tuner_reports",
        sa.Column(
            "job_id",
            sa.Integer,
            sa.ForeignKey("tuner_jobs.id", ondelete="CASCADE"),
            primary_key=True,
        ),
        sa.Column("revision", sa.BigInteger, primary_key=True),
        sa.Column("number", sa.Integer, nullable=False),
        sa.Column("step", sa.BigInteger),
        sa.Column("score", sa.Text),
        sqlite_with_rowid=False,
    )
