"""Real processes are killed and real servers stopped, on loopback, while a client records each acknowledgement."""

import csv
import io
import itertools
import random
import resource
import signal
import socket
import sqlite3
import threading
import time
from contextlib import ExitStack, closing, contextmanager, suppress
from functools import partial

import httpx
import psutil
import pytest
import redis

from fieldwise.db import copying, engine, watchdog
from fieldwise.fielding import batcher
from fieldwise.records import store
from tests.conftest import Service
from tests.support import borrowing, interviews, servers
from tests.support.model import attribute, failure
from tests.support.servers import ADMIN_KEY, Fieldwise, eventually, run_command
from tests.support.studies import at_once, exported, refused, scale, settled

pytestmark = pytest.mark.full

DEFINITION = {
    "id": "s",
    "budget": 100_000,
    "model": "default",
    "attributes": ["guess", "n"],
    "pool_size": 10,
    "questions": [scale(f"q{n}", cost=(n + 1) / 10) for n in range(4)],
}


class Platform:
    """Sends each call to any of the servers, again and again until it is acknowledged."""

    def __init__(self, urls):
        self.urls, self.acknowledged, self.statuses, self.full = urls, {}, set(), 0
        self._stopping, self._people = threading.Event(), itertools.count()

    @contextmanager
    def running(self, threads=4):
        fielding = threading.Thread(target=at_once, args=(self._field, range(threads)))
        fielding.start()
        try:
            yield self
        finally:
            self._stopping.set()
            fielding.join(60)

    def _field(self, seed):
        rng = random.Random(seed)
        with httpx.Client(headers={"authorization": f"Bearer {ADMIN_KEY}"}, timeout=20) as http:

            def call(route, **body):
                for _ in range(1000):
                    try:
                        reply = http.post(f"{rng.choice(self.urls)}/v1/studies/s/{route}", json=body)
                        self.statuses.add(reply.status_code)
                        if reply.is_success:
                            return reply.json()
                    except httpx.TransportError:
                        pass
                    time.sleep(0.03)
                raise TimeoutError

            while not self._stopping.wait(0.08):
                person, value = str(next(self._people)), rng.randint(1, 5)
                reply = call("next-assignment", respondent_id=person, attributes={"guess": value - 1, "n": person})
                self.full += reply["status"] == "full"
                if reply["status"] == "assigned":
                    call("responses", respondent_id=person, answers={reply["unit"]: value})
                    self.acknowledged[person] = (reply["unit"], str(value))

    def carries_on(self):
        before = len(self.acknowledged)
        eventually(lambda: len(self.acknowledged) >= before + 12)

    def verify(self, server, database_url):
        study = server.client.study("s")
        status = settled(study, 90)
        text = server.client.send("GET", f"{study.path}/exports/answers-long.csv").content.decode("utf-8-sig")
        stored = [
            (row["respondent_id"], (row["question_id"], row["value"])) for row in csv.DictReader(io.StringIO(text))
        ]
        assert sorted(stored) == sorted(self.acknowledged.items())
        costs = {question["id"]: question["cost"] for question in DEFINITION["questions"]}
        assert status["spent"] == pytest.approx(sum(costs[unit] for unit, _ in self.acknowledged.values()))
        assert (status["spent"] <= status["budget"], status["reserved"], status["predictions_failed"]) == (True, 0, 0)
        assert sum(row["n_paired"] for row in study.estimates()) == len(stored)
        assert self.statuses <= {200, 503}
        assert run_command("check", database_url=database_url).stdout == "s: ok\n"


