"""One knowledge base."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from ctxmode.core import forgetting, library, prompting, searching, syncing
from ctxmode.core.runtime import Runtime
from ctxmode.core.syncing import SyncReport
from ctxmode_memory.checks import check_list, check_name
from ctxmode_memory.content import Content
from ctxmode_memory.errors import InputError
from ctxmode_memory.limits import MAX_BATCH_BYTES, MAX_DOCUMENT_ID_LENGTH
from ctxmode_memory.protocols import Progress
from ctxmode_memory.records import Document, Hit
from ctxmode_memory.store import documents, owners
from ctxmode_memory.store.documents import DocumentRow
from ctxmode_memory.store.owners import Owner
from ctxmode_retrieval.assembly.context import Context


def _document_id(id: str) -> str:
    return check_name(id, "document's id", MAX_DOCUMENT_ID_LENGTH)


class Knowledge:
    """Made by `Memory.knowledge`."""

    def __init__(self, runtime: Callable[[], Runtime], name: str) -> None:
        self.name = name
        self._runtime = runtime
        self._owner = Owner("knowledge", name)

    def __repr__(self) -> str:
        return f"Knowledge({self.name!r})"

    def _permit(self, new: Sequence[DocumentRow], replaced: Iterable[DocumentRow]) -> None:
        """A view with fewer rights raises here to refuse a write."""

    def _put(
        self, new: Sequence[library.Incoming], drop: Sequence[str] = (), progress: Progress | None = None
    ) -> list[Document]:
        runtime = self._runtime()
        return [
            library.record(runtime, row) for row in library.put(runtime, self._owner, new, drop, progress, self._permit)
        ]

    def add(
        self, text: str, *, id: str | None = None, title: str | None = None, metadata: Mapping[str, Any] | None = None
    ) -> Document:
        """Adds Markdown or plain text, replacing the document of the same id."""
        return self._put([library.from_dict({"text": text, "id": id, "title": title, "metadata": metadata})])[0]

    def add_many(self, documents: Iterable[Mapping[str, Any]], *, progress: Progress | None = None) -> list[Document]:
        """Adds all or none: dicts with `text`, and any of `add`'s keywords."""
        given, new = check_list(documents, "documents"), []
        size = 0
        for number, document in enumerate(given):
            try:
                new.append(library.from_dict(document))
            except InputError as error:
                raise InputError(f"documents[{number}]: {error} Nothing was stored.") from error
            if (size := size + len(document["text"].encode())) > MAX_BATCH_BYTES:
                raise InputError(f"The batch is over the limit of {MAX_BATCH_BYTES // 10**6} MB. Send it in parts.")
        return self._put(new, progress=progress)

    def add_file(
        self,
        file: str | os.PathLike[str] | bytes,
        *,
        id: str | None = None,
        metadata: Mapping[str, Any] | None = None,
        encoding: str = "utf-8",
        filename: str | None = None,
    ) -> list[Document]:
        """Adds a file, by its path or by its bytes and `filename`. That name is the default `id`.

        The ending of the name tells the format, or failing that the ending of `id`.
        A JSONL file gives a document for each line, and any other file one.
        """
        if isinstance(file, bytes):
            if id is None and not filename:
                raise InputError("Bytes need a filename or an id that tells their format, such as 'manual.pdf'.")
            data = file
        elif not isinstance(file, str | os.PathLike):
            raise InputError(f"The file must be a path or bytes, not {type(file).__name__}.")
        else:
            data, filename = syncing.read_bytes(Path(file)), filename or Path(file).name
        if not isinstance(filename := filename or "", str):
            raise InputError(f"The filename must be text, not {type(filename).__name__}.")
        runtime, name = self._runtime(), _document_id(filename if id is None else id)
        new = library.from_file(name, data, encoding, metadata, filename)
        with owners.reading(runtime.database, self._owner) as tx:
            outdated = set(documents.of_file(tx, name)) - {document.row.id for document in new}
        return self._put(new, sorted(outdated))

    def sync(
        self,
        folder: str | os.PathLike[str],
        *,
        include: Sequence[str] = (),
        exclude: Sequence[str] = (),
        metadata: Mapping[str, Any] | None = None,
        encoding: str | Mapping[str, str] = "utf-8",
        progress: Progress | None = None,
    ) -> SyncReport:
        """Mirrors a folder. A document's id is its path in it; patterns are written as in .gitignore.

        `encoding` is that of all text files, or maps patterns to encodings, with UTF-8 for the other files.
        """
        return syncing.sync(self._runtime(), self._owner, folder, include, exclude, metadata, encoding, progress)

    def documents(self) -> list[Document]:
        """Sorted by id."""
        runtime = self._runtime()
        with owners.reading(runtime.database, self._owner) as tx:
            return [library.record(runtime, row) for row in documents.listed(tx)]

    def text(self, id: str) -> str:
        """A document's extracted text, to which the offsets of hits and citations refer."""
        with owners.reading(self._runtime().database, self._owner) as tx:
            if (text := documents.text(tx, _document_id(id))) is None:
                raise library.missing(self._owner, id)
        return text

    def remove(self, id: str) -> None:
        library.remove(self._runtime(), self._owner, _document_id(id))

    def erase(self) -> None:
        """Deletes the whole knowledge base for good."""
        forgetting.erase(self._runtime(), self._owner)

    def search(self, query: str, k: int = 10, *, where: Mapping[str, Any] | None = None) -> list[Hit]:
        """The best passages of the documents whose metadata pass `where`, best first."""
        return searching.search(
            self._runtime(), self._owner, query, k, None, searching.Scope(searching.filter_json(where))
        )

    def assemble(
        self,
        request: Content,
        *,
        budget: int | None = None,
        system: str | None = None,
        where: Mapping[str, Any] | None = None,
        history: Sequence[Mapping[str, Any]] = (),
    ) -> Context:
        """A prompt with cited passages and no user's memory. `history` is the caller's own recent messages."""
        runtime = self._runtime()
        ask = prompting.read_ask(runtime, request, budget=budget, system=system, knowledge=[self.name], where=where)
        return prompting.assemble_documents(runtime, ask, history)
