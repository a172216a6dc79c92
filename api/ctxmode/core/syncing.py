"""Makes a knowledge base mirror a folder. Each file is one transaction, so an interrupted run resumes by itself."""

import hashlib
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from ctxmode.core import library
from ctxmode.core.forgetting import purge
from ctxmode.core.runtime import Runtime
from ctxmode_memory.checks import metadata_json
from ctxmode_memory.documents import limits
from ctxmode_memory.errors import InputError
from ctxmode_memory.protocols import Progress
from ctxmode_memory.store import documents, owners
from ctxmode_memory.store.documents import DocumentRow
from ctxmode_memory.store.owners import Owner
from ctxmode_memory.text import printable


@dataclass(frozen=True)
class SyncReport:
    """Files by their path in the folder. One that `failed`, with the cause, keeps its last good version."""

    added: list[str] = field(default_factory=list)
    changed: list[str] = field(default_factory=list)
    unchanged: list[str] = field(default_factory=list)
    removed: list[str] = field(default_factory=list)
    failed: dict[str, str] = field(default_factory=dict)


def read_bytes(path: Path) -> bytes:
    try:
        limits.check(path.stat().st_size, limits.MAX_FILE_BYTES, "bytes")
        return path.read_bytes()
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error


def _check_claim(held: Sequence[DocumentRow], folder: str, name: str) -> None:
    """A document follows its folder when that moves, but is not taken from a folder that still has it."""
    for row in held:
        if row.folder not in (None, folder) and Path(str(row.folder), name).exists():
            raise InputError(f"A file of this name was synced from {row.folder}. Rename one, or sync a common parent.")


def sync(
    runtime: Runtime,
    base: Owner,
    folder: str | os.PathLike[str],
    include: Sequence[str],
    exclude: Sequence[str],
    metadata: Mapping[str, Any] | None,
    encoding: str,
    progress: Progress | None,
) -> SyncReport:
    from ctxmode_memory.documents.folder import walk

    if not isinstance(folder, str | os.PathLike) or not str(folder):
        raise InputError("Name the folder to sync.")
    options = metadata_json(metadata)
    listing, root = (
        walk(Path(folder).expanduser(), include, exclude),
        printable(str(Path(folder).expanduser().resolve())),
    )
    report = SyncReport(failed=dict(listing.unreadable))
    known: dict[str, list[DocumentRow]] = {}
    with owners.writing(runtime.database, base) as tx:
        for row in documents.listed(tx):
            known.setdefault(row.file or row.id, []).append(row)
    for done, (name, path) in enumerate(listing.files.items(), 1):
        held = known.get(name, [])
        try:
            data = read_bytes(path)
            digest = library.digest(hashlib.sha256(data).hexdigest(), options, encoding)
            if held and all((row.folder, row.file_digest) == (root, digest) for row in held):
                report.unchanged.append(name)
            else:
                _check_claim(held, root, name)
                found = library.from_file(name, data, encoding, metadata)
                new = [replace(one, row=one.row._replace(folder=root, file_digest=digest)) for one in found]
                library.put(runtime, base, new, list({row.id for row in held} - {one.row.id for one in new}))
                same = {row.digest for row in held} == {one.row.digest for one in new}
                (report.unchanged if same else report.changed if held else report.added).append(name)
        except InputError as error:
            report.failed[name] = str(error)
        if progress:
            progress(done, len(listing.files))
    hidden = tuple(f"{name}/" for name in listing.unreadable)
    for name, held in known.items():
        if name not in listing.files and not f"{name}/".startswith(hidden) and held[0].folder == root:
            library.put(runtime, base, [], [row.id for row in held])
            report.removed.append(name)
    purge(runtime, base)
    return report
