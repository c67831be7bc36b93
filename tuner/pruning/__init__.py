"""Pruners, which stop a trial once its first steps show that it will not win.

To add one, write a subclass of `NoPruning` in a new file here, with its own `learn` and
`is_behind`, and list it in `PRUNERS`. A job then takes it as `--pruner NAME`, and it is tested with
the others. `tuner.engine.protocols.Pruner` has all that a pruner may decide.
"""

from pkgutil import resolve_name

from tuner.engine.protocols import Pruner
from tuner.errors import unknown_name
from tuner.pruning.base import NoPruning

PRUNERS = {
    "racing": "tuner.pruning.racing:Racing",
}


def pruner_named(name: str, is_wanted: bool = True) -> type[Pruner]:
    """`is_wanted` is false where a user has switched pruning off."""
    if name not in PRUNERS:
        raise unknown_name("pruner", name, PRUNERS, list_all=True)
    pruner: type[Pruner] = resolve_name(PRUNERS[name])
    return pruner if is_wanted else NoPruning
