"""Steps, notes, objectives and added results: alike in memory, a database and a service."""

import math
import pickle
import re
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from tests.support import drive
from tests.support.processes import Processes, tuner
from tuner import (
    Categorical,
    Client,
    ConflictError,
    Float,
    InputError,
    Int,
    NotFoundError,
    Study,
    plots,
)

SPACE = {"x": Float(0, 1), "kind": Categorical([(1, 2), None])}
BOTH = {"accuracy": "maximize", "seconds": "minimize"}


def train(x, kind):
    for step in range(1, 21):
        yield (1 - (x - 0.7) ** 2 - 0.2 * (kind is None)) * (1 - math.exp(-step))


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    processes = Processes(tmp_path_factory.mktemp("service"))
    with Client(processes.serve("served.db", "--workers", 0).url) as client:
        yield client
    processes.close()


@pytest.fixture(params=["memory", "sqlite", "postgres", "service"])
def new_study(request):
    if request.param == "service":
        return request.getfixturevalue("client").study
    if request.param == "postgres":
        return partial(Study, db=request.getfixturevalue("postgres").new_database())
    return (
        partial(Study, db=request.getfixturevalue("sqlite")) if request.param == "sqlite" else Study
    )


def by_hand(study):
    while trial := study.ask():
        for step, score in enumerate(train(**trial.params), 1):
            study.report(trial, score, step=step)
            if study.should_prune(trial):
                study.tell(trial, pruned=True)
                break
        else:
            study.tell(trial, score)
    return study


def test_every_place_and_optimize_give_the_same_trials(new_study):
    options = {"n_trials": 10, "max_steps": 20, "seed": 0}
    expected, study = by_hand(Study(SPACE, **options)), new_study(SPACE, **options)
    study.optimize(train, progress=False)
    assert study.trials == expected.trials
    assert {trial.status for trial in study.trials} == {"complete", "pruned"}
    assert list(study.best.curve) == list(range(1, 21))
    assert pickle.loads(pickle.dumps(study)).trials == expected.trials
    assert [trace.name for trace in plots.curves(study).data] == [
        "stopped early",
        "complete",
        "best",
    ]


def test_bad_reports_lose_nothing(new_study):
    study = new_study(SPACE, max_steps=10)
    trial = study.ask()
    study.report(trial, np.float32(0.5), step=0)
    study.report(trial.number, math.nan, step=np.int64(3))
    study.report(trial, math.nan, step=3)
    for score, step, message in [
        (0.7, 2, "Steps must rise.*step 3"),
        (0.7, 3, "Steps must rise"),
        (0.7, 11, "past max_steps"),
        (0.7, 4.5, "whole number"),
        ("0.7", 4, "one number"),
    ]:
        with pytest.raises(InputError, match=message):
            study.report(trial, score, step)
    foreign = Study({"y": Float(0, 1)}).ask()
    for unknown in (
        partial(study.report, 5, 1),
        partial(study.should_prune, 5),
        partial(study.tell, foreign, 1),
    ):
        with pytest.raises(NotFoundError, match="never asked"):
            unknown()
    study.report(trial, 0.75)
    assert study.trials[0].curve == {0: 0.5, 3: math.nan, 4: 0.75}
    with pytest.raises(InputError, match="either a score"):
        study.tell(trial, 0.75, pruned=True)
    told = study.tell(trial, pruned=True)
    assert (told.status, told.score, len(told.curve)) == ("pruned", None, 3)
    assert (study.tell(trial, pruned=True), study.should_prune(trial)) == (told, True)
    for late in (lambda: study.report(trial, 1), lambda: study.tell(trial, 1)):
        with pytest.raises(ConflictError, match="was pruned"):
            late()


