"""Bring a database to this program's schema, or say why it cannot be used."""

from pathlib import Path

import sqlalchemy as sa
from alembic import command
from alembic.config import Config
from alembic.runtime.migration import MigrationContext
from alembic.script import ScriptDirectory

from fieldwise.db.engine import Database
from fieldwise.errors import Conflict

MIGRATION_LOCK = 0x6669656C64  # Any number will do that other programs on the database are unlikely to use.


def alembic_config(connection: sa.Connection) -> Config:
    package = Path(__file__).parents[1]
    checkout = package.parents[1] / "migrations"
    folder = checkout if package.parent.name == "app" and checkout.is_dir() else package / "_migrations"
    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(folder).replace("%", "%%"))
    return config


def _is_current(connection: sa.Connection) -> bool:
    scripts = ScriptDirectory.from_config(alembic_config(connection))
    revision = MigrationContext.configure(connection).get_current_revision()
    if revision and revision not in {script.revision for script in scripts.walk_revisions()}:
        raise Conflict(f"the database has schema {revision}, from a newer Fieldwise than this one; upgrade Fieldwise")
    return revision == scripts.get_current_head()


def migrate(database: Database) -> None:
    """Bring the schema up to date. SQLite's write lock, or an advisory lock, makes several processes take turns."""
    with database.write() as connection:
        if not database.sqlite:
            connection.execute(sa.text("SET LOCAL lock_timeout = 0"))
            connection.execute(sa.select(sa.func.pg_advisory_xact_lock(MIGRATION_LOCK)))
        if not _is_current(connection):
            command.upgrade(alembic_config(connection), "head")


def require_current(database: Database) -> None:
    if database.sqlite and not (path := Path(str(database.reader.url.database))).exists():
        raise Conflict(f"there is no database at {path.resolve()}; run this where the service runs, with its settings")
    with database.read() as connection:
        if not _is_current(connection):
            raise Conflict("the database is empty or has an older schema; run `fieldwise migrate`")
