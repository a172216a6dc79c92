"""An LLM behind any OpenAI-compatible endpoint."""

import json
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from ctxmode_memory.errors import ModelError


class OpenAIChat:
    """`base_url` usually ends in /v1. `options`, such as `{"temperature": 0}`, go into every request."""

    def __init__(
        self,
        model: str,
        *,
        base_url: str,
        api_key: str | None = None,
        timeout: float = 120,
        options: Mapping[str, Any] | None = None,
    ) -> None:
        self._body = {**(options or {}), "model": model, "stream": True}
        self._url = f"{base_url.rstrip('/')}/chat/completions"
        self._headers = {"Authorization": f"Bearer {api_key}"} if api_key else {}
        self._timeout = timeout

    def stream(self, messages: Sequence[Mapping[str, Any]], /) -> Iterator[str]:
        import httpx
        from httpx_sse import EventSource

        body, finished = self._body | {"messages": messages}, False
        try:
            with httpx.stream("POST", self._url, json=body, headers=self._headers, timeout=self._timeout) as reply:
                if not reply.is_success:
                    raise ModelError(
                        f"The LLM answered {reply.status_code} {reply.reason_phrase}. Check its URL, model and key."
                    )
                for event in EventSource(reply).iter_sse():
                    if event.data == "[DONE]":
                        return
                    if "error" in (chunk := json.loads(event.data)):
                        raise ModelError("The LLM reported an error in the middle of its answer.")
                    for choice in chunk["choices"][:1]:
                        finished |= bool(choice.get("finish_reason"))
                        if text := choice.get("delta", {}).get("content"):
                            yield text
        except (httpx.HTTPError, httpx.InvalidURL) as error:
            raise ModelError(f"The LLM cannot be reached: {error!r}. Check that it runs, and its URL.") from error
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            raise ModelError("The LLM's reply is not a stream of chat completion chunks. Check its URL.") from error
        if not finished:
            raise ModelError("The LLM's answer was cut off.")
