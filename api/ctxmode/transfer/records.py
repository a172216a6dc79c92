"""Finds the messages, conversations and memories in a file, whatever lists and wrappers hold them."""

import reprlib
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from typing import Any, TypeVar

from ctxmode.transfer.stream import JsonStream
from ctxmode.transfer.times import read_time
from ctxmode_memory.errors import InputError

_T = TypeVar("_T")

_WRAPPERS = ("conversations", "results", "memories")
_MESSAGE_LISTS = ("messages", "chatmessages")
_KINDS: dict[type, str] = {dict: "an object", list: "a list", str: "text"}


def _plain(key: str) -> str:
    """createdAt, created_at and "Created At" are one key."""
    return key.lower().replace("_", "").replace("-", "").replace(" ", "")


@dataclass(frozen=True)
class Record:
    """A JSON object and where it starts. Keys are matched in any letter case, and a null counts as absent."""

    where: str
    fields: dict[str, Any]
    size: int = 0

    @classmethod
    def of(cls, where: str, value: object) -> "Record":
        if not isinstance(value, dict):
            raise InputError(f"{where}: expected an object, found {reprlib.repr(value)}. Correct or remove it.")
        return cls(where, {_plain(key): item for key, item in value.items()})

    def has(self, *keys: str) -> bool:
        return any(_plain(key) in self.fields for key in keys)

    def get(self, *keys: str) -> Any:
        """The value of the first of these keys that has one."""
        return next((value for key in keys if (value := self.fields.get(_plain(key))) not in (None, "")), None)

    def typed(self, kind: type[_T], key: str) -> _T:
        """The value, which must be of this kind; an empty one if it is absent."""
        value = self.get(key)
        if value is not None and not isinstance(value, kind):
            raise self.error(f'"{key}" must be {_KINDS[kind]}, not {reprlib.repr(value)}. Correct or remove it.')
        return kind() if value is None else value

    def child(self, key: str) -> "Record":
        return Record.of(self.where, self.typed(dict, key))

    def label(self, *keys: str) -> str | None:
        """A name or id, which may have been written as a number."""
        for key in keys:
            if (value := self.get(key)) is not None:
                return str(value) if type(value) is int else self.typed(str, key)
        return None

    def time(self, *keys: str) -> datetime | None:
        try:
            return read_time(self.get(*keys))
        except InputError as error:
            raise self.error(str(error)) from error

    def error(self, cause: str) -> InputError:
        return InputError(f"{self.where}: {cause}")


def records(stream: JsonStream) -> Iterator[Record | None]:
    """The file's records. In a file of several lists, as JSONL may be, None follows each list."""
    if not stream.peek():
        raise InputError(f"{stream.name} is empty. Give a file that holds messages.")
    first = True
    while opening := stream.peek():
        if opening == "[":
            yield from _listed(stream)
            if not first or stream.peek():
                yield None
        elif opening == "{":
            yield from _object(stream, unwrap=True)
        else:
            raise InputError(
                f"{stream.where}: expected a JSON object or list, found {opening!r}. "
                "Give JSON or JSONL saved as UTF-8, or the zip that ChatGPT or Claude exports."
            )
        first = False


def _listed(stream: JsonStream) -> Iterator[Record]:
    for _ in stream.items():
        if stream.peek() == "[":
            yield Record(stream.where, {"messages": _messages(stream, stream.offset)})
        elif stream.peek() == "{":
            yield from _object(stream, unwrap=False)
        else:
            yield Record.of(stream.where, stream.value())


def _object(stream: JsonStream, unwrap: bool) -> Iterator[Record]:
    where, start = stream.where, stream.offset
    fields: dict[str, Any] = {}
    wrapper = False
    for key in map(_plain, stream.keys()):
        if key in _MESSAGE_LISTS and stream.peek() == "[":
            fields[key] = _messages(stream, start)
        elif unwrap and key in _WRAPPERS and stream.peek() == "[" and not fields.keys() & {"role", "content"}:
            yield from _listed(stream)
            wrapper, start = True, stream.offset
        else:
            fields[key] = stream.value()
        stream.check_size(stream.offset - start)
    if not wrapper or fields.keys() & {"role", *_MESSAGE_LISTS}:
        yield Record(where, fields, stream.offset - start)


def _messages(stream: JsonStream, start: int) -> list[Record]:
    messages = []
    for number, _ in enumerate(stream.items(), 1):
        messages.append(Record.of(f"{stream.where}, message {number}", stream.value()))
        stream.check_size(stream.offset - start)
    return messages
