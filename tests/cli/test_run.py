"""`tuner run`, on real commands."""

import json
import re
import signal
import sys
import threading
from unittest import mock

import httpx
import psutil
import pytest

from tests.support import ROOT, wait_for
from tests.support.clock import HOUR, age_leases
from tests.support.processes import have_ended, tuner
from tuner import Client, Study
from tuner.store.database import Database
from tuner.store.jobs import cancel_job

X = json.dumps({"x": {"type": "float", "low": 0, "high": 1}})
DESCENT = ["sh", ROOT / "examples" / "descent.sh", "{rate}", "{momentum}"]
VALLEY = ["--space", ROOT / "examples" / "descent.json", "--minimize", "loss", "--max-steps", 40]


@pytest.fixture
def run(sqlite):
    def run(script, *options, space=X):
        given = ["--space", space, "--maximize", "score", "--db", sqlite, "--name", "it", *options]
        with mock.patch("signal.signal"):  # the handlers would outlive the test
            result = tuner("run", *given, "--", *script)
        return result, Study.load(sqlite, "it").trials

    return run


def shell(text):
    return ["sh", "-c", text, "sh", "{x}"]


def test_a_script_is_tuned_and_pruned(sqlite):
    with mock.patch("signal.signal"):
        job = tuner(
            "run", *VALLEY, "--trials", 30, "--seed", 0, "--db", sqlite, "--json", *DESCENT
        ).json
    assert (job["status"], job["metric"], job["trials_done"]) == ("succeeded", "loss", 30)
    assert job["best"]["score"] < Study.load(sqlite, 1).trials[0].score / 100
    assert len(job["best"]["curve"]) == 40
    assert "pruned" in tuner("trials", 1, "--db", sqlite).stdout
    shown = tuner("show", 1, "--trial", job["best"]["number"], "--db", sqlite).stdout
    assert "step 40 loss=" in shown


@pytest.mark.parametrize(
    ("text", "error"),
    [
        (
            "echo score=1; echo no GPU >&2; exit 3",
            "The command ended with exit code 3. It said: no GPU",
        ),
        ("echo score=1; kill -SEGV $$", "The command ended with SIGSEGV."),
        ("echo accuracy=1; echo score=1 >&2", "or went to stderr: score=1"),
        ("echo score=nan", "The score was nan."),
    ],
)
def test_a_failure_has_its_reason_and_its_output(run, text, error):
    result, [trial] = run(shell(text), "--trials", 1)
    assert result.code == 1
    assert error in trial.error
    assert error in result.stderr
    assert "score=" in trial.notes["output"]


def test_only_the_end_of_long_or_odd_output_is_kept(run):
    odd = r"head -c 3000000 /dev/zero; printf '\n\377 score=9\r\033[1mscore=%s\033[0m' $1"
    _, [trial] = run(shell(odd), "--trials", 1)
    assert (trial.score, trial.curve) == (0.5, {1: 0.5})
    assert trial.notes["output"].endswith("\nscore=0.5")
    assert len(trial.notes["output"]) < 40_000


def test_a_pruned_command_is_stopped_with_its_children_although_it_never_flushes(run, tmp_path):
    program = f"""
import os, subprocess, sys, time
is_first = os.environ["TUNER_TRIAL"] == "0"
if not is_first:
    children = [subprocess.Popen(["sleep", "600"], start_new_session=own) for own in (True, False)]
    with open({str(tmp_path / "pids")!r}, "w") as file:
        print(os.getpid(), *(child.pid for child in children), file=file)
for step in range(1, 11):
    print("score=%f" % (is_first - 1 / step**3))
time.sleep(0 if is_first else 600)
"""
    with mock.patch.dict("os.environ", {"PYTHONUNBUFFERED": ""}):
        _, trials = run([sys.executable, "-c", program, "{x}"], "--trials", 2, "--max-steps", 10)
    assert [trial.status for trial in trials] == ["complete", "pruned"]
    assert have_ended(tmp_path) == 3


