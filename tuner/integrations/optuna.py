"""`SwarmSampler`: the guided swarm as a sampler for Optuna."""

import threading
import zlib
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace

import numpy as np

try:
    import optuna
except ModuleNotFoundError:
    raise ModuleNotFoundError(
        "SwarmSampler needs Optuna: install swarm-tuner with its [optuna] extra."
    ) from None
from copy import copy

from optuna.distributions import (
    BaseDistribution,
    CategoricalDistribution,
    FloatDistribution,
    IntDistribution,
)
from optuna.trial import FrozenTrial, TrialState

from tuner.engine import checks
from tuner.engine.dimensions import Categorical, Condition, Dimension, Float, Int
from tuner.engine.earlier import LearnedFrom
from tuner.engine.history import History
from tuner.engine.objectives import Direction, Directions, Objectives
from tuner.engine.plan import LARGEST_SEED, Plan
from tuner.engine.settings import SwarmLike, SwarmSettings
from tuner.engine.space import Space
from tuner.engine.trial import Trial
from tuner.engine.values import Json, Params
from tuner.errors import InputError
from tuner.study.planning import chosen_seed, listed_studies, make_plan
from tuner.study.state import sampler_for
from tuner.swarm.learning.experience import Experience
from tuner.swarm.learning.taking import EarlierRun, no_result, take_from
from tuner.swarm.penalty import total_violation
from tuner.utils.threads import one_blas_thread

_LATEST_RANGES = 10
"""A range covers those of this many latest trials, so it follows a program that narrows it."""
_MOST_PARENT_VALUES = 32
"""An integer with more values is never taken as the parent of a condition, because it would explain
by chance which trials have a parameter."""


