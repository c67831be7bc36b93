import pytest
from fastapi.testclient import TestClient

from tests.support.clock import HOUR, age_leases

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


def test_a_trial_is_handed_out_again_only_after_its_lease(api, db, new_study):
    kept, lapsing = new_study(n_trials=1), new_study(n_trials=1, lease_seconds=60)
    asked = [api.post(f"{study}/ask").json() for study in (kept, lapsing)]
    age_leases(db, 400)
    assert api.post(f"{kept}/ask").status_code == 204
    assert api.post(f"{lapsing}/ask").json() == asked[1]
    assert api.post(f"{kept}/trials/0/renew").json() == {"lease_seconds": 600}
    age_leases(db, 400)
    assert api.post(f"{kept}/ask").status_code == 204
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


def test_a_report_says_whether_to_prune_and_keeps_the_trial(api, db, new_study):
    study = new_study(max_steps=10, lease_seconds=HOUR)

    def report(number, score, step):
        return api.post(f"{study}/trials/{number}/report", json={"score": score, "step": step})

    api.post(f"{study}/ask")
    for step in range(1, 11):
        age_leases(db, HOUR / 2)
        assert report(0, None if step == 2 else 1, step).json() == {"prune": False}
    assert api.post(f"{study}/ask").json()["number"] == 1
    assert api.get(f"{study}/trials").json()["items"][0]["curve"][:2] == [[1, 1], [2, None]]
    api.post(f"{study}/trials/0/tell", json={"score": 1, "notes": {"path": "a.pt"}})
    assert [report(1, 0, step).json()["prune"] for step in (1, 2, 3)] == [False, False, True]
    assert [report(1, 0, 2).status_code, report(0, 1, 10).status_code] == [422, 409]
    assert api.post(f"{study}/trials/1/tell", json={"pruned": True}).json()["status"] == "pruned"
    assert [trial["notes"] for trial in api.get(f"{study}/front").json()["items"]] == [
        {"path": "a.pt"}
    ]


def test_a_study_with_several_objectives_has_a_front_and_no_best(api, new_study):
    study = new_study(direction={"a": "maximize", "b": "minimize"}, n_trials=3)
    for number, (a, b) in enumerate([(1, 1), (0, 2), (2, 3)]):
        api.post(f"{study}/ask")
        assert (
            api.post(f"{study}/trials/{number}/tell", json={"score": {"a": a}}).status_code == 422
        )
        api.post(f"{study}/trials/{number}/tell", json={"score": {"a": a, "b": b}})
    job, front = api.get(study).json(), api.get(f"{study}/front").json()["items"]
    assert (job["status"], job["best"], job["metric"]) == ("succeeded", None, "a, b")
    assert [trial["scores"] for trial in front] == [{"a": 2, "b": 3}, {"a": 1, "b": 1}]
    assert api.get(f"{study}/trials.csv").text.startswith("number,particle,status,score_a,score_b,")


@pytest.mark.parametrize("differ_by", ["header", "address"])
def test_a_client_whose_trial_was_taken_is_refused_and_the_other_goes_on(
    api, db, new_study, differ_by
):
    study = new_study(n_trials=1, lease_seconds=60)
    first, second, bystander = (
        TestClient(api.app, str(api.base_url), headers={"Tuner-Client": name})
        if differ_by == "header"
        else TestClient(api.app, str(api.base_url), client=(name, 1))
        for name in ("first", "second", "bystander")
    )

    def status(client, action, **body):
        return client.post(f"{study}/trials/0/{action}", json=body or None).status_code

    first.post(f"{study}/ask")
    age_leases(db, HOUR)
    assert status(first, "report", score=9, step=1) == 200  # nobody has taken it yet
    age_leases(db, HOUR)
    assert second.post(f"{study}/ask").json()["number"] == 0
    assert status(second, "report", score=1, step=1) == 200
    late = [status(first, "report", score=9, step=5), status(first, "tell", pruned=True)]
    assert [*late, status(first, "renew"), status(first, "release")] == [409] * 4
    assert status(second, "report", score=2, step=2) == 200
    assert [status(second, "release"), status(first, "report", score=9, step=6)] == [204, 409]
    assert status(bystander, "tell", score=2) == 200
    assert api.get(f"{study}/trials/0").json()["curve"] == [[1, 1], [2, 2]]


def test_no_trial_is_running_in_a_cancelled_study(api, new_study):
    study = new_study()
    api.post(f"{study}/ask")
    cursor = api.get(f"{study}/trials").json()["items"][-1]["cursor"]
    api.post(f"{study}/cancel")

    def statuses(**query):
        return [each["status"] for each in api.get(f"{study}/trials", params=query).json()["items"]]

    assert statuses() == statuses(after=cursor) == statuses(status="cancelled") == ["cancelled"]
    assert statuses(status="running") == []
    assert api.get(f"{study}/trials/0").json()["status"] == "cancelled"
    assert api.post(f"{study}/trials/0/report", json={"score": 1}).json() == {"prune": True}
    api.post(f"{study}/resume")
    assert (statuses(), statuses(status="cancelled")) == (["running"], [])
