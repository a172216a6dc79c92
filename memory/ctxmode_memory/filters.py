"""Metadata filters: `{"team": "hr"}`, `{"team": ["hr", "it"]}`, `{"year": {"$gte": 2024}}`, `$and` and `$or`."""

import operator
from collections.abc import Callable, Mapping
from typing import Any, TypeAlias

from ctxmode_memory.checks import check_choice, check_list
from ctxmode_memory.errors import InputError

Predicate: TypeAlias = Callable[[Mapping[str, Any]], bool]

_ORDERINGS = {"$gt": operator.gt, "$gte": operator.ge, "$lt": operator.lt, "$lte": operator.le}
_OPERATORS = ("$eq", "$ne", "$in", "$nin", *_ORDERINGS)


def _alike(a: object, b: object) -> bool:
    """Whether two values can be compared. To Python, True is 1; to a filter it is not."""
    return type(a) is type(b) or {type(a), type(b)} == {int, float}


def _test(key: str, name: str, wanted: Any) -> Predicate:
    check_choice(name, "filter operator", _OPERATORS)
    options = check_list(wanted, f"value of {name}") if name in ("$in", "$nin") else [wanted]
    if any(isinstance(option, dict | list) or (option is None and name in _ORDERINGS) for option in options):
        raise InputError(f"The filter on {key!r} must compare with text, a number or a boolean.")
    compare = _ORDERINGS.get(name, operator.eq)

    def passes(metadata: Mapping[str, Any]) -> bool:
        # A document without the key fails every test, so that a filter for access rights errs on the safe side.
        if key not in metadata:
            return False
        values = metadata[key] if isinstance(metadata[key], list) else [metadata[key]]
        found = any(_alike(value, option) and compare(value, option) for value in values for option in options)
        return found != (name in ("$ne", "$nin"))

    return passes


def _any_of(tests: list[Predicate]) -> Predicate:
    return lambda metadata: any(test(metadata) for test in tests)


def compile_filter(where: object) -> Predicate:
    if not isinstance(where, Mapping):
        raise InputError(f"A filter must be a dict, such as {{'team': 'hr'}}, not {type(where).__name__}.")
    tests: list[Predicate] = []
    for key, wanted in where.items():
        if key.startswith("$"):
            check_choice(key, "filter operator", ("$and", "$or"))
            parts = [compile_filter(part) for part in check_list(wanted, f"value of {key}")]
            tests += parts if key == "$and" else [_any_of(parts)]
        elif isinstance(wanted, Mapping):
            if not wanted:
                raise InputError(f"The filter on {key!r} is empty. Use one of: {', '.join(_OPERATORS)}.")
            tests += [_test(key, name, value) for name, value in wanted.items()]
        else:
            tests.append(_test(key, "$in" if isinstance(wanted, list) else "$eq", wanted))
    return lambda metadata: all(test(metadata) for test in tests)
