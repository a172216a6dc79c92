import pytest

from ctxmode import InputError
from ctxmode_memory.filters import compile_filter

METADATA = {"teams": ["hr", "it"], "year": 2024, "public": True}


@pytest.mark.parametrize(
    ("where", "passes"),
    [
        ({}, True),
        ({"teams": "hr", "year": 2024.0}, True),
        ({"teams": ["sales", "it"]}, True),
        ({"teams": []}, False),
        ({"teams": {"$nin": ["it"]}}, False),
        ({"year": {"$gte": 2020, "$lt": 2024}}, False),
        ({"year": {"$gt": "2020"}}, False),
        ({"public": 1}, False),
        ({"owner": {"$ne": "bob"}}, False),
        ({"$or": [{"year": 1999}, {"public": True}]}, True),
        ({"$and": [{"year": 1999}, {"public": True}]}, False),
    ],
)
def test_filters(where, passes):
    assert compile_filter(where)(METADATA) is passes


@pytest.mark.parametrize("where", ["hr", {"$not": []}, {"a": {"$like": 1}}, {"a": {}}, {"a": {"$in": 1}}, {"a": [[1]]}])
def test_a_filter_that_cannot_be_read_is_refused(where):
    with pytest.raises(InputError):
        compile_filter(where)
