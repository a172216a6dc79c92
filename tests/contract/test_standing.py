"""Pins, task state, versions, summaries and documents."""

import pytest

from ctxmode import BudgetError, ConflictError, NotFoundError
from support import prompt_text, small_talk


def test_pins_hold_where_and_while_they_should(open_memory, clock):
    ann = open_memory(clock=clock).user("ann")
    always = ann.pin("No Windows servers")
    ann.pin("Answer in French", session="paris")
    ann.pin("Use tabs", mode="代码", expires="2025-06-03")

    def held(**where):
        text = prompt_text(ann.assemble("Go on", **where))
        return [word for word in ("Windows", "macOS", "French", "tabs") if word in text]

    assert held() == ["Windows"]
    assert held(session="paris", mode="代码") == ["Windows", "French", "tabs"]
    with pytest.raises(BudgetError):
        ann.assemble("Go on", budget=4)
    clock.advance(days=2)
    ann.edit_pin(always.id, "No macOS servers")
    assert held(mode="代码") == ["macOS"]
    ann.unpin(always.id)
    assert held() == []
    ann.undo(ann.pin_changes()[-1].id)
    assert [pin.text for pin in ann.pins()] == ["No macOS servers", "Answer in French"]


def test_a_detected_constraint_is_superseded_and_forgotten_with_its_source(open_memory):
    ann = open_memory(embedder=None, constraint_detector=None).user("ann")
    ann.add("My budget must not exceed $500.")
    raised = ann.add("Actually, my budget must not exceed $800.")

    assert [(pin.source, pin.explicit) for pin in ann.pins()] == [(raised.id, False)]
    ann.forget(raised.id)
    assert "800" not in str([ann.pins(history=True), ann.pin_changes()])


def test_task_state_has_versions_and_refuses_a_stale_one(ann):
    first = ann.update_state({"goal": "买服务器", "steps": ["quote"]}, version=0)
    second = ann.update_state([{"op": "add", "path": "/steps/-", "value": "order"}], version=first.version)
    with pytest.raises(ConflictError):
        ann.update_state({"goal": None}, version=first.version)

    assert ann.state() == second
    assert second.value == {"goal": "买服务器", "steps": ["quote", "order"]}
    assert ann.state_history() == [first, second]
    assert ann.state(session="other").value == {}
    assert "买服务器" in prompt_text(ann.assemble("Next?"))


def test_rollback_returns_entries_and_state_and_deletes_nothing(ann):
    ann.add("Plan the trip", id="plan")
    ann.update_state({"city": "Oslo"})
    ann.checkpoint("before")
    ann.update_state({"city": "Lima"})
    ann.add("Book Lima", id="book")
    ann.rollback("before")

    assert [entry.id for entry in ann.entries()] == [hit.id for hit in ann.search("Lima")] == ["plan"]
    assert ann.state().value == {"city": "Oslo"}
    assert [entry.abandoned for entry in ann.entries(abandoned=True)] == [False, True]
    assert "before" in [version.id for version in ann.versions()]

    ann.rollback("book")
    assert (ann.search("Lima")[0].id, ann.state().value) == ("book", {"city": "Lima"})


def test_summaries_grow_in_layers_and_take_in_backdated_entries(ann):
    entries = ann.add_many(small_talk(40, time="2024-05-01"))
    assert {summary.level for summary in ann.summaries()} == {1, 2}
    assert ann.summaries()[0].sources == tuple(entry.id for entry in entries[:10])

    ann.add("Before all that", id="early", time="2024-04-01")
    covered = [source for summary in ann.summaries() if summary.level == 1 for source in summary.sources]
    assert covered[0] == "early"
    assert len(covered) == len(set(covered))


def test_documents_are_added_replaced_filtered_cited_and_removed(memory, ann):
    handbook = memory.knowledge("ann")
    handbook.add("# Refunds\n\nRefunds take ten days.", id="refunds", metadata={"team": "sales"})
    handbook.add_many([{"text": "Parking is free.", "id": "Parking"}, {"text": "年假有十五天。", "id": "年假"}])
    handbook.add("# Refunds\n\nRefunds take five days.", id="refunds", metadata={"team": "sales"})

    assert [document.id for document in handbook.documents()] == ["Parking", "refunds", "年假"]
    [hit] = handbook.search("days", where={"team": "sales"})
    assert hit.source == "refunds"
    assert "five days" in hit.text
    assert hit.text == handbook.text("refunds")[hit.start : hit.end]
    assert "five days" in prompt_text(ann.assemble("How many days do refunds take?", knowledge=["ann"]))
    assert (ann.search("refunds"), memory.users(), memory.knowledge_bases()) == ([], [], ["ann"])

    handbook.remove("refunds")
    assert {hit.source for hit in handbook.search("refunds")} == {"Parking", "年假"}
    with pytest.raises(NotFoundError):
        handbook.text("refunds")
    handbook.erase()
    assert memory.knowledge_bases() == []


def test_a_folder_is_mirrored(memory, tmp_path):
    (folder := tmp_path / "docs").mkdir()
    (folder / "a.md").write_text("Apples are red.")
    (folder / "b.txt").write_text("Bananas are yellow.")
    handbook = memory.knowledge("handbook")
    handbook.sync(folder)
    (folder / "a.md").write_text("Apples are green.")
    (folder / "b.txt").unlink()
    handbook.sync(folder)

    assert [(hit.source, hit.text) for hit in handbook.search("apples")] == [("a.md", "Apples are green.")]
