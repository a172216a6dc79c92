"""The embedded index's folder: one process holds it, and it is trusted only as that process left it.

Chroma loses writes when two processes open one folder, and may crash on, or answer wrongly from, a damaged file.
So a clean close writes a seal that lists the files, opening removes it, and a folder without a true seal is discarded.
"""

import json
import os
import shutil
import uuid
import zlib
from pathlib import Path

from filelock import FileLock, Timeout

from ctxmode_memory.store import settings
from ctxmode_memory.store.database import Database

_CHECKSUM_UP_TO = 32_000_000
_GENERATION = "index_generation"
# Chroma's runtime hangs in a child that was forked after it started.
_started_in: set[int] = set()


class IndexFolder:
    def __init__(self, database: Database, store: Path) -> None:
        self.path = store / "chroma"
        self._database = database
        self._seal = store / "chroma.seal"
        self._lock = FileLock(store / "chroma.lock", mode=0o600, thread_local=False)

    def claim(self) -> bool:
        """Takes the folder for the life of this object, unless another has it."""
        if _started_in - {os.getpid()}:
            return False
        try:
            if not self._lock.is_locked:
                self._lock.acquire(blocking=False)
        except Timeout:
            return False
        return True

    def release(self) -> None:
        self._lock.release()

    def _listing(self) -> str:
        """The generation ties the folder to this copy of the database, and not to one restored from a backup."""
        with self._database.connect() as sql:
            listing: dict[str, object] = {"": settings.get(sql, _GENERATION)}
        for path in sorted(path for path in self.path.rglob("*") if path.is_file()):
            size = path.stat().st_size
            checksum = zlib.crc32(path.read_bytes()) if size <= _CHECKSUM_UP_TO else None
            listing[path.relative_to(self.path).as_posix()] = size, checksum
        return json.dumps(listing)

    def looks_sealed(self) -> bool:
        return self._seal.exists() and self.path.exists()

    def unseal(self) -> bool:
        """Returns whether the folder is as it was sealed."""
        intact = self.looks_sealed() and self._seal.read_bytes() == self._listing().encode()
        self._seal.unlink(missing_ok=True)
        with self._database.transaction() as sql:
            settings.put(sql, _GENERATION, uuid.uuid4().hex)
        _started_in.add(os.getpid())
        return intact

    def empty(self) -> None:
        if self.path.exists():
            shutil.rmtree(self.path)
        self.path.mkdir(mode=0o700)

    def seal(self) -> None:
        for path in self.path.rglob("*"):
            path.chmod(0o700 if path.is_dir() else 0o600)
        with self._database.transaction() as sql:
            settings.put(sql, _GENERATION, uuid.uuid4().hex)
        self._seal.touch(mode=0o600)
        self._seal.write_text(self._listing())
