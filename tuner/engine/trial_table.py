"""Trials as the rows of a table, for a CSV file or a data frame."""

from collections.abc import Sequence

from tuner.engine.trial import Trial


def trial_table(trials: Sequence[Trial]) -> tuple[list[str], list[dict[str, object]]]:
    """Return the column names, and for each trial a dict of the cells that it has."""
    objectives = next((list(t.result) for t in trials if isinstance(t.result, dict)), [])
    header = ["number", "particle", "status"]
    header += [f"score_{name}" for name in objectives] or ["score"]
    header += ["last_step"] * any(trial.curve for trial in trials)
    header += ["seconds", "error", *["violation"] * any(trial.violation for trial in trials)]
    header += dict.fromkeys(f"param_{name}" for trial in trials for name in trial.params)
    folds = max((fold + 1 for trial in trials for fold in trial.folds), default=0)
    header += [f"fold_{fold}" for fold in range(folds)]
    header += dict.fromkeys(f"note_{name}" for trial in trials for name in trial.notes)
    return header, list(map(_cells, trials))


def _cells(trial: Trial) -> dict[str, object]:
    cells: dict[str, object] = {
        "number": trial.number,
        "particle": trial.particle,
        "status": trial.state,
        "score": trial.score,
        "last_step": next(reversed(trial.curve), None),
        "seconds": trial.seconds,
        "error": trial.error,
        "violation": trial.violation,
        **{f"score_{name}": score for name, score in (trial.scores or {}).items()},
        **{f"fold_{k}": score for k, score in zip(trial.folds, trial.fold_scores, strict=True)},
        **{f"note_{name}": note for name, note in trial.notes.items()},
    }
    known = {column: cell for column, cell in cells.items() if cell is not None}
    return known | {f"param_{name}": value for name, value in trial.params.items()}
