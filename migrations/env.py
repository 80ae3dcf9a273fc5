"""Alembic's entry point. `fieldwise.db.migrate` supplies the connection, and holds the transaction and the lock."""

from alembic import context

from fieldwise.db.tables import metadata

context.configure(connection=context.config.attributes["connection"], target_metadata=metadata, render_as_batch=True)
context.run_migrations()
