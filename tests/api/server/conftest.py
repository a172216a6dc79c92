import json
import threading
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from ctxmode import Memory
from ctxmode.access import ADMIN, create_key
from serving import serving

CALLS = [
    {"id": f"call_{n}", "type": "function", "function": {"name": "weather", "arguments": f'{{"city": "{city}"}}'}}
    for n, city in enumerate(("Oslo", "北京"))
]


class Model(BaseHTTPRequestHandler):
    """An OpenAI-compatible server. The model's name picks a behaviour, and the parameter `say` the answer."""

    protocol_version = "HTTP/1.1"

    def log_message(self, *_):
        pass

    def answer(self, status, body, **headers):
        data = json.dumps(body).encode()
        self.send_response(status)
        for key, value in {"Content-Type": "application/json", "Content-Length": len(data), **headers}.items():
            self.send_header(key, value)
        self.end_headers()
        self.wfile.write(data)

    def do_GET(self):
        self.server.headers = self.headers
        if self.path != "/v1/models":
            return self.answer(200, {"id": self.path, "object": "model"})
        return self.answer(
            200, {"object": "list", "data": [{"id": "tiny", "object": "model"}]}, **{"Set-Cookie": "seen=1"}
        )

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        model, text = body.get("model"), body.get("say") or f"Answer {uuid.uuid4().hex[:8]}."
        calls = CALLS if body.get("tools") and body["messages"][-1]["role"] == "user" else None
        if model == "refuses":
            return self.answer(429, {"error": {"message": "Slow down", "code": "rate"}}, **{"Retry-After": "7"})
        if model == "hangs up":
            self.close_connection = True
            return None
        self.server.headers, self.server.body = self.headers, body
        if body.get("stream"):
            self.close_connection = True
            try:
                self.stream(model, text, calls, body.get("n") or 1)
            except OSError:
                self.server.hung_up.set()
        else:
            message = {"role": "assistant", "content": None if calls else text, "tool_calls": calls, "refusal": None}
            choices = [{"index": 0, "message": message, "finish_reason": "stop"}]
            if body.get("n") == 2:
                choices.append({"index": 1, "message": message | {"content": "Another."}, "finish_reason": "stop"})
            self.answer(200, {"id": "c1", "object": "chat.completion", "model": model, "choices": choices})

    def event(self, data):
        line = f"data: {data if isinstance(data, str) else json.dumps(data, ensure_ascii=False)}\n\n".encode()
        self.wfile.write(b"%x\r\n%b\r\n" % (len(line), line))

    def delta(self, index=0, finish=None, **delta):
        choices = [{"index": index, "delta": delta, "finish_reason": finish}]
        self.event({"id": "c1", "object": "chat.completion.chunk", "created": 1, "model": "tiny", "choices": choices})

    def stream(self, model, text, calls, choices):
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.send_header("Transfer-Encoding", "chunked")
        self.send_header("Connection", "close")
        self.end_headers()
        self.delta(role="assistant")
        for index, call in enumerate(calls or ()):
            self.delta(tool_calls=[{**call, "index": index, "function": {"name": "weather", "arguments": ""}}])
        for part in (slice(5), slice(5, None)):
            for index, call in enumerate(calls or ()):
                self.delta(
                    tool_calls=[{"index": index, "function": {"arguments": call["function"]["arguments"][part]}}]
                )
            for index in range(0 if calls else choices):
                self.delta(index, content="Other" if index else text[part])
        while model == "endless" and not self.server.closing.wait(0.02):
            self.delta(content=" and")
        if model == "fails":
            self.event({"error": {"message": "Out of memory"}})
        if model not in ("drops", "stops", "fails"):
            self.delta(finish="stop")
        if model not in ("drops", "stops"):
            self.event("[DONE]")
        if model != "drops":
            self.wfile.write(b"0\r\n\r\n")


@pytest.fixture(scope="session")
def upstream():
    """Keeps the `headers` and `body` of the last request that it did not refuse."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Model) as server:
        server.url, server.calls = f"http://127.0.0.1:{server.server_port}/v1", CALLS
        server.hung_up, server.closing = threading.Event(), threading.Event()
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.closing.set()
        server.shutdown()


@pytest.fixture(scope="session")
def flags(upstream, tmp_path_factory):
    config = tmp_path_factory.mktemp("config") / "ctxmode.toml"
    models = {"llm": "tiny", "memory_llm": "refuses"}
    tables = [f'[{table}]\nmodel = "{model}"\nbase_url = "{upstream.url}"' for table, model in models.items()]
    config.write_text("\n".join([*tables, "[modes.general]", '[modes."账单"]']), encoding="utf-8")
    return "--upstream", upstream.url, "--config", config


@pytest.fixture(scope="session")
def server(flags, tmp_path_factory):
    """Without keys."""
    with serving(tmp_path_factory.mktemp("open") / "store", *flags, "--log") as server:
        yield server


@pytest.fixture
def http(server):
    with server.client() as client:
        yield client


@pytest.fixture(scope="session")
def locked(flags, tmp_path_factory):
    """With keys and low limits. `memory` is its store, opened in this process."""
    store = tmp_path_factory.mktemp("locked") / "store"
    limits = ("--max-body", 1, "--max-requests", 3)
    with Memory(store) as memory:
        _, token = create_key(memory, "root", ADMIN)
        with serving(store, *flags, *limits, env={"CTXMODE_UPSTREAM_KEY": "sk-upstream"}) as server:
            server.memory, server.admin = memory, token
            yield server


@pytest.fixture
def name():
    """Of a user or knowledge base that no other test has."""
    return f"u{uuid.uuid4().hex[:10]}"
