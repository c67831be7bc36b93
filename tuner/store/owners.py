"""Tokens that say who holds a job or a trial.

A lease tells in the end that a holder is gone. On the same machine, its token tells at once.
"""

import hashlib
import os
import secrets
import socket
import uuid
import weakref
from functools import cache
from pathlib import Path

_alive: weakref.WeakValueDictionary[str, "Owner"] = weakref.WeakValueDictionary()


class Owner:
    def __init__(self) -> None:
        self.token = f"{_machine()} {os.getpid()} {secrets.token_hex(8)}"
        _alive[self.token] = self


def is_gone(token: str) -> bool:
    """Whether the owner is known to have ended. Of another machine's, nothing is known."""
    machine, pid, _ = token.rsplit(" ", 2)
    if machine != _machine():
        return False
    if int(pid) == os.getpid():
        return token not in _alive
    import psutil  # late, to keep the commands that only list jobs quick

    try:
        return psutil.Process(int(pid)).status() == psutil.STATUS_ZOMBIE
    except psutil.Error as error:
        return isinstance(error, psutil.NoSuchProcess)


@cache
def _machine() -> str:
    """The same for two processes only if each can look up the other's process id.

    Host names repeat, and so does the number of a machine's first process namespace. Machines
    cloned from one image share their id but not their boot, and elsewhere than on Linux the
    network card tells them apart.
    """
    files = [Path("/proc/sys/kernel/random/boot_id"), Path("/etc/machine-id")]
    marks = [file.read_text() for file in files if os.access(file, os.R_OK)]
    if not os.access(files[0], os.R_OK):
        marks.append(str(uuid.getnode()))
    marks.append(os.path.realpath("/proc/self/ns/pid").rpartition("/")[2])  # one for each container
    return f"{socket.gethostname()}/{hashlib.sha256(' '.join(marks).encode()).hexdigest()[:32]}"
