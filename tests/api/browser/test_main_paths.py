"""The dashboard as people use it, in a real browser."""

import math
import re
import zipfile

import joblib
import pandas as pd
import pytest
from playwright.sync_api import expect

from tests.support import PENGUINS, drive, nginx
from tests.support.browser import choose, downloaded, draw_all, launch, open_page, press, retype
from tests.support.processes import tuner
from tests.support.tables import as_classes, shop
from tuner import Categorical, Client, ConflictError, Float, Study, tune

MARKUP = '<a href="/x">link</a><img src=x onerror="console.error(1)"></script>'


def log_in(page, token):
    page.get_by_label("Token").fill(token)
    page.keyboard.press("Enter")


def test_from_a_spreadsheet_to_a_published_model_on_postgres_behind_nginx(
    browser, postgres, processes, tmp_path, monkeypatch
):
    server = processes.serve(postgres.new_database(), "--workers", 1, env={"TUNER_TOKEN": "sesame"})
    penguins = pd.read_csv(PENGUINS)
    with (
        nginx.proxy(server.url, tmp_path) as url,
        open_page(browser, url, ignore_https_errors=True) as page,
    ):
        page.goto("keys")
        log_in(page, "sesame")
        page.locator("[name=name]").fill("analyst")
        press(page, "Make a key")
        expect(page.locator("#token")).to_contain_text("tuner_")
        token = page.locator("#token").text_content()
        press(page, "Log out")
        log_in(page, token)
        page.get_by_text("Start a run").click()
        expect(page.get_by_role("link", name="Keys")).to_have_count(0)
        cookies = [
            (c["httpOnly"], c["sameSite"], c["secure"], c["path"]) for c in page.context.cookies()
        ]
        assert cookies == [(True, "Lax", True, "/tuner")]

        choose(page, penguins.assign(id=range(344)).to_csv(index=False).encode())
        press(page, "Upload")
        page.locator("[name=target]").select_option("body_mass_g")
        page.get_by_text("More settings").click()
        page.locator("[name=metric]").select_option("neg_mean_absolute_error")
        page.locator("[name=target]").select_option("sex")
        expect(page.locator("#checks")).to_contain_text("scored by accuracy")
        expect(page.locator("#checks")).to_contain_text("11 of 344 rows have no 'sex'")
        expect(page.get_by_label("Use id", exact=True)).not_to_be_checked()
        expect(page.locator(".left-out .findings")).to_contain_text("Left out")
        expect(page.locator("#checks")).to_contain_text("Its tick box in New run restores a column")
        page.get_by_label("Use year").uncheck()
        page.locator("[name=model]").select_option("linear")
        page.locator("[name=folds]").fill("2")
        page.locator("[name=n_trials]").fill("25")
        page.get_by_role("button", name="Start").dblclick()

        # Browsing while it runs neither fails nor stalls it.
        expect(page.locator("#figures")).to_be_visible()
        draw_all(page)
        expect(page.locator(".verdict")).to_contain_text("rows that tuning never saw")
        retype(page.get_by_label("Trials to add"), "5")
        press(page, "Add trials")
        expect(page.locator(".verdict")).to_contain_text("used 2 times")
        expect(page.locator("#trials tbody td:first-child")).to_have_text(
            list(map(str, range(29, 4, -1)))
        )
        history = page.locator("[data-figure=history]")
        history.scroll_into_view_if_needed()
        expect(history.locator(".point")).to_have_count(30)
        drivers = page.get_by_role("figure", name="What drives it")
        drivers.scroll_into_view_if_needed()
        expect(drivers).to_contain_text("body_mass_g")
        expect(drivers).not_to_contain_text("year")

        model = joblib.load(downloaded(page, "Download the model"))
        page.locator("[name=file]").set_input_files(PENGUINS)
        predicted = pd.read_csv(downloaded(page, "Predict and download"))["prediction"]
        assert (predicted == model.predict(penguins)).all()
        monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "tuner.crt"))
        client = Client(url, token)
        cut = next(cut for cut in client.errors(1)["cuts"] if cut["threshold"] >= 0.01)
        page.locator("#threshold").fill("0.01")
        expect(page.locator("#effect")).to_contain_text(
            f"From 0.01 on, the model finds {round(33 * cut['recall'])} of the 33"
        )
        choose(page, penguins.assign(island="<b>Atlantis</b>").to_csv(index=False).encode())
        eager = pd.read_csv(downloaded(page, "Predict and download"))
        positive = model.positive_class_
        assert (
            (eager["prediction"] == positive) == (eager[f"probability_{positive}"] >= 0.01)
        ).all()
        expect(page.locator("form .warnings")).to_contain_text("such as '<b>Atlantis</b>'")
        assert len(pd.read_csv(downloaded(page, "Download the trials"))) == 30
        script = zipfile.ZipFile(downloaded(page, "Download the script"))
        text, helpers = map(script.read, script.namelist()[:2])
        assert (b"def train(" in text, b"class Blend" in helpers) == (True, True)
        assert "MLmodel" in zipfile.ZipFile(downloaded(page, "Download for MLflow")).namelist()

        page.get_by_label("Name to publish under").fill("sexes")
        press(page, "Publish")
        expect(page.locator("#model")).to_contain_text("Published as sexes")
        expect(page.locator("[name=threshold]")).to_have_value("0.01")
        expect(page.locator("#threshold")).to_have_value("0.01")
        expect(page.get_by_role("button", name="Delete")).to_have_count(0)
        assert client.predict("sexes", penguins[:3])["predictions"] == predicted[:3].tolist()
        assert [job["started_by"] for job in client.jobs()] == ["analyst"]

        page.get_by_text("Run again on a new table").click()
        choose(
            page,
            penguins.assign(id=range(344), answer=penguins["sex"]).to_csv(index=False).encode(),
        )
        press(page, "Upload")
        expect(page.locator("#checks")).to_contain_text("the earlier run had that task")
        for name in ("year", "answer"):
            expect(page.get_by_label(f"Use {name}")).not_to_be_checked()
        page.locator("[name=n_trials]").fill("1")
        press(page, "Start")
        expect(page.locator("#progress")).to_contain_text("1 of 1 trial in")
        page.get_by_label("Name to publish under").fill("sexes")
        with page.expect_event("dialog") as asked:
            press(page, "Publish")
        assert "now get the model of run 1" in asked.value.message
        page.get_by_role("link", name="sexes").click()
        press(page, "Go back to run 1")
        expect(page.locator("main")).to_contain_text("withdrawn on")
        page.goto("jobs/2")
        press(page, "Delete")
        expect(page.locator(".runs tbody tr")).to_have_text([re.compile("published as sexes")])
        page.get_by_role("link", name="Tables").click()
        press(page, "Delete")
        expect(page.locator(".runs tbody tr")).to_have_text([re.compile("1 run in all")])
        page.get_by_role("link", name="API").click()
        expect(page.locator("#api")).to_contain_text("/api/v1/models/{name}")
        assert page.faults == []

        page.goto("jobs/1?sort=score")
        Client(url, "sesame").revoke_key("analyst")
        log_in(page, "sesame")
        expect(page).to_have_url(f"{url}/jobs/1?sort=score")


