"""Tokens that say which process holds a job or a trial.

A lease shows that its holder is gone only when it runs out. On the holder's own machine, the token
shows it at once.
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
    """A holder of leases, whose token names its machine and its process."""

    def __init__(self) -> None:
        self.token = f"{_machine()} {os.getpid()} {secrets.token_hex(8)}"
        _alive[self.token] = self


def is_gone(token: str) -> bool:
    """Return whether the owner is known to have ended, which only its own machine can know."""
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
    """Return a name that two processes share only if each can look up the other's id.

    Host names repeat, and so does the number of a machine's first process namespace. Machines
    cloned from one image share their id but not their boot, and elsewhere than on Linux the network
    card tells them apart.
    """
    files = [Path("/proc/sys/kernel/random/boot_id"), Path("/etc/machine-id")]
    marks = [file.read_text() for file in files if os.access(file, os.R_OK)]
    if not os.access(files[0], os.R_OK):
        marks.append(str(uuid.getnode()))
    marks.append(os.path.realpath("/proc/self/ns/pid").rpartition("/")[2])  # one for each container
    return f"{socket.gethostname()}/{hashlib.sha256(' '.join(marks).encode()).hexdigest()[:32]}"
