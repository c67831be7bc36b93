"""The manual's examples run and print what it shows, its lists are complete, and its links work."""

import doctest
import inspect
import os
import re
import runpy
import shutil
import subprocess
import sys
from pathlib import Path
from typing import get_args

import pytest
import typer

from tests.support import ROOT
from tuner import SwarmSettings
from tuner.api.app import create_app
from tuner.cli.main import app_for
from tuner.engine.plan import StopReason
from tuner.jobs.limits import Limits
from tuner.models.families import FAMILY_NAMES, GLM
from tuner.store.database import Database

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]
DECIMAL = r"[-+]?\d+\.\d+|\d+(?=%)"


def blocks(text, language):
    return "\n".join(re.findall(rf"^```{language}\n(.*?)^```", text, re.MULTILINE | re.DOTALL))


def matches(shown, printed):
    """Tell whether a line of the manual stands for a line that was printed.

    In the manual, "..." stands for any text. Other library versions may change the last digits, so
    a decimal may be off by 0.005 and a percentage by 2.
    """
    shown, printed = " ".join(shown.split()), " ".join(printed.split())
    pieces = [map(re.escape, re.split(DECIMAL, part)) for part in shown.split("...")]
    found = re.fullmatch(".*".join(f"({DECIMAL})".join(each) for each in pieces), printed)
    return bool(found) and all(
        float(actual) == pytest.approx(float(expected), abs=0.005 if "." in expected else 2)
        for expected, actual in zip(re.findall(DECIMAL, shown), found.groups(), strict=True)
    )


def lines_not_printed(shown, printed):
    """Return the lines that are shown but were not printed, or not in that order."""
    remaining = iter(printed.splitlines())
    lines = [line for line in shown.splitlines() if line.strip(". ")]
    return [line for line in lines if not any(matches(line, each) for each in remaining)]


@pytest.mark.parametrize(
    ("shown", "is_match"),
    [
        ("tuned 0.92 (+0.015, 17% less) on 66 rows", True),
        ("tuned 0.9242 ... rows", True),
        ("tuned 0.9 (+0.0152, 17% less) on 66 rows", False),
        ("tuned 0.9242 (+0.0152, 27% less) on 66 rows", False),
        ("tuned 0.9242 (+0.0152, 17% less) on 67 rows", False),
        ("tuned 0.9242 (+0.0152, 17% more) on 66 rows", False),
        ("tuned 0.9242", False),
    ],
)
def test_a_shown_line_may_differ_only_in_its_last_digits(shown, is_match):
    assert matches(shown, "  tuned    0.9242  (+0.0152, 18% less) on 66 rows") == is_match


