"""The command that tunes another command."""

import hashlib
import json
import os
import re
import secrets
import shlex
import signal
import time
from collections.abc import Callable
from functools import partial
from pathlib import PurePath
from typing import TYPE_CHECKING, Annotated

import typer
from pydantic import Field

from tuner.cli import options as opt
from tuner.cli.connection import Connection
from tuner.cli.model_options import options_from
from tuner.cli.output import INTERRUPTED, print_json, stderr
from tuner.engine.objectives import Direction
from tuner.engine.values import Json
from tuner.errors import InputError, TunerError
from tuner.tuning.settings import JobSettings, MaxSteps, Seconds, SpaceJson

if TYPE_CHECKING:
    from tuner.jobs.views import JobView
    from tuner.study.study import Study


_LEASE_SECONDS = 60
"""On a service, the trials of a machine that has died are handed out again after this time."""
_CREDENTIAL = re.compile(
    r"((?:(?:api|access|secret|private|-)[-_]?key|token|secret|passw(?:or)?d)[=\0])[^\s\0]+",
    re.IGNORECASE,
)
"""An option such as --api-key with its value, in arguments that are joined by NUL."""
_HASH_ROUNDS = 200_000


class RunSettings(JobSettings):
    """The options of `tuner run`."""

    n_trials: int | None = Field(default=None, description="Trials in all, failed ones too.")
    space: SpaceJson = Field(description="The parameters.")
    maximize: list[str] = Field(default=[], description="The name of a score to raise.")
    minimize: list[str] = Field(default=[], description="The name of a score to lower.")
    max_steps: MaxSteps = None
    learn_from: list[str] = Field(default=[], description="An earlier job to learn from.")
    prune: bool = Field(default=True, description="Stop a trial once it will not win.")
    trial_timeout: Seconds | None = Field(default=None, description="Seconds for one trial.")

    @property
    def direction(self) -> dict[str, Direction]:
        raised: dict[str, Direction] = dict.fromkeys(self.maximize, "maximize")
        lowered: dict[str, Direction] = dict.fromkeys(self.minimize, "minimize")
        direction = raised | lowered
        if not direction:
            raise InputError(
                "Name the score that the command prints, with --maximize or --minimize."
            )
        if len(direction) < len(self.maximize) + len(self.minimize):
            raise InputError("Name each objective only once.")
        return direction

    @property
    def study_settings(self) -> Json:
        given = self.model_dump(exclude={"maximize", "minimize", "prune", "trial_timeout"})
        return given | {"direction": self.direction}


