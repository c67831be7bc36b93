import math

import pytest
from fastapi.testclient import TestClient

from tests.support import PENGUINS, drive
from tests.support.processes import tuner
from tuner import Float, Study
from tuner.api.app import create_app
from tuner.store.credentials import add_key
from tuner.store.database import Database

FIGURES = ["history", "timeline", "parameter?x=0", "importance", "parallel", "swarm", "spread"]


@pytest.mark.parametrize(
    ("trials", "score", "words"),
    [
        (0, 0, "No trial has finished yet"),
        (15, math.nan, "Every trial failed"),
        (15, 1, "Best settings"),
    ],
)
def test_a_run_with_little_to_show_says_so(db, trials, score, words):
    study = Study({"x": Float(0, 1)}, n_trials=trials or 1, db=db)
    if trials:
        drive(study, lambda x: x * score)
    http = TestClient(create_app(Database(db)), "http://127.0.0.1")
    reply = http.get("/jobs/1")
    assert words in reply.text
    assert "default-src 'self'" in reply.headers["Content-Security-Policy"]
    for name in FIGURES:
        figure = http.get(f"/jobs/1/figures/{name}").json()["figure"]
        assert (
            any(trace["x"] for trace in figure["data"])
            or figure["layout"]["annotations"][0]["text"]
        )


def test_a_live_update_carries_only_what_is_new(sqlite):
    study = drive(Study({"x": Float(0, 1)}, n_trials=41, db=sqlite), lambda x: -abs(x - 0.5))
    study.extend(10)
    http = TestClient(create_app(Database(sqlite)), "http://127.0.0.1")
    seen = http.get("/jobs/1/news?done=41").json()["seen"]
    study.tell(study.ask(), -1)  # too little growth for a new diagnosis
    news = http.get("/jobs/1/news", params=seen).json()
    assert (list(news["parts"]), news["rows"].count("<tr ")) == (["progress"], 1)
    assert http.get("/jobs/1/news", params=news["seen"]).json()["parts"] == {}
    traces = http.get("/jobs/1/figures/history?start=41").json()["figure"]["data"]
    assert [trace["x"] for trace in traces] == [[], [42], [42]]
    study.extend(5)
    assert "42 of 47" in http.get("/jobs/1/news", params=news["seen"]).json()["parts"]["progress"]


def test_runs_can_be_searched_sorted_paged_and_compared(db):
    for number in range(22):
        study = Study(
            {"x": Float(0, 1)},
            db=db,
            name=f"Run {number:02}%",
            direction=["maximize", "minimize"][number % 2],
        )
        if number < 3:
            study.tell(study.ask(), [5, 9, 1][number])
    http = TestClient(create_app(Database(db)), "http://127.0.0.1", headers={"Accept": "text/html"})

    def names(**query):
        return [part[:2] for part in http.get("/", params=query).text.split(">Run ")[1:]]

    assert (len(names()), names(page=2)) == (20, ["01", "00"])
    assert names(sort="best")[:4] == ["01", "00", "02", "21"]
    assert names(q="run 2", sort="name", descending=False) == ["01", "20", "21"]  # "01" has id 2
    assert names(q="R%1") == []
    assert "not comparable" in http.get("/compare?job=1&job=2").text
    assert "Select from 2" in http.get("/compare?job=1").text
    assert "<h1>" in http.get("/jobs/99").text


def test_a_cookie_lets_a_browser_in_but_no_other_sites_page(sqlite):
    http = TestClient(
        create_app(Database(sqlite), "sesame"), "http://tuner.test", follow_redirects=False
    )
    assert (
        http.get("/jobs/1", headers={"Accept": "text/html"}).headers["Location"]
        == "../login?then=%2Fjobs%2F1"
    )
    download = http.get("/api/v1/jobs/1/model", headers={"Accept": "text/html"})
    assert download.headers["Location"] == "../../../../login?then=%2Fjobs%2F1"
    assert http.post("/login", data={"token": "wrong"}).status_code == 401
    assert (
        http.get("/api/v1/jobs", headers={"Cookie": "tuner_session=9999999999.00"}).status_code
        == 401
    )
    reply = http.post("/login", data={"token": "sesame", "then": "//other.test"})
    assert (reply.headers["Location"], "sesame" in reply.headers["Set-Cookie"]) == (
        "./other.test",
        False,
    )
    study = {"space": {"x": {"type": "int", "low": 0, "high": 1}}}
    for origin, status in [("http://other.test", 403), ("http://tuner.test", 201)]:
        assert (
            http.post("/api/v1/jobs", json=study, headers={"Origin": origin}).status_code == status
        )
    http.post("/logout")
    assert http.get("/api/v1/jobs").status_code == 401


def test_a_study_whose_trials_all_failed_keeps_its_error_until_its_budget_is_raised(api, db):
    drive(Study({"x": Float(0, 1)}, n_trials=2, db=db), lambda x: math.nan)
    assert api.post("/jobs/1/resume").status_code == 409
    assert "raise the budget" in tuner("resume", 1, "--db", db).stderr
    assert api.get("/jobs/1").json()["error"] == "Every trial failed."
    assert api.post("/jobs/1/resume", json={"n_trials": 3}).json()["status"] == "running"


def test_what_a_role_cannot_do_is_not_offered(sqlite):
    database = Database(sqlite)
    http = TestClient(create_app(database), "http://127.0.0.1")
    roles = {"owner": "member", "other": "member", "guest": "viewer", "root": "admin"}
    keys = {n: {"Authorization": f"Bearer {add_key(database, n, r)[1]}"} for n, r in roles.items()}
    for _ in range(2):
        http.post("/api/v1/datasets", files={"file": PENGUINS.read_bytes()}, headers=keys["owner"])
    http.post("/api/v1/jobs", json={"dataset": 1, "target": "sex"}, headers=keys["owner"])

    def offers(name):
        paths = "/", "/jobs/1", "/datasets", "/models"
        pages = "".join(
            http.get(path, headers=keys[name]).raise_for_status().text for path in paths
        )
        assert "place 1 in the queue" in pages
        assert "by owner" in pages
        return [
            words
            for words in ("Cancel", "Delete", "New run", "Tune", "Keys")
            if f">{words}<" in pages
        ]

    assert offers("guest") == []
    assert offers("other") == ["New run", "Tune"]
    assert offers("owner") == ["Cancel", "Delete", "New run", "Tune"] == offers("root")[:-1]
    assert http.get("/keys", headers=keys["owner"]).status_code == 403
    assert http.get("/new", headers=keys["guest"]).status_code == 403


def test_a_refusal_names_the_pages_fields_only_to_the_dashboard(api):
    file = {"file": ("numbers.csv", b"1,2\n3,4\n5,6\n")}
    assert "with --header-line." in api.post("/datasets", files=file).json()["detail"]
    from_a_page = api.post("/datasets", files=file, headers={"Tuner-Dashboard": "1"})
    assert "with “Header line”." in from_a_page.json()["detail"]