class SwarmSampler(optuna.samplers.BaseSampler):
    """The search of `Study`, for an Optuna program. Import it from `tuner.integrations.optuna`.

    It works out the space and its conditions from the trials, and keeps nothing that they cannot
    rebuild, so any storage will do. It learns from pruned trials' curves, follows
    `trial.set_constraint`, and takes up to four objectives.

    Parameters
    ----------
    seed : int, optional
        The same seed gives the same trials. Processes that share a study may share it too.
    swarm : SwarmSettings, optional
        How the swarm moves. Optuna decides when to stop, so the stop rules do nothing.
    learn_from : list of optuna.Study, optional
        Up to 50 earlier studies to learn from, each with one objective. Their finished trials are
        copied now, so later ones do not count.

    Examples
    --------
    >>> import optuna
    >>> from tuner.integrations.optuna import SwarmSampler
    >>> study = optuna.create_study(sampler=SwarmSampler(seed=0))
    >>> study.optimize(lambda trial: (trial.suggest_float("x", 0, 5) - 2) ** 2, n_trials=30)
    >>> round(study.best_params["x"], 1)
    2.0
    """

    def __init__(
        self,
        seed: int | None = None,
        *,
        swarm: SwarmLike = None,
        learn_from: Sequence[optuna.Study] | None = None,
    ) -> None:
        self._seed = checks.whole("seed", chosen_seed(seed), least=0, most=LARGEST_SEED)
        self._swarm = SwarmSettings.of(swarm)
        self._lock = threading.Lock()
        self._mirror: _MirroredStudy | None = None
        self._earlier = list(map(_CopiedStudy.of, listed_studies(learn_from)))
        self._learned_starts: list[Params] | None = None

    @property
    def learned_from(self) -> list[LearnedFrom]:
        """The studies of `learn_from`, each with its `trust` as of the latest trial's start."""
        with self._lock:
            if self._mirror:
                return self._mirror.sampler.learned_from()
            return [LearnedFrom(each.name, None, len(each.trials)) for each in self._earlier]

    def __getstate__(self) -> Json:
        return {"seed": self._seed, "swarm": self._swarm, "earlier": self._earlier}

    def __setstate__(self, pickled: Json) -> None:
        SwarmSampler.__init__(self, pickled["seed"], swarm=pickled["swarm"])
        self._earlier = pickled.get("earlier", [])

    def infer_relative_search_space(
        self, study: optuna.Study, trial: FrozenTrial
    ) -> dict[str, BaseDistribution]:
        with self._lock:
            mirror = self._caught_up(study)
            return dict(mirror.inferred.distributions) if mirror else {}

    def sample_relative(
        self, study: optuna.Study, trial: FrozenTrial, search_space: dict[str, BaseDistribution]
    ) -> Params:
        with self._lock:
            mirror = self._mirror or self._caught_up(study)
            params = mirror.propose(trial.number) if mirror and search_space else {}
        if params is None:  # Optuna needs a trial all the same
            return {
                name: self.sample_independent(study, trial, name, distribution)
                for name, distribution in search_space.items()
            }
        return {
            name: distribution.to_external_repr(params[name])
            for name, distribution in search_space.items()
            if name in params
        }

    def sample_independent(
        self,
        study: optuna.Study,
        trial: FrozenTrial,
        param_name: str,
        param_distribution: BaseDistribution,
    ) -> object:
        """Sample a parameter at random or, if no trial has had it yet, in its middle.

        Where earlier studies had it, their starts take the place of the middle.
        """
        dimension = dimension_of(param_distribution)
        rng = np.random.default_rng(
            [self._seed, trial.number, zlib.crc32(ascii(param_name).encode())]
        )
        mirror = self._mirror
        # Trials that begin together, before any has ended, must not all be the same.
        is_new = param_name not in mirror.inferred.distributions if mirror else trial.number == 0
        if self._earlier and (is_new or not mirror):
            for start in self._starts(study)[0 if mirror else trial.number :]:
                if (value := _nearest(param_distribution, start, param_name)) is not None:
                    return param_distribution.to_external_repr(value)
        unit = 0.5 if is_new and dimension.is_ordered else rng.random()
        return param_distribution.to_external_repr(dimension.value(unit))

    def _starts(self, study: optuna.Study) -> list[Params]:
        """Return the starts in the earlier studies' own space, since this one's is not known."""
        with self._lock:
            if self._learned_starts is None:
                trials = [trial for each in self._earlier for trial in each.trials]
                inferred = InferredSpace(list(filter(_has_all_its_params, trials)))
                with one_blas_thread():
                    positions = Experience(self._plan(study, inferred)).starts
                self._learned_starts = [
                    {n: inferred.distributions[n].to_external_repr(v) for n, v in params.items()}
                    for params in map(inferred.space.params, positions)
                ]
            return self._learned_starts

    def _plan(self, study: optuna.Study, inferred: "InferredSpace") -> Plan:
        plan = make_plan(
            inferred.space, direction=_direction(study), seed=self._seed, swarm=self._swarm
        )
        runs = [each.as_run(inferred, plan) for each in self._earlier]
        return replace(plan, earlier=take_from(runs, plan))

    def _caught_up(self, study: optuna.Study) -> "_MirroredStudy | None":
        # Under Hyperband, the study's own method would give the trials of one bracket alone.
        trials = optuna.Study.get_trials(study, deepcopy=False)
        identity = study.study_name, trials[0].datetime_start
        mirror = self._mirror if self._mirror and self._mirror.identity == identity else None
        new_trials = [trial for trial in trials if not (mirror and trial.number in mirror.ended)]
        if not (
            mirror and all(map(mirror.inferred.explains, filter(_has_all_its_params, new_trials)))
        ):
            informative = list(filter(_has_all_its_params, trials))
            inferred = InferredSpace(informative) if informative else None
            if inferred and not (mirror and mirror.inferred == inferred):
                plan = self._plan(study, inferred)
                mirror, new_trials = _MirroredStudy(identity, inferred, plan), trials
        if mirror:
            mirror.record(new_trials)
        self._mirror = mirror
        return mirror


