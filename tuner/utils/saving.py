"""Saving a result as a file: whole or not at all, and never over a file of another kind."""

import csv
import os
import secrets
import shutil
import zlib
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from itertools import dropwhile
from pathlib import Path

from tuner.errors import InputError

_CHECKSUM = "\n# By this checksum, swarm-tuner will not overwrite the file once it is edited: "
_ENOUGH_BYTES = 2**20
"""This much of a file is read to recognise it, which holds a header of thousands of columns."""


@dataclass(frozen=True)
class FileKind:
    """A kind of output file, which `begins_so` recognises by its first bytes."""

    name: str
    begins_so: Callable[[bytes], bool]
    is_csv: bool = False

    def check(self, path: Path) -> None:
        """Refuse a path early, before the work that would fill it."""
        if path.is_dir() or not path.parent.is_dir():
            raise InputError(f"The output must be a file in an existing folder, not {path}.")
        if self.is_csv and path.suffix.lower() in (".parquet", ".xlsx", ".xls"):
            raise InputError(f"The output is CSV, so name it {path.with_suffix('.csv')}.")
        if path.is_file():
            with path.open("rb") as file:
                start = file.read(_ENOUGH_BYTES)
            if start and not self.begins_so(start):
                raise InputError(
                    f"The output would overwrite {path}, which is not {self.name}. Choose another "
                    "name, or remove that file first."
                )

    def save(self, path: Path, content: bytes | Iterable[bytes]) -> None:
        """Write `content`, which may come in parts. After an error, the file is as it was."""
        self.check(path)
        parts = [content] if isinstance(content, bytes) else content
        if path.exists() and not path.is_file():  # a pipe or a device, which cannot be replaced
            with path.open("wb") as stream:
                stream.writelines(parts)
            return
        target = path.resolve()
        partial = target.with_name(f".tuner-{secrets.token_hex(8)}.partial")
        try:
            with partial.open("xb") as file:
                if target.exists():
                    shutil.copymode(target, partial)
                file.writelines(parts)
                file.flush()
                os.fsync(file.fileno())
            partial.replace(target)
        except OSError as error:
            raise OSError(error.errno, error.strerror, str(path)) from None
        finally:
            partial.unlink(missing_ok=True)


def _is_model(start: bytes) -> bool:
    """Recognise a saved model by the first class that it names, since loading runs code."""
    try:
        return b"tuner.models.delivered" in zlib.decompressobj().decompress(start, 200)
    except zlib.error:
        return False


def signed(script: str) -> str:
    """Return the script with a checksum appended, by which a later edit is noticed."""
    return f"{script}{_CHECKSUM}{zlib.crc32(script.encode()):08x}\n"


def unsigned(script: str) -> str:
    """Return a `signed` script without its checksum."""
    return script.rpartition(_CHECKSUM)[0]


def _is_unedited(start: bytes) -> bool:
    text = start.decode(errors="replace")
    return text == signed(unsigned(text))


def _header(start: bytes) -> list[str]:
    try:
        return next(csv.reader(start.decode(errors="replace").splitlines()))
    except csv.Error:
        return []


def _is_predictions(start: bytes) -> bool:
    added = "probability_", "prediction_low", "prediction_high"
    from_the_end = dropwhile(lambda name: name.startswith(added), _header(start)[::-1])
    return next(from_the_end, None) == "prediction"


MODEL = FileKind("a saved model", _is_model)
PREDICTIONS = FileKind("a file of predictions", _is_predictions, is_csv=True)
TRIALS = FileKind(
    "a file of trials", lambda start: start.startswith(b"number,particle,status,"), is_csv=True
)
HELD_OUT = FileKind(
    "a file of held-out rows", lambda start: start.startswith(b"row,truth,prediction"), is_csv=True
)
SCRIPT = FileKind("an unedited script of `tuner code`", _is_unedited)
TRAINING_TABLE = FileKind("the table of such a script", lambda start: start.startswith(b"PAR1"))
MLFLOW_ZIP = FileKind("an MLflow model", lambda start: start[:2] == b"PK" and b"MLmodel" in start)
REPORT = FileKind("a report", lambda start: " · swarm-tuner</title>".encode() in start)
