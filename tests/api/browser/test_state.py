"""A page never shows one thing while another is true, whatever Back or the service has done.

The tests share one service, and each makes the runs that it changes.
"""

import math
import re

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect

from tests.support import PENGUINS, drive
from tests.support.browser import (
    IS_FIREFOX,
    choose,
    downloaded,
    draw_all,
    launch,
    open_page,
    press,
    retype,
)
from tests.support.processes import Processes
from tuner import Client, Float, Study, tune
from tuner.store.database import Database
from tuner.store.jobs import locked_job

QUICK = {"model": "linear", "n_trials": 2, "folds": 2, "seed": 0}
HERE = {"workers": 1, "progress": False}
LINE = {"x": Float(0, 1)}


@pytest.fixture(scope="module")
def database(new_dashboard_db):
    return new_dashboard_db()


@pytest.fixture(scope="module")
def url(database, tmp_path_factory):
    processes = Processes(tmp_path_factory.mktemp("service"))
    yield processes.serve(database, "--workers", 1).url
    processes.close()


@pytest.fixture(scope="module")
def client(url):
    return Client(url)


@pytest.fixture(scope="module")
def browser(playwright):
    with launch(playwright, keeps_pages=True) as launched:
        yield launched


@pytest.fixture
def page(browser, url):
    with open_page(browser, url) as opened:
        yield opened
        # The browser logs a refusal or a lost connection as an error, and those are meant.
        assert [fault for fault in opened.faults if "Failed to load" not in fault] == []


def finished(client, database, target, **options):
    tune(PENGUINS, target, db=database, **QUICK | HERE | options)
    return client.jobs()[0]["id"]


@pytest.fixture(scope="module")
def sexes(client, database):
    return finished(client, database, "sex")


@pytest.fixture(scope="module")
def masses(client, database):
    return finished(client, database, "body_mass_g")


def go_back(page, path):
    page.evaluate("history.back()")
    expect(page).to_have_url(re.compile(f"{re.escape(path)}$"))


def field(page, name):
    return page.locator(f"#settings [name={name}]")


def start(page, client):
    press(page, "Start")
    expect(page.locator("#progress")).to_be_visible()
    return client.job(int(page.url.rpartition("/")[2]))


def test_back_and_reload_keep_the_threshold_and_all_that_follows_from_it(page, client, sexes):
    page.goto(f"/jobs/{sexes}")
    page.locator("#threshold").fill("0.99")
    page.get_by_label("Score by", exact=True).select_option("species")
    page.get_by_role("link", name="Tables").click()
    expect(page.locator("h1")).to_have_text("Tables")
    for come_again in (lambda: go_back(page, f"/jobs/{sexes}"), page.reload):
        come_again()
        expect(page.locator("#effect")).to_contain_text("From 0.99 on")
        expect(page.locator("#threshold")).to_have_value("0.99")
        expect(page.locator("[name=threshold]")).to_have_value("0.99")
        expect(page.locator("#slices tbody td:first-child")).to_have_text(
            ["Adelie", "Chinstrap", "Gentoo"]
        )
    page.get_by_role("spinbutton", name="body_mass_g").fill("5200")
    press(page, "Predict this row")
    expect(page.locator("#row .answer")).to_contain_text("from 0.99 on")
    page.locator("#threshold").fill("0.5")
    expect(page.locator("#row .answer")).to_be_empty()


def test_a_runs_page_gives_the_held_out_rows_and_one_rows_interval_and_reasons(
    page, client, masses
):
    page.goto(f"/jobs/{masses}")
    expect(page.locator("#result h2").first).to_have_text("The model is linear")
    held_out = pd.read_csv(downloaded(page, "Download the held-out rows"))
    assert len(held_out) == client.job(masses)["verdict"]["rows"]
    row = pd.read_csv(PENGUINS).drop(columns="body_mass_g")[:1]
    for name, value in row.iloc[0].items():
        page.locator(f"[data-column={name}]").fill(str(value))
    press(page, "Predict this row")
    told = client.predict(masses, row, interval=0.9)
    ends = f"{told['low'][0]:.0f} to {told['high'][0]:.0f}"
    expect(page.locator("#row strong")).to_have_text([f"{told['predictions'][0]:.0f}", ends])
    shares = page.locator("#row tbody .number").all_text_contents()
    assert sum(map(float, shares)) == pytest.approx(told["predictions"][0], abs=3)
    page.locator("[data-column=sex]").fill("female")
    expect(page.locator("#row .answer")).to_be_empty()


