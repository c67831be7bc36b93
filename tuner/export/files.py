"""Saving the exports that consist of several files, whether they were made here or by a service."""

import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from tuner.errors import InputError
from tuner.utils import saving

_MLFLOW_FILES = {"MLmodel", "code", "conda.yaml", "data", "python_env.yaml", "requirements.txt"}
_MARK = "loader_module: tuner.export.mlflow_model"


@dataclass(frozen=True)
class ScriptFiles:
    """The text of a training script, and the table that must be saved beside it, if any."""

    text: str
    table: tuple[str, bytes] | None
    """The name and content of a Parquet copy, if pandas cannot read the job's own file."""

    def save(self, path: Path) -> Path | None:
        """Save the script and any table beside it, and return that table's path."""
        saving.SCRIPT.check(path)
        if self.table:
            saving.TRAINING_TABLE.save(path.with_name(self.table[0]), self.table[1])
        saving.SCRIPT.save(path, self.text.encode())
        return path.with_name(self.table[0]) if self.table else None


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
