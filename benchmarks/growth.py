"""Each command's time and memory at ten times the rows, columns, classes, trials or jobs."""

import tempfile
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path

from benchmarks import harness, servers
from benchmarks.commands import TUNER, Cost, measured, orders
from benchmarks.steps import SPACE
from tuner.store.database import Database
from tuner.store.records import NewJob
from tuner.store.rows import add_job
from tuner.study.planning import make_plan

Commands = Iterator[Sequence[object]]


def on_a_table(dimension: str, folder: Path, size: int) -> Commands:
    shape = {"rows": 5000, "columns": 16, "classes": 2} | {dimension: size}
    orders(**shape).to_csv(folder / "table.csv", index=False)
    yield ["inspect", "table.csv"]
    job = ["--target", "y", "--model", "boosting", "--trials", 2, "--folds", 2, "--seed", 0]
    yield ["tune", "table.csv", *job]
    yield ["predict", 1, "table.csv", "--output", "predictions.csv"]
    yield ["code", 1, "--output", "train.py"]
    yield ["report", 1]


def on_trials(folder: Path, size: int) -> Commands:
    servers.fill(str(folder / "tuner.db"), size)
    yield from (["show", 1], ["trials", 1], ["report", 1])


def on_jobs(folder: Path, size: int) -> Commands:
    study = NewJob("study", "study", make_plan(SPACE, seed=0))
    with Database(folder / "tuner.db").write() as connection:
        for _ in range(size):
            add_job(connection, study)
    yield from (["jobs"], ["show", 1])


DIMENSIONS: dict[str, tuple[int, Callable[[Path, int], Commands]]] = {
    "rows": (50_000, partial(on_a_table, "rows")),
    "columns": (100, partial(on_a_table, "columns")),
    "classes": (10, partial(on_a_table, "classes")),
    "trials": (2000, on_trials),
    "jobs": (1000, on_jobs),
}


def costs(commands: Callable[[Path, int], Commands], size: int) -> dict[object, Cost]:
    with tempfile.TemporaryDirectory() as folder:
        return {
            words[0]: measured(*TUNER, *words, folder=Path(folder))
            for words in commands(Path(folder), size)
        }


def main() -> None:
    parser = harness.parser(__doc__, needs_shared=False)
    parser.add_argument("--of", nargs="+", choices=list(DIMENSIONS), default=list(DIMENSIONS))
    parser.add_argument("--scale", type=float, default=1)
    options, rows = parser.parse_args(), []
    for dimension in options.of:
        usual, commands = DIMENSIONS[dimension]
        size = round(usual * options.scale)
        small, large = costs(commands, size), costs(commands, 10 * size)
        rows += [
            [
                f"{size:,} to {10 * size:,} {dimension}",
                f"`{name}`",
                f"{cost.seconds:.1f}",
                f"{cost.seconds / small[name].seconds:.1f}",
                f"{cost.peak_bytes / 2**20:.0f}",
                f"{cost.peak_bytes / small[name].peak_bytes:.1f}",
            ]
            for name, cost in large.items()
        ]
    harness.print_table(
        ["From", "Command", "Seconds at the larger", "Growth", "MB", "Growth"], rows
    )


if __name__ == "__main__":
    main()