def test_a_command_that_ignores_the_time_limit_is_killed(run, tmp_path, clock):
    deaf = f"trap '' TERM; echo begun; sleep 600 & echo $$ $! > {tmp_path}/pids; wait"
    clock.skip_when((tmp_path / "pids").exists, HOUR)
    _, [trial] = run(shell(deaf), "--trials", 1, "--trial-timeout", HOUR)
    assert trial.error == "It was stopped at its time limit of 3600 s."
    assert (trial.notes["output"], have_ended(tmp_path)) == ("begun", 2)


@pytest.mark.parametrize(("lines", "score"), [("1 2 3", 3), ("1 2 3 8 9", 9), ("$(seq 1000)", 3)])
def test_a_few_lines_may_follow_the_last_step(run, lines, score):
    result, [trial] = run(
        shell(f"for n in {lines}; do echo score=$n; done"), "--trials", 1, "--max-steps", 3
    )
    assert (trial.score, trial.curve) == (score, {1: 1, 2: 2, 3: 3})
    assert ("was stopped" in result.stderr) == ("seq" in lines)


def test_two_objectives_and_no_shell(run, tmp_path):
    hostile = f"$(touch {tmp_path}/ran); `touch {tmp_path}/ran`"
    space = json.dumps(json.loads(X) | {"word": {"type": "categorical", "choices": [hostile]}})
    command = ["echo", "score={x}", "size={x}", "{word}"]
    result, trials = run(command, "--trials", 4, "--minimize", "size", space=space)
    assert all(
        trial.scores == dict.fromkeys(["score", "size"], trial.params["x"]) for trial in trials
    )
    assert "The front" in result.stdout
    assert hostile in trials[0].notes["output"]
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("--maximize a -- echo {y}", "Unknown parameter in the command, 'y'"),
        ("--maximize a -- no-such-program {x}", "Cannot run 'no-such-program'"),
        ("--maximize a -- echo {x:d}", "cannot take 0.5"),
        ("-- echo {x}", "--maximize or --minimize"),
        ("--maximize a --minimize a -- echo {x}", "only once"),
    ],
)
def test_a_bad_command_stores_nothing(words, message, tmp_path):
    result = tuner("run", "--space", X, "--db", tmp_path / "new.db", *words.split())
    assert (result.code, message in result.stderr) == (1, True), result.stderr
    assert not (tmp_path / "new.db").exists()


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGHUP, signal.SIGKILL])
def test_a_signal_stops_the_commands_and_the_study_goes_on_later(
    ending, run, sqlite, processes, tmp_path
):
    escapes = f"(env -i setsid sleep 600 & echo $$ $! >> {tmp_path}/pids)"
    hangs = f"[ $TUNER_TRIAL -lt 2 ] || {{ {escapes}; sleep 600; }}; echo score=$1"
    options = ["--space", X, "--maximize", "score", "--db", sqlite, "--name", "it", "--trials", 5]
    (tmp_path / "pids").touch()
    process = processes.forked("run", *options, "--workers", 2, "--", *shell(hangs))
    wait_for(lambda: len((tmp_path / "pids").read_text().split()) == 4)
    psutil.Process(process.pid).send_signal(ending)
    if ending == signal.SIGKILL:
        process.wait()
        wait_for(lambda: have_ended(tmp_path) == 4)
    else:
        assert (process.wait(), have_ended(tmp_path)) == (130, 4)
        assert "--name it" in process.output()
    _, trials = run(["echo", "score={x}"])
    assert [trial.status for trial in trials] == ["complete"] * 5


