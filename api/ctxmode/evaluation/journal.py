"""Keeps each result as soon as it is known, so that an interrupted run can go on."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

from filelock import FileLock, Timeout
from pydantic import TypeAdapter

from ctxmode.evaluation.results import Result
from ctxmode_memory.errors import BusyError, ConflictError

NAME = "unfinished.jsonl"


class Journal:
    """A line that describes the run, then one for each result, in the order of the questions."""

    def __init__(self, path: Path, file: BinaryIO, run: Mapping[str, Any]) -> None:
        self._file, self._shape = file, TypeAdapter(Result)
        file.seek(0)
        *lines, torn = file.read().split(b"\n")
        try:
            earlier = dict(json.loads(lines[0])) if lines else run
            self.results = [self._shape.validate_json(line) for line in lines[1:]]
        except (ValueError, TypeError) as error:
            raise ConflictError(f"{path} is damaged. Delete it to start again.") from error
        if self.results and (changed := [key for key in run if earlier.get(key) != run[key]]):
            changes = "; ".join(f"{key} was {earlier.get(key)!r} and is now {run[key]!r}" for key in changed)
            raise ConflictError(
                f"{path} holds an unfinished run of another kind: {changes}. "
                "Repeat its command to finish it, delete the file, or name another output folder."
            )
        file.truncate(file.tell() - len(torn) if self.results else 0)
        if not self.results:
            self._write(json.dumps(run).encode())

    def _write(self, line: bytes) -> None:
        self._file.write(line + b"\n")
        self._file.flush()

    def add(self, result: Result) -> None:
        self._write(self._shape.dump_json(result))
        self.results.append(result)


@contextmanager
def open_journal(folder: Path, run: Mapping[str, Any]) -> Iterator[Journal]:
    """The journal is deleted when the block ends without an error, so the same command then measures afresh."""
    folder.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(folder / ".lock").acquire(timeout=0)
    except Timeout as error:
        raise BusyError(f"Another run is writing to {folder}. Wait for it, or name another output folder.") from error
    with lock:
        with (folder / NAME).open("a+b") as file:
            yield Journal(folder / NAME, file, json.loads(json.dumps(run)))
        (folder / NAME).unlink()
