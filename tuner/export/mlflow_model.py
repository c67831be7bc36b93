"""Saving a model as an MLflow folder, which holds its own copy of this package."""

import io
import os
import pickle
import shutil
import tempfile
import warnings
from functools import partial
from importlib.metadata import packages_distributions, version
from pathlib import Path
from types import NotImplementedType
from typing import TYPE_CHECKING

import joblib

from tuner.errors import InputError
from tuner.export.files import save_mlflow_folder
from tuner.models.delivered import TableClassifier, TableRegressor

if TYPE_CHECKING:
    from tuner.export.mlflow_serving import ServedModel

Model = TableClassifier | TableRegressor

_LIBRARIES = "cloudpickle joblib mlflow-skinny numpy pandas pyarrow pydantic scikit-learn scipy"
"""The packages that every model needs in order to be served.

Unless one of MLflow's packages is named, MLflow adds the full `mlflow`. That one limits the
versions of pandas, pyarrow and others, and may exclude those that the model was saved with.
"""


def save_for_mlflow(model: Model, folder: Path) -> None:
    """Save the model as an MLflow folder."""
    save_mlflow_folder(folder, partial(_write_folder, model))


def zipped_for_mlflow(model: Model) -> bytes:
    """Return the model's MLflow folder as the bytes of a zip file."""
    with tempfile.TemporaryDirectory() as scratch:
        made = _write_folder(model, Path(scratch))
        return Path(shutil.make_archive(str(made), "zip", made)).read_bytes()


def _write_folder(model: Model, scratch: Path) -> Path:
    """Write the MLflow folder inside `scratch`, and return its path."""
    os.environ.setdefault("MLFLOW_DISABLE_TELEMETRY", "true")
    try:
        import mlflow.pyfunc

        from tuner.export.mlflow_serving import signature_of
    except ModuleNotFoundError:
        raise InputError(
            "That format needs MLflow: install swarm-tuner with its [mlflow] extra."
        ) from None
    requirements = _requirements(model)
    code = shutil.copytree(
        Path(__file__).parents[1], scratch / "tuner", ignore=shutil.ignore_patterns("__pycache__")
    )
    (scratch / "model.joblib").write_bytes(model.to_bytes())
    with warnings.catch_warnings(action="ignore"):  # it asks for an example, which would be data
        mlflow.pyfunc.save_model(
            str(scratch / "model"),
            loader_module=__name__,
            data_path=str(scratch / "model.joblib"),
            code_paths=[str(code)],
            signature=signature_of(model),
            pip_requirements=requirements,
        )
    return scratch / "model"


def _requirements(model: Model) -> list[str]:
    """Return the pinned packages that serve the model, among them those of the classes it holds."""
    modules: set[str] = set()

    class ModuleRecorder(pickle.Pickler):
        def reducer_override(self, item: object) -> NotImplementedType:
            if isinstance(item, type) and (
                item.__module__ == "__main__" or "<" in item.__qualname__
            ):
                raise InputError(f"MLflow cannot import {item.__name__}. Define it in a package.")
            modules.add(type(item).__module__.partition(".")[0])
            return NotImplemented  # type: ignore[no-any-return]

    ModuleRecorder(io.BytesIO()).dump(model)
    packages = packages_distributions()
    held = {packages[name][0] for name in modules - {"tuner"} if name in packages}
    # A local version, such as 2.1+cpu, is on no public index.
    names = sorted({*_LIBRARIES.split(), *held})
    return [f"{name}=={version(name).partition('+')[0]}" for name in names]


def _load_pyfunc(path: str) -> "ServedModel":
    """Load the folder's model. MLflow calls this function by its name."""
    from tuner.export.mlflow_serving import ServedModel, keep_words_in_csv_requests

    model = joblib.load(path)
    keep_words_in_csv_requests(model)
    return ServedModel(model)
