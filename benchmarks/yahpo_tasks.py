"""The YAHPO Gym surrogates of Pfisterer and Schneider: networks fitted to real tuning runs."""

import json
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime

_IMPUTER = "num.impute.selected.cpo"
_FULL_DATA = {"trainsize": 1, "repl": 10}

# scenario: (categorical inputs, with the task first; numeric inputs; fixed inputs; score column)
SCENARIOS: dict[str, tuple[list[str], str, dict[str, int], int]] = {
    "lcbench": (
        ["OpenML_task_id"],
        "epoch batch_size learning_rate momentum weight_decay num_layers max_units max_dropout",
        {"epoch": 52},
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
        self._fixed = {**fixed, self._categories[0]: task_id}
        self._codes = json.loads((folder / "encoding.json").read_text())
        self.space = _space(json.loads((folder / "config_space.json").read_text()), self._fixed)
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        self._model = onnxruntime.InferenceSession(folder / "model.onnx", options)

    def score(self, params: dict[str, Any]) -> float:
        values = params | self._fixed
        codes = [self._codes[name][values.get(name, "#na#")] for name in self._categories]
        inputs = {
            "x_cat": np.array([codes], np.int32),
            "x_cont": np.array([[values.get(name, 0) for name in self._numbers]], np.float32),
        }
        return float(self._model.run(None, inputs)[0][0, self._column])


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