def test_nothing_acknowledged_is_lost_on_postgresql_and_redis(postgres, redis_server, model, tmp_path):
    with ExitStack() as stack:
        database = stack.enter_context(servers.Postgres(durable=True))
        url = database.new_database()
        settings = {"database_url": url, "redis_url": redis_server.url, "llm_base_url": model.url, "llm_model": "m"}
        commands = [("serve", "--no-worker")] * 2 + [("worker",)] * 2
        processes = [stack.enter_context(Fieldwise(tmp_path, *command, **settings)) for command in commands]
        api, platform = processes[0], Platform([each.url for each in processes[:2]])
        study = api.client.create_study(DEFINITION)
        with platform.running():
            for process in random.Random(0).sample(processes, 4):
                platform.carries_on()
                process.kill()
                platform.carries_on()
                process.start()

            database.stop(signal.SIGQUIT)  # with no checkpoint, as in a crash
            reply = api.client.http.post(f"{study.path}/next-assignment", json={"respondent_id": "x"}, timeout=5)
            assert (reply.status_code, "retry-after" in reply.headers) == (503, True)
            assert [api.client.http.get(path).status_code for path in ("/healthz", "/readyz")] == [200, 503]
            database.start()
            platform.carries_on()

            redis.Redis.from_url(redis_server.url).flushall()
            platform.carries_on()
            redis_server.kill()
            platform.carries_on()
            assert api.client.http.get("/readyz").json()["queue"] == "down"
            redis_server.start()

            working, model.script = model.script, lambda body: failure(503)
            platform.carries_on()
            eventually(lambda: study.status()["llm"]["held"], 60)
            model.script = working

            study.set_budget(round(study.status()["spent"]) + 15)
            eventually(lambda: platform.full > 5)
        platform.verify(api, url)
        assert [process.stop() for process in processes[2:]] == [0, 0]


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="it needs Linux")
def test_nothing_acknowledged_is_lost_on_sqlite_through_a_kill_and_a_full_disk(model, tmp_path):
    url = f"sqlite:///{tmp_path}/fieldwise.db"
    with Fieldwise(tmp_path, "serve", database_url=url, llm_base_url=model.url, llm_model="m") as server:
        server.client.create_study(DEFINITION)
        platform, model.delay = Platform([server.url]), 0.3
        with platform.running():
            platform.carries_on()
            server.kill()
            server.start()
            platform.carries_on()
            # No file can grow past the limit, which is how a full disk looks to SQLite.
            size = (tmp_path / "fieldwise.db-wal").stat().st_size
            before = resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE)
            resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (size, before[1]))
            eventually(lambda: 503 in platform.statuses)
            assert server.client.study("s").estimates()
            resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (100, before[1]))
            for name in ("answers-wide.xlsx", "answers-wide.sav", "tables.xlsx", "dataset.zip"):
                assert "disk" in refused(503, server.client.study("s").export, name, tmp_path / name)
            assert exported(server.client.study("s"), "answers-wide")
            resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, before)
            platform.carries_on()
        platform.verify(server, url)


def test_a_graceful_stop_stores_the_calls_in_flight(model, tmp_path):
    with Fieldwise(tmp_path, "serve", llm_base_url=model.url, llm_model="m") as server:
        study, model.delay = server.client.create_study(DEFINITION | {"pool_size": 0}), 1.5
        study.next_assignment("r", {"guess": 3})
        eventually(lambda: model.calls)
        server.stop()
        server.start()
        assert (study.status()["predictions_done"], [attribute(call, "guess") for call in model.calls]) == (1, ["3"])


def thaw(process):
    with suppress(psutil.NoSuchProcess):
        process.resume()


def timed_statuses(service, studies):
    """A field call for each study and two reads, all at once, with the longest wait."""
    calls = [partial(service.client.http.post, f"{s.path}/next-assignment", json={"respondent_id": 1}) for s in studies]
    calls += [partial(service.client.http.get, path) for path in ("/readyz", f"{studies[0].path}/estimates")]
    began = time.monotonic()
    return [reply.status_code for reply in at_once(lambda call: call(), calls)], time.monotonic() - began


def test_a_frozen_postgresql_gives_503_and_a_slow_one_does_not(postgres, tmp_path, monkeypatch):
    monkeypatch.setattr(watchdog, "SLOW_SECONDS", 0.1)
    monkeypatch.setattr(watchdog, "SILENT_SECONDS", 3)
    with ExitStack() as stack:
        url = (database := stack.enter_context(servers.Postgres())).new_database()
        service = Service(stack, tmp_path, database_url=url)
        studies = [service.create() for _ in range(4)]
        with service.store.database.read() as connection:
            connection.exec_driver_sql("SELECT pg_sleep(3.8)")
        with ExitStack() as frozen:
            for each in [(server := psutil.Process(database.process.pid)), *server.children()]:
                with suppress(psutil.NoSuchProcess):  # a session may just have ended
                    each.suspend()
                    frozen.callback(thaw, each)
            assert timed_statuses(service, studies)[0] == [503] * 6
        eventually(lambda: timed_statuses(service, studies)[0] == [200] * 6)


def test_a_second_host_serves_while_the_first_is_silent(postgres, monkeypatch):
    monkeypatch.setattr(watchdog, "SLOW_SECONDS", 0.1)
    monkeypatch.setattr(watchdog, "SILENT_SECONDS", 4.5)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        hosts = f"host=127.0.0.1:{silent.getsockname()[1]}&host=127.0.0.1:{postgres.port}"
        with closing(engine.Database(f"postgresql://postgres@/postgres?{hosts}")) as database, database.read() as ours:
            assert ours.exec_driver_sql("SELECT 1 FROM pg_sleep(4)").scalar() == 1


def test_with_sqlite_locked_all_studies_wait_together(tmp_path, monkeypatch):
    for module in (engine, store, batcher):
        monkeypatch.setattr(module, "WAIT_SECONDS", 2)
    with ExitStack() as stack:
        service = Service(stack, tmp_path, database_url=f"sqlite:///{tmp_path}/fieldwise.db")
        studies = [service.create() for _ in range(12)]
        with closing(sqlite3.connect(tmp_path / "fieldwise.db")) as other:
            other.execute("BEGIN IMMEDIATE")
            statuses, seconds = timed_statuses(service, studies)
        assert (statuses, seconds < 16) == ([503] * 12 + [200] * 2, True)  # and not one after another
        eventually(lambda: timed_statuses(service, studies)[0] == [200] * 14)


