"""Finding the job that a user means by an id or a name."""

from collections.abc import Callable

from tuner.errors import InputError, NotFoundError

_LONGEST_ID = 20
"""A text with this many digits or more is taken as a name, and not as an id."""


def meant_job(job: int | str, ids_named: Callable[[str], list[int]]) -> int:
    """Return the id of a job that is given by its id, perhaps as text, or by a unique name."""
    if isinstance(job, int) or (job.isdecimal() and len(job) < _LONGEST_ID):
        return int(job)
    if not (ids := sorted(ids_named(job))):
        raise NotFoundError(f"There is no job {job!r}.")
    if len(ids) > 1:
        listed = ", ".join(map(str, ids))
        raise InputError(f"The jobs {listed} are all named {job!r}. Give the id of one.")
    return ids[0]
