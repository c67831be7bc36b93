import json
import re

import pytest
import schemathesis
from fastapi.testclient import TestClient
from hypothesis import given, settings
from schemathesis.checks import not_a_server_error

from tests.support import PENGUINS
from tests.support.processes import tuner
from tuner.api.app import create_app
from tuner.jobs.limits import Limits
from tuner.store.database import Database

LINE = {"type": "float", "low": 0, "high": 1}


def client(db, **options):
    return TestClient(
        create_app(Database(db), **options), "http://127.0.0.1", follow_redirects=False
    )


def test_with_a_token_everything_but_the_health_check_needs_it(sqlite):
    http = client(sqlite, token="sésame")
    paths = http.app.openapi()["paths"]
    calls = [
        (m, p.replace("{", "").replace("}", "")) for p in paths for m in paths[p] if p != "/healthz"
    ]
    for method, path in [
        *calls,
        ("get", "/docs"),
        ("get", "/openapi.json"),
        ("get", "/"),
        ("get", "/jobs/1/news"),
    ]:
        for header in (b"", b"Bearer wrong", "Basic sésame".encode()):
            assert http.request(method, path, headers={"Authorization": header}).status_code == 401
    assert http.get("/healthz").status_code == 200
    metrics = http.get(
        "/metrics", headers={"Authorization": "Bearer sésame".encode(), "Host": "tuner.test"}
    )
    assert 'tuner_jobs{status="queued"} 0.0' in metrics.text
    assert 'tuner_request_seconds_count{route="health",status="200"}' in metrics.text


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({}, 201),
        ({"Host": "[::1]:8000"}, 201),
        ({"Host": "localhost:8000", "Origin": "http://localhost:8000"}, 201),
        ({"Host": "rebound.test"}, 403),
        ({"Host": "127.0.0.1.rebound.test"}, 403),
        ({"Origin": "http://other.test"}, 403),
        ({"Origin": "http://127.0.0.1:3000"}, 403),
        ({"Origin": "null"}, 403),
        ({"Sec-Fetch-Site": "cross-site"}, 403),
    ],
)
def test_without_a_token_no_web_page_can_drive_the_service(sqlite, headers, status):
    reply = client(sqlite).post("/api/v1/datasets", files={"file": b"a,b\n1,2\n"}, headers=headers)
    assert reply.status_code == status


def test_serving_beyond_loopback_needs_a_token(sqlite, monkeypatch):
    monkeypatch.delenv("TUNER_TOKEN", raising=False)
    monkeypatch.setattr("logging.basicConfig", lambda **_: None)
    result = tuner("serve", "--host", "0.0.0.0", "--db", sqlite)
    assert (result.code, "Set TUNER_TOKEN" in result.stderr) == (1, True)


def test_each_limit_is_named_when_it_is_passed(sqlite, monkeypatch):
    small = {"UPLOAD_MB": 2, "ROWS": 400, "COLUMNS": 8, "PARAMETERS": 5, "CHOICES": 2}
    small |= {"TRIALS": 60, "PAGE_SIZE": 5, "QUEUED_JOBS": 1, "FIT_SECONDS": 9}
    for name, value in small.items():
        monkeypatch.setenv(f"TUNER_MAX_{name}", str(value))
    http = client(sqlite, limits=Limits.from_environment())

    def upload(content):
        return http.post("/api/v1/datasets", files={"file": content})

    def submit(**request):
        return http.post("/api/v1/jobs", json=request)

    job = {"dataset": upload(PENGUINS.read_bytes()).json()["id"], "target": "sex", "model": "knn"}
    refusals = {
        "UPLOAD_MB": upload(bytes(3 * 2**20)),
        "ROWS": upload(b"a,b\n" + b"1,2\n" * 400_000),
        "COLUMNS": upload(b"a,b,c,d,e,f,g,h,i\n"),
        "PARAMETERS": submit(space=dict.fromkeys("abcdef", LINE)),
        "CHOICES": submit(space={"x": {"type": "categorical", "choices": [1, 2, 3]}}),
        "TRIALS": submit(space={"x": LINE}, n_trials=61),
        "PAGE_SIZE": http.get("/api/v1/jobs?limit=6"),
        "FIT_SECONDS": submit(**job, trial_timeout=10),
        "QUEUED_JOBS": submit(**job).raise_for_status() and submit(**job),
    }
    for name, reply in refusals.items():
        assert reply.is_client_error
        assert f"TUNER_MAX_{name}" in reply.json()["detail"]


