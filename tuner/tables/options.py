"""The kinds of column, and the options with which a user says how to read a file."""

from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

Kind = Literal["number", "category", "date", "text"]
DecimalMark = Literal["point", "comma"]
DateOrder = Literal["day-first", "month-first", "year-first"]


class ReadingOptions(BaseModel):
    """How to read a file, where its content alone leaves that open."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    encoding: str | None = Field(default=None, description="The text encoding, such as cp1250.")
    sheet: str | None = Field(default=None, description="Which sheet of a workbook to read.")
    header_line: int | None = Field(
        default=None, ge=1, description="The line with the column names."
    )
    decimal: DecimalMark | None = Field(
        default=None, description="The mark before a number's fraction."
    )
    dates: DateOrder | None = Field(default=None, description="How to read 01/02/2024.")
    missing: list[str] = Field(default=[], description="Cell texts that mean no value.")
    category: list[str] = Field(
        default=[], description="Columns to read as categories, whatever they hold."
    )
    number: list[str] = Field(
        default=[], description="Columns to read as numbers, although they look like codes."
    )

    def for_a_test_file(self) -> "ReadingOptions":
        """Leave out the kinds of columns, which a test file takes from its training table."""
        return self.model_copy(update={"category": [], "number": []})

    def for_a_later_file(self, given: "ReadingOptions") -> "ReadingOptions":
        """Return the `given` options, with these as the defaults for how cells are written.

        The encoding, the sheet and the header line belong to one file, so they do not carry over.
        """
        before = self.model_dump(exclude={"encoding", "sheet", "header_line"})
        return ReadingOptions(**before | given.model_dump(exclude_defaults=True))
