import os
import signal
import sqlite3
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest

from ctxmode import BusyError, StoreError
from ctxmode_memory.store import database
from faults import scenes
from faults.processes import HANG_SECONDS, Child, call
from faults.scenes import assert_all_worked, open_and_work, work_as
from faults.stores import open_store

NAMES = [f"worker{letter}" for letter in "abcdefgh"]


def test_eight_processes_create_and_share_one_embedded_store(tmp_path):
    children = [Child(open_and_work, tmp_path / "store", name, tmp_path / "go") for name in NAMES]
    (tmp_path / "go").touch()
    for child in children:
        child.result()
    with open_store(tmp_path / "store") as memory:
        assert_all_worked(memory, NAMES)


def test_threads_share_one_memory_while_it_is_checked_compacted_and_backed_up(tmp_path):
    with open_store(tmp_path / "store", vector_search="chroma") as memory, ThreadPoolExecutor(8) as pool:
        running = [pool.submit(work_as, memory, name) for name in NAMES]
        for number in range(2):
            checkup = memory.doctor()
            assert checkup.ok and not checkup.repaired
            memory.compact()
            memory.backup(tmp_path / f"backup {number}")
        for work in running:
            work.result(HANG_SECONDS)
        assert_all_worked(memory, NAMES)


def test_closing_under_running_threads_gives_each_a_clear_error_and_keeps_its_writes(tmp_path):
    memory, stored = open_store(tmp_path / "store", vector_search="chroma"), []

    def write():
        while True:
            stored.append(memory.user("ann").add("Still here.").id)
            memory.user("ann").search("here")

    with ThreadPoolExecutor(4) as pool:
        running = [pool.submit(write) for _ in range(4)]
        while len(stored) < 20 and not any(work.done() for work in running):
            memory.flush()
        memory.close()
        for work in running:
            with pytest.raises(StoreError, match="closed"):
                work.result(HANG_SECONDS)
    with open_store(tmp_path / "store") as memory:
        assert {entry.id for entry in memory.user("ann").entries()} == set(stored)


def test_a_writer_that_never_lets_go_gives_a_clear_error_and_reads_go_on(tmp_path, monkeypatch):
    monkeypatch.setattr(database, "_WAIT_SECONDS", 0.2)
    with open_store(tmp_path) as memory, closing(sqlite3.connect(tmp_path / "ctxmode.db")) as other:
        memory.user("ann").add("Before the lock.")
        other.execute("BEGIN IMMEDIATE")
        with pytest.raises(BusyError, match="Try again"):
            memory.user("ann").add("During the lock.")
        assert [hit.text for hit in memory.user("ann").search("lock")] == ["Before the lock."]


@pytest.mark.parametrize(
    "scene", [scenes.fork_while_a_thread_computes_a_property, scenes.fork_while_the_index_is_opening]
)
def test_a_fork_leaves_the_child_no_lock_to_wait_on(scene, tmp_path):
    assert call(scene, tmp_path) == 0


def test_workers_forked_from_a_fresh_a_used_and_a_busy_store_write_search_and_exit(tmp_path):
    command = [sys.executable, Path(__file__).with_name("preloading.py"), tmp_path / "store"]
    # With one thread, the model would have no pool of threads to lose in the fork.
    environment = os.environ | {"OMP_NUM_THREADS": "2"}
    with subprocess.Popen(command, env=environment, stderr=subprocess.PIPE, text=True, process_group=0) as process:
        try:
            _, errors = process.communicate(timeout=HANG_SECONDS)
        except subprocess.TimeoutExpired:
            os.killpg(process.pid, signal.SIGKILL)
            raise
    assert process.returncode == 0 and "Traceback" not in errors, errors
