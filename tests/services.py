"""Fixtures for the tests that need PostgreSQL or a Chroma server: `from services import chroma_url, postgres_url`.

`python scripts/servers.py test pytest` starts both, and names them in CTXMODE_TEST_POSTGRES and CTXMODE_TEST_CHROMA.
"""

import os
import uuid
from contextlib import contextmanager
from urllib.parse import urlsplit

import httpx
import pytest


def unavailable(reason):
    """Skips the test, or fails it where every service is supposed to be there."""
    if os.environ.get("CTXMODE_REQUIRE_SERVICES"):
        pytest.fail(f"{reason} (CTXMODE_REQUIRE_SERVICES is set)", pytrace=False)
    pytest.skip(reason)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    return _without_skip((yield))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return _without_skip((yield))


def _without_skip(report):
    """With `-p services` and CTXMODE_REQUIRE_SERVICES, a skip of any kind is a failure."""
    if report.skipped and not hasattr(report, "wasxfail") and os.environ.get("CTXMODE_REQUIRE_SERVICES"):
        report.outcome, report.longrepr = "failed", f"{report.longrepr[-1]} (CTXMODE_REQUIRE_SERVICES is set)"
    return report


def _server(variable, name):
    return os.environ.get(variable) or unavailable(f"needs {name}: `make test-all` starts one, or set {variable}")


@contextmanager
def fresh_database():
    """The URL of an empty PostgreSQL database, which is dropped afterwards."""
    server, name = _server("CTXMODE_TEST_POSTGRES", "a PostgreSQL server"), f"test_{uuid.uuid4().hex}"
    import psycopg

    with psycopg.connect(server, autocommit=True) as admin:
        admin.execute(f"CREATE DATABASE {name}")
        try:
            yield urlsplit(server)._replace(path=f"/{name}").geturl()
        finally:
            admin.execute(f"DROP DATABASE {name} WITH (FORCE)")


@contextmanager
def fresh_chroma():
    """The URL of an empty database on the Chroma server, which is dropped afterwards."""
    server, name = _server("CTXMODE_TEST_CHROMA", "a Chroma server"), f"test_{uuid.uuid4().hex}"
    with httpx.Client(base_url=f"{server}/api/v2/tenants/default_tenant", timeout=60) as admin:
        admin.post("/databases", json={"name": name}).raise_for_status()
        try:
            yield f"{server}?database={name}"
        finally:
            # Dropping a database leaves its collections' files open in the server.
            for collection in admin.get(f"/databases/{name}/collections").raise_for_status().json():
                admin.delete(f"/databases/{name}/collections/{collection['name']}")
            admin.delete(f"/databases/{name}").raise_for_status()


@pytest.fixture
def postgres_url():
    with fresh_database() as url:
        yield url


@pytest.fixture
def chroma_url():
    with fresh_chroma() as url:
        yield url
