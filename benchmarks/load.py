"""Holds concurrent clients on two workers while one is killed and Chroma is restarted, then checks every write.

    python benchmarks/load.py [--seconds 300] [--clients 64]

Each client is one user, who repeats a turn without a pause: add a request, assemble, add a reply, search for the
request. Requests alternate between the workers, and one that fails is sent again, with the same id, to the other.
Everything runs on this machine's loopback, with default settings. The exit status is 1 if a check fails.
"""

import argparse
import asyncio
import itertools
import random
import signal
import sys
import time
from collections import Counter, defaultdict
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path

import httpx
import numpy as np

from ctxmode import Memory

sys.path.insert(0, str(Path(__file__).parents[1] / "scripts"))
from servers import Chroma, Postgres, Server, Worker, scratch_folder

BUDGET = 2500
TRIES, REQUEST_SECONDS, CATCH_UP_SECONDS = 30, 60, 300
THINGS = [
    "a desk lamp",
    "two train tickets",
    "the spare battery",
    "a winter coat",
    "一箱橙子",
    "三本词典",
    "新的路由器",
]
EVENTS = ["arrived damaged", "went to the old address", "was charged twice", "is still in Hamburg", "下周二才能送到"]


@dataclass
class Tally:
    seconds: dict[str, list[float]] = field(default_factory=lambda: defaultdict(list))
    acknowledged: dict[str, dict[str, str]] = field(default_factory=lambda: defaultdict(dict))
    """Each user's texts by id."""
    retries: Counter[str] = field(default_factory=Counter)
    faults: Counter[str] = field(default_factory=Counter)


class Client:
    def __init__(self, number: int, urls: list[str], http: httpx.AsyncClient, tally: Tally) -> None:
        self.user, self._http, self._tally = f"user-{number}", http, tally
        self._urls, self._random = urls, random.Random(number)
        self._sent = itertools.count(number)

    async def _post(self, verb: str, path: str, body: dict) -> dict:
        """The time that is recorded includes the retries."""
        began = time.monotonic()
        for attempt in range(TRIES):
            url = f"{self._urls[next(self._sent) % len(self._urls)]}/v1/users/{self.user}/{path}"
            try:
                response = await self._http.post(url, json=body)
            except httpx.TransportError as error:
                self._tally.retries[type(error).__name__] += 1
            else:
                if response.status_code not in (429, 503):
                    self._tally.seconds[verb].append(time.monotonic() - began)
                    return response.raise_for_status().json()
                self._tally.retries[f"status {response.status_code}"] += 1
            await asyncio.sleep(0.1 * attempt)
        raise TimeoutError(f"Neither worker answered {verb} in {TRIES} tries.")

    async def _add(self, id: str, role: str, text: str, session: str) -> None:
        await self._post("add", "entries", {"id": id, "role": role, "content": text, "session": session})
        self._tally.acknowledged[self.user][id] = text

    async def run(self, until: float) -> None:
        turn = 0
        while time.monotonic() < until:
            code, session = f"AB-{1000 + turn}", f"day-{turn // 50}"
            request = f"About order {code}: {self._random.choice(THINGS)} {self._random.choice(EVENTS)}."
            await self._add(f"request-{turn}", "user", request, session)
            context = await self._post(
                "assemble", "assemble", {"request": request, "session": session, "budget": BUDGET}
            )
            await self._add(f"reply-{turn}", "assistant", f"I have opened case {turn} and will write again.", session)
            hits = await self._post("search", "search", {"query": code})
            self._tally.faults["prompts over budget"] += context["tokens"] > BUDGET
            self._tally.faults["writes that the next search missed"] += request not in [
                h["text"] for h in hits["items"]
            ]
            turn += 1


async def interrupt(server: Server, how: int, at: float, pause: float) -> None:
    await asyncio.sleep(at)
    name = type(server).__name__
    print(f"{at:4.0f} s: {signal.Signals(how).name} to {name}", flush=True)
    began = time.monotonic()
    await asyncio.to_thread(server.stop, how)
    await asyncio.sleep(pause)
    await asyncio.to_thread(server.start)
    print(f"{at + time.monotonic() - began:4.0f} s: {name} is back", flush=True)


