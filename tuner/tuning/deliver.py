"""After the search: the verdict, the model to deliver, and keeping both within the time budget."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial

from tuner.engine.plan import Plan
from tuner.engine.trial import Trial
from tuner.errors import TunerError
from tuner.models.delivered import TableClassifier, TableRegressor
from tuner.tables.warnings import JobWarning
from tuner.tuning.assembly import assembled
from tuner.tuning.findings import Findings, find
from tuner.tuning.fitting import Fitter, Made
from tuner.tuning.judge import NESTED_TRIALS, NoVerdictError
from tuner.tuning.library import Library
from tuner.tuning.scores import Verdict
from tuner.tuning.selection import Selection, select
from tuner.tuning.verdict import no_verdict
from tuner.tuning.workload import Workload
from tuner.workers.calls import Workers

_MOST_RESERVED_SHARE, _BLENDS_SHARE = 0.6, 0.35
"""Of a time budget, for the final fits: at all, and for further members and copies."""


@dataclass(frozen=True)
class Earlier:
    """What a job delivered before it was extended. Nothing worse-founded may replace it."""

    rows: int = 0
    """How many its model was fitted on."""
    uses: int = 0
    """How many verdicts it has had, up to the one that it has now."""
    nested_trials: int = 0
    """How long the searches behind a nested verdict were."""
    was_cut_short: bool = False


@dataclass
class Delivery:
    """A job's model, and what is known of it."""

    model: TableClassifier | TableRegressor
    trial: Trial
    """The best."""
    blend: list[tuple[Trial, float]]
    """Each member with its share, unless the job was asked for one model."""
    rows: int
    verdict: Verdict | None = None
    warnings: list[JobWarning] = field(default_factory=list)
    findings: Findings = field(default_factory=Findings)


@dataclass
class FinalFits:
    """Chooses what to deliver in the time that there is, and delivers it."""

    library: Library
    plan: Plan
    fit_seconds: float | None = None
    earlier: Earlier = field(default_factory=Earlier)

    def __post_init__(self) -> None:
        self._problem, self._rows = self.library.problem, len(self.library.problem.X)
        self._first_trials: list[Trial] = []

    def note(self, trial: Trial) -> None:
        """Call it with each trial that has ended, in order."""
        if trial.number < NESTED_TRIALS:
            self._first_trials.append(trial)

    def reserve(self, workers: Workers, usable: float, left: float) -> float:
        """Seconds that the search must leave, of so many in all and so many that are left."""
        workload = self._workload(workers, min(_BLENDS_SHARE * usable, left))
        with_copies = workload.seconds(self._rows, with_copies=True)
        seconds = max(workload.seconds(self._rows), min(with_copies, _BLENDS_SHARE * usable))
        if self._problem.setup.is_nested:
            # Each shorter search costs about what this one's start did.
            seconds += self._nested_turns(workers) * sum(t.seconds or 0 for t in self._first_trials)
        return min(seconds, _MOST_RESERVED_SHARE * usable)

    def deliver(
        self,
        workers: Workers,
        trials_done: int,
        seconds_left: float,
        on_tick: Callable[[], object] = lambda: None,
    ) -> Delivery | None:
        """None if the earlier model stays, because no new one could be as well founded."""
        earlier, deadline = self.earlier, time.monotonic() + seconds_left
        workload = self._workload(workers, seconds_left)
        fitter = Fitter(workload, workers, deadline, earlier.rows, self.fit_seconds, on_tick)
        if not fitter.has_time:
            return None
        judge, spare = workload.judge, seconds_left - workload.seconds(self._rows)
        nested_plan = self._nested_plan(trials_done, spare / self._nested_turns(workers))
        judge.prepare(nested_plan, workers, self.fit_seconds, on_tick)
        if judge.nested_trials < earlier.nested_trials:
            return None
        made = fitter.make()
        is_lesser = not made.has_heaviest or (made.is_cut_short and not earlier.was_cut_short)
        if earlier.rows and is_lesser:
            return None
        delivery = self._delivery(made, trials_done)
        held = None
        try:
            if judge.rows:
                held, uses = judge.held_out(made.results), earlier.uses + 1
                delivery.verdict = judge.verdict(made.results, held, uses, workers, on_tick)
        except NoVerdictError as error:
            delivery.warnings.append(
                JobWarning(code="verdict_failed", message=no_verdict(str(error)))
            )
        if earlier.uses and not delivery.verdict:
            return None
        delivery.findings = find(self._problem, held, workers, on_tick)
        delivery.warnings += delivery.findings.warnings
        if isinstance(delivery.model, TableRegressor):
            delivery.model.intervals_ = delivery.findings.intervals
        return delivery

    def _workload(self, workers: Workers, seconds: float) -> Workload:
        """Of the best selection that can be fitted in so many seconds."""

        def of(selection: Selection) -> Workload:
            budget = self.plan.time_budget or math.inf
            return Workload(self._problem, selection, self._first_trials, budget, workers.size)

        if math.isinf(seconds):
            return of(select(self.library))
        return of(select(self.library, lambda selection: of(selection).is_done_within(seconds)))

    def _nested_plan(self, trials_done: int, seconds: float) -> Plan:
        time_budget = None if math.isinf(seconds) else max(seconds, 0.001)
        return replace(self.plan, n_trials=min(trials_done, NESTED_TRIALS), time_budget=time_budget)

    def _nested_turns(self, workers: Workers) -> int:
        return math.ceil(self._problem.setup.folds / workers.size)

    def _delivery(self, made: Made, trials_done: int) -> Delivery:
        if not (pipelines := made.pipelines()):
            raise TunerError(f"The final fit failed. {made.why_a_member_failed}")
        judge, weights = made.workload.judge, made.workload.selection.weights
        selection = Selection({member: weights[member] for member in pipelines})
        judge.keep_only(selection)
        decision = partial(judge.final_decision, made.results)
        blend = [(member.trial, share) for member, share in selection.shares.items()]
        return Delivery(
            assembled(self._problem, selection, pipelines, decision),
            self.library.best().trial,
            blend if self._problem.setup.blends else [],
            made.rows,
            warnings=self._warnings(made, trials_done),
        )

    def _warnings(self, made: Made, trials_done: int) -> list[JobWarning]:
        messages, nested_trials = {}, made.workload.judge.nested_trials
        if made.rows < self._rows:
            messages["final_subsample"] = (
                f"The final models were fitted on {made.rows:,} of the {self._rows:,} rows, "
                "because all of them would have passed the limit on time or memory."
            )
        if made.is_cut_short:
            messages["short_fit"] = (
                "For want of time, a fit for the model or its verdict had under half of its rounds."
            )
        if reason := made.why_a_member_failed:
            messages["short_blend"] = f"The blend lacks a member whose final fit failed. {reason}"
        if 0 < nested_trials < min(trials_done, NESTED_TRIALS) / 2:
            messages["short_verdict"] = (
                f"For want of time, the verdict judges searches of only {nested_trials} of "
                f"the {trials_done} trials, so it may understate the model."
            )
        return [JobWarning(code=code, message=message) for code, message in messages.items()]
