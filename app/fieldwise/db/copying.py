"""Backups, which are SQLite files whichever database they came from; and restoring them, which also moves studies."""

import sqlite3
import tempfile
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

import sqlalchemy as sa

from fieldwise.db.bulk import upsert
from fieldwise.db.engine import Database
from fieldwise.db.migrate import migrate
from fieldwise.db.tables import BY_STUDY, definitions, keys, studies
from fieldwise.errors import Conflict, Invalid, NotFound, quoted

ROWS_AT_ONCE = 2000


def _file(path: Path) -> Database:
    database = Database(sa.URL.create("sqlite", database=str(path)).render_as_string())
    migrate(database)
    return database


def back_up(database: Database, path: Path) -> list[str]:
    """Save one consistent view of every study, taken while the field goes on."""
    if path.exists():
        raise Conflict(f"{path} exists; name a new file")
    # A backup that is cut short must never be taken for a whole one.
    with tempfile.TemporaryDirectory(dir=path.parent) as folder:
        partial = Path(folder) / "backup.db"
        partial.touch(0o600)
        with closing(_file(partial)) as backup:
            copied = _copy(database, backup, ())
        partial.replace(path)
    return copied


def restore(path: Path, database: Database, only: Sequence[str]) -> list[str]:
    """Restore studies from a backup, or from a service's own SQLite file.

    It is read through a copy, and stays as it is.
    """
    with tempfile.TemporaryDirectory() as folder:
        copy = Path(folder) / "source.db"
        try:
            with closing(sqlite3.connect(path)) as source, closing(sqlite3.connect(copy)) as target:
                source.execute("SELECT version_num FROM alembic_version, definitions LIMIT 1")
                source.backup(target)
                if target.execute("PRAGMA quick_check").fetchone() != ("ok",):
                    raise sqlite3.DatabaseError
        except sqlite3.DatabaseError:
            raise Invalid(f"{path} is damaged, or is not a Fieldwise backup or database") from None
        with closing(_file(copy)) as backup:
            return _copy(backup, database, only)


def _copy(source: Database, target: Database, only: Sequence[str]) -> list[str]:
    """Copy studies from one database to another, either all of them or none."""
    with source.read() as reader, target.write() as writer:
        by_id = {row.id: row for row in reader.execute(sa.select(studies).join(definitions).order_by(studies.c.pk))}
        for name in set(only) - by_id.keys():
            raise NotFound(f"--study: the file has no study {quoted(name)}")
        names = list(dict.fromkeys(only or by_id))
        for name in set(names).intersection(writer.scalars(sa.select(studies.c.id))):
            raise Conflict(
                f"the database already has a study {quoted(name)}; delete it first, or pick others with --study"
            )
        for name in names:
            study_row = dict(by_id[name]._mapping)
            old = study_row.pop("pk")
            new = writer.scalar(sa.insert(studies).values(study_row).returning(studies.c.pk))
            for table in BY_STUDY:
                columns = [column for column in table.c if column.name != "pk"]
                query = sa.select(*columns).where(table.c.study == old).order_by(*table.primary_key)
                for rows in reader.execute(query.execution_options(yield_per=ROWS_AT_ONCE)).mappings().partitions():
                    upsert(writer, table, [{**row, "study": new} for row in rows])
        admin = sa.select(keys).where(keys.c.role == "admin", keys.c.revoked_at.is_(None))
        if not only and not writer.execute(admin).first():
            upsert(writer, keys, [dict(row) for row in reader.execute(admin).mappings()])
    return names