def test_lists_keep_their_place_and_their_ticks_and_a_click_opens_the_right_trial(
    browser, dashboard_db, processes
):
    space = {"x": Float(0, 1), "y": Float(0, 1)}
    crowd = drive(
        Study(space, n_trials=40, seed=0, db=dashboard_db),
        lambda x, y: -abs(x - 0.5) - abs(y - 0.5),
    )
    drive(Study(space, n_trials=2, db=dashboard_db), lambda x, y: math.nan)
    for _ in range(19):
        drive(Study(space, n_trials=1, db=dashboard_db), lambda x, y: x)
    with open_page(browser, processes.serve(dashboard_db, "--workers", 0).url) as page:
        page.goto("/")
        for job in range(11, 22):
            page.get_by_label(f"Select run {job}").check()
        Study(space, db=dashboard_db, name="from elsewhere")
        expect(page.locator(".runs")).to_contain_text("from elsewhere")
        expect(page.get_by_label("Select run 21")).to_be_checked()
        page.get_by_role("link", name="Next").click()
        page.get_by_label("Select run 1", exact=True).check()
        page.get_by_label("Select run 2", exact=True).check()
        expect(page.get_by_role("button", name="Tick 12 at most")).to_be_disabled()
        page.get_by_label("Select run 2", exact=True).uncheck()
        press(page, "Compare selected (12)")
        draw_all(page)
        assert (
            len(
                set(
                    page.evaluate(
                        "document.querySelector('.plot').data.map((line) => line.line.color)"
                    )
                )
            )
            == 12
        )

        page.goto("/jobs/2")
        expect(page.get_by_role("alert")).to_contain_text("Every trial failed. The commonest")
        expect(page.get_by_role("button", name="Resume")).to_have_count(0)

        page.goto("/jobs/1")
        page.get_by_role("link", name="Score").click()
        page.get_by_role("link", name="Next").click()
        expect(page.locator("#trials nav")).to_contain_text("Page 2")
        first = page.locator("#trials tbody a").first
        number = first.text_content()
        first.click()
        expect(page.locator("h1")).to_have_text(f"Trial {number}")
        page.go_back()
        expect(first).to_have_text(number)
        expect(first).to_be_in_viewport()

        swarm = page.locator("[data-figure=swarm]")
        swarm.scroll_into_view_if_needed()
        expect(page.locator("#round-label")).to_have_text("after 40 trials")
        page.get_by_label("Round").press("Home")
        expect(page.locator("#round-label")).to_have_text("after 10 trials")
        press(page, "Play")
        expect(page.locator("#round-label")).to_have_text("after 40 trials")
        # Another particle, right under the star.
        page.evaluate(
            """(plot) => {
                const trace = (name) => plot.data.find((each) => each.name === name);
                const [star, dots] = [trace("best"), trace("particle")];
                [dots.x[0], dots.y[0], dots.customdata[0]] = [star.x[0], star.y[0], 999];
                return Plotly.redraw(plot);
            }""",
            swarm.element_handle(),
        )
        swarm.locator(".cartesianlayer .point").last.click(force=True, delay=100)
        expect(page.locator("h1")).to_have_text(f"Trial {crowd.best.number}")
        assert page.faults == []


