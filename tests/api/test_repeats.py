"""Requests that come again, or late, change nothing."""

import time

import pytest
import sqlalchemy as sa
from fastapi.testclient import TestClient

from tests.support import PENGUINS
from tests.support.processes import tuner
from tuner.api.app import create_app
from tuner.store.database import Database

STUDY = {"space": {"x": {"type": "float", "low": 0, "high": 1}}}
DAY = 24 * 3600


def key(text):
    return {"Idempotency-Key": text}


def service_on(db, token=None):
    headers = {"Authorization": f"Bearer {token}"} if token else {}
    return TestClient(create_app(Database(db), token), "http://127.0.0.1/api/v1", headers=headers)


def test_a_key_changes_nothing_for_30_days_whatever_came_between(api, db):
    def status_after(action, text):
        return api.post(f"/jobs/1/{action}", headers=key(text)).json()["status"]

    def let_pass(days):
        with Database(db).write() as connection:
            older = sa.text("UPDATE tuner_requests SET created_at = created_at - :seconds")
            connection.execute(older, {"seconds": days * DAY})

    api.post("/jobs", json=STUDY)
    assert [status_after("cancel", "c1"), status_after("resume", "r1")] == ["cancelled", "running"]
    assert status_after("cancel", "c1") == "running"
    assert status_after("cancel", "c2") == status_after("resume", "r1") == "cancelled"
    let_pass(29.9)
    assert status_after("resume", "r1") == "cancelled"
    let_pass(0.2)
    assert status_after("resume", "r1") == "running"
    with Database(db).read() as connection:
        assert connection.exec_driver_sql("SELECT count(*) FROM tuner_requests").scalar() == 1


def test_a_key_belongs_to_one_request_about_one_job_and_a_refusal_does_not_use_it_up(api):
    for job in (1, 2):
        api.post("/jobs", json=STUDY)
        assert api.post(f"/jobs/{job}/finish", headers=key("k")).status_code == 409
        assert api.post(f"/jobs/{job}/cancel", headers=key("k")).json()["status"] == "cancelled"
    assert "a different request" in api.post("/jobs/1/resume", headers=key("k")).json()["detail"]
    replies = [api.post("/jobs/1/resume", json={"n_trials": n}, headers=key("r")) for n in (5, 6)]
    assert [reply.status_code for reply in replies] == [200, 409]


def test_a_repeat_brings_back_neither_what_was_deleted_nor_an_old_budget(api):
    for temporary in (False, True):
        upload = {"files": {"file": PENGUINS.read_bytes()}, "data": {"temporary": temporary}}
        made = api.post("/datasets", **upload, headers=key(str(temporary))).json()["id"]
        api.delete(f"/datasets/{made}")
        assert api.post("/datasets", **upload, headers=key(str(temporary))).status_code == 404
    api.post("/jobs", json=STUDY, headers=key("s"))
    api.delete("/jobs/1")
    assert api.post("/jobs", json=STUDY, headers=key("s")).status_code == 404
    assert api.get("/jobs").json()["items"] == api.get("/datasets").json()["items"] == []

    shared = STUDY | {"name": "shared", "join": True}
    joins = [
        api.post("/jobs", json=shared | {"n_trials": n}, headers=key(str(n))) for n in (5, 9, 5)
    ]
    assert [reply.json()["n_trials"] for reply in joins] == [5, 9, 9]


def test_a_repeat_neither_revokes_a_new_key_nor_makes_a_revoked_one_again(db):
    api, analyst = service_on(db, "sesame"), {"name": "analyst"}
    api.post("/keys", json=analyst, headers=key("add"))
    api.delete("/keys/analyst", headers=key("revoke"))
    assert "cannot be shown again" in api.post("/keys", json=analyst, headers=key("add")).text
    assert api.post("/keys", json=analyst).status_code == 201
    assert api.delete("/keys/analyst", headers=key("revoke")).status_code == 204
    assert len(api.get("/keys").json()["items"]) == 1


def test_a_repeat_leaves_a_published_name_where_it_now_stands(with_models):
    api = service_on(with_models)
    requests = [
        ("PUT", "/models/live", {"job": 1}),
        ("PUT", "/models/live", {"job": 2, "expected_release": 1}),
        ("POST", "/models/live/rollback", {"expected_release": 2}),
        ("DELETE", "/models/live", None),
        ("PUT", "/models/live", {"job": 2}),
        ("PUT", "/models/live", {"job": 3}),
    ]
    for number, (method, path, body) in [*enumerate(requests)] * 2:
        assert api.request(method, path, json=body, headers=key(str(number))).is_success
    history = api.get("/models/live").json()["history"]
    assert [(each["id"], each["job"], each["withdrawn_at"]) for each in history] == [
        (4, 3, None),
        (3, 2, None),
    ]


@pytest.mark.parametrize("door", ["--db", "--server"])
def test_a_change_that_expects_another_release_is_refused(with_models, processes, door):
    where = with_models if door == "--db" else processes.serve(with_models, "--workers", 0).url

    def run(words):
        return tuner(*words.split(), door, where, "--json")

    assert (
        "is not published, but you expected release 1"
        in run("publish 1 live --expected-release 1").stderr
    )
    for job in (1, 2, 3):
        assert run(f"publish {job} live --expected-release {job - 1}").json["release"] == job
    before = run("models").json
    for command in ("publish 1 live", "publish 3 live", "rollback live", "unpublish live"):
        for stale in (0, 2):
            refusal = run(f"{command} --expected-release {stale}")
            assert refusal.code == 1
            assert "now stands for release 3 (job 3)" in refusal.stderr
    assert "go back to release 2 (job 2)" in run("rollback live --to-release 1").stderr
    assert run("models").json == before
    assert run("rollback live --expected-release 3 --to-release 2").json["job"] == 2
    assert run("unpublish live --expected-release 2").code == 0


def test_a_repeated_ask_gets_no_second_trial_once_its_first_is_gone(api):
    def ask(text):
        return api.post("/jobs/1/ask", headers=key(text))

    api.post("/jobs", json=STUDY | {"lease_seconds": 1e-6})
    assert ask("lapsed").json()["number"] == 0
    time.sleep(0.01)
    assert ask("released").json()["number"] == 0
    api.post("/jobs/1/trials/0/release")
    for text in ("lapsed", "released"):
        assert "was given trial 0" in ask(text).json()["detail"]
    assert ask("new").json()["number"] == 0
