"""`minimize`: the swarm for cheap continuous functions, with SciPy's bounds and result."""

import math
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import cast, get_args

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import Bounds, OptimizeResult

from tuner.engine import checks
from tuner.engine.arrays import Array
from tuner.engine.plan import MOST_TRIALS, Plan, RuleStop
from tuner.engine.settings import SwarmLike, SwarmSettings
from tuner.engine.values import Json, Params
from tuner.errors import InputError
from tuner.evaluation.planning import make_plan, warn_if_unstable
from tuner.evaluation.state import StudyState
from tuner.swarm.classic import ClassicSwarm
from tuner.swarm.diagnosis import Course
from tuner.swarm.penalty import total_violation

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
_EVALS_FOR_EACH_VARIABLE = 4000
_GUIDED_EVALS = 100
"""The default budgets: a hundred rounds for each variable, or what a costly function can bear."""

_MESSAGES = {
    "max_evals": "The budget of evaluations was used up.",
    "time_budget": "The time budget was used up.",
    "exhausted": "Every point was tried.",
    "callback": "The callback asked to stop.",
    "target_score": "The target score was reached.",
    "patience": "The best value stopped improving.",
    "min_spread": "The swarm has converged.",
    "all_failed": "The objective never gave a finite value.",
    "infeasible": "No feasible point was found.",
}


