"""Checking a request in full, and only then storing its job."""

from collections.abc import Collection, Mapping
from dataclasses import asdict, dataclass
from pathlib import PurePath
from typing import Any

from tuner.engine.plan import Plan
from tuner.engine.settings import SwarmRules, SwarmSettings
from tuner.errors import blaming
from tuner.jobs.problem import frame_problem
from tuner.jobs.settings import DEFAULT_TRIALS, TuneSettings
from tuner.jobs.views import JobWarning
from tuner.models.catalogue import first_trials, search_space
from tuner.store import files
from tuner.store.claims import Claim
from tuner.store.database import Database
from tuner.store.jobs import add_job, find_job, key_of
from tuner.study import random_seed
from tuner.tables.columns import UnreadableCellsError
from tuner.tables.grid import SizeCheck, any_size
from tuner.tables.options import Kind, ReadingOptions
from tuner.tables.spelling import match_column
from tuner.tables.table import Table, read_table


@dataclass
class TableFile:
    name: str
    content: bytes
    reading: ReadingOptions
    table: Table

    @classmethod
    def read(
        cls,
        name: str,
        content: bytes,
        reading: ReadingOptions,
        check_size: SizeCheck = any_size,
        unused: Collection[str] = (),
    ) -> "TableFile":
        """A fault in an `unused` column stops nothing: that column is read as words."""
        try:
            return cls(name, content, reading, read_table(content, reading, check_size))
        except UnreadableCellsError as error:
            harmless = [found for given in unused if (found := match_column(given, error.columns))]
            if not harmless or set(harmless) <= set(reading.category):
                raise
        reading = reading.model_copy(update={"category": [*reading.category, *harmless]})
        return cls.read(name, content, reading, check_size, unused)

    @classmethod
    def stored(
        cls,
        db: Database,
        dataset_id: int,
        kinds: Mapping[str, Kind] | None = None,
        is_legacy: bool = False,
    ) -> "TableFile":
        with db.read() as connection:
            dataset = files.find_dataset(connection, dataset_id)
        content, reading = files.read_dataset(db, dataset_id), ReadingOptions(**dataset.reading)
        table = read_table(content, reading, kinds=kinds, is_legacy=is_legacy)
        return cls(dataset.name, content, reading, table)

    def row(self) -> dict[str, Any]:
        reading, description = self.reading.model_dump(), self.table.describe()
        return {
            "name": self.name,
            "content": self.content,
            "reading": reading,
            "description": description,
        }


def upload(db: Database, file: TableFile, retry_key: str | None = None) -> int:
    """An upload that comes again with the same `retry_key` gets the dataset that it got before."""
    row, key = file.row(), retry_key and key_of("request", retry_key)
    with db.exclusive() if key else db.write() as connection:
        return files.add_dataset(connection, **row, is_uploaded=True, key=key)


def draft_job(file: TableFile, settings: TuneSettings) -> dict[str, Any]:
    """A job's row, with all that was left open decided. Bad input raises here."""
    seed = random_seed() if settings.seed is None else settings.seed
    framing = frame_problem(file.table, settings, seed)
    problem, recipe = framing.problem, framing.problem.recipe
    fewest_rows = min(len(train) for train, _ in problem.partition.splits())
    with blaming("space"):
        space = search_space(recipe.model, recipe.task, fewest_rows, len(problem.X), settings.space)
    n_trials = settings.n_trials or (None if settings.time_budget else DEFAULT_TRIALS)
    with blaming("swarm"):
        swarm = SwarmSettings.of(settings.swarm).rules()
    first = [*settings.warm_start, *first_trials(space)]
    return {
        "kind": "table",
        "name": settings.name or f"{PurePath(file.name).stem}: {problem.target.name}",
        "plan": Plan(
            space, "maximize", seed, swarm, n_trials, settings.time_budget, settings.window, first
        ),
        "split": problem.partition.to_bytes(),
        "settings": settings.model_dump(include=set(TuneSettings.model_fields)) | framing.decided,
        "warnings": [asdict(concern) for concern in framing.concerns] + swarm_warnings(swarm),
    }


def start_here(db: Database, file: TableFile, draft: dict[str, Any]) -> Claim:
    """Store a job that this process will run."""
    row = file.row()
    with db.write() as connection:
        dataset_id = files.add_dataset(connection, **row, is_uploaded=False)
        job_id = add_job(connection, **draft, dataset_id=dataset_id)
        return Claim(db, connection, find_job(connection, job_id))


def swarm_warnings(rules: SwarmRules) -> list[dict[str, Any]]:
    message = rules.instability()
    return [JobWarning(code="unstable_swarm", message=message).model_dump()] if message else []
