"""The errors whose messages are meant for the user. Each interface shows them as they are."""

import difflib
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

_MOST_LISTED = 12
_CONTROL = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]")


class TunerError(Exception):
    """The base of every error that swarm-tuner raises on purpose."""

    field: str | None = None
    """The name of the setting that is at fault, if one is."""


class InputError(TunerError, ValueError):
    """A setting, space or table cannot be used. Nothing was stored."""


class NotFoundError(TunerError, LookupError):
    """There is no such job, dataset, trial or model."""


class NoDatabaseError(NotFoundError):
    """There is no database file at the given path."""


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
    """Return the error for a name that is not `known`, with the nearest name or a list of all."""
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
    """Set the `field` of any error that the block raises, unless it has one already."""
    try:
        yield
    except TunerError as error:
        error.field = error.field or field
        raise


@contextmanager
def in_the_test_file() -> Iterator[None]:
    """Say of any fault that it is in the test file, and not in the training table."""
    try:
        yield
    except InputError as error:
        with blaming("test_dataset"):
            raise InputError(f"In the test file: {error}") from None


def storable(text: str) -> str:
    """Escape the characters that a database cannot hold: NUL and lone surrogates."""
    return text.encode(errors="backslashreplace").decode().replace("\0", r"\x00")


def printable(text: str) -> str:
    """Escape the control characters that a terminal would act on."""
    return _CONTROL.sub(lambda match: repr(match[0])[1:-1], text)


def describe(error: BaseException) -> str:
    """Return an exception as one line of text, for a trial's or a job's `error`."""
    message = " ".join(str(error).split())
    return message if isinstance(error, TunerError) else f"{type(error).__name__}: {message}"