class _MirroredStudy:
    """A copy of an Optuna study's trials as the history of a swarm, under the same numbers."""

    def __init__(self, identity: Hashable, inferred: "InferredSpace", plan: Plan) -> None:
        self.identity, self.inferred, self._plan = identity, inferred, plan
        self.ended: set[int] = set()
        self._history = History(plan)
        self.sampler = sampler_for(plan, self._history)

    def propose(self, number: int) -> Params | None:
        """Return the parameters of trial `number`, or None once every point has been tried."""
        with one_blas_thread():
            trial = self.sampler.propose(number)
        if trial:
            self._history.record(trial)
        return trial.params if trial else None

    def record(self, trials: Sequence[FrozenTrial]) -> None:
        for trial in trials:
            is_proposed = trial.number in self._history.trials
            if trial.state.is_finished():
                self.ended.add(trial.number)
            elif is_proposed or not trial.params:
                continue
            params = self.inferred.params(trial)
            if params or is_proposed:
                self._history.record(self._as_trial(trial, params or {}))

    def _as_trial(self, trial: FrozenTrial, params: Params) -> Trial:
        known, size = self._history.trials, self._plan.swarm.size
        previous = known.get(trial.number - size)
        near = known.get(trial.number, previous)
        position = self._plan.space.position(params, np.array(near.position) if near else None)
        velocity = position - (previous.position if previous else position)
        violation = float(total_violation([0, *trial.constraints.values()], 1)[0])
        step = Trial(
            trial.number,
            trial.number % size,
            params,
            position.tolist(),
            velocity.tolist(),
            violation,
        )
        return (
            _with_result(step, trial, self._plan.objectives) if trial.state.is_finished() else step
        )


@dataclass(frozen=True)
class _CopiedStudy:
    """The finished trials of an earlier Optuna study."""

    name: str
    direction: Directions
    trials: list[FrozenTrial]

    @classmethod
    def of(cls, study: object) -> "_CopiedStudy":
        if not isinstance(study, optuna.Study):
            raise InputError(f"SwarmSampler learns from Optuna's studies, not from {study!r}.")
        if len(study.directions) > 1:
            raise InputError(f"The earlier study {study.study_name!r} has several objectives.")
        trials = [trial for trial in study.get_trials(deepcopy=False) if trial.state.is_finished()]
        if not any(map(_has_all_its_params, trials)):
            raise no_result(study.study_name)
        return cls(study.study_name, _direction(study), trials)

    def as_run(self, inferred: "InferredSpace", plan: Plan) -> EarlierRun:
        """Return it with each category as its index in the `inferred` space, or else as -1."""
        plan, trials = replace(plan, direction=self.direction), []
        for trial in self.trials:
            params = dict(trial.params)
            for name, distribution in inferred.distributions.items():
                if name in params and isinstance(distribution, CategoricalDistribution):
                    index = _nearest(distribution, params, name)
                    params[name] = -1 if index is None else index
            trials.append(
                _with_result(Trial(trial.number, 0, params, [], []), trial, plan.objectives)
            )
        return EarlierRun(self.name, None, len(trials), self.name, plan, trials)


def _with_result(step: Trial, trial: FrozenTrial, objectives: Objectives) -> Trial:
    """Return the step with the result and the curve of a finished Optuna trial."""
    if trial.state == TrialState.COMPLETE:
        score = dict(zip(objectives.names, trial.values, strict=True))
        step = replace(step, **vars(objectives.outcome(score)))
    else:
        step = replace(step, status="pruned" if trial.state == TrialState.PRUNED else "failed")
    return replace(step, curve=dict(sorted(trial.intermediate_values.items())))


def _nearest(distribution: BaseDistribution, params: Params, name: str) -> float | None:
    """Return, as Optuna stores it, the distribution's value that is nearest to a parameter's."""
    if name not in params:
        return None
    value = params[name]
    if isinstance(distribution, CategoricalDistribution):
        return distribution.choices.index(value) if value in distribution.choices else None
    assert isinstance(distribution, FloatDistribution | IntDistribution)
    if not checks.is_number(value):
        return None
    inside = min(max(value, distribution.low), distribution.high)
    return _on_the_grid(dimension_of(distribution), inside)


def _has_all_its_params(trial: FrozenTrial) -> bool:
    """Return False for a failed trial, which may not have asked for all its parameters."""
    return bool(trial.params) and trial.state in (TrialState.COMPLETE, TrialState.PRUNED)


def _direction(study: optuna.Study) -> Directions:
    words: dict[bool, Direction] = {True: "maximize", False: "minimize"}
    return {
        str(index): words[direction == optuna.study.StudyDirection.MAXIMIZE]
        for index, direction in enumerate(study.directions)
    }


