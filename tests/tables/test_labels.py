"""A label is predicted as the table wrote it, though reading tidies the words of its cells."""

import io
import runpy

import numpy as np
import pandas as pd
import pytest
from fastapi.testclient import TestClient

from tests.support.processes import tuner
from tests.support.tables import prepared, saved
from tuner import tune
from tuner.api.app import create_app
from tuner.store.database import Database

# As written, these sort in another order than they do once they are tidied.
LABELS = ["a\nz", "a b", "a\r\ny", "a\tx", "a  w", "a\N{NO-BREAK SPACE}v", "e\u0301"]
QUICK = {"model": "knn", "n_trials": 1, "keep": ["x"], "workers": 1, "progress": False}


def labelled(labels):
    codes = np.arange(40 * len(labels)) % len(labels)
    return pd.DataFrame({"x": codes + 0.5, "y": np.array(labels, dtype=object)[codes]})


def test_every_interface_gives_the_labels_as_they_were_written(tmp_path, sqlite, monkeypatch):
    table, file, output = labelled(LABELS), tmp_path / "t.csv", tmp_path / "predicted.csv"
    file.write_bytes(saved(table))
    result, truth = tune(file, "y", db=sqlite, verdict=False, **QUICK), table["y"].tolist()
    assert result.model.predict(table).tolist() == truth
    assert result.model.classes_.tolist() == sorted(LABELS)
    assert result.model.classes_[result.model.predict_proba(table).argmax(axis=1)].tolist() == truth
    assert result.model.score(table, truth) == 1

    printed = tuner("predict", 1, file, "--db", sqlite).stdout
    assert tuner("predict", 1, file, "--db", sqlite, "--output", output).code == 0
    api = TestClient(create_app(Database(sqlite)), "http://127.0.0.1/api/v1")
    rows = {"rows": table[["x"]].to_dict("records")}
    assert api.post("/jobs/1/predict", json=rows).json()["predictions"] == truth
    replied = api.post("/jobs/1/predict?format=csv", json=rows).content
    for content in (printed.encode(), output.read_bytes(), replied):
        assert pd.read_csv(io.BytesIO(content))["prediction"].tolist() == truth

    result.save_code(tmp_path / "train.py")
    monkeypatch.syspath_prepend(tmp_path)
    script = runpy.run_path(str(tmp_path / "train.py"))
    model = script["train"](script["read_table"](tmp_path / script["TABLE"]))
    assert script["predict"](model, table)["prediction"].tolist() == truth


def test_a_frames_labels_keep_the_spaces_around_them():
    table = labelled([" no", "yes "])
    model = tune(table, "y", **QUICK).model
    assert (model.predict(table).tolist(), model.positive_class_) == (table["y"].tolist(), "yes ")
    assert model.score(table, table["y"].str.strip()) == 1


@pytest.mark.parametrize(
    ("cells", "labels"),
    [
        (["a\nb", "a\nb", "a b", "A  B", "c"], ["a\nb", "c"]),  # the commonest spelling stands
        (["a b", "a b", "a\nb", "c"], ["a b", "c"]),
        ([" a ", "b\t"], ["a", "b"]),  # in CSV, the spaces around a cell are padding
        ([f"a label of\nmany words {each}" for each in "abcdefghij"], None),
    ],
)
def test_the_spellings_of_one_label_are_one_class(cells, labels):
    found = prepared(labelled(cells)[:300], model="tree", keep=["x"]).task.labels
    assert sorted(found) == (labels or cells)