def test_notes_are_kept_as_json_and_bad_ones_are_refused(new_study):
    study = new_study(SPACE)
    trial = study.ask()
    endless = {}
    endless["again"] = endless
    for notes, message in [
        ({"log": "x" * 70_000}, "limit is 65,536"),
        ("text", "dict"),
        (endless, "nested"),
    ]:
        with pytest.raises(InputError, match=message):
            study.tell(trial, 1, notes=notes)
    notes = {"path": Path("a/b.pt"), "sizes": np.arange(2), "odd": [math.nan, "é\0"], 3: None}
    study.tell(trial, 1, notes=notes)
    kept = {"path": "a/b.pt", "sizes": [0, 1], "odd": ["nan", "é\\x00"], "3": None}
    assert study.best.notes == kept
    with pytest.raises(ConflictError, match="already told"):
        study.tell(trial, 1, notes={"path": "other"})


def test_several_objectives_need_every_score_and_give_a_front(new_study):
    study = new_study(SPACE, direction=BOTH, n_trials=8, seed=0)
    trial = study.ask()
    for score, message in [
        ({"accuracy": 1}, "lacks the objective 'seconds'"),
        ({"accuracy": 1, "seconds": 1, "size": 2}, "Unknown objective 'size'"),
        (0.5, "dict of accuracy, seconds"),
    ]:
        for tell in (study.tell, study.report):
            with pytest.raises(InputError, match=message):
                tell(trial, score)
    study.report(trial, {"accuracy": math.nan, "seconds": 1})
    study.tell(trial, {"seconds": 0.0, "accuracy": 0.6})
    drive(study, lambda x, kind: {"accuracy": x, "seconds": x})
    assert study.stop_reason == "n_trials"
    assert study.front[-1].scores == {"accuracy": 0.6, "seconds": 0}
    assert study.front[-1].curve == {1: {"accuracy": math.nan, "seconds": 1}}
    assert {t.number for t in study.front[:-1]} == {
        t.number for t in study.trials if t.params["x"] > 0.6
    }
    with pytest.raises(InputError, match=r"study\.front"):
        _ = study.best
    assert plots.front(study).data[-1].customdata == tuple(t.number for t in study.front)
    assert plots.history(study, "seconds").data[-1].y[-1] == 0
    assert list(study.to_frame())[3:5] == ["score_accuracy", "score_seconds"]
    assert "on the front" in repr(study)


def test_an_added_result_is_a_trial_that_costs_no_budget(new_study):
    study, known = new_study(SPACE, n_trials=3, seed=0), {"x": 0.25, "kind": (1, 2)}
    added = study.add(known, 5.0, notes={"from": "last week"})
    assert (added.params, added.status) == (known, "complete")
    assert study.add(known, 5.0) == added
    with pytest.raises(ConflictError, match=r"scored 5\.0"):
        study.add(known, 6.0)
    for params, message in [
        ({"x": 2, "kind": None}, "not in its range"),
        ({"x": 1}, "lack 'kind'"),
    ]:
        with pytest.raises(InputError, match=message):
            study.add(params, 1)
    drive(study, lambda x, kind: x)
    assert (study.trials_done, study.best) == (4, added)
    assert study.add({"x": 0.1, "kind": None}, math.nan).status == "failed"
    assert (study.ask(), study.stop_reason) == (None, "n_trials")
    frame = study.to_frame()
    assert frame["score"][0] == 5
    assert frame.loc[0, ["param_x", "param_kind", "note_from"]].tolist() == [
        0.25,
        (1, 2),
        "last week",
    ]
    assert pd.isna(frame["note_from"][1])


def test_ctrl_c_keeps_what_is_done_and_the_open_trial_runs_again(new_study):
    options, calls = {"n_trials": 6, "max_steps": 20, "seed": 0}, []

    def interrupted(x, kind):
        calls.append(x)
        for step, score in enumerate(train(x, kind)):
            if len(calls) == 3 and step == 2:
                raise KeyboardInterrupt("Ctrl-C")
            yield score

    study = new_study(SPACE, **options)
    with pytest.raises(KeyboardInterrupt, match="Ctrl-C"):
        study.optimize(interrupted, progress=False)
    assert (study.trials_done, len(study.trials[2].curve)) == (2, 2)
    study.optimize(train, progress=False)
    assert study.trials == by_hand(Study(SPACE, **options)).trials


