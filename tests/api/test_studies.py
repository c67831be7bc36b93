import time

import pytest

SPACE = {"x": {"type": "float", "low": 0, "high": 1}}


@pytest.fixture
def new_study(api):
    return lambda **settings: (
        f"/jobs/{api.post('/jobs', json={'space': SPACE} | settings).json()['id']}"
    )


def test_the_first_tell_wins_and_the_last_ends_the_study(api, new_study):
    study = new_study(n_trials=2, direction="minimize")
    assert [api.post(f"{study}/ask").status_code for _ in range(3)] == [200, 200, 204]
    tells = [
        (0, {"score": 2}),
        (0, {"score": 2}),
        (0, {"score": 3}),
        (0, {"error": "x"}),
        (5, {"score": 1}),
        (1, {}),
    ]
    statuses = [api.post(f"{study}/trials/{n}/tell", json=body).status_code for n, body in tells]
    assert statuses == [200, 200, 409, 409, 404, 422]
    assert api.get(study).json()["status"] == "running"
    api.post(f"{study}/trials/1/tell", json={"score": 0})
    job = api.get(study).json()
    assert (job["status"], job["stop_reason"], job["best"]["number"]) == (
        "succeeded",
        "n_trials",
        1,
    )

    assert api.post(f"{study}/resume").status_code == 409
    assert api.post(f"{study}/resume", json={"n_trials": 1}).status_code == 422
    assert api.post(f"{study}/resume", json={"n_trials": 3}).json()["status"] == "running"
    assert api.post(f"{study}/ask").json()["number"] == 2
    api.delete(study)
    assert api.post(f"{study}/ask").status_code == 404


def test_a_follower_of_the_cursor_misses_no_late_result(api, new_study):
    study = new_study()
    for _ in range(3):
        api.post(f"{study}/ask")
    cursor = api.get(f"{study}/trials").json()["items"][-1]["cursor"]
    for number in (2, 0):
        api.post(f"{study}/trials/{number}/tell", json={"score": 1})
    news = api.get(f"{study}/trials", params={"after": cursor}).json()["items"]
    assert [(trial["number"], trial["status"]) for trial in news] == [
        (2, "complete"),
        (0, "complete"),
    ]


def test_a_trial_is_handed_out_again_only_after_its_lease(api, new_study):
    kept, lapsing = new_study(n_trials=1), new_study(n_trials=1, lease_seconds=0.05)
    asked = [api.post(f"{study}/ask").json() for study in (kept, lapsing)]
    time.sleep(0.1)
    assert api.post(f"{kept}/ask").status_code == 204
    assert api.post(f"{lapsing}/ask").json() == asked[1]
    assert api.post(f"{kept}/trials/0/renew").json() == {"lease_seconds": 600}
    api.post(f"{kept}/trials/0/tell", json={"score": 1})
    assert api.post(f"{kept}/trials/0/renew").status_code == 409


def test_an_idempotency_key_makes_one_job_and_one_trial(api, dataset):
    key = {"Idempotency-Key": "once"}
    for index, body in enumerate([{"dataset": dataset["id"], "target": "sex"}, {"space": SPACE}]):
        headers = {"Idempotency-Key": str(index)}
        assert {api.post("/jobs", json=body, headers=headers).json()["id"] for _ in range(2)} == {
            index + 1
        }
        assert api.post("/jobs", json=body | {"seed": 1}, headers=headers).status_code == 409
    numbers = [
        api.post("/jobs/2/ask", headers=headers).json()["number"] for headers in (key, {}, key)
    ]
    assert numbers == [0, 1, 0]
    assert api.post("/jobs/1/ask").status_code == 409


def test_swarm_settings_and_warm_starts_come_over_rest(api, new_study):
    study = new_study(
        swarm={"guide": False, "inertia": 1.1, "topology": "ring"}, warm_start=[{"x": 0.3}]
    )
    job = api.get(study).json()
    assert (job["swarm"]["topology"], job["warnings"][0]["code"]) == ("ring", "unstable_swarm")
    assert api.post(f"{study}/ask").json()["params"] == {"x": 0.3}
    assert api.get(f"{study}/diagnosis").json() == {"rounds": [], "findings": []}
