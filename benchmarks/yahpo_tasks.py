"""The YAHPO Gym surrogates of Pfisterer and Schneider: networks fitted to real tuning runs."""

import json
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime

from benchmarks.harness import Array

EPOCHS = 52
_LEAST_SECONDS = 0.001
_IMPUTER = "num.impute.selected.cpo"
_FULL_DATA = {"trainsize": 1, "repl": 10}

# scenario: (categorical inputs, with the task first; numeric inputs; fixed inputs; score column)
SCENARIOS: dict[str, tuple[list[str], str, dict[str, int], int]] = {
    "lcbench": (
        ["OpenML_task_id"],
        "epoch batch_size learning_rate momentum weight_decay num_layers max_units max_dropout",
        {"epoch": EPOCHS},
        1,
    ),
    "rbv2_rpart": (
        ["task_id", _IMPUTER],
        "cp maxdepth minbucket minsplit trainsize repl",
        _FULL_DATA,
        0,
    ),
    "rbv2_xgboost": (
        ["task_id", "booster", _IMPUTER],
        "nrounds eta gamma lambda alpha subsample max_depth min_child_weight colsample_bytree "
        "colsample_bylevel rate_drop skip_drop trainsize repl",
        _FULL_DATA,
        0,
    ),
}


class SurrogateTask:
    def __init__(self, name: str, shared: Path) -> None:
        scenario, task_id = name.split("/")
        folder = shared / "yahpo" / scenario
        self._categories, numbers, fixed, self._column = SCENARIOS[scenario]
        self._numbers = numbers.split()
        self._time_column = 0 if scenario == "lcbench" else 6
        self._fixed = {**fixed, self._categories[0]: task_id}
        self._codes = json.loads((folder / "encoding.json").read_text())
        self.space = _space(json.loads((folder / "config_space.json").read_text()), self._fixed)
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        self._model = onnxruntime.InferenceSession(folder / "model.onnx", options)

    def score(self, params: dict[str, Any]) -> float:
        return float(self._outputs([params])[0, self._column])

    def curve(self, params: dict[str, Any]) -> list[float]:
        """An lcbench network's score after each epoch."""
        outputs = self._outputs([params | {"epoch": epoch + 1} for epoch in range(EPOCHS)])
        return list(outputs[:, self._column].tolist())

    def scores_and_times(self, settings: list[dict[str, Any]]) -> Array:
        """For each, its score and the logarithm of its training time."""
        outputs = self._outputs(settings)
        times = np.maximum(outputs[:, self._time_column], _LEAST_SECONDS)
        return np.column_stack([outputs[:, self._column], np.log(times)])

    def _outputs(self, settings: list[dict[str, Any]]) -> Array:
        rows = [self._fixed | params for params in settings]
        codes = [[self._codes[c][row.get(c, "#na#")] for c in self._categories] for row in rows]
        numbers = [[row.get(name, 0) for name in self._numbers] for row in rows]
        inputs = {"x_cat": np.array(codes, np.int32), "x_cont": np.array(numbers, np.float32)}
        return np.array(self._model.run(None, inputs)[0], float)


@cache
def load_task(name: str, shared: Path) -> SurrogateTask:
    return SurrogateTask(name, shared)


def _space(config: dict[str, Any], fixed: dict[str, Any]) -> dict[str, Any]:
    space: dict[str, Any] = {}
    for of in config["hyperparameters"]:
        if of["name"] in fixed:
            continue
        if of["type"] == "categorical":
            space[of["name"]] = {"type": "categorical", "choices": of["choices"]}
        else:
            kind = of["type"].removeprefix("uniform_")
            space[of["name"]] = {
                "type": kind,
                "low": of["lower"],
                "high": of["upper"],
                "log": of["log"],
            }
    for condition in config["conditions"]:
        values = condition.get("values") or [condition["value"]]
        space[condition["child"]]["when"] = {condition["parent"]: values}
    return space