@pytest.mark.parametrize(
    "page", [p for p in PAGES if re.search("```(sh|python)", p.read_text())], ids=lambda p: p.name
)
def test_a_pages_examples_print_what_it_shows(page, tmp_path, processes, monkeypatch, capsys):
    text = page.read_text()
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    if "http://127.0.0.1:8000" in blocks(text, "sh"):
        text = text.replace(
            "http://127.0.0.1:8000", processes.serve("served.db", "--workers", 1).url
        )
    shell = subprocess.run(
        ["bash", "-euo", "pipefail", "-c", blocks(text, "sh")],
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    assert shell.returncode == 0, shell.stdout
    exec(blocks(text, "python"), {"__name__": "__main__"})
    printed = shell.stdout + capsys.readouterr().out
    assert not lines_not_printed(blocks(text, "text"), printed), printed


def test_the_readme_shows_a_command_and_an_output_that_the_tutorial_checks():
    session = blocks((ROOT / "README.md").read_text(), "console")
    command, output = re.search(r"^\$ (tuner tune .*)\n([^$]+)", session, re.MULTILINE).groups()
    tutorial = (ROOT / "docs" / "tutorial.md").read_text()
    assert command in blocks(tutorial, "sh").splitlines()
    assert output.strip(".\n") in blocks(tutorial, "text")


def listed(page, heading):
    """Return what is in backquotes in the first column of the tables that have this heading."""
    text = (ROOT / "docs" / page).read_text()
    tables = re.findall(rf"^\| {re.escape(heading)} \|.*\n((?:\|.*\n)+)", text, re.MULTILINE)
    cells = [row.split("|")[1] for table in tables for row in table.splitlines()]
    return {name for cell in cells for name in re.findall(r"`(.+?)`", cell)}


def options_in(names):
    return {name.split()[0] for name in names if name.startswith("--")}


def test_the_manual_lists_every_family_stop_reason_and_setting_of_the_swarm():
    assert listed("models.md", "Name") == {*FAMILY_NAMES, GLM}
    assert listed("python.md", "`stop_reason`") == set(get_args(StopReason))
    assert listed("swarm.md", "Setting") == set(inspect.signature(SwarmSettings).parameters)


def codes_in_the_source(kind, *places):
    """Return the codes in the modules that make this kind of object.

    Each place is a pattern for the text that comes directly before a quoted code.
    """
    sources = [path.read_text() for path in ROOT.glob("tuner/**/*.py")]
    makers = "\n".join(source for source in sources if f"{kind}(" in source)
    return {code for place in places for code in re.findall(rf'{place}\s*"(\w+)"', makers)}


def test_the_manual_lists_every_code_of_a_warning_and_of_a_diagnosis():
    places = r"\bcode ?=", r"\bcode = .* else", r"messages\[", r"_Unusable\("
    assert listed("warnings.md", "Code") == codes_in_the_source("JobWarning", *places)
    assert listed("swarm.md", "Code") == codes_in_the_source("Finding", r"Finding\(")


def test_the_manual_gives_every_limit_with_its_default():
    page = (ROOT / "docs" / "operating.md").read_text()
    given = dict(re.findall(r"^\| `TUNER_MAX_(\w+)` \| (\S+) \|", page, re.MULTILINE))
    fields = Limits.model_fields
    assert given == {name.upper(): f"{field.default:,}" for name, field in fields.items()}


def test_the_manual_lists_every_rest_call(sqlite):
    def without_names(call):
        return re.sub(r"\{\w+\}", "{}", call)

    paths = create_app(Database(sqlite)).openapi()["paths"]
    calls = {
        without_names(f"{method.upper()} {path.removeprefix('/api/v1')}")
        for path, methods in paths.items()
        for method in methods
        if path.startswith("/api/v1")
    }
    assert set(map(without_names, listed("rest.md", "Call"))) == calls


def test_the_manual_lists_every_command():
    commands = {name.split()[0] for name in listed("command-line.md", "Command")}
    assert commands == set(typer.main.get_command(app_for()).commands)


@pytest.mark.parametrize(("command", "page"), [("tune", "command-line.md"), ("run", "run.md")])
def test_the_manual_lists_every_option_of_a_command(command, page):
    parameters = typer.main.get_command(app_for()).commands[command].params
    options = options_in((each.secondary_opts or each.opts)[0] for each in parameters)
    if command == "tune":  # those for reading a file have their own page
        options -= set(re.findall(r"`(--[\w-]+)", (ROOT / "docs" / "tables.md").read_text()))
    assert options_in(listed(page, "Option")) == options


def test_the_reference_is_what_the_docstrings_say_and_its_examples_run(
    tmp_path, processes, monkeypatch
):
    page = (ROOT / "docs" / "reference.md").read_text()
    made = runpy.run_path(str(ROOT / "docs" / "make_reference.py"))["page"]()
    assert page == made, "Run docs/make_reference.py."
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    url = processes.serve("served.db", "--workers", 1).url
    examples = blocks(page, "pycon").replace("http://127.0.0.1:8000", url)
    test = doctest.DocTestParser().get_doctest(examples, {}, "reference", None, 0)
    failed, attempted = doctest.DocTestRunner().run(test)
    assert (failed, attempted) == (0, page.count("\n>>> "))


@pytest.mark.parametrize(
    ("name", "figure", "low", "high"),
    [
        ("conditional_pipeline", r"accuracy (\S+)", 0.96, 1),
        ("forest_beside_peers", r"swarm: R² (\S+)", 0.42, 1),
        ("lightgbm_rounds", r"error (\S+) with [1-9]", 1, 1.7),  # its noise alone gives 1
        ("network_weights", r"rows (\S+)%", 93, 100),
        ("spring_design", r"weight (\S+)", 0.01266, 0.0135),  # the lightest known weighs 0.012665
        ("tune_the_swarm", r"best: (\S+)", -9, 0),
    ],
)
def test_an_example_reaches_a_good_result(name, figure, low, high, capsys):
    runpy.run_path(str(ROOT / "examples" / f"{name}.py"))
    assert low <= float(re.search(figure, capsys.readouterr().out)[1]) <= high


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_a_file_and_a_heading(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        file = page.parent / target if target else page
        assert file.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", file.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]
