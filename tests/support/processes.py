"""The `tuner` command, in this process for speed or in its own for realism."""

import contextlib
import io
import json
import os
import subprocess
import sys
import uuid
from dataclasses import dataclass
from unittest import mock

import httpx

from tests.support import wait_for
from tests.support.postgres import free_port
from tuner.cli.main import main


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

    def serve(self, db, *arguments, env=None, port=None):
        port = port or free_port()
        process = self.tuner("serve", "--db", db, "--port", port, *arguments, env=env)
        process.port, process.url = port, f"http://127.0.0.1:{port}"

        def is_up():
            assert process.poll() is None, process.output()
            with contextlib.suppress(httpx.TransportError):
                return httpx.get(f"{process.url}/healthz").is_success

        wait_for(is_up)
        return process

    def close(self):
        for process in self._started:
            process.kill()
            process.wait()