def test_machines_share_a_study_and_the_service_never_hears_of_the_command(processes, tmp_path):
    url = processes.serve("served.db", "--workers", 0).url
    meets = "touch $PPID.here; until [ $(ls *.here | wc -l) = 2 ]; do sleep 0.1; done"
    command = shell(f"{meets}; echo machine $PPID score=$1 # private")
    words = [
        "run",
        "--space",
        X,
        "--maximize",
        "score",
        "--trials",
        8,
        "--server",
        url,
        "--",
        *command,
    ]
    machines = [processes.forked(*words) for _ in range(2)]
    assert [machine.wait() for machine in machines] == [0, 0], machines[0].output()
    with Client(url) as client:
        [job] = client.jobs()
        outputs = [trial["notes"]["output"] for trial in client.trials(job["id"])]
    assert (job["status"], len(outputs)) == ("succeeded", 8)
    assert len({output.split()[1] for output in outputs}) == 2
    assert not any(b"private" in file.read_bytes() for file in tmp_path.glob("served.db*"))
    asked = httpx.post(f"{url}/api/v1/jobs", json={"space": json.loads(X), "command": ["ls"]})
    assert asked.status_code == 422


def test_a_run_takes_over_the_trial_of_a_machine_that_has_died(processes, monkeypatch):
    url = processes.serve("served.db", "--workers", 0).url
    options = {"direction": {"score": "maximize"}, "n_trials": 3, "name": "it", "lease_seconds": 1}
    with Client(url) as dying:
        dying.study(json.loads(X), **options).ask()
    monkeypatch.setattr("signal.signal", lambda *_: None)
    words = ["--space", X, "--maximize", "score", "--name", "it", "--server", url, "--json"]
    assert tuner("run", *words, "echo", "score={x}").json["trials_done"] == 3
    words = ["--space", X.replace("1", "0"), "--maximize", "score", "--server", url]
    assert "it runs until Ctrl-C" in tuner("run", *words, "echo", "score={x}").stderr


@pytest.mark.parametrize("ending", ["echo score=1", "exit 1", "kill -KILL $$", "sleep 600"])
def test_children_that_left_the_session_end_with_their_trial(run, tmp_path, clock, ending):
    daemon = f"env -i setsid sh -c 'echo $$ > {tmp_path}/pids; exec sleep 600' >/dev/null 2>&1"
    has_left = f"until [ -s {tmp_path}/pids ]; do sleep 0.01; done"
    if "sleep" in ending:
        pids = tmp_path / "pids"
        clock.skip_when(lambda: pids.exists() and pids.read_text(), HOUR)
    run(shell(f"({daemon} &); {has_left}; {ending}"), "--trials", 1, "--trial-timeout", HOUR)
    assert have_ended(tmp_path) == 1


def test_the_end_of_one_trial_spares_the_children_of_another(run, tmp_path):
    text = f"""cd {tmp_path}; touch began$TUNER_TRIAL
        [ $TUNER_TRIAL = 0 ] || {{ until [ -e pids ]; do sleep 0.01; done; echo score=1; exit; }}
        setsid sleep 600 & echo $! > pids
        until [ -e began2 ]; do sleep 0.01; done
        grep -q sleeping /proc/$!/status && echo score=1"""
    _, trials = run(shell(text), "--trials", 3, "--workers", 2)
    assert ([trial.score for trial in trials], have_ended(tmp_path)) == ([1, 1, 1], 1)


@pytest.mark.parametrize(
    ("last", "score"),
    [
        ("echo score=1.2k", None),
        ("printf score=", None),
        ("printf 'score=0.5 %200000s\\n' .", 0.5),
        ("printf 'score=0.5\\rdone\\n'", 0.5),
    ],
)
def test_the_last_value_counts_whole_or_the_trial_fails(run, last, score):
    _, [trial] = run(shell(f"echo score=0.9; {last}"), "--trials", 1)
    assert trial.score == score
    assert score or trial.error.endswith(f"The line was: {last.split()[1]}")


def test_argparse_takes_lists_flags_and_small_negative_numbers(run):
    program = """
import argparse
parser = argparse.ArgumentParser()
parser.add_argument("--sizes", type=int, nargs="+")
parser.add_argument("--amp", action="store_true")
parser.add_argument("--shift", type=float)
given = parser.parse_args()
print("score=%r" % (sum(given.sizes) + given.amp + given.shift))
"""
    choices = {"sizes": [[8, 8]], "amp": ["--amp", ""], "shift": [-3e-05]}
    space = {name: {"type": "categorical", "choices": each} for name, each in choices.items()}
    arguments = ["--sizes", "{sizes}", "{amp}", "--shift", "{shift}"]
    result, trials = run([sys.executable, "-c", program, *arguments], space=json.dumps(space))
    assert {trial.score for trial in trials} == {16 - 3e-05, 17 - 3e-05}
    assert "it runs until Ctrl-C" in result.stderr