@pytest.mark.parametrize(
    "value",
    [
        "NaN",
        "1e999",
        "9" * 400,
        '"\\ud800"',
        '"\\u0000"',
        "[" * 50 + "]" * 50,
        "[" * 10**5,
        "9" * 5000,
    ],
    ids=lambda value: value[:12],
)
def test_what_json_should_not_hold_is_refused_wherever_it_stands(sqlite, value):
    http = client(sqlite)
    http.post("/api/v1/jobs", json={"space": {"x": LINE}})
    http.post("/api/v1/jobs/1/ask")
    for path, body, field in [
        ("", {"space": {"x": {"type": "categorical", "choices": ["@"]}}}, "space"),
        ("", {"space": {"x": LINE}, "name": "@"}, "name"),
        ("", {"space": {"x": LINE}, "swarm": {"size": "@"}}, "swarm"),
        ("/1/trials/0/tell", {"score": "@"}, "score"),
    ]:
        content = json.dumps(body).replace('"@"', value)
        reply = http.post(
            f"/api/v1/jobs{path}", content=content, headers={"Content-Type": "application/json"}
        )
        assert reply.is_client_error
        assert field in reply.json()["detail"] or len(value) > 1000  # too much even to parse


def test_no_request_that_the_specification_suggests_gives_a_500(sqlite, postgres):
    """Making up the requests takes longer than answering them, so both databases get the same."""

    def service_on(db):
        http = client(db)
        http.post("/api/v1/datasets", files={"file": PENGUINS.read_bytes()}).raise_for_status()
        http.post("/api/v1/jobs", json={"space": {"x": LINE}}).raise_for_status()
        # Without a key of its own, the first that it makes would shut out all later requests.
        admin = http.post("/api/v1/keys", json={"name": "tester", "role": "admin"}).json()["token"]
        return http.app, {"Authorization": f"Bearer {admin}"}

    services = [service_on(sqlite), service_on(postgres.new_database())]
    schema = schemathesis.openapi.from_dict(services[0][0].openapi())
    schema.app = services[0][0]
    operations = [result.ok() for result in schema.get_all_operations()]
    assert len(operations) > 15
    for operation in operations:
        for mode in schemathesis.GenerationMode:

            @settings(max_examples=8)
            @given(operation.as_strategy(generation_mode=mode))
            def check(case):
                for app, headers in services:
                    reply = case.call("http://127.0.0.1", headers=headers, app=app)
                    case.validate_response(reply, checks=[not_a_server_error])

            if mode == schemathesis.GenerationMode.POSITIVE or operation.body or operation.query:
                check()


@pytest.mark.parametrize("number", [2**31, 2**63, -(2**63) - 1])
def test_a_number_too_large_for_the_database_is_not_found(api, number):
    api.post("/jobs", json={"space": {"x": LINE}})
    operations = [
        (method, f"http://127.0.0.1{path}")
        for path, methods in api.app.openapi()["paths"].items()
        for method in methods
    ]
    pages = ["/jobs/{job}", "/jobs/{job}/trials/{number}", "/new/{dataset}", "/compare?job={job}"]
    for method, url in operations + [("get", f"http://127.0.0.1{page}") for page in pages]:
        for field in re.findall("{(job|number|dataset)}", url):
            filled = url.format_map({"job": 1, "number": 0, "dataset": 1} | {field: number})
            assert api.request(method, filled, json={}).status_code in (404, 422), filled
    assert api.put("/models/live", json={"job": number}).is_client_error
    for field in ("dataset", "from_job"):
        assert api.post("/jobs", json={"dataset": 1, "target": "y", field: number}).is_client_error
    assert api.get("/jobs", params={"dataset": number}).status_code in (200, 422)
