"""A workbook's ZIP archive, which sizes up each part before openpyxl builds objects of it."""

import io
import zipfile
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from typing import IO, Literal
from xml.parsers import expat

from tuner.errors import InputError
from tuner.tables.reading.grid import Source

_MOST_UNPACKED_BYTES = 2**30
_MOST_PACKING, _SMALL_BYTES = 100, 2**24
"""Spreadsheet programs pack a sheet to about a tenth. Reading takes time by the unpacked size."""
_BYTES_PER_ELEMENT = 1000
"""What openpyxl may take for a style, a link or the like."""
_BYTES_PER_RECORD = 150
"""What it keeps of a row or a shared text, once it has read the elements inside."""
_RECORDS = ("row", "si")
_USUAL_READINGS = 5
_DIGITS = "0123456789"


@dataclass
class Part:
    lines: int = 0
    columns: int = 0
    """These two reach to the furthest cells that hold something."""
    has_merges_or_formulas: bool = False
    elements: int = 0


class Archive(zipfile.ZipFile):
    def __init__(self, source: Source) -> None:
        super().__init__(io.BytesIO(source.content))
        self._source, self._held, self._readings = source, 0, Counter[str]()
        self.parts: dict[str, Part] = {}
        # `zipfile` unpacks no more than these sizes, even if they understate.
        self._size = sum(member.file_size for member in self.infolist())
        self._check_size()

    def _check_size(self) -> None:
        self._source.check_unpacked(self._size)
        if self._size > _MOST_UNPACKED_BYTES:
            raise InputError("The workbook unpacks to more than 1 GB. Save it as CSV or Parquet.")
        most = max(_SMALL_BYTES, _MOST_PACKING * len(self._source.content))
        if self._source.limits and self._size > most:
            raise InputError(
                f"The workbook unpacks to more than {_MOST_PACKING} times its size. Save it as CSV "
                "or Parquet."
            )

    def read(self, name: str | zipfile.ZipInfo, pwd: bytes | None = None) -> bytes:
        info = self._info(name)
        with self.open(info) as xml:
            # Of a part that it reads whole, openpyxl keeps every element.
            self._source.check_unpacked(_BYTES_PER_ELEMENT * self.parts[info.filename].elements)
            return xml.read(info.file_size)  # asked for all, it would unpack past the stated size

    def open(
        self,
        name: str | zipfile.ZipInfo,
        mode: Literal["r", "w"] = "r",
        pwd: bytes | None = None,
        *,
        force_zip64: bool = False,
    ) -> IO[bytes]:
        info = self._info(name)
        if info.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise zipfile.BadZipFile("No workbook is packed so, and it would unpack all at once.")
        self._readings[info.filename] += 1
        if self._readings[info.filename] > _USUAL_READINGS:  # many sheets may name one part
            self._size += info.file_size
            self._check_size()
        if info.filename not in self.parts:
            with super().open(info) as xml:
                self.parts[info.filename] = self._survey(xml)
        return super().open(info)

    def _info(self, name: str | zipfile.ZipInfo) -> zipfile.ZipInfo:
        return self.getinfo(name) if isinstance(name, str) else name

    def _survey(self, xml: IO[bytes]) -> Part:
        survey, parser = _Survey(), expat.ParserCreate()
        parser.StartElementHandler, parser.EndElementHandler = survey.start, survey.end
        parser.StartDoctypeDeclHandler = _refuse_entities
        with suppress(expat.ExpatError):  # a picture, or a fault that openpyxl will meet too
            while block := xml.read(2**18):
                parser.Parse(block)
                self._source.check_unpacked(self._held + survey.held)
        self._held += survey.held
        return survey.part


def _refuse_entities(*declaration: object) -> None:
    raise zipfile.BadZipFile("No workbook declares entities, and they could unpack to any size.")


class _Survey:
    """Counts through a part's elements, and keeps none."""

    def __init__(self) -> None:
        from openpyxl.utils.cell import column_index_from_string

        self.part, self._column_of = Part(), column_index_from_string
        self._elements = self._records = self._largest_record = 0
        self._before_record = self._line = self._column = 0

    @property
    def held(self) -> int:
        """The bytes that reading it would take."""
        elements = self._elements + self._largest_record
        return _BYTES_PER_ELEMENT * elements + _BYTES_PER_RECORD * self._records

    def start(self, name: str, attributes: dict[str, str]) -> None:
        self._elements += 1
        tag, part = name.rpartition(":")[2], self.part
        part.elements += 1
        if tag == "c":
            letters = attributes.get("r", "").rstrip(_DIGITS)
            self._column = self._column_of(letters) if letters else self._column + 1
        elif tag in ("v", "is", "f"):
            if self._line > part.lines:
                part.lines = self._line
            if self._column > part.columns:
                part.columns = self._column
            part.has_merges_or_formulas |= tag == "f"
        elif tag in _RECORDS:
            self._before_record, self._column = self._elements - 1, 0
            self._line = int(float(attributes.get("r", self._line + 1)))
        elif tag == "mergeCell":
            part.has_merges_or_formulas = True

    def end(self, name: str) -> None:
        if name.endswith(_RECORDS) and name.rpartition(":")[2] in _RECORDS:
            self._records += 1
            self._largest_record = max(self._largest_record, self._elements - self._before_record)
            self._elements = self._before_record
