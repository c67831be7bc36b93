"""The loop that runs a search over folds: ask for a trial, measure its steps, tell its result.

Trials end in the order of their numbers, each judged against all before it. Trial n is proposed,
and its steps are ordered, from the results up to n - window. So nothing depends on which worker
finishes first. Spare workers run steps ahead; a result that the pruner would not have asked for is
dropped.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from itertools import islice
from operator import methodcaller
from statistics import fmean

from tuner.engine.objectives import Objectives
from tuner.engine.protocols import Evaluator, Pruner
from tuner.engine.trial import Measurement, Outcome, Trial
from tuner.engine.values import Json
from tuner.pruning.racing import NoPruning, Racing
from tuner.study.state import StudyState
from tuner.workers.calls import POLL_SECONDS, Call, Failure, Workers

Merits = Mapping[int, float]
"""A trial's merits by step."""

_LARGEST_SCORE = 1e150
"""Beyond this size, a mean or a variance of scores overflows."""


@dataclass
class OpenTrial:
    """A trial whose steps are being measured in the given `order`."""

    trial: Trial
    order: list[int]
    objectives: Objectives
    pruner: Pruner
    started: int = 0
    """How many steps of the order have been started."""
    results: dict[int, Measurement | Failure] = field(default_factory=dict)
    """The results that have come in, by step."""

    def leading_results(self) -> tuple[dict[int, Measurement], Failure | None]:
        """Return the results in order up to the first missing or failed one, and that failure."""
        counted: dict[int, Measurement] = {}
        for step in self.order:
            result = self.results.get(step)
            if not isinstance(result, Measurement):
                return counted, result
            counted[step] = result
        return counted, None

    def merits(self) -> dict[int, float]:
        """Return the merits of the leading results, from their smooth scores if they have any."""
        measured = self.leading_results()[0]
        return {
            step: self.objectives.merit(each.score if each.smooth is None else each.smooth)
            for step, each in measured.items()
        }

    def stops_after(self) -> int | None:
        """Return after how many steps the pruner stops this trial, or None if it does not yet."""
        return self.pruner.stops_after(self.order, list(self.merits().values()))

    @property
    def has_failed(self) -> bool:
        return any(isinstance(result, Failure) for result in self.results.values())

    @property
    def has_steps_left(self) -> bool:
        return self.started < len(self.order)


def by_priority(contenders: list[OpenTrial], best: Merits) -> Iterator[OpenTrial]:
    """Repeatedly yield the trial whose next step the pruner is least likely to drop.

    The caller must start that step before it takes the next trial.
    """
    standings = []
    favourite: Merits = {}  # of an earlier open trial that looks set to raise the bar
    for contender in contenders:
        merits = contender.merits()
        is_outdone = _lead(merits, favourite) < 0
        is_leading = not is_outdone and (_lead(merits, best) > 0 or bool(merits and not best))
        if is_leading:
            favourite = merits
        standings.append((contender, is_leading, is_outdone))

    def risk_of_waste(standing: tuple[OpenTrial, bool, bool]) -> int:
        contender, is_leading, is_outdone = standing
        is_waiting = len(contender.results) == contender.started
        if is_waiting:
            return 2 if is_outdone else 0
        return 1 if is_leading else 3

    while standings := [standing for standing in standings if standing[0].has_steps_left]:
        yield min(standings, key=risk_of_waste)[0]


def _lead(merits: Merits, rival: Merits) -> float:
    """Return the mean lead over a rival on the steps that both have, or zero without any."""
    return fmean([merits[step] - rival[step] for step in merits.keys() & rival.keys()] or [0])


@dataclass(frozen=True)
class Hooks:
    """The callbacks of the loop. Each may stop the run by raising an exception."""

    on_trial: Callable[[Trial], object] = lambda trial: None
    """Called with each trial once it has ended."""
    on_complete: Callable[[Trial, Mapping[int, Measurement]], Json | None] = lambda trial, steps: (
        None
    )
    """Called with a complete trial and its measurements before it is told. It may return further
    `details` for the trial."""
    on_failure: Callable[[Failure], object] = lambda failure: None
    """Called for the step that fails a trial, before the trial is told."""
    on_tick: Callable[[], object] = lambda: None
    """Called several times a second."""
    pauses: Callable[[], bool] = lambda: False
    """While it returns True, no trial is begun, so the run ends with those that are open."""


def run(
    study: StudyState,
    evaluator: Evaluator,
    workers: Workers,
    *,
    prunes: bool = True,
    step_timeout: float | None = None,
    hooks: Hooks | None = None,
) -> None:
    """Run trials until the study stops. After an exception, its open trials stay open.

    The `workers` must hold the `evaluator`, or copies of it. Trials are raced unless `prunes` is
    false, and a step that takes longer than `step_timeout` seconds fails its trial.
    """
    pruner = Racing if prunes else NoPruning
    _Loop(study, evaluator, pruner, workers, step_timeout, hooks or Hooks()).run()


