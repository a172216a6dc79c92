"""The embedded index's folder: one process holds it, and it is trusted only as that process left it.

Chroma loses writes when two processes open one folder, and may crash on, or answer wrongly from, a damaged file.
So a clean close writes a seal that lists the files, opening removes it, and a folder without a true seal is discarded.
"""

import json
import logging
import os
import shutil
import struct
import uuid
import zlib
from pathlib import Path

from filelock import FileLock, Timeout

from ctxmode_memory.errors import StoreError
from ctxmode_memory.store import settings
from ctxmode_memory.store.database import INDEX_FOLDER, Database

_CHECKSUM_UP_TO = 32_000_000
GENERATION = "index_generation"
# Set before the folder gets its first file. Until then, whatever is in it belongs to someone else.
_OWNED = "index_folder"
# Chroma's runtime hangs in a child that was forked after it started.
_started_in: set[int] = set()
# A graph's header begins with its format, an offset, its capacity, its number of vectors, and the bytes of each.
_GRAPH_HEADER, _GRAPH_FORMAT = struct.Struct("<iQQQQ"), 1

log = logging.getLogger("ctxmode.index")


def _blank_unused(graph: Path) -> None:
    """Chroma fills a graph's unused slots with uninitialised memory, which can hold any text that this process saw."""
    version, _, _, count, size = _GRAPH_HEADER.unpack_from((graph / "header.bin").read_bytes())
    if version != _GRAPH_FORMAT:
        log.warning("The index in %s has an unknown format, so its unused slots are not cleared.", graph)
        return
    for name, used in (("data_level0.bin", count * size), ("length.bin", count * 4)):
        if (whole := (graph / name).stat().st_size) > used:
            os.truncate(graph / name, used)
            os.truncate(graph / name, whole)


class IndexFolder:
    def __init__(self, database: Database, store: Path) -> None:
        self.path = store / INDEX_FOLDER
        self._database = database
        self._seal = store / "chroma.seal"
        self._lock = FileLock(store / "chroma.lock", mode=0o600, thread_local=False)
        self._opened_with: dict[Path, int] = {}
        self._unsealed = False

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
        """An index that could not be sealed is of no use to the next process, and may hold stray text."""
        try:
            if self._unsealed:
                self._unsealed = False
                self.empty()
        except OSError as error:
            log.warning("The unusable index in %s could not be removed: %s", self.path, error)
        finally:
            self._lock.release()

    def _sizes(self) -> dict[Path, int]:
        return {path: path.stat().st_size for path in sorted(self.path.rglob("*")) if path.is_file()}

    def _listing(self, state: list[str | None]) -> bytes:
        """`state`, the generation and the store's id, tells this database from an older or a re-embedded one."""
        listing: dict[str, object] = {"": state}
        for path, size in self._sizes().items():
            checksum = zlib.crc32(path.read_bytes()) if size <= _CHECKSUM_UP_TO else None
            listing[path.relative_to(self.path).as_posix()] = size, checksum
        return json.dumps(listing).encode()

    def _next_generation(self) -> list[str | None]:
        with self._database.transaction() as sql:
            settings.put(sql, _OWNED, "yes")
            settings.put(sql, GENERATION, generation := uuid.uuid4().hex)
            return [generation, settings.get(sql, "id")]

    def looks_sealed(self) -> bool:
        return self._seal.exists() and self.path.exists()

    def unseal(self) -> bool:
        """Returns whether the folder is as it was sealed."""
        stored = settings.read_all(self._database)
        if _OWNED not in stored and not self._seal.exists() and any(self.path.glob("*")):
            raise StoreError(f"{self.path} is not this store's index, so it is left alone and searches scan. Move it.")
        intact = self.looks_sealed() and self._seal.read_bytes() == self._listing(
            [stored.get(GENERATION), stored.get("id")]
        )
        if not intact and self._seal.exists():
            log.warning("The index in %s is damaged or out of date, and is rebuilt from the database.", self.path)
        self._seal.unlink(missing_ok=True)
        self._next_generation()
        self._unsealed = True
        _started_in.add(os.getpid())
        self._opened_with = self._sizes()
        return intact

    def empty(self) -> None:
        """The folder itself stays, as it may be a mount point or a link."""
        self.path.mkdir(mode=0o700, exist_ok=True)
        self.path.chmod(0o700)
        for path in list(self.path.iterdir()):
            if path.is_dir() and not path.is_symlink():
                shutil.rmtree(path)
            else:
                path.unlink()
        self._opened_with = {}

    def _harmed_while_open(self, sizes: dict[Path, int]) -> bool:
        """Chroma's files only grow, apart from the list of ids that it pickles."""
        least = {path: 1 if path.suffix == ".pickle" else size for path, size in self._opened_with.items()}
        return not sizes.get(self.path / "chroma.sqlite3") or any(sizes.get(p, -1) < n for p, n in least.items())

    def seal(self) -> None:
        """Where that fails nothing is lost: the next process rebuilds the index."""
        try:
            sizes = self._sizes()
            for path in self.path.rglob("*"):
                path.chmod(0o600 if path in sizes else 0o700)
            if self._harmed_while_open(sizes):
                log.warning("Files in %s were removed or cut short, so the index will be rebuilt.", self.path)
                return
            for header in self.path.glob("*/header.bin"):
                _blank_unused(header.parent)
            # After a power cut, no checksum would tell that a large file had not reached the disk.
            for path in (path for path, size in sizes.items() if size > _CHECKSUM_UP_TO):
                with path.open("r+b") as file:
                    os.fsync(file)
            listing = self._listing(self._next_generation())
            self._seal.touch(mode=0o600)
            self._seal.write_bytes(listing)
            self._unsealed = False
        except (OSError, struct.error) as error:
            log.warning("The index in %s could not be sealed, so it will be rebuilt: %s", self.path, error)
