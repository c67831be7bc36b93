"""Errors whose message is meant for the user: each interface shows it as it is."""

import difflib
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

_MOST_LISTED = 12
_CONTROL = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]")


class TunerError(Exception):
    """The base of every error that swarm-tuner raises on purpose."""

    field: str | None = None
    """The setting at fault, where one is."""


class InputError(TunerError, ValueError):
    """A setting, space or table cannot be used. Nothing was stored."""


class NotFoundError(TunerError, LookupError):
    """There is no such job, dataset, trial or model."""


class NoDatabaseError(NotFoundError):
    """There is no file at that path."""


class ConflictError(TunerError, ValueError):
    """The request contradicts what is already recorded."""


class TakenOverError(ConflictError):
    """The job was resumed elsewhere, cancelled or deleted, so this process may not write to it."""


class StoreError(TunerError):
    """The database cannot be opened or reached."""


class ServiceError(TunerError):
    """The service cannot be reached, or does not let this client in."""


class ForbiddenError(ServiceError):
    """The caller's key may not do this."""


def unknown_name(
    what: str, name: object, known: Iterable[str], *, list_all: bool = False
) -> InputError:
    """The error for a name that is not one of `known`, pointing to the nearest or listing them."""
    by_folded = {option.casefold(): option for option in known}
    nearest = difflib.get_close_matches(str(name).casefold(), by_folded, n=1)
    message = f"Unknown {what} {name!r}."
    if nearest:
        message += f" Did you mean {by_folded[nearest[0]]!r}?"
    if list_all or not nearest:
        names = list(by_folded.values())
        shown = names if list_all or len(names) <= _MOST_LISTED else [*names[:_MOST_LISTED], "..."]
        message += f" Choose from: {', '.join(shown)}."
    return InputError(message)


def never_asked(number: int) -> NotFoundError:
    return NotFoundError(f"Trial {number} was never asked of this study.")


def trial_taken_over(number: int) -> ConflictError:
    return ConflictError(
        f"Your lease on trial {number} has ended, and another client has taken it. Stop it."
    )


@contextmanager
def blaming(field: str) -> Iterator[None]:
    """Put the errors of a block down to one setting."""
    try:
        yield
    except TunerError as error:
        error.field = error.field or field
        raise


def storable(text: str) -> str:
    """Text with escapes for what a database cannot hold: NUL and lone surrogates."""
    return text.encode(errors="backslashreplace").decode().replace("\0", r"\x00")


def printable(text: str) -> str:
    """Text with escapes for what would send codes to a terminal."""
    return _CONTROL.sub(lambda match: repr(match[0])[1:-1], text)


def describe(error: BaseException) -> str:
    """An exception as one line, for a trial's or a job's `error`."""
    message = " ".join(str(error).split())
    return message if isinstance(error, TunerError) else f"{type(error).__name__}: {message}"