def test_markup_stays_text_refusals_keep_input_and_a_lost_connection_recovers(
    browser, dashboard_db, processes, tmp_path
):
    space = {MARKUP: Categorical(["<b>b</b>", "<a href=/>a</a>"]), "x": Float(0, 1)}
    study = Study(space, n_trials=30, db=dashboard_db, name=MARKUP)
    study.tell(study.ask(), error=MARKUP)
    drive(study, lambda x, **_: x)
    drive(Study({"x": Float(0, 1)}, n_trials=3, direction="minimize", db=dashboard_db), lambda x: x)
    report = tmp_path / "report.html"
    assert tuner("report", 1, "--output", report, "--db", dashboard_db).code == 0
    server = processes.serve(dashboard_db, "--workers", 0)
    with open_page(browser, server.url) as page:
        for path in ("/", "/compare?job=1&job=2", "/jobs/1/trials/0", report.as_uri(), "/jobs/1"):
            page.goto(path)
            draw_all(page)
            expect(page.locator("main")).to_contain_text(MARKUP[:30])
            assert page.locator("main img, svg a, a[href='/x']").count() == 0
        expect(page.locator("[data-figure=parameter-0]")).to_contain_text("<b>b</b>")
        assert {*page.faults} <= {report.as_uri()}

        server.kill()
        expect(page.locator("#offline")).to_be_visible()
        study.extend(2)
        drive(study, lambda x, **_: x)
        processes.serve(dashboard_db, "--workers", 0, port=server.port)
        expect(page.locator("#progress")).to_contain_text("32 of 32")
        expect(page.locator("#offline")).to_be_hidden()

        page.goto("/new")
        content = f"y;{MARKUP.replace(chr(34), '')}\n".encode() + b"a;1.234\nb;5.678\na;5.678\n" * 9
        (file := tmp_path / "t.csv").write_bytes(content + b"a;1;2\n")
        page.locator("[name=file]").set_input_files(file)
        press(page, "Upload")
        expect(page.locator(".field .error")).to_contain_text("has 3 cells")
        file.write_bytes(content + b"a;lost\nb;gone\n")
        press(page, "Upload")
        expect(page.locator(".field .error")).to_contain_text("Choose it again")
        page.locator("[name=file]").set_input_files(file)
        page.get_by_text("If the file is ambiguous").click()
        page.locator("[name=missing]").fill("lost\n gone \n")
        press(page, "Upload")
        expect(page.locator(".field .error")).to_contain_text("can be read two ways")
        page.locator("[name=decimal]").select_option("comma")
        press(page, "Upload")
        page.locator("[name=target]").select_option("y")
        expect(page.locator("#checks")).to_contain_text("This is classification")
        page.locator("[name=n_trials]").fill("0")
        page.get_by_role("button", name="Start").click()
        expect(page.locator("[name=n_trials] ~ .error")).to_have_text("Enter at least 1.")
        expect(page.locator("[name=target]")).to_have_value("y")
        assert page.locator("main img").count() == 0