@pytest.mark.parametrize("is_served", [False, True])
def test_no_argument_is_stored_although_the_program_repeats_it(is_served, processes, tmp_path):
    program = tmp_path / "train"
    program.write_text(
        """#!/bin/sh
        echo "started with $*"
        case $TUNER_TRIAL in
            0) echo "bad key ${1#*=}" >&2; exit 2;;
            1) echo "score=$2";;
            2) echo "no score for $2";;
            *) echo score=$3;;
        esac"""
    )
    program.chmod(0o755)
    db = tmp_path / "stored.db"
    place = ["--server", processes.serve(db, "--workers", 0).url] if is_served else ["--db", db]

    def name_of(*arguments):
        options = ["--space", X, "--maximize", "score", "--trials", 4, "--json", *place]
        with mock.patch("signal.signal"):
            return tuner("run", *options, "--", program, *arguments, "{x}").json["name"]

    name = name_of("--api-key=SECRET.123", "hunter2")
    assert re.fullmatch("train-[0-9a-f]{6}", name)
    trials = Study.load(db, name).trials
    assert trials[0].error == "The command ended with exit code 2. It said: bad key ***"
    assert trials[3].notes["output"].startswith("started with --api-key=*** ***")
    stored = b"".join(file.read_bytes() for file in tmp_path.glob("stored.db*"))
    assert (b"SECRET" in stored, b"hunter2" in stored) == (False, False)
    if is_served:  # a credential has no part in the name, but another command is another study
        assert name_of("--api-key=OTHER", "hunter2") == name != name_of("--api-key=OTHER", "b.csv")


def test_a_cancel_ends_the_running_trial(run, sqlite, tmp_path):
    def cancel():
        wait_for((tmp_path / "pids").exists)
        cancel_job(Database(sqlite), 1)

    threading.Thread(target=cancel).start()
    result, [trial] = run(shell(f"echo $$ > {tmp_path}/pids; sleep 600"), "--trials", 3)
    assert (result.code, trial.status, have_ended(tmp_path)) == (0, "cancelled", 1)
    assert "running" not in tuner("trials", 1, "--db", sqlite).stdout
    assert "tuner resume 1" in run(["echo", "score={x}"])[0].stderr


@pytest.mark.parametrize("work", ["sleep 600", "while sleep 0.1; do echo score=9; done"])
def test_a_machine_that_wakes_stops_the_trial_that_another_has_taken(work, processes, tmp_path):
    url = processes.serve("served.db", "--workers", 0).url
    options = {
        "direction": {"score": "maximize"},
        "n_trials": 1,
        "name": "it",
        "lease_seconds": 0.5,
    }
    with Client(url) as client:

        def post(path, **body):
            return client.request("POST", f"/jobs/1/{path}", json=body or None)

        client.study(json.loads(X), **options)
        words = ["--space", X, "--maximize", "score", "--name", "it", "--server", url]
        sleeper = processes.forked("run", *words, *shell(f"echo $$ > pids; {work}"))
        machine = psutil.Process(sleeper.pid)
        wait_for((tmp_path / "pids").exists)
        machine.suspend()
        wait_for(lambda: post("ask").content)
        post("trials/0/report", score=0.1, step=1)
        age_leases(tmp_path / "served.db", -HOUR)  # so that the machine cannot take it back
        machine.resume()
        wait_for(lambda: have_ended(tmp_path))
        machine.suspend()  # since a report makes the lease short again
        post("trials/0/report", score=0.2, step=2)
        assert post("trials/0/tell", score=0.2).json()["curve"] == [[1, 0.1], [2, 0.2]]
        machine.resume()
    assert sleeper.wait() == 0, sleeper.output()
