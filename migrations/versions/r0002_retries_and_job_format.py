"""Keys for retried requests, and what a table's job must now say of itself.

A job from before is marked as legacy and keeps its columns' kinds, so that it is read, fitted and
scored as it was when it is resumed.
"""

import json
import re

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"

_TABLE_JOBS = sa.text(
    "SELECT job.id, settings, warnings, summary, description FROM tuner_jobs AS job "
    "JOIN tuner_datasets AS dataset ON dataset.id = job.dataset_id"
)
_UPDATE = sa.text("UPDATE tuner_jobs SET settings = :settings, summary = :summary WHERE id = :id")


def upgrade() -> None:
    op.add_column("tuner_datasets", sa.Column("key", sa.Text))
    op.create_index("ix_tuner_datasets_key", "tuner_datasets", ["key"])
    op.add_column("tuner_jobs", sa.Column("last_request", sa.Text))
    # Owners now name their machine in another way, so only their leases can show them to be gone.
    op.execute("UPDATE tuner_jobs SET lease_until = 0 WHERE owner IS NOT NULL")
    op.execute(
        "UPDATE tuner_trials SET lease_until = 0 WHERE holder IS NOT NULL AND status = 'running'"
    )

    connection = op.get_bind()
    for job_id, *texts in connection.execute(_TABLE_JOBS).all():
        settings, warnings, summary, table = (text and json.loads(text) for text in texts)
        columns = {column["name"]: column for column in table["columns"]}
        first = {warning["code"]: warning for warning in reversed(warnings)}
        doubts = first.keys() & {"time_order", "repeated_entities"}
        settings |= {
            "kinds": {name: column["kind"] for name, column in columns.items()},
            "is_legacy": True,
            "is_nested": False,
            "doubts": {code: first[code]["columns"] for code in sorted(doubts)},
        }
        if summary:
            rows = table["rows"] - columns[settings["target"]]["missing"]
            if warning := first.get("final_subsample"):
                rows = int(re.findall(r"\d[\d,]*", warning["message"])[0].replace(",", ""))
            summary["model_rows"] = rows
        values = {"settings": json.dumps(settings), "summary": summary and json.dumps(summary)}
        connection.execute(_UPDATE, {"id": job_id, **values})
