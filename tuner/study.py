"""`Study`: ask and tell, for trials that the user evaluates."""

import os
from collections.abc import Sequence
from typing import SupportsFloat, TypedDict

import cloudpickle

from tuner.engine.objectives import Direction
from tuner.engine.plan import Penalty, Plan, Repair, StopReason
from tuner.engine.settings import SwarmLike
from tuner.engine.space import SpaceLike
from tuner.engine.trial import Outcome, Trial
from tuner.engine.values import Params
from tuner.evaluation.planning import make_plan, warn_if_unstable
from tuner.evaluation.state import StudyState
from tuner.swarm.diagnosis import Diagnosis, diagnose


class _Pickled(TypedDict):
    plan: bytes
    trials: list[Trial]
    seconds: float


class Study:
    """A search whose trials you evaluate yourself.

    Parameters
    ----------
    space : dict, or list of dicts
        Parameter names with their `Float`, `Int` or `Categorical`, or the JSON form of those. Of a
        list, each trial uses one dict.
    direction : "maximize" or "minimize"
        Whether higher or lower scores are better.
    n_trials : int, optional
        How many trials to hand out, failed ones included.
    time_budget : float, optional
        Hand out no trial later than this many seconds after the first.
    seed : int, optional
        The same seed and the same order of asks and tells give the same trials.
    swarm : SwarmSettings, optional
        How the swarm moves.
    db : path or SQLAlchemy URL, optional
        Store every trial there. Several processes may share one stored study.
    name : str, optional
        A stored study of this name is resumed. A budget given here replaces the stored one.
    warm_start : list of dicts, optional
        Parameter sets to try first. What one leaves out is set to the middle of its range.
    repair : callable, optional
        Takes a trial's parameters and returns legal ones, which are handed out in their place.
    penalty : callable, optional
        Takes parameters and returns how far they break each constraint; zero or less is feasible.
        An infeasible trial may be handed out, but is never the best. The guide calls it on a few
        hundred moves for each trial, so it should be quick.

    Examples
    --------
    >>> from tuner import Float, Study
    >>> study = Study({"x": Float(0, 5)}, direction="minimize", n_trials=30, seed=0)
    >>> while trial := study.ask():
    ...     trial = study.tell(trial, (trial.params["x"] - 2) ** 2)
    >>> round(study.best.params["x"], 1)
    2.0
    """

    def __init__(
        self,
        space: SpaceLike,
        *,
        direction: Direction = "maximize",
        n_trials: int | None = None,
        time_budget: float | None = None,
        seed: int | None = None,
        swarm: SwarmLike = None,
        db: str | os.PathLike[str] | None = None,
        name: str | None = None,
        warm_start: Sequence[Params] = (),
        repair: Repair | None = None,
        penalty: Penalty | None = None,
    ) -> None:
        plan = make_plan(
            space,
            direction=direction,
            seed=seed,
            swarm=swarm,
            n_trials=n_trials,
            time_budget=time_budget,
            warm_start=warm_start,
            repair=repair,
            penalty=penalty,
        )
        warn_if_unstable(plan, stacklevel=2)
        if db is None:
            self._state = StudyState(plan)
            return
        from tuner.store.studies import open_study

        unset = {key for key, value in {"seed": seed, "swarm": swarm}.items() if value is None}
        self._state = StudyState(*open_study(db, name, plan, unset))

    def ask(self) -> Trial | None:
        """Get the next trial, or None when there is nothing more to hand out. It never waits."""
        return self._state.ask()

    def tell(
        self, trial: Trial | int, score: SupportsFloat | None = None, *, error: object = None
    ) -> Trial:
        """Record a trial's result, and get the finished trial.

        Telling the same result again is harmless; a different one raises `ConflictError`.

        Parameters
        ----------
        trial : Trial or int
            The trial, or its number.
        score : float, optional
            NaN and infinity count as failures.
        error : str or Exception, optional
            Why there is no score.
        """
        return self._state.tell(trial, Outcome.told(score, error))

    def extend(self, n_trials: int) -> None:
        """Allow `n_trials` more than have been asked, also after the study has ended."""
        self._state.extend(n_trials)

    def diagnose(self, *repeats: "Study") -> Diagnosis:
        """Say how the run went, and what to change. Pass runs with other seeds to compare them."""
        bests = [best.score for study in repeats if (best := study.best) and best.score is not None]
        return diagnose(self.plan, self.trials, bests)

    @property
    def best(self) -> Trial | None:
        """The best complete trial, or None while there is none."""
        return self._state.best

    @property
    def trials(self) -> list[Trial]:
        """Every trial, open ones included, by number."""
        return self._state.trials

    @property
    def trials_done(self) -> int:
        """How many trials have ended, pruned and failed ones included."""
        return self._state.trials_done

    @property
    def stop_reason(self) -> StopReason | None:
        """Why no more trials are handed out, or None while they are.

        One of "n_trials", "time_budget", "exhausted" (every point has been tried), a stop rule of
        `SwarmSettings` by its name, and "cancelled". A study that has ended without a best trial
        gives "all_failed" or "infeasible".
        """
        return self._state.stop_reason

    @property
    def seconds(self) -> float:
        """Time since the first ask. A resumed study goes on from where its clock stood."""
        return self._state.clock.seconds

    @property
    def seed(self) -> int:
        """The seed that was given, or else drawn."""
        return self.plan.seed

    @property
    def id(self) -> int | None:
        """A stored study's job id, for the command line and REST."""
        return self._state.job_id

    @property
    def plan(self) -> Plan:
        """Its space, direction, seed, swarm settings and budgets."""
        return self._state.plan

    def __repr__(self) -> str:
        return f"Study(trials_done={self.trials_done}, best={self.best})"

    def __getstate__(self) -> _Pickled:
        """A copy has the trials so far and no tie to the database."""
        trials = self._state.trials_to_replay
        # Constraints are often lambdas, which only cloudpickle can save.
        return {"plan": cloudpickle.dumps(self.plan), "trials": trials, "seconds": self.seconds}

    def __setstate__(self, pickled: _Pickled) -> None:
        self._state = StudyState(cloudpickle.loads(pickled["plan"]), trials=pickled["trials"])
        self._state.clock.catch_up(pickled["seconds"])


def study_of(state: StudyState) -> Study:
    """The public face of a run that the loop has made."""
    study = Study.__new__(Study)
    study._state = state
    return study
