"""The manual's examples run, and its links lead somewhere."""

import doctest
import os
import re
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support import ROOT

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(text, language):
    return "\n".join(re.findall(rf"^```{language}\n(.*?)^```", text, re.MULTILINE | re.DOTALL))


@pytest.mark.parametrize(
    "page", [p for p in PAGES if re.search("```(sh|python)", p.read_text())], ids=lambda p: p.name
)
def test_a_pages_examples_run(page, tmp_path, processes, monkeypatch):
    text = page.read_text()
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    if "http://127.0.0.1:8000" in blocks(text, "sh"):
        text = text.replace(
            "http://127.0.0.1:8000", processes.serve("served.db", "--workers", 1).url
        )
    shell = subprocess.run(
        ["bash", "-euo", "pipefail", "-c", blocks(text, "sh")], capture_output=True, text=True
    )
    assert shell.returncode == 0, shell.stderr
    exec(blocks(text, "python"), {"__name__": "__main__"})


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
