import io
import math

import joblib
import pandas as pd
import pytest
from fastapi.testclient import TestClient
from playwright.sync_api import expect

from tests.support import PENGUINS, drive
from tests.support.browser import draw_all, open_page
from tests.support.processes import tuner
from tuner import Categorical, Float, Study
from tuner.api.app import create_app
from tuner.store.database import Database

expect.set_options(timeout=40_000)

MARKUP = '<a href="/x">link</a><img src=x onerror="console.error(1)"></script>'
FIGURES = ["history", "timeline", "parameter?x=0", "importance", "parallel", "swarm", "spread"]


def downloaded(page, name):
    with page.expect_download() as download:
        page.get_by_text(name, exact=True).click()
    return io.BytesIO(download.value.path().read_bytes())


def test_from_an_upload_to_a_downloaded_model(sqlite, processes):
    server = processes.serve(sqlite, "--workers", 1, env={"TUNER_TOKEN": "sesame"})
    with open_page(server.url) as page:
        page.goto("/")
        page.get_by_label("Token").fill("sesame")
        page.keyboard.press("Enter")
        page.get_by_text("Start a run").click()
        assert [(c["httpOnly"], c["sameSite"]) for c in page.context.cookies()] == [(True, "Lax")]
        page.locator("[name=file]").set_input_files(PENGUINS)
        page.get_by_role("button", name="Upload").click()
        page.locator("[name=target]").select_option("sex")
        expect(page.locator("#checks")).to_contain_text("11 of 344 rows have no 'sex'")
        page.locator("[name=model]").select_option("linear")
        page.locator("[name=n_trials]").fill("25")
        page.get_by_role("button", name="Start").click()

        # Browsing while it runs neither fails nor stalls it.
        draw_all(page)
        expect(page.locator(".verdict")).to_contain_text("rows that tuning never saw")
        page.get_by_label("Trials to add").fill("5")
        page.get_by_text("Add trials").click()
        expect(page.locator(".verdict")).to_contain_text("used 2 times")
        expect(page.locator("#trials tbody tr").first).to_contain_text("29")
        history = page.locator("[data-figure=history]")
        history.scroll_into_view_if_needed()
        expect(history.locator(".point")).to_have_count(30)

        penguins = pd.read_csv(PENGUINS)
        predicted = joblib.load(downloaded(page, "Download the model")).predict(penguins)
        page.locator("[name=file]").set_input_files(PENGUINS)
        assert (
            pd.read_csv(downloaded(page, "Predict and download"))["prediction"] == predicted
        ).all()
        assert len(pd.read_csv(downloaded(page, "Download the trials"))) == 30
        strange = penguins.assign(island="<b>Atlantis</b>").to_csv(index=False).encode()
        page.locator("[name=file]").set_input_files(
            {"name": "t.csv", "mimeType": "text/csv", "buffer": strange}
        )
        downloaded(page, "Predict and download")
        expect(page.locator("form .warnings")).to_contain_text("such as '<b>Atlantis</b>'")

        page.get_by_role("link", name="Score").click()
        expect(page.locator("#trials tbody tr").first).to_contain_text("complete")
        swarm = page.locator("[data-figure=swarm]")
        swarm.scroll_into_view_if_needed()
        expect(page.locator("#round-label")).to_have_text("after 30 trials")
        page.get_by_label("Round").press("Home")
        expect(page.locator("#round-label")).to_have_text("after 10 trials")
        page.get_by_text("Play").click()
        expect(page.locator("#round-label")).to_have_text("after 30 trials")
        swarm.locator(".cartesianlayer .point").last.click(force=True, delay=100)
        expect(page.locator("h1")).to_contain_text("Trial ")

        page.goto("/jobs/1")
        page.on("dialog", lambda dialog: dialog.accept())
        page.get_by_role("button", name="Delete").click()
        expect(page.locator("#empty")).to_be_visible()
        assert page.faults == []


