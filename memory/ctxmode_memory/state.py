"""Patches and diffs of task state."""

import json
from typing import Any

from ctxmode_memory.checks import to_json
from ctxmode_memory.errors import InputError
from ctxmode_memory.limits import MAX_STATE_BYTES


def _merged(value: Any, patch: Any) -> Any:
    if not isinstance(patch, dict):
        return patch
    result = dict(value) if isinstance(value, dict) else {}
    for key, change in patch.items():
        if change is None:
            result.pop(key, None)
        else:
            result[key] = _merged(result.get(key), change)
    return result


def patched(state: str, patch: object) -> str:
    """Applies a JSON Merge Patch (a dict) or a JSON Patch (a list) to JSON text."""
    import jsonpatch

    patch, value = json.loads(to_json(patch, "patch", MAX_STATE_BYTES)), json.loads(state)
    if isinstance(patch, dict):
        value = _merged(value, patch)
    elif isinstance(patch, list):
        for number, operation in enumerate(patch):
            try:
                value = jsonpatch.apply_patch(value, [operation], in_place=True)
            except (jsonpatch.JsonPatchException, jsonpatch.JsonPointerException, TypeError, LookupError) as error:
                raise InputError(f"Operation {number} of the patch fails: {error}. The state is unchanged.") from error
            if operation["op"] == "copy":  # A few copies of a value into itself would fill the memory.
                to_json(value, "task state", MAX_STATE_BYTES)
    else:
        raise InputError("A patch must be a dict (JSON Merge Patch) or a list of operations (JSON Patch).")
    if not isinstance(value, dict):
        raise InputError("The task state must stay a JSON object.")
    return to_json(value, "task state", MAX_STATE_BYTES)


def difference(old: dict[str, Any], new: dict[str, Any]) -> list[dict[str, Any]]:
    import jsonpatch

    return list(jsonpatch.make_patch(old, new))
