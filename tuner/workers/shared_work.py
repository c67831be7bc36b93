"""The work object on disk. It is written once and memory-mapped, so workers share its arrays."""

import mmap
import pickle
import shutil
import tempfile
import time
from pathlib import Path

import cloudpickle
from joblib.externals.loky.backend import resource_tracker

_ALIGNMENT = 64


def start_cleaner() -> None:
    """Start the process that `write` needs, so that it does not compete with the first fits."""
    resource_tracker.ensure_running()


def write(work: object) -> Path:
    """Write the work object to a new temporary folder, and return that folder."""
    folder = Path(tempfile.mkdtemp(prefix="swarm-tuner-"))
    resource_tracker.register(str(folder), "folder")  # removes the user's data even after kill -9
    try:
        buffers: list[pickle.PickleBuffer] = []
        skeleton = cloudpickle.dumps(work, protocol=5, buffer_callback=buffers.append)
        spans = []
        with (folder / "arrays").open("wb") as file:
            for buffer in buffers:
                spans.append((file.tell(), file.tell() + file.write(buffer.raw())))
                file.write(bytes(-file.tell() % _ALIGNMENT))
            file.write(b"\0")  # an empty file cannot be mapped
        (folder / "work").write_bytes(pickle.dumps((skeleton, spans)))
    except BaseException:
        remove(folder)
        raise
    return folder


def read(folder: Path) -> object:
    """Load the work object from a folder, with its arrays mapped and not copied."""
    skeleton, spans = pickle.loads((folder / "work").read_bytes())
    with (folder / "arrays").open("rb") as file:
        # Copy on write, because some compiled code refuses read-only arrays.
        arrays = memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY))
    return pickle.loads(skeleton, buffers=[arrays[start:end] for start, end in spans])


def remove(folder: Path, patience: float = 0) -> bool:
    """Try for `patience` seconds to remove the folder, and return whether it is gone.

    Windows refuses while a worker has the arrays mapped. A folder that stays is left to the cleaner
    process, which removes it once this process and its workers have ended.
    """
    deadline = time.monotonic() + patience
    while True:
        shutil.rmtree(folder, ignore_errors=True)
        if not folder.exists():
            resource_tracker.unregister(str(folder), "folder")
            return True
        if time.monotonic() >= deadline:
            return False
        time.sleep(0.01)
