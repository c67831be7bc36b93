"""Keeping a process usable after a fork, as gunicorn, Celery and `multiprocessing` make one.

A child has only the thread that forked. It inherits the locks that other threads held, and GNU
OpenMP's record of its pool of threads, for which the next parallel call waits for ever. LightGBM,
XGBoost and scikit-learn each bring a copy of that runtime, and even loading a model may use it.

So each pool is shut down before a fork, and starts again when it is next needed. Where that cannot
be done, the child keeps to one thread, which needs no pool. Importing `tuner` sets this up, and
loading any saved model imports `tuner` first.
"""

import os
import threading
import weakref
from contextlib import suppress
from typing import TYPE_CHECKING, TypeVar

if TYPE_CHECKING:
    from ctypes import CDLL

Lock = TypeVar("Lock", "threading.Lock", "threading.RLock")

_FORKED_WITHOUT_EXEC = 0x40
"""Linux's `PF_FORKNOEXEC`, among a process's flags."""
_OMP_PAUSE_SOFT = 1
_LOCK_WAIT_SECONDS = 5.0

_known_pid = os.getpid()
_broken_runtimes: set[str] = set()
"""The paths of the runtimes whose pool may have stayed behind in a parent process."""
_locks: "weakref.WeakKeyDictionary[threading.Lock | threading.RLock, bool]"
_locks = weakref.WeakKeyDictionary()
"""Each lock that a child gets unlocked, and whether a fork waits for it."""
_forking = threading.local()


def fork_safe(lock: Lock, *, is_waited_for: bool = False) -> Lock:
    """Return the same lock, which a forked child will now always find unlocked.

    If it `is_waited_for`, a fork first gives its holder a few seconds to finish.
    """
    _locks[lock] = is_waited_for
    return lock


def notice_unannounced_fork() -> None:
    """Recover from a fork that ran none of Python's hooks, as those of uWSGI do."""
    if os.getpid() != _known_pid:
        _give_up_pools(set(_loaded("libgomp")))


def _loaded(name: str) -> dict[str, "CDLL"]:
    """Find the loaded shared libraries whose file name begins so, by their paths."""
    import ctypes

    libraries = {}
    with suppress(OSError), open("/proc/self/maps", errors="surrogateescape") as maps:
        paths = {line.split(maxsplit=5)[-1].rstrip("\n") for line in maps if name in line}
        for path in paths:
            if os.path.basename(path).startswith(name):
                with suppress(OSError):
                    libraries[path] = ctypes.CDLL(path, os.RTLD_NOLOAD)
    return libraries


def _give_up_pools(paths: set[str]) -> None:
    """Keep these runtimes to one thread from now on."""
    global _known_pid
    _known_pid = os.getpid()
    if not paths:
        return
    _broken_runtimes.update(paths)
    for path, runtime in _loaded("libgomp").items():
        if path in paths:
            runtime.omp_set_num_threads(1)
    for lightgbm in _loaded("lib_lightgbm").values():  # it keeps a thread count of its own
        if hasattr(lightgbm, "LGBM_SetMaxThreads"):
            lightgbm.LGBM_SetMaxThreads(1)


def _before_fork() -> None:
    notice_unannounced_fork()
    _forking.held, _forking.unpaused = [], set()
    for path, runtime in _loaded("libgomp").items():
        # Pausing waits for the pool's threads, so a broken runtime would hang here.
        can_pause = path not in _broken_runtimes and hasattr(runtime, "omp_pause_resource_all")
        if not can_pause or runtime.omp_pause_resource_all(_OMP_PAUSE_SOFT) != 0:
            _forking.unpaused.add(path)
    for reference in _locks.keyrefs():  # a copy, since other threads may add locks
        lock = reference()
        if lock and _locks[lock] and lock.acquire(timeout=_LOCK_WAIT_SECONDS):
            _forking.held.append(lock)


def _after_fork_in_parent() -> None:
    while _forking.held:
        _forking.held.pop().release()


def _after_fork_in_child() -> None:
    for lock in _locks:
        lock._at_fork_reinit()  # type: ignore[union-attr]  # as `logging` does for its own
    _give_up_pools(_forking.unpaused)


def _was_forked() -> bool:
    with suppress(OSError), open("/proc/self/stat", "rb") as status:
        flags = int(status.read().rpartition(b")")[2].split()[6])
        return bool(flags & _FORKED_WITHOUT_EXEC)
    return False


def prepare_for_forks() -> None:
    """Register the hooks, and recover from a fork that came before this package was imported."""
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(
            before=_before_fork,
            after_in_parent=_after_fork_in_parent,
            after_in_child=_after_fork_in_child,
        )
    if _was_forked():
        _give_up_pools(set(_loaded("libgomp")))