def test_the_runs_keep_their_order_agree_with_their_filter_and_forget_a_deleted_tick(
    page, client, database
):
    ids = [Study(LINE, db=database, name=f"order {name}").id for name in ("Ärzte", "Zürich", "Bo")]
    names = page.locator(".runs .long > a")
    page.goto("/")
    page.get_by_role("link", name="Name").click()
    expect(page).to_have_url(re.compile("sort=name"))
    page.get_by_role("searchbox").fill("order")
    press(page, "Search")
    expect(names).to_have_text(["order Ärzte", "order Bo", "order Zürich"])
    before = page.url
    page.get_by_label("Status").select_option("failed")
    expect(page.locator("#list")).to_contain_text("No run matches")
    go_back(page, before)
    expect(names).to_have_count(3)
    expect(page.get_by_label("Status")).to_have_value("")
    for job in ids:
        page.get_by_label(f"Select run {job}", exact=True).check()
    client.delete(ids[0])
    expect(page.locator("#compare")).to_have_text("Compare selected (2)")
    expect(names).to_have_text(["order Bo", "order Zürich"])
    expect(page.locator(".runs :checked")).to_have_count(2)


def test_new_run_shows_the_checks_of_its_fields_as_they_are_now(page, client):
    table = pd.read_csv(PENGUINS).dropna()
    table = table.assign(id=range(len(table)), years=1 + table["year"] % 3)
    page.goto(f"/new/{client.upload(table)['id']}")
    identifier, checks = page.get_by_label("Use id", exact=True), page.locator("#checks")
    field(page, "n_trials").fill("0")
    field(page, "target").select_option("body_mass_g")
    expect(page.locator("[name=n_trials] ~ .error")).to_have_text("Enter at least 1.")
    expect(identifier).to_be_checked(indeterminate=True)
    retype(field(page, "n_trials"), "")
    expect(checks).to_contain_text("This is regression")
    expect(identifier).not_to_be_checked()

    page.route("**/checks", lambda route: route.abort())
    field(page, "time_budget").fill("3")
    runs = len(client.jobs())
    press(page, "Start")
    expect(page.locator("#settings [role=alert]")).to_contain_text("cannot be reached")
    expect(identifier).to_be_checked(indeterminate=True)
    assert len(client.jobs()) == runs
    page.unroute("**/checks")
    expect(checks).to_contain_text("It runs trials for at most 3 s.")
    expect(field(page, "n_trials")).to_have_attribute("placeholder", "as the time allows")

    page.get_by_text("More settings").click()
    field(page, "metric").select_option("tweedie")
    retype(page.locator("#parameter"), "1.2")
    field(page, "exposure").select_option("years")
    field(page, "model").select_option("boosting")
    field(page, "name").fill("   ")
    page.get_by_label("As flipper_length_mm rises").select_option("increasing")
    page.get_by_label("Use island").uncheck()
    choose(page, table[:60].to_csv(index=False).encode(), "#settings [type=file]")
    expect(checks).to_contain_text("The verdict is on the test file.")
    page.reload()
    expect(checks).to_contain_text("scored by tweedie:1.2")
    expect(page.get_by_label("Use island")).not_to_be_checked()
    plan = checks.text_content()
    job = start(page, client)
    client.delete(job["id"])
    assert f"on {job['validation']}." in plan
    assert (job["metric"], job["exposure"], job["time_budget"]) == ("tweedie:1.2", "years", 3)
    assert (job["increasing"], job["name"]) == (["flipper_length_mm"], "frame: body_mass_g")
    assert job["test_dataset"]
    assert not {"id", "island"} & {*job["features"]}


