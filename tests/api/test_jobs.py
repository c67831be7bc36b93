import io
import json

import httpx
import joblib
import pandas as pd
import pytest

from tests.support import PENGUINS, repeatable, wait_for
from tests.support.processes import tuner


def all_pages(http, path, limit):
    page = http.get(path, params={"limit": limit}).json()
    items = page["items"]
    while page["next"] is not None:
        page = http.get(path, params={"limit": limit, "after": page["next"]}).json()
        items += page["items"]
    return items


def test_from_an_upload_to_a_model_as_on_the_command_line(db, processes):
    http = httpx.Client(base_url=f"{processes.serve(db).url}/api/v1")
    dataset = http.post("/datasets", files={"file": PENGUINS.read_bytes()}).json()
    request = {"dataset": dataset["id"], "target": "species", "model": "knn", "n_trials": 25}
    path = f"/jobs/{http.post('/jobs', json=request | {'seed': 1}).json()['id']}"
    options = "--target species --model knn --trials 25 --seed 1 --json".split()
    here = tuner("tune", PENGUINS, *options, "--db", db).json
    wait_for(lambda: http.get(path).json()["status"] not in ("queued", "running"))

    job, trials = http.get(path).json(), all_pages(http, f"{path}/trials", 7)
    assert (job["status"], job["trials_done"], job["stop_reason"]) == ("succeeded", 25, "n_trials")
    assert job == tuner("show", job["id"], "--db", db, "--json").json
    assert trials == tuner("trials", job["id"], "--db", db, "--json").json["items"]
    assert repeatable(trials) == repeatable(all_pages(http, f"/jobs/{here['id']}/trials", 25))
    assert all_pages(http, "/jobs", 1) == tuner("jobs", "--db", db, "--json").json["items"]

    particles = all_pages(http, f"{path}/particles", 3)
    assert sorted(number for particle in particles for number in particle["trials"]) == list(
        range(25)
    )
    assert job["best"] in [particle["best"] for particle in particles]

    model = joblib.load(io.BytesIO(http.get(f"{path}/model").content))
    assert set(model.predict(pd.read_csv(PENGUINS))) == {"Adelie", "Chinstrap", "Gentoo"}


def test_a_dataset_stays_while_a_job_needs_it(api, dataset):
    assert (dataset["rows"], dataset["columns"][6]["missing"]) == (344, 11)
    assert api.get("/datasets").json() == {"items": [dataset], "next": None}
    job = api.post("/jobs", json={"dataset": dataset["id"], "target": "species"}).json()
    assert api.get(f"/jobs/{job['id']}/model").status_code == 409
    assert api.delete(f"/datasets/{dataset['id']}").status_code == 409
    assert api.delete(f"/jobs/{job['id']}").status_code == 204
    assert api.delete(f"/datasets/{dataset['id']}").status_code == 204
    assert api.get(f"/datasets/{dataset['id']}").status_code == 404


def test_an_upload_takes_the_reading_options(api):
    files = {"file": b"a;b\n1.234;x\n"}
    assert "--decimal" in api.post("/datasets", files=files).json()["detail"]
    reply = api.post("/datasets", files=files, data={"decimal": "comma"})
    assert reply.json()["columns"][0]["max"] == 1234


def test_bad_requests_name_the_cause_and_store_nothing(api, dataset):
    choice = {"type": "categorical", "choices": [1]}
    for change, status, message in [
        ({"dataset": 99}, 404, "no dataset 99"),
        ({"dataset": 10**30}, 404, "no dataset"),
        ({"target": "speces"}, 422, "Did you mean 'species'"),
        ({"target": "\ud800\0"}, 422, "target"),
        ({"model": "os.system"}, 422, "Unknown model"),
        ({"metric": "os.system"}, 422, "Unknown metric"),
        ({"model": "forest", "space": {"n_jobs": choice}}, 422, "Unknown forest parameter"),
        ({"model": "svm", "space": {"C": choice | {"when": {"C": [1]}}}}, 422, "cycle"),
        ({"n_trials": float("nan")}, 422, "n_trials"),
        ({"n_trials": True}, 422, "n_trials"),
        ({"time_budget": float("inf")}, 422, "time_budget"),
        ({"seed": 2**64}, 422, "seed"),
        ({"n_trails": 5}, 422, "n_trails"),
    ]:
        body = json.dumps({"dataset": dataset["id"], "target": "species"} | change)
        reply = api.post("/jobs", content=body, headers={"Content-Type": "application/json"})
        assert (reply.status_code, message in reply.json()["detail"]) == (status, True), reply.text
    assert api.get("/jobs").json()["items"] == []


@pytest.mark.parametrize("job", ["7", "nope", "-1", str(10**30)])
def test_an_unknown_id_is_404(api, job):
    for part in ("", "/trials", "/particles", "/model"):
        assert api.get(f"/jobs/{job}{part}").status_code == 404
