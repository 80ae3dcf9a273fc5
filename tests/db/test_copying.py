import gzip
import json
from pathlib import Path

import pytest
import sqlalchemy as sa
from alembic.script import ScriptDirectory

from fieldwise.client import Client
from fieldwise.db import copying, tables
from fieldwise.db.engine import Database
from fieldwise.db.migrate import alembic_config
from fieldwise.records.store import Store
from tests.support.saved import KEPT, describe, fill
from tests.support.servers import run_command
from tests.support.studies import ask, refused, scale

SAVED = Path(__file__).with_name("saved")


def contents(url):
    with Database(url).read() as connection:
        return {
            table.name: connection.execute(
                sa.select(*(c for c in table.c if c.name not in ("pk", "study"))).order_by(*table.primary_key)
            ).all()
            for table in tables.BY_STUDY
        }


@pytest.mark.full
def test_a_backup_restores_whole(service, tmp_path):
    url, (study, _, key) = service.store.settings.database_url, fill(service.client)
    before = describe(service.client)
    assert run_command("backup", tmp_path / "backup.db", database_url=url).returncode == 0
    saved = contents(f"sqlite:///{tmp_path}/backup.db")
    assert all(saved[name] for name in KEPT)
    assert "already has" in run_command("restore", tmp_path / "backup.db", database_url=url).stderr
    for each in service.client.studies():
        service.client.study(each["id"]).delete("")
    assert run_command("restore", tmp_path / "backup.db", database_url=url).returncode == 0
    assert describe(service.client) == before
    restored = contents(url)
    assert [name for name in KEPT if restored[name] != saved[name]] == []
    assert ask(Client(service.url, key).study(study.id), "afterwards", 2)["status"] == "assigned"
    refused(410, study.next_assignment, "3")


@pytest.mark.full
def test_a_study_moves_from_sqlite_to_postgresql(local, postgresql_service):
    study, _, _ = fill(local.client)
    path, url = (
        local.store.settings.database_url.removeprefix("sqlite:///"),
        postgresql_service.store.settings.database_url,
    )
    assert run_command("restore", path, "--study", study.id, database_url=url).returncode == 0
    assert describe(postgresql_service.client) == {study.id: describe(local.client)[study.id]}
    postgresql_service.client.study(study.id).delete("")


def test_a_file_that_is_no_backup_is_refused(tmp_path):
    (tmp_path / "notes.db").write_text("not a database")
    assert "not a Fieldwise backup" in run_command("restore", "notes.db", cwd=tmp_path).stderr


@pytest.mark.parametrize(
    "schema", [each.revision for each in ScriptDirectory.from_config(alembic_config(None)).walk_revisions()]
)
def test_a_saved_database_of_each_schema_opens_whole(service, tmp_path, schema):
    """After adding a migration, save one with: python -m tests.support.saved"""
    (tmp_path / "saved.db").write_bytes(gzip.decompress((SAVED / f"{schema}.db.gz").read_bytes()))
    result = run_command("restore", tmp_path / "saved.db", database_url=service.store.settings.database_url)
    assert result.returncode == 0, result.stderr
    assert describe(service.client) == json.loads((SAVED / f"{schema}.json").read_text())
    assert service.client.study("panel").get("/panel/shares")["members"] == 12


def test_another_process_forgets_a_study_that_was_restored(service, tmp_path):
    study, other = service.create(scale("a")), Store(service.store.settings)
    copying.back_up(other.database, tmp_path / "backup.db")
    ask(study, "before", 5)
    with other.write(study.id):
        pass
    study.delete("")
    copying.restore(tmp_path / "backup.db", other.database, ())
    for n in range(5):
        study.next_assignment(str(n))
    with other.write(study.id) as tx:
        assert (tx.study.pk, tx.tallies.answers(0).y.n) == (tx.row.pk, 0)
