import os
import shutil
import subprocess
import sys
import zipfile

from tests.support import PENGUINS, ROOT


def test_the_wheel_has_one_top_level_name_and_runs_a_job(tmp_path):
    source = tmp_path / "source"
    for name in ("tuner", "api", "migrations"):
        shutil.copytree(ROOT / name, source / name)
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, source)
    build = [sys.executable, *"-m build --wheel --no-isolation --outdir".split(), tmp_path, source]
    subprocess.run(build, check=True, capture_output=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        names = set(wheel.namelist())
        wheel.extractall(tmp_path / "site")
    expected = {
        f"tuner/{path.relative_to(source)}".replace("tuner/tuner/", "tuner/")
        for folder in ("tuner", "api", "migrations")
        for path in (source / folder).rglob("*.*")
        if path.suffix not in (".pyc", ".pyi")
    }
    assert {name for name in names if "dist-info" not in name} == expected

    job = ["tune", PENGUINS, *"--target species --model tree --trials 2 --workers 1".split()]
    environment = os.environ | {"PYTHONPATH": str(tmp_path / "site")}
    printed = subprocess.check_output(
        [sys.executable, "-m", "tuner", *job], cwd=tmp_path, env=environment
    )
    assert b"succeeded" in printed