def test_markup_stays_text_refusals_keep_input_and_a_lost_connection_recovers(
    sqlite, processes, tmp_path
):
    space = {MARKUP: Categorical(["<b>b</b>", "<a href=/>a</a>"]), "x": Float(0, 1)}
    study = Study(space, n_trials=30, db=sqlite, name=MARKUP)
    study.tell(study.ask(), error=MARKUP)
    drive(study, lambda x, **_: x)
    drive(Study({"x": Float(0, 1)}, n_trials=3, direction="minimize", db=sqlite), lambda x: x)
    report = tmp_path / "report.html"
    assert tuner("report", 1, "--output", report, "--db", sqlite).code == 0
    server = processes.serve(sqlite, "--workers", 0)
    with open_page(server.url) as page:
        for path in ("/", "/compare?job=1&job=2", "/jobs/1/trials/0", report.as_uri(), "/jobs/1"):
            page.goto(path)
            draw_all(page)
            expect(page.locator("main")).to_contain_text(MARKUP[:30])
            assert page.locator("main img, svg a, a[href='/x']").count() == 0
        expect(page.locator("[data-figure=parameter-0]")).to_contain_text("<b>b</b>")
        assert page.faults == [report.as_uri()]

        server.kill()
        expect(page.locator("#offline")).to_be_visible()
        study.extend(2)
        drive(study, lambda x, **_: x)
        processes.serve(sqlite, "--workers", 0, port=server.port)
        expect(page.locator("#progress")).to_contain_text("32 of 32")
        expect(page.locator("#offline")).to_be_hidden()

        page.goto("/new")
        content = f"y;{MARKUP.replace(chr(34), '')}\n".encode() + b"a;1.234\nb;5.678\na;5.678\n" * 9
        page.locator("[name=file]").set_input_files(
            {"name": "t.csv", "mimeType": "text/csv", "buffer": content}
        )
        page.get_by_role("button", name="Upload").click()
        expect(page.locator(".field .error")).to_contain_text("can be read two ways")
        page.locator("[name=decimal]").select_option("comma")
        page.get_by_role("button", name="Upload").click()
        page.locator("[name=target]").select_option("y")
        expect(page.locator("#checks")).to_contain_text("This is classification")
        page.locator("[name=n_trials]").fill("0")
        page.get_by_role("button", name="Start").click()
        expect(page.locator("[name=n_trials] ~ .error")).to_contain_text(
            "greater than or equal to 1"
        )
        expect(page.locator("[name=target]")).to_have_value("y")
        assert page.locator("main img").count() == 0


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
    study = drive(Study({"x": Float(0, 1)}, n_trials=40, db=sqlite), lambda x: -abs(x - 0.5))
    study.extend(10)
    study.tell(study.ask(), -1)
    http = TestClient(create_app(Database(sqlite)), "http://127.0.0.1")
    seen = {"done": 40, "state": "running", "best": 0}
    news = http.get("/jobs/1/news", params=seen).json()
    assert (list(news["parts"]), news["rows"].count("<tr>")) == (["progress"], 1)
    assert http.get("/jobs/1/news", params=news["seen"]).json()["parts"] == {}
    traces = http.get("/jobs/1/figures/history?start=40").json()["figure"]["data"]
    assert [trace["x"] for trace in traces] == [[], [41], [41]]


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
    assert names(q="run 2", sort="name", descending=False) == ["20", "21"]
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
        == "/login?then=%2Fjobs%2F1"
    )
    assert http.post("/login", data={"token": "wrong"}).status_code == 401
    assert (
        http.get("/api/v1/jobs", headers={"Cookie": "tuner_session=9999999999.00"}).status_code
        == 401
    )
    reply = http.post("/login", data={"token": "sesame", "then": "//other.test"})
    assert (reply.headers["Location"], "sesame" in reply.headers["Set-Cookie"]) == ("/", False)
    study = {"space": {"x": {"type": "int", "low": 0, "high": 1}}}
    for origin, status in [("http://other.test", 403), ("http://tuner.test", 201)]:
        assert (
            http.post("/api/v1/jobs", json=study, headers={"Origin": origin}).status_code == status
        )
    http.post("/logout")
    assert http.get("/api/v1/jobs").status_code == 401


def test_a_training_loops_front_curves_and_notes_show_as_text(sqlite, processes):
    def train(x, trial):
        trial.notes[MARKUP] = MARKUP
        yield from ({MARKUP: x - 1 / step, "size": (x - 0.3) ** 2} for step in range(1, 6))

    direction = {MARKUP: "maximize", "size": "minimize"}
    study = Study({"x": Float(0, 1)}, direction=direction, n_trials=9, max_steps=5, db=sqlite)
    study.optimize(train, progress=False)
    complete = sum(trial.state == "complete" for trial in study.trials)
    Study({"x": Float(0, 1)}, db=sqlite)
    with open_page(processes.serve(sqlite, "--workers", 0).url) as page:
        page.goto("/compare?job=1&job=2")
        expect(page.locator("main")).to_contain_text("not comparable")
        page.goto("/jobs/1")
        draw_all(page)
        expect(page.locator("[data-figure=front] .point")).to_have_count(complete)
        expect(page.locator("[data-figure=front] .xtitle")).to_contain_text(
            'maximize <a href="/x">'
        )
        expect(page.locator("[data-figure=curves] .scatterlayer .js-line")).to_have_count(9)
        expect(page.locator("#trials tbody tr").first).to_contain_text("size=")
        assert b'"front":' in downloaded(page, "Report").getvalue()
        page.goto("/jobs/1/trials/0")
        expect(page.locator("pre")).to_have_text(MARKUP)
