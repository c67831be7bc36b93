"""One trial of a user's training loop, where it runs: in this process, a worker or a thread."""

import inspect
import pickle
import warnings
from collections.abc import Callable, Generator, Iterator
from contextlib import suppress
from dataclasses import dataclass

from tuner.engine import checks
from tuner.engine.objectives import Objectives
from tuner.engine.space import Space
from tuner.engine.trial import Outcome, Score, Trial
from tuner.engine.values import Json
from tuner.errors import InputError, describe
from tuner.workers.calls import InProcess, Workers, check_in
from tuner.workers.edited_code import sending_edited_code
from tuner.workers.placement import place
from tuner.workers.worker_process import share_of_the_cores

Train = Callable[[Trial], object]
"""A function that returns a trial's score, or an iterator with one score for each step. It may
write to the trial's notes."""


@dataclass(frozen=True)
class Step:
    """The score and notes that a training sends to its study after each step."""

    step: int
    score: Score
    notes: Json


@dataclass(frozen=True)
class Training:
    """A user's training function, as the work object that each worker holds."""

    train: Train
    objectives: Objectives
    max_steps: int | None

    def run(self, trial: Trial) -> Outcome:
        """Train one trial, and return its outcome. An exception becomes a failed outcome."""
        try:
            given = self.train(trial)
            if isinstance(given, Iterator):
                return self._follow(given, trial)
            return self._scored(given, trial)
        except (Exception, SystemExit) as error:  # a script's `main` may exit
            return self.objectives.outcome(None, describe(error), notes=_notes_that_fit(trial))

    def _follow(self, scores: Iterator[object], trial: Trial) -> Outcome:
        score: object = None
        is_pruned, step = False, 0
        try:
            while not is_pruned:
                # Also after the last step, so that the code after its loop runs.
                latest, step = next(scores), step + 1
                if step > (self.max_steps or step):
                    break
                score = self.objectives.checked(latest)
                is_pruned = not check_in(Step(step, score, _notes_that_fit(trial)))
        except StopIteration as end:
            score = score if end.value is None else end.value
        finally:
            if isinstance(scores, Generator):
                scores.close()
        if is_pruned:
            return self.objectives.outcome(None, pruned=True, notes=_notes_that_fit(trial))
        return self._scored(score, trial)

    def _scored(self, score: object, trial: Trial) -> Outcome:
        if score is None:
            raise InputError("The function gave no score. It must return one, or yield some.")
        return self.objectives.outcome(score, notes=_notes_that_fit(trial))


def _notes_that_fit(trial: Trial) -> Json:
    """Return the notes that can be stored, so that a bad note does not fail its trial."""
    with suppress(InputError):
        return checks.notes(trial.notes)
    kept: Json = {}
    for name, note in trial.notes.items():
        try:
            kept = checks.notes(kept | {name: note})
        except InputError as error:
            warnings.warn(f"The note {name!r} was not kept. {error}", stacklevel=1)
    return kept


def by_keywords(function: Callable[..., object], space: Space) -> Train:
    """Wrap a function that takes the parameters as keywords, and perhaps `trial` too."""
    if not callable(function):
        raise InputError(f"optimize needs a function, not {function!r}.")
    wants_trial = False
    try:
        signature = inspect.signature(function)
        wants_trial = "trial" in signature.parameters and "trial" not in space.names
        signature.bind(**dict.fromkeys([*space.names, *["trial"] * wants_trial]))
    except TypeError as error:
        raise InputError(
            f"The function is called with the parameters as keywords ({', '.join(space.names)}), "
            f"but: {error}. For a function that asks Optuna's trial for them, use SwarmSampler."
        ) from None
    except ValueError:  # compiled functions may have no signature
        pass
    if wants_trial:
        return lambda trial: function(**trial.params, trial=trial)
    return lambda trial: function(**trial.params)


def place_training(training: Training, processes: int | None, cluster: str | None) -> Workers:
    """Return workers for a training: this process, unless processes or a cluster are given."""
    if not (processes or cluster):
        return InProcess(training)
    size = processes or 1
    try:
        with sending_edited_code(training):
            return place(training, size, size, cluster, environment=share_of_the_cores(size))
    except (TypeError, pickle.PicklingError) as error:
        raise InputError(
            f"The function cannot be sent to a worker: {error}. Make that object inside it."
        ) from None