def test_a_lost_trial_comes_back_with_its_curve_and_may_go_on_from_any_step(db):
    first = Study(SPACE, max_steps=20, db=db, name="nets")
    trial = first.ask()
    for score in (0.1, 0.2, 0.3):
        first.report(trial, score)
    watcher = Study.load(db, "nets")
    del first
    study = Study.load(db, "nets")
    again = study.ask()
    assert (again.params, again.curve) == (trial.params, {1: 0.1, 2: 0.2, 3: 0.3})
    study.report(again, 0.25, step=2)
    with pytest.raises(InputError, match="Steps must rise"):
        study.report(again, 0.1, step=1)
    assert watcher.trials[0].curve == Study.load(db, study.id).trials[0].curve == {1: 0.1, 2: 0.25}


def test_the_same_script_resumes_with_its_added_results(sqlite):
    def script(trials):
        study = Study({"n": Int(0, 99)}, n_trials=5, db=sqlite, name="again")
        study.add({"n": 1}, 1)
        study.optimize(lambda n: n, n_trials=trials, progress=False)
        return study.trials_done

    assert [script(2), script(9), script(None)] == [3, 6, 6]


def test_load_says_what_it_cannot_do(sqlite):
    with pytest.raises(NotFoundError, match="no database"):
        Study.load(sqlite, "nets")
    assert not Path(sqlite).exists()
    drive(Study({"f": Categorical([min, max])}, n_trials=1, db=sqlite, name="objects"), lambda f: 1)
    Study(SPACE, db=sqlite, name="held", penalty=lambda params: 0, max_steps=5)
    with pytest.raises(NotFoundError, match="'held', 'objects'"):
        Study.load(sqlite, "nets")
    assert Study.load(sqlite, "objects").best.params["f"] in ("min", "max")
    for name, message in [("objects", "Python objects"), ("held", "constraints")]:
        with pytest.raises(ConflictError, match=message):
            Study.load(sqlite, name).ask()
    assert Study.load(sqlite, "held", penalty=lambda params: 0).ask()
    with pytest.raises(ConflictError, match="another max_steps: 5"):
        Study(SPACE, db=sqlite, name="held", max_steps=6)


def test_a_huge_error_message_is_cut_and_fails_one_trial(client):
    def fails_once(x, kind, trial):
        if trial.number == 0:
            raise RuntimeError("first " + "\U0001f600" * 2**20 + " last")
        return x

    study = client.study(SPACE, n_trials=2)
    study.optimize(fails_once, progress=False)
    failed, complete = study.trials
    assert (failed.status, complete.status) == ("failed", "complete")
    assert re.fullmatch(r"RuntimeError: first \S+ \[cut\] \S+ last", failed.error)
    assert len(failed.error) <= 10_000


@pytest.fixture(params=["database", "service"])
def shared(request, sqlite):
    """A function that opens one shared study, and another that cancels it."""
    options = {"n_trials": 1, "max_steps": 20, "name": request.node.name}
    if request.param == "service":
        client = request.getfixturevalue("client")
        return partial(client.study, SPACE, **options), client.cancel
    return partial(Study, SPACE, db=sqlite, **options), partial(tuner, "cancel", "--db", sqlite)


@pytest.mark.parametrize("prune", [True, False])
def test_a_cancel_stops_the_open_trial_and_a_resume_runs_it_again(shared, prune):
    (study, cancel), steps = (shared[0](), shared[1]), []

    def cancelled(x, kind):
        for step in range(20):
            steps.append(step)
            if step == 1:
                cancel(study.id)
            yield x

    study.optimize(cancelled, prune=prune, progress=False)
    [trial] = study.trials
    assert (steps, trial.status, study.trials_done) == ([0, 1], "cancelled", 0)
    assert pickle.loads(pickle.dumps(study)).trials_done == 0
    study.extend(1)
    study.optimize(train, prune=False, progress=False)
    assert (study.trials[0].params, study.trials[0].status) == (trial.params, "complete")
