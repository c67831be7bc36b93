"""The warning that a job gives about its table, its search or its model."""

from pydantic import BaseModel


class JobWarning(BaseModel):
    """Something that the user should know, with a stable code and the columns that it is about."""

    code: str
    message: str
    columns: list[str] = []
