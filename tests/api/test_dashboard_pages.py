"""What the dashboard's pages say, read without a browser."""

import csv
import html
import re
from html.parser import HTMLParser

import pytest
from fastapi.testclient import TestClient
from hypothesis import given
from hypothesis import strategies as st

from tests.support import PENGUINS, drive
from tuner import Categorical, Float, Study
from tuner.api.app import create_app
from tuner.engine.plan import MOST_DEFAULT_TRIALS
from tuner.store.credentials import add_key
from tuner.store.database import Database
from tuner.store.jobs import locked_job
from tuner.utils.option_names import in_page_terms
from tuner.utils.rounding import exact_setting, setting

LINE = {"x": Float(0, 1)}


def site(db, token=None):
    return TestClient(create_app(Database(db), token), "http://127.0.0.1")


def text_of(reply):
    main = reply.raise_for_status().text.split("<main")[-1]
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", main)).split())


def test_a_search_and_the_order_of_names_ignore_accents_and_a_number_finds_its_run(db):
    for name in ("Zürich", "Łódź", "Søren", "Ärzte", "bœuf 1"):
        Study(LINE, db=db, name=name)
    http = site(db)

    def found(**query):
        return list(map(int, re.findall(r'id="run-(\d+)"', http.get("/", params=query).text)))

    searches = "lodz", "SOREN", "boeuf", "1", "run 3"
    assert [found(q=each) for each in searches] == [[2], [3], [5], [5, 1], [3]]
    assert found(sort="name", descending=False) == [4, 5, 2, 3, 1] == found(sort="name")[::-1]
    assert [job["id"] for job in http.get("/api/v1/jobs?name=1").json()["items"]] == [5]


def test_a_comparison_shows_each_setting_that_differs_and_says_if_scores_do_not_compare(sqlite):
    http = site(sqlite)
    for reading in ({}, {"category": "year"}):
        http.post("/api/v1/datasets", files={"file": PENGUINS.read_bytes()}, data=reading)
    usual = {"dataset": 1, "target": "sex", "seed": 0, "model": "linear"}
    for change in ({}, {"racing": False}, {"weight": "year"}, {"dataset": 2}, {"seed": 1}):
        http.post("/api/v1/jobs", json=usual | change).raise_for_status()
    racing, weighted, read, seeded = (
        text_of(http.get(f"/compare?job=1&job={job}")) for job in (2, 3, 4, 5)
    )
    assert ("racing yes no" in racing, "comparable" in racing) == (True, False)
    assert ("weight year" in weighted, "count the rows differently" in weighted) == (True, True)
    assert ("table's category year" in read, "read their tables differently" in read) == (
        True,
        True,
    )
    assert "split the rows differently" in seeded


def test_a_name_is_one_in_any_case_and_the_pages_say_when_its_run_has_a_newer_model(with_models):
    http = site(with_models)
    for job, name in [(1, "species"), (2, "Species")]:
        http.put(f"/api/v1/models/{name}", json={"job": job}).raise_for_status()
    [model] = http.get("/api/v1/models").json()["items"]
    assert (model["name"], model["job"]) == ("species", 2)
    file = {"file": PENGUINS.read_bytes()}
    assert http.post("/api/v1/models/SPECIES/predict", files=file).is_success
    asked = [http.get(f"/questions/delete/{job}").json()["text"] for job in (1, 3)]
    assert ["“species”" in question for question in asked] == [True, False]

    def say_earlier():
        return ["earlier model" in text_of(http.get(path)) for path in ("/", "/models", "/jobs/2")]

    assert say_earlier() == [False] * 3
    with locked_job(Database(with_models), 2) as locked:
        locked.update({"model_version": locked.job.model_version + 1})
    assert say_earlier() == [True] * 3
    assert http.delete("/api/v1/models/SPECIES").is_success
    assert http.get("/api/v1/models").json()["items"] == []


