"""The code that runs inside each process of the pool."""

import ctypes
import os
import signal
import sys
import threading
import time
from pathlib import Path
from typing import Any

from joblib.externals.loky import process_executor

from tuner.evaluation.parcel import unpack
from tuner.evaluation.workers import Call, attempt

_PR_SET_PDEATHSIG = 1

_work: Any = None


def initialise(parent: int) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to handle
    if sys.platform == "linux":
        # The kernel can end a fit that holds the GIL, where the watchdog would never get a turn.
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    threading.Thread(target=_end_with, args=[parent], daemon=True).start()
    # loky would take loaded data for a leak and replace this process, and the data with it.
    process_executor._MAX_MEMORY_LEAK_SIZE = sys.maxsize


def _end_with(parent: int) -> None:
    while os.getppid() == parent:
        time.sleep(0.5)
    os._exit(1)


def load(folder: Path, directory: str, import_path: list[str]) -> None:
    global _work
    # The parent may have moved since this process was started for an earlier run.
    os.chdir(directory)
    sys.path[:] = import_path
    _work = unpack(folder)


def unload() -> None:
    global _work
    _work = None


def run(call: Call) -> Any:
    return attempt(_work, call)
