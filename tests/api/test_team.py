"""Keys and roles, filters, and published models."""

import re

import joblib
import pytest
from fastapi.testclient import TestClient

from tests.support import PENGUINS
from tests.support.processes import tuner
from tuner.api.app import create_app
from tuner.store.database import Database
from tuner.store.rows import update_job

STUDY = {"space": {"x": {"type": "float", "low": 0, "high": 1}}}
ROW = {"rows": [{"bill_length_mm": 39.1, "flipper_length_mm": 181}]}


@pytest.fixture
def team(api, db):
    """A client for each key."""
    roles = {"root": "admin", "one": "member", "two": "member", "guest": "viewer"}
    clients = {}
    for name, role in roles.items():
        token = tuner("keys", "add", name, "--role", role, "--db", db).stdout.strip()
        headers = {"Authorization": f"Bearer {token}"}
        clients[name] = TestClient(api.app, "http://tuner.test/api/v1", headers=headers)
        clients[name].token = token
    return clients


def upload(http, name="penguins.csv"):
    return http.post("/datasets", files={"file": (name, PENGUINS.read_bytes())}).json()


def tuned(db, target, owner=None):
    columns = ["species", "island", "bill_depth_mm", "body_mass_g", "sex"]
    drop = [word for name in columns if name != target for word in ("--drop", name)]
    quick = ["--model", "tree", "--trials", 1, "--no-verdict", "--workers", 1, "--seed", 0]
    job = tuner(
        "tune", PENGUINS, "--target", target, *drop, "--drop", "year", *quick, "--db", db, "--json"
    )
    with Database(db).write() as connection:
        update_job(connection, job.json["id"], started_by=owner)
    return job.json["id"]


def test_the_first_key_closes_the_service_for_good_and_is_stored_only_as_a_hash(api, db):
    assert api.get("/me").json() == {"name": None, "role": "admin"}
    assert api.get("/me", headers={"X-Forwarded-For": "192.0.2.7"}).status_code == 403
    token = api.post("/keys", json={"name": "first", "role": "admin"}).json()["token"]
    key = {"Authorization": f"Bearer {token}"}
    assert (api.get("/jobs").status_code, api.get("/jobs", headers=key).status_code) == (401, 200)
    assert api.post("/keys", json={"name": "first"}, headers=key).status_code == 409
    assert api.post("/keys", json={"name": "a/b"}, headers=key).json()["field"] == "name"
    with Database(db).read() as connection:
        assert token[6:] not in str(connection.exec_driver_sql("SELECT * FROM tuner_keys").all())
    assert tuner("keys", "revoke", "first", "--db", db).code == 0
    restarted = TestClient(create_app(Database(db)), "http://127.0.0.1")
    assert (
        restarted.get("/api/v1/jobs").status_code == api.get("/me", headers=key).status_code == 401
    )
    assert restarted.get("/healthz").status_code == restarted.get("/login").status_code == 200


def test_no_route_lets_a_viewer_write_or_a_member_change_what_is_anothers(api, team):
    dataset, job = upload(team["one"]), team["one"].post("/jobs", json=STUDY).json()
    assert (dataset["uploaded_by"], job["started_by"]) == ("one", "one")
    writes = [
        (method, re.sub(r"{\w+}", "1", path).removeprefix("/api/v1"))
        for path, methods in api.app.openapi()["paths"].items()
        for method in methods
        if method != "get" and not path.endswith("/predict")
    ]
    assert len(writes) > 15
    for method, path in writes:
        assert team["guest"].request(method, path).status_code == 403, path
        if path.startswith(("/jobs/", "/datasets/", "/keys")):
            assert team["two"].request(method, path).status_code == 403, path
    for spelling in ("+1", "1.0", "%201", "0_1"):
        assert team["two"].delete(f"/jobs/{spelling}").status_code == 404
    assert team["two"].get("/keys").status_code == 403
    assert team["guest"].get("/jobs/1").json() == job
    assert team["one"].post("/jobs/1/ask").status_code == 200
    assert team["root"].delete("/jobs/1").status_code == 204
    assert team["one"].delete("/datasets/1").status_code == 204


def test_neither_a_name_nor_a_retry_key_leads_to_anothers_job(team):
    shared = STUDY | {"name": "shared", "join": True}
    assert team["one"].post("/jobs", json=shared).status_code == 201
    assert "is one's" in team["two"].post("/jobs", json=shared | {"n_trials": 1}).json()["detail"]
    retry = {"Idempotency-Key": "1"}
    ids = [
        team[name].post("/jobs", json=STUDY, headers=retry).json()["id"]
        for name in ("one", "two", "one")
    ]
    assert ids == [2, 3, 2]


def test_a_cookie_ends_with_the_logout_the_key_or_the_services_token(team, db):
    def browser(service_token="sesame"):
        return TestClient(create_app(Database(db), service_token), "http://tuner.test")

    http = browser()

    def cookie(token):
        http.cookies.clear()
        return dict(http.post("/login", data={"token": token}, follow_redirects=False).cookies)

    def who(cookies, http=http):
        http.cookies = cookies
        return http.get("/api/v1/me").json().get("name")

    first, second, guest, own = map(
        cookie, [*[team["one"].token] * 2, team["guest"].token, "sesame"]
    )
    assert list(map(who, [guest, own, first])) == ["guest", "TUNER_TOKEN", "one"]
    http.post("/logout")
    assert (who(first), who(second)) == (None, "one")
    team["root"].delete("/keys/one")
    team["root"].post("/keys", json={"name": "one"})
    assert (who(second), cookie(team["one"].token)) == (None, {})
    assert [who(each, browser("changed")) for each in (own, guest)] == [None, "guest"]


