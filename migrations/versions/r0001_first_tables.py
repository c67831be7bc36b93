"""Datasets, jobs, trials and stored files."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None


def upgrade() -> None:
    op.create_table(
        "tuner_datasets",
        sa.Column("id", sa.Integer, primary_key=True),
        sa.Column("name", sa.Text, nullable=False),
        sa.Column("fingerprint", sa.Text, nullable=False, index=True),
        sa.Column("is_uploaded", sa.Boolean, nullable=False),
        sa.Column("reading", sa.Text, nullable=False),
        sa.Column("description", sa.Text, nullable=False),
        sa.Column("created_at", sa.Double, nullable=False),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "tuner_jobs",
        sa.Column("id", sa.Integer, primary_key=True),
        sa.Column("kind", sa.Text, nullable=False),
        sa.Column("name", sa.Text, nullable=False),
        sa.Column("key", sa.Text, index=True),
        sa.Column("status", sa.Text, nullable=False, index=True),
        sa.Column("is_submitted", sa.Boolean, nullable=False),
        sa.Column("owner", sa.Text),
        sa.Column("lease_until", sa.Double),
        sa.Column("crashes", sa.Integer, nullable=False),
        sa.Column("dataset_id", sa.Integer, sa.ForeignKey("tuner_datasets.id"), index=True),
        sa.Column("settings", sa.Text, nullable=False),
        sa.Column("plan", sa.Text, nullable=False),
        sa.Column("n_trials", sa.Integer),
        sa.Column("time_budget", sa.Double),
        sa.Column("revision", sa.BigInteger, nullable=False),
        sa.Column("trials_done", sa.Integer, nullable=False),
        sa.Column("best_number", sa.Integer),
        sa.Column("best_score", sa.Double),
        sa.Column("records", sa.Text, nullable=False),
        sa.Column("seconds", sa.Double, nullable=False),
        sa.Column("stop_reason", sa.Text),
        sa.Column("error", sa.Text),
        sa.Column("warnings", sa.Text, nullable=False),
        sa.Column("verdict", sa.Text),
        sa.Column("summary", sa.Text),
        sa.Column("created_at", sa.Double, nullable=False),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "tuner_trials",
        _part_of("job_id", "tuner_jobs"),
        sa.Column("number", sa.Integer, primary_key=True),
        sa.Column("revision", sa.BigInteger, nullable=False),
        sa.Column("particle", sa.Integer, nullable=False),
        sa.Column("status", sa.Text, nullable=False),
        sa.Column("params", sa.Text, nullable=False),
        sa.Column("position", sa.Text, nullable=False),
        sa.Column("velocity", sa.Text, nullable=False),
        sa.Column("violation", sa.Double, nullable=False),
        sa.Column("score", sa.Double),
        sa.Column("folds", sa.Text, nullable=False),
        sa.Column("fold_scores", sa.Text, nullable=False),
        sa.Column("error", sa.Text),
        sa.Column("seconds", sa.Double),
        sa.Column("elapsed", sa.Double),
        sa.Column("details", sa.Text),
        sa.Column("holder", sa.Text),
        sa.Column("lease_until", sa.Double),
        sa.Column("ask_key", sa.Text),
    )
    for column in ("revision", "status", "ask_key"):
        op.create_index(f"ix_tuner_trials_{column}", "tuner_trials", ["job_id", column])
    for name, whole in (
        ("tuner_dataset_parts", "tuner_datasets"),
        ("tuner_split_parts", "tuner_jobs"),
        ("tuner_model_parts", "tuner_jobs"),
    ):
        op.create_table(
            name,
            _part_of("whole_id", whole),
            sa.Column("part", sa.Integer, primary_key=True),
            sa.Column("content", sa.LargeBinary, nullable=False),
        )


def _part_of(name: str, whole: str) -> sa.Column[int]:
    key = sa.ForeignKey(f"{whole}.id", ondelete="CASCADE")
    return sa.Column(name, sa.Integer, key, primary_key=True)