def minimize(
    fun: Callable[..., ArrayLike],
    bounds: Bounds | Sequence[Sequence[float]],
    *,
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
    max_evals : int, default 4,000 for each variable, or 100 with the guide
        It is all used, unless a stop rule is asked for.
    seed : int, optional
        The same seed gives the same result.
    vectorized : bool
        `fun`, `repair` and `penalty` take a matrix with one *row* for each point (SciPy passes
        columns) and answer for every row.
    swarm : SwarmSettings, optional
        What it leaves unset has defaults that favour exploring, or with the guide those of `Study`.
    x0 : array, optional
        A point, or rows of points, to try first.
    workers : int
        Processes that share each round's evaluations; -1 for all cores.
    callback : callable, optional
        Gets the result so far after each round. Return True or raise StopIteration to stop.
    repair : callable, optional
        Takes a point and returns a legal one.
    penalty : callable, optional
        Takes a point and returns how far it breaks each constraint; zero or less is feasible.
    time_budget : float, optional
        Seconds.
    history : bool
        Keep every step, in the result's `positions` and `values`, and add a `diagnosis`.

    Returns
    -------
    scipy.optimize.OptimizeResult
        `x`, `fun`, `nfev`, `nit`, `success`, `message` and `stop_reason`. Without a feasible point
        with a finite value, `success` is False and `x` and `fun` are NaN.

    Examples
    --------
    >>> from tuner import minimize
    >>> result = minimize(lambda x: ((x - 1) ** 2).sum(), [(-5, 5)] * 2, seed=0)
    >>> result.x.round(3).tolist()
    [1.0, 1.0]
    """
    plan = _plan(bounds, max_evals, seed, SwarmSettings.of(swarm), x0)
    low, high = (
        np.array([axis.dimension.value(end) for axis in plan.space.axes]) for end in (0, 1)
    )
    deadline = time.monotonic() + (
        math.inf if time_budget is None else checks.positive("time_budget", time_budget)
    )
    result = OptimizeResult(x=np.full(len(low), np.nan), fun=math.nan, nfev=0, nit=0)
    best_merit, is_scored, steps = -math.inf, False, []
    objectives = plan.objectives
    stop: str | None = None

    def on_rows(function: Callable[[Array], ArrayLike], points: Array) -> ArrayLike:
        # A copy, so that a function that changes its argument changes nothing here.
        rows = points.copy()
        return function(rows) if vectorized else cast(ArrayLike, [function(x) for x in rows])

    def repaired_params(params: Params) -> Params:
        assert repair
        point = np.array([list(params.values())])
        return dict(
            zip(params, _repaired(on_rows(repair, point), point, low, high)[0], strict=True)
        )

    if plan.swarm.guide and penalty:
        plan.penalty = lambda params: on_rows(penalty, np.array([list(params.values())]))
    if plan.swarm.guide and repair:
        plan.repair = repaired_params
    mover = _GuidedSteps(plan) if plan.swarm.guide else ClassicSwarm(plan)
    with _evaluator(lambda rows: on_rows(lambda x: fun(x, *args), rows), workers) as evaluate:
        while stop is None:
            positions = mover.ask()
            if not len(positions):
                stop = "exhausted"
                break
            points = np.minimum(low + positions * (high - low), high)
            if repair:
                points = _repaired(on_rows(repair, points), points, low, high)
                positions = (points - low) / np.where(high > low, high - low, 1)
            values = evaluate(points)
            merits = winnable = np.where(np.isfinite(values), objectives.merit(values), -math.inf)
            violations = None
            if penalty:
                violations = total_violation(on_rows(penalty, points), len(points))
                winnable = np.where(violations > 0, -math.inf, merits)
            velocities = mover.tell(positions, merits, violations)
            is_scored = is_scored or merits.max() > -math.inf
            if winnable[top := winnable.argmax()] > best_merit:
                best_merit = winnable[top]
                result.update(x=points[top], fun=float(values[top]))
            if history:
                steps.append((positions, velocities, winnable, points, values))
            result["nfev"] += len(points)
            result["nit"], into_round = divmod(result["nfev"], plan.swarm.size)
            if callback and not into_round and _asks_to_stop(callback, result):
                stop = "callback"
            elif time.monotonic() > deadline:
                stop = "time_budget"
            else:
                stop = mover.stop_rule() or (
                    "max_evals" if result["nfev"] == plan.n_trials else None
                )
    if best_merit == -math.inf:
        stop = "infeasible" if is_scored else "all_failed"
    result.update(success=bool(best_merit > -math.inf), stop_reason=stop, message=_MESSAGES[stop])
    if history:
        *course, result["positions"], result["values"] = map(
            np.concatenate, zip(*steps, strict=True)
        )
        result["diagnosis"] = Course(plan, course[0], course[1], course[2]).diagnosis()
    return result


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
    if max_evals is None:
        max_evals = _GUIDED_EVALS if swarm.guide else _EVALS_FOR_EACH_VARIABLE * len(ranges)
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


@contextmanager
def _evaluator(
    on_rows: Callable[[Array], ArrayLike], workers: int
) -> Iterator[Callable[[Array], Array]]:
    def evaluate(points: Array) -> Array:
        returned = on_rows(points)
        values = np.asarray(returned)
        if values.dtype.kind not in "fiub" or values.shape not in (
            (len(points),),
            (len(points), 1),
        ):
            raise InputError(
                f"fun must give one number for each point, but for {len(points)} points (rows) of "
                f"{points.shape[1]} variables it gave {values.dtype} of shape {values.shape}."
            )
        return values.astype(float, copy=False).reshape(-1)

    if workers == 1:
        yield evaluate
        return
    from joblib import Parallel, delayed, effective_n_jobs

    shares = effective_n_jobs(workers)
    with Parallel(workers) as parallel:
        yield lambda points: np.concatenate(
            parallel(map(delayed(evaluate), np.array_split(points, min(shares, len(points)))))
        )


def _repaired(returned: ArrayLike, points: Array, low: Array, high: Array) -> Array:
    repaired = np.asarray(returned, dtype=float)
    if repaired.shape != points.shape or not ((low <= repaired) & (repaired <= high)).all():
        raise InputError("repair must return a point of the same shape, within the bounds.")
    return repaired


def _asks_to_stop(callback: Callable[[OptimizeResult], object], result: OptimizeResult) -> bool:
    try:
        return bool(callback(OptimizeResult(result, x=result.x.copy())))
    except StopIteration:
        return True


class _GuidedSteps:
    """A study, one trial at a time, with the methods of `ClassicSwarm`."""

    def __init__(self, plan: Plan) -> None:
        self._study, self._objectives = StudyState(plan), plan.objectives

    def ask(self) -> Array:
        self._trial = self._study.ask()
        return np.array([self._trial.position] if self._trial else [])

    def tell(self, positions: Array, merits: Array, violations: Array | None) -> Array:
        """The study has the constraints too, and so knows the position and the violation."""
        assert self._trial
        self._study.tell(self._trial, self._objectives.outcome(self._objectives.score(merits[0])))
        return np.array([self._trial.velocity])

    def stop_rule(self) -> str | None:
        return reason if (reason := self._study.stop_reason) in get_args(RuleStop) else None
