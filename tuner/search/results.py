"""The conversion of trials to `cv_results_`."""

from contextlib import suppress

import numpy as np
from scipy.stats import rankdata

from tuner.engine.trial import Trial
from tuner.engine.values import Json


def fold_details(trial: Trial) -> list[Json]:
    """Return the times and further scores that were recorded for each of a trial's folds."""
    return list((trial.details or {}).get("folds", []))


def cv_results(trials: list[Trial], n_splits: int, error_score: float) -> Json:
    """Return `cv_results_` for these trials, at least one of which must be complete."""
    status = np.array([trial.status for trial in trials], dtype=object)
    example = fold_details(next(trial for trial in trials if trial.status == "complete"))[0]
    results: Json = {}
    for name in ("fit_time", "score_time"):
        times = [[fold[name] for fold in fold_details(trial)] or [0.0] for trial in trials]
        results[f"mean_{name}"] = np.array([np.mean(row) for row in times])
        results[f"std_{name}"] = np.array([np.std(row) for row in times])
    for name in dict.fromkeys(name for trial in trials for name in trial.params):
        results[f"param_{name}"] = _param_column(trials, name)
    results["params"] = [dict(trial.params) for trial in trials]

    for metric in example.get("test", [None]):
        for side in ("test", "train") if "train" in example else ("test",):
            table = np.full((len(trials), n_splits), np.nan)
            table[status == "failed"] = error_score
            for row, trial in zip(table, trials, strict=True):
                row[trial.folds] = _scores(trial, side, metric)
            key = f"{side}_{metric or 'score'}"
            results |= {f"split{fold}_{key}": table[:, fold] for fold in range(n_splits)}
            means = results[f"mean_{key}"] = np.array([np.mean(row) for row in table])
            with np.errstate(invalid="ignore"):  # an infinite error_score
                results[f"std_{key}"] = table.std(axis=1)
            if side == "test":
                standing = np.where((status == "complete") & ~np.isnan(means), -means, np.inf)
                results[f"rank_{key}"] = rankdata(standing, method="min").astype(np.int32)
    return results | {"status": status, "pruned": status == "pruned"}


def _scores(trial: Trial, side: str, metric: str | None) -> list[float]:
    if side == "test" and metric is None:
        return trial.fold_scores
    scores = [fold[side] for fold in fold_details(trial)]
    # A stored NaN comes back as the text "nan".
    return [float(score if metric is None else score[metric]) for score in scores]


def _param_column(trials: list[Trial], name: str) -> np.ma.MaskedArray:
    """Return a parameter's values, masked where it is inactive and numeric if all are."""
    values = {row: trial.params[name] for row, trial in enumerate(trials) if name in trial.params}
    dtype = np.dtype(object)
    with suppress(ValueError):
        together = np.array(list(values.values()))
        if together.ndim == 1 and together.dtype.kind != "U":
            dtype = together.dtype
    column = np.ma.MaskedArray(np.empty(len(trials), dtype), mask=np.ones(len(trials), bool))
    for row, value in values.items():
        column[row] = value
    return column
