"""The `tuner` command, in this process for speed or in its own for realism."""

import contextlib
import io
import json
import multiprocessing
import os
import subprocess
import sys
import uuid
from dataclasses import dataclass
from unittest import mock

import httpx
import psutil

from tests.support import seed_the_unseeded, wait_for
from tests.support.postgres import free_port, is_listening
from tuner.cli.main import main

PRELOADED = (
    "tuner.api.app",
    "tuner.cli.tune_commands",
    "tuner.store.postgres",
    "tuner.tuning.preload",
)
FORKS = multiprocessing.get_context("forkserver")
"""Its processes begin with the imports done, which is most of what starting a server costs."""
FORKS.set_forkserver_preload([__name__, *PRELOADED])


@dataclass
class Result:
    code: int
    stdout: str
    stderr: str

    @property
    def json(self):
        assert self.code == 0, self.stderr
        return json.loads(self.stdout)


def tuner(*arguments):
    stdout, stderr = io.StringIO(), io.StringIO()
    with (
        mock.patch.object(sys, "argv", ["tuner", *map(str, arguments)]),
        contextlib.redirect_stdout(stdout),
        contextlib.redirect_stderr(stderr),
    ):
        try:
            main()
        except SystemExit as exit:
            return Result(exit.code, stdout.getvalue(), stderr.getvalue())


def have_ended(folder):
    """Count the processes that the folder's file `pids` lists, or return 0 if one still runs."""

    def has_ended(pid):
        with contextlib.suppress(psutil.NoSuchProcess):
            return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
        return True

    pids = [int(pid) for pid in (folder / "pids").read_text().split()]
    return len(pids) if all(map(has_ended, pids)) else 0


def _run_forked(program, arguments, folder, log, environment):
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(environment)
    with log.open("a") as file:
        os.dup2(file.fileno(), 1)
        os.dup2(file.fileno(), 2)
    sys.argv = ["tuner", *arguments]
    seed_the_unseeded()
    exec(program, {"__name__": "__main__"})


class _Forked(FORKS.Process):
    """With the methods of a `Popen`."""

    def poll(self):
        return self.exitcode

    def wait(self):
        self.join()
        return self.exitcode


class Processes:
    """Starts processes with their output in files, and leaves none behind."""

    def __init__(self, folder):
        self._folder, self._started = folder, []

    def python(self, *arguments, env=None):
        log = self._folder / f"process-{uuid.uuid4().hex}.log"
        with log.open("w") as file:
            process = subprocess.Popen(
                [sys.executable, *map(str, arguments)],
                stdout=file,
                stderr=file,
                cwd=self._folder,
                env=os.environ | (env or {}),
                start_new_session=True,
            )
        process.output = log.read_text
        self._started.append(process)
        return process

    def tuner(self, *arguments, env=None):
        return self.python("-m", "tuner", *arguments, env=env)

    def forked(self, *arguments, env=None):
        """As `tuner`, for tests that are not about how the command starts."""
        return self.forked_python("from tuner.cli.main import main; main()", *arguments, env=env)

    def forked_python(self, program, *arguments, env=None):
        """As `python -c`, for tests that do not need a new interpreter."""
        log = self._folder / f"process-{uuid.uuid4().hex}.log"
        log.touch()
        command = (program, list(map(str, arguments)), self._folder, log, os.environ | (env or {}))
        process = _Forked(target=_run_forked, args=command)
        process.start()
        process.output = log.read_text
        self._started.append(process)
        return process

    def serve(self, db, *arguments, env=None, port=None):
        port = port or free_port()
        process = self.forked("serve", "--db", db, "--port", port, *arguments, env=env)
        process.port, process.url = port, f"http://127.0.0.1:{port}"

        def is_up():
            assert process.poll() is None, process.output()
            with contextlib.suppress(httpx.TransportError):
                return is_listening(port) and httpx.get(f"{process.url}/healthz").is_success

        wait_for(is_up)
        return process

    def close(self):
        for process in self._started:
            process.kill()
            process.wait()
