"""The tables. The migrations bring an older database to them; a test keeps the two alike."""

import json

import sqlalchemy as sa
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.sql.functions import FunctionElement

from tuner.engine.curve import ScoreJson, curve_from_json, curve_to_json
from tuner.engine.trial import Score
from tuner.errors import storable

REVISION = "0008"
"""The newest migration."""


class Json(sa.TypeDecorator[object]):
    """A column of JSON as ASCII text. JSONB would reorder keys and refuse NUL."""

    impl = sa.Text
    cache_ok = True

    def process_bind_param(self, value: object, dialect: sa.Dialect) -> str | None:
        return None if value is None else json.dumps(value, allow_nan=False, separators=(",", ":"))

    def process_result_value(self, value: str | None, dialect: sa.Dialect) -> object:
        return None if value is None else json.loads(value)


class Notes(sa.TypeDecorator[dict[str, object]]):
    """A column of a trial's notes, which is NULL where there are none."""

    impl = Json
    cache_ok = True

    def process_bind_param(self, value: dict[str, object] | None, dialect: sa.Dialect) -> object:
        return value or None

    def process_result_value(
        self, value: dict[str, object] | None, dialect: sa.Dialect
    ) -> dict[str, object]:
        return value or {}


class Curve(sa.TypeDecorator[dict[int, Score]]):
    """A column of pairs of a step and its score, which is NULL where there are none."""

    impl = Json
    cache_ok = True

    def process_bind_param(self, value: dict[int, Score] | None, dialect: sa.Dialect) -> object:
        return curve_to_json(value) if value else None

    def process_result_value(
        self, value: list[tuple[int, ScoreJson]] | None, dialect: sa.Dialect
    ) -> dict[int, Score]:
        return curve_from_json(value or [])


class Text(sa.TypeDecorator[str]):
    """A column of users' text, with escapes for the characters that a database cannot hold."""

    impl = sa.Text
    cache_ok = True

    def process_bind_param(self, value: str | None, dialect: sa.Dialect) -> str | None:
        return value and storable(value)


class Now(FunctionElement[float]):
    """Seconds since 1970 by the database's clock, the only one that all machines share."""

    type = sa.Double()
    inherit_cache = True


@compiles(Now, "sqlite")
def _sqlite_now(*_: object, **__: object) -> str:
    return "((julianday('now') - 2440587.5) * 86400.0)"


@compiles(Now, "postgresql")
def _postgres_now(*_: object, **__: object) -> str:
    return "date_part('epoch', clock_timestamp())"


# Names carry a prefix, so that the tables can share a database with another program's.
metadata = sa.MetaData()

# As Alembic makes it.
version = sa.Table(
    "tuner_version", metadata, sa.Column("version_num", sa.String(32), primary_key=True)
)

datasets = sa.Table(
    "tuner_datasets",
    metadata,
    sa.Column("id", sa.Integer, primary_key=True),
    sa.Column("name", Text, nullable=False),
    sa.Column("fingerprint", sa.Text, nullable=False, index=True),
    sa.Column("is_uploaded", sa.Boolean, nullable=False),  # else it goes with its owner's last job
    sa.Column("reading", Json, nullable=False),
    sa.Column("description", Json, nullable=False),
    sa.Column("uploaded_by", Text),
    sa.Column("created_at", sa.Double, nullable=False),
    sqlite_autoincrement=True,
)

jobs = sa.Table(
    "tuner_jobs",
    metadata,
    sa.Column("id", sa.Integer, primary_key=True),
    sa.Column("kind", sa.Text, nullable=False),  # table, study or search
    sa.Column("name", Text, nullable=False),
    sa.Column("key", sa.Text, index=True),  # how a named study or a search is found again
    sa.Column("status", sa.Text, nullable=False, index=True),
    sa.Column("is_submitted", sa.Boolean, nullable=False),  # queue workers may take it
    sa.Column("owner", sa.Text),
    sa.Column("lease_until", sa.Double),
    sa.Column("crashes", sa.Integer, nullable=False),  # lost owners since the last finished trial
    sa.Column("dataset_id", sa.ForeignKey(datasets.c.id), index=True),
    sa.Column("test_dataset_id", sa.ForeignKey(datasets.c.id), index=True),
    sa.Column("settings", Json, nullable=False),
    sa.Column("plan", Json, nullable=False),
    sa.Column("n_trials", sa.Integer),
    sa.Column("time_budget", sa.Double),
    sa.Column("revision", sa.BigInteger, nullable=False),  # counts writes to its trials
    sa.Column("trials_done", sa.Integer, nullable=False),
    sa.Column("best_number", sa.Integer),
    sa.Column("best_score", sa.Double),
    sa.Column("records", Json, nullable=False),  # the latest [trials done, new best score] pairs
    sa.Column("seconds", sa.Double, nullable=False),
    sa.Column("stop_reason", sa.Text),
    sa.Column("error", Text),
    sa.Column("warnings", Json, nullable=False),
    sa.Column("verdict", Json),
    sa.Column("summary", Json),
    # From a finish to the next resume, the job runs no trial and ends with this stop reason.
    sa.Column("finish_reason", sa.Text),
    sa.Column("started_by", Text),  # a key's name
    sa.Column("priority", sa.Integer, nullable=False, server_default="0"),
    # When its latest turn began or ended. NULL before its first, and while it runs out of turn.
    sa.Column("turn_at", sa.Double),
    sa.Column("model_version", sa.Integer, nullable=False, server_default="0"),  # counts its models
    sa.Column("learned_from", Json, nullable=False, server_default="[]"),  # with the trust in each
    sa.Column("created_at", sa.Double, nullable=False),
    sqlite_autoincrement=True,
)

