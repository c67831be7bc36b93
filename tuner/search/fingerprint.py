"""A digest of everything that decides a search's results, by which a stored run is found again."""

import inspect
import sys
import sysconfig
from types import CodeType, FunctionType
from typing import Any

from joblib.hashing import NumpyHasher

_INSTALLED = tuple(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib"))
_BOOKKEEPING = ("__firstlineno__", "__slotnames__", "__annotations__", "__dataclass_fields__")


def fingerprint(*parts: object) -> str:
    """Return a digest of data, estimators and code that is the same in every process."""
    return str(_Hasher().hash(parts))


class _Hasher(NumpyHasher):
    """joblib's hasher, changed to hash the user's functions and classes by their content.

    joblib hashes them by name, but the user may edit them and keep the name.
    """

    def __init__(self) -> None:
        super().__init__(hash_name="sha256", coerce_mmap=True)
        self._described: set[int] = set()

    def save(self, value: object) -> None:
        if isinstance(value, CodeType):
            value = value.co_code, value.co_consts, value.co_names
        elif isinstance(value, FunctionType | type) and _is_user_code(value):
            is_new = id(value) not in self._described
            self._described.add(id(value))
            value = value.__qualname__, _content(value) if is_new else None
        elif inspect.ismodule(value):
            value = value.__name__
        super().save(value)

    def save_reduce(
        self, function: object, arguments: object, *rest: Any, **options: object
    ) -> None:
        # pickle would look a class up by its name before building an instance of it.
        self.save((getattr(function, "__qualname__", function), arguments, rest[:1]))
        for items in rest[1:3]:
            self.save(items and list(items))


def _is_user_code(value: FunctionType | type) -> bool:
    file = getattr(sys.modules.get(value.__module__), "__file__", None)
    is_local = value.__module__ == "__main__" or "<" in value.__qualname__
    return is_local or (file is not None and not file.startswith(_INSTALLED))


def _content(value: FunctionType | type) -> object:
    if isinstance(value, type):
        members = {
            name: getattr(m, "fget", getattr(m, "__func__", m)) for name, m in vars(value).items()
        }
        return value.__bases__, {
            name: m
            for name, m in members.items()
            if _may_affect_results(m) and name not in _BOOKKEEPING
        }
    names = _names_in(value.__code__)
    used = {
        n: item for n, item in value.__globals__.items() if n in names and _may_affect_results(item)
    }
    enclosed = dict(inspect.getclosurevars(value).nonlocals)
    return value.__code__, value.__defaults__, value.__kwdefaults__, enclosed, used


def _names_in(code: CodeType) -> set[str]:
    inner = (_names_in(const) for const in code.co_consts if isinstance(const, CodeType))
    return set(code.co_names).union(*inner)


def _may_affect_results(value: object) -> bool:
    """Return True for code, data and estimators, but not for a logger or a connection."""
    is_plain = isinstance(
        value, FunctionType | type | str | int | float | tuple | list | dict | set
    )
    return is_plain or any(
        hasattr(value, name) for name in ("__array__", "get_params", "_score_func")
    )
