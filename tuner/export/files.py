"""Saving what is exported as several files, whether it was made here or by a service."""

import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from tuner.errors import InputError
from tuner.utils import saving

_OUR_FILES = {"MLmodel", "code", "conda.yaml", "data", "python_env.yaml", "requirements.txt"}
_MARK = "loader_module: tuner.export.mlflow_model"


@dataclass(frozen=True)
class ScriptFiles:
    text: str
    table: tuple[str, bytes] | None
    """The name and content of the copy that it reads, if pandas would misread the job's file."""

    def save(self, path: Path) -> Path | None:
        """Gives the path of the table, if it needs one beside it."""
        saving.SCRIPT.check(path)
        if self.table:
            saving.TRAINING_TABLE.save(path.with_name(self.table[0]), self.table[1])
        saving.SCRIPT.save(path, self.text.encode())
        return path.with_name(self.table[0]) if self.table else None


def save_mlflow_folder(folder: Path, make: Callable[[Path], Path]) -> None:
    """Whole or not at all, and only in place of an empty folder or one of the same kind.

    `make` gets a scratch folder, and gives the model's folder inside it.
    """
    folder = folder.resolve()
    manifest = folder / "MLmodel"
    is_ours = manifest.is_file() and _MARK in manifest.read_text(errors="replace")
    others = {each.name for each in folder.glob("*")} - (_OUR_FILES if is_ours else set())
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
