"""Tuning a million rows, and how a job's time and memory grow with its rows."""

import json
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv

from benchmarks import harness
from benchmarks.commands import TUNER, measured


def write_table(path: Path, rows: int) -> None:
    """Twenty columns: fractions with gaps, whole numbers, categories, a date and the target."""
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(rows, 12)).round(4)).add_prefix("x")
    signal = table["x0"] + table["x1"] * table["x2"] + rng.normal(size=rows)
    table["x3"] = table["x3"].mask(rng.random(rows) < 0.05)
    for index, size in enumerate([3, 10, 30]):
        table[f"count{index}"] = rng.integers(size * 30, size=rows)
        table[f"kind{index}"] = pd.Categorical.from_codes(
            rng.integers(size, size=rows), pd.Index([f"k{n}" for n in range(size)])
        ).astype(str)
    table["day"] = (np.datetime64("2020-01-01") + rng.integers(1500, size=rows)).astype(str)
    table["y"] = np.where(signal > 0, "yes", "no")
    pyarrow.csv.write_csv(pa.table(table), path, pyarrow.csv.WriteOptions(quoting_style="none"))


def odd_shapes() -> dict[str, pd.DataFrame]:
    rng = np.random.default_rng(0)
    classes, wide = rng.integers(300, size=15_000), rng.normal(size=(4000, 3000))
    points = rng.normal(size=(300, 20))[classes] + rng.normal(size=(len(classes), 20))
    signal = wide[:, :10].sum(axis=1) + wide[:, 0] * wide[:, 1] + rng.normal(size=len(wide))
    tables = {"300 classes": (points, classes), "3,000 columns": (wide, signal > 0)}
    return {
        name: pd.DataFrame(X.round(3)).add_prefix("x").assign(y=[f"c{label}" for label in y])
        for name, (X, y) in tables.items()
    }


def measured_job(file: Path, *options: str) -> list[object]:
    """Seconds, the peak memory of all its processes together, and what came of it."""
    with tempfile.TemporaryDirectory() as folder:
        tune = [*TUNER, "tune", file, "--target", "y", "--seed", "0", *options, "--json"]
        cost = measured(*tune, folder=Path(folder))
    job = json.loads(cost.output)
    codes = ", ".join(warning["code"] for warning in job["warnings"])
    scores = [f"{job['verdict'][name]:.4f}" for name in ("tuned", "default")]
    outcome = [job["trials_done"], job["model_rows"], *scores, job["status"], codes]
    return [f"{cost.seconds:.1f}", f"{cost.peak_bytes / 2**30:.2f}", *outcome]


def main() -> None:
    parser = harness.parser(__doc__, needs_shared=False)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--time", default="120")
    parser.add_argument("--bank", type=Path, help="bank_marketing.csv, to measure growth with rows")
    parser.add_argument("--shapes", action="store_true", help="also very many classes or columns")
    options = parser.parse_args()
    header = [
        "Seconds",
        "Peak GB",
        "Trials",
        "Final rows",
        "Tuned",
        "Default",
        "Status",
        "Warnings",
    ]
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder) / "table.csv"
        write_table(file, options.rows)
        harness.print_table(
            ["--time", *header], [[options.time, *measured_job(file, "--time", options.time)]]
        )
        for name, table in odd_shapes().items() if options.shapes else []:
            pyarrow.csv.write_csv(pa.table(table), file)
            harness.print_table(
                ["--time 20", *header], [[name, *measured_job(file, "--time", "20")]]
            )
        if options.bank:
            bank, rows = pd.read_csv(options.bank), []
            for times in (1, 10):
                pd.concat([bank] * times).to_csv(file, index=False)
                rows.append(
                    [
                        len(bank) * times,
                        *measured_job(file, "--model", "boosting", "--trials", "12"),
                    ]
                )
            harness.print_table(["Rows", *header], rows)


if __name__ == "__main__":
    main()