async def hold(workers: list[Worker], chroma: Chroma, clients: int, seconds: float, tally: Tally) -> float:
    """Returns how long the clients ran."""
    began, urls = time.monotonic(), [worker.url for worker in workers]

    async def client(number: int) -> float:
        # One pool for each client: a shared one costs the load generator more than a request does.
        async with httpx.AsyncClient(timeout=REQUEST_SECONDS, trust_env=False, verify=False) as http:
            await Client(number, urls, http, tally).run(began + seconds)
        return time.monotonic() - began

    async with asyncio.TaskGroup() as group:
        group.create_task(interrupt(workers[0], signal.SIGKILL, seconds / 3, seconds / 60))
        group.create_task(interrupt(chroma, signal.SIGTERM, seconds * 2 / 3, seconds / 15))
        running = [group.create_task(client(number)) for number in range(clients)]
    return max(task.result() for task in running)


def catch_up(workers: list[Worker]) -> float:
    """Waits for the workers to empty the outbox by themselves, and returns how long that took."""
    began = time.monotonic()
    while time.monotonic() - began < CATCH_UP_SECONDS:
        healths = [httpx.get(f"{worker.url}/health", timeout=REQUEST_SECONDS).json() for worker in workers]
        if all(health["ok"] and not health["index_backlog"] for health in healths):
            return time.monotonic() - began
        time.sleep(0.5)
    sys.exit(f"The index did not catch up: {healths}")


def verify(memory: Memory, tally: Tally) -> int:
    """Counts the faults in SQL and in the index, and returns the number of vectors compared."""
    for user, acknowledged in tally.acknowledged.items():
        stored = Counter((entry.id, entry.text) for entry in memory.user(user).entries())
        sent = Counter(acknowledged.items())
        tally.faults["writes lost"] += (sent - stored).total()
        tally.faults["writes duplicated"] += (stored - sent).total()
    # The doctor compares every vector in Chroma with SQL, so a repair means that the workers left it wrong.
    checkup = memory.doctor()
    for finding in checkup.repaired + checkup.problems:
        print(finding)
    tally.faults["differences between the index and SQL"] += len(checkup.repaired + checkup.problems)
    return checkup.vectors


def report(tally: Tally, seconds: float) -> None:
    print("\n| Request | Count | A second | Median ms | p95 ms | p99 ms |\n|---|---|---|---|---|---|")
    for verb, times in {**tally.seconds, "all": list(itertools.chain(*tally.seconds.values()))}.items():
        percentiles = " | ".join(f"{value * 1000:.0f}" for value in np.percentile(times, (50, 95, 99)))
        print(f"| {verb} | {len(times):,} | {len(times) / seconds:.1f} | {percentiles} |")
    print(f"\nAcknowledged writes: {sum(map(len, tally.acknowledged.values())):,}. Retries: {dict(tally.retries)}")
    for fault, count in tally.faults.items():
        print(f"{count} {fault}")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--seconds", type=float, default=300)
    parser.add_argument("--clients", type=int, default=64)
    given, tally = parser.parse_args(), Tally()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with scratch_folder() as folder, Postgres(folder / "postgres") as postgres, Chroma(folder / "chroma") as chroma:
        with ExitStack() as stack:
            workers = [stack.enter_context(Worker(folder / f"worker-{n}", postgres, chroma)) for n in range(2)]
            try:
                seconds = asyncio.run(hold(workers, chroma, given.clients, given.seconds, tally))
                print(
                    f"{given.clients} clients ran {seconds:.0f} s; the index caught up {catch_up(workers):.1f} s later."
                )
            finally:
                for worker in workers:
                    print(*(f"{worker.log.stem}: {line}\n" for line in _complaints(worker)), sep="", end="")
        with Memory(postgres.url, chroma=chroma.url) as memory:
            print(f"Compared {verify(memory, tally):,} vectors with Chroma.")
    report(tally, seconds)
    return 1 if tally.faults.total() else 0


def _complaints(worker: Worker) -> list[str]:
    return [line for line in worker.log.read_text().splitlines() if not line.startswith("INFO")][-40:]


if __name__ == "__main__":
    sys.exit(main())
