"""A job's trials as a CSV file."""

from tuner.engine.trial_table import trial_table
from tuner.store.database import Database
from tuner.store.trials import list_trials
from tuner.tables.export import to_csv


def trials_csv(db: Database, job_id: int) -> str:
    trials = [stored.trial for stored in list_trials(db, job_id)]
    header, rows = trial_table(sorted(trials, key=lambda trial: trial.number))
    return to_csv(header, ([_cell(row, column) for column in header] for row in rows))


def _cell(row: dict[str, object], column: str) -> object:
    """A parameter may be None, and an empty cell would say that it was inactive."""
    return "None" if row.get(column, "") is None else row.get(column)
