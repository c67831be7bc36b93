"""The MLflow folder, served by MLflow itself."""

import importlib
import json
import os
import re
import signal
import sys
from contextlib import suppress
from pathlib import Path

import httpx
import pandas as pd
import pytest

from tests.support import PENGUINS, wait_for
from tests.support.postgres import free_port
from tests.support.processes import tuner
from tuner import tune


def test_mlflow_serves_a_blend_from_the_folders_own_code(sqlite, tmp_path, processes):
    result = tune(
        PENGUINS, "species", n_trials=3, verdict=False, db=sqlite, workers=1, progress=False
    )
    saving = ["model", 1, "--format", "mlflow", "--db", sqlite, "--output"]
    refused = tuner(*saving, tmp_path)
    assert (refused.code, "not an MLflow model" in refused.stderr) == (1, True)
    assert [tuner(*saving, tmp_path / "served").code for _ in range(2)] == [0, 0]
    requirements = (tmp_path / "served" / "requirements.txt").read_text()
    assert re.search(r"^scikit-learn==\d", requirements, re.MULTILINE)
    assert "swarm" not in requirements
    assert "bill_length_mm" in (tmp_path / "served" / "MLmodel").read_text()

    # Each library that our code loads there must be required, so the others are made to fail.
    blocked = "alembic chardet jinja2 openpyxl plotly sqlalchemy tenacity typer".split()
    copy = tmp_path / "served" / "code" / "tuner" / "__init__.py"
    check = f"""
import sys
sys.modules.update(dict.fromkeys({{*{blocked}}} - {{*sys.modules}}))
open("used", "w")
"""
    copy.write_text(copy.read_text() + check)
    port, path = free_port(), f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    command = [
        "-m",
        "mlflow",
        "models",
        "serve",
        "-m",
        "served",
        "--env-manager",
        "local",
        "-p",
        port,
    ]
    server = processes.python(*command, env={"PATH": path, "MLFLOW_DISABLE_TELEMETRY": "true"})
    rows = pd.read_csv(PENGUINS).drop(columns="species")[:6]  # one has gaps
    body = {"dataframe_records": json.loads(rows.to_json(orient="records"))}

    def answer():
        assert server.poll() is None, server.output()
        with suppress(httpx.TransportError):
            return httpx.post(f"http://127.0.0.1:{port}/invocations", json=body, timeout=60)

    try:
        reply = wait_for(answer)
    finally:
        os.killpg(server.pid, signal.SIGKILL)
    assert reply.is_success, reply.text
    served = pd.DataFrame(reply.json()["predictions"])
    assert served["prediction"].tolist() == result.model.predict(rows).tolist()
    assert served.iloc[:, 1:].to_numpy() == pytest.approx(result.model.predict_proba(rows))
    assert (tmp_path / "used").exists()
    (tmp_path / "served" / "notes.txt").touch()
    assert tuner(*saving, tmp_path / "served").code == 1


def test_it_takes_a_frame_as_pandas_reads_it(tmp_path, monkeypatch):
    penguins = pd.read_csv(PENGUINS).assign(is_late=lambda rows: rows["year"] > 2007)
    options = {"model": "linear", "n_trials": 1, "verdict": False, "progress": False}
    result = tune(penguins, "body_mass_g", workers=1, **options)
    result.save_mlflow(tmp_path / "model")
    monkeypatch.setattr(sys, "path", [*sys.path])  # MLflow adds the folder's code to it
    served = importlib.import_module("mlflow.pyfunc").load_model(str(tmp_path / "model"))
    predicted = served.predict(penguins[:5])["prediction"]
    assert predicted.tolist() == pytest.approx(result.model.predict(penguins[:5]))
