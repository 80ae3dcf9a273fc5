import pytest
import sqlalchemy as sa
from alembic.autogenerate import compare_metadata
from alembic.runtime.migration import MigrationContext

from fieldwise.db.engine import Database
from fieldwise.db.migrate import migrate
from fieldwise.db.tables import UNCHECKED, metadata
from fieldwise.errors import Invalid
from tests.support.servers import run_command
from tests.support.studies import at_once


@pytest.mark.full
def test_migrations_from_several_processes_take_turns_and_match_the_schema(database_url):
    results = at_once(
        lambda _: run_command("migrate", database_url=database_url.replace("postgresql:", "postgres:")), range(3)
    )
    assert [result.stderr for result in results] == [""] * 3
    with Database(database_url).read() as connection:
        differences = compare_metadata(MigrationContext.configure(connection), metadata)
    dropped = {("add_fk", table.name) for table in UNCHECKED if database_url.startswith("postgresql")}
    assert {(change, part.table.name) for change, part in differences} == dropped


@pytest.mark.full
def test_an_older_program_refuses_a_newer_database(database_url):
    database = Database(database_url)
    migrate(database)
    with database.write() as connection:
        connection.execute(sa.text("UPDATE alembic_version SET version_num = '9999'"))
    result = run_command("serve", database_url=database_url)
    assert (result.returncode, "newer Fieldwise" in result.stderr) == (1, True)


@pytest.mark.parametrize("url", ["mysql://localhost/x", "nonsense", "sqlite://"])
def test_other_databases_are_refused(url):
    with pytest.raises(Invalid, match="FIELDWISE_DATABASE_URL"):
        Database(url)
