"""After the search: the verdict, the model to deliver, and keeping both within the time budget."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from tuner.engine.racing import likely_score
from tuner.engine.trial import Trial
from tuner.errors import TunerError
from tuner.evaluation.loop import call_all
from tuner.evaluation.workers import Call, Failure, Workers
from tuner.jobs.problem import Problem, no_verdict
from tuner.models.catalogue import FAMILIES, FAMILY
from tuner.models.metrics import worth_of_one_row
from tuner.models.verdict import Verdict, judge
from tuner.tables.checks import Concern

_MOST_RESERVED_SHARE = 0.6
_SLACK = 1.25
_GRACE_SECONDS = 5.0


@dataclass
class Ending:
    model: bytes
    verdict: Verdict | None = None
    concerns: list[Concern] = field(default_factory=list)


class Finisher:
    def __init__(
        self, problem: Problem, workers: int, fit_seconds: float | None, uses: int
    ) -> None:
        self._problem, self._fit_seconds, self._uses = problem, fit_seconds, uses
        splits, self._held = problem.partition.splits(), problem.partition.verdict_split()
        self._fold_rows = sum(len(train) for train, _ in splits) / len(splits)
        self._rows = len(problem.X)
        self._rounds = math.ceil((3 if self._held else 1) / workers)

    def reserve(self, best: Trial, budget: float) -> float:
        """Seconds of the budget that the search must leave, as things stand."""
        return min(self._seconds(best, self._rows) + 0.5, _MOST_RESERVED_SHARE * budget)

    def finish(
        self, workers: Workers, best: Trial, seconds_left: float, check: Callable[[], None]
    ) -> Ending:
        deadline = time.monotonic() + seconds_left

        def fit(rows: int, is_timed: bool) -> dict[str, Any]:
            patience = max(deadline - time.monotonic(), _GRACE_SECONDS) if is_timed else math.inf
            return call_all(workers, self._calls(best, rows, patience), check)

        # Fits of about the search's own size are made whatever the clock says.
        least = min(self._rows, int(4 * self._fold_rows))
        if least == self._rows or self._seconds(best, self._rows) <= seconds_left:
            results = fit(self._rows, is_timed=least < self._rows)
            if least == self._rows or not isinstance(results["model"], Failure):
                return self._ending(results, self._rows)
            return self._ending(fit(least, is_timed=False), least)
        # A small fit first gives a model for sure, and a better measure of what the time allows.
        small, start = max(least, self._rows // 8), time.monotonic()
        results = fit(small, is_timed=small > least)
        if isinstance(results["model"], Failure) and small > least:
            return self._ending(fit(least, is_timed=False), least)
        times_more = max(0, deadline - time.monotonic()) / (_SLACK * (time.monotonic() - start))
        large = min(self._rows, int(small * times_more ** (1 / self._growth(best))))
        if large > small:
            larger = fit(large, is_timed=True)
            if not any(isinstance(result, Failure) for result in larger.values()):
                return self._ending(larger, large)
        return self._ending(results, small)

    def _growth(self, best: Trial) -> float:
        return FAMILIES[self._problem.recipe.family_name(best.params)].growth

    def _seconds(self, best: Trial, rows: int) -> float:
        one_fold = (best.seconds or 0) / len(best.fold_scores)
        return float(
            _SLACK * self._rounds * one_fold * (rows / self._fold_rows) ** self._growth(best)
        )

    def _calls(self, best: Trial, rows: int, patience: float) -> dict[str, Call]:
        limit = min(patience, self._fit_seconds or math.inf)
        timeout = None if math.isinf(limit) else limit
        calls = {"model": Call("refit", (best.params, rows), timeout)}
        if self._held:
            defaults = {name: value for name, value in best.params.items() if name == FAMILY}
            for name, params in {"tuned": best.params, "default": defaults, "dummy": None}.items():
                calls[name] = Call("held_out_scores", (params, rows), timeout)
        return calls

    def _ending(self, results: dict[str, Any], rows: int) -> Ending:
        model = results.pop("model")
        if isinstance(model, Failure):
            raise TunerError(f"The final fit failed. {model.reason}")
        ending = Ending(model)
        if rows < self._rows:
            message = (
                f"The final models were fitted on {rows:,} of the {self._rows:,} rows, because all "
                "of them would have passed the limit on time or memory."
            )
            ending.concerns.append(Concern("final_subsample", message, []))
        if self._held:
            reasons = [
                f"the {name} model failed ({r.reason})"
                for name, r in results.items()
                if isinstance(r, Failure)
            ]
            if not reasons:
                y = self._problem.target.y[self._held[1]]
                one_row = worth_of_one_row(self._problem.recipe.metric, y)
                ending.verdict = judge(**results, one_row=one_row, rows=len(y), uses=self._uses + 1)
            if ending.verdict is None:
                concern = no_verdict(
                    next(iter(reasons), "the metric is undefined on the held-out rows")
                )
                ending.concerns.append(Concern("verdict_failed", concern.message, []))
        return ending


def family_bests(trials: list[Trial], best: Trial) -> list[dict[str, Any]]:
    """Each family's best trial, best first. A pruned trial's score is estimated from its folds."""
    by_family: dict[str, list[Trial]] = {}
    for trial in trials:
        if FAMILY in trial.params:
            by_family.setdefault(trial.params[FAMILY], []).append(trial)

    def score(trial: Trial) -> float:
        if trial.status == "pruned":
            return likely_score(trial, best)
        return -math.inf if trial.score is None else trial.score

    leaders = [
        max(tried, key=lambda t: (score(t), t.status == "complete")) for tried in by_family.values()
    ]
    return [
        {
            "model": leader.params[FAMILY],
            "trials": len(by_family[leader.params[FAMILY]]),
            "trial": leader.number,
            "score": None if leader.status == "failed" else score(leader),
            "is_estimate": leader.status == "pruned",
        }
        for leader in sorted(leaders, key=lambda trial: (-score(trial), trial is not best))
    ]