def test_lists_filter_across_their_pages_and_refuse_what_they_do_not_know(team):
    one, two = team["one"], team["two"]
    dataset = upload(one, "Größe  2024.csv")["id"]
    upload(two)
    one.post("/jobs", json={"dataset": dataset, "target": "sex", "name": "Ünï Code"})
    for http, name in [(two, "unicode 100%"), (one, "other"), (two, "UNI  CODE")]:
        http.post("/jobs", json=STUDY | {"name": name})

    def ids(path, **query):
        page = one.get(path, params=query | {"limit": 1}).json()
        more = ids(path, **query | {"after": page["next"]}) if page["next"] else []
        return [item["id"] for item in page["items"]] + more

    assert ids("/jobs", name="uni códe") == [4, 2, 1]
    assert ids("/jobs", name="%") == [2]
    assert ids("/jobs", name="code", started_by="two") == [4, 2]
    assert ids("/jobs", status="queued") == ids("/jobs", dataset=dataset) == [1]
    assert ids("/jobs", dataset=10**30) == ids("/jobs", started_by="\0") == []
    assert (ids("/datasets", name="GROSSE 20"), ids("/datasets", uploaded_by="two")) == ([1], [2])
    for path in ("/jobs?staus=queued", "/jobs/1?x=1", "/jobs?status=done", "/jobs?name=a&name=b"):
        assert one.get(path).status_code == 422
    assert "Did you mean 'status'" in one.get("/jobs?staus=queued").json()["detail"]


def test_a_name_survives_retraining_and_can_go_back(team, db, monkeypatch):
    one, two, guest = team["one"], team["two"], team["guest"]
    first, second, others = (
        tuned(db, "species", "one"),
        tuned(db, "island", "one"),
        tuned(db, "sex", "two"),
    )
    loads, load = [], joblib.load
    monkeypatch.setattr(joblib, "load", lambda file: loads.append(1) or load(file))

    def answer(path="/models/live"):
        return guest.post(f"{path}/predict", json=ROW).json()

    assert "No model is published" in answer()["detail"]
    for _ in range(2):
        assert len(one.put("/models/live", json={"job": first}).json()["history"]) == 1
    before = answer()
    assert (before["predictions"], answer(), len(loads)) == (["Adelie"], before, 1)
    assert answer(f"/jobs/{first}") == before
    assert guest.get(f"/jobs/{first}").json()["published_as"] == ["live"]
    assert "is published as 'live'" in one.delete(f"/jobs/{first}").json()["detail"]
    for http, job in [(two, others), (two, first), (one, others)]:
        assert http.put("/models/live", json={"job": job}).status_code == 403
    assert two.delete("/models/live").status_code == 403

    assert tuner("resume", first, "--trials", 12, "--workers", 1, "--db", db).code == 0
    assert answer() == before != answer(f"/jobs/{first}")

    one.put("/models/live", json={"job": second})
    assert answer()["classes"] == ["Biscoe", "Dream", "Torgersen"]
    for _ in range(2):
        back = one.post("/models/live/rollback", headers={"Idempotency-Key": "once"}).json()
    assert [(each["job"], bool(each["withdrawn_at"])) for each in back["history"]] == [
        (second, True),
        (first, False),
    ]
    assert (answer(), one.post("/models/live/rollback").status_code) == (before, 409)

    one.put("/models/live", json={"job": second})
    assert one.delete(f"/jobs/{first}").status_code == 204
    assert (one.post("/models/live/rollback").status_code, answer(f"/jobs/{first}")["field"]) == (
        409,
        None,
    )
    study = one.post("/jobs", json=STUDY).json()["id"]
    assert "no model" in one.put("/models/live", json={"job": study}).json()["detail"]
    assert (
        one.delete("/models/live").status_code == one.delete(f"/jobs/{second}").status_code == 204
    )
    assert guest.get("/models").json()["items"] == []


@pytest.mark.parametrize("order", [("two", "one"), ("one", "two")])
def test_only_its_uploaders_own_job_takes_a_temporary_table_with_it(team, order):
    one = team["one"]
    one.post("/datasets", files={"file": PENGUINS.read_bytes()}, data={"temporary": True})

    def start(name):
        return team[name].post("/jobs", json={"dataset": 1, "target": "sex"}).json()["id"]

    team["two"].delete(f"/jobs/{start('two')}")
    assert one.get("/datasets/1").status_code == 200
    jobs = {name: start(name) for name in ("one", "two")}
    refusal = one.delete("/datasets/1")
    assert refusal.status_code == 409
    assert "is used by one's job 2 and by two's job 3." in refusal.json()["detail"]
    assert "in all</a>, by one, two" in one.get("http://tuner.test/datasets").text
    for name in order:
        team[name].delete(f"/jobs/{jobs[name]}")
    assert one.get("/datasets/1").status_code == (404 if order[-1] == "one" else 200)