def test_a_fit_that_was_killed_is_made_again_and_a_backup_keeps_it(tmp_path):
    (questions, crowd), url = borrowing.partisans(size=150), f"sqlite:///{tmp_path}/fieldwise.db"
    definition = {"id": "s", "completes": 140, "per_respondent": 4, "attributes": ["party"], "questions": questions}
    definition["quotas"] = [{"id": "left", "when": "{party} = 'Democrat'", "max": 30}]
    with Fieldwise(tmp_path, "serve", "--no-worker") as api, Fieldwise(tmp_path, "worker") as worker:
        study = api.client.create_study(definition)
        borrowing.interviewed(study, questions, crowd, range(140))
        worker.kill()
        holding = study.next_assignment("halfway", {"party": "Republican"})
        with closing(sqlite3.connect(tmp_path / "fieldwise.db")) as database, database:
            # As the kill leaves it when it comes in mid-fit, whenever this one came.
            database.execute("UPDATE fits SET claimed_until = ?, rests_until = 0", [time.time() + 1])
        assert not study.status()["borrowing"]["current"]
        worker.start()
        status, rows = borrowing.fitted(study), study.estimates(by="party")
        assert (status["borrowing"]["used"], status["quotas"][0]["complete"]) == (True, 30)
        assert run_command("backup", tmp_path / "backup.db", database_url=url).returncode == 0
        worker.kill()
        api.kill()
    with ExitStack() as stack:
        restored = Service(stack, tmp_path, database_url=f"sqlite:///{tmp_path}/restored.db")
        copying.restore(tmp_path / "backup.db", restored.store.database, ())
        study = restored.client.study("s")
        assert (study.status(), study.estimates(by="party")) == (status, rows)
        assert study.next_assignment("halfway")["assignment_id"] == holding["assignment_id"]
        assert study.next_assignment("one more", {"party": "Democrat"})["status"] == "over_quota"


def test_completes_quotas_and_money_are_exact_with_200_at_once_and_kills(postgres, tmp_path):
    url, finished, seen = postgres.new_database(), set(), []
    cells = [
        {"id": f"{sex}{old}", "when": f"{{sex}} = '{sex}' and {{age}} {old} 50", "max": 32}
        for sex in "mf"
        for old in "<>"
    ]
    definition = interviews.SETTINGS | {"id": "s", "completes": 120, "budget": 480, "quotas": cells}
    with ExitStack() as stack:
        apis = [stack.enter_context(Fieldwise(tmp_path, "serve", "--no-worker", database_url=url)) for _ in range(2)]
        study = apis[1].client.create_study(definition | {"questions": interviews.QUESTIONS})
        http = stack.enter_context(
            httpx.Client(
                headers={"authorization": f"Bearer {ADMIN_KEY}"},
                limits=httpx.Limits(max_keepalive_connections=0),
                timeout=60,
            )
        )

        def call(**body):
            while True:
                with suppress(httpx.TransportError):
                    reply = http.post(f"{random.choice(apis).url}/v1/studies/s/next-assignment", json=body)
                    if reply.status_code != 503:
                        return reply.raise_for_status().json()
                time.sleep(0.2)

        def person(n):
            reply = call(respondent_id=n, attributes={"sex": "mf"[n % 2]})
            while reply["status"] == "assigned":
                answers = {q["id"]: 1 if q["options"] else (12, 30, 30, 70, 70)[n % 5] for q in reply["questions"]}
                reply = call(respondent_id=n, assignment_id=reply["assignment_id"], answers=answers)
            if reply["status"] == "finished":
                finished.add(str(n))

        def watch(enough):
            seen.append(study.status())
            return enough(seen[-1]["respondents"])

        fielding = threading.Thread(target=at_once, args=(person, range(260), 200))
        fielding.start()
        for victim, enough in zip(apis, (lambda n: n["screened_out"] > 5, lambda n: n["complete"] > 5), strict=True):
            eventually(partial(watch, enough), 90)
            victim.kill()
            victim.start()
        fielding.join(120)
        status = study.status()
        assert {row["respondent_id"] for row in exported(study, "answers-wide")} == finished
    assert (len(finished), status["respondents"]["complete"], status["spent"], status["reserved"]) == (120, 120, 480, 0)
    assert sum(quota["complete"] for quota in status["quotas"]) == 120
    assert max(each["spent"] + each["reserved"] for each in [*seen, status]) == 480
    assert max(quota["complete"] + quota["held"] for each in [*seen, status] for quota in each["quotas"]) <= 32
    assert run_command("check", database_url=url).stdout == "s: ok\n"
