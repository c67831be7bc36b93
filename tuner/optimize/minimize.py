"""`minimize`: a search for cheap continuous functions, with SciPy's bounds and result."""

import math
import warnings
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Literal, get_args

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import Bounds, OptimizeResult

from tuner.engine import checks
from tuner.engine.arrays import Array
from tuner.engine.plan import MOST_TRIALS, Plan, RuleStop
from tuner.engine.settings import SwarmLike, SwarmSettings
from tuner.engine.values import Json
from tuner.errors import InputError
from tuner.optimize.function import Batch, BoundedFunction, BudgetedFunction, Stopped
from tuner.optimize.hybrid import HybridSearch
from tuner.study.planning import make_plan, warn_if_unstable
from tuner.study.state import StudyState
from tuner.swarm.classic import ClassicSwarm
from tuner.swarm.diagnosis import Diagnosis, Trajectory

Method = Literal["hybrid", "classic", "guided"]

CLASSIC_DEFAULTS: Json = {
    "guide": False,
    "size": 40,
    "inertia": "linear",
    "cognitive": 2.5,
    "social": 1.2,
    "speed_limit": 0.2,
    "boundary": "reflect",
    "update": "synchronous",
}
_DEFAULT_EVALS_PER_DIM = 4000
_DEFAULT_GUIDED_EVALS = 100
"""The guided swarm is meant for costly functions, so its default budget is small."""

_MOTION_FINDINGS = ("weak_push", "premature_convergence", "no_convergence")
"""The findings whose advice is about settings that the hybrid search does not have."""


def minimize(
    fun: Callable[..., ArrayLike],
    bounds: Bounds | Sequence[Sequence[float]],
    *,
    method: Method | None = None,
    max_evals: int | None = None,
    seed: int | None = None,
    vectorized: bool = False,
    swarm: SwarmLike = None,
    args: tuple[object, ...] = (),
    x0: ArrayLike | None = None,
    workers: int = 1,
    callback: Callable[[OptimizeResult], object] | None = None,
    repair: Callable[[Array], ArrayLike] | None = None,
    penalty: Callable[[Array], ArrayLike] | None = None,
    time_budget: float | None = None,
    history: bool = False,
) -> OptimizeResult:
    """Find the lowest value of a function within bounds.

    Parameters
    ----------
    fun : callable
        ``fun(x, *args)`` gives a number. NaN and infinity count as failures.
    bounds : sequence of (low, high), or scipy.optimize.Bounds
        The range of each variable.
    method : {"hybrid", "classic", "guided"}, default "hybrid"
        In "hybrid", the evolution strategy MA-ES takes turns with SciPy's local methods. "classic"
        is the textbook particle swarm, which needs far more evaluations. "guided" is the swarm of
        `Study`, for a function so costly that you can afford only about a hundred evaluations.
    max_evals : int, default 4,000 for each variable, or 100 for "guided"
        The number of evaluations. All of them are used, unless you set a stop rule.
    seed : int, optional
        The same seed gives the same result.
    vectorized : bool
        `fun`, `repair` and `penalty` take a matrix with one *row* for each point (SciPy passes
        columns) and answer for every row. The number of rows varies, up to a round's.
    swarm : SwarmSettings, optional
        "hybrid" takes only the stop rules, and refuses the other settings. If you name no `method`,
        ``guide=True`` selects "guided", and any other such setting selects "classic" with a
        warning.
    x0 : array, optional
        A point, or rows of points, to try first.
    workers : int
        Processes that share each round's evaluations; -1 for all cores.
    callback : callable, optional
        Gets the result so far after each round: 40 evaluations, or the swarm's `size`. Return True
        or raise StopIteration to stop.
    repair : callable, optional
        Takes a point and returns a legal one.
    penalty : callable, optional
        Takes a point and returns how far it breaks each constraint; zero or less is feasible.
    time_budget : float, optional
        Stop after this many seconds. The classic swarm finishes its round first.
    history : bool
        Keep every step, in the result's `positions` and `values`, and add a `diagnosis`.

    Returns
    -------
    scipy.optimize.OptimizeResult
        `x`, `fun`, `nfev`, `nit`, `success`, `message`, `stop_reason` and the `method` that ran.
        Without a feasible point with a finite value, `success` is False and `x` and `fun` are NaN.

    Examples
    --------
    >>> from tuner import minimize
    >>> result = minimize(lambda x: ((x - 1) ** 2).sum(), [(-5, 5)] * 2, seed=0)
    >>> result.x.round(3).tolist(), result.method
    ([1.0, 1.0], 'hybrid')
    """
    settings = SwarmSettings.of(swarm)
    method = _chosen_method(method, settings)
    plan = _plan(bounds, max_evals, seed, replace(settings, guide=method == "guided"), x0)
    low, high = (
        np.array([axis.dimension.value(end) for axis in plan.space.axes]) for end in (0, 1)
    )
    seconds = math.inf if time_budget is None else checks.positive("time_budget", time_budget)
    if not checks.whole("workers", workers):
        raise InputError("workers must be at least 1, or -1 for all cores.")
    extra = args if isinstance(args, Iterable) else (args,)  # SciPy too takes one bare
    function = BoundedFunction(lambda x: fun(x, *extra), low, high, vectorized, repair, penalty)
    velocities = None
    with function.evaluator(workers) as evaluate:
        budgeted = BudgetedFunction(plan, evaluate, callback, seconds, history)
        if method == "hybrid":
            with suppress(Stopped):
                HybridSearch(budgeted, plan).run()
        else:
            optimizer = _GuidedSwarm(plan, function) if plan.swarm.guide else ClassicSwarm(plan)
            velocities = _run_swarm(optimizer, budgeted)
    result = OptimizeResult(budgeted.result(), method=method)
    if budgeted.history is not None:
        run = Batch.joined(budgeted.history)
        diagnosis = _diagnosis(plan, run, velocities)
        result.update(positions=run.points, values=run.returned, diagnosis=diagnosis)
    return result


