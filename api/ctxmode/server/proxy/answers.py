"""Reads the first choice out of a chat completion, whole or streamed."""

import json
from collections import defaultdict
from typing import Any

_FAILED = ("error", "abort")
_MALFORMED = (ValueError, LookupError, TypeError, AttributeError, RecursionError)


def whole_answer(body: bytes) -> dict[str, Any] | None:
    try:
        choice = min(json.loads(body)["choices"], key=lambda choice: choice.get("index") or 0)
        return None if choice.get("finish_reason") in _FAILED else dict(choice["message"])
    except _MALFORMED:
        return None


class StreamedAnswer:
    def __init__(self) -> None:
        self.finished = False
        self.failed = False
        self._texts: dict[str, list[str]] = {"content": [], "refusal": []}
        self._calls: dict[object, dict[str, Any]] = {}
        self._arguments: dict[object, list[str]] = defaultdict(list)

    def take(self, data: str) -> None:
        try:
            chunk = json.loads(data)
            self.failed |= bool(chunk.get("error"))
            for choice in chunk.get("choices") or ():
                if not choice.get("index"):
                    self._take_delta(choice.get("delta") or {})
                    self.finished |= bool(choice.get("finish_reason"))
                    self.failed |= choice.get("finish_reason") in _FAILED
        except _MALFORMED:
            self.failed = True

    def _take_delta(self, delta: dict[str, Any]) -> None:
        for key, pieces in self._texts.items():
            if isinstance(delta.get(key), str):
                pieces.append(delta[key])
        for piece in delta.get("tool_calls") or ():
            # Some servers number no calls, and send each whole.
            place = piece.get("index", piece.get("id") or next(reversed(self._calls), None))
            call, function = self._calls.setdefault(place, {"type": "function"}), piece.get("function") or {}
            call |= {key: value for key, value in piece.items() if value and key not in ("index", "function")}
            if function.get("name"):
                call["function"] = {"name": function["name"]}
            self._arguments[place].append(str(function.get("arguments") or ""))

    def message(self) -> dict[str, Any]:
        for place, call in self._calls.items():
            if "function" in call:
                call["function"]["arguments"] = "".join(self._arguments[place])
        return {key: "".join(pieces) for key, pieces in self._texts.items()} | {"tool_calls": [*self._calls.values()]}
