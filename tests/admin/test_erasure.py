import sqlite3
import subprocess
import threading
import time
from contextlib import closing
from pathlib import Path

import pytest
import sqlalchemy as sa

from fieldwise.db import copying, tables
from fieldwise.imports import applying, people
from tests.support.servers import Fieldwise, eventually
from tests.support.studies import ask, notices, refused, scale, send


def in_rows(service, word):
    with service.store.database.read() as connection:
        return word in str(
            [tuple(row) for table in tables.metadata.sorted_tables for row in connection.execute(sa.select(table))]
        )


def in_files(path, word):
    """From another process, since closing the file here would drop this one's locks on it."""
    return word.encode() in subprocess.run(["cat", *path.parent.glob(f"{path.name}*")], capture_output=True).stdout


def crowd(size=2500):
    return [{"id": f"person-{n}", "attributes": {"job": f"job-{n}-x"}} for n in range(size)]


@pytest.mark.full
@pytest.mark.parametrize("known", [False, True])
def test_erasure_reaches_a_staged_import(service, monkeypatch, tmp_path, known):
    study = service.create(attributes=["job"])
    if known:
        ask(study, "person-2200", 1)
    with monkeypatch.context() as patch:
        patch.setattr(applying, "_finish", lambda *_: None)  # as if the process died here
        patch.setattr(applying, "STALLED_SECONDS", 1000)
        study.post("/pool", people=crowd())
        assert in_rows(service, "job-2200-x")
        study.erase("person-2200")
        refused(404, study.erase, "person-22000")
        copying.back_up(service.store.database, tmp_path / "backup.db")
        assert not in_rows(service, "job-2200-x")
        assert [in_files(tmp_path / "backup.db", f"job-{n}-x") for n in (2200, 2201)] == [False, True]
    monkeypatch.setattr(applying, "STALLED_SECONDS", 0)
    eventually(lambda: study.status()["uploaded"] == 2499)
    assert not in_rows(service, "person-2200")


def test_erasure_reaches_a_file_that_is_still_being_read(service, monkeypatch):
    study, reading, erased, read = service.create(attributes=["job"]), threading.Event(), threading.Event(), people.pool

    def slowly(*arguments):
        reading.set()
        erased.wait(30)
        return read(*arguments)

    def erase():
        reading.wait(30)
        study.erase("person-2200")
        erased.set()

    monkeypatch.setattr(people, "pool", slowly)
    monkeypatch.setattr(applying, "_finish", lambda *_: None)
    threading.Thread(target=erase).start()
    study.post("/pool", people=crowd())
    assert (erased.is_set(), in_rows(service, "job-2200-x"), in_rows(service, "job-2201-x")) == (True, False, True)


def test_a_refused_file_leaves_nothing_waiting(service):
    study = service.create()
    refused(422, send, study, "id,a\nr,nonsense")
    refused(404, study.erase, "r")


@pytest.mark.full
def test_erasure_waits_out_a_long_read_and_a_crash_without_holding_the_field(tmp_path):
    path = tmp_path / "fieldwise.db"
    with Fieldwise(tmp_path, "serve") as server, closing(sqlite3.connect(path, isolation_level=None)) as reader:
        study = server.client.create_study(
            {"id": "s", "budget": 1000, "attributes": ["job"], "questions": [scale("a")]}
        )
        ask(study, "person-77", 1, {"job": "astronaut"})
        reader.execute("BEGIN").execute("SELECT * FROM people").fetchall()
        assert study.erase("person-77") == "erasing"
        # A checkpoint that waited for the reader would keep the write lock, and this would fail.
        with closing(sqlite3.connect(path, timeout=3, isolation_level=None)) as writer:
            for _ in range(25):
                writer.executescript("BEGIN IMMEDIATE; COMMIT")
                time.sleep(0.1)
        assert (ask(study, "next", 1)["status"], "erasing" in notices(study), in_files(path, "astronaut")) == (
            "assigned",
            True,
            True,
        )
        server.kill()
        reader.execute("COMMIT")
        server.start()
        eventually(lambda: "erasing" not in notices(study))
        assert (in_files(path, "astronaut"), study.erase("person-77")) == (False, "erased")


def test_no_copy_is_left_in_the_pages_of_a_large_sqlite_file(local):
    study, path = local.create(scale("a"), attributes=["job"]), Path(local.store.database.reader.url.database)
    study.post("/pool", people=[each | {"id": f"{each['id']}-x"} for each in crowd(3000)])
    send(study, "id,a,respondent_weight\n" + "".join(f"person-{n}-x,1,2\n" for n in range(3000)))
    gone = range(0, 3000, 30)
    for n in gone:
        study.erase(f"person-{n}-x")
    eventually(lambda: "erasing" not in notices(study))
    stored = subprocess.run(["cat", *path.parent.glob(f"{path.name}*")], capture_output=True).stdout
    assert [n for n in gone if f"person-{n}-x".encode() in stored or f"job-{n}-x".encode() in stored] == []


def test_a_purge_ends_on_either_database(service):
    with service.store.database.write() as connection:
        connection.execute(sa.insert(tables.purges).values(id="left", study_id="gone"))

    def waiting():
        with service.store.database.read() as connection:
            return connection.scalar(sa.select(sa.func.count()).select_from(tables.purges))

    eventually(lambda: not waiting())
