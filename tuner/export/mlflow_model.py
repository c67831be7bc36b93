"""A model as an MLflow folder. It has a copy of this package, so it needs only libraries."""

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

import joblib
import pandas as pd

import tuner
from tuner.errors import InputError
from tuner.export.files import save_mlflow_folder
from tuner.models.delivered import TableClassifier, TableRegressor
from tuner.tables.spelling import FLAGS, fold

Model = TableClassifier | TableRegressor

_LIBRARIES = "cloudpickle joblib numpy pandas pyarrow pydantic scikit-learn scipy".split()
"""What our own code imports to predict."""


def save_for_mlflow(model: Model, folder: Path) -> None:
    save_mlflow_folder(folder, partial(_written, model))


def zipped_for_mlflow(model: Model) -> bytes:
    with tempfile.TemporaryDirectory() as scratch:
        made = _written(model, Path(scratch))
        return Path(shutil.make_archive(str(made), "zip", made)).read_bytes()


def _written(model: Model, scratch: Path) -> Path:
    os.environ.setdefault("MLFLOW_DISABLE_TELEMETRY", "true")
    try:
        import mlflow.pyfunc
        from mlflow.models import ModelSignature
        from mlflow.types import ColSpec, Schema
        from mlflow.types.schema import AnyType
    except ModuleNotFoundError:
        raise InputError(
            "That format needs MLflow: install swarm-tuner with its [mlflow] extra."
        ) from None
    requirements = _requirements(model)
    # MLflow lets a cell be null only in a column that is optional.
    inputs = [
        ColSpec(kind or AnyType(), name, required=False) for name, kind in _inputs(model).items()
    ]
    outputs = [ColSpec(kind, name) for name, kind in _outputs(model).items()]
    code = shutil.copytree(
        Path(tuner.__file__).parent, scratch / "tuner", ignore=shutil.ignore_patterns("__pycache__")
    )
    (scratch / "model.joblib").write_bytes(model.to_bytes())
    with warnings.catch_warnings(action="ignore"):  # it asks for an example, which would be data
        mlflow.pyfunc.save_model(
            str(scratch / "model"),
            loader_module=__name__,
            data_path=str(scratch / "model.joblib"),
            code_paths=[str(code)],
            signature=ModelSignature(Schema(inputs), Schema(outputs)),
            pip_requirements=requirements,
        )
    return scratch / "model"


def _inputs(model: Model) -> dict[str, str | None]:
    """None where frames differ: pandas reads whole numbers as integers, unless one is missing."""
    layout = model.layout
    types: dict[str, str | None] = dict.fromkeys(layout.kinds)
    for name, seen in layout.ranges:
        is_decimal = any(value % 1 for value in seen) and name not in dict(layout.durations)
        types[name] = "double" if is_decimal else None
    for name, known in layout.categories.items():
        has_words = any(each[:1].isalpha() and fold(each) not in FLAGS for each in known)
        types[name] = "string" if has_words else None
    return types | {name: "string" for name, kind in layout.kinds.items() if kind == "text"}


def _outputs(model: Model) -> dict[str, str]:
    if isinstance(model, TableRegressor):
        return {"prediction": "double"}
    label = {"b": "boolean", "i": "long", "f": "double"}.get(model.classes_.dtype.kind, "string")
    return {"prediction": label} | {f"probability_{each}": "double" for each in model.classes_}


def _requirements(model: Model) -> list[str]:
    """With the packages of the classes that the model holds."""
    modules: set[str] = set()

    class Noting(pickle.Pickler):
        def reducer_override(self, item: object) -> NotImplementedType:
            if isinstance(item, type) and (
                item.__module__ == "__main__" or "<" in item.__qualname__
            ):
                raise InputError(f"MLflow cannot import {item.__name__}. Define it in a package.")
            modules.add(type(item).__module__.partition(".")[0])
            return NotImplemented  # type: ignore[no-any-return]

    Noting(io.BytesIO()).dump(model)
    packages = packages_distributions()
    held = {packages[name][0] for name in modules - {"tuner"} if name in packages}
    return [f"{name}=={version(name)}" for name in sorted({*_LIBRARIES, *held})]


class _Served:
    def __init__(self, model: Model) -> None:
        self._model = model

    def predict(self, rows: pd.DataFrame) -> pd.DataFrame:
        """A column that a request leaves out is refused, though its cells may be null."""
        try:
            model, typed = self._model, self._model.typed(rows)
        except InputError as error:  # MLflow's server passes on only its own kind
            from mlflow.exceptions import MlflowException

            raise MlflowException.invalid_parameter_value(str(error)) from None
        if isinstance(model, TableRegressor):
            return pd.DataFrame({"prediction": model.predict_typed(typed)})
        labels, chances = model.labelled(typed)
        return pd.DataFrame(dict(zip(_outputs(model), [labels, *chances.T], strict=True)))


def _load_pyfunc(path: str) -> _Served:
    """MLflow calls this by its name."""
    return _Served(joblib.load(path))