@pytest.mark.parametrize(
    ("budget", "words"),
    [
        ({}, f"It runs up to {MOST_DEFAULT_TRIALS} trials, and fewer if"),
        ({"n_trials": 7}, "It runs up to 7 trials."),
        ({"time_budget": 5}, "It runs trials for at most 5 s."),
    ],
)
def test_the_checks_state_the_budget_that_the_run_will_have(with_models, budget, words):
    request = {"dataset": 1, "target": "sex", **budget}
    assert words in site(with_models).post("/checks", json=request).json()["html"]


def test_the_checks_say_so_when_only_some_of_the_folds_are_scored(sqlite):
    http = site(sqlite)
    rows = "".join(f"{row % 97},{row % 89},{row * row % 83}\n" for row in range(6000))
    http.post("/api/v1/datasets", files={"file": f"a,b,y\n{rows}".encode()})
    found = http.post("/checks", json={"dataset": 1, "target": "y", "time_budget": 1}).json()
    assert re.fullmatch(r"\d of \d+", str(found["planned"]["folds"]))
    assert f"on {found['planned']['folds']} shuffled folds" in found["html"]


def test_a_comparison_of_budgets_shows_only_those_that_the_user_gave(sqlite):
    http = site(sqlite)
    http.post("/api/v1/datasets", files={"file": PENGUINS.read_bytes()})
    for budget in ({}, {"time_budget": 5}):
        http.post("/api/v1/jobs", json={"dataset": 1, "target": "sex", **budget}).raise_for_status()
    assert re.findall(r"\w+ budget", text_of(http.get("/compare?job=1&job=2"))) == ["time budget"]


@pytest.mark.parametrize(
    ("status", "stop_reason", "is_fitting"),
    [
        ("running", "settled", True),
        ("running", None, False),
        ("running", "cancelled", False),
        ("succeeded", "settled", False),
    ],
)
def test_a_run_whose_search_is_over_says_why_it_still_runs(
    with_models, status, stop_reason, is_fitting
):
    with locked_job(Database(with_models), 1) as locked:
        locked.update({"status": status, "stop_reason": stop_reason})
    assert ("model is being fitted" in text_of(site(with_models).get("/jobs/1"))) == is_fitting


def test_many_empty_fields_of_one_row_get_one_note_and_hide_no_other(with_models):
    http = site(with_models)

    def notes(row):
        return re.findall("<li>(.*?)</li>", http.post("/jobs/1/predict", json={"row": row}).text)

    full = next(csv.DictReader(PENGUINS.read_text().splitlines()))
    del full["species"]
    [named] = notes(full | {"island": None})
    assert "island" in named
    merged, unseen = notes(dict.fromkeys(full) | {"island": "Atlantis"})
    assert merged.startswith("6 of the 7 fields are empty")
    assert "Atlantis" in unseen


def test_revoking_the_last_admins_key_says_what_is_lost(sqlite):
    http, database = site(sqlite), Database(sqlite)
    http.headers["Authorization"] = f"Bearer {add_key(database, 'root', 'admin')[1]}"
    assert "last admin's key" in http.get("/questions/revoke?name=root").json()["text"]
    add_key(database, "ops", "admin")
    assert http.get("/questions/revoke?name=ops").json()["text"] == "Revoke the key of ops?"


def test_a_viewer_may_try_a_row_but_not_read_a_table_again(with_models):
    http = site(with_models)
    http.headers["Authorization"] = f"Bearer {add_key(Database(with_models), 'guest', 'viewer')[1]}"
    columns = http.get("/api/v1/jobs/1").json()["features"]
    row = dict.fromkeys(columns) | {"island": "<b>Atlantis</b>"}
    answer = http.post("/jobs/1/predict", json={"row": row})
    assert ("Probability of" in answer.text, "<b>" in answer.text) == (True, False)
    assert http.post("/new/1/read-again", json={}).status_code == 403


class _Controls(HTMLParser):
    """Collects the forms, and the fields outside them, that a browser would restore by itself."""

    def __init__(self):
        super().__init__()
        self.restored, self._is_in_form = [], False

    def handle_starttag(self, tag, attributes):
        given = dict(attributes)
        is_alone = tag in ("input", "select", "textarea") and not self._is_in_form
        self._is_in_form |= tag == "form"
        if (tag == "form" or is_alone) and not (given.get("autocomplete") or given.get("form")):
            self.restored.append(self.get_starttag_text())

    def handle_endtag(self, tag):
        self._is_in_form &= tag != "form"


