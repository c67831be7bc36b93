"""`Study`: ask and tell, for trials that the user evaluates."""

import math
import numbers
import os
import sys
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING

import cloudpickle

from tuner.engine import checks
from tuner.engine.earlier import LearnedFrom
from tuner.engine.objectives import Directions, ScoreLike
from tuner.engine.plan import Penalty, Plan, Repair, StopReason
from tuner.engine.settings import SwarmLike
from tuner.engine.space import SpaceLike
from tuner.engine.trial import Trial, trial_table
from tuner.engine.values import Json, Params
from tuner.errors import InputError
from tuner.study.earlier import Source, learning_plan
from tuner.study.planning import hint_at_learning, listed_studies, make_plan, warn_if_unstable
from tuner.study.state import AskAndTell, StudyState
from tuner.swarm.diagnosis import Diagnosis, diagnose

if TYPE_CHECKING:
    import pandas as pd

    from tuner.store.database import Database


class Study:
    """A search whose trials you evaluate yourself.

    Parameters
    ----------
    space : dict, or list of dicts
        Parameter names with their `Float`, `Int` or `Categorical`, or the JSON form of those. Of a
        list, each trial uses one dict.
    direction : "maximize" or "minimize", or a dict of them
        Whether higher or lower scores are better. A dict names up to four objectives.
    n_trials : int, optional
        How many trials to hand out, failed ones included.
    time_budget : float, optional
        Hand out no trial later than this many seconds after the first.
    max_steps : int, optional
        The step at which a trial is complete. Without it, pruning goes by the steps of the best.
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
    learn_from : list, optional
        Up to 50 earlier studies to learn from: `Study` objects, or names and ids of jobs in `db`.
        Parameters are matched by name. The scores may have another metric, scale or direction.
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

    _state: AskAndTell
    _db: "Database | None" = None

    def __init__(
        self,
        space: SpaceLike,
        *,
        direction: Directions = "maximize",
        n_trials: int | None = None,
        time_budget: float | None = None,
        max_steps: int | None = None,
        seed: int | None = None,
        swarm: SwarmLike = None,
        db: str | os.PathLike[str] | None = None,
        name: str | None = None,
        warm_start: Sequence[Params] = (),
        learn_from: "Sequence[Study | str | int] | None" = None,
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
            max_steps=max_steps,
            warm_start=warm_start,
            repair=repair,
            penalty=penalty,
        )
        warn_if_unstable(plan, stacklevel=2)
        if db is None:
            self._state = StudyState(learning_plan(plan, sources_of(learn_from)))
            return
        from tuner.store.database import Database
        from tuner.store.studies import kept_by_study, open_study

        if name is not None and not (isinstance(name, str) and name):
            raise InputError(f"name must be text, not {name!r}.")
        self._db = Database(db)
        if sources := sources_of(learn_from, self._db):
            kept = kept_by_study(self._db, name) if name else None
            plan = learning_plan(plan, sources, self._db, kept)
        unset = {key for key, value in {"seed": seed, "swarm": swarm}.items() if value is None}
        plan, storage, job = open_study(self._db, name, plan, unset)
        hint_at_learning(job.settings.get("could_learn_from", []), job.revision > 0)
        self._state = StudyState(plan, storage)

    @staticmethod
    def load(
        db: str | os.PathLike[str],
        name: str | int,
        *,
        repair: Repair | None = None,
        penalty: Penalty | None = None,
    ) -> "Study":
        """Open a stored study by its name or its id, with its own space and settings.

        Constraints are not stored. A study that has some needs them again to hand out trials.
        """
        from tuner.store.database import existing_database
        from tuner.store.studies import load_study

        database = existing_database(db)
        study = study_of(StudyState(*load_study(database, name, repair, penalty)))
        study._db = database
        return study

    def ask(self) -> Trial | None:
        """Get the next trial, or None when there is nothing more to hand out. It never waits."""
        return self._state.ask()

    def report(self, trial: Trial | int, score: ScoreLike, step: int | None = None) -> None:
        """Record a trial's score so far, as a point of its learning curve.

        Parameters
        ----------
        trial : Trial or int
            The trial, or its number.
        score : float, or a dict with one for each objective
            The score at this step, which may be NaN.
        step : int, default the one after the last
            The point in training, such as the epoch. Steps must rise, but need not be evenly
            spaced. A trial that is handed out again counts from 1 again, so give the step if you
            go on from a checkpoint.
        """
        self._state.report(trial, self.plan.objectives.checked(score), step)

    def should_prune(self, trial: Trial | int) -> bool:
        """Return whether a trial should stop, because it will not win or was cancelled."""
        return self._state.should_prune(trial)

    def tell(
        self,
        trial: Trial | int,
        score: ScoreLike | None = None,
        *,
        error: object = None,
        pruned: bool = False,
        notes: Mapping[str, object] | None = None,
    ) -> Trial:
        """Record a trial's result, and get the finished trial.

        Telling the same result again is harmless; a different one raises `ConflictError`. So does
        telling or reporting a trial that another process has taken over since your lease ended.

        Parameters
        ----------
        trial : Trial or int
            The trial, or its number.
        score : float, or a dict with one for each objective, optional
            NaN and infinity count as failures.
        error : str or Exception, optional
            Why there is no score. A message of over 10,000 characters loses its middle.
        pruned : bool, default False
            There is no score because the trial was stopped early.
        notes : dict, optional
            Anything to keep with the trial, up to 64 KiB as JSON. Paths and the like become text.
        """
        return self._state.tell(trial, self.plan.objectives.outcome(score, error, pruned, notes))

    def add(
        self, params: Params, score: ScoreLike, *, notes: Mapping[str, object] | None = None
    ) -> Trial:
        """Add a result from elsewhere. It counts as a trial, and `n_trials` grows by 1.

        Adding the same result again is harmless. Another score for the same parameters raises
        `ConflictError`.
        """
        return self._state.add(params, self.plan.objectives.outcome(score, notes=notes))

    def optimize(
        self,
        function: Callable[..., object],
        *,
        n_trials: int | None = None,
        workers: int | None = None,
        trial_timeout: float | None = None,
        cluster: str | None = None,
        prune: bool = True,
        progress: bool = True,
    ) -> None:
        """Run trials until the study stops. An exception in one fails that trial alone.

        After Ctrl-C the finished trials are kept, and the open ones are handed out again.

        Parameters
        ----------
        function : callable
            Takes the parameters as keywords. It returns a score, or yields one for each step and
            is closed if it is pruned. If it has an argument `trial`, it gets the `Trial` there,
            and what it puts in `trial.notes` is kept.
        n_trials : int, optional
            Run at most this many trials in this call, within the study's own budget.
        workers : int, optional
            Run this many trials at once, each in a worker process, where a crash costs one trial.
            Without this, a time limit or a cluster, they run in this process.
        trial_timeout : float, optional
            Seconds after which a trial is stopped, and fails.
        cluster : str, optional
            The address of a Dask scheduler. Each of its threads runs one trial at a time.
        prune : bool, default True
            False runs every trial to its end.
        progress : bool, default True
            Show a progress bar, and each failure.
        """
        from tuner.study.training import Training, by_keywords, place_training
        from tuner.study.trainings import Trainings

        most = math.inf if n_trials is None else checks.whole("n_trials", n_trials, least=1)
        size = None if workers is None else checks.whole("workers", workers, least=1)
        timeout = None if trial_timeout is None else checks.positive("trial_timeout", trial_timeout)
        plan = self.plan
        training = Training(by_keywords(function, plan.space), plan.objectives, plan.max_steps)
        before = self.trials_done
        if progress and not (n_trials or plan.n_trials or plan.time_budget):
            print("Without n_trials or time_budget, it runs until Ctrl-C.", file=sys.stderr)
        placed = place_training(training, size or (1 if timeout else None), cluster)
        if message := Trainings(self._state, placed, most, timeout, prune, progress).run():
            warnings.warn(message, stacklevel=2)
        elif n_trials and self.trials_done == before and self.stop_reason == "n_trials":
            warnings.warn("The study has no trial left. `extend` allows more.", stacklevel=2)

    def to_frame(self) -> "pd.DataFrame":
        """Get a row for each trial, with columns such as `score`, `param_lr` and `note_path`."""
        import pandas as pd

        header, rows = trial_table(self.trials)
        return pd.DataFrame(rows, columns=header)

    def extend(self, n_trials: int) -> None:
        """Allow `n_trials` more than have been asked, also after the study has ended."""
        self._state.extend(n_trials)

    def diagnose(self, *repeats: "Study") -> Diagnosis:
        """Say how the run went, and what to change. Pass runs with other seeds to compare them."""
        leaders = [trial for study in repeats for trial in study.front]
        bests = [trial.score for trial in leaders if trial.score is not None]
        return diagnose(self.plan, self.trials, bests)

    @property
    def best(self) -> Trial | None:
        """The best complete trial, or None while there is none. See also `front`."""
        if len(self.plan.objectives) > 1:
            raise InputError("With several objectives no one trial is the best. Use study.front.")
        return self._state.best

    @property
    def front(self) -> list[Trial]:
        """The trials that no other beats in one objective without losing in another.

        The best in the first objective comes first. With one objective, it is the best alone.
        """
        return self._state.front

    @property
    def trials(self) -> list[Trial]:
        """Every trial, open ones included, by number."""
        return self._state.trials

    @property
    def trials_done(self) -> int:
        """How many trials have ended, pruned and failed ones included."""
        return self._state.trials_done

    @property
    def learned_from(self) -> list[LearnedFrom]:
        """The studies of `learn_from`, each with its `name`, `id`, `trials` and `trust`.

        `trust` runs from 0 to 1, by how well that study orders this one's trials. It is None until
        two trials have different scores, and without the guide.
        """
        return self._state.learned_from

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
        """The time since the first ask. A resumed study goes on from where its clock stood."""
        return self._state.seconds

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
        """The study's space, direction, seed, swarm settings and budgets."""
        return self._state.plan

    def __repr__(self) -> str:
        is_single = len(self.plan.objectives) == 1
        found = f"best={self.best}" if is_single else f"{len(self.front)} on the front"
        return f"Study(trials_done={self.trials_done}, {found})"

    def __getstate__(self) -> Json:
        """Pickle the plan and the trials so far. The copy has no tie to the database."""
        trials = self._state.trials_to_replay
        # Constraints are often lambdas, which only cloudpickle can save.
        return {"plan": cloudpickle.dumps(self.plan), "trials": trials, "seconds": self.seconds}

    def __setstate__(self, pickled: Json) -> None:
        self._state = state = StudyState(
            cloudpickle.loads(pickled["plan"]), None, pickled["trials"]
        )
        state.clock.catch_up(pickled["seconds"])


def sources_of(learn_from: object, db: "Database | None" = None) -> list[Source]:
    """Check `learn_from`. A `Study` that is stored in `db` is taken by its id."""
    sources: list[Source] = []
    for given in listed_studies(learn_from):
        if hasattr(given, "param_distributions") and not hasattr(given, "study_"):
            raise InputError("A search in learn_from must be a PSOSearchCV that has been fitted.")
        each = getattr(given, "study_", given)
        if isinstance(each, Study):
            is_here = db and each._db and each._db.is_same_as(db)
            sources.append(each.id if is_here and each.id else each._state)
        elif isinstance(each, str | numbers.Integral) and not isinstance(each, bool):
            sources.append(each if isinstance(each, str) else int(each))
        else:
            raise InputError(
                f"learn_from takes studies, fitted searches, names and ids, not {given!r}."
            )
    return sources


def study_of(state: AskAndTell) -> Study:
    """Wrap the state of a run, in this process or on a service, in a `Study`."""
    study = Study.__new__(Study)
    study._state = state
    return study
