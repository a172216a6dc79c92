"""Runs PostgreSQL, Chroma and ctxmode workers on loopback, without Docker.

python scripts/servers.py test COMMAND...    runs a command beside throwaway servers for the tests
python scripts/servers.py cluster FOLDER     runs two workers on both servers until Ctrl-C, with data in FOLDER
"""

# ruff: noqa: T201

import argparse
import os
import secrets
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import httpx

HOST = "127.0.0.1"
_START_SECONDS, _STOP_SECONDS = 180, 30
_CLUSTER_PORTS = (8000, 8001)


class ServerError(Exception):
    pass


def free_port() -> int:
    with socket.socket() as listener:
        listener.bind((HOST, 0))
        return listener.getsockname()[1]


def _beside_python(program: str) -> str:
    return str(Path(sys.executable).with_name(program))


def postgres_programs() -> Path:
    """Debian keeps the server's programs off the PATH."""
    debian = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"), key=lambda path: float(path.parts[-3]))
    if found := shutil.which("initdb") or (debian and debian[-1]):
        return Path(found).resolve().parent
    raise ServerError("PostgreSQL's initdb is not on the PATH. Install PostgreSQL: apt-get install postgresql")


class Server:
    """A process that keeps its port and its files across restarts."""

    health_path = ""
    stop_signal = signal.SIGTERM

    def __init__(self, folder: Path, port: int | None = None) -> None:
        self.folder, self.port = folder, port or free_port()
        self.url = f"http://{HOST}:{self.port}"
        self.log = folder.with_suffix(".log")
        self.options: dict = {}
        self.process: subprocess.Popen | None = None

    def command(self) -> list[str]:
        raise NotImplementedError

    def answers(self) -> bool:
        try:
            return httpx.get(self.url + self.health_path, timeout=5, trust_env=False, verify=False).is_success
        except httpx.TransportError:
            return False

    def start(self) -> None:
        # Otherwise whatever holds the port would answer in this server's place.
        with socket.socket() as probe:
            probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            try:
                probe.bind((HOST, self.port))
            except OSError as error:
                raise ServerError(f"Port {self.port} is in use. Stop the program that holds it.") from error
        with self.log.open("ab") as log:
            self.process = subprocess.Popen(
                self.command(), stdin=subprocess.DEVNULL, stdout=log, stderr=log, process_group=0, **self.options
            )
        deadline = time.monotonic() + _START_SECONDS
        try:
            while not self.answers():
                if self.process.poll() is not None or time.monotonic() > deadline:
                    raise ServerError(f"{self.command()[0]} did not start:\n{self.log.read_text()[-2000:]}")
                time.sleep(0.1)
        except BaseException:
            self.stop()
            raise

    def signal(self, number: int) -> None:
        if self.process:
            self.process.send_signal(number)

    def stop(self, how: int | None = None) -> None:
        if self.process:
            self.signal(how or self.stop_signal)
            self.signal(signal.SIGCONT)
            try:
                self.process.wait(_STOP_SECONDS)
            except subprocess.TimeoutExpired:
                self.process.kill()
                self.process.wait()
            self.process = None

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()


class Postgres(Server):
    # A fast shutdown; SIGTERM would wait for every client to leave.
    stop_signal = signal.SIGINT

    def __init__(self, folder: Path, port: int | None = None) -> None:
        super().__init__(folder, port)
        self._programs = postgres_programs()
        # PostgreSQL refuses to run as root.
        self.options = {"cwd": "/"} | ({"user": "nobody", "extra_groups": []} if os.geteuid() == 0 else {})
        password = folder / "password"
        if not (folder / "data").exists():
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            password.write_text(secrets.token_hex(12))
            self._create(password)
        self.url = f"postgresql://ctxmode:{password.read_text()}@{HOST}:{self.port}/postgres"

    def _create(self, password: Path) -> None:
        if user := self.options.get("user"):
            shutil.chown(self.folder, user)
            shutil.chown(password, user)
        command = [self._programs / "initdb", "--no-sync", "--username=ctxmode", f"--pwfile={password}"]
        command += ["--auth=scram-sha-256", "--encoding=UTF8", "--locale=C", self.folder / "data"]
        if (done := subprocess.run(command, capture_output=True, text=True, **self.options)).returncode:
            raise ServerError(f"initdb failed: {done.stderr}")

    def command(self) -> list[str]:
        place = ["-D", str(self.folder / "data"), "-h", HOST, "-p", str(self.port), "-k", ""]
        return [str(self._programs / "postgres"), *place, "-c", "max_connections=300"]

    def answers(self) -> bool:
        return not subprocess.run([self._programs / "pg_isready", "-q", "-h", HOST, "-p", str(self.port)]).returncode


class Chroma(Server):
    health_path = "/api/v2/heartbeat"

    def command(self) -> list[str]:
        return [_beside_python("chroma"), "run", "--path", str(self.folder), "--host", HOST, "--port", str(self.port)]


class Worker(Server):
    health_path = "/ready"

    def __init__(self, folder: Path, postgres: Postgres, chroma: Chroma, port: int | None = None) -> None:
        super().__init__(folder, port)
        # In the environment, the password stays out of the list of processes.
        store = {"CTXMODE_STORE": postgres.url, "CTXMODE_CHROMA": chroma.url}
        # Two workers share the machine's cores.
        self.options = {"env": {"OMP_NUM_THREADS": str(max(1, (os.cpu_count() or 1) // 2)), **os.environ, **store}}

    def command(self) -> list[str]:
        return [_beside_python("ctxmode"), "serve", "--host", HOST, "--port", str(self.port)]


@contextmanager
def scratch_folder() -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="ctxmode-servers-") as folder:
        # Under root, PostgreSQL runs as another user, who must be able to pass through.
        Path(folder).chmod(0o711)
        yield Path(folder)


def run_with_servers(command: list[str]) -> int:
    with scratch_folder() as folder, Postgres(folder / "postgres") as postgres, Chroma(folder / "chroma") as chroma:
        urls = {"CTXMODE_TEST_POSTGRES": postgres.url, "CTXMODE_TEST_CHROMA": chroma.url}
        return subprocess.call(command, env=os.environ | urls)


def run_cluster(folder: Path) -> int:
    folder.mkdir(parents=True, exist_ok=True)
    with ExitStack() as stack:
        postgres = stack.enter_context(Postgres(folder / "postgres"))
        chroma = stack.enter_context(Chroma(folder / "chroma"))
        for port in _CLUSTER_PORTS:
            worker = stack.enter_context(Worker(folder / f"worker-{port}", postgres, chroma, port))
            print(f"Worker ready: {worker.url}", flush=True)
        print(f"CTXMODE_STORE={postgres.url}\nCTXMODE_CHROMA={chroma.url}")
        print(f"Data and logs are in {folder}. Ctrl-C stops everything.", flush=True)
        signal.pause()
    return 0


def main() -> int | str:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    actions = parser.add_subparsers(dest="action", required=True)
    actions.add_parser("test").add_argument("command", nargs=argparse.REMAINDER)
    actions.add_parser("cluster").add_argument("folder", type=Path)
    given = parser.parse_args()
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.default_int_handler)
    try:
        return run_with_servers(given.command) if given.action == "test" else run_cluster(given.folder.absolute())
    except ServerError as error:
        return str(error)
    except KeyboardInterrupt:
        return 130 if given.action == "test" else 0


if __name__ == "__main__":
    sys.exit(main())
