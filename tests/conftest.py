import os
import signal

import pytest
from hypothesis import Phase, settings

from ctxmode import Memory
from support import Clock

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, phases=[Phase.explicit, Phase.generate]
)
settings.load_profile("seeded")
# Test processes run side by side, and would otherwise each start a thread for every core.
os.environ.setdefault("OMP_NUM_THREADS", "1")
# A shell's background jobs ignore Ctrl-C, and the processes that tests interrupt would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture
def clock():
    return Clock()


@pytest.fixture
def open_memory(tmp_path):
    """Opens the test's store with the given options, as often as asked, and closes what is left open."""
    opened = []

    def open_(**options):
        opened.append(Memory(tmp_path / "store", **options))
        return opened[-1]

    yield open_
    for memory in opened:
        memory.close()


@pytest.fixture
def memory(open_memory):
    """A store with default settings, on the real model and real Chroma."""
    return open_memory()


@pytest.fixture
def ann(memory):
    return memory.user("ann")
