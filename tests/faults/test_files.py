"""Full disks, missing rights, and damaged files."""

import os
import shutil

import pytest

from ctxmode import StoreError
from faults import scenes
from faults.processes import call
from faults.stores import assert_finds_what_was_filled, assert_sound, make_store, open_store


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    """Past a thousand vectors, at which Chroma first writes its graph to disk."""
    make_store(folder := tmp_path_factory.mktemp("original"), turns=520)
    return folder


@pytest.fixture
def large(original, tmp_path):
    return shutil.copytree(original, tmp_path / "store")


@pytest.fixture
def small(tmp_path):
    make_store(tmp_path / "store")
    return tmp_path / "store"


def largest(folder, name):
    return max(
        (folder / "chroma").rglob(name), key=lambda path: (path.stat().st_size, len(list(path.parent.iterdir())))
    )


def cut(path):
    os.truncate(path, path.stat().st_size // 2)


def scramble(path):
    path.write_bytes(path.read_bytes()[::-1])


def assert_rebuilt(folder):
    from_index, from_scan, checkup = call(scenes.search_and_check, folder)
    assert from_index == from_scan and checkup.vectors > 1040


@pytest.mark.parametrize(
    ("name", "harm"),
    [
        ("header.bin", cut),
        ("length.bin", cut),
        ("data_level0.bin", scramble),
        ("index_metadata.pickle", os.remove),
        ("chroma.sqlite3", cut),
    ],
)
def test_a_damaged_index_file_leads_to_a_rebuild(large, name, harm):
    harm(largest(large, name))
    assert_rebuilt(large)


def test_a_missing_index_is_rebuilt(large):
    shutil.rmtree(large / "chroma")
    assert_rebuilt(large)


def test_a_file_that_was_cut_while_the_store_was_open_is_not_trusted_afterwards(large):
    with open_store(large) as memory:
        memory.flush()
        cut(largest(large, "header.bin"))
    assert_rebuilt(large)


def test_an_index_from_another_moment_is_not_trusted(small, tmp_path):
    shutil.copy(small / "ctxmode.db", tmp_path / "earlier")
    with open_store(small) as memory:
        memory.user("ann").erase()
    shutil.copy(tmp_path / "earlier", small / "ctxmode.db")
    with open_store(small, vector_search="chroma") as memory:
        assert_finds_what_was_filled(memory)
        assert_sound(memory)


def test_a_sound_index_is_kept(large):
    before = sorted(path.name for path in (large / "chroma").iterdir())
    for _ in range(2):
        with open_store(large) as memory:
            assert_sound(memory)
    assert sorted(path.name for path in (large / "chroma").iterdir()) == before


@pytest.mark.parametrize("harm", [cut, scramble, os.remove, lambda path: path.write_bytes(b"")])
def test_a_damaged_database_is_refused_with_the_way_out(small, harm):
    harm(small / "ctxmode.db")
    with pytest.raises(StoreError, match="restore a backup"), open_store(small) as memory:
        memory.user("ann").entries()


def test_a_full_disk_refuses_a_write_whole_and_work_goes_on_once_there_is_space(small):
    acknowledged = call(scenes.write_until_full, small, 700_000)
    assert len(acknowledged) > 1
    assert [path.name for path in small.parent.iterdir()] == ["store"]
    with open_store(small, vector_search="chroma") as memory:
        sessions = memory.user("bob").sessions()
        assert [(session.name, session.entries) for session in sessions] == [(name, 10) for name in acknowledged]
        assert_sound(memory)


def test_a_disk_that_fills_under_the_index_leaves_searches_to_the_scan(large):
    call(scenes.index_on_a_full_disk, large, 500_000)
    assert_rebuilt(large)


def make_read_only(folder):
    for path in (*folder.rglob("*"), folder):
        path.chmod(0o500 if path.is_dir() else 0o400)


@pytest.mark.parametrize("name", [".", "new"])
def test_a_read_only_folder_gives_a_clear_error(small, name):
    make_read_only(small)
    call(scenes.open_without_rights, small / name)


def test_a_read_only_index_leaves_searches_to_the_scan(small):
    make_read_only(small / "chroma")
    call(scenes.use_without_rights_to_the_index, small)
    with open_store(small) as memory:
        assert_sound(memory)
