"""Making workers run the caller's code, although its files may be edited while Python runs.

A worker imports a module by its name. A warm worker may then have an older version than the caller,
and a new worker may have a newer one, if the caller has not reloaded it.
"""

import importlib
import os
import sys
import sysconfig
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib.machinery import PathFinder
from pathlib import PurePath

import cloudpickle
import psutil

_STANDARD_LIBRARY = sysconfig.get_path("stdlib")


def check_imports(since: float) -> None:
    """In a worker, raise `ImportError` if a new process would import other code than this has.

    `since` is when the worker began, by `time.time`.
    """
    importlib.invalidate_caches()
    for name, file in _module_files().items():
        if _has_changed(file, since) or (_is_user_module(name, file) and _is_shadowed(name, file)):
            raise ImportError(f"The module {name} has changed since the worker imported it.")


@contextmanager
def sending_edited_code(*sent: object) -> Iterator[None]:
    """Within the block, cloudpickle sends the user's code itself if its files have been edited.

    Otherwise, and if the objects to be `sent` cannot be pickled that way, it sends names as usual.
    """
    files = {name: file for name, file in _module_files().items() if _is_user_module(name, file)}
    began, packages = psutil.Process().create_time(), set[str]()
    if any(_has_changed(file, began) for file in files.values()):
        compiled = {_package(name) for name, file in files.items() if not file.endswith(".py")}
        packages = set(map(_package, files)) & sys.modules.keys() - compiled
    with _by_value(packages):
        if not packages or _can_pickle(sent):
            yield
            return
    yield


@contextmanager
def _by_value(packages: set[str]) -> Iterator[None]:
    modules = [sys.modules[name] for name in packages - cloudpickle.list_registry_pickle_by_value()]
    for module in modules:
        cloudpickle.register_pickle_by_value(module)
    try:
        yield
    finally:
        for module in modules:
            with suppress(ValueError):  # a search in another thread was quicker
                cloudpickle.unregister_pickle_by_value(module)


def _can_pickle(value: object) -> bool:
    try:
        cloudpickle.dumps(value)
    except Exception:
        return False
    return True


def _module_files() -> dict[str, str]:
    files = {}
    for name, module in sys.modules.copy().items():
        with suppress(AttributeError):
            # Asking a lazy module for an attribute would import it.
            attributes = object.__getattribute__(module, "__dict__")
            if attributes.get("__name__") == name and isinstance(attributes.get("__file__"), str):
                files[name] = attributes["__file__"]
    return files


def _package(module_name: str) -> str:
    return module_name.partition(".")[0]


def _is_user_module(name: str, file: str) -> bool:
    is_installed = file.startswith(_STANDARD_LIBRARY) or "-packages" + os.sep in file
    return not is_installed and _package(name) not in ("tuner", "__main__")


def _has_changed(file: str, since: float) -> bool:
    try:
        status = os.stat(file)
    except OSError:  # it is inside an archive, or has been deleted
        return False
    # Moving a file into place keeps its time of modification. A time in the future is no news.
    return any(since < moment <= time.time() for moment in (status.st_mtime, status.st_ctime))


def _is_shadowed(name: str, file: str) -> bool:
    """Tell whether the import path now leads to another file for a top-level module."""
    found = None if "." in name else PathFinder.find_spec(name)
    return bool(found and found.origin and PurePath(found.origin) != PurePath(file))