@dataclass
class _Loop:
    """The state of one call of `run`: the open trials, and the pruners that judge them."""

    study: StudyState
    evaluator: Evaluator
    new_pruner: type[Pruner]
    workers: Workers
    step_timeout: float | None
    hooks: Hooks

    def __post_init__(self) -> None:
        self._objectives, self._window = self.study.plan.objectives, self.study.plan.window or 1
        self._open: list[OpenTrial] = []
        self.pruner = self.new_pruner(self.evaluator.n_steps)
        """The pruner that learns every trial. Where there are niches, it only orders the steps."""
        self._niche_pruners: dict[int, Pruner] = defaultdict(
            lambda: self.new_pruner(self.evaluator.n_steps)
        )
        self._orders = dict.fromkeys(range(self._window), self.pruner.step_order)
        """The order of the steps for each coming trial, by its number."""
        self._has_result = False
        self._portfolio = set(map(self.study.plan.portfolio_key, self.study.plan.portfolio))

    def run(self) -> None:
        for trial in self.study.trials:
            self._learn(trial)
        self._ask()
        while self._open and not self._is_out_of_time():
            self.hooks.on_tick()
            self._start_steps()
            for (number, step), result in self.workers.collect(POLL_SECONDS):
                self._open[number - self._open[0].trial.number].results[step] = _checked(result)
            self._start_steps()  # keep the workers busy while the sampler thinks
            self._tell_finished()
        if self._open:
            for open_trial in self._open:
                self._abandon(open_trial)
            self.study.drop_open()

    def _is_out_of_time(self) -> bool:
        # Without a result there is nothing to deliver, so the open trials may still bring one.
        return self._has_result and self.study.is_out_of_time

    def _ask(self) -> None:
        while len(self._open) < self._window and (trial := self.study.ask()):
            order, pruner = self._orders.pop(trial.number), self._pruner_of(trial)
            if self._portfolio and self.study.plan.portfolio_key(trial.params) in self._portfolio:
                pruner = NoPruning(len(order))
            self._open.append(OpenTrial(trial, order, self._objectives, pruner))

    def _pruner_of(self, trial: Trial) -> Pruner:
        plan = self.study.plan
        niche = plan.space.alternative_at(trial.position)
        return self._niche_pruners[niche] if plan.portfolio else self.pruner

    def _tell_finished(self) -> None:
        while self._open and (outcome := self._outcome(self._open[0])):
            ended = self._open.pop(0)
            self._abandon(ended)
            measured, failure = ended.leading_results()
            if outcome.status == "complete":
                if more := self.hooks.on_complete(replace(ended.trial, **vars(outcome)), measured):
                    outcome = replace(outcome, details=(outcome.details or {}) | more)
            elif outcome.status == "failed" and failure:
                self.hooks.on_failure(failure)
            trial = self.study.tell(ended.trial, outcome)
            self._learn(trial)
            self.hooks.on_trial(trial)
            if not self.hooks.pauses():
                self._ask()

    def _learn(self, trial: Trial) -> None:
        if trial.status == "complete":
            self._has_result = True
            merits = [self._objectives.merit(score) for score in trial.smoothed().fold_scores]
            self.pruner.learn(merits)
            if (own := self._pruner_of(trial)) is not self.pruner:
                own.learn(merits)
        self._orders[trial.number + self._window] = self.pruner.step_order

    def _abandon(self, open_trial: OpenTrial) -> None:
        for step in open_trial.order[: open_trial.started]:
            if step not in open_trial.results:
                self.workers.abandon((open_trial.trial.number, step))

    def _outcome(self, open_trial: OpenTrial) -> Outcome | None:
        """Return how the trial ends, or None if more steps are needed to tell."""
        measured, failure = open_trial.leading_results()
        if steps := open_trial.stops_after():
            return self.evaluator.outcome("pruned", dict(islice(measured.items(), steps)), None)
        if failure:
            return self.evaluator.outcome("failed", measured, failure.reason)
        is_complete = len(measured) == self.evaluator.n_steps
        return self.evaluator.outcome("complete", measured, None) if is_complete else None

    def _start_steps(self) -> None:
        if self.workers.idle <= 0:
            return
        contenders = [t for t in self._open if not (t.has_failed or t.stops_after())]
        for open_trial in islice(by_priority(contenders, self.pruner.best), self.workers.idle):
            trial, step = open_trial.trial, open_trial.order[open_trial.started]
            open_trial.started += 1
            # For a function of this module, a worker would import the swarm within its time limit.
            measure = methodcaller("measure", trial.params, step)
            self.workers.start((trial.number, step), Call(measure, (), self.step_timeout))


def _checked(result: Measurement | Failure) -> Measurement | Failure:
    if isinstance(result, Measurement) and not abs(result.score) < _LARGEST_SCORE:
        return Failure(f"The score was {result.score}.")
    return result


def commonest_failure(trials: Iterable[Trial]) -> str:
    """Return a sentence that names the commonest error of these trials. One must have failed."""
    errors = Counter(trial.error for trial in trials if trial.error)
    error, count = errors.most_common(1)[0]
    return f"The commonest cause, in {count} of {errors.total()}: {error}"
