import re
import signal
import textwrap
import threading
from contextlib import contextmanager

import psycopg
import pytest
import sqlalchemy as sa
from fastapi.testclient import TestClient

from tests.support import drive, wait_for
from tests.support.processes import FORKS
from tuner import Categorical, ConflictError, Float, Int, StoreError, Study
from tuner.api.app import create_app
from tuner.jobs.views import job_view
from tuner.store.database import Database
from tuner.store.jobs import cancel_job

SPACE = {"x": Float(0, 1), "n": Int(1, 2**40, log=True)}


def objective(x, n):
    return -((x - 0.3) ** 2) - n**-0.1


def test_choices_come_back_as_themselves(db):
    choices = [None, True, 1, 1.0, (64, 64), "1", "nul\0 \ud800", float("inf"), len]
    space = {"z": Categorical(choices), "a": Int(0, 0)}
    drive(Study(space, db=db, name="choices"), lambda z, a: 0)
    trials = Study(space, db=db, name="choices").trials
    assert {id(trial.params["z"]) for trial in trials} == set(map(id, choices))
    assert list(trials[0].params) == ["z", "a"]


def test_any_text_can_be_a_name_or_an_error(db):
    text = "'; --\0\ud800" + "".join(map(chr, range(0x4E00, 0x5E00)))
    study = Study(SPACE, db=db, name=text)
    study.tell(study.ask(), error=text)
    assert Study(SPACE, db=db, name=text).trials[0].error == "'; --\\x00\\ud800" + text[7:]


@pytest.mark.parametrize("pause", [4, 23])
def test_a_study_resumed_with_a_larger_budget_equals_an_unbroken_one(db, pause):
    first = drive(Study(SPACE, n_trials=pause, db=db, name="s"), objective)
    assert job_view(Database(db), first.id).status == "succeeded"
    resumed = drive(Study(SPACE, n_trials=40, db=db, name="s"), objective)
    assert resumed.trials == drive(Study(SPACE, n_trials=40, seed=first.seed), objective).trials
    assert job_view(Database(db), first.id).trials_done == 40


@pytest.mark.parametrize(
    "change",
    [{"space": {"x": Float(0, 2)}}, {"direction": "minimize"}, {"seed": 1}, {"swarm": {"size": 3}}],
)
def test_a_name_cannot_be_resumed_as_another_study(db, change):
    same = {"space": SPACE, "seed": 0, "db": db, "name": "s"}
    Study(**same)
    with pytest.raises(ConflictError, match=f"another {next(iter(change))}"):
        Study(**same | change)


def test_an_open_trial_goes_to_another_only_when_its_holder_is_gone(db):
    holder, other = (Study(SPACE, db=db, name="s") for _ in range(2))
    held = holder.ask()
    assert other.ask().number == 1
    del holder
    assert other.ask() == held


def test_a_study_cannot_write_to_a_trial_that_another_has_taken(db):
    first, second = (Study(SPACE, db=db, name="s") for _ in range(2))
    trial = first.ask()
    with Database(db).write() as connection:  # as if its machine had slept for five minutes
        connection.execute(sa.text("UPDATE tuner_trials SET lease_until = 0"))
    assert second.ask() == trial
    for late in (first.report, first.tell):
        with pytest.raises(ConflictError, match="another client has taken it"):
            late(trial, 9)
    second.report(trial, 1)
    assert second.tell(trial, 1).curve == {1: 1}


def test_a_cancelled_study_hands_out_nothing_until_it_is_extended(db):
    study = Study(SPACE, db=db, name="s")
    trial = study.ask()
    cancel_job(Database(db), study.id)
    assert (study.ask(), study.stop_reason) == (None, "cancelled")
    study.tell(trial, 1)
    assert Study(SPACE, db=db, name="s").ask() is None
    study.extend(1)
    assert study.ask().number == 1


def test_a_constrained_study_is_not_continued_without_its_constraint(db):
    drive(Study(SPACE, n_trials=3, db=db, name="s", penalty=lambda p: p["x"] - 0.6), objective)
    reopened = Study(SPACE, n_trials=9, db=db, name="s")
    assert reopened.best.params["x"] <= 0.6
    with pytest.raises(ConflictError, match="penalty again"):
        reopened.ask()


