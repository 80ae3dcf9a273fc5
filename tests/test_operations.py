import json
import subprocess
import sys
import threading
from pathlib import Path

import httpx
import pytest
import sqlalchemy as sa

from fieldwise.db import tables
from fieldwise.db.engine import Database
from fieldwise.errors import Invalid
from fieldwise.records import removal
from tests.support.coverage import FEATURES, task
from tests.support.servers import ADMIN_KEY, Fieldwise, eventually, run_command
from tests.support.studies import ask, at_once, numeric, scale


@pytest.mark.full
def test_check_finds_and_mends_statistics_that_differ_from_the_rows(service):
    study, url = service.create(), service.store.settings.database_url
    for n in range(6):
        ask(study, n, 1 + n % 5)
    right = study.estimates()
    with Database(url).write() as connection:
        connection.execute(sa.update(tables.tallies).where(tables.tallies.c.name == "answers:0").values(sums={}))
        connection.execute(sa.update(tables.studies).values(spent=1))
    found = run_command("check", database_url=url)
    assert (found.returncode, "answers:0, spent" in found.stdout, study.estimates() == right) == (1, True, True)
    assert run_command("check", "--rebuild", database_url=url).returncode == 0
    assert (study.estimates(), study.status()["spent"]) == (right, 6)


def test_an_old_sqlite_is_refused_by_name(tmp_path, monkeypatch):
    monkeypatch.setattr("sqlite3.sqlite_version_info", (3, 34, 1))
    with pytest.raises(Invalid, match=r"3\.35 or later"):
        Database(f"sqlite:///{tmp_path}/fieldwise.db")


def test_overload_is_refused_at_once(service, monkeypatch):
    study, replies = service.create(), []
    monkeypatch.setattr(service.store.settings, "queue_limit", 5)

    def call(n):
        replies.append(service.client.http.post(f"{study.path}/next-assignment", json={"respondent_id": n}))

    with service.store.write(study.id):  # the study is held, so calls can only wait
        calling = threading.Thread(target=at_once, args=(call, range(30), 30))
        calling.start()
        eventually(lambda: len(replies) >= 20)
        assert {(reply.status_code, reply.headers["retry-after"]) for reply in replies} == {(503, "1")}
    calling.join()
    assert 5 <= sum(reply.is_success for reply in replies) == study.status()["counted"] <= 10


def test_logs_and_metrics_hold_no_secret_id_or_answer(tmp_path):
    with Fieldwise(tmp_path, "serve", log_level="debug") as server:
        study = server.client.create_study({"id": "s", "budget": 5, "attributes": ["job"], "questions": [scale("a")]})
        key = study.create_key("field")
        headers = {"authorization": f"Bearer {key}", "x-request-id": "trace-7"}
        for route, query in (("next-assignment", "attributes.job=spy"), ("responses", "answers.a=whisper")):
            reply = httpx.post(f"{server.url}{study.path}/{route}?respondent_id=alice&{query}", headers=headers)
        assert reply.headers["x-request-id"] == "trace-7"
        for name, place in (("key", "params"), ("api_token", "json")):
            httpx.post(f"{server.url}{study.path}/webhooks/limesurvey", **{place: {name: key, "response": "whisper"}})
        metrics = server.client.send("GET", "/metrics").text
        study.erase("alice")
    log = server.log.read_text()
    assert not any(secret in log + metrics for secret in (key, ADMIN_KEY, "alice", "spy", "whisper"))
    lines = [json.loads(line) for line in log.splitlines() if line.startswith("{")]
    assert [line["status"] for line in lines if line.get("request_id") == "trace-7"] == [200, 422]
    assert ('fieldwise_reserved{study="s"} 1.0' in metrics, 'status="422"' in metrics) == (True, True)


def test_a_deletion_cut_short_is_finished(service, monkeypatch):
    study = service.create()
    ask(study, "r", 1)
    with monkeypatch.context() as patched:
        patched.setattr(removal, "_sweep", lambda *_: None)
        study.delete("")
    assert service.client.studies() == []
    with service.store.database.write() as connection:
        connection.execute(sa.update(tables.studies).values(next_expiry=0))

    def rows():
        with service.store.database.read() as connection:
            return [row for table in (tables.studies, *tables.BY_STUDY) for row in connection.execute(sa.select(table))]

    eventually(lambda: not rows())


@pytest.mark.full
def test_schemathesis_finds_no_server_error(service, tmp_path):
    questions = scale("a"), numeric("b"), task("t", FEATURES[0])
    study = service.create(*questions, attributes=["region"], model="supplied")
    for n in range(30):
        ask(study, n, 1 + n % 3, {"region": n % 2})
    (tmp_path / "schemathesis.toml").write_text(f'[parameters]\n"path.study_id" = "{study.id}"\n')
    command = [Path(sys.executable).with_name("schemathesis"), "run", f"{service.url}/openapi.json"]
    command += ["-H", f"Authorization: Bearer {ADMIN_KEY}", "--checks", "not_a_server_error", "--phases", "fuzzing"]
    command += ["--seed", "1", "-n", "12", "--exclude-operation-id-regex", "^(delete|close|pause)_study"]
    result = subprocess.run([*command, "--suppress-health-check", "all"], cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout[-5000:]
