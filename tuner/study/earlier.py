"""Finding the studies that `learn_from` names, and giving a plan what it takes from them."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, TypeAlias

from tuner.engine.earlier import EarlierStudy
from tuner.engine.plan import Plan
from tuner.engine.values import plain
from tuner.errors import ConflictError, InputError, blaming
from tuner.study.state import AskAndTell
from tuner.swarm.learning.taking import EarlierRun, take_from

if TYPE_CHECKING:
    from tuner.store.database import Database

Source: TypeAlias = "AskAndTell | str | int"
"""An earlier study: the state of a `Study` object, or the name or the id of a stored one."""


def learning_plan(
    plan: Plan,
    sources: Sequence[Source],
    db: "Database | None" = None,
    kept: Sequence[EarlierStudy] | None = None,
) -> Plan:
    """Return the plan with what it takes from the earlier studies.

    A run that is resumed gives what it has `kept`, and then no earlier study is read, since it may
    have grown or gone.
    """
    with blaming("learn_from"):
        if kept is None:
            runs = [_read(source, place, db) for place, source in enumerate(sources)]
            return replace(plan, earlier=take_from(runs, plan))
        if sources and not (len(sources) == len(kept) and all(map(_is_kept_as, sources, kept))):
            theirs = ", ".join(repr(each.name) for each in kept) or "no earlier study"
            raise ConflictError(
                f"The stored study of this name learns from {theirs}. To resume it, pass the same "
                "or leave learn_from out. To learn from others, choose a new name."
            )
        return replace(plan, earlier=kept)


def key_of(source: Source) -> str:
    """Return a text that tells an earlier study from others, and stays the same as it grows."""
    if isinstance(source, str | int):
        return str(source)
    first = [(trial.params, trial.result) for trial in source.trials_to_replay[:1]]
    return hashlib.sha256(json.dumps(plain([source.plan.to_json(), first])).encode()).hexdigest()


def _is_kept_as(source: Source, kept: EarlierStudy) -> bool:
    return key_of(source) in (kept.key, kept.name, str(kept.id))


def _read(source: Source, place: int, db: "Database | None") -> EarlierRun:
    if not isinstance(source, str | int):
        name, done = f"learn_from[{place}]", source.trials_done
        return EarlierRun(name, None, done, key_of(source), source.plan, source.trials)
    if db is None:
        raise InputError(f"To learn from the stored study {source!r}, pass its database as db.")
    from tuner.store.earlier import read_earlier

    job, trials = read_earlier(db, source)
    return EarlierRun(job.name, job.id, job.trials_done, key_of(source), job.read_plan(), trials)
