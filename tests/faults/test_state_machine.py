"""Any order of writes, deletions, rollbacks and reopenings leaves the store as a simple model says."""

import os
import re
import tempfile
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path

from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule

from ctxmode import Mode, Statement
from faults.stores import assert_sound, files_holding, open_store
from support import prompt_text

USERS, SESSIONS = ("ann", "bob"), ("monday", "friday")
# A window of one turn, so that a few messages are enough for summaries.
MODES = [Mode("general", window_turns=1)]
users, sessions, picks = st.sampled_from(USERS), st.sampled_from(SESSIONS), st.integers(0, 1000)


def budgets(texts, vectors):
    return [[Statement(text)] if "budget" in text else [] for text in texts]


@dataclass
class Message:
    word: str
    text: str
    session: str
    before: tuple[str, ...]
    """The words of the messages that were live in its session when it came."""
    replaces: tuple[str, ...] = ()
    live: bool = True


@dataclass
class Person:
    messages: dict[str, Message] = field(default_factory=dict)
    pins: dict[str, str] = field(default_factory=dict)

    def live(self, session=None):
        return [message for message in self.messages.values() if message.live and session in (None, message.session)]

    def budgets(self):
        """Those that no live message has replaced."""
        stated = [message for message in self.live() if "budget" in message.text]
        replaced = {word for message in stated for word in message.replaces}
        return [message for message in stated if message.word not in replaced]


class Store(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self._temporary = tempfile.TemporaryDirectory()
        self.folder, self.numbers = Path(self._temporary.name), count(101)
        self.people, self.deleted = {name: Person() for name in USERS}, set()
        self.memory = self._open()

    def _open(self):
        return open_store(self.folder, modes=MODES, constraint_detector=budgets)

    def _word(self):
        return f"{next(self.numbers)}777"

    def _add(self, user, session, wording, replaces=()):
        person, word = self.people[user], self._word()
        before = tuple(message.word for message in person.live(session))
        person.messages[word] = Message(word, wording.format(word), session, before, replaces)
        self.memory.user(user).add(wording.format(word), session=session)

    def _pick(self, pick):
        everything = [(name, word) for name in USERS for word in self.people[name].messages]
        user, word = everything[pick % len(everything)]
        message, entries = self.people[user].messages[word], self.memory.user(user).entries(abandoned=True)
        return user, message, next(entry.id for entry in entries if entry.content == message.text)

    @initialize()
    def begin_with_summaries(self):
        self.add("ann", "monday", 7)

    @rule(user=users, session=sessions, turns=st.sampled_from([1, 1, 6]))
    def add(self, user, session, turns):
        for _ in range(turns):
            self._add(user, session, "Parcel {} must go out.")

    @rule(user=users, session=sessions)
    def supersede(self, user, session):
        held = self.people[user].budgets()
        self._add(user, session, "My budget is ${}.", tuple(word for old in held for word in (old.word, *old.replaces)))

    @rule(user=users)
    def pin(self, user):
        word = self._word()
        self.people[user].pins[word] = self.memory.user(user).pin(f"Always quote {word}.").id

    @rule(user=users)
    def forget_a_pin(self, user):
        if pins := self.people[user].pins:
            word, id = pins.popitem()
            self.memory.user(user).forget(id)
            self.deleted.add(word)

    @precondition(lambda self: any(person.messages for person in self.people.values()))
    @rule(pick=picks)
    def forget(self, pick):
        user, message, id = self._pick(pick)
        self.memory.user(user).forget(id)
        self.deleted.add(self.people[user].messages.pop(message.word).word)

    @rule(user=users)
    def erase(self, user):
        self.memory.user(user).erase()
        self.deleted |= {*self.people[user].messages, *self.people[user].pins}
        self.people[user] = Person()

    @precondition(lambda self: any(person.messages for person in self.people.values()))
    @rule(pick=picks)
    def roll_back(self, pick):
        user, target, id = self._pick(pick)
        self.memory.user(user).rollback(id, session=target.session)
        for message in self.people[user].messages.values():
            if message.session == target.session:
                message.live = message.word in (*target.before, target.word)

    @rule()
    def reopen(self):
        self.memory.close()
        # Numbers could occur by chance among the digits of ids, and so are sought with their wording.
        wordings = [f"{lead}{word}" for word in self.deleted for lead in ("Parcel ", "is $", "quote ")]
        assert not files_holding(self.folder, *wordings)
        self.memory = self._open()

    @invariant()
    def store_agrees_with_the_model(self):
        for name, person in self.people.items():
            user, live = self.memory.user(name), [message.text for message in person.live()]
            assert [entry.content for entry in user.entries()] == live
            assert len(user.entries(abandoned=True)) == len(person.messages)
            assert {hit.text for hit in user.search("parcel budget", k=1000)} == set(live)
            pinned = [message.text for message in person.budgets()] + [f"Always quote {w}." for w in person.pins]
            assert sorted(pin.text for pin in user.pins()) == sorted(pinned)
            prompt = prompt_text(user.assemble("Which parcel?", session="monday", budget=5000))
            assert all(text in prompt for text in pinned)
            shown = prompt + " ".join(line.text for summary in user.summaries() for line in summary.lines)
            assert set(re.findall(r"\d+777\b", shown)) <= {*(message.word for message in person.live()), *person.pins}

    def teardown(self):
        try:
            assert_sound(self.memory)
        finally:
            self.memory.close()
            self._temporary.cleanup()


TestStore = Store.TestCase
# As the long run has more kills, it has more examples.
EXAMPLES = int(os.environ.get("CTXMODE_KILLS", 12)) // 3 + 1
TestStore.settings = settings(max_examples=EXAMPLES, stateful_step_count=25, suppress_health_check=list(HealthCheck))
