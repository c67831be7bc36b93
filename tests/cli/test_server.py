"""The commands give the same through a service as on its database."""

import re
import subprocess
import sys

import pandas as pd
import pytest

from tests.support import PENGUINS
from tests.support.postgres import free_port
from tests.support.processes import Processes, tuner
from tests.support.service import assert_unbroken
from tuner import Client

QUICK = ["--model", "tree", "--seed", 0, "--trials"]


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    """Its address, its database, a member's token, and what `tune` printed."""
    folder = tmp_path_factory.mktemp("service")
    processes, db = Processes(folder), str(folder / "served.db")
    url = processes.serve(db, "--workers", 1).url
    token = tuner("keys", "add", "analyst", "--db", db).stdout.strip()
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TUNER_TOKEN", token)
        tuned = tuner(
            "tune", PENGUINS, "--target", "species", *QUICK, 4, "--name", "first", "--server", url
        )
    yield url, db, token, tuned
    processes.close()


@pytest.fixture
def db(service, monkeypatch, tmp_path):
    url, db, token, _ = service
    monkeypatch.setenv("TUNER_URL", url)
    monkeypatch.setenv("TUNER_TOKEN", token)
    monkeypatch.chdir(tmp_path)
    yield db
    assert not (tmp_path / "tuner.db").exists()


def test_tune_follows_the_job_and_says_how_to_go_on(service, db):
    url, *_, tuned = service
    assert (tuned.code, "first: succeeded; started by analyst" in tuned.stdout) == (0, True)
    assert f"tuner model 1 --output model.joblib --server {url}" in tuned.stderr
    assert_unbroken(db, at_least=4)


@pytest.mark.parametrize(
    "words",
    [
        "jobs --name FIR --started-by analyst --status succeeded",
        "show first",
        "show 1 --json",
        "show 1 --trial 2",
        "show fir",
        "trials 1",
        "code 1",
        "predict 1 {file}",
        "predict 1 {file} --json --missing male",
        "predict 1 {file} --interval 0.9",
    ],
)
def test_a_command_prints_the_same(db, words):
    words = [word.format(file=PENGUINS) for word in words.split()]
    remote, local = tuner(*words), tuner(*words, "--db", db)
    assert remote.stdout or "Error" in remote.stderr
    assert remote == local


def test_listing_jobs_and_calling_a_server_load_no_slow_library(db):
    commands = [
        ["jobs", "--db", db],
        ["predict", "1", str(PENGUINS), "--json"],
        ["tune", str(PENGUINS), "--target", "no such column"],
    ]
    program = f"""
import sys
from tuner.cli.main import main
for sys.argv[1:] in {commands!r}:
    try:
        main()
    except SystemExit as exit:
        print(exit.code, {{"pandas", "sklearn"}} & set(sys.modules), file=sys.stderr)
"""
    printed = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True).stderr
    assert re.findall(r"^\d .*", printed, re.M) == ["0 set()", "0 set()", "1 set()"], printed


def test_a_long_reply_comes_in_parts_with_the_same_lines(service, db, tmp_path):
    pd.concat([pd.read_csv(PENGUINS)] * 60).to_csv(file := tmp_path / "long.csv", index=False)
    remote = tuner("predict", 1, file, "--server", f"{service[0]}/api/v1/")
    assert remote.stdout.count("\n") == 344 * 60 + 1
    assert remote == tuner("predict", 1, file, "--db", db)


@pytest.mark.parametrize("command", ["model", "trials", "report", "code"])
def test_a_command_writes_the_same(db, tmp_path, command):
    assert tuner(command, 1, "--output", "remote").code == 0
    assert tuner(command, 1, "--output", "local", "--db", db).code == 0
    assert (tmp_path / "remote").read_bytes() == (tmp_path / "local").read_bytes()


def test_a_member_renews_publishes_and_tidies_up_without_the_database(db, tmp_path):
    penguins = pd.read_csv(PENGUINS).astype({"year": str, "body_mass_g": str})
    penguins.loc[3, ["year", "body_mass_g"]] = "unknown", "lost"
    penguins.to_csv(file := tmp_path / "messy.csv", index=False)
    messy = ["--missing", "lost", "--drop", "year"]
    assert "Did you mean" in tuner("tune", file, "--target", "sx", *messy).stderr
    old = tuner("tune", file, "--target", "sex", *messy, *QUICK, 2, "--no-wait", "--json").json[
        "id"
    ]
    assert tuner("resume", old, "--trials", 3, "--json").json["trials_done"] == 3
    new = tuner("tune", file, "--from", old, "--drop", "year", "--trials", 1, "--json").json
    assert (new["from_job"], new["status"]) == (old, "succeeded")
    for job in (1, new["id"]):
        assert tuner("publish", job, "live").code == 0
    predicted = tuner("predict", "live", PENGUINS, "--published", "--json").json
    assert sorted(predicted["classes"]) == ["female", "male"]
    assert "is published" in tuner("delete", new["id"]).stderr
    assert tuner("rollback", "live", "--json").json["job"] == 1
    assert re.search(r"withdrawn.*\n.*current", tuner("models").stdout)
    assert tuner("predict", "live", PENGUINS, "--published") == tuner(
        "predict", "live", PENGUINS, "--published", "--db", db
    )
    assert tuner("model", 1, "--format", "mlflow", "--output", "served").code == 0
    assert (tmp_path / "served" / "MLmodel").is_file()
    for words in (["unpublish", "live"], ["delete", old], ["delete", new["id"]]):
        assert tuner(*words).code == 0
    assert [table["name"] for table in Client().datasets()] == ["penguins.csv"]


def test_what_cannot_work_with_a_service_is_said_at_once(db, monkeypatch):
    for words, message in [
        (["keys", "list"], "Only an admin"),
        (["tune", PENGUINS, "--target", "sex", "--workers", 2], "its own workers"),
        (["tune", PENGUINS, "--target", "sex", "--no-wait", "--db", db], "needs a --server"),
        (["jobs", "--db", db, "--server", "http://127.0.0.1"], "either --db or --server"),
        (["jobs", "--server", "127.0.0.1:8000"], "http://HOST:PORT"),
        (["jobs", "--server", f"http://127.0.0.1:{free_port()}"], "at http://127.0.0.1:"),
        (["predict", "live", PENGUINS], "add --published"),
        (["predict", 1, PENGUINS, "--output", "p.parquet"], "name it p.csv"),
    ]:
        refused = tuner(*words)
        assert (refused.code, message in refused.stderr) == (1, True), refused.stderr
    monkeypatch.setenv("TUNER_TOKEN", "wrong")
    assert "This token is wrong" in tuner("jobs").stderr
