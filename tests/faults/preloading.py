"""Forks workers from a process that has a store open, as gunicorn's preload does. Its argument is the folder."""

import os
import sys
import threading

from ctxmode import Memory

memory = Memory(sys.argv[1], vector_search="chroma")
ann, stop = memory.user("ann"), threading.Event()


def run_worker(name, *, closes):
    if not (pid := os.fork()):
        ann.add(text := f"The {name} worker has booked a flight.", id=name)
        assert text in [hit.text for hit in ann.search("Which flight is booked?")]
        assert ann.assemble("Which flight is booked?").items
        if closes:
            memory.close()
        # A whole exit, with the exit handlers and destructors of all that was inherited.
        sys.exit(0)
    assert (status := os.waitpid(pid, 0)[1]) == 0, (name, status)


def chatter():
    while not stop.wait(0.01):
        memory.user("bob").add("Still here.")
        ann.assemble("What is my dog called?")


run_worker("first", closes=True)

ann.add("We adopted a beagle and named him Toast.")
memory.flush()
assert ann.search("dog") and memory.health().index == "ready"
run_worker("second", closes=False)

(thread := threading.Thread(target=chatter, daemon=True)).start()
while not memory.user("bob").entries():
    stop.wait(0.01)
run_worker("third", closes=True)
stop.set()
thread.join()

assert {"first", "second", "third"} <= {hit.id for hit in ann.search("Which flight is booked?")}
checkup = memory.doctor()
assert checkup.ok and not checkup.repaired, checkup
memory.close()
