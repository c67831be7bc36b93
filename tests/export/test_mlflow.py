"""The MLflow folder, served by MLflow itself."""

import importlib
import json
import os
import signal
import subprocess
import sys
import sysconfig
import venv
from contextlib import suppress
from importlib.metadata import distribution
from pathlib import Path

import httpx
import numpy as np
import pandas as pd
import pytest
from packaging.requirements import Requirement

from tests.support import wait_for
from tests.support.postgres import free_port
from tests.support.processes import tuner
from tuner import tune


def sales(rows):
    """Each column of words has a code that pandas, left to itself, reads as something else."""
    rng = np.random.default_rng(0)
    table = pd.DataFrame(
        {
            "region": rng.choice(["NA", "EU", "APAC"], rows),
            "extra": rng.choice(["None", "Some", None], rows),
            "release": rng.choice(["1.1", "1.10", "beta"], rows),
            "price": rng.uniform(1, 9, rows),
            "is_new": rng.random(rows) < 0.5,
            "day": pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(0, 99, rows), "D"),
        }
    )
    codes = (table["region"] == "NA") * 9 + (table["extra"] == "None") * 5
    amount = codes + (table["release"] == "1.10") * 3 + table["price"] + rng.normal(size=rows)
    return table.assign(amount=amount)


def needed_packages(requirements):
    """Resolve the requirements against what is installed, and fail on any version that differs."""
    waiting, found = list(map(Requirement, requirements)), {}
    while waiting:
        wanted = waiting.pop()
        package = distribution(wanted.name)
        assert wanted.specifier.contains(package.version, prereleases=True), wanted
        if (key := (package.name, *sorted(wanted.extras))) not in found:
            found[key], extras = package, [{"extra": each} for each in ("", *wanted.extras)]
            further = map(Requirement, package.requires or [])
            waiting += [r for r in further if not r.marker or any(map(r.marker.evaluate, extras))]
    return list(found.values())


def environment_of(requirements, folder):
    """Make a virtual environment of these requirements alone, from links to the installed ones."""
    venv.create(folder, symlinks=True)
    site = Path(sysconfig.get_path("purelib", "venv", {"base": str(folder)}))

    def link(path, installed):
        if not path.exists():
            path.symlink_to(installed)

    for package in needed_packages(requirements):
        for top in {file.parts[0] for file in package.files} - {"..", "__pycache__"}:
            link(site / top, package.locate_file(top))
        for script in package.entry_points.select(group="console_scripts"):
            program = folder / "bin" / script.name
            start = f"#!{folder}/bin/python\nimport {script.module}\n"
            program.write_text(f"{start}{script.module}.{script.attr}()\n")
            program.chmod(0o755)
    return folder / "bin"


