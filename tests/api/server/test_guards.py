import json
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest
from starlette.testclient import TestClient

from ctxmode.access import ADMIN, create_key, revoke_key
from ctxmode.server.app import create_app
from support import HashEmbedder, no_constraints


@pytest.mark.parametrize("path", ["/", "/inspector/main.js", "/v1/users", "/health"])
@pytest.mark.parametrize(
    "headers",
    [
        {"Host": "page.example"},
        {"Host": "localhost.page.example:80"},
        {"Host": "127.0.0.1.page.example"},
        {"Origin": "https://page.example"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "null"},
    ],
)
def test_another_site_cannot_reach_a_keyless_server(http, path, headers):
    assert http.get(path, headers=headers).status_code == 403


@pytest.mark.parametrize("host", ["localhost:8000", "LOCALHOST", "[::1]:8000", "127.0.0.1:8000"])
def test_the_servers_own_page_can(http, host):
    assert http.get("/v1/users", headers={"Host": host, "Origin": f"http://{host}"}).status_code == 200


def test_the_page_and_probes_need_no_key(locked):
    with locked.client() as anyone:
        assert all(anyone.get(path).is_success for path in ("/inspector/main.js", "/health", "/ready", "/openapi.json"))
        policy = anyone.get("/").raise_for_status().headers["content-security-policy"]
        assert "script-src 'self';" in policy and "unsafe" not in policy
        assert anyone.get("/inspector/%2E%2E/app.py").status_code == 404


def test_a_revoked_key_fails_at_once(locked):
    key, token = create_key(locked.memory, "brief", ADMIN)
    with locked.client(token) as client:
        assert client.get("/v1/rights").json()["admin"]
        revoke_key(locked.memory, key.id)
        assert client.get("/v1/rights").status_code == 401


def start_request(server, *headers):
    connection = socket.create_connection(("127.0.0.1", server.port), timeout=60)
    lines = ["POST /v1/users/ann/entries HTTP/1.1", "Host: localhost", f"Authorization: Bearer {server.admin}"]
    connection.sendall("\r\n".join([*lines, "Content-Type: application/json", *headers, "", ""]).encode())
    return connection


def test_an_oversized_body_is_refused_before_it_is_sent(locked):
    with start_request(locked, "Content-Length: 1000001") as connection:
        assert connection.recv(12) == b"HTTP/1.1 413"


def test_a_chunked_body_is_refused_before_it_ends(locked):
    with start_request(locked, "Transfer-Encoding: chunked") as connection:
        connection.sendall(b"%x\r\n%b" % (2_000_000, b" " * 1_000_001))
        assert connection.recv(12) == b"HTTP/1.1 413"
    assert "Traceback" not in locked.log()


def test_overload_gets_429_while_probes_still_answer(locked):
    body = json.dumps({"content": "Hello"}).encode()
    with locked.client(locked.admin) as client, ExitStack() as stack:
        headers = (f"Content-Length: {len(body)}", "Expect: 100-continue")
        waiting = [stack.enter_context(start_request(locked, *headers)) for _ in range(3)]
        assert all(connection.recv(100).startswith(b"HTTP/1.1 100") for connection in waiting)
        refused = client.get("/v1/users")
        assert (refused.status_code, refused.headers["retry-after"]) == (429, "1")
        assert client.get("/health").is_success
        for connection in waiting:
            connection.sendall(body)
            assert connection.recv(12) == b"HTTP/1.1 201"
        assert client.get("/v1/users").is_success


class StuckEmbedder(HashEmbedder):
    def __init__(self):
        super().__init__()
        self.reached, self.released = threading.Event(), threading.Event()

    def embed(self, texts, *, query=False):
        if "Hello" in texts:
            self.reached.set()
        assert self.released.wait(60)
        return super().embed(texts, query=query)


@pytest.fixture
def faulty(open_memory):
    """The app in this process, for faults that cannot be put into another."""
    embedder = StuckEmbedder()
    memory = open_memory(embedder=embedder, constraint_detector=no_constraints, vector_search="exact")
    with TestClient(create_app(memory), "http://localhost", raise_server_exceptions=False) as client:
        client.embedder, client.memory = embedder, memory
        yield client
        embedder.released.set()


def test_the_server_answers_while_the_model_is_busy_or_loading(faulty):
    with ThreadPoolExecutor() as pool:
        adding = pool.submit(faulty.post, "/v1/users/ann/entries", json={"content": "Hello"})
        assert faulty.embedder.reached.wait(60)
        assert [faulty.get(path).status_code for path in ("/health", "/v1/users", "/ready")] == [200, 200, 503]
        faulty.embedder.released.set()
        assert adding.result().status_code == 201


def test_an_unexpected_failure_has_the_usual_shape_and_hides_its_detail(faulty, monkeypatch):
    monkeypatch.setattr(faulty.memory, "users", lambda: {}["private"])
    response = faulty.get("/v1/users")
    assert (response.status_code, response.json()["error"]["type"]) == (500, "internal")
    assert "private" not in response.text
