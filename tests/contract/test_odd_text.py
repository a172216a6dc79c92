"""Text on which SQLite and PostgreSQL differ, unless care is taken."""

import random

import pytest

from ctxmode import InputError, Mode, ModelError
from ctxmode_memory.limits import MAX_BUDGET, MAX_DOCUMENT_ID_LENGTH, MAX_HITS, MAX_NAME_LENGTH
from support import prompt_text, small_talk, tool_call

ODD = [
    "nul \x00 inside",
    "family 👨‍👩‍👧 🇳🇴",
    "ｆｕｌｌ　ｗｉｄｔｈ",
    "back\\x00slash \\u0000 %s :name $1 '",
    "cr\r\nlf\ufeff",
]


def test_odd_text_is_kept_exactly_wherever_text_goes(open_memory):
    memory = open_memory()
    ann, handbook = memory.user("ann"), memory.knowledge("handbook")
    for number, text in enumerate(ODD):
        ann.add(text, id=str(number), metadata={text: text})
        ann.add([{"type": "text", "text": text}], role="assistant", tool_calls=[tool_call("c", text, text)])
        ann.pin(text, session=f"s{number}")
        ann.update_state({text: text}, session=f"s{number}")
        handbook.add(text, id=str(number), metadata={text: text})
    ann.add_many(small_talk(10))
    memory.close()

    memory = open_memory()
    ann, handbook = memory.user("ann"), memory.knowledge("handbook")
    assert ann.summaries()
    for number, text in enumerate(ODD):
        assert (ann.entry(str(number)).content, ann.entries()[2 * number + 1].content[0]["text"]) == (text, text)
        assert [hit.text for hit in ann.search(text, where={text: text})] == [text]
        assert [pin.text for pin in ann.pins(session=f"s{number}")] == [text]
        assert ann.state(session=f"s{number}").value == {text: text}
        assert [hit.source for hit in handbook.search(text, where={text: text})] == [str(number)]
        assert ann.assemble(text, session=f"s{number}", system=text).messages[-1]["content"] == text
    assert len(ann.snapshots()) == len(ODD)
    assert ann.search("full width", 1, role="user")[0].text == ODD[2]


def test_lone_surrogates_and_nul_in_names_are_refused(memory, ann):
    handbook = memory.knowledge("handbook")
    texts = [
        ann.add,
        ann.pin,
        ann.search,
        ann.assemble,
        handbook.add,
        lambda text: ann.add("Hi", metadata={"key": text}),
        lambda text: ann.add([{"type": "image_url", "image_url": {"url": text}}]),
        lambda text: ann.update_state({text: 1}),
        lambda text: handbook.add("Hi", title=text),
    ]
    names = [memory.user, memory.knowledge, ann.entry, ann.entries, ann.forget, ann.checkpoint, handbook.text]
    names += [lambda name, key=key: ann.add("Hi", **{key: name}) for key in ("id", "session", "name", "mode")]
    names += [lambda name: ann.assemble("Hi", knowledge=[name]), lambda name: ann.pin("Hi", session=name)]
    for call, bad in [(call, "a\ud83d") for call in texts + names] + [(call, "a\x00") for call in names]:
        with pytest.raises(InputError):
            call(bad)
    assert (memory.users(), memory.knowledge_bases()) == ([], [])


def test_the_longest_names_and_ids_fit(open_memory):
    # Four bytes each and random, so that PostgreSQL cannot compress them to fit an index's row.
    letters = random.Random(0).choices(range(0x20000, 0x2A6D0), k=MAX_NAME_LENGTH * 4 + MAX_DOCUMENT_ID_LENGTH)
    text = "".join(map(chr, letters))
    user, session, mode, id = (text[n * MAX_NAME_LENGTH :][:MAX_NAME_LENGTH] for n in range(4))
    document = text[-MAX_DOCUMENT_ID_LENGTH:]
    memory = open_memory(modes=[Mode(mode)], vector_search="chroma")
    ann, handbook = memory.user(user), memory.knowledge(user)

    entry = ann.add("Hello there", id=id, session=session, name=user)
    ann.pin("Be brief", session=session)
    ann.update_state({"a": 1}, session=session)
    ann.checkpoint(user, session=session)
    ann.rollback(user, session=session)
    handbook.add_file(b"Parking is free.", id=document[:-3] + ".md")
    handbook.add("Refunds take five days.", id=document)
    memory.flush()

    assert ann.entries(session, limit=2**62) == [entry]
    assert [hit.id for hit in ann.search("hello", MAX_HITS)] == [id]
    assert handbook.search("refunds")[0].source == document
    assert "Be brief" in prompt_text(ann.assemble("Refunds?", session=session, knowledge=[user], budget=MAX_BUDGET))
    assert ann.snapshots()[0].session == session
    for too_long in (lambda: ann.add("Hi", id=id + "x"), lambda: handbook.add("Hi", id=document + "x")):
        with pytest.raises(InputError, match="limit"):
            too_long()


def test_a_megabyte_without_a_space(memory, ann):
    text = random.Random(0).randbytes(500_000).hex()
    ann.add(text, id="long")
    memory.flush()

    assert ann.entry("long").content == ann.search(text[-40:])[0].text == text
    assert ann.assemble("What was that?", budget=500).tokens <= 500
    ann.forget("long")
    assert ann.entries() == []


def test_a_job_that_fails_with_odd_text_is_reported(open_memory, caplog):
    def summariser(lines):
        raise ModelError("the endpoint said \x00\ud800")

    memory = open_memory(summariser=summariser)
    memory.user("ann").add_many(small_talk(10))
    memory.flush()

    assert "the endpoint said \ufffd\ufffd" in memory.health().problems[0]
    assert "the endpoint said \ufffd\ufffd" in caplog.text
