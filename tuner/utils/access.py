"""Who may do what in the service."""

import re
from dataclasses import dataclass
from typing import Literal

from tuner.errors import ForbiddenError, InputError

Role = Literal["viewer", "member", "admin"]

_NAME = re.compile(r"\w[\w.@-]{0,99}")


@dataclass(frozen=True)
class Person:
    """The holder of a key, or a program with one. A new key of the same name is the same person."""

    name: str | None
    role: Role

    @property
    def is_admin(self) -> bool:
        return self.role == "admin"

    @property
    def may_write(self) -> bool:
        return self.role != "viewer"

    def may_change(self, owner: str | None) -> bool:
        return self.is_admin or (self.may_write and owner == self.name)

    def check_may_change(self, what: str, owner: str | None) -> None:
        if not self.may_change(owner):
            whose = (
                f"is {owner}'s, so only they or an admin"
                if owner
                else "has no owner, so only an admin"
            )
            raise ForbiddenError(f"{what} {whose} may change it.")


ANYONE = Person(None, "admin")
"""The caller who opens the database itself, or reaches a service that has no key."""
TOKEN_HOLDER = Person("TUNER_TOKEN", "admin")


def check_name(name: str) -> None:
    """Check the name of a key or a published model, which becomes part of a URL."""
    if not _NAME.fullmatch(name):
        raise InputError(
            "A name has up to 100 letters, digits and the marks . _ - @, and begins with a letter "
            f"or a digit. {name[:120]!r} does not."
        )
