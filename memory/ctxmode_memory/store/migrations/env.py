"""Alembic runs this with a connection whose transaction the store has opened and locked."""

from alembic import context

from ctxmode_memory.store.schema import VERSION_TABLE

context.configure(connection=context.config.attributes["connection"], version_table=VERSION_TABLE)
context.run_migrations()