class InferredSpace:
    """The space that some Optuna trials reveal. A category is its index, as in Optuna's storage."""

    def __init__(self, trials: Sequence[FrozenTrial]) -> None:
        names = dict.fromkeys(name for trial in trials for name in trial.distributions)
        self.distributions = {name: _covering(name, trials) for name in names}
        self._dimensions: dict[str, Dimension] = {}
        rows = list(map(_stored_values, trials))
        for name, distribution in self.distributions.items():
            self._dimensions[name] = dimension_of(distribution, self._condition(name, rows))
        self.space = Space(self._dimensions)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, InferredSpace) and self._dimensions == other._dimensions

    def explains(self, trial: FrozenTrial) -> bool:
        """Return whether the trial has just the parameters and ranges that this space expects."""
        params = self.params(trial)
        return (
            params is not None
            and all(self.distributions.get(n) == d for n, d in trial.distributions.items())
            and self.space.params(self.space.position(params)).keys() == trial.params.keys()
        )

    def params(self, trial: FrozenTrial) -> Params | None:
        """Return the trial's parameters that are active here, or None if one is out of range."""
        params: Params = {}
        stored = _stored_values(trial)
        for name, dimension in self._dimensions.items():
            conditions = (dimension.when or {}).items()
            if name in stored and all(params.get(parent) in held for parent, held in conditions):
                params[name] = _on_the_grid(dimension, stored[name])
        return None if None in params.values() else params

    def _condition(self, name: str, rows: list[dict[str, float]]) -> Condition | None:
        """Find an earlier parameter whose value tells which trials have the parameter `name`."""
        having, lacking = ([row for row in rows if (name in row) == has] for has in (True, False))
        parents = [
            (dimension.count, parent, dimension)
            for parent, dimension in self._dimensions.items()
            if isinstance(dimension, Categorical)
            or (isinstance(dimension, Int) and dimension.count <= _MOST_PARENT_VALUES)
        ]
        for _, parent, dimension in sorted(parents if lacking else [], key=lambda each: each[0]):
            active, inactive = ({row.get(parent) for row in group} for group in (having, lacking))
            if None not in active and not active & inactive:
                # A value that has not come up yet may need the parameter too.
                values = map(dimension.value, dimension.grid())
                if held := [value for value in values if value not in inactive]:
                    return {parent: held}
        return None


def dimension_of(distribution: BaseDistribution, when: Condition | None = None) -> Dimension:
    """Convert one of Optuna's distributions to a dimension."""
    if isinstance(distribution, CategoricalDistribution):
        return Categorical(range(len(distribution.choices)), when=when)
    if isinstance(distribution, IntDistribution):
        low, high = distribution.low, distribution.high
        return Int(low, high, log=distribution.log, step=distribution.step, when=when)
    assert isinstance(distribution, FloatDistribution)
    bounds = distribution.low, distribution.high
    return Float(*bounds, log=distribution.log, step=distribution.step, when=when)


def _covering(name: str, trials: Sequence[FrozenTrial]) -> BaseDistribution:
    seen = [trial.distributions[name] for trial in trials if name in trial.distributions]
    covering = copy(seen[-1])
    if isinstance(covering, FloatDistribution | IntDistribution):
        for other in seen[-_LATEST_RANGES:]:
            if isinstance(other, type(covering)) and other.log == covering.log:
                covering.low = min(covering.low, other.low)
                covering.high = max(covering.high, other.high)
    return covering


def _stored_values(trial: FrozenTrial) -> dict[str, float]:
    # A copy of the names, since the trial may be running in another thread.
    return {
        name: distribution.to_internal_repr(trial.params[name])
        for name, distribution in list(trial.distributions.items())
        if name in trial.params
    }


def _on_the_grid(dimension: Dimension, value: float) -> float | None:
    """Return the nearest value that the dimension can take, or None if it is out of range.

    Optuna's steps have rounding errors, and a trial that was enqueued may be anywhere.
    """
    value = int(value) if isinstance(dimension, Categorical) else value
    if dimension.unit(value) is not None:
        return value
    if isinstance(dimension, Float | Int) and dimension.low < value < dimension.high:
        return float(dimension.value((value - dimension.low) / (dimension.high - dimension.low)))
    return None
