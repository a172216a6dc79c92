"""A message's content: text, or OpenAI content parts, and perhaps tool calls."""

import json
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

from ctxmode_memory.checks import check_list, check_name, check_text, to_json
from ctxmode_memory.errors import InputError
from ctxmode_memory.limits import MAX_MESSAGE_BYTES
from ctxmode_memory.protocols import Message, TokenCounter

Content: TypeAlias = str | list[dict[str, Any]] | None

# What a part that is not text is charged. Providers' real prices vary with the model and the size.
MEDIA_TOKENS = 500
LOW_DETAIL_IMAGE_TOKENS = 85
_MEDIA_NAMES = {"image_url": "image", "input_audio": "audio"}


def check_content(value: object, what: str = "content") -> Content:
    if value is None or isinstance(value, str):
        return value and check_text(value, f"{what} text")
    if not isinstance(value, list | tuple):
        raise InputError(f"The {what} must be text or a list of content parts, not {type(value).__name__}.")
    parts = [dict(part) if isinstance(part, Mapping) else {} for part in check_list(value, "content parts")]
    to_json(parts, what, MAX_MESSAGE_BYTES)
    for part in parts:
        if "type" not in part:
            raise InputError(f"Each part of the {what} must be a dict with a 'type', such as 'text' or 'image_url'.")
        check_name(part["type"], "type of a content part")
        if part["type"] == "text":
            check_text(part.get("text"), "'text' of a text part")
        if part.get("caption") is not None:
            check_text(part["caption"], "caption")
    check_text(text_of(parts), f"{what} text")
    return parts


def check_tool_calls(value: object) -> list[dict[str, Any]]:
    calls = check_list(value, "tool_calls")
    to_json(calls, "list of tool_calls", MAX_MESSAGE_BYTES)
    if not all(isinstance(call, dict) for call in calls):
        raise InputError("Each of the tool_calls must be a dict with an 'id' and a 'function'.")
    if len({check_name(call.get("id"), "id of a tool call") for call in calls}) < len(calls):
        raise InputError("Two of the tool_calls have the same id.")
    return calls


def _detail(part: Mapping[str, Any], key: str) -> Any:
    inner = part.get(part["type"])
    return inner.get(key) if isinstance(inner, dict) else None


def _part_text(part: Mapping[str, Any]) -> str:
    if part["type"] == "text":
        return str(part["text"])
    kind = _MEDIA_NAMES.get(part["type"], part["type"])
    said = (part.get("caption"), _detail(part, "filename"), part.get("text"), part.get("refusal"))
    label = " ".join(word for word in said if isinstance(word, str))
    return f"[{kind}: {label}]" if label else f"[{kind}]"


def _call_text(call: Mapping[str, Any]) -> str:
    function = call.get("function")
    if isinstance(function, dict):
        return f"[calls {function.get('name')}({function.get('arguments', '')})]"
    return f"[calls {json.dumps(call, ensure_ascii=False)}]"


def text_of(content: Content, tool_calls: Sequence[Mapping[str, Any]] | None = None) -> str:
    """The text by which a message is found and recalled."""
    lines = [content] if isinstance(content, str) else [_part_text(part) for part in content or ()]
    return "\n".join(filter(None, [*lines, *map(_call_text, tool_calls or ())]))


def own_words(content: Content) -> str:
    """What the speaker wrote, without the captions and names of attachments."""
    if isinstance(content, list):
        return "\n".join(part["text"] for part in content if part["type"] == "text")
    return content or ""


def sendable(content: Content) -> Content:
    """The content without captions, a key that providers do not accept."""
    if isinstance(content, list):
        return [{key: value for key, value in part.items() if key != "caption"} for part in content]
    return content


def message_tokens(message: Message, count: TokenCounter) -> int:
    """What one OpenAI message costs: its text, name, tool calls and call id as one string, plus its media."""
    content = message.get("content")
    text = own_words(content)
    if len(message) > 2:
        calls = json.dumps(message["tool_calls"], ensure_ascii=False) if message.get("tool_calls") else ""
        text += calls + (message.get("tool_call_id") or "") + (message.get("name") or "")
    media = [part for part in content if part["type"] != "text"] if isinstance(content, list) else ()
    return count(text) + sum(LOW_DETAIL_IMAGE_TOKENS if _detail(p, "detail") == "low" else MEDIA_TOKENS for p in media)
