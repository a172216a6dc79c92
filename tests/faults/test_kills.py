"""SIGKILL at seeded moments. CTXMODE_KILLS sets how many kills there are in all."""

import math
import os
import random
import shutil
import time

import pytest

from faults.processes import Child, call
from faults.workloads import Add, Drain, Import, Migrate, Reembed, Sync

WORKLOADS = [Add, Import, Sync, Drain, Reembed, Migrate]
KILLS_EACH = math.ceil(int(os.environ.get("CTXMODE_KILLS", 12)) / len(WORKLOADS))


@pytest.mark.parametrize("kind", WORKLOADS)
def test_a_kill_loses_nothing_acknowledged_and_the_store_opens_and_searches(kind, tmp_path):
    workload, chance, folder, prepared = kind(), random.Random(kind.__name__), tmp_path / "run", tmp_path / "prepared"
    folder.mkdir()
    call(workload.prepare, folder)
    folder.rename(prepared)

    def started():
        shutil.rmtree(folder, ignore_errors=True)
        shutil.copytree(prepared, folder)
        return Child(workload.run, folder)

    child, start = started(), time.monotonic()
    child.result()
    seconds = time.monotonic() - start
    for number in range(KILLS_EACH):
        # One moment from each equal part of the run. A kill that came too late does not count.
        share = (number + chance.random()) / KILLS_EACH
        while not (child := started()).kill(after=share * seconds):
            seconds *= 0.85
        call(workload.check, folder, child.acknowledged)
