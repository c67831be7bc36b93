"""Tokens that say who holds a job or a trial.

A lease tells in the end that a holder is gone. On the same machine, its token tells at once.
"""

import os
import secrets
import socket
import weakref
from functools import cache

import psutil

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
    try:
        return psutil.Process(int(pid)).status() == psutil.STATUS_ZOMBIE
    except psutil.Error as error:
        return isinstance(error, psutil.NoSuchProcess)


@cache
def _machine() -> str:
    # Containers may share a host name and still number their processes apart.
    namespace = os.path.realpath("/proc/self/ns/pid").rpartition("/")[2]
    return f"{socket.gethostname()}/{namespace}"
