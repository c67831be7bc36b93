"""Whether a job's model is better than that of the earlier job which it started from."""

import math
from typing import Literal

from tuner.models.metrics import Predictions
from tuner.tuning.problem import Problem, Rival
from tuner.tuning.renewal import FEWEST_UNSEEN_ROWS
from tuner.tuning.scores import Comparison
from tuner.tuning.splits import batches_at_random, batches_in_time
from tuner.tuning.verdict import gain_interval, jackknife
from tuner.utils.rounding import digits_to_tell_apart, score_text


def compare(problem: Problem, rival: Rival, ours: Predictions | None) -> Comparison:
    """`ours` are this job's predictions for the rival's rows, or None if a fit for them failed."""
    rows, metric, target = rival.rows, problem.recipe.metric, problem.target
    if rival.is_gone:
        return not_compared(rival, "that is deleted, or no longer loads")
    if rival.predictions is None:
        needed = f"{FEWEST_UNSEEN_ROWS} rows that it never saw"
        return not_compared(rival, f"that takes {needed}, and the table has {rival.unseen}")
    if ours is None:
        return not_compared(rival, "a fit for the comparison failed")
    groups, seed = problem.partition.groups, problem.recipe.seed
    if rival.is_in_time and problem.timeline:
        batches = batches_in_time(problem.timeline.ranks[rows], seed)
    else:
        batches = batches_at_random(groups[rows] if len(groups) else rows, seed)
    new, old = (
        jackknife(metric, target.y[rows], each, batches, target.weights_of(rows))
        for each in (ours, rival.predictions)
    )
    low, high = gain_interval(metric, new, old, target.worth_of_one_row(metric, rows))
    if not math.isfinite(low + high):
        reason = f"{metric} is undefined on the {len(rows)} rows that are new to it"
        return not_compared(rival, reason)
    conclusion: Literal["switch", "keep", "either"] = (
        "switch" if low > 0 else "keep" if high < 0 else "either"
    )
    advice = {
        "switch": f"Switch: this model is better than {_name(rival)}",
        "keep": f"Do not switch: this model is worse than {_name(rival)}",
        "either": f"Either will do: this model is not clearly better or worse than {_name(rival)}",
    }[conclusion]
    digits = digits_to_tell_apart([new[0], old[0]])
    which = f"{len(rows)} later rows" if rival.is_in_time else f"{len(rows)} new rows"
    sentence = (
        f"{advice}. On {which} that neither was fitted on, its {metric} is "
        f"{score_text(new[0], digits)} against {score_text(old[0], digits)} (95% interval of the "
        f"gain {low:+.3g} to {high:+.3g})."
    )
    return Comparison(
        job=rival.job,
        rows=len(rows),
        old=old[0],
        new=new[0],
        gain_low=low,
        gain_high=high,
        conclusion=conclusion,
        sentence=sentence,
    )


def not_compared(rival: Rival, reason: str) -> Comparison:
    sentence = f"This model cannot be compared with {_name(rival)}: {reason}."
    return Comparison(job=rival.job, rows=rival.unseen, conclusion="unknown", sentence=sentence)


def _name(rival: Rival) -> str:
    return "the earlier one" if rival.job is None else f"that of job {rival.job}"
