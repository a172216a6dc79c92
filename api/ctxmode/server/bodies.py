"""Reads JSON bodies."""

import codecs
from collections.abc import Callable, Coroutine
from typing import Any, Self

from fastapi import HTTPException, Request, Response
from fastapi.routing import APIRoute
from pydantic import BaseModel, ConfigDict, ModelWrapValidatorHandler, ValidationError, model_validator
from pydantic_core import from_json

# Parsed, a body of nothing but empty lists takes twenty times its size.
MAX_JSON_MARKS = 2_000_000
_MOST_FAULTS = 1000


class Body(BaseModel):
    """Checks types only. The library checks values, so that its messages are the same everywhere."""

    model_config = ConfigDict(extra="forbid", strict=True)

    @model_validator(mode="wrap")
    @classmethod
    def _briefly(cls, data: object, validate: ModelWrapValidatorHandler[Self]) -> Self:
        """Describing each of a million faults would take gigabytes."""
        try:
            return validate(data)
        except ValidationError as error:
            if error.error_count() > _MOST_FAULTS:
                raise ValueError(f"{error.error_count():,} values are unknown or of the wrong type") from None
            raise

    def given(self, *without: str) -> dict[str, Any]:
        """The fields as keyword arguments. As in the library, null means unset."""
        return {key: value for key, value in self if value is not None and key not in without}


def read_json(data: bytes, what: str = "body") -> Any:
    """Unlike the standard parser, this refuses deep nesting, lone surrogates and NaN."""
    if len(data) > MAX_JSON_MARKS and sum(map(data.count, b",[{")) > MAX_JSON_MARKS:
        raise HTTPException(413, f"The {what} has over {MAX_JSON_MARKS:,} commas and brackets. Send it in parts.")
    try:
        return from_json(data.removeprefix(codecs.BOM_UTF8), allow_inf_nan=False)
    except ValueError as error:
        raise HTTPException(400, f"The {what} is not usable JSON in UTF-8: {error}.") from error


class _JsonRequest(Request):
    async def json(self) -> Any:
        return read_json(await self.body())


class JsonRoute(APIRoute):
    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        async def strictly(request: Request) -> Response:
            return await handle(_JsonRequest(request.scope, request.receive))

        return strictly