def test_mlflow_serves_a_blend_with_the_folders_requirements_alone(sqlite, tmp_path):
    table = sales(200).assign(amount=lambda rows: np.where(rows["amount"] > 12, "high", "low"))
    options = {"n_trials": 3, "seed": 0, "verdict": False, "workers": 1, "progress": False}
    model = tune(table, "amount", db=sqlite, **options).model
    saving = ["model", 1, "--format", "mlflow", "--db", sqlite, "--output"]
    refused = tuner(*saving, tmp_path)
    assert (refused.code, "not an MLflow model" in refused.stderr) == (1, True)
    assert [tuner(*saving, tmp_path / "served").code for _ in range(2)] == [0, 0]
    assert "region" in (tmp_path / "served" / "MLmodel").read_text()
    requirements = (tmp_path / "served" / "requirements.txt").read_text().split()
    assert f"scikit-learn=={model.versions_['scikit-learn']}" in requirements
    programs = environment_of(requirements, tmp_path / "environment")
    variables = {"PATH": f"{programs}:{os.defpath}", "MLFLOW_DISABLE_TELEMETRY": "true"}
    alone = {"cwd": tmp_path, "env": variables, "start_new_session": True}
    assert subprocess.run(["python", "-c", "import tuner"], capture_output=True, **alone).returncode

    port, log = free_port(), tmp_path / "server.log"
    command = f"mlflow models serve -m served --env-manager local -p {port}".split()
    with log.open("w") as file:
        server = subprocess.Popen(command, stdout=file, stderr=file, **alone)
    rows = table.drop(columns="amount").query("release != 'beta'")[:30]
    records = json.loads(rows.to_json(orient="records", date_format="iso", double_precision=15))

    def answer(**request):
        assert server.poll() is None, log.read_text()
        with suppress(httpx.TransportError):
            return httpx.post(f"http://127.0.0.1:{port}/invocations", timeout=60, **request)

    try:
        replies = [wait_for(lambda: answer(json={"dataframe_records": records}))]
        replies += [answer(json={"inputs": records}), answer(json={"instances": records})]
        replies += [answer(content=rows.to_csv(index=False), headers={"Content-Type": "text/csv"})]
        strict = answer(json={"dataframe_records": records, "params": {"threshold": 0.99}})
        lacking = answer(content="region\nNA\n", headers={"Content-Type": "text/csv"})
    finally:
        os.killpg(server.pid, signal.SIGKILL)
        server.wait()
    for reply in replies:
        assert reply.is_success, reply.text
        served = pd.DataFrame(reply.json()["predictions"])
        assert served["prediction"].tolist() == model.predict(rows).tolist()
        assert served.iloc[:, 1:].to_numpy() == pytest.approx(model.predict_proba(rows))
    labels = [row["prediction"] for row in strict.json()["predictions"]]
    assert labels == model.predict(rows, threshold=0.99).tolist()
    assert (lacking.status_code, "missing columns 'extra'" in lacking.text) == (400, True)
    (tmp_path / "served" / "notes.txt").touch()
    assert tuner(*saving, tmp_path / "served").code == 1


@pytest.fixture(scope="module")
def regression(tmp_path_factory):
    """A model, and the same model as MLflow loads it."""
    folder = tmp_path_factory.mktemp("mlflow") / "model"
    result = tune(sales(300), "amount", model="linear", n_trials=1, workers=1, progress=False)
    result.save_mlflow(folder)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sys, "path", [*sys.path])  # MLflow adds the folder's code to it
        return result.model, importlib.import_module("mlflow.pyfunc").load_model(str(folder))


@pytest.mark.filterwarnings("ignore:Column")
@pytest.mark.parametrize(
    "change",
    [
        lambda rows: rows,
        lambda rows: rows.astype({"region": "category", "extra": "category", "day": "category"}),
        lambda rows: rows.assign(region=np.nan, extra=None),
        lambda rows: rows.assign(price=rows["price"].astype(int)),
        lambda rows: rows.assign(price=rows["price"].astype("float32"), is_new=1),
        lambda rows: rows.assign(price=pd.array([3, None] * 5, "Int64")),
        lambda rows: rows.assign(price=None, day=pd.NaT),
        lambda rows: rows.convert_dtypes(),
        lambda rows: rows.convert_dtypes(dtype_backend="pyarrow"),
        lambda rows: rows.astype(str).set_axis([7] * 10),
    ],
)
def test_it_takes_every_frame_that_the_saved_model_takes(regression, change):
    (model, served), rows = regression, change(sales(10))
    predicted = served.predict(rows)
    assert list(predicted) == ["prediction"]
    assert predicted["prediction"].tolist() == pytest.approx(model.predict(rows))


def test_it_explains_when_asked(regression):
    (model, served), rows = regression, sales(2)
    reply = served.predict(rows, params={"explain": True})
    assert list(reply) == ["prediction", *(f"share_{name}" for name in model.layout.kinds), "base"]
    assert reply.iloc[:, 1:].to_numpy() == pytest.approx(model.explain(rows).to_numpy())


def test_a_regression_gives_intervals(regression):
    (model, served), rows = regression, sales(10)
    predicted = served.predict(rows, params={"interval": 0.9})
    assert predicted["prediction"].tolist() == pytest.approx(model.predict(rows))
    ends = predicted[["prediction_low", "prediction_high"]].to_numpy()
    assert ends == pytest.approx(model.predict_interval(rows, 0.9))
    with pytest.raises(importlib.import_module("mlflow").MlflowException, match="between 0 and 1"):
        served.predict(rows, params={"interval": 90})
