"""No analysis, download or other study can keep a respondent waiting."""

import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import httpx
import pytest
import sqlalchemy as sa

from fieldwise.admin import service as admin
from fieldwise.auth.callers import Caller, Role
from fieldwise.errors import Busy
from fieldwise.fielding import answers
from fieldwise.fielding import service as fielding
from fieldwise.fielding.schemas import Call
from fieldwise.records import frame_cache
from fieldwise.records.store import Store
from fieldwise.scheduling import turns
from fieldwise.studies.commands import SetBudget
from tests.support.servers import ADMIN_KEY, eventually
from tests.support.studies import ask, at_once, exported, notices, scale, send


def page_works(service, study, person="r"):
    with httpx.Client(base_url=service.url, follow_redirects=True, timeout=5) as browser:
        browser.get(link := f"/s/{study.id}?respondent_id={person}").raise_for_status()
        return "assignment_id" in browser.post(link, data={"consent": "yes"}).text


def test_stalled_downloads_hold_no_connection(service):
    study = service.create(scale("a"), attributes=["note"], link={})
    send(study, "id,a,note\n" + "\n".join(f"{n},1,{'x' * 9000}" for n in range(700)))
    with ExitStack() as stack:
        for _ in range(3):
            line = stack.enter_context(socket.socket())
            line.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
            line.connect(("127.0.0.1", httpx.URL(service.url).port))
            head = f"GET {study.path}/exports/answers-wide.csv HTTP/1.1\r\nhost: x\r\nauthorization: Bearer {ADMIN_KEY}"
            line.sendall(f"{head}\r\n\r\n".encode())
            assert b"200 OK" in line.recv(100)
        eventually(lambda: service.store.database.reader.pool.checkedout() == 0, 5, every=0.01)
        assert len(exported(study, "codebook")) == 5


def test_the_field_has_its_own_connections_and_threads(service):
    study, other = service.create(link={}), service.create()
    with ThreadPoolExecutor(50) as analysts, ExitStack() as stack:
        stack.enter_context(frame_cache.reading(service.store, study.id))  # a long analysis
        reads = [analysts.submit(study.estimates) for _ in range(50)]
        eventually(lambda: service.store.analysis.waiting == 50)
        assert (len(other.estimates()), study.status()["state"]) == (2, "open")
        for _ in range(service.store.database.reader.pool.size() - 1):
            stack.enter_context(service.store.database.read())
        assert page_works(service, study)
        assert httpx.get(f"{service.url}/readyz", timeout=5).is_success
    assert {len(each.result()) for each in reads} == {2}


def test_studies_take_turns_and_a_full_queue_refuses_at_once(monkeypatch):
    monkeypatch.setattr(turns, "MOST_WAITING", 3)
    gate, order = turns.Turns(1), []

    def work(study_id):
        with gate.take(study_id), gate.take("another wave"):
            order.append(study_id)

    with ThreadPoolExecutor(5) as threads, gate.take("a"):
        for count, study_id in enumerate("aaab", 1):
            threads.submit(work, study_id)
            eventually(lambda count=count: gate.waiting == count)
        with pytest.raises(Busy):
            threads.submit(work, "a").result()
    assert order == list("baaa")


def tickets(*people, **fields):
    key = Caller("admin", Role.ADMIN, None)
    return [fielding.Ticket("next-assignment", key, Call(respondent_id=each, **fields)) for each in people]


def test_many_studies_share_one_commit_and_a_locked_one_is_left_out(service):
    store, studies, statements = Store(service.store.settings), [service.create(scale("a")) for _ in range(6)], []
    for study in studies:
        fielding.handle(store, study.id, tickets("first"))
    sa.event.listen(store.database._field_writer, "before_cursor_execute", lambda *each: statements.append(each[2]))
    calls = {study.id: tickets("first", answers={"a": n % 5 + 1}) + tickets("next") for n, study in enumerate(studies)}
    with store._lock("writing", studies[0].id):
        done = fielding.handle_together(store, calls)
    assert studies[0].id not in done
    assert len(statements) < 40 > len(done) > 2  # the worker may hold one for a moment
    for n, study in enumerate(studies):
        assert study.estimates()[0]["estimate"] == (n % 5 + 1 if study.id in done else None)
    store.database.close()


def test_a_study_that_another_process_holds_keeps_no_other_waiting(postgresql_service):
    service, other = postgresql_service, Store(postgresql_service.store.settings)
    held, free = service.create(), service.create()
    at_once(lambda study: ask(study, "first", 1), (held, free))
    with ThreadPoolExecutor(1) as thread, other.write(held.id):
        waiting = thread.submit(held.next_assignment, "r")
        assert [ask(free, n, 1)["status"] for n in range(5)] == ["assigned"] * 5
        assert not waiting.done()
    assert waiting.result()["status"] == "assigned"
    at_once(lambda study: study.delete(""), (held, free))


def test_one_studys_fault_fails_no_call_that_shares_its_commit(service, monkeypatch):
    studies, read = [service.create() for _ in range(8)], answers.read_all
    at_once(lambda study: ask(study, "first", 1), studies)
    monkeypatch.setattr(answers, "read_all", lambda study, call: 1 / (call.respondent_id != "0") and read(study, call))

    def call(n):
        return service.client.http.post(f"{studies[n % 8].path}/next-assignment", json={"respondent_id": n % 25})

    assert [each.status_code for each in at_once(call, range(100))] == [200 if n % 25 else 500 for n in range(100)]
    assert sum(study.status()["counted"] for study in studies) == 8 + 96


def test_a_change_is_checked_with_no_lock_held_and_loses_no_other(local):
    study, checking, changed = local.create(), threading.Event(), threading.Event()

    class Slow(SetBudget):
        def applied_to(self, layout):
            checking.set()
            assert changed.wait(20)
            return super().applied_to(layout)

    with ThreadPoolExecutor(1) as thread:
        running = thread.submit(admin.run, local.store, study.id, Slow(budget=77), "admin")
        checking.wait()
        assert ask(study, "r", 1)["status"] == "assigned"
        study.post("/weights", weights={"a": 3})
        changed.set()
    running.result()
    assert (study.status()["budget"], study.get("")["questions"][0]["weight"]) == (77, 3)


def test_an_import_shows_in_status_until_it_ends(local):
    study = local.create()
    with ThreadPoolExecutor(1) as thread, local.store.imports.take(study.id):
        thread.submit(send, study, "id,a\nr,1")
        eventually(lambda: "importing" in notices(study))
        assert study.status()["imports_under_way"] == 1
    assert (study.status()["imports_under_way"], study.status()["counted"]) == (0, 1)


def test_someone_known_only_from_a_file_takes_few_bytes(service):
    study = service.create(*(scale(f"q{n}", 2) for n in range(300)), model="supplied")
    send(study, "id,q3,q150\nr,1,2\nother,2,")
    with service.store.read(study.id) as reader:
        query = sa.text("SELECT CAST(ineligible AS text) FROM people WHERE study = :pk AND id = 'r'")
        assert reader.connection.scalar(query, {"pk": reader.row.pk}) == "[0,1,2,[4,149],[151,299]]"
    send(study, "id,q150\nr,1")
    assert [row["estimate"] for row in study.estimates(question=["q3", "q149", "q150"])] == [1.5, None, 1]