@options_from(RunSettings, "settings")
def run(
    connection: Connection,
    arguments: Annotated[
        list[str],
        typer.Argument(metavar="-- COMMAND...", help="In it, {name} stands for a parameter."),
    ],
    settings: RunSettings,
    workers: Annotated[int, typer.Option(min=1, max=1024, help="Trials to run at once.")] = 1,
    as_json: opt.Json = False,
) -> None:
    """Tune any program that prints its score in lines such as accuracy=0.93."""
    from tuner.cli.summary import print_front, print_paragraphs
    from tuner.engine.space import Space
    from tuner.study.command.training import Command
    from tuner.study.training import Training
    from tuner.study.trainings import Trainings
    from tuner.workers.thread_pool import ThreadPool

    program = Command(arguments, Space(settings.space), workers, settings.trial_timeout)
    for unused in program.template.unused:
        stderr(
            f"Warning: The command has no {{{unused}}}, so gets it only in TUNER_PARAMS.", "yellow"
        )
    is_shared = connection.client is not None
    name = settings.name or _name(arguments, settings, is_shared)
    study = _open_study(settings.study_settings | {"name": name}, connection)
    view = partial(connection.job, study.id or 0)
    plan, job = study.plan, view()
    stderr(f"Job {job.id}, {name}. {job.setup}")
    if job.status == "cancelled":
        resume = connection.command(f"resume {job.id}")
        stderr(
            f"It was cancelled. To go on, first run {resume}; to start afresh, use a new --name."
        )
    elif job.status != "running":
        stderr(
            f"It has {job.status}. To go on, raise its budget; to start afresh, use a new --name."
        )
    elif not (plan.n_trials or plan.time_budget):
        stderr("Without --trials or --time, it runs until Ctrl-C.")
    train = partial(program.scores, plan.objectives, plan.max_steps)
    training = Training(train, plan.objectives, plan.max_steps)

    def take_turn(is_shown: bool = True) -> str | None:
        pool = ThreadPool(training, workers)
        return Trainings(study._state, pool, prunes=settings.prune, is_shown=is_shown).run()

    is_interrupted = False
    try:
        _stop_on_signals()
        complaint = take_turn() or (_wait_for_others(view, take_turn) if is_shared else None)
    except KeyboardInterrupt:
        is_interrupted, complaint = True, None
    job = view()
    if program.was_cut_short:
        stderr("Warning: The command printed more than --max-steps, and was stopped.", "yellow")
    if as_json:
        print_json(job)
    else:
        print_paragraphs(job)
        print_front(plan.objectives, study.front)
    if is_interrupted:
        stderr(f"Stopped. To go on, run the same with --name {shlex.quote(name)} before the --.")
        raise typer.Exit(INTERRUPTED)
    if complaint:
        stderr(f"For a trial's output: {connection.command(f'show {job.id} --trial NUMBER')}")
    if complaint or job.status == "failed":
        raise TunerError(complaint or job.error)


def _wait_for_others(
    view: Callable[[], "JobView"], take_turn: Callable[[bool], str | None]
) -> str | None:
    """Wait out the leases of other machines' open trials, and run any that are handed out again."""
    if view().status == "running":
        stderr(
            f"Other runs hold the last trials. Waiting up to {_LEASE_SECONDS} s, in case they died."
        )
    deadline = time.monotonic() + _LEASE_SECONDS + 2
    while view().status == "running" and time.monotonic() < deadline:
        time.sleep(0.5)
        if complaint := take_turn(False):
            return complaint
    return None


def _name(arguments: list[str], settings: RunSettings, is_shared: bool) -> str:
    """Name a study after its program's file, since any argument may be a secret."""
    suffix = _shared_suffix(arguments, settings) if is_shared else secrets.token_hex(3)
    return f"{PurePath(arguments[0]).name[:50]}-{suffix}"


def _shared_suffix(arguments: list[str], settings: RunSettings) -> str:
    """Return six digits by which machines with the same command find the same study.

    The arguments must count, or the scores of two scripts would be mixed in one study. But everyone
    can read the digits, and must not be able to test a guess at a secret against them. So the hash
    is slow, it is keyed with the caller's token, and credentials are left out of it.
    """
    command = json.dumps(_CREDENTIAL.sub(r"\1", "\0".join(arguments))).encode()
    token = os.environ.get("TUNER_TOKEN", "").strip()
    search = [settings.space, settings.direction, settings.seed, *settings.learn_from]
    salt = json.dumps([token, *search]).encode()
    return hashlib.pbkdf2_hmac("sha256", command, salt, _HASH_ROUNDS, dklen=3).hex()


def _open_study(settings: Json, connection: Connection) -> "Study":
    from tuner.study.study import Study

    if connection.client is None:
        return Study(**settings, db=connection.target)
    connection.outlast_restarts()
    return connection.client.study(**settings, lease_seconds=_LEASE_SECONDS)


def _stop_on_signals() -> None:
    """Turn signals into Ctrl-C, since the trials' processes are in sessions of their own."""
    endings = [signal.SIGINT, signal.SIGTERM]
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # as it is under nohup
        endings.append(signal.SIGHUP)

    def stop(*_: object) -> None:
        for ending in endings:
            signal.signal(ending, signal.SIG_IGN)  # a second must not cut the stopping short
        raise KeyboardInterrupt

    for ending in endings:
        signal.signal(ending, stop)
