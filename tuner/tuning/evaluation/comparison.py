"""Whether a job's model is better than that of the earlier job which it started from."""

import math
from typing import Literal

from tuner.models.predictions import Predictions
from tuner.tuning.evaluation.jackknife import gain_interval, jackknife
from tuner.tuning.preparation.splits import batches_in_time, independent_batches, scored_rows
from tuner.tuning.prepared import Prepared, PreviousModel
from tuner.tuning.renewal import FEWEST_UNSEEN_ROWS
from tuner.tuning.scores import Comparison
from tuner.utils.rounding import digits_to_tell_apart, score_text


def compare(prepared: Prepared, previous: PreviousModel, ours: Predictions | None) -> Comparison:
    """Compare with `ours`, this job's predictions for the same rows, unless their fits failed."""
    positions, metric = scored_rows(previous.splits), prepared.metric
    if previous.is_gone:
        return not_compared(previous, "that is deleted, or no longer loads")
    if previous.predictions is None:
        where = "test file" if prepared.test else "table"
        needed = f"{FEWEST_UNSEEN_ROWS} rows that it never saw"
        return not_compared(previous, f"that takes {needed}, and the {where} has {previous.unseen}")
    if ours is None:
        return not_compared(previous, "a fit for the comparison failed")
    rows, seed = prepared.as_split(positions), prepared.plan.seed
    if previous.is_in_time and (times := prepared.rows.take(positions).times) is not None:
        batches = batches_in_time(times, seed)
    else:
        times = rows.times if prepared.test else None
        batches = independent_batches(len(rows), rows.entities, times, seed)
    new, old = (jackknife(metric, rows, each, batches) for each in (ours, previous.predictions))
    low, high = gain_interval(metric, new, old, metric.worth_of_one_row(rows))
    if not math.isfinite(low + high):
        reason = f"{metric.name} is undefined on the {len(rows)} rows that are new to it"
        return not_compared(previous, reason)
    conclusion: Literal["switch", "keep", "either"] = (
        "switch" if low > 0 else "keep" if high < 0 else "either"
    )
    name = _name(previous)
    advice = {
        "switch": f"Switch, since this model is better than {name}",
        "keep": f"Do not switch, since this model is worse than {name}",
        "either": f"Either will do, since this model is not clearly better or worse than {name}",
    }[conclusion]
    new_score, old_score = metric.score_of(new[0]), metric.score_of(old[0])
    digits = digits_to_tell_apart([new_score, old_score])
    which = "test" if prepared.test else "later" if previous.is_in_time else "new"
    sentence = (
        f"{advice}. On {len(rows)} {which} rows that neither was fitted on, its {metric.name} is "
        f"{score_text(new_score, digits)} against {score_text(old_score, digits)} (95% "
        f"interval of the gain {low:+.3g} to {high:+.3g})."
    )
    if previous.is_one_period and conclusion == "switch":
        sentence += (
            " The new rows are all of one period, which this model has also learned from. If that "
            "period was a one-off, the gain will not last."
        )
    return Comparison(
        job=previous.job,
        rows=len(rows),
        old=old_score,
        new=new_score,
        gain_low=low,
        gain_high=high,
        conclusion=conclusion,
        sentence=sentence,
    )


def not_compared(previous: PreviousModel, reason: str) -> Comparison:
    """Say that the two models cannot be compared, and why."""
    sentence = f"This model cannot be compared with {_name(previous)}: {reason}."
    return Comparison(
        job=previous.job, rows=previous.unseen, conclusion="unknown", sentence=sentence
    )


def _name(previous: PreviousModel) -> str:
    return "the earlier one" if previous.job is None else f"that of job {previous.job}"
