import json
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from ctxmode import BusyError, InputError, Mode, ModelError, OpenAIChat
from support import HashEmbedder


@pytest.fixture
def endpoint():
    """Streams "Hello there", unless the request says to fail or to stop half way."""
    requests = []

    class Endpoint(BaseHTTPRequestHandler):
        def do_POST(self):
            requests.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            asked = requests[-1]["messages"][-1]["content"]
            self.send_response(503 if asked == "fail" else 200)
            self.send_header("Content-Type", "text/event-stream")
            self.end_headers()
            events = [json.dumps({"choices": [{"delta": {"content": text}}]}) for text in ("Hello ", "there")]
            for event in events[:1] if asked == "stop" else [*events, "[DONE]"]:
                self.wfile.write(f"data: {event}\n\n".encode())

    with HTTPServer(("127.0.0.1", 0), Endpoint) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield OpenAIChat("m", base_url=f"http://127.0.0.1:{server.server_port}/v1"), requests
        server.shutdown()


def test_chat_stores_assembles_streams_and_stores(open_memory, endpoint):
    ann, pieces = open_memory(llm=endpoint[0]).user("ann"), []
    ann.add("The boat is called Marigold.", session="old")
    reply = ann.chat("What is the boat called?", on_text=pieces.append)
    assert (reply.text, pieces) == ("Hello there", ["Hello ", "there"])
    assert endpoint[1][0]["messages"] == reply.context.messages
    assert "Marigold" in reply.context.messages[0]["content"]
    assert [entry.text for entry in ann.entries("default")] == ["What is the boat called?", "Hello there"]


@pytest.mark.parametrize(("text", "cause"), [("fail", "503"), ("stop", "cut off")])
def test_a_failed_answer_is_not_stored_but_its_request_is(open_memory, endpoint, text, cause):
    ann = open_memory(llm=endpoint[0]).user("ann")
    with pytest.raises(ModelError, match=cause):
        ann.chat(text)
    assert [entry.text for entry in ann.entries()] == [text]


def test_chat_without_an_llm_says_so(ann):
    with pytest.raises(InputError, match="llm="):
        ann.chat("Hello")
    assert ann.entries() == []


def test_each_mode_admits_three_chats_and_queues_sixteen(open_memory):
    release, running = threading.Event(), []

    class Slow:
        def stream(self, messages):
            running.append(messages[-1]["content"])
            if messages[-1]["content"] != "elsewhere":
                release.wait(60)
            yield "Done"

    modes = [Mode("a", window_turns=100), Mode("b")]
    ann = open_memory(llm=Slow(), embedder=HashEmbedder(), modes=modes).user("ann")
    with ThreadPoolExecutor(20) as pool:
        calls = [pool.submit(ann.chat, f"call {number}", mode="a") for number in range(20)]
        while len(running) < 3 or not any(call.done() for call in calls):
            time.sleep(0.01)
        assert ann.chat("elsewhere", mode="b").text == "Done"
        assert len(running) == 4
        release.set()
    assert [type(call.exception()) for call in calls if call.exception()] == [BusyError]
    assert len(ann.entries(mode="a")) == 38
