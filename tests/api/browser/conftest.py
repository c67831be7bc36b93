import os

import pytest
from playwright.sync_api import sync_playwright

from tests.support.browser import launch


@pytest.fixture(scope="module")
def playwright():
    with sync_playwright() as started:
        yield started


@pytest.fixture(scope="module")
def browser(playwright):
    with launch(playwright) as launched:
        yield launched


@pytest.fixture(scope="session")
def new_dashboard_db(request, tmp_path_factory):
    """Makes databases for the tests in a browser, of the kind that TEST_DATABASE names."""
    if os.environ.get("TEST_DATABASE") == "postgres":
        return request.getfixturevalue("_postgres_server").new_database
    return lambda: str(tmp_path_factory.mktemp("dashboard") / "test.db")


@pytest.fixture
def dashboard_db(new_dashboard_db):
    return new_dashboard_db()