def test_a_table_is_read_again_and_tuned_by_costs_with_an_estimator_by_name(
    page, client, database, tmp_path
):
    table = pd.read_csv(PENGUINS).dropna()
    table["batch"] = [f"{number % 7:03}" for number in range(len(table))]
    table.to_csv(file := tmp_path / "batches.csv", index=False)
    page.goto(f"/new/{client.upload(file)['id']}")
    field(page, "target").select_option("sex")
    field(page, "n_trials").fill("1")
    expect(page.locator("main")).to_contain_text("name it with “Number”")
    page.locator("#reading [name=number]").fill("batch")
    press(page, "Read it again")
    expect(page.locator("h1 + p")).to_contain_text("number: batch")
    expect(page.locator("#checks")).to_contain_text("up to 1 trial.")

    page.get_by_text("More settings").click()
    field(page, "metric").select_option("cost")
    retype(page.get_by_label("female taken for male"), "9")
    field(page, "model").select_option("another, by name")
    page.locator("#estimator").fill("GaussianNb")
    expect(page.locator("#estimator ~ .error")).to_contain_text("Did you mean 'GaussianNB'?")
    page.locator("#estimator").fill("GaussianNB")
    page.locator("#space").fill("{")
    expect(page.locator("#space ~ .error")).to_have_text("This is not valid JSON.")
    page.locator("#space").fill('{"var_smoothing": {"type": "float", "low": 0.01, "high": 0.1}}')
    page.reload()
    expect(page.get_by_label("female taken for male")).to_have_value("9")
    job = start(page, client)
    with locked_job(Database(database), job["id"]) as locked:
        settings = locked.job.settings
    assert (job["model"], settings["kinds"]["batch"]) == ("GaussianNB", "number")
    assert settings["costs"] == {"female": {"male": 9}, "male": {"female": 1}}
    page.goto("/datasets?q=batches")
    expect(page.locator(".runs tbody tr")).to_contain_text(["number: batch", "batches.csv"])


def test_a_published_run_that_gets_more_trials_offers_to_publish_again(
    page, client, database, masses
):
    job = finished(client, database, "species", verdict=False)
    client.publish(job, "species")
    page.goto(f"/jobs/{job}")
    retype(page.get_by_label("Trials to add"), "1")
    press(page, "Add trials")
    expect(page.locator("#model")).to_contain_text("species still has this run's earlier model")
    press(page, "Publish again")
    expect(page.locator("#model")).to_contain_text("Published as species")

    page.goto(f"/jobs/{masses}")
    page.get_by_label("Name to publish under").fill("Species")
    press(page, "Publish")
    expect(page.locator("#model")).to_contain_text("Published as species")
    assert "predictions of “body_mass_g” in place of “species”" in page.questions[-1]
    page.goto(f"/jobs/{job}")
    press(page, "Delete")
    expect(page.locator("h1")).to_have_text("Runs")
    assert "published as “species”. You could never go back" in page.questions[-1]
    page.goto("/models")
    client.unpublish("species")
    expect(page.locator("main")).to_contain_text("Nothing is published yet")


def test_a_run_whose_space_is_gone_goes_on_as_a_new_run(page, client, database):
    rounds = {"rounds": {"type": "int", "low": 3, "high": 9}}
    job = finished(client, database, "sex", model="boosting", space=rounds, verdict=False)
    with locked_job(Database(database), job) as locked:
        space = rounds | {"tol": {"type": "float", "low": 0.001, "high": 0.1}}
        locked.update({"settings": locked.job.settings | {"space": space}})
    page.goto(f"/jobs/{job}")
    retype(page.get_by_label("Trials to add"), "1")
    press(page, "Add trials")
    expect(page).to_have_url(re.compile(f"/jobs/{job + 1}$"))
    expect(page.locator("#result")).to_contain_text(f"This run goes on from run {job}, whose")
    expect(page.locator("#progress")).to_contain_text("1 of 1 trial")