@contextmanager
def listening(event, listener):
    """Call `listener` at this event of any SQLAlchemy engine, in this thread alone."""
    thread = threading.get_ident()

    def call(*arguments):
        if threading.get_ident() == thread:
            listener(*arguments)

    sa.event.listen(sa.Engine, event, call)
    try:
        yield
    finally:
        sa.event.remove(sa.Engine, event, call)


def test_a_tell_that_could_not_be_committed_can_be_repeated(db):
    study = Study(SPACE, db=db, name="s")
    trial = study.ask()

    def fail(*_):
        raise sa.exc.OperationalError("COMMIT", None, Exception("disk full"))

    with listening("commit", fail), pytest.raises(StoreError, match="disk full"):
        study.tell(trial, 1)
    assert study.best is None
    study.tell(trial, 2)
    assert Study(SPACE, db=db, name="s").best.score == 2


def test_after_kill_9_a_study_ends_as_an_unbroken_one(db, processes):
    program = f"""
        from tuner import Float, Int, Study
        study = Study({SPACE!r}, n_trials=100_000, seed=0, db={db!r}, name="s")
        while trial := study.ask():
            x, n = trial.params.values()
            study.tell(trial, -((x - 0.3) ** 2) - n**-0.1)
            print(trial.number, flush=True)
    """
    for told in (5, 30):
        process = processes.forked_python(textwrap.dedent(program))
        wait_for(lambda process=process, told=told: process.output().count("\n") >= told)
        process.kill()
        assert process.wait() == -signal.SIGKILL
    study = Study(SPACE, db=db, name="s")
    assert study.trials_done > int(process.output().split()[-1])
    budget = study.trials_done + 5
    resumed = drive(Study(SPACE, n_trials=budget, db=db, name="s"), objective)
    assert resumed.trials == drive(Study(SPACE, n_trials=budget, seed=0), objective).trials


def test_16_processes_share_one_new_database(db):
    program = f"""if True:
        from tuner import Float, Int, Study
        study, numbers = Study({SPACE!r}, n_trials=80, db={db!r}, name="s"), []
        while trial := study.ask():
            study.tell(trial, trial.params["x"])
            numbers.append(trial.number)
    """
    run = f"(lambda names: exec({program!r}, names) or names['numbers'])({{}})"
    with FORKS.Pool(16) as pool:
        numbers = pool.map(eval, [run] * 16, chunksize=1)
    assert sorted(number for some in numbers for number in some) == list(range(80))
    assert Study(SPACE, db=db, name="s").trials_done == 80


def test_a_step_reads_no_history_again(db):
    study, rows = Study(SPACE, db=db, name="s"), []
    for _ in range(20):
        study.tell(study.ask(), 0)
    with listening("before_cursor_execute", lambda *a: rows.append(a[2])):
        study.tell(study.ask(), 0)
    assert 0 < len(rows) <= 9
    assert not [statement for statement in rows if "tuner_trials.position" in statement]


def test_postgres_walks_no_trials_of_a_study_that_is_newer_than_its_statistics(postgres):
    url, space = postgres.new_database(), {"x": Float(0, 1)}
    api = TestClient(create_app(db := Database(url)), "http://127.0.0.1/api/v1")
    with psycopg.connect(url, autocommit=True) as connection:
        connection.execute("ALTER TABLE tuner_trials SET (autovacuum_enabled = false)")
        for is_new in (False, True):
            drive(Study(space, n_trials=200, swarm={"guide": False}, db=url), lambda x: x)
            if not is_new:
                connection.execute("ANALYZE")
        Study.load(url, 2).extend(2)
        api.post("/jobs/2/ask").raise_for_status()  # this reads them all, once
        sent = []
        sa.event.listen(db.engine, "before_cursor_execute", lambda *call: sent.append(call[2:4]))
        api.post("/jobs/2/ask", headers={"Idempotency-Key": "k"}).raise_for_status()
        api.post("/jobs/2/trials/200/renew").raise_for_status()
        api.post("/jobs/2/trials/200/tell", json={"score": 0.5}).raise_for_status()
        api.get("/jobs").raise_for_status()
        plans = [
            line
            for statement, values in sent
            if "tuner_trials.job_id =" in statement
            for (line,) in connection.execute(f"EXPLAIN {statement}", values)
        ]
    used = set(re.findall(r"(?:using|Index Scan on) (\w*tuner_trials_\w+)", "\n".join(plans)))
    assert used == {"tuner_trials_pkey", "ix_tuner_trials_status", "ix_tuner_trials_ask_key"}, plans
