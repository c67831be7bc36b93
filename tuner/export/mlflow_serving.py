"""What a model takes and gives when MLflow runs it. This module needs MLflow to be installed."""

from collections.abc import Mapping
from typing import TextIO

import pandas as pd
from mlflow.exceptions import MlflowException
from mlflow.models import ModelSignature
from mlflow.pyfunc import scoring_server
from mlflow.types import ColSpec, ParamSchema, ParamSpec, Schema
from mlflow.types.schema import AnyType

from tuner.errors import InputError
from tuner.models.delivered import TableClassifier, TableRegressor
from tuner.models.reasons import share_columns
from tuner.tables.options import Kind

Model = TableClassifier | TableRegressor

_INTERVAL_ENDS = ["prediction_low", "prediction_high"]
_mlflows_csv_parser = scoring_server.parse_csv_input
_GAPS_AMONG_NUMBERS = ["", "NA", "N/A", "NaN", "nan", "NULL", "null", "None"]
_kinds_by_schema: dict[str, dict[str, Kind]] = {}
"""The kinds of each loaded model's columns, by the JSON of the model's input schema."""


def signature_of(model: Model) -> ModelSignature:
    """Name the model's columns, the columns of its reply and the options of a request."""
    if isinstance(model, TableRegressor):
        outputs = [ColSpec("double", "prediction")]
        outputs += [ColSpec("double", name, required=False) for name in _INTERVAL_ENDS]
        option = "interval"
    else:
        kinds = {"b": "boolean", "i": "long", "f": "double"}
        outputs = [ColSpec(kinds.get(model.classes_.dtype.kind, "string"), "prediction")]
        outputs += [ColSpec("double", name) for name in _probability_columns(model)]
        option = "threshold"
    # The model reads and checks the cells itself. Given a type, MLflow would refuse whole numbers
    # for a "double", and a categorical or an empty column for a "string". It lets a cell be null
    # only in a column that is optional.
    inputs = [ColSpec(AnyType(), name, required=False) for name in model.layout.kinds]
    outputs += [ColSpec("double", name, required=False) for name in share_columns(model.layout)]
    params = ParamSchema(
        [ParamSpec(option, "double", default=None), ParamSpec("explain", "boolean", default=False)]
    )
    return ModelSignature(Schema(inputs), Schema(outputs), params)


def _probability_columns(model: TableClassifier) -> list[str]:
    return [f"probability_{label}" for label in model.classes_]


class ServedModel:
    """A model with the `predict` method that MLflow calls."""

    def __init__(self, model: Model) -> None:
        self._model = model

    def predict(
        self, rows: pd.DataFrame, params: Mapping[str, float | None] | None = None
    ) -> pd.DataFrame:
        """Predict the rows. A column that they lack is refused, though its cells may be null."""
        model, params = self._model, params or {}
        try:
            if isinstance(model, TableClassifier):
                labels, probabilities = model.labelled(model.typed(rows), params.get("threshold"))
                reply = pd.DataFrame(probabilities, columns=_probability_columns(model))
                reply.insert(0, "prediction", labels)
            else:
                reply = pd.DataFrame({"prediction": model.predict(rows)})
                if (level := params.get("interval")) is not None:
                    reply[_INTERVAL_ENDS] = model.predict_interval(rows, level)
            if params.get("explain"):
                shares = model.explain(rows).to_numpy()
                return reply.join(pd.DataFrame(shares, columns=share_columns(model.layout)))
            return reply
        except InputError as error:  # MLflow's server passes on only its own kind
            raise MlflowException.invalid_parameter_value(str(error)) from None


def keep_words_in_csv_requests(model: Model) -> None:
    """Make MLflow's server pass this model the words of a CSV request as they are written.

    The server reads CSV with pandas's defaults, so the code NA becomes a gap and the code 1.10
    becomes 1.1 before the model sees them. It has no setting for that, so its parser is replaced
    with one that differs only for the models that were passed here.
    """
    _kinds_by_schema[signature_of(model).inputs.to_json()] = model.layout.kinds
    scoring_server.parse_csv_input = _parse_csv


def _parse_csv(csv_input: TextIO | str, schema: Schema | None = None) -> pd.DataFrame:
    if schema is None or (kinds := _kinds_by_schema.get(schema.to_json())) is None:
        return _mlflows_csv_parser(csv_input, schema)  # type: ignore[no-any-return]
    try:
        return pd.read_csv(
            csv_input,
            dtype={name: "str" for name, kind in kinds.items() if kind != "number"},
            keep_default_na=False,
            na_values={name: _GAPS_AMONG_NUMBERS for name in kinds if kinds[name] == "number"},
            float_precision="round_trip",
        )
    except ValueError as error:
        raise MlflowException.invalid_parameter_value(f"The CSV cannot be read: {error}") from None
