"""Runs functions in processes of their own, so that a crash or a hang fails one test and no more."""

import multiprocessing
import time
import traceback
from functools import cache

import pytest

HANG_SECONDS = 180
_PRELOADED = ["pytest", "ctxmode", "chromadb", "chromadb.api.rust", "alembic.command", "alembic.config"]


@cache
def _context():
    """Children are forked from a server that has done the slow imports, but has never opened a store."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(_PRELOADED)
    return context


_parent = []


def acknowledge(value):
    """Tells the test, at once, that something is done."""
    _parent[0].send(("acknowledged", value))


def _main(pipe, function, arguments):
    _parent.append(pipe)
    pipe.send(("started", None))
    try:
        pipe.send(("returned", function(*arguments)))
    except BaseException:  # noqa: BLE001  (the test fails with it)
        pipe.send(("raised", traceback.format_exc()))


class Child:
    def __init__(self, function, *arguments):
        self._pipe, theirs = _context().Pipe(duplex=False)
        self._process = _context().Process(target=_main, args=(theirs, function, arguments), daemon=True)
        self._process.start()
        theirs.close()
        self.acknowledged, self._outcome = [], None
        assert self._pipe.poll(HANG_SECONDS) and self._pipe.recv() == ("started", None)

    def _listen(self, seconds, until=lambda: False):
        """Returns whether the child has ended."""
        deadline = time.monotonic() + seconds
        while not self._outcome and not until() and self._pipe.poll(max(deadline - time.monotonic(), 0)):
            try:
                kind, value = self._pipe.recv()
            except (EOFError, OSError):
                kind, value = "died", None
            if kind == "acknowledged":
                self.acknowledged.append(value)
            else:
                self._outcome = kind, value
        return bool(self._outcome)

    def wait_for(self, value):
        self._listen(HANG_SECONDS, lambda: value in self.acknowledged)
        assert value in self.acknowledged, self._outcome

    def kill(self, after=0.0):
        """Sends SIGKILL, and returns whether that cut the work short."""
        self._listen(after)
        self._process.kill()
        self._process.join()
        self._listen(HANG_SECONDS)
        assert self._outcome[0] != "raised", self._outcome[1]
        return self._outcome[0] == "died" and self._process.exitcode == -9

    def result(self):
        if not self._listen(HANG_SECONDS):
            self._process.kill()
            pytest.fail("The process hung.")
        self._process.join(HANG_SECONDS)
        kind, value = self._outcome
        assert kind == "returned", value or f"The process crashed with status {self._process.exitcode}."
        return value


def call(function, *arguments):
    return Child(function, *arguments).result()