def point_at(page, name, x, y):
    """Move the mouse to a place in a figure's own units."""
    plot = page.locator(f"[data-figure={name}]")
    draw_all(page)
    plot.scroll_into_view_if_needed()
    place = plot.evaluate(
        """(plot, [x, y]) => {
            const { left, top } = plot.querySelector(".nsewdrag").getBoundingClientRect();
            return [left + plot._fullLayout.xaxis.d2p(x), top + plot._fullLayout.yaxis.d2p(y)];
        }""",
        [x, y],
    )
    page.mouse.move(*np.round(place))
    return plot


def test_a_click_opens_the_trial_that_is_under_it(page, database):
    study = Study(LINE, n_trials=3, max_steps=3, db=database)
    for curve in ([0.1, 0.2, 0.3], [0.5, 0.7, 0.9], [0.5, 0.7, 0.6]):
        trial = study.ask()
        for score in curve:
            study.report(trial, score)
        study.tell(trial, curve[-1])
    between_steps, overlapping, record = (
        ("curves", 1.5, 0.15),
        ("curves", 1.5, 0.6),
        ("history", 2, 0.9),
    )
    for place, number in [(between_steps, 0), (overlapping, 1), (record, 1)]:
        page.goto(f"/jobs/{study.id}")
        expect(point_at(page, *place).locator(".hovertext")).to_contain_text(f"trial {number}")
        page.mouse.down()
        page.mouse.up()
        expect(page.locator("h1")).to_have_text(f"Trial {number}")


def test_a_study_shows_its_failures_cause_and_figures_only_once_it_has_a_score(page, database):
    study = Study(LINE, n_trials=3, direction="minimize", db=database)
    for error in ("out of memory", "no such file", "no such file"):
        study.tell(study.ask(), error=error)
    page.goto(f"/jobs/{study.id}")
    expect(page.get_by_role("alert")).to_contain_text("cause, in 2 of 3: no such file")
    expect(page.locator(".plot:visible")).to_have_count(0)
    page.get_by_role("link", name="Score").click()
    study.extend(4)
    drive(study, lambda x: math.sqrt(x))
    expect(page.locator("#trials tbody tr")).to_have_count(7)
    expect(page.locator("#trials tbody a").first).to_have_text(str(study.best.number))
    expect(page.locator("#figures")).to_be_visible()
    expect(page.get_by_role("alert")).to_have_count(0)


def test_try_it_out_works_with_only_a_file(page, masses):
    page.goto("/docs")
    expect(page.get_by_role("link", name="Runs", exact=True)).to_be_visible()
    for path, status in [("/datasets", "201"), ("/jobs/{job}/predict", "200")]:
        call = page.locator(f".opblock-post:has([data-path='/api/v1{path}'])")
        call.locator(".opblock-summary-control").click()
        press(call, "Try it out")
        call.locator("[type=file]").set_input_files(PENGUINS)
        if "{job}" in path:
            call.get_by_placeholder("job").click()
            page.keyboard.type(f"{masses}\n")  # without Enter, Swagger UI takes it after a pause
        press(call, "Execute")
        expect(call.locator(".live-responses-table tbody .response-col_status")).to_have_text(
            status
        )


@pytest.mark.skipif(IS_FIREFOX, reason="Playwright cannot set the colour scheme in Firefox")
def test_the_api_page_follows_the_systems_colours(page):
    page.emulate_media(color_scheme="dark")
    page.goto("/docs")
    expect(page.locator("html.dark-mode #api .info")).to_be_visible()
    page.emulate_media(color_scheme="light")
    expect(page.locator("html.dark-mode")).to_have_count(0)


def test_nothing_is_cut_off_on_a_small_phone(page, client, sexes, masses):
    page.set_viewport_size({"width": 320, "height": 640})
    new_run, compare = f"/new/{client.job(sexes)['dataset']}", f"/compare?job={sexes}&job={masses}"
    for path in ("/", new_run, "/datasets", compare):
        page.goto(path)
        overflow = "(each) => each.scrollWidth - each.clientWidth"
        assert [page.locator(part).evaluate(overflow) for part in ("html", ".scroll:visible")] == [
            0,
            0,
        ]
