"""Stores one of everything with commit 64c413f, whose modules it imports."""

from contextlib import suppress

from tests.released import common
from tuner.jobs.create import TableFile, draft_job, start_here
from tuner.jobs.run import Runner
from tuner.jobs.settings import TuneSettings
from tuner.jobs.views import model_file
from tuner.store.database import Database
from tuner.tables.options import ReadingOptions

FAMILIES = ["linear", "svm", "knn", "tree", "forest", "boosting", "mlp"]


def tune(db, file, killed_after=None, **settings):
    def on_trial(study):
        if study.trials_done == killed_after:
            raise common.Killed

    table = TableFile.read(file.name, file.read_bytes(), ReadingOptions())
    claim = start_here(db, table, draft_job(table, TuneSettings(seed=0, **settings)))
    with suppress(common.Killed):
        Runner(1, on_trial=on_trial).run(claim, table)
    return claim.job.id


def fill(target, folder):
    """Fill a database. This release has no keys, so it returns no token."""
    db, shop = Database(target), folder / "shop.csv"
    sold = {"target": "sold", "drop": ["price"], "metric": "f1"}
    price = {"target": "price", "n_trials": 3}
    tune(db, shop, name="finished", model="svm", n_trials=6, **sold)
    tune(
        db,
        shop,
        name="interrupted",
        model="tree",
        n_trials=common.MORE_TRIALS,
        killed_after=4,
        **sold,
    )
    illegal = {"max_depth": {"type": "int", "low": -20, "high": -1}}
    tune(db, shop, name="failed", model="tree", space=illegal, **price)
    tune(db, folder / "waits.parquet", name="durations", model="linear", **price)
    tune(db, folder / "sites.xlsx", name="merged cells", model="knn", **price)

    http = common.service(target)
    http.post("/datasets", files={"file": ("small.csv", (folder / "small.csv").read_bytes())})
    common.start_searches(http, target)


def save_models(folder, scratch):
    db = Database(scratch / "models.db")
    for family in FAMILIES:
        for target, other in [("sold", "price"), ("price", "sold")]:
            settings = {"target": target, "drop": [other], "model": family, "n_trials": 1}
            content = model_file(db, tune(db, folder / "small.csv", **settings))
            (folder / f"{family}-{target}.joblib").write_bytes(content)