def test_a_training_loops_front_curves_and_notes_show_as_text(browser, dashboard_db, processes):
    def train(x, trial):
        trial.notes[MARKUP] = MARKUP
        yield from ({MARKUP: x - 1 / step, "size": (x - 0.3) ** 2} for step in range(1, 6))

    direction = {MARKUP: "maximize", "size": "minimize"}
    study = Study({"x": Float(0, 1)}, direction=direction, n_trials=9, max_steps=5, db=dashboard_db)
    study.optimize(train, progress=False)
    complete = sum(trial.state == "complete" for trial in study.trials)
    Study({"x": Float(0, 1)}, db=dashboard_db)
    with open_page(browser, processes.serve(dashboard_db, "--workers", 0).url) as page:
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
        edge = study.front[0]
        page.locator("[data-figure=front] .trace").last.locator(".point").first.click(
            force=True, delay=100
        )
        expect(page.locator("h1")).to_have_text(f"Trial {edge.number}")
        draw_all(page)
        expect(page.locator(".plot")).to_have_count(2)
        expect(page.locator("pre")).to_have_text(MARKUP)

        page.goto("/jobs/1")
        study.extend(1)
        study.report(study.ask(), {MARKUP: 0.5, "size": 1})
        page.locator("[data-figure=curves]").scroll_into_view_if_needed()
        expect(page.locator("[data-figure=curves] .legend")).to_contain_text("running")


def test_a_weighted_run_says_so_and_runs_again_without_its_weights(
    browser, dashboard_db, processes
):
    table = as_classes(shop())
    options = {"model": "linear", "n_trials": 1, "seed": 0, "workers": 1}
    tune(table.assign(w=[1, 3] * 200), "y", weight="w", db=dashboard_db, **options)
    url = processes.serve(dashboard_db, "--workers", 0).url
    with open_page(browser, url) as page:
        page.goto("/jobs/1")
        expect(page.locator("#model")).to_contain_text("each row counts by its weight")
        page.locator("[name=threshold]").fill("0.25")
        expect(page.locator("#effect")).to_contain_text("From 0.25 on, rows are labelled")
        page.goto(f"/new/{Client(url).upload(table)['id']}?from_job=1")
        expect(page.get_by_role("alert")).to_contain_text("set “Weight” to “none”")
        page.locator("[name=weight]").select_option(label="none")
        press(page, "Start")
        expect(page.locator("#progress")).to_contain_text("place 1 in the queue")
        expect(page.locator("#figures")).to_be_hidden()
    assert not Client(url).job(2)["weight"]


def test_back_after_logging_out_shows_the_login_in_place_of_every_page(
    playwright, dashboard_db, processes
):
    drive(Study({"x": Float(0, 1)}, n_trials=1, db=dashboard_db), lambda x: x)
    url = processes.serve(dashboard_db, "--workers", 0, env={"TUNER_TOKEN": "sesame"}).url
    paths = ["/api/v1/keys", "/jobs/1/trials/0", "/docs", "/keys"]
    with launch(playwright, keeps_pages=True) as browser, open_page(browser, url) as page:
        page.goto("/")
        log_in(page, "sesame")
        page.get_by_role("button", name="Log out").wait_for()
        for path in paths:
            page.goto(path)
        press(page, "Log out")
        page.wait_for_url(f"{url}/login")
        for path in reversed(paths):
            page.evaluate("history.back()")
            expect(page.locator("[name=then]")).to_have_value(path)

        # A session that ends elsewhere changes no cookie, so the browser cannot know of it.
        admin = Client(url, "sesame")
        page.goto("/keys")
        log_in(page, admin.add_key("ops", "admin")["token"])
        page.get_by_role("link", name="Tables").click()
        page.wait_for_url(f"{url}/datasets")
        admin.revoke_key("ops")
        page.evaluate("history.back()")
        expect(page.locator("[name=then]")).to_have_value("/keys")


def test_a_page_that_is_out_of_date_changes_no_published_name(browser, with_models, processes):
    client = Client(url := processes.serve(with_models, "--workers", 0).url)
    for job in (1, 2, 3):
        client.publish(job, "live")
    with open_page(browser, url) as page:
        page.goto("/models")
        page.evaluate("delete document.querySelector('main').dataset.live")  # as between refreshes
        client.publish(1, "live")
        for button in ("Go back to run 2", "Unpublish"):
            press(page, button)
            refusal = page.locator("form", has_text=button).get_by_role("alert")
            expect(refusal).to_contain_text("now stands for release 4 (run 1)")
        client.rollback("live")
        client.delete(2)
        press(page, "Go back to run 2")
        expect(page.locator("main")).to_contain_text("There is no run 2.")
        with pytest.raises(ConflictError, match=r"would now go back to release 1 \(job 1\)"):
            client.rollback("live", to_release=2)
        assert client.models()[0]["job"] == 3

        def publish_while_it_asks(route):
            listed = route.fetch()
            client.publish(3, "new")
            route.fulfill(response=listed)

        page.goto("/jobs/1")
        page.route("**/questions/publish/*", publish_while_it_asks)
        page.get_by_label("Name to publish under").fill("new")
        press(page, "Publish")
        expect(page.locator("#publish")).to_contain_text("you expected it to be unpublished")
        press(page, "Publish")
        expect(page.locator("#model")).to_contain_text("Published as new")
