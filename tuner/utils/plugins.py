"""Loading what another package adds through an entry point."""

from importlib.metadata import EntryPoint

from tuner.errors import InputError, describe


def load_plugin(entry: EntryPoint, what: str) -> object:
    """Import an entry point's object, or raise an `InputError` that calls it a `what`."""
    try:
        return entry.load()
    except (Exception, SystemExit) as error:
        raise InputError(
            f"The {what} {entry.name!r} cannot be loaded from {entry.value} ({describe(error)})."
        ) from None
