"""An open store in one process: its parts, wired together."""

import json
import os
import random
import uuid
from collections.abc import Mapping
from datetime import datetime
from functools import cached_property

from ctxmode.core.audit import AuditQueue
from ctxmode.core.options import Options
from ctxmode.core.traffic import Admission, WriteTraffic
from ctxmode_memory.constraints.statement import ConstraintDetector
from ctxmode_memory.errors import ModelError
from ctxmode_memory.items import Item
from ctxmode_memory.modes.builtin import builtin_modes
from ctxmode_memory.modes.registry import Registry
from ctxmode_memory.store import jobs, settings
from ctxmode_memory.store.database import Database, OutdatedError
from ctxmode_memory.store.owners import Tx
from ctxmode_memory.store.schema import REVISION
from ctxmode_memory.summaries.layers import Layers
from ctxmode_memory.summaries.summary import lines_of, with_lines
from ctxmode_memory.times import read_time, to_micros, zone_named
from ctxmode_retrieval.assembly.plan import Meter
from ctxmode_retrieval.embedding.encoder import Encoder
from ctxmode_retrieval.index.cache import Cache
from ctxmode_retrieval.index.vector_index import VectorIndex
from ctxmode_retrieval.routing import Router


class Runtime:
    def __init__(self, options: Options) -> None:
        self.options = options
        self.process = os.getpid()
        self.encoder = Encoder(options.embedder)
        self.database = Database(options.location)
        try:
            stored = self._settle_settings()
        except BaseException:
            self.database.close()
            raise
        self.adopt(stored)
        self.meter = Meter(options.token_counter)
        self.cache = Cache(self.database, self.micros)
        self.index = VectorIndex(self.database, options.chroma, stored["id"], options.vector_search)
        self.audit = AuditQueue(self.database)
        self.writes = WriteTraffic()
        self.chats = Admission()

    def adopt(self, stored: dict[str, str]) -> None:
        """Takes on the store's time zone and modes, which an import may declare while the store is open."""
        self._id = stored["id"]
        self.database.guard = lambda sql: self._check_unchanged(settings.identity(sql))
        self.zone = zone_named(stored.get("timezone", "UTC"))
        self.modes = (
            Registry.from_json(stored["modes"]) if "modes" in stored else Registry(builtin_modes(), declared=False)
        )
        self.router = Router(self.modes, self.encoder.queries)
        self.layers = Layers(self.modes, self._on_summary)

    def _settle_settings(self) -> dict[str, str]:
        """Modes and a time zone that were given replace those that the store remembers."""
        stored, given = settings.read_all(self.database), {}
        self._check_vectors(stored)
        if self.options.timezone is not None:
            given["timezone"] = self.options.timezone
        if self.options.modes is not None:
            isolated = Registry.from_json(stored["modes"]).isolated if "modes" in stored else ()
            given["modes"] = Registry(self.options.modes, isolated).to_json()
        if "id" not in stored or not given.items() <= stored.items():
            with self.database.transaction() as sql:
                stored["id"] = settings.claim(sql, "id", uuid.uuid4().hex)
                for key, value in given.items():
                    settings.put(sql, key, value)
        return stored | given

    def _check_unchanged(self, stored: Mapping[str, str]) -> None:
        if stored["format"] != REVISION:
            raise OutdatedError(
                f"A newer release has migrated the store at {self.database.label}. Upgrade ctxmode, and open it again."
            )
        self._check_vectors(stored)
        if stored.get("id") != self._id:
            raise OutdatedError(f"The store at {self.database.label} was re-embedded while it was open. Open it again.")

    def _check_vectors(self, stored: Mapping[str, str]) -> None:
        if settings.REEMBEDDING in stored:
            raise OutdatedError(
                f"The store at {self.database.label} is being re-embedded with the model "
                f"{json.loads(stored[settings.REEMBEDDING])['model']}. Open it with that embedder once this has ended. "
                "If it was interrupted, run `ctxmode reembed` again, which resumes."
            )
        self._check_name(stored.get("embedder"))

    def _check_name(self, recorded: str | None) -> None:
        if recorded not in (None, self.encoder.name):
            raise OutdatedError(
                f"The store at {self.database.label} was embedded with the model {recorded}, not {self.encoder.name}. "
                f"Open it with that embedder, or change the model with `ctxmode reembed`."
            )

    def check_model(self, tx: Tx, dimensions: int) -> None:
        """Before vectors are written. The first write records the model."""
        self._check_name(settings.claim(tx.sql, "embedder", self.encoder.name))
        self.check_dimensions(int(settings.claim(tx.sql, "dimensions", str(dimensions))), dimensions)

    def check_dimensions(self, stored: int, given: int) -> None:
        if stored != given:
            raise ModelError(
                f"The store's vectors have {stored} dimensions, but {self.encoder.name} now gives {given}. "
                "Open the store with the model that embedded it, or change the model with `ctxmode reembed`."
            )

    def now(self) -> datetime:
        return read_time(self.options.clock(), self.zone, "the clock's time").astimezone(self.zone)

    def micros(self) -> int:
        return to_micros(self.now())

    @cached_property
    def detector(self) -> ConstraintDetector:
        from ctxmode_memory.constraints.detector import Detector

        return self.options.constraint_detector or Detector(self.encoder.vectors, self.encoder.name)

    def _on_summary(self, tx: Tx, summary: Item) -> Item:
        if self.options.summariser:
            jobs.add(tx, "summary", summary.id)
        if random.random() < self.options.review_summaries:
            return with_lines(summary, lines_of(summary), pending=True)
        return summary
