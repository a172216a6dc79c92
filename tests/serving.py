"""Starts `ctxmode serve` as a real process on a free loopback port."""

import os
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import httpx

CTXMODE = [sys.executable, "-c", "from ctxmode.cli import main; main()"]


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@dataclass
class Server:
    url: str
    port: int
    store: Path | str
    process: subprocess.Popen
    log_file: Path

    def client(self, key=None):
        headers = {"Authorization": f"Bearer {key}"} if key else {}
        return httpx.Client(base_url=self.url, headers=headers, timeout=120, trust_env=False)

    def log(self):
        return self.log_file.read_text()

    def stop(self):
        """Asks for a clean shutdown, and returns the exit status."""
        self.process.terminate()
        try:
            return self.process.wait(90)
        finally:
            self.process.kill()

    def wait_until_ready(self):
        deadline = time.monotonic() + 300
        with self.client() as client:
            while self.process.poll() is None and time.monotonic() < deadline:
                with suppress(httpx.TransportError):
                    if (status := client.get("/ready").status_code) == 200:
                        return
                    if status != 503:
                        break
                time.sleep(0.1)
        raise AssertionError(f"The server did not get ready:\n{self.log()[-5000:]}")


@contextmanager
def serving(store, *flags, env=None):
    """Yields a Server that is ready. `flags` go to `ctxmode serve`."""
    port = free_port()
    with tempfile.TemporaryDirectory() as folder, (log_file := Path(folder, "server.log")).open("wb") as log:
        command = [*CTXMODE, "serve", "--store", str(store), "--port", str(port), *map(str, flags)]
        process = subprocess.Popen(command, cwd=folder, env=os.environ | (env or {}), stdout=log, stderr=log)
        server = Server(f"http://127.0.0.1:{port}", port, store, process, log_file)
        try:
            server.wait_until_ready()
            yield server
        finally:
            server.stop()