def test_no_page_lets_the_browser_restore_a_field_behind_its_scripts(with_models):
    http, controls = site(with_models), _Controls()
    for job in (1, 2):
        http.put("/api/v1/models/live", json={"job": job})
    for path in ("/", "/datasets", "/models", "/keys", "/new", "/new/1", "/jobs/1"):
        controls.feed(http.get(path).raise_for_status().text)
    assert controls.restored == []


def test_the_table_and_the_report_mark_the_front(sqlite):
    study = Study(LINE, direction={"a": "maximize", "b": "minimize"}, n_trials=3, db=sqlite)
    for scores in ({"a": 1, "b": 1}, {"a": 0, "b": 2}, {"a": 2, "b": 3}):
        study.tell(study.ask(), scores)
    for path in ("/jobs/1", "/api/v1/jobs/1/report"):
        rows = re.findall(r'<tr data-trial="(\d)">(.*?)</tr>', site(sqlite).get(path).text, re.S)
        assert {number for number, row in rows if "on the front" in row} == {"0", "2"}


def test_a_study_shows_what_it_learnt_from_and_links_only_to_what_still_exists(sqlite):
    for name, objective in [("<b>alike</b>", lambda x: x), ("opposite", lambda x: -x)]:
        drive(Study(LINE, n_trials=6, seed=0, db=sqlite, name=name), objective)
    study, http = Study(LINE, n_trials=6, seed=1, db=sqlite, learn_from=[1, 2]), site(sqlite)
    assert "<b>alike</b> 6 not yet known" in text_of(http.get("/jobs/3"))
    seen = http.get("/jobs/3/news?done=0").json()["seen"]
    drive(study, lambda x: x)
    http.delete("/api/v1/jobs/2")
    part = http.get("/jobs/3/news", params=seen).json()["parts"]["learned"]
    alike, opposite = (each["trust"] for each in http.get("/api/v1/jobs/3").json()["learned_from"])
    assert alike > opposite
    assert re.findall(r"(\d+%)</td>", part) == [f"{alike:.0%}", f"{opposite:.0%}"]
    assert re.findall(r'href="(.*?)"', part) == ["jobs/1"]
    assert "&lt;b&gt;alike&lt;/b&gt;" in http.get("/api/v1/jobs/3/report").text
    assert "learns from <b>alike</b>, opposite" in text_of(http.get("/compare?job=1&job=3"))


def test_best_settings_keep_a_float_a_float_and_a_run_without_a_name_has_a_link(sqlite):
    study = Study({"share": Categorical([1.0])}, n_trials=1, db=sqlite)
    drive(study, lambda share: share)
    with locked_job(Database(sqlite), 1) as locked:
        locked.update({"name": "  "})
    http = site(sqlite)
    assert "share 1.0" in text_of(http.get("/jobs/1"))
    assert '<a href="jobs/1">Run 1</a>' in http.get("/").text


@given(st.floats(allow_nan=False, allow_infinity=False))
def test_a_float_is_shown_as_one_that_can_be_pasted(value):
    assert float(exact_setting(value)) == pytest.approx(value, rel=1e-11)
    assert not any(show(value).lstrip("-").isdigit() for show in (setting, exact_setting))


@pytest.mark.parametrize(
    ("message", "on_a_page"),
    [
        ("Dataset 1 is used by ann's jobs 2, 3.", "Table 1 is used by ann's runs 2, 3."),
        (
            "The job's column 'job --x' needs --test.",
            "The run's column 'job --x' needs “Test file”.",
        ),
        (
            "Left out: job, job title. The job goes on.",
            "Left out: job, job title. The run goes on.",
        ),
        ("If so, set --task regression.", "If so, set “Task” to regression."),
        ("Pass from_job, or see `tuner jobs`.", "Pass from_job, or see `tuner jobs`."),
    ],
)
def test_a_message_gets_the_pages_words_but_the_users_text_stays(message, on_a_page):
    assert in_page_terms(message) == on_a_page
