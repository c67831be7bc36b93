"""Saving the exports that consist of several files, whether they were made here or by a service."""

import io
import re
import tempfile
import zipfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from tuner.errors import InputError
from tuner.utils import saving

TABLE_NAME = re.compile(r"training-table-[0-9a-f]{8}\.parquet")
_HELPERS_IMPORT = re.compile(r"^from helpers_([0-9a-f]{8}) import \([^)]*\)\n", re.MULTILINE)
_MLFLOW_FILES = {"MLmodel", "code", "conda.yaml", "data", "python_env.yaml", "requirements.txt"}
_MARK = "loader_module: tuner.export.mlflow_model"


@dataclass(frozen=True)
class ScriptFiles:
    """A training script, with the files that belong beside it."""

    text: str
    helpers: str
    table: tuple[str, bytes] | None
    """The name and content of a Parquet copy, if pandas cannot read the job's own file."""

    @property
    def helpers_name(self) -> str:
        return f"helpers_{_HELPERS_IMPORT.findall(self.text)[0]}.py"

    def save(self, path: Path) -> None:
        """Save the script at this path, and the other files beside it."""
        saving.SCRIPT.check(path)
        if path.exists() and not path.is_file():  # a pipe or a device has nothing beside it
            saving.SCRIPT.save(path, self.joined().encode())
            return
        folder = path.resolve().parent
        saving.SCRIPT.save(folder / self.helpers_name, self.helpers.encode())
        if self.table:
            saving.TRAINING_TABLE.save(folder / self.table[0], self.table[1])
        saving.SCRIPT.save(path, self.text.encode())

    def joined(self) -> str:
        """Return the script as one file, which has the helpers where it would import them."""
        start, digest, end = _HELPERS_IMPORT.split(saving.unsigned(self.text), maxsplit=1)
        # A saved model names the module of its classes, so the two forms cannot share one.
        end = end.replace(f"model-{digest}", f"model-{digest}-joined")
        return saving.signed(start + saving.unsigned(self.helpers) + end)

    def zipped(self, name: str) -> bytes:
        """Return a zip file of the script, under this name, and the other files."""
        with zipfile.ZipFile(content := io.BytesIO(), "w") as archive:
            archive.writestr(name, self.text)
            archive.writestr(self.helpers_name, self.helpers)
            if self.table:
                archive.writestr(*self.table)
        return content.getvalue()

    @classmethod
    def unzipped(cls, content: bytes) -> Self:
        """Read what `zipped` returned."""
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            script, helpers, *others = archive.namelist()
            # The name becomes a path on this machine, so no other form of it is taken.
            tables = [(n, archive.read(n)) for n in others if TABLE_NAME.fullmatch(n)]
            text, helpers = archive.read(script).decode(), archive.read(helpers).decode()
        return cls(text, helpers, tables[0] if tables else None)


def save_mlflow_folder(folder: Path, make: Callable[[Path], Path]) -> None:
    """Save an MLflow folder whole or not at all, over nothing but an empty or earlier such folder.

    `make` gets a scratch folder, and returns the model's folder inside it.
    """
    folder = folder.resolve()
    manifest = folder / "MLmodel"
    is_ours = manifest.is_file() and _MARK in manifest.read_text(errors="replace")
    others = {each.name for each in folder.glob("*")} - (_MLFLOW_FILES if is_ours else set())
    if others or folder.is_file():
        raise InputError(
            f"The output would overwrite {folder}, which is not an MLflow model of ours alone. "
            "Choose another name, or remove it first."
        )
    if not folder.parent.is_dir():
        raise InputError(f"The output must be in an existing folder, not {folder}.")
    with tempfile.TemporaryDirectory(prefix=".tuner-", dir=folder.parent) as scratch:
        made = make(Path(scratch))
        if folder.exists():
            folder.rename(Path(scratch, "old"))
        made.rename(folder)
