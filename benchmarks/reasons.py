"""How long `explain` takes, and how far its shares are from those against every training row."""

import argparse
import time
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.datasets import load_breast_cancer, make_regression

import tuner

_PENGUINS = Path(__file__).parents[1] / "examples" / "penguins.csv"
_COMPARED_ROWS, _WIDEST_COMPARED = 10, 30


def wide_table(columns: int) -> pd.DataFrame:
    X, y = make_regression(2000, columns, noise=1, random_state=0)
    return pd.DataFrame(X).add_prefix("x").assign(y=y)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=100)
    parser.add_argument("--trials", type=int, default=8)
    parser.add_argument("--tables", type=int, default=5, help="how many of the five to measure")
    options = parser.parse_args()
    penguins = pd.read_csv(_PENGUINS)
    tables = {
        "penguins, mass": (penguins, "body_mass_g", "auto"),
        "penguins, species": (penguins, "species", "auto"),
        "breast cancer": (load_breast_cancer(as_frame=True).frame, "target", "auto"),
        "wide": (wide_table(200), "y", "linear"),
        "very wide": (wide_table(1000), "y", "linear"),
    }
    print("| Table | Columns | Members | Seconds | Error |\n|---|---|---|---|---|")
    for name, (table, target, family) in list(tables.items())[: options.tables]:
        trials = options.trials if family == "auto" else 1
        result = tuner.tune(
            table, target, model=family, n_trials=trials, seed=0, verdict=False, progress=False
        )
        model, rows = result.model, table.sample(options.rows, random_state=0)
        began = time.process_time()
        shares = model.explain(rows).to_numpy()[:_COMPARED_ROWS, :-1]
        seconds, columns, error = time.process_time() - began, shares.shape[1], ""
        if columns <= _WIDEST_COMPARED:
            every_row = {str(key): cells.to_numpy() for key, cells in model.typed(table).items()}
            close = model.explain_typed(model.typed(rows[:_COMPARED_ROWS]), None, every_row)[:, :-1]
            error = f"{np.linalg.norm(shares - close) / np.linalg.norm(close):.0%}"
        members = len(result.blend) or 1
        print(f"| {name} | {columns} | {members} | {seconds:.1f} | {error} |", flush=True)


if __name__ == "__main__":
    main()