def _chosen_method(asked: Method | None, swarm: SwarmSettings) -> Method:
    """Return the method to run, after checking that it has every setting that was given."""
    given = [name for name, value in vars(swarm).items() if value is not None]
    not_in_hybrid = ", ".join(name for name in given if name not in get_args(RuleStop))
    if asked is None:
        if swarm.guide:
            return "guided"
        if not not_in_hybrid:
            return "hybrid"
        warnings.warn(
            f"The default method has no setting {not_in_hybrid}, so minimize runs the classic "
            'swarm, which is much weaker on most functions. Pass method="classic" if you mean '
            "that, or else leave the setting out.",
            stacklevel=3,
        )
        return "classic"
    checks.one_of("method", asked, get_args(Method))
    if asked == "hybrid" and not_in_hybrid:
        raise InputError(
            f'The method "hybrid" has no setting {not_in_hybrid}. It takes only '
            f'{", ".join(get_args(RuleStop))}. The methods "classic" and "guided" take the others.'
        )
    if swarm.guide not in (None, asked == "guided"):
        raise InputError(f'guide={swarm.guide} contradicts method="{asked}". Leave guide out.')
    return asked


def _plan(
    bounds: Bounds | Sequence[Sequence[float]],
    max_evals: int | None,
    seed: int | None,
    swarm: SwarmSettings,
    x0: ArrayLike | None,
) -> Plan:
    try:
        pairs = np.c_[bounds.lb, bounds.ub] if isinstance(bounds, Bounds) else list(bounds)
        ranges = {
            f"x[{index}]": {"type": "float", "low": low, "high": high}
            for index, (low, high) in enumerate(pairs)
        }
    except (TypeError, ValueError):
        raise InputError(
            "bounds must be a (low, high) pair for each variable, or Bounds."
        ) from None
    if not ranges:
        raise InputError("bounds is empty. Give a (low, high) pair for each variable.")
    if max_evals is None:
        max_evals = _DEFAULT_GUIDED_EVALS if swarm.guide else _DEFAULT_EVALS_PER_DIM * len(ranges)
    plan = make_plan(
        ranges,
        direction="minimize",
        seed=seed,
        swarm=swarm,
        swarm_defaults=None if swarm.guide else CLASSIC_DEFAULTS,
        n_trials=checks.whole("max_evals", max_evals, least=1, most=MOST_TRIALS),
    )
    warn_if_unstable(plan, stacklevel=3)
    first = np.empty((0, len(ranges))) if x0 is None else np.atleast_2d(np.asarray(x0, float))
    if first.shape[1:] != (len(ranges),) or len(first) > plan.swarm.size:
        raise InputError(f"x0 must be up to {plan.swarm.size} points of {len(ranges)} values each.")
    return replace(plan, warm_start=[dict(zip(ranges, x, strict=True)) for x in first.tolist()])


def _run_swarm(optimizer: "ClassicSwarm | _GuidedSwarm", budgeted: BudgetedFunction) -> list[Array]:
    """Ask and tell until the run is over. Return the velocities, if a history is kept."""
    velocities = []
    while budgeted.stop_reason is None:
        if not len(positions := optimizer.ask()):
            budgeted.stop_reason = "exhausted"
            break
        batch = budgeted.record(positions)
        steps = optimizer.tell(batch.positions, -batch.values, batch.violations)
        if budgeted.history is not None:
            velocities.append(steps)
        budgeted.check(optimizer.stop_rule())
    return velocities


def _diagnosis(plan: Plan, run: Batch, velocities: list[Array] | None) -> Diagnosis:
    """Diagnose a run. Without `velocities`, a step is measured from the round before."""
    size = plan.swarm.size
    merits = np.where(run.violations > 0, -math.inf, -run.values)
    if velocities is not None:
        return Trajectory(plan, run.positions, np.concatenate(velocities), merits).diagnosis()
    steps = run.positions - np.concatenate([run.positions[:size], run.positions[:-size]])
    found = Trajectory(plan, run.positions, steps, merits).diagnosis()
    return replace(found, findings=[f for f in found.findings if f.code not in _MOTION_FINDINGS])


class _GuidedSwarm:
    """An adapter that gives a study the interface of `ClassicSwarm`, one trial at a time."""

    def __init__(self, plan: Plan, function: BoundedFunction) -> None:
        plan = replace(
            plan,
            penalty=function.penalty_of if function.penalty else None,
            repair=function.repair_of if function.repair else None,
        )
        self._study, self._objectives = StudyState(plan), plan.objectives

    def ask(self) -> Array:
        self._trial = self._study.ask()
        return np.array([self._trial.position] if self._trial else [])

    def tell(self, positions: Array, merits: Array, violations: Array | None) -> Array:
        """Tell the merit alone, since the study has applied the constraints itself."""
        assert self._trial
        self._study.tell(self._trial, self._objectives.outcome(self._objectives.score(merits[0])))
        return np.array([self._trial.velocity])

    def stop_rule(self) -> str | None:
        return reason if (reason := self._study.stop_reason) in get_args(RuleStop) else None