trials = sa.Table(
    "tuner_trials",
    metadata,
    sa.Column("job_id", sa.ForeignKey(jobs.c.id, ondelete="CASCADE"), primary_key=True),
    sa.Column("number", sa.Integer, primary_key=True),
    sa.Column("revision", sa.BigInteger, nullable=False),  # the job's, at this row's last change
    sa.Column("particle", sa.Integer, nullable=False),
    sa.Column("status", sa.Text, nullable=False),
    sa.Column("params", Json, nullable=False),
    sa.Column("position", Json, nullable=False),
    sa.Column("velocity", Json, nullable=False),
    sa.Column("violation", sa.Double, nullable=False),
    sa.Column("score", sa.Double),
    sa.Column("folds", Json, nullable=False),
    sa.Column("fold_scores", Json, nullable=False),
    sa.Column("error", Text),
    sa.Column("seconds", sa.Double),
    sa.Column("elapsed", sa.Double),
    sa.Column("details", Json),
    sa.Column("holder", sa.Text),
    sa.Column("lease_until", sa.Double),
    sa.Column("ask_key", sa.Text),
    sa.Column("scores", Json),
    sa.Column("curve", Curve),  # once it has ended; until then, it is in tuner_reports
    sa.Column("notes", Notes),
    sa.Index("ix_tuner_trials_revision", "job_id", "revision"),
    sa.Index("ix_tuner_trials_status", "job_id", "status"),
    sa.Index("ix_tuner_trials_ask_key", "job_id", "ask_key"),
)

# A row for each step of an open trial, so that a report costs the same however long its curve is.
reports = sa.Table(
    "tuner_reports",
    metadata,
    sa.Column("job_id", sa.ForeignKey(jobs.c.id, ondelete="CASCADE"), primary_key=True),
    sa.Column("revision", sa.BigInteger, primary_key=True),
    sa.Column("number", sa.Integer, nullable=False),
    sa.Column("step", sa.BigInteger),
    sa.Column("score", Json),
    sqlite_with_rowid=False,
)

# What a job took from each study that it learns from. It is a copy, so that one may be deleted.
earlier_studies = sa.Table(
    "tuner_earlier_studies",
    metadata,
    sa.Column("job_id", sa.ForeignKey(jobs.c.id, ondelete="CASCADE"), primary_key=True),
    sa.Column("place", sa.Integer, primary_key=True),  # in its learn_from
    sa.Column("content", Json, nullable=False),
)

predictions = sa.Table(
    "tuner_predictions",
    metadata,
    sa.Column("job_id", sa.ForeignKey(jobs.c.id, ondelete="CASCADE"), primary_key=True),
    sa.Column("number", sa.Integer, primary_key=True),  # a trial's; they are written before it is
    sa.Column("content", sa.LargeBinary, nullable=False),
)

# How long workers have run each person's jobs. Only the differences among those who wait count.
shares = sa.Table(
    "tuner_shares",
    metadata,
    sa.Column("person", Text, primary_key=True),  # a key's name, or empty
    sa.Column("seconds", sa.Double, nullable=False),
)

# A revoked key stays, so that revoking the last one does not open the service to all.
keys = sa.Table(
    "tuner_keys",
    metadata,
    sa.Column("id", sa.Integer, primary_key=True),
    sa.Column("name", Text, nullable=False),
    sa.Column("role", sa.Text, nullable=False),
    sa.Column("digest", sa.Text, nullable=False, index=True),  # of its token
    sa.Column("created_at", sa.Double, nullable=False),
    sa.Column("revoked_at", sa.Double),
    sqlite_autoincrement=True,
)

sessions = sa.Table(
    "tuner_sessions",
    metadata,
    sa.Column("digest", sa.Text, primary_key=True),  # of its cookie
    sa.Column("key_id", sa.ForeignKey(keys.c.id)),  # NULL for TUNER_TOKEN
    sa.Column("expires_at", sa.Double, nullable=False),
)

# Each model that a name has stood for. The name now means its latest that is not withdrawn.
releases = sa.Table(
    "tuner_releases",
    metadata,
    sa.Column("id", sa.Integer, primary_key=True),
    sa.Column("name", Text, nullable=False, index=True),
    sa.Column("job_id", sa.Integer, nullable=False, index=True),  # the history outlives the job
    sa.Column("model_version", sa.Integer, nullable=False),  # the job's, when it was published
    sa.Column("published_by", Text),
    sa.Column("published_at", sa.Double, nullable=False),
    sa.Column("withdrawn_at", sa.Double),
    sqlite_autoincrement=True,
)

# The requests that came with an Idempotency-Key. They outlive what they made or changed.
requests = sa.Table(
    "tuner_requests",
    metadata,
    sa.Column("subject", sa.Text, primary_key=True),
    sa.Column("key", sa.Text, primary_key=True),
    sa.Column("digest", sa.Text),  # of what was asked; NULL for requests from before this table
    sa.Column("result", sa.Integer, nullable=False),  # the id of what it made, or 0
    sa.Column("created_at", sa.Double, nullable=False, index=True),
)


def _parts(name: str, whole: sa.Table) -> sa.Table:
    """Define a table of files in parts, because neither database takes a value above a gigabyte."""
    return sa.Table(
        name,
        metadata,
        sa.Column("whole_id", sa.ForeignKey(whole.c.id, ondelete="CASCADE"), primary_key=True),
        sa.Column("part", sa.Integer, primary_key=True),
        sa.Column("content", sa.LargeBinary, nullable=False),
    )


dataset_parts = _parts("tuner_dataset_parts", datasets)
split_parts = _parts("tuner_split_parts", jobs)
model_parts = _parts("tuner_model_parts", jobs)
held_out_parts = _parts("tuner_held_out_parts", jobs)
release_parts = _parts("tuner_release_parts", releases)
