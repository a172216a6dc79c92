"""Each test that takes `setup`, `open_memory`, `memory` or `ann` here runs on both set-ups."""

import runpy
import shutil
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace
from urllib.parse import parse_qsl, urlsplit

import pytest

from ctxmode import Memory, Mode
from ctxmode_retrieval.index.chroma import Chroma
from services import chroma_url, postgres_url, unavailable  # noqa: F401
from support import HashEmbedder, no_constraints

MODES = [Mode("chat", window_turns=4), Mode("代码"), Mode("告警", isolated=True)]


class Setup:
    """Where a store lives, and a way to look at its index from outside."""

    def __init__(self, location, chroma=None):
        self.location, self.chroma = location, chroma

    def open(self, **options):
        quick = {"embedder": HashEmbedder(), "constraint_detector": no_constraints, "modes": MODES}
        return Memory(self.location, **{"chroma": self.chroma} | quick | options)

    @contextmanager
    def _client(self):
        import chromadb

        settings = chromadb.Settings(anonymized_telemetry=False)
        if self.chroma:
            url = urlsplit(self.chroma)
            client = chromadb.HttpClient(url.hostname, url.port, settings=settings, **dict(parse_qsl(url.query)))
        else:
            # A copy, since even reading an embedded index changes its files.
            copy = self.location.with_name("copy")
            shutil.rmtree(copy, ignore_errors=True)
            client = chromadb.PersistentClient(shutil.copytree(self.location / "chroma", copy), settings=settings)
        with client:
            yield client

    def collections(self):
        """What each collection that is not empty holds. An embedded store must be closed."""
        with self._client() as client:
            held = {collection.name: collection.get() for collection in client.list_collections()}
        return {name: records for name, records in held.items() if records["ids"]}

    def indexed(self):
        return sum(len(records["ids"]) for records in self.collections().values())

    def wipe_index(self):
        if not self.chroma:
            shutil.rmtree(self.location / "chroma")
            return
        with self._client() as client:
            for collection in client.list_collections():
                client.delete_collection(collection.name)


@pytest.fixture(params=["embedded", "servers"])
def setup(request, tmp_path):
    if request.param == "embedded":
        return Setup(tmp_path / "store")
    return request.getfixturevalue("on_servers")


@pytest.fixture
def on_servers(postgres_url, chroma_url):  # noqa: F811
    return Setup(postgres_url, chroma_url)


@pytest.fixture
def place():
    """Makes a set-up from a location and a Chroma URL."""
    return Setup


@pytest.fixture
def open_memory(setup):
    opened = []

    def open_(**options):
        opened.append(setup.open(**options))
        return opened[-1]

    yield open_
    for memory in opened:
        memory.close()


@pytest.fixture
def chroma_answers(monkeypatch):
    """The neighbours that Chroma returned, for each query that it answered."""
    answers, nearest = [], Chroma.nearest

    def recorded(*arguments):
        if found := nearest(*arguments):
            answers.append(found)
        return found

    monkeypatch.setattr(Chroma, "nearest", recorded)
    return answers


@pytest.fixture(scope="session")
def servers():
    return SimpleNamespace(**runpy.run_path(str(Path(__file__).parents[2] / "scripts" / "servers.py")))


@pytest.fixture
def own_chroma(servers, tmp_path):
    """A Chroma server that the test may stop."""
    with servers.Chroma(tmp_path / "chroma-server") as server:
        yield server


@pytest.fixture
def own_postgres(servers):
    """A PostgreSQL server that the test may stop."""
    with servers.scratch_folder() as folder:
        try:
            servers.postgres_programs()
        except servers.ServerError as error:
            unavailable(str(error))
        with servers.Postgres(folder / "postgres") as server:
            yield server
